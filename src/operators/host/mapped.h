/*
 * Collectives that read their inputs in place, from peers' mapped buffers. An opening step says
 * where those lie, and a closing step gives them back. Nobody writes to another's buffer, so an
 * evicted rank can spoil nothing.
 *
 * An owner whose call fails cannot wait for the closing step. It marks the segment instead, and
 * every reader looks for that mark once it has read.
 */
#ifndef GC_OPERATORS_HOST_MAPPED_H
#define GC_OPERATORS_HOST_MAPPED_H

#include "operators/host/steps.h"

enum {
    GC_MOST_PULLING_RANKS = 64 /* Each maps every other's heap. */
};

/*
 * Below the first size, a copy costs less than the extra steps. Above the second, an owner would
 * see no progress for so long that a short timeout could end a healthy call.
 */
static inline bool gc_mapped_suits(const gc_call *call, size_t block_size)
{
    return block_size >= (16 << 10) && block_size <= (512 << 20) / (size_t)call->size &&
           call->size <= GC_MOST_PULLING_RANKS;
}

/* `offset` gets where those bytes lie in this rank's heap, which peers can then map, or
 * GC_NOT_MAPPED. */
gc_status gc_mapped_offer(gc_host *host, const void *bytes, size_t size, uint64_t *offset);

/* Where this rank sees what `peer` has offered. It moves if the peer offers more. */
gc_status gc_mapped_view(gc_host *host, int peer, uint64_t offset, size_t size, const char **bytes);

/* The closing step, of a rank that has read all it needs. One that `offered` waits for the others.
 */
gc_status gc_mapped_close(gc_host *host, const gc_call *call, bool offered);

/* Takes back what this rank has offered, unless `status` is GC_OK. Returns `status`. */
gc_status gc_mapped_end(gc_host *host, gc_status status);

/* The same on every rank. A user's function is never shown bytes that may prove to be stale. */
static inline bool gc_pull_may_pay(const gc_call *call)
{
    const gc_kind_info *kind = gc_kind_info_of(call->kind);
    return gc_mapped_suits(call, gc_call_bytes(call)) && kind->pull &&
           call->layout->host_count == 1 && (!kind->reduces || call->reducer.kernels);
}

/* Runs the kind's `pull`, or `otherwise` if the inputs are not mapped. */
gc_status gc_pull_or(gc_host *host, const gc_call *call, gc_host_fn *otherwise);

gc_pull_fn gc_pull_broadcast, gc_pull_allgather, gc_pull_allreduce, gc_pull_reduce_scatter;

#endif
