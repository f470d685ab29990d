/* The launchers' variables, set by hand. test_real.sh runs the launchers themselves. */
#include "gcrun/shell.h"
#include "support/port.h"

#include <gc/task.h>
#include <stdio.h>
#include <unistd.h>

#define STEP "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=3 "

static int reservation;

static int reserve_address(void **state)
{
    (void)state;
    reservation = test_reserve_port("FREE_ADDRESS", "127.0.0.1:");
    return 0;
}

static int release_address(void **state)
{
    (void)state;
    return close(reservation);
}

/* `variables` may use $r, the rank. Each task checks that it gets that one. */
static void check_pair(const char *variables)
{
    char command[512];
    snprintf(command, sizeof command,
             "export GC_DRIVER=$FREE_ADDRESS GC_TOKEN=sesame;"
             "for r in 1 0; do %s member sum >out$r & done; wait; cat out0 out1",
             variables);
    assert_string_equal(shell_run(command, 0)->out, "0 of 2: 3\n1 of 2: 3\n");
}

static void each_launcher_gives_rank_and_size(void **state)
{
    (void)state;
    check_pair("SLURM_PROCID=$r SLURM_STEP_NUM_TASKS=2 SLURM_NTASKS=9");
    check_pair("PMI_RANK=$r PMI_SIZE=2");
    check_pair("OMPI_COMM_WORLD_RANK=$r OMPI_COMM_WORLD_SIZE=2 PMIX_RANK=$r");
    check_pair("TORCHELASTIC_RUN_ID=none RANK=$r WORLD_SIZE=2");
    check_pair("JOB_COMPLETION_INDEX=$r GC_SIZE=2");
    check_pair("RANK=$r WORLD_SIZE=2");
}

static void the_innermost_or_the_named_launcher_counts(void **state)
{
    (void)state;
    check_pair(STEP "PMIX_RANK=1 TORCHELASTIC_RUN_ID=none RANK=$r WORLD_SIZE=2");
    check_pair(STEP "JOB_COMPLETION_INDEX=7 PMI_RANK=$r PMI_SIZE=2");
    check_pair("GC_LAUNCHER=slurm PMI_RANK=5 PMI_SIZE=9 SLURM_PROCID=$r SLURM_STEP_NUM_TASKS=2");
    check_pair("RANK=0 WORLD_SIZE=1 OMPI_COMM_WORLD_RANK=$r OMPI_COMM_WORLD_SIZE=2");
    check_pair("RANK=3 WORLD_SIZE=4 JOB_COMPLETION_INDEX=$r GC_SIZE=2");
    check_pair("TORCHELASTIC_RUN_ID=gcrun-a-1 RANK=0 WORLD_SIZE=1 PMI_RANK=$r PMI_SIZE=2");
    check_pair("GC_LAUNCHER=torchrun RANK=$r WORLD_SIZE=2");
    check_pair(STEP "GC_TASK_ID=$r GC_SIZE=2 GC_HOST_DRIVER=1");
}

static void the_driver_may_run_elsewhere(void **state)
{
    (void)state;
    shell *driver = shell_start("GC_TOKEN=sesame gcrun --driver-only -n 2 --listen $FREE_ADDRESS");
    shell_await(driver, "127.0.0.1", 1);
    shell_check_error("GC_DRIVER=$FREE_ADDRESS GC_TOKEN=sesame PMI_RANK=0 PMI_SIZE=2 member sum", 1,
                      "GC_HOST_DRIVER=0");
    check_pair("GC_HOST_DRIVER=0 PMI_RANK=$r PMI_SIZE=2");
    shell_finish(driver, 0);

    driver = shell_start("GC_TOKEN=sesame gcrun --driver-only -n 2 --listen $FREE_ADDRESS");
    shell_await(driver, "127.0.0.1", 1);
    check_pair("RANK=$r WORLD_SIZE=2");
    shell_finish(driver, 0);
}

