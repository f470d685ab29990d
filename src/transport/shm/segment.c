#include "transport/shm/segment.h"

#include "base/error.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    PAIR_BUFFER_BUDGET = 1 << 20,
    RING_BUDGET = 2 << 20,
    LARGEST_RING = 256 << 10,
    SMALLEST_RING = 4 << 10
};

static size_t whole_pages(size_t size)
{
    size_t page = (size_t)getpagesize();
    return (size + page - 1) / page * page;
}

size_t gc_segment_pair_buffer_size(int count)
{
    size_t size = GC_BUFFER_SIZE;
    while (size > GC_CACHE_LINE && size * count > PAIR_BUFFER_BUDGET)
        size /= 2;
    return size;
}

static size_t belfry_size(int count)
{
    return whole_pages(sizeof(gc_belfry) + count * sizeof(gc_bell));
}

static gc_segment measure(int count)
{
    gc_segment segment = {.count = count,
                          .pair_buffer_size = gc_segment_pair_buffer_size(count),
                          .ring_size = LARGEST_RING};
    while (segment.ring_size > SMALLEST_RING && segment.ring_size * count > RING_BUDGET)
        segment.ring_size /= 2;
    segment.region_size =
        whole_pages(GC_RINGS_OFFSET + count * (2 * GC_CACHE_LINE + segment.ring_size));
    segment.size = belfry_size(count) + whole_pages(segment.pair_buffer_size * count * count) +
                   count * segment.region_size;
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
    segment.belfry = (gc_belfry *)base;
    segment.pair_buffers = base + belfry_size(count);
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
    if (segment->belfry)
        munmap(segment->belfry, segment->size);
    segment->belfry = NULL;
}

void gc_segment_sleep(gc_segment *segment, int peer, gc_time longest)
{
    atomic_int *bell = &segment->belfry->bells[segment->index].awaited;
    if (!segment->drowsy)
        atomic_fetch_add(&segment->belfry->sleepers, 1);
    segment->drowsy = true;
    if (atomic_exchange(bell, 1 + peer) != 1 + peer)
        return;
    struct timespec limit = gc_timespec(longest);
    syscall(SYS_futex, bell, FUTEX_WAIT, 1 + peer, &limit, NULL, 0);
}

void gc_segment_rise(gc_segment *segment)
{
    if (!segment->drowsy)
        return;
    segment->drowsy = false;
    atomic_store(&segment->belfry->bells[segment->index].awaited, 0);
    atomic_fetch_sub(&segment->belfry->sleepers, 1);
}

static void ring_bell(atomic_int *bell)
{
    if (atomic_exchange(bell, 0))
        syscall(SYS_futex, bell, FUTEX_WAKE, 1, NULL, NULL, 0);
}

void gc_segment_interrupt(const gc_segment *segment)
{
    ring_bell(&segment->belfry->bells[segment->index].awaited);
}

void gc_segment_wake_sleepers(const gc_segment *segment)
{
    for (int index = 0; index < segment->count; index++) {
        atomic_int *bell = &segment->belfry->bells[index].awaited;
        int awaited = atomic_load(bell) - 1;
        if (index != segment->index && (awaited == segment->index || awaited == GC_ANY_PEER))
            ring_bell(bell);
    }
}
