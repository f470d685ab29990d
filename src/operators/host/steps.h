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

#include "base/error.h"
#include "operators/kind.h"
#include "transport/shm/heap.h"
#include "transport/shm/segment.h"
#include "transport/wait.h"

#include <string.h>

typedef struct gc_slot {
    _Atomic uint64_t step;
    _Atomic uint64_t digest;
    _Alignas(16) char payload[];
} gc_slot;

enum {
    GC_SLOT_PAYLOAD = GC_SLOT_SIZE - sizeof(gc_slot),
    GC_FIRST_LINE = GC_CACHE_LINE - sizeof(gc_slot), /* Of a payload, beside the step's number. */
    GC_FEW_LINES = 4 * GC_CACHE_LINE /* Up to here, a slot is faster than a pair buffer. */
};

typedef struct gc_scratch {
    char *bytes;
    size_t size;
} gc_scratch;

/* What the algorithms need of the epoch's transports. One schedule runs at a time. */
typedef struct gc_host_ops {
    /* Borrows `call`. `build` describes a single part, or is NULL for the call's algorithm. */
    gc_status (*start)(void *context, const gc_call *call, gc_build_fn *build);
    /* Moves it on without waiting. */
    gc_status (*progress)(void *context, bool *moved);
    gc_status (*finish)(void *context);
    /* Pass a heap's descriptor. The receiver owns its copy. */
    gc_status (*send_heap)(void *context, int rank, int memory);
    gc_status (*receive_heap)(void *context, int rank, int *memory);
} gc_host_ops;

/* A rank's state among those of its host, which go by their index there. */
typedef struct gc_host {
    gc_segment *segment; /* Unmapped if the rank is alone. */
    gc_wait_policy *wait_policy;
    uint64_t step;       /* The last that this rank has published. */
    uint64_t reached;    /* Every rank is known to have published this one. */
    bool swapped;        /* Each rank holds the pair buffers that began as its peers'. */
    const void **inputs; /* Room for a pointer to each rank's. */
    gc_scratch fold_scratch, stage_scratch;
    gc_latency_estimate latency;

    const int *ranks; /* In the group. */
    const gc_host_ops *ops;
    void *context;
    bool has_schedule;   /* One is under way, so waits keep it moving. */
    gc_layout of_hosts;  /* With one rank on each. Empty until a staged call. */
    gc_heap_view *heaps; /* By index. NULL until a peer's is needed. */
    bool has_sent_heap;
} gc_host;

/* It borrows everything. */
gc_status gc_host_init(gc_host *host, gc_segment *segment, const int *ranks, gc_wait_policy *policy,
                       const gc_host_ops *ops, void *context);
void gc_host_release(gc_host *host);

/* What it held is lost if it grows. */
gc_status gc_scratch_reserve(gc_scratch *scratch, size_t size);

/* Makes `fold_scratch` large enough to fold every rank's input. */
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
    return (gc_slot *)(gc_segment_slots(host->segment, rank) + step % GC_SLOT_COUNT * GC_SLOT_SIZE);
}

static inline gc_latency_target *gc_host_latency_target(const gc_host *host, int rank)
{
    return (gc_latency_target *)(gc_segment_slots(host->segment, rank) + GC_LATENCY_TARGET_OFFSET);
}

static inline char *gc_host_buffer(const gc_host *host, int rank, uint64_t step)
{
    return gc_segment_buffers(host->segment, rank) +
           step % GC_SLOT_COUNT * host->segment->buffer_size;
}

/* Where `rank` puts its payload of `step`, in which no rank's exceeds `size`. */
static inline char *gc_host_payload(const gc_host *host, int rank, uint64_t step, size_t size)
{
    return size <= GC_SLOT_PAYLOAD ? gc_host_slot(host, rank, step)->payload
                                   : gc_host_buffer(host, rank, step);
}

