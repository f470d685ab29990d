#include "failure/stage.h"

#include "base/clock.h"
#include "driver/node/private.h"
#include "driver/server.h"
#include "support/network.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE 60.0

stage_board *stage;
static stage_body *next_body;

/* libfabric loses a few bytes with each connection that is half made when its endpoint closes. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier): LeakSanitizer looks for this name. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void)
{
    return "leak:libfabric.so\n";
}

bool stage_uses_fabric(void)
{
    const char *transport = getenv("GC_TRANSPORT");
    return transport && strcmp(transport, "fabric") == 0;
}

int stage_setup(void **state)
{
    (void)state;
    if (stage_uses_fabric())
        test_preload_provider();
    return 0;
}

void pause_for(double seconds)
{
    struct timespec left = gc_timespec(gc_duration(seconds));
    while (nanosleep(&left, &left))
        continue;
}

double seconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void await_count(const atomic_int *counter, int count)
{
    double deadline = seconds_on(CLOCK_MONOTONIC) + PATIENCE;
    while (*counter < count) {
        check(seconds_on(CLOCK_MONOTONIC) < deadline);
        pause_for(0.002);
    }
}

void cue_give(int cue)
{
    stage->cues[cue]++;
}

void cue_await(int cue, int count)
{
    await_count(&stage->cues[cue], count);
}

void stage_meet(void)
{
    static int attended;
    stage->meetings++;
    await_count(&stage->meetings, ++attended * stage->plan.size);
}

void stage_catch_up(gc_task *task)
{
    check_ok(gc_task_peer_state(task, 0, &(gc_task_state){0}));
}

int count_descriptors(pid_t process)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd", process ? process : getpid());
    DIR *folder = opendir(path);
    check(folder);
    int count = process ? 0 : -1;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

void await_descriptors(int count)
{
    for (int tries = 0; count_descriptors(0) != count; pause_for(0.002))
        check(tries++ < 10000);
}

int count_segments(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    check(maps);
    int count = 0;
    for (char line[512]; fgets(line, sizeof line, maps);)
        count += strstr(line, "memfd:groupcomm") != NULL;
    fclose(maps);
    return count;
}

pid_t stage_fork(void)
{
    fflush(NULL);
    pid_t child = fork();
    check(child >= 0);
    if (child)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS};
    for (size_t i = 0; i < sizeof crashes / sizeof *crashes; i++)
        signal(crashes[i], SIG_DFL);
    return 0;
}

void stage_forsake(int id)
{
    stage->spared[id] = -1;
}

static bool is_spared(gc_task_id task)
{
    for (int i = 0; stage && i < STAGE_TASKS; i++)
        if (stage->spared[i] == task)
            return true;
    return false;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap chooses these names. */
__typeof__(gc_server_turn) __real_gc_server_turn;

/*
 * A loaded machine can stall a healthy task for longer than any timeout that a quick test can
 * afford. So while a spared task is late, the driver is made to think that it has heard from all:
 * without that task's heartbeats, nobody is ever evicted. After a pause of its own that its
 * clock had counted, the driver would get no such help.
 */
