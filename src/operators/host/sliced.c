/* Each chunk takes two steps: ranks send each other their slices, and then publish the results. */
#include "operators/host/algorithms.h"

#include "base/error.h"

#include <string.h>

/* Of each rank's slice in bytes: whole elements and, where they allow, whole cache lines. */
static size_t slice_size_of(const gc_call *call, size_t room)
{
    size_t unit = GC_CACHE_LINE % call->element_size == 0 ? GC_CACHE_LINE : call->element_size;
    size_t units = (gc_call_bytes(call) + call->size * unit - 1) / (call->size * unit);
    return gc_least(units, room / unit) * unit;
}

static gc_span slice_of(gc_span chunk, size_t slice, int rank)
{
    return gc_span_part(chunk, (gc_span){rank * slice, slice});
}

static gc_status reduce_chunk(gc_host *host, const gc_call *call, gc_span chunk, size_t slice)
{
    for (int rank = 0; rank < call->size; rank++) {
        gc_span theirs = slice_of(chunk, slice, rank);
        if (rank != call->rank)
            gc_host_fill_pair(host, rank, call->send + theirs.offset, theirs.size, theirs.size);
    }
    GC_TRY(gc_host_swap(host, call));

    /* With a single reader, the result goes back in the pair buffer that its input came in. */
    bool pair = call->size == 2, receives = gc_call_receives(call, call->rank);
    gc_span own = slice_of(chunk, slice, call->rank);
    GC_TRY(gc_host_acquire(host));
    char *result =
        pair ? gc_host_pair_buffer(host, !call->rank) : gc_host_next_payload(host, slice);
    gc_host_set_pair_inputs(host, call, call->send + own.offset);
    GC_TRY(receives ? gc_host_fold(host, call, own, call->kind == GC_ALLREDUCE ? result : NULL)
                    : gc_reducer_fold(&call->reducer, host->inputs, call->size, result, NULL,
                                      gc_host_count(call, own.size), host->fold_scratch.bytes));
    GC_TRY(pair ? gc_host_swap(host, call) : gc_host_synchronise(host, call));

    for (int rank = 0; receives && rank < call->size; rank++) {
        gc_span theirs = slice_of(chunk, slice, rank);
        if (rank != call->rank)
            gc_call_copy_out(call, theirs.offset,
                             pair ? gc_host_pair_buffer(host, rank)
                                  : gc_host_payload(host, rank, host->step, slice),
                             theirs.size);
    }
    return GC_OK;
}

gc_status gc_sliced_reduce(gc_host *host, const gc_call *call)
{
    GC_TRY(gc_host_prepare_fold(host, &call->reducer));
    size_t slice = slice_size_of(call, host->segment->pair_buffer_size);
    gc_span whole = {0, gc_call_bytes(call)}, chunk = {0, slice * call->size};
    do {
        GC_TRY(reduce_chunk(host, call, gc_span_part(whole, chunk), slice));
        chunk.offset += chunk.size;
    } while (chunk.offset < whole.size);
    return GC_OK;
}
