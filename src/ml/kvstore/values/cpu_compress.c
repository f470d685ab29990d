/* Compression on the CPU, in loops without branches that the compiler vectorises. */
#include "ml/kvstore/values/compress.h"

#include <endian.h>
#include <string.h>

enum {
    BLOCK = 1024 /* Elements; a whole number of words. */
};

/* These two give each element's code a byte of its own. */
static void quantise_1(float threshold, size_t count, const float *restrict gradient,
                       float *restrict residual, uint8_t *restrict codes)
{
    for (size_t i = 0; i < count; i++) {
        float sum = residual[i] + gradient[i];
        codes[i] = sum > threshold;
        residual[i] = sum - (sum > threshold ? 1.0f : -1.0f);
    }
}

static void quantise_2(float threshold, size_t count, const float *restrict gradient,
                       float *restrict residual, uint8_t *restrict codes)
{
    for (size_t i = 0; i < count; i++) {
        float sum = residual[i] + gradient[i];
        int high = sum >= threshold, low = sum <= -threshold;
        codes[i] = 3 * high + 2 * low;
        residual[i] = sum - (high ? threshold : 0.0f) + (low ? threshold : 0.0f);
    }
}

/* One multiplication moves the codes of 8 or 4 bytes into the product's top byte. */
static void pack(int bits, size_t bytes, const uint8_t *restrict loose, uint8_t *restrict packed)
{
    for (size_t i = 0; bits == 1 && i < bytes; i++) {
        uint64_t eight;
        memcpy(&eight, loose + 8 * i, sizeof eight);
        packed[i] = le64toh(eight) * 0x8040201008040201u >> 56;
    }
    for (size_t i = 0; bits == 2 && i < bytes; i++) {
        uint32_t four;
        memcpy(&four, loose + 4 * i, sizeof four);
        packed[i] = le32toh(four) * 0x40100401u >> 24;
    }
}

static gc_status compress(gc_session *session, gc_quantiser quantiser, size_t count,
                          const float *gradient, float *residual, uint8_t *codes)
{
    (void)session;
    for (size_t done = 0; done < count; done += BLOCK) {
        size_t size = count - done < BLOCK ? count - done : BLOCK;
        uint8_t loose[BLOCK];
        memset(loose + size, 0, BLOCK - size);
        (quantiser.bits == 1 ? quantise_1 : quantise_2)(quantiser.threshold, size, gradient + done,
                                                        residual + done, loose);
        pack(quantiser.bits, 4 * gc_quantiser_words(quantiser, size), loose,
             codes + done / 8 * quantiser.bits);
    }
    return GC_OK;
}

typedef int32_t lanes __attribute__((vector_size(16)));
typedef float reals __attribute__((vector_size(16)));

/* The values of elements 4 * quad to 4 * quad + 3. */
static inline reals decode(int bits, float threshold, const uint8_t *codes, size_t quad)
{
    if (bits == 1) {
        int32_t nibble = codes[quad / 2] >> (quad % 2 ? 0 : 4);
        lanes negative = (nibble & (lanes){8, 4, 2, 1}) == 0;
        return (reals)((lanes)(reals){1, 1, 1, 1} | (negative & INT32_MIN));
    }
    int32_t byte = codes[quad];
    lanes zero = (byte & (lanes){128, 32, 8, 2}) == 0;
    lanes negative = (byte & (lanes){64, 16, 4, 1}) == 0;
    lanes size = (lanes)(reals){threshold, threshold, threshold, threshold};
    return (reals)((size | (negative & INT32_MIN)) & ~zero);
}

static gc_status decompress(gc_session *session, gc_quantiser quantiser, size_t count,
                            const uint8_t *codes, bool add, float *out)
{
    (void)session;
    for (size_t quad = 0; quad < count / 4; quad++) {
        reals values = decode(quantiser.bits, quantiser.threshold, codes, quad), before;
        if (add) {
            memcpy(&before, out + 4 * quad, sizeof before);
            values += before;
        }
        memcpy(out + 4 * quad, &values, sizeof values);
    }
    for (size_t i = count - count % 4; i < count; i++) {
        float value = decode(quantiser.bits, quantiser.threshold, codes, i / 4)[i % 4];
        out[i] = add ? out[i] + value : value;
    }
    return GC_OK;
}

const gc_compress_ops gc_cpu_compress = {compress, decompress};
