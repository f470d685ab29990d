#include "contender.h"

#include <gc/groupcomm.h>

#include <err.h>
#include <stdlib.h>
#include <string.h>

static gc_task *task;
static gc_group *world;
static bool sends_first, mapped;
static gc_task_id peer;

static void require(gc_status status)
{
    if (status != GC_OK)
        errx(1, "%s", gc_last_error());
}

place contender_start(void)
{
    require(gc_task_join(NULL, &task));
    require(gc_task_group(task, "world", &world));
    place self = {gc_group_rank(world), gc_group_size(world), gc_group_local_rank(world),
                  gc_group_local_size(world)};
    sends_first = self.rank == 0;
    peer = gc_group_member(world, (self.rank + 1) % self.ranks);
    const char *buffers = getenv("BENCH_BUFFERS");
    mapped = buffers && strcmp(buffers, "gc_alloc") == 0;
    return self;
}

void contender_end(void)
{
    require(gc_task_leave(task));
}

void contender_barrier(void)
{
    require(gc_barrier(world));
}

void contender_maximum(double *values, int count)
{
    require(gc_allreduce(world, values, values, count, GC_FLOAT64, GC_MAX));
}

void *contender_allocate(size_t bytes)
{
    void *buffer = NULL;
    if (mapped)
        require(gc_alloc(task, bytes, &buffer));
    else if (!(buffer = malloc(bytes)))
        errx(1, "out of memory");
    return buffer;
}

void contender_free(void *buffer)
{
    if (mapped)
        gc_free(task, buffer);
    else
        free(buffer);
}

static gc_collective describe(gc_kind kind, const call *given)
{
    return (gc_collective){.struct_size = sizeof(gc_collective),
                           .kind = kind,
                           .send = given->send.data,
                           .recv = given->recv.data,
                           .count = given->send.count,
                           .type = GC_FLOAT32,
                           .op = GC_SUM,
                           .peer = peer};
}

static void allreduce(const call *given)
{
    require(gc_allreduce(world, given->send.data, given->recv.data, given->recv.count, GC_FLOAT32,
                         GC_SUM));
}

static void broadcast(const call *given)
{
    require(gc_broadcast(world, given->recv.data, given->recv.count, GC_FLOAT32, 0));
}

static void reduce(const call *given)
{
    require(gc_reduce(world, given->send.data, given->recv.data, given->recv.count, GC_FLOAT32,
                      GC_SUM, 0));
}

static void reduce_scatter(const call *given)
{
    require(gc_reduce_scatter(world, given->send.data, given->recv.data, given->recv.count,
                              GC_FLOAT32, GC_SUM));
}

static void allgather(const call *given)
{
    require(gc_allgather(world, given->send.data, given->recv.data, given->send.count, GC_FLOAT32));
}

static void alltoall(const call *given)
{
    require(
        gc_alltoall(world, given->send.data, given->recv.data, given->send.counts[0], GC_FLOAT32));
}

static void gather(const call *given)
{
    require(gc_gather(world, given->send.data, given->recv.data, given->send.count, GC_FLOAT32, 0));
}

static void scatter(const call *given)
{
    require(
        gc_scatter(world, given->send.data, given->recv.data, given->recv.count, GC_FLOAT32, 0));
}

static void allgatherv(const call *given)
{
    gc_collective collective = describe(GC_ALLGATHER, given);
    collective.recv_counts = given->recv.wide_counts;
    require(gc_run(world, &collective));
}

static void alltoallv(const call *given)
{
    gc_collective collective = describe(GC_ALLTOALL, given);
    collective.send_counts = given->send.wide_counts;
    collective.recv_counts = given->recv.wide_counts;
    require(gc_run(world, &collective));
}

static void gatherv(const call *given)
{
    gc_collective collective = describe(GC_GATHER, given);
    collective.recv_counts = given->recv.wide_counts;
    require(gc_run(world, &collective));
}

static void scatterv(const call *given)
{
    gc_collective collective = describe(GC_SCATTER, given);
    collective.count = given->recv.count;
    collective.send_counts = given->send.wide_counts;
    require(gc_run(world, &collective));
}

static void barrier(const call *given)
{
    (void)given;
    require(gc_barrier(world));
}

static void scan(const call *given)
{
    gc_collective collective = describe(GC_SCAN, given);
    require(gc_run(world, &collective));
}

static void exclusive_scan(const call *given)
{
    gc_collective collective = describe(GC_EXCLUSIVE_SCAN, given);
    require(gc_run(world, &collective));
}

static void routing(const call *given)
{
    gc_collective collective = describe(GC_ALLTOALL, given);
    collective.send_counts = given->send.wide_counts;
    collective.received_counts = given->learned_counts;
    collective.recv_capacity = given->recv.count;
    require(gc_run(world, &collective));
}

static void ping_pong(const call *given)
{
    size_t bytes = given->send.count * sizeof(float);
    if (sends_first)
        require(gc_send(world, peer, 0, given->send.data, bytes));
    require(gc_receive(world, peer, 0, given->recv.data, bytes, NULL));
    if (!sends_first)
        require(gc_send(world, peer, 0, given->send.data, bytes));
}

static void exchange(const call *given)
{
    gc_collective message = describe(GC_RECEIVE, given);
    gc_request *receiving, *sending;
    require(gc_start(world, &message, &receiving));
    message.kind = GC_SEND;
    require(gc_start(world, &message, &sending));
    require(gc_wait(receiving));
    require(gc_wait(sending));
}

const timed_call contender_calls[] = {
    {"allreduce", allreduce},
    {"broadcast", broadcast},
    {"reduce", reduce},
    {"reduce-scatter", reduce_scatter},
    {"allgather", allgather},
    {"alltoall", alltoall},
    {"gather", gather},
    {"scatter", scatter},
    {"allgatherv", allgatherv},
    {"alltoallv", alltoallv},
    {"gatherv", gatherv},
    {"scatterv", scatterv},
    {"barrier", barrier},
    {"scan", scan},
    {"exclusive-scan", exclusive_scan},
    {"routing", routing},
    {"ping-pong", ping_pong},
    {"exchange", exchange},
    {0},
};
