#include "gcrun/shell.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static void suspend(const shell *job)
{
    kill(job->pid, SIGTSTP);
    int status;
    check(waitpid(job->pid, &status, WUNTRACED) == job->pid && WIFSTOPPED(status));
}

/* The jobs share one suspension, which outlasts their timeouts and gcrun's grace period. */
static void no_deadline_counts_a_suspension(void **state)
{
    (void)state;
    static const char *const commands[] = {
        "exec gcrun -n 2 waiter join",
        "exec gcrun -n 2 waiter barrier",
        "GC_TRANSPORT=fabric exec gcrun -n 2 waiter barrier",
        "exec gcrun -n 2 waiter update",
        "exec gcrun -n 2 waiter agree",
        "exec gcrun -n 2 waiter create",
        "exec gcrun -n 2 waiter receive",
        "exec gcrun -n 2 waiter probe",
        "exec gcrun -n 2 waiter kvstore",
        "exec gcrun -n 2 --servers 1 waiter kvstore",
        ("exec gcrun -n 2 --grace $GC_TIMEOUT sh -c 'trap \"\" TERM; echo ready; "
         "until [ -e go ]; do sleep 0.05; done; echo saved'")};
    enum {
        COUNT = sizeof commands / sizeof *commands
    };
    char seconds[8];
    snprintf(seconds, sizeof seconds, "%d", TIMEOUT);
    setenv("GC_TIMEOUT", seconds, 1);
    setenv("GC_HEARTBEAT_TIMEOUT", seconds, 1);
    shell *jobs[COUNT];
    for (int i = 0; i < COUNT; i++) {
        jobs[i] = shell_start(commands[i]);
        shell_await(jobs[i], "ready", 2);
    }
    shell *terminated = jobs[COUNT - 1];
    check(symlink(".", "start") == 0);
    kill(terminated->pid, SIGTERM);
    usleep(200000);

    for (int i = 0; i < COUNT; i++)
        suspend(jobs[i]);
    sleep(TIMEOUT);
    for (int i = 0; i < COUNT; i++)
        kill(jobs[i]->pid, SIGCONT);
    usleep(200000);

    check(symlink(".", "go") == 0);
    for (int i = 0; i < COUNT - 1; i++)
        shell_finish(jobs[i], 0);
    assert_int_equal(count_text(shell_finish(terminated, 128 + SIGTERM)->out, "saved"), 2);
}

/* As on a machine so loaded that a task seldom runs: every gap passes for a stop. */
static void a_task_that_hardly_runs_still_times_out(void **state)
{
    (void)state;
    shell *job = shell_start("touch start; GC_HEARTBEAT_TIMEOUT=60 gcrun -n 2 sh -c '"
                             "[ $GC_TASK_ID = 0 ] && exec waiter join; "
                             "GC_TIMEOUT=0.5 waiter join & "
                             "while kill -STOP $!; do sleep 0.3; kill -CONT $!; sleep 0.01; done; "
                             "exit 3'");
    check_contains(shell_finish(job, 3)->err, "0.5 s");
}

int main(void)
{
    const struct CMUnitTest tests[] = {shell_test(no_deadline_counts_a_suspension),
                                       shell_test(a_task_that_hardly_runs_still_times_out)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
