#include "transport/shm/copy.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>

enum {
    BURST = 16,
    USES_PER_SAMPLE = 19,
    SAMPLES_PER_DECISION = 6
};

static size_t cache_size;

/* Not sysconf(), which on some processors adds up caches that no two cores share. */
static void read_cache_size(void)
{
    char kibibytes[32];
    FILE *file = fopen("/sys/devices/system/cpu/cpu0/cache/index3/size", "re");
    if (!file)
        return;
    if (fgets(kibibytes, sizeof kibibytes, file))
        cache_size = strtoul(kibibytes, NULL, 10) << 10;
    fclose(file);
}

size_t gc_cache_share(int ranks)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_cache_size);
    return cache_size / ranks > GC_LEAST_CACHE_SHARE ? cache_size / ranks : GC_LEAST_CACHE_SHARE;
}

__attribute__((target("avx2"))) static void copy_avx2(char *out, const char *in, size_t size)
{
    size_t done = -(uintptr_t)out % GC_CACHE_LINE;
    memcpy(out, in, GC_CACHE_LINE);
    for (; size - done >= sizeof(__m256i[8]); done += sizeof(__m256i[8])) {
        __m256i burst[8];
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++)
            burst[i] = _mm256_loadu_si256((const __m256i *)(in + done) + i);
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++)
            _mm256_store_si256((__m256i *)(out + done) + i, burst[i]);
    }
    memcpy(out + done, in + done, size - done);
}

void gc_copy_long(void *to, const void *from, size_t size)
{
    if (__builtin_cpu_supports("avx2"))
        copy_avx2(to, from, size);
    else
        memcpy(to, from, size);
}

void gc_copy_streaming(void *to, const void *from, size_t size)
{
    char *out = to;
    const char *in = from;
    size_t done = -(uintptr_t)out % GC_CACHE_LINE;
    if (done > size)
        done = size;
    memcpy(out, in, done);
    for (; size - done >= sizeof(__m128i[BURST]); done += sizeof(__m128i[BURST])) {
        /* All loads first: one that follows a store to its offset in another page would stall. */
        __m128i burst[BURST];
#pragma GCC unroll 16
        for (int i = 0; i < BURST; i++)
            burst[i] = _mm_loadu_si128((const __m128i *)(in + done) + i);
#pragma GCC unroll 16
        for (int i = 0; i < BURST; i++) {
            _mm_stream_si128((__m128i *)(out + done) + i, burst[i]);
            atomic_signal_fence(memory_order_seq_cst); /* Reordered, they would not fill lines. */
        }
    }
    memcpy(out + done, in + done, size - done);
    _mm_sfence(); /* A later release would not order these stores. */
}

static gc_time time_load(const _Atomic uint64_t *word, uint64_t *value)
{
    gc_time start = gc_monotonic();
    _mm_lfence(); /* Or the load could start before the clock is read. */
    *value = atomic_load_explicit(word, memory_order_relaxed);
    return gc_monotonic() - start;
}

static void sample(gc_latency_estimate *estimate, const gc_latency_target *target)
{
    uint64_t counter;
    _mm_clflush((const void *)&target->uncached);
    _mm_mfence();
    gc_time from_memory = time_load(&target->uncached, &counter);
    gc_time from_reader = time_load(&target->counter, &counter);
    if (counter == estimate->last_counter)
        return; /* Unchanged, so it came from this core's own cache. */
    estimate->last_counter = counter;
    if (estimate->samples == 0 || from_memory < estimate->from_memory)
        estimate->from_memory = from_memory;
    if (estimate->samples == 0 || from_reader < estimate->from_reader)
        estimate->from_reader = from_reader;
    estimate->samples = (estimate->samples + 1) % SAMPLES_PER_DECISION;
    /* On a Zen 4 the ratio is about 0.3 within a die, and 0.9 between dies. */
    if (estimate->samples == 0)
        estimate->far = 10 * estimate->from_reader > 8 * estimate->from_memory;
}

bool gc_reader_is_far(gc_latency_estimate *estimate, const gc_latency_target *target)
{
    if (++estimate->uses % USES_PER_SAMPLE == 0)
        sample(estimate, target);
    return estimate->far;
}
#else
/* With no streaming stores, forming a result in a pair buffer would only add a copy. */
size_t gc_cache_share(int ranks)
{
    (void)ranks;
    return SIZE_MAX;
}

void gc_copy_long(void *to, const void *from, size_t size)
{
    memcpy(to, from, size);
}

void gc_copy_streaming(void *to, const void *from, size_t size)
{
    memcpy(to, from, size);
}

bool gc_reader_is_far(gc_latency_estimate *estimate, const gc_latency_target *target)
{
    (void)estimate, (void)target;
    return false;
}
#endif