static void tasks_can_leave_and_join_again(void **state)
{
    (void)state;
    shell *job = shell_run("export GC_DRIVER=$FREE_ADDRESS GC_TOKEN=sesame PMI_SIZE=2;"
                           "PMI_RANK=0 member outstay sum >/dev/null &"
                           "PMI_RANK=1 member sum sum && wait $!",
                           0);
    assert_string_equal(job->out, "1 of 2: 3\n1 of 2: 3\n");
}

static void check_alone(const char *command)
{
    assert_string_equal(shell_run(command, 0)->out, "0 of 1: 1\n");
}

static void one_process_needs_no_settings(void **state)
{
    (void)state;
    check_alone("SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=8 member sum");
    check_alone("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0 member sum");
    check_alone("WORLD_SIZE=1 member sum");
    check_alone("RANK=0 WORLD_SIZE=1 LOCAL_RANK=0 LOCAL_WORLD_SIZE=1 member sum");
    check_alone("RANK=16 WORLD_SIZE=large member sum");
    check_alone("GC_TASK_ID=0 member sum");
    check_alone("JOB_COMPLETION_INDEX=0 GC_SIZE=1 member sum");
    check_alone(STEP
                "GC_LAUNCHER=openmpi OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1 member sum");
}

static void several_tasks_never_become_jobs_of_one(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"RANK=3 WORLD_SIZE=4", "set GC_DRIVER"},
        {"RANK=0 WORLD_SIZE=2", "set GC_DRIVER"},
        {"WORLD_SIZE=2", "RANK is not set"},
        {"WORLD_SIZE=2x RANK=0", "WORLD_SIZE is \"2x\""},
        {"GC_TASK_ID=0 WORLD_SIZE=2", "unset GC_TASK_ID"},
        {"GC_TASK_ID=0 " STEP, "SLURM_STEP_NUM_TASKS=3 describes"},
        {"GC_TASK_ID=0 GC_SIZE=1 " STEP, "unset GC_TASK_ID"},
        {"GC_TASK_ID=0 PMIX_RANK=0", "set GC_SIZE"},
        {"GC_TASK_ID=0 JOB_COMPLETION_INDEX=0", "set GC_SIZE"},
        {"GC_TASK_ID=0 GC_LAUNCHER=slurm " STEP, "unset GC_TASK_ID"},
        {"GC_SIZE=1 PMI_RANK=0 PMI_SIZE=2", "correct GC_SIZE"},
        {"GC_SIZE=1 PMI_RANK=0 PMI_SIZE=2 GC_DRIVER=$FREE_ADDRESS GC_TOKEN=t", "correct GC_SIZE"},
        {"TORCHELASTIC_RUN_ID=x RANK=0 WORLD_SIZE=1 PMI_RANK=1 PMI_SIZE=2", "GC_LAUNCHER=mpich"},
        {"TORCHELASTIC_RUN_ID=x RANK=0 WORLD_SIZE=1 JOB_COMPLETION_INDEX=1", "=kubernetes"},
        {"SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 RANK=1 WORLD_SIZE=2", "GC_LAUNCHER=torchrun"},
        {"TORCHELASTIC_RUN_ID=gcrun-a-1 RANK=0 WORLD_SIZE=2", "WORLD_SIZE=2 describes"},
        {"PMI_SIZE=2", "PMI_SIZE=2 describes"},
        {"LOCAL_RANK=1", "LOCAL_RANK=1 describes"},
        {"FLUX_JOB_SIZE=2", "set GC_TASK_ID, GC_SIZE"},
        {"MV2_COMM_WORLD_SIZE=2", "MV2_COMM_WORLD_SIZE=2 describes"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char command[256];
        snprintf(command, sizeof command, "%s member sum", cases[i][0]);
        shell_check_error(command, 1, cases[i][1]);
    }
}

static void a_job_of_one_can_be_asked_for(void **state)
{
    (void)state;
    check_alone(STEP "GC_LAUNCHER=none member sum");
    check_alone("RANK=3 WORLD_SIZE=4 LOCAL_RANK=3 GC_TASK_ID=0 GC_LAUNCHER=none member sum");
    check_alone("RANK=3 WORLD_SIZE=4 gcrun -n 1 member sum");

    gc_task *task;
    check(setenv("WORLD_SIZE", "4", 1) == 0);
    gc_status status =
        gc_task_join(&(gc_task_options){.struct_size = sizeof(gc_task_options), .size = 1}, &task);
    check(unsetenv("WORLD_SIZE") == 0);
    check_ok(status);
    check_ok(gc_task_leave(task));
}

