/* Lists of indices on the host, and moving rows by them. */
#include "ml/sparse/sparse.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

gc_status gc_ids_create(gc_context *context, size_t count, gc_tensor **ids)
{
    return gc_tensor_allocate(context, GC_DEVICE_CPU, GC_INT64, 1, &count, ids);
}

/* A radix sort, several times faster than qsort() on a batch's columns. Returns either list. */
static int64_t *sort_below(size_t limit, size_t count, int64_t *ids, int64_t *spare)
{
    enum {
        DIGIT_BITS = 8,
        DIGITS = 1 << DIGIT_BITS
    };
    for (int shift = 0; shift < 64 && (limit - 1) >> shift; shift += DIGIT_BITS) {
        size_t starts[DIGITS + 1] = {0};
        for (size_t i = 0; i < count; i++)
            starts[(ids[i] >> shift) % DIGITS + 1]++;
        for (int digit = 1; digit < DIGITS; digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < count; i++)
            spare[starts[(ids[i] >> shift) % DIGITS]++] = ids[i];
        int64_t *sorted = spare;
        spare = ids;
        ids = sorted;
    }
    return ids;
}

/* `list` has room for twice `count`. */
static gc_status keep_distinct(gc_context *context, int64_t *list, size_t count, size_t limit,
                               gc_tensor **distinct)
{
    bool rising = true;
    for (size_t i = 0; i < count; i++) {
        if ((uint64_t)list[i] >= limit)
            return gc_fail_invalid("id %lld is not one of the %zu rows", (long long)list[i], limit);
        rising = rising && (!i || list[i - 1] <= list[i]);
    }
    if (!rising)
        list = sort_below(limit, count, list, list + count);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!kept || list[i] != list[kept - 1])
            list[kept++] = list[i];
    GC_TRY(gc_ids_create(context, kept, distinct));
    memcpy((*distinct)->data, list, kept * sizeof *list);
    return GC_OK;
}

gc_status gc_ids_distinct(gc_context *context, const gc_tensor *ids, size_t limit,
                          gc_tensor **distinct)
{
    gc_tensor *scratch;
    GC_TRY(gc_ids_create(context, 2 * ids->count, &scratch));
    gc_status status = gc_tensor_read(context, ids, scratch->data, gc_tensor_bytes(ids));
    if (status == GC_OK)
        status = keep_distinct(context, scratch->data, ids->count, limit, distinct);
    gc_tensor_free(scratch);
    return status;
}

/* From 2^digits on, a float of `type` may be a neighbouring id, rounded. Others become float64. */
static int exact_digits(gc_type type)
{
    return type == GC_BFLOAT16 ? 8 : type == GC_FLOAT16 ? 11 : type == GC_FLOAT32 ? 24 : 53;
}

static gc_status check_exact(const gc_tensor *wide, gc_type given, size_t limit)
{
    double inexact = ldexp(1, exact_digits(given));
    for (size_t i = 0; i < wide->count; i++) {
        double id = ((const double *)wide->data)[i];
        if (!(id >= 0 && id < (double)limit && id == floor(id)))
            return gc_fail_invalid("id %.17g is not one of the %zu rows", id, limit);
        if (id >= inexact)
            return gc_fail_invalid(
                "id %.0f may have been rounded: from %.0f on, give ids as int64, "
                "not %s",
                id, inexact, gc_type_name(given));
    }
    return GC_OK;
}

gc_status gc_ids_distinct_of_any(gc_context *context, const gc_tensor *ids, size_t limit,
                                 gc_tensor **distinct)
{
    if (ids->type == GC_INT64)
        return gc_ids_distinct(context, ids, limit, distinct);
    gc_tensor *wide, *whole = NULL;
    GC_TRY(gc_tensor_allocate(context, GC_DEVICE_CPU, GC_FLOAT64, ids->ndim, ids->shape, &wide));
    gc_status status = gc_tensor_copy(context, ids, wide);
    if (status == GC_OK)
        status = check_exact(wide, ids->type, limit);
    if (status == GC_OK)
        status = gc_ids_create(context, 2 * ids->count, &whole);
    for (size_t i = 0; status == GC_OK && i < ids->count; i++)
        gc_ids(whole)[i] = (int64_t)((const double *)wide->data)[i];
    if (status == GC_OK)
        status = keep_distinct(context, whole->data, ids->count, limit, distinct);
    gc_tensor_free(wide);
    gc_tensor_free(whole);
    return status;
}

int64_t gc_ids_find(const gc_tensor *ids, int64_t id)
{
    const int64_t *first = gc_ids(ids);
    if (!ids->count)
        return -1;
    /* A binary search without a branch on the comparison, which is unpredictable. */
    for (size_t left = ids->count; left > 1; left -= left / 2)
        first += first[left / 2] <= id ? left / 2 : 0;
    return *first == id ? first - gc_ids(ids) : -1;
}

gc_status gc_move_rows(gc_context *context, gc_row_move move, const gc_tensor *map, size_t width,
                       const gc_tensor *from, gc_tensor *to)
{
    if (!map->count || !width)
        return GC_OK;
    gc_session *session;
    GC_TRY(gc_context_session(context, to->device, &session));
    gc_tensor *near;
    GC_TRY(gc_tensor_mirror(context, map, to->device, &near));
    const gc_device_ops *ops = session->ops;
    gc_status status;
    if (move == GC_ROWS_SCATTER_ADD) {
        const gc_typed_ops *kernels = to->type == GC_FLOAT32 ? &ops->float32 : &ops->float64;
        status = kernels->sparse->scatter_add(session, map->count, width, near->data, from->data,
                                              to->data);
    } else {
        status = (move == GC_ROWS_GATHER ? ops->rows->gather : ops->rows->scatter)(
            session, map->count, width * gc_type_size(to->type), near->data, from->data, to->data);
    }
    gc_tensor_free(near);
    return status;
}
