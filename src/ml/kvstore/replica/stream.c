#include "ml/kvstore/replica/stream.h"

#include <stdint.h>
#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>

enum {
    CACHE_LINE = 64
};

/* Returns how many bytes it has copied. */
__attribute__((target("avx"))) static size_t stream_lines(const char *from, char *to, size_t size)
{
    size_t done = -(uintptr_t)to % CACHE_LINE;
    if (done > size)
        return 0;
    memcpy(to, from, done);
    for (; size - done >= CACHE_LINE; done += CACHE_LINE) {
        __builtin_prefetch((const void *)((uintptr_t)from + size + done), 0, 2);
        __m256i low = _mm256_loadu_si256((const __m256i *)(from + done));
        __m256i high = _mm256_loadu_si256((const __m256i *)(from + done) + 1);
        _mm256_stream_si256((__m256i *)(to + done), low);
        _mm256_stream_si256((__m256i *)(to + done) + 1, high);
    }
    _mm_sfence();
    return done;
}
#endif

void gc_kv_stream_out(const char *from, char *to, size_t size)
{
    size_t done = 0;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx"))
        done = stream_lines(from, to, size);
#endif
    memcpy(to + done, from + done, size - done);
}
