/* A task or the driver is killed or frozen, at each moment that has code of its own. */
#include "failure/stage.h"
#include "failure/sum.h"

#include "task/task.h"

#include <stdio.h>
#include <unistd.h>

enum {
    UNDER_WAY,
    RECOVERED,
    GO
};

static int victim;
static bool frozen;
static size_t count;

static void check_blame(gc_status status)
{
    char words[64];
    snprintf(words, sizeof words, "(task %d) of group \"world\" %s", victim,
             frozen ? "was evicted" : "died");
    check_error(status, GC_ERR_MEMBERSHIP, words);
}

static _Noreturn void end_as_evicted(gc_task *task, gc_group *world)
{
    check_error(gc_group_update(world, NULL), GC_ERR_EVICTED, "without a heartbeat");
    check(gc_barrier(world) == GC_ERR_EVICTED);
    check(gc_group_agree(world, true, &(bool){false}) == GC_ERR_EVICTED);
    check(gc_task_leave(task) == GC_ERR_EVICTED);
    exit(0);
}

static stage_plan plan_for(int size)
{
    return (stage_plan){.size = size, .heartbeat_timeout = frozen ? STAGE_HEARTBEAT : 0};
}

/* A frozen victim wakes once the others have recovered, and must not disturb them. */
static void strike_and_close(void)
{
    if (frozen) {
        stage_freeze(stage->tasks[victim]);
        stage_forsake(victim);
        cue_await(RECOVERED, stage->plan.size - 1);
        kill(stage->tasks[victim], SIGCONT);
        stage_reap(&stage->tasks[victim]);
    } else {
        stage_kill(&stage->tasks[victim]);
    }
    cue_give(GO);
    stage_close();
}

static void carry_on(gc_group *world)
{
    cue_give(RECOVERED);
    cue_await(GO, 1);
    check_ok(checked_sum(world, 2, SUM_MEBIBYTE / 4));
}

static void sum_through_loss(gc_task *task, gc_group *world)
{
    gc_status status = sum_until_failure(world, count, UNDER_WAY);
    if (gc_task_self(task) == victim) {
        check(status == GC_ERR_EVICTED || status == GC_ERR_MEMBERSHIP);
        end_as_evicted(task, world);
    }
    check_blame(status);
    check_blame(gc_barrier(world));
    gc_task_state state;
    check_ok(gc_task_peer_state(task, victim, &state));
    check(state == (frozen ? GC_TASK_EVICTED : GC_TASK_DEAD));
    recover_from(world, victim);
    carry_on(world);
}

static void lose_mid_collective(stage_plan plan)
{
    stage_open(plan);
    stage_cast_all(sum_through_loss);
    cue_await(UNDER_WAY, plan.size);
    strike_and_close();
}

static void any_rank_is_killed_mid_collective(void **state)
{
    (void)state;
    frozen = false;
    for (victim = 0; victim < 4; victim++)
        for (count = 1; count <= SUM_MEBIBYTE; count *= SUM_MEBIBYTE)
            lose_mid_collective(plan_for(4));
}

static void declare_tree(gc_driver *driver)
{
    gc_group_spec spec = {
        .struct_size = sizeof spec, .name = "world", .topology = GC_TOPOLOGY_TREE};
    check_ok(gc_driver_add_group(driver, &spec));
}

static void a_tree_keeps_the_subtree_of_a_lost_node(void **state)
{
    (void)state;
    count = SUM_MEBIBYTE / 8;
    for (int turn = 0; turn < 4; turn++) {
        victim = (int[]){0, 1, 6, 2}[turn];
        frozen = turn == 3;
        stage_plan plan = plan_for(7);
        plan.declare = declare_tree;
        lose_mid_collective(plan);
    }
}

static void rank_0_is_frozen_mid_collective_and_wakes(void **state)
{
    (void)state;
    victim = 0;
    frozen = true;
    count = 4 * SUM_MEBIBYTE;
    lose_mid_collective(plan_for(3));
}

static void await_the_blow(gc_task *task, gc_group *world)
{
    cue_give(UNDER_WAY);
    cue_await(RECOVERED, stage->plan.size - 1);
    end_as_evicted(task, world);
}

static void update_through_loss(gc_task *task, gc_group *world)
{
    check_ok(checked_sum(world, 0, 1));
    if (gc_task_self(task) == victim)
        await_the_blow(task, world);
    cue_give(UNDER_WAY);
    recover_from(world, victim);
    carry_on(world);
}

static void agree_through_loss(gc_task *task, gc_group *world)
{
    check_ok(checked_sum(world, 0, 1));
    if (gc_task_self(task) == victim)
        await_the_blow(task, world);
    cue_give(UNDER_WAY);
    bool verdict = false;
    check_ok(gc_group_agree(world, true, &verdict));
    check(verdict);
    check_blame(gc_barrier(world));
    check_ok(gc_group_agree(world, gc_task_self(task) != 1, &verdict));
    check(!verdict);
    recover_from(world, victim);
    carry_on(world);
}

