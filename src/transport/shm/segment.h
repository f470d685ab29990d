/*
 * The memory that one epoch's ranks on one host share: doorbells, pair buffers and rings, which all
 * may write, then each rank's slots and each rank's buffers, which only it can. Here ranks go by
 * their index on the host.
 *
 * A rank pays a page table for every 2 MiB that it touches. So what it reads of all the others
 * lies close together, or the tables would grow by the square of their number.
 */
#ifndef GC_TRANSPORT_SHM_SEGMENT_H
#define GC_TRANSPORT_SHM_SEGMENT_H

#include "base/clock.h"
#include "transport/shm/copy.h"
#include "transport/shm/transport.h"

#include <stdatomic.h>

/* What the whole-host algorithms use. */
enum {
    GC_SLOT_COUNT = 16,
    GC_SLOT_SIZE = 2048 + 2 * GC_CACHE_LINE,
    GC_LATENCY_TARGET_OFFSET = GC_SLOT_COUNT * GC_SLOT_SIZE,
    GC_LARGEST_BUFFER = 64 << 10, /* Each slot has a buffer. */
    GC_PAIR_TILE = 32             /* Pair buffers lie in squares of this many ranks a side. */
};

typedef struct gc_segment_header {
    /* Ranks in gc_segment_sleep(). Each arms its doorbell with 1 + the index that it waits for. */
    _Alignas(GC_CACHE_LINE) atomic_int sleepers;
    /* The step after which calls look for mapped buffers, or 0 until a rank has used one. */
    _Atomic uint64_t mapped_after;
    /* 1 + a rank that has taken back a mapped buffer which peers may be reading, or 0. */
    atomic_int withdrawn;
    gc_doorbell doorbells[];
} gc_segment_header;

typedef struct gc_segment {
    gc_segment_header *header; /* The start of the mapping; NULL if there is none. */
    char *pair_buffers, *rings, *slots, *buffers;
    size_t size, pair_buffer_size, buffer_size, ring_capacity;
    size_t slots_stride, buffers_stride; /* From one rank's to the next's. */
    size_t tile_side, tiles_across;
    int count, index;
    bool is_sleeper;
} gc_segment;

/* Both shrink as the ranks grow in number. */
size_t gc_segment_buffer_size(int count);
size_t gc_segment_pair_buffer_size(int count);
size_t gc_segment_size(int count);
gc_status gc_segment_map(gc_segment *out, int fd, int count, int index);
void gc_segment_unmap(gc_segment *segment);

/* A rank's slots, and then its latency target. */
static inline char *gc_segment_slots(const gc_segment *segment, int index)
{
    return segment->slots + index * segment->slots_stride;
}

static inline char *gc_segment_buffers(const gc_segment *segment, int index)
{
    return segment->buffers + index * segment->buffers_stride;
}

/* There is one for each ordered pair of ranks. */
static inline char *gc_segment_pair_buffer(const gc_segment *segment, size_t row, size_t column)
{
    size_t side = segment->tile_side;
    size_t tile = row / GC_PAIR_TILE * segment->tiles_across + column / GC_PAIR_TILE;
    size_t place = (tile * side + row % GC_PAIR_TILE) * side + column % GC_PAIR_TILE;
    return segment->pair_buffers + place * segment->pair_buffer_size;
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
