/* What the driver knew, and what was under way, carries over to its successor. */
#include "failover/workers.h"

#include "failure/sum.h"

enum {
    SIZE = 4,
    LAST = SIZE - 1,
    MESSAGES = 12,
    MESSAGE_WORDS = 100000
};

enum {
    READY,
    DRIVER_STOPPED,
    DRIVER_KILLED
};

/* In a body: returns once the driver is dead, perhaps before there is another. */
static void lose_driver(void)
{
    cue_give(READY);
    cue_await(DRIVER_KILLED, 1);
}

static void start_and_kill_driver(stage_plan plan, stage_body *body)
{
    plan.size = SIZE;
    workers_open(plan, DRIVER_APART, body);
    cue_await(READY, SIZE);
    stage_kill(&stage->driver);
    cue_give(DRIVER_KILLED);
}

static void check_agreement(gc_group *group, bool vote, bool expected)
{
    bool verdict = !expected;
    check_ok(gc_group_agree(group, vote, &verdict));
    check(verdict == expected);
}

static gc_operator_spec rooted(const char *name, gc_task_id root)
{
    return (gc_operator_spec){.struct_size = sizeof(gc_operator_spec),
                              .name = name,
                              .kind = GC_BROADCAST,
                              .root = root,
                              .type = GC_INT32};
}

static void declare(gc_driver *driver)
{
    gc_group_spec chain = {.struct_size = sizeof chain,
                           .name = "chain",
                           .members = (gc_task_id[]){3, 2, 1, 0},
                           .member_count = SIZE,
                           .topology = GC_TOPOLOGY_TREE,
                           .fanout = 1};
    gc_operator_spec spec = rooted("the driver's", 2);
    check_ok(gc_driver_add_group(driver, &chain));
    check_ok(gc_driver_add_operator(driver, "chain", &spec));
}

static void check_broadcast(gc_task *task, gc_group *group, const char *name, gc_task_id root)
{
    gc_operator *named;
    int32_t value = gc_task_self(task);
    check_ok(gc_group_operator(group, name, GC_ROLE_ANY, &named));
    check_ok(gc_operator_run(named, &value, &value, 1));
    check(value == root);
}

static void fetch_afterwards(gc_task *task, gc_group *world)
{
    gc_operator_spec spec = rooted("a task's", 1), other = rooted("a task's", 0);
    if (gc_task_self(task) == LAST)
        check_ok(gc_group_add_operator(world, &spec));
    lose_driver();

    gc_group *chain;
    check_ok(gc_task_group(task, "chain", &chain));
    check(gc_group_rank(chain) == LAST - gc_task_self(task) && gc_group_parent(chain, 3) == 2);
    check_broadcast(task, chain, "the driver's", 2);
    check_broadcast(task, world, "a task's", 1);
    check(gc_group_add_operator(world, &other) == GC_ERR_MISMATCH);
}

static void declared_groups_and_named_operators(void **state)
{
    (void)state;
    start_and_kill_driver((stage_plan){.declare = declare}, fetch_afterwards);
    stage_close();
}

static void keep_subgroups(gc_task *task, gc_group *world)
{
    gc_task_id self = gc_task_self(task);
    gc_group *half, *listed, *later;
    gc_group_spec spec = {.struct_size = sizeof spec,
                          .name = "listed",
                          .members = (gc_task_id[]){0, 1, 2, 3},
                          .member_count = SIZE};
    check_ok(gc_group_split(world, self % 2, &half));
    if (self != 0)
        check_ok(gc_task_create_group(task, &spec, &listed));
    lose_driver();
    if (self == 0)
        check_ok(gc_task_create_group(task, &spec, &listed));

    check_agreement(half, self != 1, self % 2 == 0);
    check_ok(gc_group_split(world, self / 2, &later));
    check_ok(checked_sum(later, 0, 10));
    check_ok(checked_sum(listed, 0, 10));
    check_ok(checked_sum(half, 0, 10));
    stage_meet();
    if (self == LAST)
        raise(SIGKILL);
    check(checked_sum(listed, 1, 10) == GC_ERR_MEMBERSHIP);
    recover_from(listed, LAST);
    check(checked_sum(half, 1, 10) == (self == 1 ? GC_ERR_MEMBERSHIP : GC_OK));
    cue_give(READY);
}

static void subgroups(void **state)
{
    (void)state;
    start_and_kill_driver((stage_plan){0}, keep_subgroups);
    cue_await(READY, SIZE + LAST);
    stage_kill(&stage->tasks[LAST]);
    stage_close();
}

