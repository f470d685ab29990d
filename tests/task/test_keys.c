/* Subgroups whose ranks follow a key, and so neither the task ids nor the hosts. */
#include "operators/sweep.h"

#include <limits.h>
#include <signal.h>

enum {
    SIZE = 6
};

static void run_on_every_layout(test_job job)
{
    job.size = SIZE;
    test_run_described(job);
    job.hosts = "aabbac";
    test_run_described(job);
}

static void expect_members(gc_task *task, gc_group *group, const gc_task_id *members, int size)
{
    int32_t self = gc_task_self(task), ids[SIZE];
    check(gc_group_size(group) == size && members[gc_group_rank(group)] == self);
    check_ok(gc_allgather(group, &self, ids, 1, GC_INT32));
    for (int rank = 0; rank < size; rank++)
        check(ids[rank] == members[rank] && gc_group_member(group, rank) == members[rank]);
}

static void order_by_keys(gc_task *task, gc_group *world, void *context)
{
    (void)context;
    static const struct {
        int keys[SIZE];
        gc_task_id members[SIZE];
    } orders[] = {{{7, 7, 7, 7, 7, 7}, {0, 1, 2, 3, 4, 5}},
                  {{0, -1, -2, -3, -4, -5}, {5, 4, 3, 2, 1, 0}},
                  {{1, 1, 1, 0, 0, 0}, {3, 4, 5, 0, 1, 2}},
                  {{INT_MAX, 0, INT_MIN, INT_MAX, -1, INT_MIN}, {2, 5, 4, 1, 0, 3}}};
    int self = gc_task_self(task);
    gc_group *group, *half;
    for (size_t i = 0; i < sizeof orders / sizeof *orders; i++) {
        check_ok(gc_group_split_by_key(world, 0, orders[i].keys[self], &group));
        expect_members(task, group, orders[i].members, SIZE);
        check_ok(gc_group_free(group));
    }

    /* Ties go by the parent's ranks, not by task ids. A plain split has the key 0. */
    check_ok(gc_group_split_by_key(world, 0, -self, &group));
    check_ok(self == 0 ? gc_group_split_by_key(group, 0, -1, &half)
                       : gc_group_split(group, self == 3 ? -1 : self % 2, &half));
    if (self == 3)
        check(!half);
    else if (self % 2)
        expect_members(task, half, (gc_task_id[]){5, 1}, 2);
    else
        expect_members(task, half, (gc_task_id[]){0, 4, 2}, 3);
}

static void ranks_ascend_by_key_and_then_by_old_rank(void **state)
{
    (void)state;
    run_on_every_layout((test_job){.body = order_by_keys});
}

static void pass_round_the_ranks(gc_task *task, gc_group *group)
{
    int rank = gc_group_rank(group), size = gc_group_size(group);
    gc_task_id self = gc_task_self(task), before = gc_group_member(group, (rank + size - 1) % size);
    gc_task_id heard = -1;
    check_ok(gc_send(group, gc_group_member(group, (rank + 1) % size), 0, &self, sizeof self));
    check_ok(gc_receive(group, before, 0, &heard, sizeof heard, NULL));
    check(heard == before);
}

/* The sweep compares each reduction's bits with those of the order that the new ranks imply. */
static void use_fully(gc_task *task, gc_group *group, const test_job *job, uint64_t seed)
{
    test_circle circle = {.task = task, .group = group};
    circle.shape = (test_shape){gc_group_size(group), circle.hosts, 0};
    for (int rank = 0; rank < circle.shape.size; rank++)
        circle.hosts[rank] = job->hosts ? job->hosts[gc_group_member(group, rank)] - 'a' : 0;
    int own = gc_group_rank(group), local_rank = 0;
    for (int rank = 0; rank < own; rank++)
        local_rank += circle.hosts[rank] == circle.hosts[own];
    check(gc_group_local_rank(group) == local_rank);
    for (int rank = 0, hosts = 0; rank < circle.shape.size; rank++) {
        int first = 0;
        while (circle.hosts[first] != circle.hosts[rank])
            first++;
        check(gc_group_host(group, rank) ==
              (first == rank ? hosts++ : gc_group_host(group, first)));
    }
    check(gc_group_host(group, circle.shape.size) == -1 && gc_task_timeout(task) == 60);
    test_circle_sweep(&circle, seed, 16);
    test_circle_force(&circle, GC_ALGORITHM_AUTO);
    pass_round_the_ranks(task, group);
}

static void lose_two_members(gc_task *task, gc_group *world, void *context)
{
    static const int keys[SIZE] = {5, 2, 1, 4, 0, 3};
    int self = gc_task_self(task);
    gc_group *group;
    check_ok(gc_group_split_by_key(world, 0, keys[self], &group));
    expect_members(task, group, (gc_task_id[]){4, 2, 1, 5, 3, 0}, SIZE);
    use_fully(task, group, context, 1);

    /* Rank 0 is one of the two, and their ids descend with their ranks. */
    bool all_done;
    check_ok(gc_group_agree(group, true, &all_done));
    if (self == 4 || self == 3)
        raise(SIGKILL);
    check_error(gc_barrier(group), GC_ERR_MEMBERSHIP, "died");
    gc_group_change change = {.struct_size = sizeof change};
    check_ok(gc_group_update(group, &change));
    check(change.left_count == 2 && change.left[0] == 4 && change.left[1] == 3);
    expect_members(task, group, (gc_task_id[]){2, 1, 5, 0}, SIZE - 2);
    use_fully(task, group, context, 2);
}

static void everything_works_before_and_after_a_loss(void **state)
{
    (void)state;
    run_on_every_layout((test_job){.body = lose_two_members, .elastic = true, .deaths = 2});
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(ranks_ascend_by_key_and_then_by_old_rank),
                                       cmocka_unit_test(everything_works_before_and_after_a_loss)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
