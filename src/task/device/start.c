/* gc_start() on device memory: checks the call, queues the host's share, enqueues the GPU's. */
#include "task/device/private.h"

static gc_status check_blocks(const gc_gpu_table *table, int device, const gc_call *call,
                              bool sending)
{
    const gc_blocks *blocks = sending ? &call->send_blocks : &call->recv_blocks;
    int count = sending ? gc_call_send_block_count(call) : gc_call_recv_block_count(call);
    for (int rank = 0; rank < count; rank++) {
        gc_span block = gc_call_block(call, blocks, rank);
        if (block.size)
            return table->check_buffer((sending ? call->send : call->recv) + block.offset, device,
                                       sending ? "send" : "recv");
    }
    return GC_OK;
}

static gc_status find_gpu(gc_device_group *group, const gc_call *call, void *stream)
{
    const gc_gpu_table *table;
    int device;
    GC_TRY(gc_gpu_locate(group, stream, &table, &device));
    GC_TRY(check_blocks(table, device, call, true));
    GC_TRY(check_blocks(table, device, call, false));
    if (group->gpu)
        return gc_gpu_check_same(group, group->gpu, device);
    gc_queue_drain(group->queue);
    GC_TRY(gc_gpu_create(table, device, &group->gpu));
    gc_sequence_attach_device(group->sequence, &gc_gpu_device_ops, group);
    return GC_OK;
}

/* The set-up runs under the call's own signature, so that it detects a mismatch too. */
static gc_status enter_epoch(gc_device_group *group, gc_plan *plan)
{
    const gc_gpu *gpu = group->gpu;
    if (gpu->has_epoch && gpu->epoch == group->members->change.epoch)
        return GC_OK;
    gc_queue_drain(group->queue);
    GC_TRY(gc_sequence_begin(group->sequence, &plan->signature, plan->timeout));
    plan->gpu.begun = true;
    gc_status status = gc_gpu_open_epoch(group);
    return status == GC_OK ? GC_OK : gc_sequence_end(group->sequence, status, true);
}

static gc_status choose_route(gc_device_group *group, gc_plan *plan)
{
    plan->gpu.first_mark = group->gpu->submitted + 1;
    if (group->gpu->has_nccl && gc_nccl_can_run(plan)) {
        plan->gpu.route = GC_ROUTE_NCCL;
        return GC_OK;
    }
    if (plan->call.size == 1 && !plan->front) {
        plan->gpu.route = GC_ROUTE_COPY;
        return GC_OK;
    }
    plan->gpu.route = GC_ROUTE_STAGED;
    return gc_staging_prepare(group, plan);
}

static gc_status enqueue_route(gc_gpu *gpu, const gc_plan *plan)
{
    const gc_call *call = &plan->call;
    if (plan->gpu.route == GC_ROUTE_NCCL)
        return gc_nccl_enqueue(gpu, plan);
    if (plan->gpu.route == GC_ROUTE_STAGED)
        return gc_staging_enqueue(gpu, plan);
    gc_span from = gc_call_block_to(call, call->rank), to = gc_call_block_from(call, call->rank);
    return to.size ? gpu->table->copy(gpu->port, call->recv + to.offset, call->send + from.offset,
                                      to.size)
                   : GC_OK;
}

static bool succeeds(gc_gpu *gpu, gc_status status)
{
    if (status != GC_OK)
        gc_gpu_set_failure(gpu, status);
    return status == GC_OK;
}

/* A failure here fails the request. The end is still marked, since some work may be enqueued. */
static void enqueue(gc_gpu *gpu, const gc_plan *plan, void *stream)
{
    uint32_t end = gc_gpu_end_mark(plan);
    if (succeeds(gpu, gpu->table->begin(gpu->port, stream, true)))
        succeeds(gpu, enqueue_route(gpu, plan));
    if (!succeeds(gpu, gpu->table->mark(gpu->port, &gpu->marks->reached, end)))
        gpu->mark_failed = true;
    succeeds(gpu, gpu->table->end(gpu->port));
    gpu->submitted = end;
}

static gc_status reject(gc_device_group *group, const gc_plan *plan, gc_status status)
{
    free(plan->tables);
    return gc_queue_reject(
        group->queue, gc_fail(status, "%s: %s", gc_kind_name(plan->call.kind), gc_last_error()));
}

gc_status gc_device_start_collective(gc_device_group *group, gc_plan *plan,
                                     const gc_collective *collective, gc_request **request)
{
    plan->gpu = (gc_gpu_plan){0};
    plan->signature.flags |= GC_SIGNATURE_GPU;
    if (collective->flags & GC_CANONICAL && gc_kind_reduces(collective->kind))
        plan->signature.flags |= GC_SIGNATURE_CANONICAL;
    /* Checked before any call of CUDA, which could block while NCCL aborts the old communicator. */
    if (!gc_epoch_is_usable(gc_membership_epoch_state(group->membership))) {
        free(plan->tables);
        return gc_membership_raise(group->membership);
    }
    gc_status status = find_gpu(group, &plan->call, collective->stream);
    if (status != GC_OK)
        return reject(group, plan, status);
    status = enter_epoch(group, plan);
    if (status != GC_OK) {
        free(plan->tables);
        return status;
    }
    status = choose_route(group, plan);
    if (status != GC_OK)
        return reject(group, plan, status);

    /* The host's share goes first: enqueuing blocks once CUDA's queue is full. The
     * request cannot end, nor free the tables, until `submitted` says so. */
    GC_TRY(gc_queue_add(group->queue, plan, collective, request));
    enqueue(group->gpu, plan, collective->stream);
    return GC_OK;
}
