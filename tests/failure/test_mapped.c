/* Mapped buffers whose owner fails while a peer has yet to read them, and what they leave open. */
#include "failure/exercise.h"
#include "failure/stage.h"
#include "failure/sum.h"

#include "operators/host/mapped.h"

enum {
    OWNER,
    READER,
    BYSTANDER,
    SIZE
};

enum {
    HELD,
    RELEASED
};

enum {
    COUNT = 5000, /* Enough to be pulled, and an allreduce's only chunk. */
    KINDS = 6
};

static const gc_kind kinds[KINDS] = {GC_BROADCAST,      GC_ALLGATHER, GC_ALLREDUCE,
                                     GC_REDUCE_SCATTER, GC_SCATTER,   GC_ALLTOALL};

/* GC_ERR_MEMBERSHIP is the owner's death. */
static gc_status failure;
static gc_kind fatal_kind;

static gc_group *group;
static int trials, views, closings;
static bool holds_at_view, holds_at_step, fails_at_closing;

static void hold(void)
{
    holds_at_view = holds_at_step = false;
    cue_give(HELD);
    cue_await(RELEASED, trials);
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap chooses these names. */
__typeof__(gc_heap_view_extend) __real_gc_heap_view_extend;
__typeof__(gc_host_await_all) __real_gc_host_await_all;
__typeof__(gc_mapped_close) __real_gc_mapped_close;

/* The reader is about to look at a peer's bytes. */
gc_status __wrap_gc_heap_view_extend(gc_heap_view *view, uint64_t end)
{
    views += end > 0;
    if (end > 0 && holds_at_view)
        hold();
    return __real_gc_heap_view_extend(view, end);
}

/* An allreduce reads a second time, from the results, and only the closing step follows that. */
gc_status __wrap_gc_host_await_all(gc_host *host, const gc_call *call)
{
    gc_status status = __real_gc_host_await_all(host, call);
    if (views && holds_at_step)
        hold();
    return status;
}

/* Only this wait is short, so that a stall fails no other. */
gc_status __wrap_gc_mapped_close(gc_host *host, const gc_call *call, bool offered)
{
    closings++;
    if (fails_at_closing) {
        fails_at_closing = false;
        cue_await(HELD, trials);
        if (failure == GC_ERR_TIMEOUT)
            host->wait_policy->timeout = 10 * GC_MILLISECOND;
        else if (failure == GC_ERR_ABORTED)
            check_ok(gc_group_abort(group, "enough"));
        else
            raise(SIGSTOP); /* For the test to kill it. */
    }
    return __real_gc_mapped_close(host, call, offered);
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* An epoch's first calls on mapped buffers may copy. */
static void run_until_pulled(const exercise *each)
{
    views = closings = 0;
    for (int calls = 0; !closings; calls++) {
        check(calls <= GC_SLOT_COUNT + 1);
        check_ok(exercise_run(each));
    }
    check(views || (gc_kind_has_root(each->call.kind) && gc_group_rank(each->group) == OWNER));
}

static gc_status run_with_reader_held(const exercise *each)
{
    group = each->group;
    run_until_pulled(each);
    stage_meet();
    trials++;
    views = 0;
    fails_at_closing = gc_group_rank(group) == OWNER;
    if (gc_group_rank(group) == READER)
        *(each->call.kind == GC_ALLREDUCE ? &holds_at_step : &holds_at_view) = true;
    return exercise_run(each);
}

/* The file of the mapped buffers is the process's, and stays open. */
static int descriptors_at_rest(gc_task *task)
{
    void *buffer;
    check_ok(gc_alloc(task, 1, &buffer));
    gc_free(task, buffer);
    int count = count_descriptors(0);
    stage_meet();
    return count;
}

static void check_at_rest(int descriptors)
{
    check(count_segments() == 0);
    await_descriptors(descriptors);
}

static void take_buffers_back(gc_task *task, gc_group *world)
{
    int rank = gc_group_rank(world), descriptors = descriptors_at_rest(task);
    for (int trial = 0; trial < 2 * KINDS; trial++) {
        exercise each = exercise_open(world, kinds[trial / 2], COUNT, task);
        gc_status status = run_with_reader_held(&each);
        if (rank == BYSTANDER && status == GC_OK)
            status = gc_barrier(world);
        check_error(status, failure, failure == GC_ERR_TIMEOUT ? "waited 0.01 s" : "enough");
        if (rank == OWNER) {
            if (trial % 2)
                exercise_close(&each);
            else
                exercise_scribble(&each);
            cue_give(RELEASED);
        }
        stage_meet();
        exercise_close(&each);
        check_ok(gc_group_update(world, NULL));
        check_at_rest(descriptors);
        stage_meet();
    }
    check_ok(checked_sum(world, 0, 1));
}

static void a_late_reader_distrusts_an_owner_that_timed_out(void **state)
{
    (void)state;
    failure = GC_ERR_TIMEOUT;
    stage_play((stage_plan){.size = SIZE}, take_buffers_back);
}

static void a_late_reader_distrusts_an_owner_that_was_revoked(void **state)
{
    (void)state;
    failure = GC_ERR_ABORTED;
    stage_play((stage_plan){.size = SIZE}, take_buffers_back);
}

/* A dead owner's bytes stay as they were, so a call that needs no more of it may succeed. */
static void outlive_the_owner(gc_task *task, gc_group *world)
{
    int descriptors = descriptors_at_rest(task);
    exercise each = exercise_open(world, fatal_kind, COUNT, task);
    gc_status status = run_with_reader_held(&each);
    check_error(status == GC_OK ? gc_barrier(world) : status, GC_ERR_MEMBERSHIP,
                "rank 0 (task 0) of group \"world\" died");
    exercise_close(&each);
    recover_from(world, OWNER);

    each = exercise_open(world, fatal_kind, COUNT, task);
    run_until_pulled(&each);
    exercise_close(&each);
    check_ok(gc_group_update(world, NULL));
    check_at_rest(descriptors);
}

static void a_late_reader_survives_a_killed_owner(void **state)
{
    (void)state;
    failure = GC_ERR_MEMBERSHIP;
    for (int i = 0; i < KINDS; i++) {
        fatal_kind = kinds[i];
        stage_open((stage_plan){.size = SIZE, .elastic = true});
        stage_cast_all(outlive_the_owner);
        stage_await_freeze(stage->tasks[OWNER]);
        stage_kill(&stage->tasks[OWNER]);
        cue_give(RELEASED);
        stage_close();
    }
}

/* Bit r of `mappers` says whether rank r's buffers are mapped. */
static void run_mixed(gc_task *task, gc_group *mixed, unsigned mappers)
{
    bool all = mappers == (1 << SIZE) - 1, own = mappers >> gc_group_rank(mixed) & 1;
    for (int i = 0; i < KINDS; i++) {
        gc_kind kind = kinds[i];
        exercise each = exercise_open(mixed, kind, COUNT, own ? task : NULL);
        for (int calls = i ? 1 : GC_SLOT_COUNT + 3; calls; calls--) {
            closings = 0;
            check_ok(exercise_run(&each));
        }
        /* Those that reduce or gather copy unless every input is mapped. */
        if (kind == GC_ALLTOALL || !(mappers & 1 << OWNER))
            check(closings == (kind == GC_ALLTOALL && mappers));
        else
            check(closings == (all || gc_kind_has_root(kind)));
        exercise_close(&each);
    }
}

static void mix_buffers(gc_task *task, gc_group *world)
{
    int descriptors = descriptors_at_rest(task);
    for (unsigned mappers = 0; mappers < 1 << SIZE; mappers++) {
        run_mixed(task, world, mappers);
        check_ok(gc_group_update(world, NULL));
        check_at_rest(descriptors);
        stage_meet();

        gc_group *part;
        check_ok(gc_group_split(world, 0, &part));
        check_ok(gc_group_update(world, NULL));
        run_mixed(task, part, mappers);
        check_ok(gc_group_free(part));
        check_at_rest(descriptors);
        stage_meet();
    }
}

static void any_mix_of_buffers_pulls_where_it_can_and_leaves_nothing_open(void **state)
{
    (void)state;
    stage_play((stage_plan){.size = SIZE}, mix_buffers);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_late_reader_distrusts_an_owner_that_timed_out),
        cmocka_unit_test(a_late_reader_distrusts_an_owner_that_was_revoked),
        cmocka_unit_test(a_late_reader_survives_a_killed_owner),
        cmocka_unit_test(any_mix_of_buffers_pulls_where_it_can_and_leaves_nothing_open)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
