/* Moving rows of any type on the CPU. */
#include "ml/sparse/ops.h"

#include <string.h>

static gc_status gather(gc_session *session, size_t count, size_t row_bytes, const int64_t *map,
                        const void *from, void *to)
{
    (void)session;
    for (size_t i = 0; i < count; i++) {
        char *row = (char *)to + i * row_bytes;
        if (map[i] < 0)
            memset(row, 0, row_bytes);
        else
            memcpy(row, (const char *)from + map[i] * row_bytes, row_bytes);
    }
    return GC_OK;
}

static gc_status scatter(gc_session *session, size_t count, size_t row_bytes, const int64_t *map,
                         const void *from, void *to)
{
    (void)session;
    for (size_t i = 0; i < count; i++)
        memcpy((char *)to + map[i] * row_bytes, (const char *)from + i * row_bytes, row_bytes);
    return GC_OK;
}

static inline uint64_t bits_of(const void *elements, size_t size, size_t i)
{
    return size == 8   ? ((const uint64_t *)elements)[i]
           : size == 4 ? ((const uint32_t *)elements)[i]
           : size == 2 ? ((const uint16_t *)elements)[i]
                       : ((const uint8_t *)elements)[i];
}

static gc_status mark_nonzero(gc_session *session, gc_type type, size_t count, size_t width,
                              const void *from, uint8_t *marks)
{
    (void)session;
    size_t size = gc_type_size(type);
    uint64_t sign = type >= GC_FLOAT16 ? UINT64_C(1) << (8 * size - 1) : 0; /* -0.0 equals 0. */
    for (size_t row = 0; row < count; row++) {
        size_t i = 0;
        while (i < width && !(bits_of(from, size, row * width + i) & ~sign))
            i++;
        marks[row] = i < width;
    }
    return GC_OK;
}

const gc_row_ops gc_cpu_rows = {.gather = gather, .scatter = scatter, .mark_nonzero = mark_nonzero};
