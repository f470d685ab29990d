#include "ml/kvstore/replica/stream.h"

#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>

enum {
    CACHE_LINE = 64,
    BURST = 256
};

/* Streaming stores spare reading the lines that they overwrite. `to` is aligned. */
static inline void stream_burst(const char *from, char *to)
{
    /* Loads go ahead of the stores that they could stall on, and the stores keep their order. */
    __m128i burst[BURST / sizeof(__m128i)];
#pragma GCC unroll 16
    for (size_t i = 0; i < BURST / sizeof *burst; i++)
        burst[i] = _mm_loadu_si128((const __m128i *)from + i);
#pragma GCC unroll 16
    for (size_t i = 0; i < BURST / sizeof *burst; i++) {
        _mm_stream_si128((__m128i *)to + i, burst[i]);
        atomic_signal_fence(memory_order_seq_cst);
    }
}

static size_t before_line(const char *place)
{
    return -(uintptr_t)place % CACHE_LINE;
}

/* Copies what lies before and after `streamed` bytes of whole lines. */
static void copy_ends(const char *from, char *to, size_t size, size_t streamed)
{
    size_t head = streamed ? before_line(to) : 0;
    memcpy(to, from, head);
    memcpy(to + head + streamed, from + head + streamed, size - head - streamed);
}

void gc_kv_stream_out(const char *from, char *first, char *second, size_t size, const char *next,
                      size_t next_size)
{
    size_t heads[] = {before_line(first), before_line(second)};
    size_t skipped = heads[0] > heads[1] ? heads[0] : heads[1];
    size_t streamed = size > skipped ? (size - skipped) / BURST * BURST : 0;
    for (size_t at = 0; at < streamed; at += BURST) {
        for (size_t line = at; line < at + BURST && line < next_size; line += CACHE_LINE)
            __builtin_prefetch(next + line, 0, 2);
        stream_burst(from + heads[0] + at, first + heads[0] + at);
        if (second)
            stream_burst(from + heads[1] + at, second + heads[1] + at);
    }
    _mm_sfence();
    copy_ends(from, first, size, streamed);
    if (second)
        copy_ends(from, second, size, streamed);
}
#else
void gc_kv_stream_out(const char *from, char *first, char *second, size_t size, const char *next,
                      size_t next_size)
{
    (void)next, (void)next_size;
    memcpy(first, from, size);
    if (second)
        memcpy(second, from, size);
}
#endif