/* Rank 0 would have made the epoch's segment, and its address is never published. */
static void first_call_through_loss(gc_task *task, gc_group *world)
{
    if (gc_task_self(task) == victim)
        await_the_blow(task, world);
    cue_give(UNDER_WAY);
    check_blame(checked_sum(world, 0, 1));
    recover_from(world, victim);
    carry_on(world);
}

static void a_loss_ends_the_wait_in_update_agree_and_the_first_call(void **state)
{
    (void)state;
    stage_body *bodies[] = {update_through_loss, agree_through_loss, first_call_through_loss};
    victim = 0;
    for (int turn = 0; turn < 6; turn++) {
        frozen = turn % 2;
        stage_open(plan_for(3));
        stage_cast_all(bodies[turn / 2]);
        cue_await(UNDER_WAY, 3);
        pause_for(0.02);
        strike_and_close();
    }
}

static void recover_twice(gc_task *task, gc_group *world)
{
    check_error(sum_until_failure(world, 1, UNDER_WAY), GC_ERR_MEMBERSHIP, "(task 3)");
    cue_give(RECOVERED);
    /* Task 0 dies with its part of the update given, and task 1 holds that update open. */
    if (gc_task_self(task) == 1) {
        cue_await(GO, 1);
        for (gc_task_state state = GC_TASK_RUNNING; state == GC_TASK_RUNNING;)
            check_ok(gc_task_peer_state(task, 0, &state));
    }
    gc_group_set_step(world, (uint64_t[]){9, 5, 6, 9}[gc_task_self(task)]);
    gc_group_change change = {.struct_size = sizeof change};
    check_ok(gc_group_update(world, &change));
    check(change.epoch == 1 && change.left_count == 2);
    check(change.left[0] == 0 && change.left[1] == 3);
    check(change.step == 6 && gc_group_member(world, change.source) == 2);
    check_ok(checked_sum(world, 0, 100));
}

static void a_second_death_during_recovery_is_folded_in(void **state)
{
    (void)state;
    stage_open((stage_plan){.size = 4});
    stage_cast_all(recover_twice);
    cue_await(UNDER_WAY, 4);
    stage_kill(&stage->tasks[3]);
    cue_await(RECOVERED, 3);
    pause_for(0.02);
    stage_kill(&stage->tasks[0]);
    cue_give(GO);
    stage_close();
}

static void tell_of_arrival_and_loss(gc_driver *driver)
{
    gc_driver_event event = {.struct_size = sizeof event};
    check_ok(gc_driver_next_event(driver, 30, &event));
    check(event.task == 0 && event.state == GC_TASK_RUNNING);
    cue_give(UNDER_WAY);
    check_ok(gc_driver_next_event(driver, 30, &event));
    check(event.task == 0 && event.state == (frozen ? GC_TASK_EVICTED : GC_TASK_DEAD));
    cue_give(GO);
}

static void join_in_vain(int id)
{
    gc_task *task;
    check_error(stage_join(id, &task), id ? GC_ERR_MEMBERSHIP : GC_ERR_EVICTED,
                id ? "task 0 ended before the job could start" : "task 0 was evicted");
}

static void sum_as_two(gc_task *task, gc_group *world)
{
    check(gc_group_size(world) == 2 && gc_group_rank(world) == gc_task_self(task) - 1);
    check_ok(checked_sum(world, 0, 100));
}

static void a_loss_during_start_up_ends_only_a_job_that_is_not_elastic(void **state)
{
    (void)state;
    for (int turn = 0; turn < 3; turn++) {
        frozen = turn == 2;
        stage_plan plan = plan_for(3);
        plan.elastic = turn > 0;
        plan.watch = tell_of_arrival_and_loss;
        stage_open(plan);
        stage_spawn(0, join_in_vain);
        cue_await(UNDER_WAY, 1);
        if (frozen)
            stage_freeze(stage->tasks[0]);
        else
            stage_kill(&stage->tasks[0]);
        stage_forsake(0);
        cue_await(GO, 1);
        for (int id = 1; id < 3; id++)
            plan.elastic ? stage_cast(id, sum_as_two) : stage_spawn(id, join_in_vain);
        if (frozen)
            kill(stage->tasks[0], SIGCONT);
        stage_close();
    }
}

static void outlast_a_pause(gc_task *task, gc_group *world)
{
    (void)task;
    check_ok(checked_sum(world, 0, 1));
    cue_give(UNDER_WAY);
    cue_await(GO, 1);
    check_ok(checked_sum(world, 1, SUM_MEBIBYTE));
    cue_give(RECOVERED);
    cue_await(GO, 2);
    recover_from(world, -1);
}

