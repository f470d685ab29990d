#include "contender.h"

#include <gc/groupcomm.h>

#include <err.h>

static gc_task *task;
static gc_group *world;
static bool sends_first;
static gc_task_id peer;

static void require(gc_status status)
{
    if (status != GC_OK)
        errx(1, "%s", gc_last_error());
}

void contender_start(int *rank, int *size)
{
    require(gc_task_join(NULL, &task));
    require(gc_task_group(task, "world", &world));
    *rank = gc_group_rank(world);
    *size = gc_group_size(world);
    sends_first = *rank == 0;
    peer = gc_group_member(world, (*rank + 1) % *size);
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

void contender_allreduce(const float *send, float *recv, int recv_count)
{
    require(gc_allreduce(world, send, recv, recv_count, GC_FLOAT32, GC_SUM));
}

void contender_broadcast(const float *send, float *recv, int recv_count)
{
    (void)send;
    require(gc_broadcast(world, recv, recv_count, GC_FLOAT32, 0));
}

void contender_reduce(const float *send, float *recv, int recv_count)
{
    require(gc_reduce(world, send, recv, recv_count, GC_FLOAT32, GC_SUM, 0));
}

void contender_reduce_scatter(const float *send, float *recv, int recv_count)
{
    require(gc_reduce_scatter(world, send, recv, recv_count, GC_FLOAT32, GC_SUM));
}

void contender_allgather(const float *send, float *recv, int recv_count)
{
    require(gc_allgather(world, send, recv, recv_count / gc_group_size(world), GC_FLOAT32));
}

void contender_ping_pong(const float *send, float *recv, int recv_count)
{
    size_t bytes = recv_count * sizeof(float);
    if (sends_first)
        require(gc_send(world, peer, 0, send, bytes));
    require(gc_receive(world, peer, 0, recv, bytes, NULL));
    if (!sends_first)
        require(gc_send(world, peer, 0, send, bytes));
}

void contender_exchange(const float *send, float *recv, int recv_count)
{
    gc_collective message = {.struct_size = sizeof message,
                             .kind = GC_RECEIVE,
                             .send = send,
                             .recv = recv,
                             .count = recv_count,
                             .type = GC_FLOAT32,
                             .peer = peer};
    gc_request *receiving, *sending;
    require(gc_start(world, &message, &receiving));
    message.kind = GC_SEND;
    require(gc_start(world, &message, &sending));
    require(gc_wait(receiving));
    require(gc_wait(sending));
}
