#include "shell.h"

#include <signal.h>

static void two_launchers_share_the_first_tasks(void **state)
{
    (void)state;
    shell *first = shell_start_job("gcrun -n 2 --size 4 --job-file job actor world sum");
    assert_string_equal(shell_run("stat -c %a job; ls", 0)->out, "600\njob\n");
    shell *second =
        shell_run("GC_TASK_ID=0 GC_SIZE=9 gcrun --join job -n 2 --tag actor world sum | sort", 0);
    assert_string_equal(second->out, "[+0] sum 6 of 4\n[+1] sum 6 of 4\n");
    assert_string_equal(shell_finish(first, 0)->out, "sum 6 of 4\nsum 6 of 4\n");
    assert_string_equal(shell_run("ls", 0)->out, "");
}

static void a_running_job_grows_and_outlasts_its_first_tasks(void **state)
{
    (void)state;
    shell *first = shell_start_job(
        "gcrun -n 1 --elastic --job-file job actor world say=ready until=3 leave make=left");
    shell_await(first, "ready", 1);
    shell *second =
        shell_run("gcrun --join job -n 2 actor world until=3 await=left sleep=700 until=3 sum", 0);
    assert_string_equal(second->out, "sum 3 of 2\nsum 3 of 2\n");
    shell_finish(first, 0);
}

static void a_joining_launcher_replaces_its_own_tasks(void **state)
{
    (void)state;
    shell *first =
        shell_start_job("gcrun -n 1 --elastic --job-file job actor world say=ready until=1");
    shell_await(first, "ready", 1); /* Or the job could start, and finish, without task 0. */
    shell_check_error(
        "gcrun --join job -n 1 --restarts 1 sh -c 'mkdir once && exit 3; actor world until=1'", 0,
        "task +1 replaces it");
    shell_finish(first, 0);
}

static void a_driver_alone_serves_tasks_started_by_hand(void **state)
{
    (void)state;
    shell *driver =
        shell_start("GC_TOKEN=sesame gcrun --driver-only -n 2 --listen 127.0.0.1 >address");
    shell_until("test -s address");
    shell *tasks = shell_run("export GC_TOKEN=sesame GC_DRIVER=$(cat address);"
                             "actor world sum & actor world sum; wait",
                             0);
    assert_string_equal(tasks->out, "sum 1 of 2\nsum 1 of 2\n");
    shell_finish(driver, 0);
}

static void a_loss_elsewhere_ends_a_job_that_is_not_elastic(void **state)
{
    (void)state;
    shell *first = shell_start_job("gcrun -n 1 --size 2 --job-file job actor world meet sum");
    shell_run("gcrun --join job -n 1 actor world meet kill", 128 + SIGKILL);
    check_contains(shell_finish(first, 1)->err, "gcrun: task 1, started elsewhere,");
}

static void any_text_serves_as_a_token(void **state)
{
    (void)state;
    shell *driver = shell_start_job(
        "GC_TOKEN=$'a\"b\\\\\\n$(c) \\xc3\\xa9' gcrun --driver-only -n 1 --job-file job");
    shell_check_error("gcrun --join job -n 1 --elastic true", 1, "not started with --elastic");
    assert_string_equal(shell_run("gcrun --join job -n 1 actor world sum", 0)->out, "sum 0 of 1\n");
    shell_finish(driver, 0);
}

static void only_job_files_are_read_replaced_or_removed(void **state)
{
    (void)state;
    shell_check_error("gcrun --join absent -n 1 true", 1, "absent: No such file");
    shell_check_error("echo precious >notes; gcrun --join notes -n 1 true", 1, "not a job file");
    shell_check_error("gcrun --job-file notes -n 1 true", 1, "not a job file");
    shell_check_error("gcrun --job-file absent/job -n 1 true", 1, "absent/job: No such file");
    shell_run("touch job; gcrun --job-file job -n 1 cp job stale", 0);
    shell_run("cp stale job; gcrun --job-file job -n 1 sh -c '! cmp job stale && mv stale job'", 0);
    assert_string_equal(shell_run("ls; cat notes", 0)->out, "job\nnotes\nprecious\n");
}

static void an_address_that_cannot_be_printed_is_reported(void **state)
{
    (void)state;
    shell *driver = shell_start("exec gcrun --driver-only -n 1 --job-file job >/dev/full");
    shell_await(driver, "cannot print the driver's address", 1);
    shell_run("gcrun --join job -n 1 actor world sum", 0);
    shell_finish(driver, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        shell_test(two_launchers_share_the_first_tasks),
        shell_test(a_running_job_grows_and_outlasts_its_first_tasks),
        shell_test(a_joining_launcher_replaces_its_own_tasks),
        shell_test(a_driver_alone_serves_tasks_started_by_hand),
        shell_test(a_loss_elsewhere_ends_a_job_that_is_not_elastic),
        shell_test(an_address_that_cannot_be_printed_is_reported),
        shell_test(any_text_serves_as_a_token),
        shell_test(only_job_files_are_read_replaced_or_removed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
