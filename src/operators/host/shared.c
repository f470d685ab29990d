#include "operators/host/algorithms.h"

#include "base/error.h"

#include <string.h>

static size_t size_of(const gc_call *call, gc_span part)
{
    return gc_least(part.size, gc_call_bytes(call) - part.offset);
}

/* Fills the next payload for ranks that write nothing back into it, `reader` among them. */
static gc_status fill_one_way(gc_host *host, int reader, const char *bytes, size_t size,
                              size_t most)
{
    if (!gc_host_streams_to(host, reader, size))
        return gc_host_fill(host, bytes, size, most);
    GC_TRY(gc_host_acquire(host));
    gc_copy_streaming(gc_host_next_payload(host, most), bytes, size);
    return GC_OK;
}

static gc_status publish_one_way(gc_host *host, const gc_call *call, int reader, const char *bytes,
                                 size_t size)
{
    GC_TRY(fill_one_way(host, reader, bytes, size, size));
    gc_host_publish(host, call);
    return GC_OK;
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
        gc_host_touch_latency_target(host);
        GC_TRY(gc_host_acquire(host));
        gc_host_publish(host, call);
        GC_TRY(gc_host_await(host, call, call->root));
        source = gc_host_payload(host, call->root, host->step, size);
    }
    gc_call_copy_out(call, part.offset, source, size);
    return GC_OK;
}