static void gcrun_wins(void **state)
{
    (void)state;
    assert_string_equal(shell_run(STEP "PMIX_RANK=1 gcrun -n 2 member sum | sort", 0)->out,
                        "0 of 2: 3\n1 of 2: 3\n");
    shell *first = shell_start("gcrun -n 1 --size 2 --job-file job member sum");
    shell_until("test -s job");
    assert_string_equal(shell_run("PMI_RANK=0 PMI_SIZE=5 gcrun --join job -n 1 member sum", 0)->out,
                        "1 of 2: 3\n");
    shell_finish(first, 0);
}

static void a_launcher_that_cannot_be_used_is_an_error(void **state)
{
    (void)state;
    shell_check_error(STEP "member sum", 1, "srun --mpi=pmix");
    shell_check_error("PMI_RANK=0 PMI_SIZE=2 member sum", 1, "set GC_DRIVER");
    shell_check_error("TORCHELASTIC_RUN_ID=x RANK=0 WORLD_SIZE=2 member sum", 1, "under torchrun");
    shell_check_error("JOB_COMPLETION_INDEX=0 member sum", 1, "set GC_SIZE");
    shell_check_error("JOB_COMPLETION_INDEX=2 GC_SIZE=2 member sum", 1, "INDEX is 2, but");
    shell_check_error("PMI_RANK=first PMI_SIZE=2 member sum", 1, "PMI_RANK is \"first\"");
    shell_check_error("GC_LAUNCHER=slurm member sum", 1, "SLURM_PROCID is not set");
    shell_check_error("GC_LAUNCHER=lsf member sum", 1, "one of: auto, none, torchrun");
    shell_check_error(STEP "GC_DRIVER=$FREE_ADDRESS member sum", 1, "set GC_TOKEN");
    /* PMIx's variables, but no server. Its library leaks when it cannot start. */
    shell_check_error(STEP "PMIX_RANK=1 ASAN_OPTIONS=detect_leaks=0 member sum", 1, "PMIx");
}

static void misspelt_settings_get_a_warning(void **state)
{
    (void)state;
    shell_check_error("GC_TIMEUOT=5 gcrun -n 1 true", 0,
                      "GC_TIMEUOT is not a setting; did you mean GC_TIMEOUT?");
    shell_check_error("gc_log=info gc-info --topology flat -n 1", 0, "mean GC_LOG?");
    shell_check_error("GC_LOG=warning GC_TRANPSORTS=fabric member sum", 0, "mean GC_TRANSPORT?");
    shell_check_error("GC_LOG=warning GC_RANK=1 GC_HOSTS=a member sum", 0, "mean GC_TASK_ID?");
    assert_string_equal(shell_run("GC_TIMEUOT=5 member sum", 0)->err, "");
    assert_string_equal(
        shell_run("GC_LOG_FILE=x GC_TRACE=1 GC_NPROCS=1 GC_MARKERS=1 GC_PRINT_STATS=1 GC_DONT_GC=1 "
                  "GC_INITIAL_HEAP_SIZE=1 GC_FIND_LEAK=1 GC_TIMEOUT=5 gcrun -n 1 true",
                  0)
            ->err,
        "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        shell_test(each_launcher_gives_rank_and_size),
        shell_test(the_innermost_or_the_named_launcher_counts),
        shell_test(the_driver_may_run_elsewhere),
        shell_test(tasks_can_leave_and_join_again),
        shell_test(one_process_needs_no_settings),
        shell_test(several_tasks_never_become_jobs_of_one),
        shell_test(a_job_of_one_can_be_asked_for),
        shell_test(gcrun_wins),
        shell_test(a_launcher_that_cannot_be_used_is_an_error),
        shell_test(misspelt_settings_get_a_warning),
    };
    return cmocka_run_group_tests(tests, reserve_address, release_address);
}
