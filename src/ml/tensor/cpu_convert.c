/* Conversion between element types on the CPU, a block at a time, through a wide type. */
#include "ml/tensor/halves.h"
#include "ml/tensor/ops.h"

#include <math.h>
#include <string.h>

enum {
    BLOCK = 256
};

#define LOAD(constant, type, value)                                                                \
    case constant:                                                                                 \
        for (size_t i = 0; i < count; i++) {                                                       \
            type x = ((const type *)from)[i];                                                      \
            block[i] = (value);                                                                    \
        }                                                                                          \
        break

#define STORE(constant, type, value)                                                               \
    case constant:                                                                                 \
        for (size_t i = 0; i < count; i++) {                                                       \
            double x = block[i];                                                                   \
            ((type *)to)[i] = (type)(value);                                                       \
        }                                                                                          \
        break

#define STORE_INTEGER(constant, type, lowest, highest)                                             \
    STORE(constant, type,                                                                          \
          isnan(x)                 ? 0                                                             \
          : x <= (double)(lowest)  ? (lowest)                                                      \
          : x >= (double)(highest) ? (highest)                                                     \
                                   : (type)x)

static void load(size_t count, gc_type from_type, const void *from, double *block)
{
    switch (from_type) {
        LOAD(GC_INT8, int8_t, x);
        LOAD(GC_UINT8, uint8_t, x);
        LOAD(GC_INT16, int16_t, x);
        LOAD(GC_UINT16, uint16_t, x);
        LOAD(GC_INT32, int32_t, x);
        LOAD(GC_UINT32, uint32_t, x);
        LOAD(GC_INT64, int64_t, (double)x);
        LOAD(GC_UINT64, uint64_t, (double)x);
        LOAD(GC_FLOAT16, uint16_t, widen(x, FLOAT16_FRACTION));
        LOAD(GC_BFLOAT16, uint16_t, widen(x, BFLOAT16_FRACTION));
        LOAD(GC_FLOAT32, float, x);
    default:
        memcpy(block, from, count * sizeof *block);
    }
}

static void store(size_t count, const double *block, gc_type to_type, void *to)
{
    switch (to_type) {
        STORE_INTEGER(GC_INT8, int8_t, INT8_MIN, INT8_MAX);
        STORE_INTEGER(GC_UINT8, uint8_t, 0, UINT8_MAX);
        STORE_INTEGER(GC_INT16, int16_t, INT16_MIN, INT16_MAX);
        STORE_INTEGER(GC_UINT16, uint16_t, 0, UINT16_MAX);
        STORE_INTEGER(GC_INT32, int32_t, INT32_MIN, INT32_MAX);
        STORE_INTEGER(GC_UINT32, uint32_t, 0, UINT32_MAX);
        STORE_INTEGER(GC_INT64, int64_t, INT64_MIN, INT64_MAX);
        STORE_INTEGER(GC_UINT64, uint64_t, 0, UINT64_MAX);
        STORE(GC_FLOAT16, uint16_t, narrow(x, FLOAT16_FRACTION));
        STORE(GC_BFLOAT16, uint16_t, narrow(x, BFLOAT16_FRACTION));
        STORE(GC_FLOAT32, float, x);
    default:
        memcpy(to, block, count * sizeof *block);
    }
}

static bool is_long(gc_type type)
{
    return type == GC_INT64 || type == GC_UINT64;
}

static gc_status convert(gc_session *session, size_t count, gc_type from_type, const void *from,
                         gc_type to_type, void *to)
{
    (void)session;
    /* Between the two 64-bit integer types, going through float64 would lose digits. */
    if (is_long(from_type) && is_long(to_type)) {
        uint64_t saturated = to_type == GC_INT64 ? INT64_MAX : 0;
        for (size_t i = 0; i < count; i++) {
            uint64_t value = ((const uint64_t *)from)[i];
            ((uint64_t *)to)[i] = value >> 63 ? saturated : value;
        }
        return GC_OK;
    }
    size_t from_size = gc_type_size(from_type), to_size = gc_type_size(to_type);
    for (size_t first = 0; first < count; first += BLOCK) {
        double block[BLOCK];
        size_t length = count - first < BLOCK ? count - first : BLOCK;
        load(length, from_type, (const char *)from + first * from_size, block);
        store(length, block, to_type, (char *)to + first * to_size);
    }
    return GC_OK;
}

const gc_convert_ops gc_cpu_convert = {.convert = convert};
