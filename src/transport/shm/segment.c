#include "transport/shm/segment.h"

#include "base/error.h"

#include <sys/mman.h>

/* A budget is for one buffer or ring times the number of ranks. */
enum {
    BUFFER_BUDGET = 16 << 20,
    SMALLEST_BUFFER = 4 << 10,
    PAIR_BUFFER_BUDGET = 1 << 20,
    RING_BUDGET = 2 << 20,
    LARGEST_RING = 512 << 10,
    SMALLEST_RING = 4 << 10,
    /* A copy stalls if its two ends are at nearly the same place in their pages. */
    BUFFERS_SHIFT = 2048 + 10 * GC_CACHE_LINE
};

static size_t fit_budget(size_t largest, size_t smallest, size_t budget, int count)
{
    size_t size = largest;
    while (size > smallest && size * count > budget)
        size /= 2;
    return size;
}

size_t gc_segment_buffer_size(int count)
{
    return fit_budget(GC_LARGEST_BUFFER, SMALLEST_BUFFER, BUFFER_BUDGET, count);
}

size_t gc_segment_pair_buffer_size(int count)
{
    return fit_budget(GC_LARGEST_BUFFER, GC_CACHE_LINE, PAIR_BUFFER_BUDGET, count);
}

/* Where each part starts. */
typedef struct offsets {
    size_t pair_buffers, rings, slots, buffers;
} offsets;

static gc_segment measure(int count, offsets *at)
{
    gc_segment segment = {
        .count = count,
        .pair_buffer_size = gc_segment_pair_buffer_size(count),
        .buffer_size = gc_segment_buffer_size(count),
        .ring_capacity = fit_budget(LARGEST_RING, SMALLEST_RING, RING_BUDGET, count),
        .slots_stride = gc_whole_pages(GC_LATENCY_TARGET_OFFSET + sizeof(gc_latency_target)),
        .tile_side = count < GC_PAIR_TILE ? count : GC_PAIR_TILE,
        .tiles_across = (count - 1) / GC_PAIR_TILE + 1};
    segment.buffers_stride = gc_whole_pages(BUFFERS_SHIFT + GC_SLOT_COUNT * segment.buffer_size);
    size_t tiled = segment.tile_side * segment.tiles_across;
    at->pair_buffers = gc_whole_pages(sizeof(gc_segment_header) + count * sizeof(gc_doorbell));
    at->rings = at->pair_buffers + tiled * tiled * segment.pair_buffer_size;
    at->slots = gc_whole_pages(at->rings + gc_shm_ring_size(segment.ring_capacity) * count * count);
    at->buffers = at->slots + count * segment.slots_stride;
    segment.size = at->buffers + count * segment.buffers_stride;
    return segment;
}

size_t gc_segment_size(int count)
{
    return measure(count, &(offsets){0}).size;
}

static bool allow_writing(char *start, size_t size)
{
    return mprotect(start, size, PROT_READ | PROT_WRITE) == 0;
}

gc_status gc_segment_map(gc_segment *out, int fd, int count, int index)
{
    offsets at;
    gc_segment segment = measure(count, &at);
    char *base;
    GC_TRY(gc_shared_map(fd, segment.size, PROT_READ, &base));
    segment.index = index;
    segment.header = (gc_segment_header *)base;
    segment.pair_buffers = base + at.pair_buffers;
    segment.rings = base + at.rings;
    segment.slots = base + at.slots;
    segment.buffers = base + at.buffers + BUFFERS_SHIFT;
    if (!allow_writing(base, at.slots) ||
        !allow_writing(gc_segment_slots(&segment, index), segment.slots_stride) ||
        !allow_writing(gc_segment_buffers(&segment, index) - BUFFERS_SHIFT,
                       segment.buffers_stride)) {
        gc_status status = gc_fail_errno("cannot write to shared memory");
        gc_segment_unmap(&segment);
        return status;
    }
    *out = segment;
    return GC_OK;
}

void gc_segment_unmap(gc_segment *segment)
{
    if (segment->header)
        munmap(segment->header, segment->size);
    segment->header = NULL;
}

static char *ring_of(const gc_segment *segment, int owner, int other)
{
    return segment->rings +
           ((size_t)owner * segment->count + other) * gc_shm_ring_size(segment->ring_capacity);
}

gc_shm_address gc_segment_address(const gc_segment *segment, int index)
{
    return (gc_shm_address){ring_of(segment, segment->index, index),
                            ring_of(segment, index, segment->index), segment->ring_capacity,
                            gc_segment_doorbell(segment, index), NULL};
}

void gc_segment_sleep(gc_segment *segment, int peer, gc_time longest)
{
    gc_doorbell *own = gc_segment_doorbell(segment, segment->index);
    if (!segment->is_sleeper)
        atomic_fetch_add(&segment->header->sleepers, 1);
    segment->is_sleeper = true;
    if (gc_doorbell_arm(own, 1 + peer))
        gc_doorbell_sleep(own, 1 + peer, longest);
}

void gc_segment_end_sleep(gc_segment *segment)
{
    if (!segment->is_sleeper)
        return;
    segment->is_sleeper = false;
    gc_doorbell_disarm(gc_segment_doorbell(segment, segment->index));
    atomic_fetch_sub(&segment->header->sleepers, 1);
}

void gc_segment_wake_sleepers(const gc_segment *segment)
{
    for (int index = 0; index < segment->count; index++)
        if (gc_segment_doorbell(segment, index)->armed == 1 + segment->index)
            gc_doorbell_ring(gc_segment_doorbell(segment, index));
}
