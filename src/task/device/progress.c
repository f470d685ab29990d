/* The host's share of a collective on device memory, in the group's order. */
#include "task/device/private.h"

gc_status gc_gpu_await(gc_device_group *group, const _Atomic uint32_t *word, uint32_t value)
{
    gc_gpu *gpu = group->gpu;
    gc_wait_state wait = {0};
    for (gc_time sleep, checked = 0;;) {
        /* The mark is read first, because a failed call still marks its end. */
        bool arrived = gc_mark_is_at(word, value);
        if (gpu->failed)
            return gc_failure_raise(&gpu->failure);
        if (arrived)
            return GC_OK;
        GC_TRY(
            gc_wait_pause(&wait, gc_sequence_wait_policy(group->sequence), GC_AWAITED_GPU, &sleep));
        if (sleep)
            gc_gpu_back_off_and_check(gpu, wait.since, &checked);
    }
}

static uint64_t count_of(const gc_call *call, const gc_blocks *blocks, int rank)
{
    return gc_call_block(call, blocks, rank).size / call->element_size;
}

/* No signature covers these counts, and NCCL would hang if they differed. */
static gc_status compare_counts(gc_device_group *group, const gc_call *call)
{
    uint64_t *own = calloc(2 * (size_t)call->size, sizeof *own);
    if (!own)
        return gc_fail_memory();
    uint64_t *received = own + call->size;
    for (int rank = 0; rank < gc_call_send_block_count(call); rank++)
        own[rank] = count_of(call, &call->send_blocks, rank);
    gc_collective exchange = {.kind = call->kind,
                              .root = call->root,
                              .send = own,
                              .recv = received,
                              .count = 1,
                              .type = GC_UINT64};
    gc_status status = gc_sequence_run_nested(group->sequence, &exchange);
    for (int rank = 0; rank < gc_call_recv_block_count(call) && status == GC_OK; rank++) {
        uint64_t expected = count_of(call, &call->recv_blocks, rank);
        if (received[rank] != expected)
            status = gc_fail(
                GC_ERR_MISMATCH,
                "ranks disagree in %s: rank %d sends count %zu, but rank %d expects count %zu",
                gc_kind_name(call->kind), gc_kind_receives_per_rank(call->kind) ? rank : call->root,
                (size_t)received[rank], call->rank, (size_t)expected);
    }
    free(own);
    return status;
}

static gc_status run(gc_device_group *group, const gc_plan *plan)
{
    gc_gpu *gpu = group->gpu;
    uint32_t end = gc_gpu_end_mark(plan);
    if (gc_kind_has_pairwise_counts(plan->call.kind))
        GC_TRY(compare_counts(group, &plan->call));
    if (plan->gpu.route == GC_ROUTE_STAGED)
        GC_TRY(gc_staging_run(group, plan));
    GC_TRY(gc_gpu_await(group, &gpu->marks->reached, end));
    GC_TRY(gc_gpu_await(group, &gpu->submitted, end));
    gpu->marks->released = end;
    /* NCCL checks no signature, and a kernel that a peer aborted feeds the others garbage. Once all
     * ranks have passed this barrier, the result is sound, and any of them may end the
     * communicator. */
    return plan->gpu.route == GC_ROUTE_NCCL
               ? gc_sequence_run_nested(group->sequence, &(gc_collective){.kind = GC_BARRIER})
               : GC_OK;
}

/* Enqueued work cannot be taken back, so the buffers are in use until the stream is past it. */
static void abort_and_wait(gc_gpu *gpu, uint32_t end)
{
    gc_gpu_halt(gpu);
    gc_time since = gc_now();
    while (!gc_mark_is_at(&gpu->submitted, end))
        gc_gpu_back_off(since);
    while (!gc_mark_is_at(&gpu->marks->reached, end) && !gpu->mark_failed &&
           gpu->table->check_health(gpu->port) == GC_OK)
        gc_gpu_back_off(since);
}

static gc_status perform(void *self, gc_plan *plan)
{
    gc_device_group *group = self;
    gc_status status = plan->gpu.begun
                           ? GC_OK
                           : gc_sequence_begin(group->sequence, &plan->signature, plan->timeout);
    bool synchronises = plan->gpu.route == GC_ROUTE_NCCL || gc_kind_synchronises(plan->call.kind);
    if (status == GC_OK)
        status = gc_sequence_end(group->sequence, run(group, plan), synchronises);
    if (status == GC_OK)
        return GC_OK;
    gc_failure cause;
    gc_failure_set(&cause, status, gc_last_error());
    abort_and_wait(group->gpu, gc_gpu_end_mark(plan));
    return gc_failure_raise(&cause);
}

static void end_epoch(void *self)
{
    gc_gpu_halt(((gc_device_group *)self)->gpu);
}

const gc_device_ops gc_gpu_device_ops = {.perform = perform, .end_epoch = end_epoch};
