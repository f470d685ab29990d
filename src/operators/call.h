/* One rank's part in one collective, checked and with in-place forms resolved. */
#ifndef GC_OPERATORS_CALL_H
#define GC_OPERATORS_CALL_H

#include "reduce/reducer.h"
#include "topology/layout.h"
#include "topology/tree.h"

#include <gc/collective.h>

typedef enum gc_algorithm {
    GC_ALGORITHM_AUTO,
    GC_ALGORITHM_SHARED,
    GC_ALGORITHM_SLICED,
    GC_ALGORITHM_DOUBLING,
    GC_ALGORITHM_HALVING,
    GC_ALGORITHM_DIRECT,
    GC_ALGORITHM_BINOMIAL,
    GC_ALGORITHM_PIPELINE,
    GC_ALGORITHM_BRUCK,
    GC_ALGORITHM_TREE,
    GC_ALGORITHM_LEADER,
    GC_ALGORITHM_MULTILEADER,
    GC_ALGORITHM_COUNT
} gc_algorithm;

/* A buffer's block for each rank, in elements. Without `counts` they are equal and packed. */
typedef struct gc_blocks {
    const size_t *counts, *offsets;
    size_t count;
} gc_blocks;

/* In bytes. */
typedef struct gc_span {
    size_t offset, size;
} gc_span;

typedef struct gc_call {
    gc_kind kind;
    gc_algorithm algorithm;
    int rank, size;
    int root; /* 0 where the kind has none. */
    const char *send;
    char *recv;
    char *residual; /* Of a quantised call; may be NULL. */
    size_t element_size;
    size_t count; /* Of the buffer; where there are blocks, of the largest that this rank knows. */
    gc_blocks send_blocks, recv_blocks;
    gc_reducer reducer;
    const gc_layout *layout;
    const gc_tree *tree; /* The group's own, or NULL. */
    bool streams;        /* Its result would not stay in the caches, and is written past them. */
    uint64_t digest;     /* Of its signature and all before it; only equal ones exchange data. */

    /*
     * Of a stage: the call that it is part of. Its ranks are then one host's, and it reduces to a
     * partial result; or they are one `lane`, a rank of each host, and its inputs are partial.
     */
    const struct gc_call *outer;
    int lane;
    size_t
        shortest; /* Unless 0, all sizes are checked, and shorter blocks have gone another way. */
} gc_call;

static inline size_t gc_least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t gc_call_bytes(const gc_call *call)
{
    return call->count * call->element_size;
}

static inline gc_span gc_call_block(const gc_call *call, const gc_blocks *blocks, int rank)
{
    if (!blocks->counts)
        return (gc_span){rank * blocks->count * call->element_size,
                         blocks->count * call->element_size};
    return (gc_span){blocks->offsets[rank] * call->element_size,
                     blocks->counts[rank] * call->element_size};
}

/* The bytes that so many bytes of elements take as a partial result. */
static inline size_t gc_call_widened(const gc_call *call, size_t bytes)
{
    return call->reducer.partial_size > call->element_size
               ? bytes / call->element_size * call->reducer.partial_size
               : bytes;
}

/* The place on `host` of the rank in lane 0: the root if it is there, and else the lowest. */
static inline int gc_call_leader(const gc_call *call, int host)
{
    return call->layout->host_of[call->root] == host ? call->layout->index_of[call->root] : 0;
}

/* The group's rank of a schedule's `peer`. */
static inline int gc_call_group_rank(const gc_call *call, int peer)
{
    if (!call->outer)
        return peer;
    const gc_layout *layout = call->outer->layout;
    int index =
        (gc_call_leader(call->outer, peer) + call->lane) % gc_layout_host_size(layout, peer);
    return gc_layout_host_ranks(layout, peer)[index];
}

/* What `whole` has of the `part` that is counted from its start. */
static inline gc_span gc_span_part(gc_span whole, gc_span part)
{
    size_t skipped = gc_least(part.offset, whole.size);
    return (gc_span){whole.offset + skipped, gc_least(part.size, whole.size - skipped)};
}

#endif