static void send_across(gc_task *task, gc_group *world)
{
    static uint32_t words[MESSAGE_WORDS];
    gc_task_id self = gc_task_self(task), previous = (self + LAST) % SIZE;
    for (uint32_t number = 0; number < MESSAGES; number++) {
        if (number == MESSAGES / 2)
            lose_driver();
        for (uint32_t i = 0; i < MESSAGE_WORDS; i++)
            words[i] = (number + i) * SIZE + self;
        check_ok(gc_send(world, (self + 1) % SIZE, 0, words, sizeof words));
    }
    for (uint32_t number = 0; number < MESSAGES; number++) {
        check_ok(gc_receive(world, previous, 0, words, sizeof words, NULL));
        for (uint32_t i = 0; i < MESSAGE_WORDS; i++)
            check(words[i] == (number + i) * SIZE + previous);
    }
    /* This pair has not spoken before, so the successor introduces them. */
    gc_task_id opposite = (self + 2) % SIZE, heard = -1;
    check_ok(gc_send(world, opposite, 1, &self, sizeof self));
    check_ok(gc_receive(world, opposite, 1, &heard, sizeof heard, NULL));
    check(heard == opposite);
    check_agreement(world, true, true);
}

static void messages_in_flight(void **state)
{
    (void)state;
    start_and_kill_driver((stage_plan){0}, send_across);
    stage_close();
}

static void check_event(gc_task *task, gc_task_id subject, gc_task_state state)
{
    gc_task_event event = {.struct_size = sizeof event};
    check_ok(gc_task_next_event(task, 40, &event));
    check(event.task == subject && event.state == state);
}

/* Task 3 dies before the driver, task 0 with it, and the newcomer comes and goes after it. */
static void hear_events(gc_task *task, gc_group *world)
{
    (void)world;
    check_ok(gc_task_subscribe(task, NULL));
    cue_give(READY);
    check_event(task, LAST, GC_TASK_DEAD);
    cue_give(READY);
    check_event(task, 0, GC_TASK_DEAD);
    cue_give(READY);
    check_event(task, SIZE, GC_TASK_RUNNING);
    check_event(task, SIZE, GC_TASK_LEFT);
    stage_catch_up(task);
    check(gc_task_next_event(task, 0, &(gc_task_event){.struct_size = sizeof(gc_task_event)}) ==
          GC_ERR_TIMEOUT);
    cue_give(READY);
    cue_await(READY, SIZE + 3 + 2 + 2);
}

static void come_and_go(int slot)
{
    gc_task *task;
    check_ok(stage_join(slot, &task));
    check_ok(gc_task_leave(task));
}

static void subscribers_hear_each_event_once(void **state)
{
    (void)state;
    workers_open((stage_plan){.size = SIZE}, DRIVER_IN_TASK_0, hear_events);
    cue_await(READY, SIZE);
    stage_kill(&stage->tasks[LAST]);
    cue_await(READY, SIZE + 3);
    stage_kill(&stage->tasks[0]);
    cue_await(READY, SIZE + 3 + 2);
    stage_spawn(SIZE, come_and_go);
    stage_close();
}

/* Task 0 calls a driver that listens, task 1 one that is stopped, and the others a dead one. */
static void await_turn(gc_task *task, gc_group *world)
{
    check_agreement(world, true, true);
    cue_give(READY);
    gc_task_id self = gc_task_self(task);
    if (self > 0)
        cue_await(self == 1 ? DRIVER_STOPPED : DRIVER_KILLED, 1);
}

/* The pauses only make each order likely; the outcome must be the same in any. */
static void play_turns(stage_body *body)
{
    workers_open((stage_plan){.size = SIZE}, DRIVER_APART, body);
    cue_await(READY, SIZE);
    pause_for(0.05);
    stage_freeze(stage->driver);
    cue_give(DRIVER_STOPPED);
    pause_for(0.05);
    stage_kill(&stage->driver);
    cue_give(DRIVER_KILLED);
    stage_close();
}

static gc_task_id chosen;

static void agree_in_turn(gc_task *task, gc_group *world)
{
    await_turn(task, world);
    check_agreement(world, gc_task_self(task) != chosen, chosen < 0);
    check_agreement(world, true, true);
}

static void an_agreement_under_way(void **state)
{
    (void)state;
    for (chosen = -1; chosen <= 1; chosen++)
        play_turns(agree_in_turn);
}

static void update_in_turn(gc_task *task, gc_group *world)
{
    gc_group_set_step(world, gc_task_self(task) == chosen ? 9 : 8);
    await_turn(task, world);
    gc_group_change change = {.struct_size = sizeof change};
    check_ok(gc_group_update(world, &change));
    check(change.epoch == 1 && change.left_count == 0);
    check(change.source == chosen && change.step == 9);
    check_ok(checked_sum(world, 0, 10));
}

static void an_update_under_way(void **state)
{
    (void)state;
    for (chosen = 0; chosen <= 1; chosen++)
        play_turns(update_in_turn);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(declared_groups_and_named_operators),
        cmocka_unit_test(subgroups),
        cmocka_unit_test(messages_in_flight),
        cmocka_unit_test(subscribers_hear_each_event_once),
        cmocka_unit_test(an_agreement_under_way),
        cmocka_unit_test(an_update_under_way),
    };
    return cmocka_run_group_tests(tests, stage_setup, NULL);
}
