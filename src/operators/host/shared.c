#include "operators/host/algorithms.h"

#include "base/error.h"

#include <string.h>

/* A payload this small shares the cache line that its reader waits on. */
enum {
    FIRST_LINE = GC_CACHE_LINE - sizeof(gc_slot),
    FEW_LINES = 4 * GC_CACHE_LINE, /* Up to here, a slot is faster than a pair buffer. */
    SMALLEST_STREAM = 4 << 10,
    SMALLEST_CHUNK = 8 << 10
};

static size_t size_of(const gc_call *call, gc_span part)
{
    return gc_least(part.size, gc_call_bytes(call) - part.offset);
}

/* The first line goes last, or a waiting reader would take it away between the two stores to it. */
static gc_status fill_payload(gc_host *host, const char *bytes, size_t size, size_t most)
{
    GC_TRY(gc_host_acquire(host));
    char *payload = gc_host_next_payload(host, most);
    if (size > FIRST_LINE && most <= GC_SLOT_PAYLOAD) {
        memcpy(payload + FIRST_LINE, bytes + FIRST_LINE, size - FIRST_LINE);
        size = FIRST_LINE;
    }
    memcpy(payload, bytes, size);
    return GC_OK;
}

/* For data that flows one way, to `reader` among others. */
static gc_status publish_one_way(gc_host *host, const gc_call *call, int reader, const char *bytes,
                                 size_t size)
{
    if (size >= SMALLEST_STREAM && !host->wait_policy->crowded &&
        gc_reader_is_far(&host->latency, gc_host_latency_target(host, reader))) {
        GC_TRY(gc_host_acquire(host));
        gc_copy_streaming(gc_host_next_payload(host, size), bytes, size);
    } else {
        GC_TRY(fill_payload(host, bytes, size, size));
    }
    gc_host_publish(host, call);
    return GC_OK;
}

/* Lets a writer measure how far away this rank is. */
static void touch_latency_target(const gc_host *host, const gc_call *call)
{
    atomic_store_explicit(&gc_host_latency_target(host, call->rank)->counter, host->step,
                          memory_order_relaxed);
}

/* Assumes that ranks are bound to cores in order. */
static int farthest_from(const gc_call *call, int rank)
{
    return 2 * rank < call->size ? call->size - 1 : 0;
}

static gc_status broadcast(gc_host *host, const gc_call *call, gc_span part)
{
    size_t size = size_of(call, part);
    const char *source = call->send + part.offset;
    if (call->rank == call->root) {
        GC_TRY(publish_one_way(host, call, farthest_from(call, call->root), source, size));
    } else {
        touch_latency_target(host, call);
        GC_TRY(gc_host_acquire(host));
        gc_host_publish(host, call);
        GC_TRY(gc_host_await(host, call, call->root));
        source = gc_host_payload(host, call->root, host->step, size);
    }
    if (source != call->recv + part.offset)
        gc_host_copy_out(host, call, part.offset, source, size);
    return GC_OK;
}

static gc_status reduce(gc_host *host, const gc_call *call, gc_span part)
{
    size_t size = size_of(call, part);
    const char *own = call->send + part.offset;
    if (call->kind == GC_ALLREDUCE) {
        GC_TRY(fill_payload(host, own, size, size));
    } else if (call->rank == call->root) {
        touch_latency_target(host, call);
        GC_TRY(gc_host_acquire(host));
    } else {
        return publish_one_way(host, call, call->root, own, size);
    }
    GC_TRY(gc_host_synchronise(host, call));
    for (int rank = 0; rank < call->size; rank++)
        host->inputs[rank] =
            rank == call->rank ? own : gc_host_payload(host, rank, host->step, size);
    return gc_host_fold(host, call, (gc_span){part.offset, size}, NULL);
}

static gc_status allreduce_pair(gc_host *host, const gc_call *call, gc_span part)
{
    size_t size = size_of(call, part);
    const char *own = call->send + part.offset;
    memcpy(gc_host_pair_buffer(host, !call->rank), own, size);
    GC_TRY(gc_host_swap(host, call));
    gc_host_set_pair_inputs(host, call, own);
    return gc_host_fold(host, call, (gc_span){part.offset, size}, NULL);
}

static gc_span input_part(const gc_call *call, int rank, gc_span part)
{
    return gc_span_part(gc_call_block(call, &call->send_blocks, rank), part);
}