/* As when a whole job is suspended and resumed, the driver first. */
static void a_paused_driver_stops_no_collective_and_evicts_nobody(void **state)
{
    (void)state;
    stage_open((stage_plan){.size = 2, .heartbeat_timeout = STAGE_HEARTBEAT});
    stage_cast_all(outlast_a_pause);
    cue_await(UNDER_WAY, 2);
    stage_freeze(stage->tasks[0]);
    pause_for(0.02);
    stage_freeze(stage->driver);
    pause_for(1.2 * STAGE_HEARTBEAT);
    kill(stage->driver, SIGCONT);
    pause_for(0.05);
    kill(stage->tasks[0], SIGCONT);

    stage_freeze(stage->driver);
    cue_give(GO);
    cue_await(RECOVERED, 2);
    kill(stage->driver, SIGCONT);
    cue_give(GO);
    stage_close();
}

static void leave_many_groups(gc_task *task, gc_group *world)
{
    for (int i = 0; i < 300; i++)
        check_ok(gc_group_split(world, 0, &(gc_group *){NULL}));
    task->config.timeout = 300 * GC_MILLISECOND;
    cue_give(UNDER_WAY);
    cue_await(GO, 1);
    check_error(gc_task_leave(task), GC_ERR_TIMEOUT, "the driver did not answer");
    cue_give(RECOVERED);
    exit(0);
}

/* A timeout for each group would outlast the wait for the cue. */
static void a_frozen_driver_costs_a_leaver_one_timeout(void **state)
{
    (void)state;
    stage_open((stage_plan){.size = 1});
    stage_cast_all(leave_many_groups);
    cue_await(UNDER_WAY, 1);
    stage_freeze(stage->driver);
    cue_give(GO);
    cue_await(RECOVERED, 1);
    kill(stage->driver, SIGCONT);
    stage_close();
}

static gc_status vote(gc_group *group)
{
    return gc_group_agree(group, true, &(bool){false});
}

static gc_status update(gc_group *group)
{
    return gc_group_update(group, NULL);
}

static gc_status (*blocking_call)(gc_group *group);

static void lose_the_driver(gc_task *task, gc_group *world)
{
    cue_give(UNDER_WAY);
    gc_status status =
        gc_task_self(task) ? blocking_call(world) : gc_receive(world, 1, 0, &(char){0}, 1, NULL);
    check_error(status, GC_ERR_DRIVER, "the driver is lost");
    check(gc_group_update(world, NULL) == GC_ERR_DRIVER && gc_barrier(world) == GC_ERR_DRIVER);
    check(gc_task_leave(task) == GC_ERR_DRIVER);
    exit(0);
}

static void a_lost_driver_ends_every_wait_for_good(void **state)
{
    (void)state;
    for (int turn = 0; turn < 3; turn++) {
        blocking_call = turn == 0 ? gc_barrier : turn == 1 ? vote : update;
        stage_open((stage_plan){.size = 2});
        stage_cast_all(lose_the_driver);
        cue_await(UNDER_WAY, 2);
        pause_for(0.02);
        stage_kill(&stage->driver);
        stage_close();
    }
}

static void fail_what_was_started(gc_task *task, gc_group *world)
{
    if (gc_task_self(task) == victim)
        await_the_blow(task, world);
    int values[3] = {0};
    gc_request *requests[3];
    for (int i = 0; i < 3; i++) {
        gc_collective sum = {.struct_size = sizeof sum,
                             .kind = GC_ALLREDUCE,
                             .send = &values[i],
                             .recv = &values[i],
                             .count = 1,
                             .type = GC_INT32,
                             .op = GC_SUM};
        check_ok(gc_start(world, &sum, &requests[i]));
    }
    cue_give(UNDER_WAY);
    recover_from(world, victim);
    for (int i = 0; i < 3; i++)
        check_blame(gc_wait(requests[i]));
}

static void started_requests_fail_with_the_loss(void **state)
{
    (void)state;
    victim = 1;
    frozen = false;
    stage_open(plan_for(3));
    stage_cast_all(fail_what_was_started);
    cue_await(UNDER_WAY, 3);
    strike_and_close();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_rank_is_killed_mid_collective),
        cmocka_unit_test(a_tree_keeps_the_subtree_of_a_lost_node),
        cmocka_unit_test(rank_0_is_frozen_mid_collective_and_wakes),
        cmocka_unit_test(a_loss_ends_the_wait_in_update_agree_and_the_first_call),
        cmocka_unit_test(a_second_death_during_recovery_is_folded_in),
        cmocka_unit_test(a_loss_during_start_up_ends_only_a_job_that_is_not_elastic),
        cmocka_unit_test(a_paused_driver_stops_no_collective_and_evicts_nobody),
        cmocka_unit_test(a_frozen_driver_costs_a_leaver_one_timeout),
        cmocka_unit_test(a_lost_driver_ends_every_wait_for_good),
        cmocka_unit_test(started_requests_fail_with_the_loss),
    };
    return cmocka_run_group_tests(tests, stage_setup, NULL);
}
