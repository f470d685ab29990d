/* Copying with ordinary or non-temporal stores, and measuring which is faster. */
#ifndef GC_TRANSPORT_SHM_COPY_H
#define GC_TRANSPORT_SHM_COPY_H

#include "base/clock.h"
#include "transport/shm/memory.h"

#include <stdatomic.h>
#include <string.h>

enum {
    GC_LEAST_CACHE_SHARE = 4 << 20
};

void gc_copy_long(void *to, const void *from, size_t size);

/*
 * As memcpy(). Above 2 KiB glibc may use `rep movsb`, which on a Zen 3 is 16 times slower if `to`
 * is a few bytes further into its page than `from`, as for two buffers from malloc() it often is.
 */
static inline void gc_copy(void *to, const void *from, size_t size)
{
    if (size <= 2048)
        memcpy(to, from, size);
    else
        gc_copy_long(to, from, size);
}

/* As memcpy(), but it neither reads `to` nor leaves it in a cache. */
void gc_copy_streaming(void *to, const void *from, size_t size);

/* The size from which a result no longer fits the last cache level, if `ranks` each write one. */
size_t gc_cache_share(int ranks);

/* Two cache lines in a rank's shared memory, whose loads a writer times. */
typedef struct gc_latency_target {
    _Alignas(GC_CACHE_LINE) _Atomic uint64_t counter; /* Changes while the rank is reading. */
    char gap[8 * GC_CACHE_LINE];                      /* Beyond the prefetchers' reach. */
    _Atomic uint64_t uncached; /* Read from memory. On the same page, for a fair comparison. */
} gc_latency_target;

/*
 * Between cores that share no cache, a line moves about as slowly as it comes from memory, so their
 * data is better streamed there. A virtual machine hides where its cores are, and moves them, so a
 * writer keeps timing both. A zeroed one is ready.
 */
typedef struct gc_latency_estimate {
    bool far;
    unsigned uses, samples;
    gc_time from_memory, from_reader; /* The least of the samples so far: traffic slows both. */
    uint64_t last_counter;
} gc_latency_estimate;

/* Whether to stream the next chunk for the rank that owns `target`. */
bool gc_reader_is_far(gc_latency_estimate *estimate, const gc_latency_target *target);

#endif
