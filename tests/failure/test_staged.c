/* A rank is lost in the middle of a large staged call: the others name it, and carry on. */
#include "failure/exercise.h"
#include "failure/stage.h"
#include "failure/sum.h"

#include "operators/staged/private.h"

#include <stdio.h>

enum {
    SIZE = 4,
    WORDS = 3 * SUM_MEBIBYTE /* Of the larger buffer, which makes several chunks. */
};

enum {
    RECOVERED
};

static gc_kind kind;
static int victim;
static bool is_killed;
static int stages_left; /* Until this rank stops. */

static void pass_stage(void)
{
    if (stages_left && --stages_left == 0)
        raise(SIGSTOP);
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap chooses these names. */
__typeof__(gc_stage_run) __real_gc_stage_run;
__typeof__(gc_stages_begin_chunk) __real_gc_stages_begin_chunk;

gc_status __wrap_gc_stage_run(const gc_stages *stages, const gc_call *within)
{
    pass_stage();
    return __real_gc_stage_run(stages, within);
}

/* An alltoall has published its records by now, and has yet to swap them between hosts. */
void __wrap_gc_stages_begin_chunk(const gc_stages *stages, gc_span part, gc_chunk *chunk)
{
    pass_stage();
    __real_gc_stages_begin_chunk(stages, part, chunk);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static exercise open_large(gc_group *world)
{
    bool has_blocks = gc_kind_sends_per_rank(kind) || gc_kind_receives_per_rank(kind);
    return exercise_open(world, kind, has_blocks ? WORDS / SIZE : WORDS, NULL);
}

/* Returns the status of the first call that fails. */
static gc_status run_until_loss(gc_group *world)
{
    check_ok(gc_barrier(world));
    stage_meet();
    if (gc_group_rank(world) == victim)
        stages_left = kind == GC_ALLTOALL ? 1 : 2;
    exercise each = open_large(world);
    gc_status status = exercise_run(&each);
    check(!stages_left); /* Or the call was not staged. */
    exercise_close(&each);
    return status == GC_OK ? gc_barrier(world) : status;
}

static void survive(gc_task *task, gc_group *world)
{
    (void)task;
    char words[64];
    snprintf(words, sizeof words, "rank %d (task %d) of group \"world\" %s", victim, victim,
             is_killed ? "died" : "was evicted");
    check_error(run_until_loss(world), GC_ERR_MEMBERSHIP, words);
    recover_from(world, victim);
    cue_give(RECOVERED);
    exercise each = open_large(world);
    check_ok(exercise_run(&each));
    exercise_close(&each);
}

static void fall_out(int id)
{
    gc_task *task;
    gc_group *world;
    check_ok(stage_join(id, &task));
    check_ok(gc_task_group(task, "world", &world));
    check(run_until_loss(world) == GC_ERR_EVICTED);
    gc_task_leave(task);
}

static void lose(const char *hosts, gc_kind in_kind, int rank, bool killed)
{
    kind = in_kind, victim = rank, is_killed = killed;
    stage_open((stage_plan){.size = SIZE,
                            .elastic = true,
                            .hosts = hosts,
                            .heartbeat_timeout = killed ? 0 : STAGE_HEARTBEAT});
    for (int id = 0; id < SIZE; id++) {
        if (id == victim)
            stage_spawn(id, fall_out);
        else
            stage_cast(id, survive);
    }
    stage_await_freeze(stage->tasks[victim]);
    if (killed) {
        stage_kill(&stage->tasks[victim]);
    } else {
        stage_forsake(victim);
        cue_await(RECOVERED, SIZE - 1);
        kill(stage->tasks[victim], SIGCONT);
    }
    stage_close();
}

/* The victims take turns: a root, a follower, another host's leader, and a rank that is alone. */
static void a_killed_rank_is_named(void **state)
{
    (void)state;
    for (gc_kind each = GC_BROADCAST; each <= GC_ALLGATHER; each++) {
        lose("aabb", each, (int)each % SIZE, true);
        lose("aaab", each, (int)(each + 1) % SIZE, true);
    }
    lose("aabb", GC_ALLTOALL, 0, true);
    lose("aabb", GC_ALLTOALL, 3, true);
}

static void a_frozen_rank_is_named_and_learns_that_it_is_out(void **state)
{
    (void)state;
    lose("aabb", GC_ALLREDUCE, 2, false);
    lose("aabb", GC_ALLTOALL, 1, false);
    lose("aaab", GC_ALLGATHER, 0, false);
    lose("aaab", GC_REDUCE_SCATTER, 2, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_killed_rank_is_named),
        cmocka_unit_test(a_frozen_rank_is_named_and_learns_that_it_is_out)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
