/* How jobs start and end. */
#include "gcrun/shell.h"

static void expect_bad_end(const char *command, int status, const char *words)
{
    const shell *job = shell_run(command, status);
    check_contains(job->err, words);
    check(!strstr(job->out, "went on"));
}

static void a_program_runs_without_a_launcher(void **state)
{
    (void)state;
    assert_string_equal(shell_run("mpi-actor sum", 0)->out, "0 of 1: 1\n");
}

static void a_fatal_error_ends_the_job(void **state)
{
    (void)state;
    expect_bad_end("gcrun -n 3 mpi-actor fatal", 1, "MPI_Bcast on rank 1: root 99");
    expect_bad_end("gcrun -n 3 --elastic mpi-actor fatal", 1, "MPI_Bcast on rank 1: root 99");
}

static void an_abort_ends_the_job_with_its_code(void **state)
{
    (void)state;
    expect_bad_end("gcrun -n 3 mpi-actor abort", 42, "rank 1 called MPI_Abort with code 42");
    expect_bad_end("gcrun -n 5 --elastic mpi-actor abort", 42, "rank 1 called MPI_Abort");
}

static void a_deadlock_ends_at_the_timeout(void **state)
{
    (void)state;
    expect_bad_end("GC_TIMEOUT=2 gcrun -n 1 mpi-actor deadlock", 1,
                   "a message with tag 5 waited 2 s for rank 0");
}

static void survivors_shrink_and_finish(void **state)
{
    (void)state;
    assert_string_equal(shell_run("gcrun -n 4 --elastic mpi-ulfm", 0)->out, "survived\nsurvived\n");
    assert_string_equal(shell_run("gcrun -n 4 --elastic mpi-ulfm revoker", 0)->out,
                        "survived\nsurvived\n");
}

static void the_flag_refuses_replacements(void **state)
{
    (void)state;
    shell_check_error("gcrun --mpi -n 2 --elastic --restarts 1 true", 64, "drop --restarts");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        shell_test(a_program_runs_without_a_launcher),   shell_test(a_fatal_error_ends_the_job),
        shell_test(an_abort_ends_the_job_with_its_code), shell_test(a_deadlock_ends_at_the_timeout),
        shell_test(survivors_shrink_and_finish),         shell_test(the_flag_refuses_replacements),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
