/* The kernels that are not compiled for each `real`: conversion, moving rows, and compression. */
#include "ml/cuda/launch.cuh"
#include "ml/cuda/parts.h"
#include "ml/tensor/halves.h"

static __device__ double load_as_double(gc_type type, const void *from, size_t i)
{
    switch (type) {
    case GC_INT8:
        return ((const int8_t *)from)[i];
    case GC_UINT8:
        return ((const uint8_t *)from)[i];
    case GC_INT16:
        return ((const int16_t *)from)[i];
    case GC_UINT16:
        return ((const uint16_t *)from)[i];
    case GC_INT32:
        return ((const int32_t *)from)[i];
    case GC_UINT32:
        return ((const uint32_t *)from)[i];
    case GC_INT64:
        return (double)((const int64_t *)from)[i];
    case GC_UINT64:
        return (double)((const uint64_t *)from)[i];
    case GC_FLOAT16:
        return widen(((const uint16_t *)from)[i], FLOAT16_FRACTION);
    case GC_BFLOAT16:
        return widen(((const uint16_t *)from)[i], BFLOAT16_FRACTION);
    case GC_FLOAT32:
        return ((const float *)from)[i];
    default:
        return ((const double *)from)[i];
    }
}

template <typename T> static __device__ void put(T value, void *to, size_t i)
{
    ((T *)to)[i] = value;
}

template <typename T> static __device__ T saturate(double x, T lowest, T highest)
{
    return x != x ? 0 : x <= (double)lowest ? lowest : x >= (double)highest ? highest : (T)x;
}

static __device__ void store_double(double x, gc_type type, void *to, size_t i)
{
    switch (type) {
    case GC_INT8:
        return put(saturate<int8_t>(x, INT8_MIN, INT8_MAX), to, i);
    case GC_UINT8:
        return put(saturate<uint8_t>(x, 0, UINT8_MAX), to, i);
    case GC_INT16:
        return put(saturate<int16_t>(x, INT16_MIN, INT16_MAX), to, i);
    case GC_UINT16:
        return put(saturate<uint16_t>(x, 0, UINT16_MAX), to, i);
    case GC_INT32:
        return put(saturate<int32_t>(x, INT32_MIN, INT32_MAX), to, i);
    case GC_UINT32:
        return put(saturate<uint32_t>(x, 0, UINT32_MAX), to, i);
    case GC_INT64:
        return put(saturate<int64_t>(x, INT64_MIN, INT64_MAX), to, i);
    case GC_UINT64:
        return put(saturate<uint64_t>(x, 0, UINT64_MAX), to, i);
    case GC_FLOAT16:
        return put(narrow(x, FLOAT16_FRACTION), to, i);
    case GC_BFLOAT16:
        return put(narrow(x, BFLOAT16_FRACTION), to, i);
    case GC_FLOAT32:
        return put((float)x, to, i);
    default:
        return put(x, to, i);
    }
}

static gc_status convert(gc_session *session, size_t count, gc_type from_type, const void *from,
                         gc_type to_type, void *to)
{
    /* Between the two 64-bit integer types, going through float64 would lose digits. */
    if ((from_type == GC_INT64 && to_type == GC_UINT64) ||
        (from_type == GC_UINT64 && to_type == GC_INT64)) {
        uint64_t saturated = to_type == GC_INT64 ? INT64_MAX : 0;
        return each(session, count, [=] __device__(size_t i) {
            uint64_t value = ((const uint64_t *)from)[i];
            put(value >> 63 ? saturated : value, to, i);
        });
    }
    return each(session, count, [=] __device__(size_t i) {
        store_double(load_as_double(from_type, from, i), to_type, to, i);
    });
}

const gc_convert_ops gc_cuda_convert = {convert};

template <typename Unit>
static gc_status move_units(gc_session *session, bool gathering, size_t count, size_t width,
                            const int64_t *map, const Unit *from, Unit *to)
{
    return each(session, count * width, [=] __device__(size_t i) {
        int64_t row = map[i / width];
        if (gathering)
            to[i] = row < 0 ? 0 : from[row * width + i % width];
        else
            to[row * width + i % width] = from[i];
    });
}

