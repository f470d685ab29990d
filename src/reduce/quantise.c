/* Scales are doubles, in which none overflows or underflows. Compilers vectorise these loops. */
#include "reduce/quantise.h"

#include <string.h>

enum {
    STEPS = 126, /* From zero to the largest magnitude. */
    FRACTIONS = 1 << 16,
    CODE_INFINITY = 127, /* With its sign. */
    CODE_NAN = -128,
    INFINITY_BITS = 0x7f800000
};

/* As bits, which order as the magnitudes do, with NaN above infinity. */
static int32_t largest_magnitude(const float *values)
{
    int32_t largest = 0;
    for (int i = 0; i < GC_QUANTISED_BLOCK; i++) {
        int32_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        bits &= INT32_MAX;
        largest = bits > largest ? bits : largest;
    }
    return largest;
}

/* Rounds each value to 24 bits: 8 for the code, and 16 for the remainder. */
static void quantise_finite(const float *restrict values, int32_t largest_bits,
                            gc_quantised *restrict block, gc_remainder *restrict remainder)
{
    const double rounder = 0x1.8p52; /* A sum with it has no bits below the point. */
    float largest;
    memcpy(&largest, &largest_bits, sizeof largest);
    double scale = largest_bits ? (double)STEPS * FRACTIONS / largest : 0;
    block->largest = remainder->largest = largest;
    for (int i = 0; i < GC_QUANTISED_BLOCK; i++) {
        int32_t fine = (int32_t)(values[i] * scale + rounder - rounder);
        int32_t code = (fine + FRACTIONS / 2) >> 16;
        block->codes[i] = (int8_t)code;
        remainder->fractions[i] = (int16_t)(fine - code * FRACTIONS);
    }
}

void gc_quantise(const float *values, gc_quantised *block, gc_remainder *remainder)
{
    int32_t largest = largest_magnitude(values);
    if (largest < INFINITY_BITS) {
        quantise_finite(values, largest, block, remainder);
        return;
    }
    float finite[GC_QUANTISED_BLOCK];
    for (int i = 0; i < GC_QUANTISED_BLOCK; i++)
        finite[i] = isfinite(values[i]) ? values[i] : 0;
    quantise_finite(finite, largest_magnitude(finite), block, remainder);
    block->largest = -block->largest;
    for (int i = 0; i < GC_QUANTISED_BLOCK; i++) {
        if (isnan(values[i]))
            block->codes[i] = CODE_NAN;
        else if (isinf(values[i]))
            block->codes[i] = values[i] > 0 ? CODE_INFINITY : -CODE_INFINITY;
    }
}

void gc_dequantise(const gc_quantised *restrict block, int divisor, float *restrict values)
{
    double step = fabsf(block->largest) / ((double)STEPS * divisor);
    for (int i = 0; i < GC_QUANTISED_BLOCK; i++)
        values[i] = (float)(block->codes[i] * step);
    if (gc_quantised_is_finite(block))
        return;
    for (int i = 0; i < GC_QUANTISED_BLOCK; i++) {
        if (block->codes[i] == CODE_NAN)
            values[i] = NAN;
        else if (block->codes[i] == CODE_INFINITY || block->codes[i] == -CODE_INFINITY)
            values[i] = block->codes[i] > 0 ? INFINITY : -INFINITY;
    }
}

void gc_remainder_expand(const gc_remainder *restrict remainder, float *restrict values)
{
    double fraction = remainder->largest / ((double)STEPS * FRACTIONS);
    for (int i = 0; i < GC_QUANTISED_BLOCK; i++)
        values[i] = (float)(remainder->fractions[i] * fraction);
}