/* The one that this rank holds for `peer`: to fill before gc_host_swap(), and to read after it. */
static inline char *gc_host_pair_buffer(const gc_host *host, int peer)
{
    const gc_segment *segment = host->segment;
    return host->swapped ? gc_segment_pair_buffer(segment, peer, segment->index)
                         : gc_segment_pair_buffer(segment, segment->index, peer);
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

/* The first line goes last, or a waiting reader would take it away between the two stores to it. */
static inline gc_status gc_host_fill(gc_host *host, const char *bytes, size_t size, size_t most)
{
    GC_TRY(gc_host_acquire(host));
    char *payload = gc_host_next_payload(host, most);
    if (size > GC_FIRST_LINE && most <= GC_SLOT_PAYLOAD) {
        gc_copy(payload + GC_FIRST_LINE, bytes + GC_FIRST_LINE, size - GC_FIRST_LINE);
        size = GC_FIRST_LINE;
    }
    gc_copy(payload, bytes, size);
    return GC_OK;
}

/* Whether `size` bytes that flow one way, to `reader` among others, should go through memory. */
static inline bool gc_host_streams_to(gc_host *host, int reader, size_t size)
{
    return size >= (4 << 10) && !host->wait_policy->crowded &&
           gc_reader_is_far(&host->latency, gc_host_latency_target(host, reader));
}

static inline void gc_host_write_one_way(gc_host *host, int reader, void *to, const void *from,
                                         size_t size)
{
    if (gc_host_streams_to(host, reader, size))
        gc_copy_streaming(to, from, size);
    else
        gc_copy(to, from, size);
}

/* Lets a writer measure how far away this rank is. */
static inline void gc_host_touch_latency_target(const gc_host *host)
{
    atomic_store_explicit(&gc_host_latency_target(host, host->segment->index)->counter, host->step,
                          memory_order_relaxed);
}

/* Where data flows one way, several chunks let the reader start while the writer goes on. */
static inline size_t gc_host_pipelined_room(const gc_host *host, size_t bytes)
{
    size_t room = 8 << 10;
    while (room < host->segment->buffer_size && room * GC_SLOT_COUNT < bytes)
        room *= 2;
    return gc_least(room, host->segment->buffer_size);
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

gc_status gc_host_await_all(gc_host *host, const gc_call *call);

static inline gc_status gc_host_synchronise(gc_host *host, const gc_call *call)
{
    gc_host_publish(host, call);
    return gc_host_await_all(host, call);
}

/* Acquires a step, synchronises, and swaps every pair's buffers. */
gc_status gc_host_swap(gc_host *host, const gc_call *call);

/* Points `inputs` at the pair buffers, and at this rank's `own` elements. */
void gc_host_set_pair_inputs(gc_host *host, const gc_call *call, const void *own);

/* For a step in which `peer` sends `incoming` bytes. Swapping saves nothing where little comes
 * back. */
static inline void gc_host_fill_pair(gc_host *host, int peer, const void *from, size_t size,
                                     size_t incoming)
{
    if (incoming < size / 2) {
        gc_host_write_one_way(host, peer, gc_host_pair_buffer(host, peer), from, size);
        return;
    }
    gc_copy(gc_host_pair_buffer(host, peer), from, size);
    if (size < incoming / 2)
        gc_host_touch_latency_target(host);
}

static inline void gc_call_copy_out(const gc_call *call, size_t offset, const void *from,
                                    size_t size)
{
    if (from == call->recv + offset)
        return;
    if (call->streams)
        gc_copy_streaming(call->recv + offset, from, size);
    else
        gc_copy(call->recv + offset, from, size);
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
    if (call->outer)
        return gc_reducer_fold_partial(&call->reducer, host->inputs, call->size,
                                       call->recv + gc_call_widened(call, out.offset),
                                       gc_host_count(call, out.size), host->fold_scratch.bytes);
    if (call->streams && out.size <= host->segment->pair_buffer_size)
        return gc_host_fold_streaming(host, call, out, copy);
    return gc_reducer_fold(&call->reducer, host->inputs, call->size, call->recv + out.offset, copy,
                           gc_host_count(call, out.size), host->fold_scratch.bytes);
}

/* The bytes of whole elements that fit `room`; at least one's. */
static inline size_t gc_host_fit(const gc_call *call, size_t room)
{
    if (gc_call_bytes(call) <= room)
        return gc_call_bytes(call);
    return call->element_size > room ? call->element_size : room - room % call->element_size;
}

#endif
