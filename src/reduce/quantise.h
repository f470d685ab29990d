/*
 * Blocks of floats as 8-bit codes with one scale. Every step is one IEEE operation, so all CPUs
 * give the same bits; call these between gc_float_mode_enter() and gc_float_mode_leave().
 */
#ifndef GC_REDUCE_QUANTISE_H
#define GC_REDUCE_QUANTISE_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    GC_QUANTISED_BLOCK = 256
};

/* What travels. Codes -126 to 126 span the finite values, and the other three are inf and NaN. */
typedef struct gc_quantised {
    float largest; /* The largest finite magnitude, negated if some value is not finite. */
    int8_t codes[GC_QUANTISED_BLOCK];
} gc_quantised;

/* What the codes left out, in 65,536ths of their step. */
typedef struct gc_remainder {
    float largest;
    int16_t fractions[GC_QUANTISED_BLOCK];
} gc_remainder;

static inline bool gc_quantised_is_finite(const gc_quantised *block)
{
    return !signbit(block->largest);
}

/* Each takes a whole block of `values`. */
void gc_quantise(const float *values, gc_quantised *block, gc_remainder *remainder);
void gc_dequantise(const gc_quantised *block, int divisor, float *values);
void gc_remainder_expand(const gc_remainder *remainder, float *values);

#endif
