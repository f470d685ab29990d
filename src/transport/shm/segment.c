#include "transport/shm/segment.h"

#include "base/error.h"

#include <sys/mman.h>

enum {
    PAIR_BUFFER_BUDGET = 1 << 20,
    RING_BUDGET = 2 << 20,
    LARGEST_RING = 256 << 10,
    SMALLEST_RING = 4 << 10
};

size_t gc_segment_pair_buffer_size(int count)
{
    size_t size = GC_BUFFER_SIZE;
    while (size > GC_CACHE_LINE && size * count > PAIR_BUFFER_BUDGET)
        size /= 2;
    return size;
}

static size_t header_size(int count)
{
    return gc_whole_pages(sizeof(gc_segment_header) + count * sizeof(gc_doorbell));
}

static gc_segment measure(int count)
{
    gc_segment segment = {.count = count,
                          .pair_buffer_size = gc_segment_pair_buffer_size(count),
                          .ring_capacity = LARGEST_RING};
    while (segment.ring_capacity > SMALLEST_RING && segment.ring_capacity * count > RING_BUDGET)
        segment.ring_capacity /= 2;
    segment.region_size = gc_whole_pages(GC_REGION_SIZE);
    size_t pair_size = segment.pair_buffer_size + gc_shm_ring_size(segment.ring_capacity);
    segment.size =
        header_size(count) + gc_whole_pages(pair_size * count * count) + count * segment.region_size;
    return segment;
}

size_t gc_segment_size(int count)
{
    return measure(count).size;
}

gc_status gc_segment_map(gc_segment *out, int fd, int count, int index)
{
    gc_segment segment = measure(count);
    char *base;
    GC_TRY(gc_shared_map(fd, segment.size, PROT_READ, &base));
    segment.index = index;
    segment.header = (gc_segment_header *)base;
    segment.pair_buffers = base + header_size(count);
    segment.regions = base + segment.size - count * segment.region_size;
    if (mprotect(base, segment.regions - base, PROT_READ | PROT_WRITE) ||
        mprotect(gc_segment_region(&segment, index), segment.region_size, PROT_READ | PROT_WRITE)) {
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
    size_t count = segment->count;
    return segment->pair_buffers + count * count * segment->pair_buffer_size +
           (owner * count + other) * gc_shm_ring_size(segment->ring_capacity);
}

gc_shm_address gc_segment_address(const gc_segment *segment, int index)
{
    return (gc_shm_address){ring_of(segment, segment->index, index),
                            ring_of(segment, index, segment->index), segment->ring_capacity,
                            gc_segment_doorbell(segment, index)};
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
