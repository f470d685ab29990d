#include "support/job.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* TEST_CASE names the only case to run. cmocka has no such variable before 1.1.6. */
__attribute__((constructor)) static void choose_case(void)
{
    cmocka_set_test_filter(getenv("TEST_CASE"));
}

static void move_to_namespace(const char *host)
{
    char path[32];
    snprintf(path, sizeof path, "/run/netns/%s", host);
    int network = open(path, O_RDONLY | O_CLOEXEC);
    check(network >= 0 && setns(network, CLONE_NEWNET) == 0);
    close(network);
}

static _Noreturn void run_task(const test_job *job, int id, const char *address, const char *token)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* A failure must end this process, not jump back into its copy of the test runner. */
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS};
    for (size_t i = 0; i < sizeof crashes / sizeof *crashes; i++)
        signal(crashes[i], SIG_DFL);
    if (job->algorithm)
        setenv("GC_ALGORITHM", job->algorithm, 1);

    char host[2] = {job->hosts ? job->hosts[id] : 'a'};
    if (job->namespaces)
        move_to_namespace(host);
    gc_task_options options = {.struct_size = sizeof options,
                               .driver = address,
                               .token = token,
                               .rank = id,
                               .size = job->size,
                               .timeout = job->timeout > 0 ? job->timeout : 60,
                               .transport = job->transport,
                               .host = job->namespaces ? NULL : host};
    gc_task *task;
    gc_group *world;
    check_ok(gc_task_join(&options, &task));
    check_ok(gc_task_group(task, "world", &world));
    job->body(task, world, job->context);
    check_ok(gc_task_leave(task));
    exit(0);
}

void test_job_run(const test_job *job)
{
    gc_driver_options options = {.struct_size = sizeof options,
                                 .size = job->size,
                                 .elastic = job->elastic,
                                 .heartbeat_timeout =
                                     job->heartbeat_timeout > 0 ? job->heartbeat_timeout : 60};
    if (job->namespaces)
        options.listen = getenv("TEST_SWITCH_ADDRESS");
    gc_driver *driver;
    check_ok(gc_driver_create(&options, &driver));
    if (job->declare)
        job->declare(driver, job->context);

    /* Forking before the driver's thread exists keeps the children single-threaded. */
    pid_t pids[job->size];
    fflush(NULL);
    for (int id = 0; id < job->size; id++) {
        pids[id] = fork();
        check(pids[id] >= 0);
        if (pids[id] == 0)
            run_task(job, id, gc_driver_address(driver), gc_driver_token(driver));
    }
    check_ok(gc_driver_start(driver));

    int deaths = 0, failures = 0;
    for (int id = 0; id < job->size; id++) {
        int status;
        check(waitpid(pids[id], &status, 0) == pids[id]);
        if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
            deaths++;
        else if (status != 0)
            failures++;
    }
    gc_driver_free(driver);
    assert_int_equal(failures, 0);
    assert_int_equal(deaths, job->deaths);
}
