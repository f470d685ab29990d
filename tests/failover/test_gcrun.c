/* gcrun --failover, on one host. $LISTEN is an address that no other test can get. */
#include "gcrun/shell.h"
#include "support/port.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define SERVE " actor world serve=stop"
#define FIRST "exec gcrun --failover --listen $LISTEN --job-file job "
#define JOIN "exec gcrun --join job "

static shell *start_first(const char *command)
{
    static int reservation = -1;
    if (reservation >= 0)
        close(reservation);
    reservation = test_reserve_port("LISTEN", "127.0.0.1:");
    return shell_start_job(command);
}

static void stop_tasks(void)
{
    shell_run("touch stop", 0);
}

static void a_job_that_is_not_elastic_outlives_a_driver_alone(void **state)
{
    (void)state;
    shell *driver =
        start_first("GC_FAILOVER=1 exec gcrun --listen $LISTEN --job-file job --driver-only -n 24");
    shell *tasks = shell_start(JOIN "-n 24 actor world meet say=ready await=stop meet sum");
    shell_await(tasks, "ready", 24);
    shell_kill(driver);
    stop_tasks();
    assert_int_equal(count_text(shell_finish(tasks, 0)->out, "sum 276 of 24\n"), 24);
    assert_string_equal(tasks->err, "");
}

static void a_killed_gcrun_takes_its_tasks_and_leaves_the_job_file(void **state)
{
    (void)state;
    shell *first = start_first(FIRST "--elastic -n 2 --size 4" SERVE);
    shell *second = shell_start(JOIN "-n 2" SERVE);
    shell_await(second, "size 4", 2);
    shell_kill(first);
    shell_await(second, "size 2", 2);
    shell *third = shell_start(JOIN "-n 1" SERVE);
    shell_await(third, "size 3", 1);
    shell_kill(second);
    shell_await(third, "size 1", 1);
    stop_tasks();
    shell_finish(third, 0);
}

static void a_signalled_gcrun_ends_only_its_own_tasks(void **state)
{
    (void)state;
    shell *first = start_first(FIRST "--elastic -n 1 --size 3" SERVE);
    shell *second = shell_start(JOIN "-n 2" SERVE);
    shell_await(first, "size 3", 1);
    kill(first->pid, SIGTERM);
    check_contains(shell_finish(first, 128 + SIGTERM)->err, "elsewhere are left to carry on");
    shell_await(second, "size 2", 2);
    stop_tasks();
    shell_finish(second, 0);
    shell_run("test -s job", 0);
}

static void a_gcrun_whose_tasks_are_mostly_frozen_ends_them(void **state)
{
    (void)state;
    shell *ran = shell_run(
        "GC_HEARTBEAT_TIMEOUT=1 gcrun --failover --elastic -n 1 actor 0:join 0:freeze", 1);
    check_contains(ran->err, "0 of the job's 1 tasks, which is no majority");
}

static void a_job_that_ends_under_its_first_driver_leaves_no_file(void **state)
{
    (void)state;
    shell *first = start_first(FIRST "-n 1 --size 2 actor world sum leave make=left");
    shell_run(JOIN "-n 1 actor world sum await=left", 0);
    assert_string_equal(shell_finish(first, 0)->err, "");
    shell_run("gcrun --failover --job-file job -n 2 actor world meet 1:exit=3", 3);
    assert_string_equal(shell_run("ls", 0)->out, "left\n");
}

static void freeze_gcrun(const shell *gcrun)
{
    kill(gcrun->pid, SIGSTOP);
    check(waitpid(gcrun->pid, NULL, WUNTRACED) == gcrun->pid);
}

static void a_driver_alone_that_wakes_says_it_was_replaced(void **state)
{
    (void)state;
    shell *driver = start_first("GC_HEARTBEAT_TIMEOUT=1.5 " FIRST "--driver-only -n 2");
    shell *tasks = shell_start(JOIN "-n 2 actor world say=ready await=frozen serve=stop");
    shell_await(tasks, "ready", 2);
    freeze_gcrun(driver);
    shell_run("touch frozen", 0);
    shell_await(tasks, "size 2", 2);
    kill(driver->pid, SIGCONT);
    check_contains(shell_finish(driver, 1)->err, "gone on without it");
    stop_tasks();
    assert_string_equal(shell_finish(tasks, 0)->err, "");
}

static void a_replaced_gcrun_goes_on_watching_its_tasks(void **state)
{
    (void)state;
    shell *first =
        start_first("GC_HEARTBEAT_TIMEOUT=1.5 " FIRST "--elastic -n 3 --min 3 --restarts 1"
                    " sh -c 'echo $$ >pid$GC_TASK_ID; exec actor world say=ready"
                    " await=frozen meet make=met$GC_TASK_ID serve=stop'");
    shell_await(first, "ready", 3);
    freeze_gcrun(first);
    shell_until("touch frozen; test -e met0");
    kill(first->pid, SIGCONT);
    shell_await(first, "only the tasks started here are watched", 1);

    shell_await(first, "size 3", 3);
    shell_run("kill -KILL $(cat pid1)", 0);
    shell_await(first, "task +3 replaces it", 1);
    shell_await(first, "ready", 4);
    /* --min counted tasks elsewhere too, so it holds no longer. */
    shell_run("kill -KILL $(cat pid0 pid2)", 0);
    shell_await(first, "size 1", 1);
    stop_tasks();
    shell_finish(first, 0);
}

static void failover_cannot_be_added_to_a_job(void **state)
{
    (void)state;
    shell *driver = start_first("exec gcrun --driver-only -n 1 --job-file job");
    shell_check_error(JOIN "--failover -n 1 true", 1, "not started with --failover");
    shell_check_error("GC_FAILOVER=1 " JOIN "-n 1 true", 1, "not started with --failover");
    shell_check_error("GC_FAILOVER=yes gcrun -n 1 true", 1, "GC_FAILOVER");
    shell_kill(driver);
    shell_until("test ! -e job");
}

/* With an argument, it runs the cases that the quick set has no time for. */
int main(int argc, char **argv)
{
    (void)argv;
    const struct CMUnitTest tests[] = {
        shell_test(a_job_that_is_not_elastic_outlives_a_driver_alone),
        shell_test(a_killed_gcrun_takes_its_tasks_and_leaves_the_job_file),
        shell_test(a_signalled_gcrun_ends_only_its_own_tasks),
        shell_test(a_job_that_ends_under_its_first_driver_leaves_no_file),
        shell_test(a_gcrun_whose_tasks_are_mostly_frozen_ends_them),
        shell_test(a_replaced_gcrun_goes_on_watching_its_tasks),
        shell_test(failover_cannot_be_added_to_a_job),
    };
    const struct CMUnitTest rest[] = {
        shell_test(a_driver_alone_that_wakes_says_it_was_replaced),
    };
    if (argc > 1)
        return cmocka_run_group_tests(rest, NULL, NULL);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
