/* Two ranks disagree in a call in which both only send, so neither can notice. */
#include "failure/stage.h"
#include "failure/sum.h"

enum {
    TOLD,
    FIRST_LEFT
};

enum {
    READY,
    KILLED,
    STARTED
};

typedef struct disagreement {
    gc_kind kinds[2]; /* By rank. */
    const char *words;
} disagreement;

static const disagreement disagreements[] = {
    {{GC_BROADCAST, GC_BROADCAST}, "broadcast: rank 0 has root 0, but rank 1 has root 1"},
    {{GC_SCATTER, GC_SCATTER}, "scatter: rank 0 has root 0, but rank 1 has root 1"},
    {{GC_REDUCE, GC_REDUCE}, "reduce: rank 0 has root 1, but rank 1 has root 0"},
    {{GC_GATHER, GC_GATHER}, "gather: rank 0 has root 1, but rank 1 has root 0"},
    {{GC_BROADCAST, GC_REDUCE}, "rank 0 has broadcast, but rank 1 has reduce"}};

static const disagreement *chosen = disagreements;
static int calls_before;
static void (*interlude)(gc_group *group);
static bool in_subgroup;

static gc_status note(gc_status status)
{
    if (status != GC_OK) {
        check_error(status, GC_ERR_MISMATCH, chosen->words);
        cue_give(TOLD);
    }
    return status;
}

static void only_send(gc_group *group)
{
    int rank = gc_group_rank(group);
    int32_t in[2] = {0}, out[2];
    for (int call = 0; call < calls_before; call++)
        check_ok(gc_broadcast(group, in, 1, GC_INT32, 0));
    stage_meet();
    gc_kind kind = chosen->kinds[rank];
    gc_collective call = {.struct_size = sizeof call,
                          .kind = kind,
                          .send = in,
                          .recv = kind == GC_BROADCAST ? in : out,
                          .count = 1,
                          .type = GC_INT32,
                          .op = GC_SUM,
                          .root = kind == GC_BROADCAST || kind == GC_SCATTER ? rank : 1 - rank};
    /* A rank that waits long enough has the driver compare, and so may notice after all. */
    note(gc_run(group, &call));
    stage_meet();
}

static void disagree_and_leave(int id)
{
    gc_task *task;
    gc_group *group;
    check_ok(stage_join(id, &task));
    check_ok(gc_task_group(task, "world", &group));
    if (in_subgroup)
        check_ok(gc_group_split(group, 0, &group));
    only_send(group);
    if (interlude)
        interlude(group);
    /* Task 0 does not wait for task 1, so it is task 1 that must hear. */
    if (id == 1)
        cue_await(FIRST_LEFT, 1);
    bool may_know = stage->cues[TOLD];
    gc_status freed = in_subgroup ? note(gc_group_free(group)) : GC_OK;
    gc_status left = note(gc_task_leave(task));
    check(!in_subgroup || left == freed);
    check(id == 0 || may_know || left == GC_ERR_MISMATCH);
    cue_give(FIRST_LEFT);
}

static void play(void)
{
    stage_open((stage_plan){.size = 2});
    stage_spawn(0, disagree_and_leave);
    stage_spawn(1, disagree_and_leave);
    stage_close();
    check(stage->cues[TOLD]);
}

static int reset(void **state)
{
    (void)state;
    chosen = disagreements;
    calls_before = 0;
    interlude = NULL;
    in_subgroup = false;
    return 0;
}

static void the_later_leaver_hears_of_every_disagreement(void **state)
{
    (void)state;
    for (; chosen < disagreements + sizeof disagreements / sizeof *disagreements; chosen++)
        play();
}

static void freeing_the_group_says_it_and_leaving_repeats_it(void **state)
{
    (void)state;
    in_subgroup = true;
    play();
}

static void agree_often(gc_group *group)
{
    for (int turn = 0; turn < 200; turn++)
        check_ok(gc_group_agree(group, true, &(bool){false}));
}

static void it_outlasts_the_record_of_signatures(void **state)
{
    (void)state;
    calls_before = 200;
    interlude = agree_often;
    play();
}

static void update_twice(gc_group *group)
{
    check_ok(gc_group_update(group, NULL));
    check_ok(gc_group_update(group, NULL));
}

static void it_outlasts_updates(void **state)
{
    (void)state;
    interlude = update_twice;
    play();
}

static void abort_first(gc_group *group)
{
    check_ok(gc_group_abort(group, NULL));
}

static void it_outlasts_another_failure(void **state)
{
    (void)state;
    interlude = abort_first;
    play();
}