gc_time __wrap_gc_server_turn(gc_server *server)
{
    static gc_time last_turn;
    const gc_node *node = &server->node;
    if (node->self != GC_FIRST_DRIVER)
        return __real_gc_server_turn(server);
    gc_time now = gc_now();
    bool late = false;
    for (gc_task_id id = 0; id < gc_replica_end(node->replica); id++)
        late |= gc_peer_of(node, id)->follows && is_spared(id) &&
                now - gc_peer_of(node, id)->heard > node->timeout / 2;
    if (late && now - last_turn < node->timeout)
        for (gc_task_id id = 0; id < gc_replica_end(node->replica); id++)
            gc_peer_of(node, id)->heard = now;
    last_turn = now;
    return __real_gc_server_turn(server);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static _Noreturn void run_driver(const stage_plan *plan)
{
    gc_driver_options options = {.struct_size = sizeof options,
                                 .size = plan->size,
                                 .min_size = plan->min_size,
                                 .elastic = plan->elastic,
                                 .failover = plan->failover,
                                 .listen = plan->listen,
                                 .token = STAGE_TOKEN,
                                 .heartbeat_timeout = plan->heartbeat_timeout};
    gc_driver *driver;
    check_ok(gc_driver_create(&options, &driver));
    sigset_t closing;
    sigemptyset(&closing);
    sigaddset(&closing, SIGUSR1);
    sigprocmask(SIG_BLOCK, &closing, NULL);
    if (plan->declare)
        plan->declare(driver);
    check_ok(gc_driver_start(driver));
    if (plan->started)
        plan->started(driver);
    snprintf(stage->address, sizeof stage->address, "%s", gc_driver_address(driver));
    stage->driver_listens = true;
    if (plan->watch)
        plan->watch(driver);
    sigwait(&closing, &(int){0});
    gc_driver_free(driver);
    exit(0);
}

void stage_clear(stage_plan plan)
{
    /* A fresh board, since processes of a test that failed may still write to theirs. */
    if (stage)
        munmap(stage, sizeof *stage);
    stage = mmap(NULL, sizeof *stage, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    check(stage != MAP_FAILED);
    plan.timeout = plan.timeout > 0 ? plan.timeout : 30;
    plan.heartbeat_timeout = plan.heartbeat_timeout > 0 ? plan.heartbeat_timeout : 60;
    stage->plan = plan;
    for (int id = 0; id < STAGE_TASKS; id++)
        stage->spared[id] = id < plan.size && !plan.failover ? id : -1;
}

void stage_open(stage_plan plan)
{
    stage_clear(plan);
    if (plan.hosts) /* Spares each task the time to load libfabric. */
        test_preload_provider();
    pid_t driver = stage_fork();
    if (driver == 0)
        run_driver(&stage->plan);
    stage->driver = driver;
    await_count(&stage->driver_listens, 1);
}

void stage_reap(_Atomic pid_t *process)
{
    int status;
    check(*process > 0 && waitpid(*process, &status, 0) == *process);
    *process = 0;
    assert_int_equal(status, 0);
}

void stage_kill(_Atomic pid_t *process)
{
    int status;
    check(*process > 0 && kill(*process, SIGKILL) == 0 && waitpid(*process, &status, 0) > 0);
    *process = 0;
    assert_int_equal(status, SIGKILL);
}

void stage_freeze(pid_t process)
{
    siginfo_t news;
    check(process > 0 && kill(process, SIGSTOP) == 0);
    check(waitid(P_PID, process, &news, WSTOPPED | WEXITED | WNOWAIT) == 0);
}

void stage_await_freeze(pid_t process)
{
    siginfo_t news;
    check(process > 0 && waitid(P_PID, process, &news, WSTOPPED | WEXITED | WNOWAIT) == 0);
    check(news.si_code == CLD_STOPPED);
}

void stage_close(void)
{
    for (int id = 0; id < STAGE_TASKS; id++)
        if (stage->tasks[id])
            stage_reap(&stage->tasks[id]);
    if (stage->driver) {
        kill(stage->driver, SIGUSR1);
        stage_reap(&stage->driver);
    }
}

gc_task_options stage_options(int id)
{
    static char host[2];
    if (stage->plan.hosts)
        host[0] = stage->plan.hosts[id];
    return (gc_task_options){.struct_size = sizeof(gc_task_options),
                             .driver = stage->address,
                             .token = STAGE_TOKEN,
                             .rank = id,
                             .size = id < 0 || id >= stage->plan.size ? 0 : stage->plan.size,
                             .timeout = stage->plan.timeout,
                             .host = stage->plan.hosts ? host : NULL};
}

gc_status stage_join(int id, gc_task **task)
{
    gc_task_options options = stage_options(id);
    return gc_task_join(&options, task);
}

void stage_spawn(int id, void (*run)(int id))
{
    pid_t child = stage_fork();
    if (child == 0) {
        run(id);
        exit(0);
    }
    stage->tasks[id] = child;
}

static void act(int id)
{
    gc_task *task;
    gc_group *world;
    check_ok(stage_join(id, &task));
    check_ok(gc_task_group(task, "world", &world));
    next_body(task, world);
    check_ok(gc_task_leave(task));
}

void stage_cast(int id, stage_body *body)
{
    next_body = body;
    stage_spawn(id, act);
}

void stage_cast_all(stage_body *body)
{
    for (int id = 0; id < stage->plan.size; id++)
        stage_cast(id, body);
}

void stage_play(stage_plan plan, stage_body *body)
{
    stage_open(plan);
    stage_cast_all(body);
    stage_close();
}
