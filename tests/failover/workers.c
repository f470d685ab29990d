#include "failover/workers.h"

#include "failure/network.h"
#include "failure/sum.h"
#include "support/port.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    DRIVER_HOST = 3
};

worker_slot *workers;
static worker_slot *self;
static driver_place current_place;
static int next_id;
static stage_body *next_body;

static bool across_hosts(void)
{
    return getenv("TEST_SWITCH_ADDRESS");
}

static void run_worker(int slot)
{
    self = &workers[slot];
    leader_report_as(slot);
    gc_task_options options = stage_options(slot);
    if (across_hosts())
        network_enter(options.host[0] - 'a');
    options.rank = next_id;
    options.size = next_id < 0 ? 0 : stage->plan.size;
    /* The others follow without being told. */
    options.failover = options.host_driver = current_place == DRIVER_IN_TASK_0 && next_id == 0;

    int held = count_descriptors(0);
    gc_task *task;
    gc_group *world;
    check_ok(gc_task_join(&options, &task));
    check_ok(gc_task_group(task, "world", &world));
    next_body(task, world);
    check(gc_task_leave(task) == self->loss);
    check(count_descriptors(0) == held && count_segments() == 0);
}

void workers_add(int slot, int id, stage_body *body)
{
    workers[slot] = (worker_slot){0};
    next_id = id;
    next_body = body;
    stage_spawn(slot, run_worker);
}

/* The port stays reserved after the driver's death, when another test could otherwise get it. */
static const char *choose_address(driver_place place)
{
    static int reservation = -1;
    if (across_hosts()) {
        network_enter(DRIVER_HOST);
        return place == DRIVER_APART ? "10.77.0.4:4000" : "10.77.0.1:4000";
    }
    if (reservation >= 0)
        close(reservation);
    reservation = test_reserve_port("TEST_DRIVER", "127.0.0.1:");
    return getenv("TEST_DRIVER");
}

void workers_open(stage_plan plan, driver_place place, stage_body *body)
{
    size_t bytes = STAGE_TASKS * sizeof *workers;
    if (workers)
        munmap(workers, bytes);
    workers = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    check(workers != MAP_FAILED);
    current_place = place;
    leader_track(place == DRIVER_APART ? LEADER_APART : 0);
    leader_report_as(LEADER_APART);
    plan.failover = true;
    plan.listen = choose_address(place);
    (place == DRIVER_APART ? stage_open : stage_clear)(plan);

    char seconds[32];
    snprintf(seconds, sizeof seconds, "%g", stage->plan.heartbeat_timeout);
    setenv("GC_HEARTBEAT_TIMEOUT", seconds, 1);
    snprintf(stage->address, sizeof stage->address, "%s", plan.listen);
    for (int slot = 0; slot < plan.size; slot++)
        workers_add(slot, slot, body);
}

static gc_status take_step(gc_task *task, gc_group *world, uint64_t step)
{
    bool verdict = false, waiting = false;
    gc_status status = checked_sum(world, step, 1000);
    if (status == GC_OK)
        status = gc_group_agree(world, true, &verdict);
    if (status == GC_OK && verdict)
        status = gc_group_poll(world, &waiting);
    if (status != GC_OK)
        return status;
    if (!verdict || waiting)
        return GC_ERR_MEMBERSHIP;
    gc_group_change change = {.struct_size = sizeof change};
    check_ok(gc_group_last_change(world, &change));
    self->task = gc_task_self(task);
    self->size = gc_group_size(world);
    self->epoch = (int)change.epoch;
    self->steps++;
    return GC_OK;
}

void workers_loop(gc_task *task, gc_group *world)
{
    gc_status status = GC_OK;
    for (uint64_t step = 0; status == GC_OK && !self->told_to_leave; pause_for(0.001)) {
        if (self->told_to_reset && network_reset_all_connections() > 0)
            self->told_to_reset = false;
        status = take_step(task, world, step++);
        if (status == GC_ERR_MEMBERSHIP) {
            status = gc_group_update(world, NULL);
            step = 0;
        }
    }
    self->loss = status;
    if (status == GC_OK)
        return;
    check(self->may_lose);
    check(status == GC_ERR_EVICTED ||
          (status == GC_ERR_DRIVER && strstr(gc_last_error(), "majority")));
}

static bool must_step(int slot)
{
    return stage->tasks[slot] && !workers[slot].may_lose && !workers[slot].told_to_leave;
}

void workers_await_steps(void)
{
    int size = 0;
    for (int slot = 0; slot < STAGE_TASKS; slot++)
        size += must_step(slot);
    check(size > 0);
    double deadline = seconds_on(CLOCK_MONOTONIC) + 40;
    for (int slot = 0; slot < STAGE_TASKS; slot++) {
        /* The first two may rest on what an earlier driver had said. */
        long goal = workers[slot].steps + 3;
        while (must_step(slot) && (workers[slot].steps < goal || workers[slot].size != size)) {
            check(waitpid(stage->tasks[slot], NULL, WNOHANG) == 0);
            check(seconds_on(CLOCK_MONOTONIC) < deadline);
            pause_for(0.001);
        }
    }
}

void workers_check_undisturbed(void)
{
    workers_await_steps();
    for (int slot = 0; slot < STAGE_TASKS; slot++)
        assert_int_equal(workers[slot].epoch, 0);
}

void workers_await_loss(int slot)
{
    stage_reap(&stage->tasks[slot]);
    check(workers[slot].loss != GC_OK);
}

void workers_watch_driver_end(gc_driver *driver)
{
    gc_status status = gc_driver_wait(driver, 60);
    bool replaced = strstr(gc_last_error(), "have gone on without it");
    check_error(status, replaced ? GC_ERR_EVICTED : GC_ERR_DRIVER, "no majority");
    cue_give(DRIVER_ENDED);
}

void workers_close(void)
{
    for (int slot = 0; slot < STAGE_TASKS; slot++)
        workers[slot].told_to_leave = true;
    stage_close();
}
