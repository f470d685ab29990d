/* The public ways to issue a collective. */
#include "task/group.h"

#include "task/descriptor.h"

static gc_status read_descriptor(gc_group *group, const gc_collective *given, gc_collective *own)
{
    GC_TRY(gc_group_check(group));
    gc_status status = gc_descriptor_read(given, own);
    return status == GC_OK ? GC_OK : gc_queue_reject(group->queue, status);
}

gc_status gc_start(gc_group *group, const gc_collective *collective, gc_request **request)
{
    gc_collective own;
    GC_TRY(read_descriptor(group, collective, &own));
    gc_status status = request || own.on_done
                           ? GC_OK
                           : gc_fail(GC_ERR_INVALID, "gc_start needs a request or an on_done");
    bool on_gpu = own.memory == GC_MEMORY_CUDA;
    if (gc_descriptor_is_message(&own)) {
        GC_TRY(status);
        return on_gpu ? gc_device_start_message(group->device, &own, request)
                      : gc_messenger_start(group->task->messenger, group->id, &own, request);
    }
    gc_plan plan;
    if (status == GC_OK)
        status = gc_sequence_plan(group->sequence, &own, &plan);
    if (status != GC_OK)
        return gc_queue_reject(group->queue, status);
    return on_gpu ? gc_device_start_collective(group->device, &plan, &own, request)
                  : gc_queue_add(group->queue, &plan, &own, request);
}

gc_status gc_run(gc_group *group, const gc_collective *collective)
{
    gc_collective own;
    GC_TRY(read_descriptor(group, collective, &own));
    if (!gc_descriptor_needs_request(&own)) {
        gc_queue_drain(group->queue);
        return gc_sequence_run(group->sequence, &own, own.kind);
    }
    if (gc_descriptor_is_message(&own) && own.memory == GC_MEMORY_HOST && !own.on_done)
        return gc_messenger_run(group->task->messenger, group->id, &own, NULL);
    gc_request *request = NULL;
    GC_TRY(gc_start(group, &own, &request));
    return gc_wait(request);
}

static inline gc_status run(gc_group *group, gc_kind kind, const void *send, void *recv,
                            size_t count, gc_type type, const gc_op *op, int root)
{
    GC_TRY(gc_group_check(group));
    gc_queue_drain(group->queue);
    return gc_sequence_run_cached(group->sequence, kind, send, recv, count, type, op, root);
}

gc_status gc_barrier(gc_group *group)
{
    return run(group, GC_BARRIER, NULL, NULL, 0, 0, NULL, 0);
}

gc_status gc_broadcast(gc_group *group, void *buffer, size_t count, gc_type type, int root)
{
    return run(group, GC_BROADCAST, buffer, buffer, count, type, NULL, root);
}

gc_status gc_reduce(gc_group *group, const void *send, void *recv, size_t count, gc_type type,
                    const gc_op *op, int root)
{
    return run(group, GC_REDUCE, send, recv, count, type, op, root);
}

gc_status gc_allreduce(gc_group *group, const void *send, void *recv, size_t count, gc_type type,
                       const gc_op *op)
{
    return run(group, GC_ALLREDUCE, send, recv, count, type, op, 0);
}

gc_status gc_quantised_allreduce(gc_group *group, const float *send, float *recv, size_t count,
                                 const gc_op *op, float *residual)
{
    return gc_run(group, &(gc_collective){.struct_size = sizeof(gc_collective),
                                          .kind = GC_QUANTISED_ALLREDUCE,
                                          .send = send,
                                          .recv = recv,
                                          .count = count,
                                          .type = GC_FLOAT32,
                                          .op = op,
                                          .residual = residual});
}

gc_status gc_reduce_scatter(gc_group *group, const void *send, void *recv, size_t recv_count,
                            gc_type type, const gc_op *op)
{
    return run(group, GC_REDUCE_SCATTER, send, recv, recv_count, type, op, 0);
}

gc_status gc_allgather(gc_group *group, const void *send, void *recv, size_t send_count,
                       gc_type type)
{
    return run(group, GC_ALLGATHER, send, recv, send_count, type, NULL, 0);
}

gc_status gc_gather(gc_group *group, const void *send, void *recv, size_t send_count, gc_type type,
                    int root)
{
    return run(group, GC_GATHER, send, recv, send_count, type, NULL, root);
}

gc_status gc_scatter(gc_group *group, const void *send, void *recv, size_t recv_count, gc_type type,
                     int root)
{
    return run(group, GC_SCATTER, send, recv, recv_count, type, NULL, root);
}

gc_status gc_alltoall(gc_group *group, const void *send, void *recv, size_t count, gc_type type)
{
    return run(group, GC_ALLTOALL, send, recv, count, type, NULL, 0);
}
