#include "shell.h"

#include <signal.h>

static void survivors_decide_the_status(void **state)
{
    (void)state;
    shell *ran = shell_run("gcrun -n 4 --elastic actor world meet 0:kill 2:exit=3 until=4 sum", 0);
    assert_string_equal(ran->out, "sum 4 of 2\nsum 4 of 2\n");
    check_contains(ran->err, "task 0 was killed by signal 9");
    check_contains(ran->err, "task 2 exited with status 3");
    shell_check_error("gcrun -n 3 --elastic actor world meet 0:kill until=3 leave 2:exit=7", 7,
                      "task 2 exited with status 7");
    shell_check_error("gcrun -n 2 --elastic --restarts 1 actor world 1:kill until=2 leave 2:exit=8",
                      8, "task 2 exited with status 8");
}

static void a_replacement_gets_a_fresh_id(void **state)
{
    (void)state;
    /* Task 3 replaces task 1 and task 4 replaces task 3, which uses up the budget. */
    shell *ran =
        shell_run("gcrun -n 3 --elastic --restarts 2 --tag actor 3:exit=1 world 1:kill until=6 "
                  "meet 2:kill until=4 sum | sort",
                  0);
    assert_string_equal(ran->out, "[0] sum 4 of 2\n[4] sum 4 of 2\n");
    check_contains(ran->err, "task 4 replaces it (restart 2 of 2)");
}

static void too_few_tasks_end_the_job(void **state)
{
    (void)state;
    shell_check_error("gcrun -n 3 --elastic --min 3 actor world 1:kill until=99", 128 + SIGKILL,
                      "minimum size of 3");
    shell *ran = shell_run("gcrun -n 2 --elastic --restarts 3 actor say=started exit=5", 5);
    assert_int_equal(count_text(ran->out, "started"), 5);
    shell_check_error("gcrun -n 1 --elastic --restarts 1 actor world 0:kill exit=9", 128 + SIGKILL,
                      "minimum size of 1");
}

static void the_job_starts_at_its_minimum(void **state)
{
    (void)state;
    shell *ran =
        shell_run("gcrun -n 3 --elastic --min 2 actor 2:await=go world 0:sum 1:sum 0:make=go "
                  "until=3 sum | sort -u",
                  0);
    assert_string_equal(ran->out, "sum 1 of 2\nsum 3 of 3\n");
}

static void a_frozen_task_is_killed_and_replaced(void **state)
{
    (void)state;
    /*
     * The lock comes free when the program under the wrapper is dead. No other task stays in the
     * job, since on a busy machine it could miss its heartbeats too.
     */
    shell *ran = shell_run("GC_HEARTBEAT_TIMEOUT=1 gcrun -n 1 --elastic --restarts 1 --tag "
                           "flock lock actor 0:join 0:freeze say=unlocked",
                           0);
    assert_string_equal(ran->out, "[1] unlocked\n");
    check_contains(ran->err, "task 0 was evicted: it was frozen or cut off; task 1 replaces it");
}

static void a_latecomer_neither_fails_nor_holds_up_the_job(void **state)
{
    (void)state;
    /* A replacement that is still starting, one that waits to be admitted, and a slow first task.
     */
    shell_run(
        "gcrun -n 2 --elastic --restarts 1 actor 2:make=a 2:sleep=100000 world 1:kill 0:await=a",
        0);
    shell *ran = shell_run(
        "gcrun -n 2 --elastic --restarts 5 actor join 2:make=b admit 1:kill 0:await=b", 0);
    assert_int_equal(count_text(ran->err, "replaces"), 1);
    shell_run("gcrun -n 2 --elastic --min 1 actor 1:sleep=100000 world sum", 0);
}

static void a_task_that_has_left_may_take_its_time(void **state)
{
    (void)state;
    shell *ran = shell_run("gcrun -n 2 --elastic --restarts 1 actor world 1:kill until=2 leave "
                           "2:sleep=700 2:say=saved",
                           0);
    assert_string_equal(ran->out, "saved\n");
}

static void a_latecomer_may_fail_before_the_members_exit(void **state)
{
    (void)state;
    shell *ran = shell_run("gcrun -n 2 --elastic --min 2 --restarts 1 actor 2:make=replaced world "
                           "1:kill free await=replaced sleep=800 say=saved",
                           0);
    assert_string_equal(ran->out, "saved\n");
}

static void a_latecomer_that_is_turned_away_is_no_loss(void **state)
{
    (void)state;
    /* Task 2 asks after task 0 has finished with the group, and perhaps the job; or before. */
    const char *commands[] = {
        "gcrun -n 2 --elastic --restarts 5 actor 2:await=done join 2:enter admit 1:kill "
        "0:await=here 0:leave 0:make=done 0:await=go",
        "gcrun -n 2 --elastic --min 2 --restarts 5 actor 2:await=done join 2:enter admit 1:kill "
        "0:free 0:make=done 0:await=go",
        "gcrun -n 2 --elastic --restarts 5 actor join 2:make=done 2:enter admit 1:kill "
        "0:await=done 0:sleep=100 0:free 0:await=go"};
    for (int i = 0; i < 3; i++) {
        shell_run("rm -f here done go", 0);
        shell *job = shell_start(commands[i]);
        shell_await(job, "task 2 replaces it", 1);
        shell_run("touch here", 0);
        shell_await(job, "gcrun: task 2 ", 1);
        shell_run("touch go", 0);
        const char *said = shell_finish(job, 0)->err;
        check_contains(said, "task 2 came too late");
        assert_int_equal(count_text(said, "gcrun: "), 2);
    }
}

static void servers_follow_the_workers_and_are_not_replaced(void **state)
{
    (void)state;
    shell *ran = shell_run("gcrun -n 2 --servers 1 --tag sh -c "
                           "'echo $DMLC_ROLE $DMLC_NUM_WORKER $DMLC_NUM_SERVER' | sort",
                           0);
    assert_string_equal(ran->out, "[0] worker 2 1\n[1] worker 2 1\n[2] server 2 1\n");
    ran = shell_run("gcrun -n 2 --servers 1 --elastic --restarts 1 actor world 2:kill !3:until=1 "
                    "1:kill until=3 sum",
                    0);
    check_contains(ran->err, "task 3 replaces it");
    assert_string_equal(ran->out, "sum 3 of 2\nsum 3 of 2\n");
    shell_check_error("gcrun -n 1 --servers 1 --elastic actor world 0:kill until=99", 128 + SIGKILL,
                      "minimum size of 1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        shell_test(survivors_decide_the_status),
        shell_test(a_replacement_gets_a_fresh_id),
        shell_test(too_few_tasks_end_the_job),
        shell_test(the_job_starts_at_its_minimum),
        shell_test(a_frozen_task_is_killed_and_replaced),
        shell_test(a_latecomer_neither_fails_nor_holds_up_the_job),
        shell_test(a_task_that_has_left_may_take_its_time),
        shell_test(a_latecomer_may_fail_before_the_members_exit),
        shell_test(a_latecomer_that_is_turned_away_is_no_loss),
        shell_test(servers_follow_the_workers_and_are_not_replaced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
