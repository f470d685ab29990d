/*
 * The memory that one epoch's ranks on one host share: bells and pair buffers, which all may write,
 * then a region for each rank, which only it can. Here ranks go by their index on the host.
 */
#ifndef GC_TRANSPORT_SHM_SEGMENT_H
#define GC_TRANSPORT_SHM_SEGMENT_H

#include "base/clock.h"
#include "transport/shm/copy.h"

#include <stdatomic.h>

/* A region holds whole-host slots, a latency target and buffers, then a ring to each peer. */
enum {
    GC_SLOT_COUNT = 16,
    GC_SLOT_SIZE = 2048 + 2 * GC_CACHE_LINE,
    GC_BUFFER_SIZE = 64 << 10, /* Each slot has one. */
    GC_LATENCY_TARGET_OFFSET = GC_SLOT_COUNT * GC_SLOT_SIZE,
    GC_BUFFERS_OFFSET = GC_LATENCY_TARGET_OFFSET + sizeof(gc_latency_target),
    GC_RINGS_OFFSET = GC_BUFFERS_OFFSET + GC_SLOT_COUNT * GC_BUFFER_SIZE,
    GC_ANY_PEER = -2
};

typedef struct gc_bell {
    /* 0, or 1 + the index of the rank that the owner sleeps for, or 1 + GC_ANY_PEER. */
    _Alignas(GC_CACHE_LINE) atomic_int awaited;
} gc_bell;

typedef struct gc_belfry {
    _Alignas(GC_CACHE_LINE) atomic_int sleepers;
    gc_bell bells[];
} gc_belfry;

typedef struct gc_segment {
    gc_belfry *belfry;  /* The start of the mapping; NULL if there is none. */
    char *pair_buffers; /* One for each ordered pair of ranks. */
    char *regions;
    size_t size, pair_buffer_size, region_size, ring_size;
    int count, index;
    bool drowsy; /* This rank is counted among the sleepers. */
} gc_segment;

size_t gc_segment_pair_buffer_size(int count);
size_t gc_segment_size(int count);
gc_status gc_segment_map(gc_segment *out, int fd, int count, int index);
void gc_segment_unmap(gc_segment *segment);

static inline char *gc_segment_region(const gc_segment *segment, int index)
{
    return segment->regions + index * segment->region_size;
}

/*
 * Sleeps until `peer` announces something. The first call only sets the bell, so that the caller
 * looks once more. gc_segment_rise() ends the wait.
 */
void gc_segment_sleep(gc_segment *segment, int peer, gc_time longest);
void gc_segment_rise(gc_segment *segment);

/* Ends this rank's sleep, from any thread. */
void gc_segment_interrupt(const gc_segment *segment);

void gc_segment_wake_sleepers(const gc_segment *segment);

/*
 * Follows a store that a peer may be waiting for. There is no fence before the load, which would
 * double a small collective's time; a sleeper missed in those nanoseconds wakes by its time limit.
 */
static inline void gc_segment_announce(const gc_segment *segment)
{
    atomic_signal_fence(memory_order_seq_cst);
    if (atomic_load_explicit(&segment->belfry->sleepers, memory_order_relaxed))
        gc_segment_wake_sleepers(segment);
}

#endif