static gc_status reduce(gc_host *host, const gc_call *call, gc_span part)
{
    size_t size = size_of(call, part);
    const char *own = call->send + part.offset;
    if (call->kind == GC_ALLREDUCE) {
        GC_TRY(gc_host_fill(host, own, size, size));
    } else if (call->rank == call->root) {
        gc_host_touch_latency_target(host);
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

/* A schedule widens and finishes what it passes on, and a NaN must come out the same here. */
static void finish_alone(const gc_call *call, const char *elements, char *out, size_t count)
{
    char partial[2048];
    size_t most = sizeof partial / call->reducer.partial_size;
    for (size_t done = 0; done < count; done += most) {
        size_t offset = done * call->element_size, taken = gc_least(most, count - done);
        gc_reducer_widen(&call->reducer, elements + offset, partial, taken);
        gc_reducer_finish(&call->reducer, partial, out + offset, taken, 1);
    }
}

static gc_status scan(gc_host *host, const gc_call *call, gc_span part)
{
    size_t size = size_of(call, part);
    const char *own = call->send + part.offset;
    int last = call->size - 1;
    if (call->rank < last) {
        GC_TRY(publish_one_way(host, call, last, own, size));
    } else {
        gc_host_touch_latency_target(host);
        GC_TRY(gc_host_acquire(host));
        gc_host_publish(host, call);
    }
    for (int rank = 0; rank < call->rank; rank++) {
        GC_TRY(gc_host_await(host, call, rank));
        host->inputs[rank] = gc_host_payload(host, rank, host->step, size);
    }
    host->inputs[call->rank] = own;
    int terms = gc_call_scan_terms(call);
    if (terms == 1 && call->rank == 1 && call->reducer.finishes)
        finish_alone(call, host->inputs[0], call->recv + part.offset, gc_host_count(call, size));
    else if (terms == 1)
        gc_call_copy_out(call, part.offset, host->inputs[0], size);
    if (terms <= 1)
        return GC_OK;
    return gc_reducer_fold(&call->reducer, host->inputs, terms, call->recv + part.offset, NULL,
                           gc_host_count(call, size), host->fold_scratch.bytes);
}

static gc_status allreduce_pair(gc_host *host, const gc_call *call, gc_span part)
{
    size_t size = size_of(call, part);
    const char *own = call->send + part.offset;
    gc_host_fill_pair(host, !call->rank, own, size, size);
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
    gc_span own = input_part(call, call->rank, part);
    for (int rank = 0; rank < call->size; rank++) {
        gc_span theirs = input_part(call, rank, part);
        if (rank != call->rank)
            gc_host_fill_pair(host, rank, call->send + theirs.offset, theirs.size, own.size);
    }
    GC_TRY(gc_host_swap(host, call));
    if (own.size == 0)
        return GC_OK;
    gc_host_set_pair_inputs(host, call, call->send + own.offset);
    return gc_host_fold(host, call, (gc_span){part.offset, own.size}, NULL);
}

/* Each slot holds the blocks for the other ranks, in their order. */
static gc_status reduce_scatter_in_slots(gc_host *host, const gc_call *call, gc_span part)
{
    char blocks[GC_FEW_LINES];
    size_t size = 0;
    for (int rank = 0; rank < call->size; rank++) {
        gc_span theirs = input_part(call, rank, part);
        if (rank != call->rank) {
            memcpy(blocks + size, call->send + theirs.offset, theirs.size);
            size += part.size;
        }
    }
    GC_TRY(gc_host_fill(host, blocks, size, size));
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
    int reader = call->kind == GC_GATHER ? call->root : farthest_from(call, call->rank);
    GC_TRY(fill_one_way(host, reader, call->send + own.offset, own.size, part.size));
    if (part.size > GC_SLOT_PAYLOAD)
        gc_host_touch_latency_target(host);
    if (!gc_call_receives(call, call->rank)) {
        gc_host_publish(host, call);
        return GC_OK;
    }
    GC_TRY(gc_host_synchronise(host, call));
    for (int rank = 0; rank < call->size; rank++) {
        gc_span out = gc_span_part(gc_call_block(call, &call->recv_blocks, rank), part);
        const char *source = rank == call->rank
                                 ? call->send + own.offset
                                 : gc_host_payload(host, rank, host->step, part.size);
        gc_call_copy_out(call, out.offset, source, out.size);
    }
    return GC_OK;
}

static gc_status allgather_pair(gc_host *host, const gc_call *call, gc_span part)
{
    int peer = !call->rank;
    gc_span own = input_part(call, 0, part);
    gc_span theirs = gc_span_part(gc_call_block(call, &call->recv_blocks, peer), part);
    gc_host_fill_pair(host, peer, call->send + own.offset, own.size, theirs.size);
    GC_TRY(gc_host_acquire(host));
    gc_host_publish(host, call);
    gc_span out = gc_span_part(gc_call_block(call, &call->recv_blocks, call->rank), part);
    gc_call_copy_out(call, out.offset, call->send + own.offset, out.size);
    GC_TRY(gc_host_await_all(host, call));
    host->swapped = !host->swapped;
    gc_call_copy_out(call, theirs.offset, gc_host_pair_buffer(host, peer), theirs.size);
    return GC_OK;
}

static size_t pipelined_room(const gc_host *host, const gc_call *call)
{
    return gc_host_pipelined_room(host, gc_call_bytes(call));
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
    return run_chunks(host, call, broadcast,
                      gc_least(gc_call_bytes(call), pipelined_room(host, call)));
}

gc_status gc_shared_reduce(gc_host *host, const gc_call *call)
{
    return reduce_chunks(host, call, reduce, pipelined_room(host, call));
}

gc_status gc_shared_scan(gc_host *host, const gc_call *call)
{
    return reduce_chunks(host, call, scan, pipelined_room(host, call));
}

gc_status gc_shared_allreduce(gc_host *host, const gc_call *call)
{
    bool in_pair_buffers = call->size == 2 && gc_call_bytes(call) > GC_FEW_LINES;
    return reduce_chunks(host, call, in_pair_buffers ? allreduce_pair : reduce,
                         host->segment->buffer_size);
}

gc_status gc_shared_reduce_scatter(gc_host *host, const gc_call *call)
{
    bool in_pair_buffers = gc_call_bytes(call) * (call->size - 1) > GC_FEW_LINES;
    return reduce_chunks(host, call, in_pair_buffers ? reduce_scatter : reduce_scatter_in_slots,
                         host->segment->pair_buffer_size);
}

gc_status gc_shared_allgather(gc_host *host, const gc_call *call)
{
    bool in_pair_buffers =
        call->size == 2 && call->kind == GC_ALLGATHER && gc_call_bytes(call) > GC_FEW_LINES;
    return run_chunks(host, call, in_pair_buffers ? allgather_pair : allgather,
                      gc_least(gc_call_bytes(call), host->segment->buffer_size));
}
