/*
 * Gradient compression. A sender keeps a residual r for each element: r += g; emit q; r -= q.
 *
 *   1 bit:  q is +1 (code 1) if r > threshold, else -1 (code 0).
 *   2 bits: q is +threshold (code 11) if r >= threshold, -threshold (code 10) if r <= -threshold,
 *           else 0 (code 00).
 *
 * Codes fill bytes in memory order, most significant bit first. Zeros pad the last 4-byte word.
 */
#ifndef GC_ML_KVSTORE_VALUES_COMPRESS_H
#define GC_ML_KVSTORE_VALUES_COMPRESS_H

#include "ml/context/device.h"

#include <gc/ml/tensor.h>

typedef struct gc_quantiser {
    int32_t bits; /* 1 or 2; 0 for no compression. */
    float threshold;
} gc_quantiser;

static inline size_t gc_quantiser_words(gc_quantiser quantiser, size_t count)
{
    return (count * quantiser.bits + 31) / 32;
}

/* The compression part of the device interface; see context/device.h. */
typedef struct gc_compress_ops {
    gc_status (*compress)(gc_session *, gc_quantiser, size_t count, const float *gradient,
                          float *residual, uint8_t *codes);
    /* out = q, or out += q with `add`. */
    gc_status (*decompress)(gc_session *, gc_quantiser, size_t count, const uint8_t *codes,
                            bool add, float *out);
} gc_compress_ops;

extern const gc_compress_ops gc_cpu_compress;

/* The operands are on one device. `words` is uint32, and the others are float32. */
gc_status gc_kv_compress(gc_context *context, gc_quantiser quantiser, const gc_tensor *gradient,
                         gc_tensor *residual, gc_tensor *words);
gc_status gc_kv_decompress(gc_context *context, gc_quantiser quantiser, const gc_tensor *words,
                           bool add, gc_tensor *out);

#endif
