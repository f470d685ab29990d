#include "ml/kvstore/values/value.h"

#include <stdlib.h>
#include <string.h>

void gc_kv_value_release(gc_kv_value *value)
{
    gc_tensor_free(value->dense);
    gc_sparse_free(value->rows);
    *value = (gc_kv_value){0};
}

gc_status gc_kv_rows_create(gc_context *context, const gc_tensor *prototype, const gc_tensor *ids,
                            const gc_tensor *values, gc_sparse **rows)
{
    gc_sparse *made;
    GC_TRY(gc_sparse_assemble(context, prototype, NULL, ids, &made));
    return gc_sparse_publish(gc_tensor_copy(context, values, made->values), made, rows);
}

static gc_status adapt_rows(gc_context *context, const gc_tensor *prototype, gc_kv_value *value)
{
    const gc_sparse *rows = value->rows;
    if (rows->values->type == prototype->type && rows->values->device == prototype->device)
        return GC_OK;
    gc_sparse *made;
    GC_TRY(gc_kv_rows_create(context, prototype, rows->host_indices, rows->values, &made));
    gc_sparse_free(value->rows);
    value->rows = made;
    return GC_OK;
}

gc_status gc_kv_value_densify(gc_context *context, const gc_tensor *prototype, bool fresh,
                              gc_kv_value *value)
{
    const gc_tensor *dense = value->dense;
    if (dense && !fresh && dense->type == prototype->type && dense->device == prototype->device)
        return GC_OK;
    if (!dense && !value->rows)
        return gc_fail_invalid("a value is neither dense nor row-sparse");
    if (!dense)
        GC_TRY(adapt_rows(context, prototype, value));
    gc_tensor *made;
    GC_TRY(gc_kv_allocate_like(context, prototype, &made));
    gc_status status = dense ? gc_tensor_copy(context, dense, made)
                             : gc_sparse_to_dense(context, value->rows, made);
    if (status == GC_OK)
        gc_kv_value_release(value);
    return gc_tensor_publish(status, made, &value->dense);
}

#define ADD_INTEGERS(type)                                                                         \
    for (size_t i = 0; i < count; i++)                                                             \
    ((type *)to)[i] += ((const type *)from)[i]

/* Unsigned, so that they wrap as an allreduce's do. */
static void add_integers(size_t size, size_t count, const void *from, void *to)
{
    if (size == 1)
        ADD_INTEGERS(uint8_t);
    else if (size == 2)
        ADD_INTEGERS(uint16_t);
    else if (size == 4)
        ADD_INTEGERS(uint32_t);
    else
        ADD_INTEGERS(uint64_t);
}

gc_status gc_kv_add(gc_context *context, const gc_tensor *from, gc_tensor *to)
{
    if (gc_kv_is_real(to->type))
        return gc_tensor_axpby(context, 1, from, 1, to);
    add_integers(gc_type_size(to->type), to->count, from->data, to->data);
    return GC_OK;
}

static gc_status sum_rows(gc_context *context, const gc_tensor *prototype, gc_kv_value *parts,
                          size_t count)
{
    for (size_t i = 0; i < count; i++)
        GC_TRY(adapt_rows(context, prototype, &parts[i]));
    if (count == 1)
        return GC_OK;
    const gc_sparse **arrays = malloc(count * sizeof *arrays);
    if (!arrays)
        return gc_fail_memory();
    for (size_t i = 0; i < count; i++)
        arrays[i] = parts[i].rows;
    gc_sparse *sum;
    gc_status status = gc_sparse_sum(context, arrays, count, &sum);
    free(arrays);
    GC_TRY(status);
    gc_sparse_free(parts->rows);
    parts->rows = sum;
    return GC_OK;
}

gc_status gc_kv_sum(gc_context *context, const gc_tensor *prototype, gc_kv_value *parts,
                    size_t count, bool writable)
{
    size_t sparse = 0;
    while (sparse < count && parts[sparse].rows)
        sparse++;
    if (count && sparse == count)
        return sum_rows(context, prototype, parts, count);
    for (size_t i = 0; i < count; i++) {
        bool is_written = i % 2 == 0 && i + 1 < count;
        GC_TRY(gc_kv_value_densify(context, prototype, is_written && !writable, &parts[i]));
    }
    for (size_t stride = 1; stride < count; stride *= 2)
        for (size_t i = 0; i + stride < count; i += 2 * stride)
            GC_TRY(gc_kv_add(context, parts[i + stride].dense, parts[i].dense));
    return GC_OK;
}

gc_tensor gc_kv_slice(const gc_tensor *base, size_t offset, size_t count)
{
    return (gc_tensor){.data =
                           count ? (char *)base->data + offset * gc_type_size(base->type) : NULL,
                       .type = base->type,
                       .device = base->device,
                       .ndim = 1,
                       .count = count,
                       .shape = {count}};
}

void gc_kv_reinterpret(gc_tensor *tensor, const gc_tensor *prototype)
{
    tensor->type = prototype->type;
    tensor->ndim = prototype->ndim;
    tensor->count = prototype->count;
    memcpy(tensor->shape, prototype->shape, sizeof tensor->shape);
}

gc_status gc_kv_bytes_create(size_t count, gc_tensor **bytes)
{
    gc_tensor prototype = {.type = GC_UINT8, .device = GC_DEVICE_CPU, .ndim = 1, .shape = {count}};
    return gc_kv_allocate_like(NULL, &prototype, bytes);
}

static size_t count_below(const gc_tensor *ids, size_t limit)
{
    size_t low = 0;
    for (size_t high = ids->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if ((size_t)gc_ids(ids)[middle] < limit)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t gc_kv_rows_locate(const gc_tensor *ids, size_t width, gc_kv_range range, size_t *first)
{
    *first = count_below(ids, range.offset / width);
    return count_below(ids, (range.offset + range.count) / width) - *first;
}

gc_status gc_kv_rows_pack(gc_context *context, const gc_tensor *ids, const gc_tensor *values,
                          size_t width, gc_kv_range range, gc_tensor **packed)
{
    size_t first, count = gc_kv_rows_locate(ids, width, range, &first);
    size_t value_bytes = values ? count * width * gc_type_size(values->type) : 0;
    gc_tensor *made;
    GC_TRY(gc_kv_bytes_create(count * sizeof(int64_t) + value_bytes, &made));
    for (size_t i = 0; i < count; i++)
        gc_ids(made)[i] = gc_ids(ids)[first + i] - (int64_t)(range.offset / width);
    gc_status status = GC_OK;
    if (values) {
        gc_tensor part = gc_kv_slice(values, first * width, count * width);
        status = gc_tensor_read(context, &part, gc_ids(made) + count, value_bytes);
    }
    return gc_tensor_publish(status, made, packed);
}

gc_status gc_kv_rows_unpack(gc_context *context, const gc_tensor *prototype, void *packed,
                            size_t bytes, gc_sparse **rows)
{
    size_t width = prototype->shape[0] ? prototype->count / prototype->shape[0] : 0;
    size_t count = bytes / (sizeof(int64_t) + width * gc_type_size(prototype->type));
    gc_tensor *ids, values = *prototype;
    GC_TRY(gc_ids_create(context, count, &ids));
    memcpy(ids->data, packed, count * sizeof(int64_t));
    values.storage = NULL;
    values.device = GC_DEVICE_CPU;
    values.data = (char *)packed + count * sizeof(int64_t);
    values.shape[0] = count;
    values.count = count * width;
    gc_status status = gc_kv_rows_create(context, prototype, ids, &values, rows);
    gc_tensor_free(ids);
    return status;
}
