#include "operators/sweep.h"

#include "support/network.h"
#include "task/group.h"
#include "task/task.h"

#include <malloc.h>
#include <stdio.h>

const test_way test_ways[TEST_WAYS] = {
    {GC_BARRIER, GC_ALGORITHM_SHARED},        {GC_BARRIER, GC_ALGORITHM_DOUBLING},
    {GC_BROADCAST, GC_ALGORITHM_SHARED},      {GC_BROADCAST, GC_ALGORITHM_BINOMIAL},
    {GC_BROADCAST, GC_ALGORITHM_PIPELINE},    {GC_REDUCE, GC_ALGORITHM_SHARED},
    {GC_REDUCE, GC_ALGORITHM_HALVING},        {GC_REDUCE, GC_ALGORITHM_SLICED},
    {GC_REDUCE, GC_ALGORITHM_BINOMIAL},       {GC_ALLREDUCE, GC_ALGORITHM_SHARED},
    {GC_ALLREDUCE, GC_ALGORITHM_SLICED},      {GC_ALLREDUCE, GC_ALGORITHM_DOUBLING},
    {GC_ALLREDUCE, GC_ALGORITHM_HALVING},     {GC_ALLREDUCE, GC_ALGORITHM_DIRECT},
    {GC_REDUCE_SCATTER, GC_ALGORITHM_SHARED}, {GC_REDUCE_SCATTER, GC_ALGORITHM_HALVING},
    {GC_REDUCE_SCATTER, GC_ALGORITHM_DIRECT}, {GC_ALLGATHER, GC_ALGORITHM_SHARED},
    {GC_ALLGATHER, GC_ALGORITHM_BRUCK},       {GC_ALLGATHER, GC_ALGORITHM_DIRECT},
    {GC_GATHER, GC_ALGORITHM_DIRECT},         {GC_SCATTER, GC_ALGORITHM_DIRECT},
    {GC_ALLTOALL, GC_ALGORITHM_DIRECT},       {GC_GATHER, GC_ALGORITHM_SHARED},
    {GC_SCATTER, GC_ALGORITHM_SHARED},        {GC_ALLTOALL, GC_ALGORITHM_SHARED},
    {GC_SCAN, GC_ALGORITHM_SHARED},           {GC_SCAN, GC_ALGORITHM_DOUBLING},
    {GC_EXCLUSIVE_SCAN, GC_ALGORITHM_SHARED}, {GC_EXCLUSIVE_SCAN, GC_ALGORITHM_DOUBLING},
    {GC_ALLTOALL, GC_ALGORITHM_MULTILEADER},  {GC_BARRIER, GC_ALGORITHM_LEADER},
    {GC_BROADCAST, GC_ALGORITHM_LEADER},      {GC_BROADCAST, GC_ALGORITHM_MULTILEADER},
    {GC_REDUCE, GC_ALGORITHM_LEADER},         {GC_REDUCE, GC_ALGORITHM_MULTILEADER},
    {GC_ALLREDUCE, GC_ALGORITHM_LEADER},      {GC_ALLREDUCE, GC_ALGORITHM_MULTILEADER},
    {GC_REDUCE_SCATTER, GC_ALGORITHM_LEADER}, {GC_REDUCE_SCATTER, GC_ALGORITHM_MULTILEADER},
    {GC_ALLGATHER, GC_ALGORITHM_LEADER},      {GC_ALLGATHER, GC_ALGORITHM_MULTILEADER}};

bool test_is_exhaustive(void)
{
    return getenv("TEST_EXHAUSTIVE") != NULL;
}

void test_preload_fabric(void)
{
    test_preload_provider();
}

void test_run_described(test_job job)
{
    if (job.transport || job.hosts)
        test_preload_fabric();
    /* Fresh pages for every trial would cost more than its collective. */
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 256 << 20);
    job.context = &job;
    test_job_run(&job);
}

bool test_circle_open(test_circle *circle, gc_task *task, const test_job *job, int size, int fanout)
{
    if (gc_task_self(task) >= size)
        return false;
    *circle = (test_circle){.task = task, .shape = {size, circle->hosts, fanout}};
    gc_task_id members[TEST_MOST_TASKS];
    for (int rank = 0; rank < size; rank++) {
        members[rank] = rank;
        circle->hosts[rank] = job->hosts ? job->hosts[rank] - 'a' : 0;
    }
    char name[GC_NAME_MAX + 1];
    snprintf(name, sizeof name, "first %d, fan-out %d", size, fanout);
    gc_group_spec spec = {
        .struct_size = sizeof spec, .name = name, .members = members, .member_count = size};
    if (fanout)
        spec.topology = fanout == size ? GC_TOPOLOGY_FLAT : GC_TOPOLOGY_TREE;
    if (spec.topology == GC_TOPOLOGY_TREE)
        spec.fanout = fanout;
    check_ok(gc_task_create_group(task, &spec, &circle->group));
    return true;
}

void test_circle_close(test_circle *circle)
{
    check_ok(gc_group_free(circle->group));
}

void test_circle_force(const test_circle *circle, gc_algorithm algorithm)
{
    circle->task->config.forced_algorithm = algorithm;
}

bool test_circle_suits(const test_circle *circle, const test_way *way)
{
    const gc_members *members = circle->group->members;
    const gc_implementation *code = gc_implementation_of(way->kind, way->algorithm);
    if (code->build)
        return !circle->is_mapped;
    return members->hosts_share && code->is_staged == (members->layout.host_count > 1);
}

void test_circle_sweep(const test_circle *circle, uint64_t seed, int rarity)
{
    const size_t limits[] = {0, 1, 6 << 10, 100 << 10, TEST_LARGE};
    for (int way = 0; way < TEST_WAYS; way++) {
        if (!test_circle_suits(circle, &test_ways[way]))
            continue;
        test_circle_force(circle, test_ways[way].algorithm);
        for (int scale = 0; scale < (test_ways[way].kind == GC_BARRIER ? 1 : 5); scale++) {
            uint64_t drawn = test_draw(seed, way, scale);
            size_t bytes = limits[scale] - (drawn >> 32) % (limits[scale] / 4 + 1);
            test_trial trial =
                test_trial_draw(test_ways[way].kind, circle->shape.size, bytes, drawn);
            if (bytes == 1)
                trial.count = 1;
            trial.learns = (drawn >> 48) % 3 == 0;
            trial.mapped_by = circle->is_mapped ? circle->task : NULL;
            if (limits[scale] < TEST_LARGE || (drawn >> 16) % rarity == 0)
                test_trial_run(circle->group, &circle->shape, &trial);
        }
    }
}