static gc_status reduce_scatter(gc_host *host, const gc_call *call, gc_span part)
{
    for (int rank = 0; rank < call->size; rank++) {
        gc_span theirs = input_part(call, rank, part);
        if (rank != call->rank)
            memcpy(gc_host_pair_buffer(host, rank), call->send + theirs.offset, theirs.size);
    }
    GC_TRY(gc_host_swap(host, call));
    gc_span own = input_part(call, call->rank, part);
    if (own.size == 0)
        return GC_OK;
    gc_host_set_pair_inputs(host, call, call->send + own.offset);
    return gc_host_fold(host, call, (gc_span){part.offset, own.size}, NULL);
}

/* Each slot holds the blocks for the other ranks, in their order. */
static gc_status reduce_scatter_in_slots(gc_host *host, const gc_call *call, gc_span part)
{
    char blocks[FEW_LINES];
    size_t size = 0;
    for (int rank = 0; rank < call->size; rank++) {
        gc_span theirs = input_part(call, rank, part);
        if (rank != call->rank) {
            memcpy(blocks + size, call->send + theirs.offset, theirs.size);
            size += part.size;
        }
    }
    GC_TRY(fill_payload(host, blocks, size, size));
    GC_TRY(gc_host_synchronise(host, call));
    gc_span own = input_part(call, call->rank, part);
    for (int rank = 0; rank < call->size; rank++)
        host->inputs[rank] = rank == call->rank
                                 ? call->send + own.offset
                                 : gc_host_payload(host, rank, host->step, size) +
                                       (call->rank - (rank < call->rank)) * part.size;
    return gc_host_fold(host, call, (gc_span){part.offset, own.size}, NULL);
}

static gc_status allgather(gc_host *host, const gc_call *call, gc_span part)
{
    gc_span own = input_part(call, 0, part);
    GC_TRY(fill_payload(host, call->send + own.offset, own.size, part.size));
    GC_TRY(gc_host_synchronise(host, call));
    for (int rank = 0; rank < call->size; rank++) {
        gc_span out = gc_span_part(gc_call_block(call, &call->recv_blocks, rank), part);
        const char *source = rank == call->rank
                                 ? call->send + own.offset
                                 : gc_host_payload(host, rank, host->step, part.size);
        if (source != call->recv + out.offset)
            gc_host_copy_out(host, call, out.offset, source, out.size);
    }
    return GC_OK;
}

/* Where data flows one way, several chunks let the reader start while the writer goes on. */
static size_t pipelined_room(const gc_call *call)
{
    size_t room = SMALLEST_CHUNK;
    while (room < GC_BUFFER_SIZE && room * GC_SLOT_COUNT < gc_call_bytes(call))
        room *= 2;
    return room;
}

typedef gc_status step_fn(gc_host *host, const gc_call *call, gc_span part);

static gc_status run_chunks(gc_host *host, const gc_call *call, step_fn *step, size_t chunk)
{
    size_t bytes = gc_call_bytes(call);
    gc_span part = {0, chunk};
    do {
        GC_TRY(step(host, call, part));
        part.offset += chunk;
    } while (part.offset < bytes);
    return GC_OK;
}

static gc_status reduce_chunks(gc_host *host, const gc_call *call, step_fn *step, size_t room)
{
    if (call->size > 2)
        GC_TRY(gc_host_prepare_fold(host, &call->reducer));
    return run_chunks(host, call, step, gc_host_fit(call, room));
}

gc_status gc_shared_barrier(gc_host *host, const gc_call *call)
{
    GC_TRY(gc_host_acquire(host));
    return gc_host_synchronise(host, call);
}

gc_status gc_shared_broadcast(gc_host *host, const gc_call *call)
{
    return run_chunks(host, call, broadcast, gc_least(gc_call_bytes(call), pipelined_room(call)));
}

gc_status gc_shared_reduce(gc_host *host, const gc_call *call)
{
    return reduce_chunks(host, call, reduce, pipelined_room(call));
}

gc_status gc_shared_allreduce(gc_host *host, const gc_call *call)
{
    bool in_pair_buffers = call->size == 2 && gc_call_bytes(call) > FEW_LINES;
    return reduce_chunks(host, call, in_pair_buffers ? allreduce_pair : reduce, GC_BUFFER_SIZE);
}

gc_status gc_shared_reduce_scatter(gc_host *host, const gc_call *call)
{
    bool in_pair_buffers = gc_call_bytes(call) * (call->size - 1) > FEW_LINES;
    return reduce_chunks(host, call, in_pair_buffers ? reduce_scatter : reduce_scatter_in_slots,
                         host->segment->pair_buffer_size);
}

gc_status gc_shared_allgather(gc_host *host, const gc_call *call)
{
    return run_chunks(host, call, allgather, gc_least(gc_call_bytes(call), GC_BUFFER_SIZE));
}