static void disagree_and_update(gc_task *task, gc_group *world)
{
    (void)task;
    only_send(world);
    bool known = stage->cues[TOLD];
    /* The abort keeps the driver from revoking this epoch for the mismatch. */
    abort_first(world);
    check_ok(gc_group_update(world, NULL));
    if (!known)
        check_error(gc_barrier(world), GC_ERR_MISMATCH, "before gc_group_update(), ranks of group");
    recover_from(world, -1);
}

static void after_an_update_the_next_call_says_it_and_the_group_can_recover(void **state)
{
    (void)state;
    stage_play((stage_plan){.size = 2}, disagree_and_update);
}

static void judge(gc_driver *driver)
{
    gc_status outcome = gc_driver_wait(driver, 30);
    cue_await(FIRST_LEFT, 2);
    /* Only a stall lets both ranks hear in time. */
    if (outcome != GC_OK || stage->cues[TOLD] < 2)
        check_error(outcome, GC_ERR_MISMATCH, chosen->words);
}

static void the_driver_reports_it_too(void **state)
{
    (void)state;
    stage_open((stage_plan){.size = 2, .watch = judge});
    stage_spawn(0, disagree_and_leave);
    stage_spawn(1, disagree_and_leave);
    stage_close();
}

static void send_and_then_vote(gc_task *task, gc_group *world)
{
    check_ok(gc_barrier(world));
    stage_meet();
    bool failed = gc_task_self(task) == 1, verdict = true;
    if (!failed) {
        gc_status status = gc_broadcast(world, &(int32_t){0}, 1, GC_INT32, 0);
        check(status == GC_OK || status == GC_ERR_MISMATCH);
    }
    check_ok(gc_group_agree(world, !failed, &verdict));
    check(!verdict);
    recover_from(world, -1);
}

static void a_member_may_vote_against_in_place_of_a_call(void **state)
{
    (void)state;
    stage_play((stage_plan){.size = 2}, send_and_then_vote);
}

static void vote_against_and_leave(gc_task *task, gc_group *world)
{
    bool failed = gc_task_self(task) == 1, verdict = true;
    if (!failed)
        check_error(gc_barrier(world), GC_ERR_MISMATCH, "gc_group_agree");
    check_ok(gc_group_agree(world, !failed, &verdict));
    check(!verdict);
}

static void such_a_vote_does_not_fail_the_leave(void **state)
{
    (void)state;
    stage_play((stage_plan){.size = 2}, vote_against_and_leave);
}

static void await_death(gc_task *task, gc_group *world)
{
    (void)task;
    check_ok(gc_barrier(world));
    cue_give(READY);
    cue_await(KILLED, 1);
}

/* As survivors may, when only some have heard of a death from a message or another group. */
static void part_ways(gc_task *task, gc_group *world)
{
    gc_task_id self = gc_task_self(task);
    check_ok(gc_barrier(world));
    cue_give(READY);
    cue_await(KILLED, 1);
    gc_collective call = {.struct_size = sizeof call,
                          .kind = self ? GC_BARRIER : GC_BROADCAST,
                          .recv = &(int32_t){0},
                          .count = 1,
                          .type = GC_INT32,
                          .root = 1};
    gc_request *request;
    check_ok(gc_start(world, &call, &request));
    cue_give(STARTED);
    check(gc_wait(request) != GC_OK);
    recover_from(world, 2);
}

static void calls_that_a_death_cut_short_are_no_mismatch(void **state)
{
    (void)state;
    stage_open((stage_plan){.size = 3});
    stage_cast(0, part_ways);
    stage_cast(1, part_ways);
    stage_cast(2, await_death);
    cue_await(READY, 3);
    stage_freeze(stage->driver);
    stage_kill(&stage->tasks[2]);
    cue_give(KILLED);
    cue_await(STARTED, 2);
    pause_for(0.05); /* So that the calls have usually begun. */
    check(kill(stage->driver, SIGCONT) == 0);
    stage_close();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(the_later_leaver_hears_of_every_disagreement, reset),
        cmocka_unit_test_setup(freeing_the_group_says_it_and_leaving_repeats_it, reset),
        cmocka_unit_test_setup(it_outlasts_the_record_of_signatures, reset),
        cmocka_unit_test_setup(it_outlasts_updates, reset),
        cmocka_unit_test_setup(it_outlasts_another_failure, reset),
        cmocka_unit_test_setup(after_an_update_the_next_call_says_it_and_the_group_can_recover,
                               reset),
        cmocka_unit_test_setup(the_driver_reports_it_too, reset),
        cmocka_unit_test(a_member_may_vote_against_in_place_of_a_call),
        cmocka_unit_test(such_a_vote_does_not_fail_the_leave),
        cmocka_unit_test(calls_that_a_death_cut_short_are_no_mismatch),
    };
    return cmocka_run_group_tests(tests, stage_setup, NULL);
}