template <bool gathering>
static gc_status move_rows(gc_session *session, size_t count, size_t row_bytes, const int64_t *map,
                           const void *from, void *to)
{
    if ((row_bytes | (uintptr_t)from | (uintptr_t)to) % sizeof(uint32_t))
        return move_units(session, gathering, count, row_bytes, map, (const uint8_t *)from,
                          (uint8_t *)to);
    return move_units(session, gathering, count, row_bytes / sizeof(uint32_t), map,
                      (const uint32_t *)from, (uint32_t *)to);
}

static gc_status mark_nonzero(gc_session *session, gc_type type, size_t count, size_t width,
                              const void *from, uint8_t *marks)
{
    GC_TRY(gc_cuda_zero(session, marks, count));
    /* The threads of a row may all write its mark, since they write the same. */
    return each(session, count * width, [=] __device__(size_t i) {
        if (load_as_double(type, from, i) != 0)
            marks[i / width] = 1;
    });
}

const gc_row_ops gc_cuda_rows = {move_rows<true>, move_rows<false>, mark_nonzero};

gc_status gc_cuda_select_rows(gc_session *session, gc_sequence_rows rows, const void *counted,
                              const void *others, void *to)
{
    size_t width = rows.row_bytes / sizeof(uint32_t);
    return each(session, rows.batch * rows.slices * width, [=] __device__(size_t i) {
        size_t row = i / width, sequence = row % rows.batch;
        size_t step = rows.order == GC_BY_STEP ? row / rows.batch : 0;
        if (rows.order == GC_BY_SEQUENCE) {
            sequence = row / rows.slices;
            step = row % rows.slices;
        }
        const void *from = step < (size_t)rows.lengths[sequence] ? counted : others;
        ((uint32_t *)to)[i] = from ? ((const uint32_t *)from)[i] : 0;
    });
}

gc_status gc_cuda_set_diagonal(gc_session *session, gc_type type, size_t size, void *matrix)
{
    return each(session, size,
                [=] __device__(size_t i) { store_double(1, type, matrix, i * size + i); });
}

/* A thread makes one byte of codes; see kvstore/values/compress.h. */
static gc_status compress(gc_session *session, gc_quantiser quantiser, size_t count,
                          const float *gradient, float *residual, uint8_t *codes)
{
    size_t per_byte = 8 / quantiser.bits;
    float threshold = quantiser.threshold;
    return each(session, 4 * gc_quantiser_words(quantiser, count), [=] __device__(size_t byte) {
        unsigned packed = 0;
        for (size_t i = byte * per_byte; i < (byte + 1) * per_byte; i++) {
            packed <<= quantiser.bits;
            if (i >= count)
                continue;
            float sum = residual[i] + gradient[i];
            if (quantiser.bits == 1) {
                packed |= sum > threshold;
                residual[i] = sum - (sum > threshold ? 1.0f : -1.0f);
            } else {
                bool high = sum >= threshold, low = sum <= -threshold;
                packed |= high ? 3 : low ? 2 : 0;
                residual[i] = sum - (high ? threshold : 0.0f) + (low ? threshold : 0.0f);
            }
        }
        codes[byte] = (uint8_t)packed;
    });
}

static gc_status decompress(gc_session *session, gc_quantiser quantiser, size_t count,
                            const uint8_t *codes, bool add, float *out)
{
    int bits = quantiser.bits;
    float size = bits == 1 ? 1 : quantiser.threshold;
    return each(session, count, [=] __device__(size_t i) {
        unsigned code = codes[i * bits / 8] >> (8 - bits - i * bits % 8);
        float value = bits == 2 && !(code & 2) ? 0 : code & 1 ? size : -size;
        out[i] = add ? out[i] + value : value;
    });
}

const gc_compress_ops gc_cuda_compress = {compress, decompress};
