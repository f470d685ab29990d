/*
 * The memory that one epoch's ranks on one host share: doorbells, pair buffers and rings, which all
 * may write, then a region for each rank, which only it can. Here ranks go by their index on the
 * host.
 */
#ifndef GC_TRANSPORT_SHM_SEGMENT_H
#define GC_TRANSPORT_SHM_SEGMENT_H

#include "base/clock.h"
#include "transport/shm/copy.h"
#include "transport/shm/transport.h"

#include <stdatomic.h>

/* A region holds what the whole-host algorithms use. */
enum {
    GC_SLOT_COUNT = 16,
    GC_SLOT_SIZE = 2048 + 2 * GC_CACHE_LINE,
    GC_BUFFER_SIZE = 64 << 10, /* Each slot has one. */
    GC_LATENCY_TARGET_OFFSET = GC_SLOT_COUNT * GC_SLOT_SIZE,
    GC_BUFFERS_OFFSET = GC_LATENCY_TARGET_OFFSET + sizeof(gc_latency_target),
    GC_REGION_SIZE = GC_BUFFERS_OFFSET + GC_SLOT_COUNT * GC_BUFFER_SIZE
};

typedef struct gc_segment_header {
    /* Ranks in gc_segment_sleep(). Each arms its doorbell with 1 + the index that it waits for. */
    _Alignas(GC_CACHE_LINE) atomic_int sleepers;
    gc_doorbell doorbells[];
} gc_segment_header;

typedef struct gc_segment {
    gc_segment_header *header; /* The start of the mapping; NULL if there is none. */
    char *pair_buffers;        /* One for each ordered pair of ranks. */
    char *regions;
    size_t size, pair_buffer_size, region_size, ring_capacity;
    int count, index;
    bool is_sleeper;
} gc_segment;

size_t gc_segment_pair_buffer_size(int count);
size_t gc_segment_size(int count);
gc_status gc_segment_map(gc_segment *out, int fd, int count, int index);
void gc_segment_unmap(gc_segment *segment);

static inline char *gc_segment_region(const gc_segment *segment, int index)
{
    return segment->regions + index * segment->region_size;
}

static inline gc_doorbell *gc_segment_doorbell(const gc_segment *segment, int index)
{
    return &segment->header->doorbells[index];
}

/* This rank's rings with another. */
gc_shm_address gc_segment_address(const gc_segment *segment, int index);

/*
 * Sleeps until `peer` announces something. The first call only arms the doorbell, so that the
 * caller looks once more. gc_segment_end_sleep() ends the wait.
 */
void gc_segment_sleep(gc_segment *segment, int peer, gc_time longest);
void gc_segment_end_sleep(gc_segment *segment);

void gc_segment_wake_sleepers(const gc_segment *segment);

/*
 * Follows a store that a peer may be waiting for. There is no fence before the load, which would
 * double a small collective's time; a sleeper missed in those nanoseconds wakes by its time limit.
 */
static inline void gc_segment_announce(const gc_segment *segment)
{
    atomic_signal_fence(memory_order_seq_cst);
    if (atomic_load_explicit(&segment->header->sleepers, memory_order_relaxed))
        gc_segment_wake_sleepers(segment);
}

#endif
