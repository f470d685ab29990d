/* Every collective and algorithm against a serial reference, between real processes. */
#include "operators/sweep.h"

#include "operators/select.h"
#include "task/collective/private.h"
#include "task/group.h"

#include <limits.h>
#include <unistd.h>

static void sweep(gc_task *task, const test_job *job, int size, int fanout)
{
    test_circle circle;
    if (!test_circle_open(&circle, task, job, size, fanout))
        return;
    uint64_t job_seed = (job->hosts ? job->hosts[2] : 0) + (job->transport != NULL);
    for (int round = 0; round < (test_is_exhaustive() ? 3 : 1); round++)
        test_circle_sweep(&circle, test_draw(job_seed + 256 * round, size, fanout),
                          test_is_exhaustive() ? 1 : 8);
    test_circle_close(&circle);
}

static void sweep_every_size(gc_task *task, gc_group *world, void *job)
{
    for (int size = gc_group_size(world); size >= 1; size--)
        sweep(task, job, size, 0);
}

static void over_shared_memory(void **state)
{
    (void)state;
    test_run_described((test_job){.size = 9, .body = sweep_every_size});
}

static void over_the_fabric(void **state)
{
    (void)state;
    test_run_described((test_job){.size = 9, .body = sweep_every_size, .transport = "fabric"});
}

static void over_unequal_interleaved_hosts(void **state)
{
    (void)state;
    test_run_described((test_job){.size = 9, .body = sweep_every_size, .hosts = "abbacadda"});
}

static void over_equal_hosts(void **state)
{
    (void)state;
    test_run_described((test_job){.size = 9, .body = sweep_every_size, .hosts = "aabbabccc"});
}

static void sweep_mapped(gc_task *task, gc_group *world, void *job)
{
    for (int size = gc_group_size(world); size >= 2; size--) {
        test_circle circle;
        if (!test_circle_open(&circle, task, job, size, 0))
            continue;
        circle.is_mapped = true;
        for (int round = 0; round < (test_is_exhaustive() ? 30 : 8 / size); round++)
            test_circle_sweep(&circle, test_draw(round, size, 0), 2);
        check(circle.group->sequence->channel.host.heaps);
        test_circle_close(&circle);
    }
}

static void on_mapped_buffers(void **state)
{
    (void)state;
    test_run_described((test_job){.size = 5, .body = sweep_mapped});
}

static void sweep_trees(gc_task *task, gc_group *world, void *job)
{
    (void)world;
    sweep(task, job, 7, 2);
    sweep(task, job, 6, 3);
    sweep(task, job, 5, 5);
    sweep(task, job, 4, 1);
    sweep(task, job, 3, INT_MAX);
}

static void along_explicit_trees(void **state)
{
    (void)state;
    test_run_described((test_job){.size = 7, .body = sweep_trees, .hosts = "aabaabb"});
}

static void sweep_world(gc_task *task, gc_group *world, void *job)
{
    test_circle circle;
    check(test_circle_open(&circle, task, job, gc_group_size(world), 0));
    test_circle_sweep(&circle, 64, test_is_exhaustive() ? 1 : 40);
    test_circle_close(&circle);
}

static void on_64_ranks_of_one_host(void **state)
{
    (void)state;
    test_run_described((test_job){.size = 64, .body = sweep_world});
}

/* A rank that only sends may run ahead, but never over what a slow one has yet to read. */
static void outrun_one_rank(gc_task *task, gc_group *world, void *job)
{
    test_circle circle;
    check(test_circle_open(&circle, task, job, gc_group_size(world), 0));
    const gc_kind kinds[] = {GC_BROADCAST, GC_REDUCE, GC_GATHER, GC_SCATTER, GC_SCAN};
    for (int call = 0; call < 500; call++) {
        gc_kind kind = kinds[call / 100];
        int root = kind == GC_REDUCE || kind == GC_GATHER ? 1 : 0;
        test_trial trial = {.kind = kind, .count = call % 3 ? 2 : 1000, .root = root, .seed = call};
        if (gc_task_self(task) == 1 && call % 50 == 1)
            usleep(10000);
        test_trial_run(circle.group, &circle.shape, &trial);
    }
    test_circle_close(&circle);
}

static void in_long_runs_of_one_way_calls(void **state)
{
    (void)state;
    test_run_described((test_job){.size = 3, .body = outrun_one_rank});
    test_run_described((test_job){.size = 3, .body = outrun_one_rank, .hosts = "aba"});
}

/* As on cores that share no cache, with results that fit none. */
static void stream_everything(gc_task *task, gc_group *world, void *job)
{
    test_circle circle;
    check(test_circle_open(&circle, task, job, gc_group_size(world), 0));
    check_ok(gc_barrier(circle.group));
    circle.group->sequence->wait_policy.crowded = false;
    for (int turn = 0; turn < 8 * TEST_WAYS; turn++) {
        test_way way = test_ways[turn % TEST_WAYS];
        if (test_way_is_schedule(&way) || !test_circle_suits(&circle, &way))
            continue;
        uint64_t seed = test_draw(3, circle.shape.size, turn);
        test_trial trial = test_trial_draw(way.kind, circle.shape.size, seed % 200000, seed);
        trial.mapped_by = turn / TEST_WAYS % 2 ? task : NULL;
        test_circle_force(&circle, way.algorithm);
        test_part part;
        gc_plan plan;
        test_part_prepare(&part, &trial, &circle.shape, gc_group_rank(circle.group));
        check_ok(gc_sequence_plan(circle.group->sequence, &part.collective, &plan));
        circle.group->sequence->channel.host.latency.far = plan.call.streams = true;
        check_ok(gc_sequence_perform(circle.group->sequence, &plan));
        free(plan.tables);
        test_part_verify(&part);
    }
    test_circle_close(&circle);
}

static void with_streaming_stores(void **state)
{
    (void)state;
    test_run_described((test_job){.size = 2, .body = stream_everything});
    test_run_described((test_job){.size = 3, .body = stream_everything});
    test_run_described((test_job){.size = 4, .body = stream_everything, .hosts = "abba"});
}

/* An argument picks tests by name; it may hold a "*". */
int main(int argc, char **argv)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    const struct CMUnitTest tests[] = {cmocka_unit_test(over_shared_memory),
                                       cmocka_unit_test(over_the_fabric),
                                       cmocka_unit_test(over_unequal_interleaved_hosts),
                                       cmocka_unit_test(over_equal_hosts),
                                       cmocka_unit_test(on_mapped_buffers),
                                       cmocka_unit_test(along_explicit_trees),
                                       cmocka_unit_test(on_64_ranks_of_one_host),
                                       cmocka_unit_test(with_streaming_stores),
                                       cmocka_unit_test(in_long_runs_of_one_way_calls)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
