/*
 * Whole-host collectives go in steps that every rank takes. In each, a rank publishes a slot: a
 * cache line with the step's number, the call's digest and the start of any small payload. A larger
 * payload goes in a buffer. Slots and buffers rotate, and publishing one step says that the rank
 * has read all it needs of earlier ones, so no step needs a closing barrier.
 *
 * Data for a single reader goes in a pair buffer instead. Each pair of ranks has two and swaps them
 * after each use, so that a rank writes where it last read. Those lines are in its cache already,
 * which halves the traffic between cores.
 */
#ifndef GC_OPERATORS_HOST_STEPS_H
#define GC_OPERATORS_HOST_STEPS_H

#include "operators/kind.h"
#include "transport/shm/segment.h"
#include "transport/wait.h"

#include <string.h>

typedef struct gc_slot {
    _Atomic uint64_t step;
    _Atomic uint64_t digest;
    _Alignas(16) char payload[];
} gc_slot;

enum {
    GC_SLOT_PAYLOAD = GC_SLOT_SIZE - sizeof(gc_slot)
};

typedef struct gc_host {
    gc_segment *segment;
    gc_wait_policy *wait_policy;
    uint64_t step;       /* The last that this rank has published. */
    uint64_t reached;    /* Every rank is known to have published this one. */
    bool swapped;        /* Each rank holds the pair buffers that began as its peers'. */
    const void **inputs; /* Room for a pointer to each rank's. */
    void *scratch;
    size_t scratch_size;
    gc_latency_estimate latency;
    size_t cache_share;
} gc_host;

gc_status gc_host_init(gc_host *host, gc_segment *segment, gc_wait_policy *policy);
void gc_host_release(gc_host *host);

/* Makes `scratch` large enough to fold every rank's input. */
gc_status gc_host_prepare_fold(gc_host *host, const gc_reducer *reducer);

gc_status gc_host_await_slowly(gc_host *host, int peer, uint64_t step, const uint64_t *digest);
gc_status gc_host_await_room(gc_host *host);

/* Gets ownership of a cache line early, so that a later store to it does not stall. */
static inline void gc_prefetch_for_write(const void *line)
{
#if defined(__x86_64__)
    __asm__("prefetchw %0" : : "m"(*(const char *)line)); /* Compilers need a flag to emit it. */
#else
    __builtin_prefetch(line, 1);
#endif
}

static inline gc_slot *gc_host_slot(const gc_host *host, int rank, uint64_t step)
{
    return (gc_slot *)(gc_segment_region(host->segment, rank) +
                       step % GC_SLOT_COUNT * GC_SLOT_SIZE);
}

static inline gc_latency_target *gc_host_latency_target(const gc_host *host, int rank)
{
    return (gc_latency_target *)(gc_segment_region(host->segment, rank) + GC_LATENCY_TARGET_OFFSET);
}

/* Where `rank` puts its payload of `step`, in which no rank's exceeds `size`. */
static inline char *gc_host_payload(const gc_host *host, int rank, uint64_t step, size_t size)
{
    if (size <= GC_SLOT_PAYLOAD)
        return gc_host_slot(host, rank, step)->payload;
    return gc_segment_region(host->segment, rank) + GC_BUFFERS_OFFSET +
           step % GC_SLOT_COUNT * GC_BUFFER_SIZE;
}

/* The one that this rank holds for `peer`: to fill before gc_host_swap(), and to read after it. */
static inline char *gc_host_pair_buffer(const gc_host *host, int peer)
{
    const gc_segment *segment = host->segment;
    size_t row = host->swapped ? peer : segment->index,
           column = host->swapped ? segment->index : peer;
    return segment->pair_buffers + (row * segment->count + column) * segment->pair_buffer_size;
}

/* Waits until the next step's slot and buffer are free. */
static inline gc_status gc_host_acquire(gc_host *host)
{
    return host->step + 1 < host->reached + GC_SLOT_COUNT ? GC_OK : gc_host_await_room(host);
}

static inline char *gc_host_next_payload(const gc_host *host, size_t size)
{
    return gc_host_payload(host, host->segment->index, host->step + 1, size);
}

static inline void gc_host_publish(gc_host *host, const gc_call *call)
{
    gc_slot *slot = gc_host_slot(host, call->rank, ++host->step);
    atomic_store_explicit(&slot->digest, call->digest, memory_order_relaxed);
    atomic_store_explicit(&slot->step, host->step, memory_order_release);
    gc_segment_announce(host->segment);
    gc_prefetch_for_write(gc_host_slot(host, call->rank, host->step + 2));
}

/* Waits until `peer` has published the current step of this same call. */
static inline gc_status gc_host_await(gc_host *host, const gc_call *call, int peer)
{
    const gc_slot *slot = gc_host_slot(host, peer, host->step);
    if (atomic_load_explicit(&slot->step, memory_order_acquire) == host->step &&
        atomic_load_explicit(&slot->digest, memory_order_relaxed) == call->digest)
        return GC_OK;
    return gc_host_await_slowly(host, peer, host->step, &call->digest);
}

/* Publishes, then waits for every rank to. */
gc_status gc_host_synchronise(gc_host *host, const gc_call *call);

/* Acquires a step, synchronises, and swaps every pair's buffers. */
gc_status gc_host_swap(gc_host *host, const gc_call *call);

/* Points `inputs` at the pair buffers, and at this rank's `own` elements. */
void gc_host_set_pair_inputs(gc_host *host, const gc_call *call, const void *own);

/*
 * Whether the result is too large to be in a cache afterwards, and so is written past them. One
 * that replaces its own input is in the cache already.
 */
static inline bool gc_host_streams(const gc_host *host, const gc_call *call)
{
    if (gc_call_bytes(call) < host->cache_share)
        return false;
    if (call->kind == GC_REDUCE_SCATTER)
        return call->recv !=
               call->send + gc_call_block(call, &call->send_blocks, call->rank).offset;
    return call->recv != call->send || !gc_kind_reduces(call->kind);
}

static inline void gc_host_copy_out(const gc_host *host, const gc_call *call, size_t offset,
                                    const void *from, size_t size)
{
    if (gc_host_streams(host, call))
        gc_copy_streaming(call->recv + offset, from, size);
    else
        memcpy(call->recv + offset, from, size);
}

/* Elements in `size` bytes, without a division in the common case. */
static inline size_t gc_host_count(const gc_call *call, size_t size)
{
    return size == gc_call_bytes(call) ? call->count : size / call->element_size;
}

gc_status gc_host_fold_streaming(gc_host *host, const gc_call *call, gc_span out, void *copy);

/* Folds `inputs` into a part of the call's result and, unless it is NULL, into `copy`. */
static inline gc_status gc_host_fold(gc_host *host, const gc_call *call, gc_span out, void *copy)
{
    if (gc_host_streams(host, call) && out.size <= host->segment->pair_buffer_size)
        return gc_host_fold_streaming(host, call, out, copy);
    return gc_reducer_fold(&call->reducer, host->inputs, call->size, call->recv + out.offset, copy,
                           gc_host_count(call, out.size), host->scratch);
}

/* The bytes of whole elements that fit `room`; at least one's. */
static inline size_t gc_host_fit(const gc_call *call, size_t room)
{
    if (gc_call_bytes(call) <= room)
        return gc_call_bytes(call);
    return call->element_size > room ? call->element_size : room - room % call->element_size;
}

#endif
