#include "shell.h"

#include "base/clock.h"

#include <signal.h>

/* However slow its tasks are to end after a failure, it signals none. */
#define PATIENT_GCRUN "gcrun --grace 1000 "

static void a_death_is_the_cause_and_survivors_report_it(void **state)
{
    (void)state;
    shell *ran = shell_run(PATIENT_GCRUN "-n 3 actor world meet 1:kill sum", 128 + SIGKILL);
    check_contains(ran->err, "gcrun: task 1 was killed by signal 9");
    assert_int_equal(count_text(ran->err, "GC_ERR_MEMBERSHIP"), 2);
}

static void the_cause_may_be_the_last_to_exit(void **state)
{
    (void)state;
    shell_check_error(PATIENT_GCRUN
                      "-n 2 sh -c 'actor world meet 1:exit=0 sum || { touch seen; exit 9; };"
                      "actor await=seen sleep=20; exit 3'",
                      3, "task 1 exited with status 3");
    /*
     * Later than the default grace period would allow. A task leaves its groups before the job, so
     * the others wait, or they could be out of the job first.
     */
    shell_check_error(PATIENT_GCRUN "-n 3 actor world meet 2:leave 2:make=left 2:sleep=600 "
                                    "2:exit=4 await=left sum",
                      4, "task 2 exited with status 4");
}

static void a_mismatch_fails_the_job_though_no_task_checks(void **state)
{
    (void)state;
    shell_check_error("gcrun -n 2 actor world sum broadcast", 1,
                      "gcrun: ranks of group \"world\" disagree in call 2, broadcast");
}

static void a_task_that_never_joins_holds_nobody_up(void **state)
{
    (void)state;
    shell_check_error("gcrun -n 3 actor 1:exit=5 world", 5, "task 1 exited with status 5");
    shell_check_error("gcrun -n 3 actor 1:exit=0 world", 9, "GC_ERR_MEMBERSHIP");
}

static void an_exit_without_leaving_is_pointed_out(void **state)
{
    (void)state;
    shell_check_error(PATIENT_GCRUN "-n 2 actor world meet 0:exit=0 sum", 9,
                      "after task 0 had exited without gc_task_leave()");
    shell_run("gcrun -n 2 actor world meet exit=0", 0);
}

static void tasks_that_notice_nothing_are_ended(void **state)
{
    (void)state;
    gc_time start = gc_monotonic();
    shell *ran = shell_run("gcrun -n 2 --grace 0.1 sh -c 'trap \"\" TERM;"
                           "exec actor 1:make=deaf 1:sleep=100000 await=deaf exit=6'",
                           6);
    /* Half a second to end unprompted, and then the grace period. */
    check(gc_monotonic() - start >= 600 * GC_MILLISECOND);
    assert_string_equal(ran->err, "gcrun: task 0 exited with status 6\n");
}

static void a_frozen_task_ends_the_job(void **state)
{
    (void)state;
    /* Task 0 leaves, since on a busy machine it could miss its heartbeats too. */
    shell_check_error("GC_HEARTBEAT_TIMEOUT=1 gcrun -n 2 actor join 1:freeze leave sleep=100000",
                      128 + SIGKILL, "gcrun: task 1 was evicted");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        shell_test(a_death_is_the_cause_and_survivors_report_it),
        shell_test(the_cause_may_be_the_last_to_exit),
        shell_test(a_mismatch_fails_the_job_though_no_task_checks),
        shell_test(a_task_that_never_joins_holds_nobody_up),
        shell_test(an_exit_without_leaving_is_pointed_out),
        shell_test(tasks_that_notice_nothing_are_ended),
        shell_test(a_frozen_task_ends_the_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
