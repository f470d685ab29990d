/* Whatever strikes a split, and whenever, it has one outcome for all the survivors. */
#include "failure/stage.h"
#include "failure/sum.h"

#include <pthread.h>

enum {
    UNDER_WAY
};

enum {
    SIZE = 4,
    OUTSIDER = SIZE - 1,
    ROUNDS = 40
};

static int round_number;

static void pause_a_little(void)
{
    pause_for(round_number * 37e-6);
}

/* Members that parted ways would wait for each other, in a subgroup and in the parent's update. */
static gc_status split_until_failure(gc_task *task, gc_group *world, int64_t *splits)
{
    int colour = gc_task_self(task) == OUTSIDER ? -1 : 0;
    for (*splits = 0;; ++*splits) {
        gc_group *subgroup;
        gc_status status = gc_group_split(world, colour, &subgroup);
        if (status != GC_OK)
            return status;
        if (subgroup)
            check_ok(gc_barrier(subgroup));
        check_ok(gc_group_free(subgroup));
        if (*splits == 0)
            cue_give(UNDER_WAY);
    }
}

static void check_all_have(gc_group *world, int64_t splits)
{
    int64_t all[SIZE];
    check_ok(gc_allgather(world, &splits, all, 1, GC_INT64));
    for (int rank = 0; rank < gc_group_size(world); rank++)
        assert_int_equal(all[rank], splits);
}

static void outlive_the_outsider(gc_task *task, gc_group *world)
{
    int64_t splits;
    check_error(split_until_failure(task, world, &splits), GC_ERR_MEMBERSHIP, "died");
    recover_from(world, OUTSIDER);
    check_all_have(world, splits);
}

static void a_death_fails_a_split_everywhere_or_nowhere(void **state)
{
    (void)state;
    for (round_number = 0; round_number < ROUNDS; round_number++) {
        stage_open((stage_plan){.size = SIZE});
        stage_cast_all(outlive_the_outsider);
        cue_await(UNDER_WAY, SIZE);
        pause_a_little();
        stage_kill(&stage->tasks[OUTSIDER]);
        stage_close();
    }
}

static void *abort_soon(void *group)
{
    cue_await(UNDER_WAY, SIZE * (round_number + 1));
    pause_a_little();
    check_ok(gc_group_abort(group, "enough"));
    return NULL;
}

static void take_turns_to_abort(gc_task *task, gc_group *world)
{
    for (round_number = 0; round_number < ROUNDS; round_number++) {
        bool aborts = round_number % SIZE == gc_task_self(task);
        pthread_t thread;
        if (aborts)
            check(pthread_create(&thread, NULL, abort_soon, world) == 0);
        int64_t splits;
        check_error(split_until_failure(task, world, &splits), GC_ERR_ABORTED, "enough");
        if (aborts)
            pthread_join(thread, NULL);
        recover_from(world, -1);
        check_all_have(world, splits);
    }
}

static void an_abort_fails_a_split_everywhere_or_nowhere(void **state)
{
    (void)state;
    stage_play((stage_plan){.size = SIZE}, take_turns_to_abort);
}

static void stay_away(gc_task *task, gc_group *world)
{
    bool odd = gc_task_self(task) == 1;
    gc_group *subgroup = NULL;
    check_error(gc_group_split(world, 0, odd ? NULL : &subgroup), GC_ERR_INVALID,
                "no place for the subgroup");
    recover_from(world, -1);

    stage_meet();
    check_error(odd ? gc_barrier(world) : gc_group_split(world, 0, &subgroup), GC_ERR_MISMATCH,
                "has gc_group_split");
    recover_from(world, -1);

    if (!odd)
        check_error(gc_group_split(world, 0, &subgroup), GC_ERR_MEMBERSHIP,
                    "rank 1 (task 1) of group \"world\" left");
    check(!subgroup);
}

static void a_member_that_does_not_split_fails_the_others(void **state)
{
    (void)state;
    stage_play((stage_plan){.size = 3}, stay_away);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_death_fails_a_split_everywhere_or_nowhere),
        cmocka_unit_test(an_abort_fails_a_split_everywhere_or_nowhere),
        cmocka_unit_test(a_member_that_does_not_split_fails_the_others),
    };
    return cmocka_run_group_tests(tests, stage_setup, NULL);
}
