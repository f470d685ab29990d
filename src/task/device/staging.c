/*
 * A collective as rounds over the host path, each on a part of every block, through pinned slots.
 * While the host works on one round, the stream copies the last one's results to the device and
 * the next one's inputs to the host.
 */
#include "task/device/private.h"

enum {
    SLOT_SIZE = 4 << 20,
    SLOT_COUNT = 4,
    SLOT_ALIGNMENT = 64
};

/* Only a reduction needs whole elements. */
static size_t unit_of(const gc_call *call)
{
    return gc_kind_reduces(call->kind) ? call->element_size : 1;
}

/* The bytes of each block that a round takes; the same on every rank. */
static gc_span part_of(const gc_call *call, size_t round)
{
    size_t units = SLOT_SIZE / gc_call_block_count(call) / unit_of(call);
    size_t size = (units ? units : 1) * unit_of(call);
    return (gc_span){round * size, size};
}

static char *slot_of(const gc_gpu *gpu, size_t round, bool sending)
{
    return gpu->slots ? gpu->slots + (round % 2 * 2 + sending) * gpu->slot_size : NULL;
}

gc_status gc_staging_prepare(gc_device_group *group, gc_plan *plan)
{
    gc_gpu *gpu = group->gpu;
    const gc_call *call = &plan->call;
    size_t part = part_of(call, 0).size;
    plan->gpu.rounds = call->count ? (gc_call_bytes(call) - 1) / part + 1 : 1;
    if (call->count == 0 || part <= gpu->slot_size / gc_call_block_count(call))
        return GC_OK;
    if (part > PTRDIFF_MAX / SLOT_COUNT / gc_call_block_count(call))
        return gc_fail(GC_ERR_NOMEM, "elements of %zu bytes are too large to stage", part);

    size_t size = part * gc_call_block_count(call);
    size = size < SLOT_SIZE ? SLOT_SIZE : (size + SLOT_ALIGNMENT - 1) & -(size_t)SLOT_ALIGNMENT;
    gc_queue_drain(group->queue);
    gpu->table->unpin(gpu->port, gpu->slots);
    gpu->slots = NULL;
    gpu->slot_size = 0;
    void *slots;
    GC_TRY(gpu->table->pin(gpu->port, SLOT_COUNT * size, &slots));
    gpu->slots = slots;
    gpu->slot_size = size;
    return GC_OK;
}

static gc_status copy_to_host(gc_gpu *gpu, const gc_plan *plan, uint32_t round)
{
    const gc_call *call = &plan->call;
    size_t used = 0;
    for (int rank = 0; rank < gc_call_send_block_count(call); rank++) {
        gc_span part =
            gc_span_part(gc_call_block(call, &call->send_blocks, rank), part_of(call, round));
        if (part.size)
            GC_TRY(gpu->table->copy(gpu->port, slot_of(gpu, round, true) + used,
                                    call->send + part.offset, part.size));
        used += part.size;
    }
    return gpu->table->mark(gpu->port, &gpu->marks->reached, plan->gpu.first_mark + round);
}

static gc_status copy_to_device(gc_gpu *gpu, const gc_plan *plan, uint32_t round)
{
    const gc_call *call = &plan->call;
    GC_TRY(gpu->table->await_mark(gpu->port, &gpu->marks->released, plan->gpu.first_mark + round));
    /* Writing to the front is safe: the inputs there, up to this round's part, are on the host. */
    char *recv = plan->front ? plan->front : call->recv;
    const char *unchanged = gc_kind_reduces(call->kind) || !call->count
                                ? NULL
                                : call->send + gc_call_block_to(call, call->rank).offset;
    size_t used = 0;
    for (int rank = 0; rank < gc_call_recv_block_count(call); rank++) {
        gc_span block = gc_call_block(call, &call->recv_blocks, rank);
        gc_span part = gc_span_part(block, part_of(call, round));
        bool is_own = gc_call_recv_block_count(call) == 1 || rank == call->rank;
        if (part.size && !(is_own && recv + block.offset == unchanged))
            GC_TRY(gpu->table->copy(gpu->port, recv + part.offset,
                                    slot_of(gpu, round, false) + used, part.size));
        used += part.size;
    }
    return GC_OK;
}

gc_status gc_staging_enqueue(gc_gpu *gpu, const gc_plan *plan)
{
    GC_TRY(copy_to_host(gpu, plan, 0));
    for (uint32_t round = 0; round < plan->gpu.rounds; round++) {
        if (round + 1 < plan->gpu.rounds)
            GC_TRY(copy_to_host(gpu, plan, round + 1));
        GC_TRY(copy_to_device(gpu, plan, round));
    }
    return GC_OK;
}

static void list_counts(const gc_call *call, const gc_blocks *blocks, int block_count, size_t round,
                        size_t *counts)
{
    for (int rank = 0; rank < block_count; rank++)
        counts[rank] = gc_span_part(gc_call_block(call, blocks, rank), part_of(call, round)).size /
                       unit_of(call);
}

static gc_status run_round(gc_device_group *group, const gc_plan *plan, size_t round,
                           size_t *tables)
{
    const gc_call *call = &plan->call;
    size_t *sent = tables, *received = tables + call->size;
    list_counts(call, &call->send_blocks, gc_call_send_block_count(call), round, sent);
    list_counts(call, &call->recv_blocks, gc_call_recv_block_count(call), round, received);
    gc_collective part = {.kind = call->kind,
                          .root = call->root,
                          .send = slot_of(group->gpu, round, true),
                          .recv = slot_of(group->gpu, round, false),
                          .type = gc_kind_reduces(call->kind) ? plan->type : GC_UINT8,
                          .op = call->reducer.op,
                          .send_counts = sent,
                          .recv_counts = received};
    /* The count is that of a single block that this rank has, if any. */
    if (!gc_kind_sends_per_rank(call->kind) && gc_call_sends(call, call->rank))
        part.count = sent[0];
    else if (!gc_kind_receives_per_rank(call->kind))
        part.count = received[0];
    return gc_sequence_run_nested(group->sequence, &part);
}

static gc_status run_rounds(gc_device_group *group, const gc_plan *plan, size_t *tables)
{
    gc_marks *marks = group->gpu->marks;
    /* With pairwise counts, ranks need different numbers of rounds; all must run the largest. */
    uint32_t rounds = plan->gpu.rounds;
    gc_collective most = {.kind = GC_ALLREDUCE,
                          .send = &rounds,
                          .recv = &rounds,
                          .count = 1,
                          .type = GC_UINT32,
                          .op = GC_MAX};
    if (gc_kind_has_pairwise_counts(plan->call.kind))
        GC_TRY(gc_sequence_run_nested(group->sequence, &most));
    for (uint32_t round = 0; round < rounds; round++) {
        bool on_stream = round < plan->gpu.rounds;
        if (on_stream)
            GC_TRY(gc_gpu_await(group, &marks->reached, plan->gpu.first_mark + round));
        GC_TRY(run_round(group, plan, round, tables));
        if (on_stream)
            marks->released = plan->gpu.first_mark + round;
    }
    return GC_OK;
}

gc_status gc_staging_run(gc_device_group *group, const gc_plan *plan)
{
    size_t *tables = calloc(2 * (size_t)plan->call.size, sizeof *tables);
    gc_status status = tables ? run_rounds(group, plan, tables) : gc_fail_memory();
    free(tables);
    return status;
}
