/* Making, checking and freeing sparse arrays. */
#include "ml/sparse/sparse.h"

#include <stdlib.h>
#include <string.h>

static gc_status describe(gc_sparse_format format, const gc_tensor *prototype, gc_sparse **sparse)
{
    for (int axis = 0; axis < prototype->ndim; axis++)
        if (prototype->shape[axis] > INT64_MAX)
            return gc_fail_invalid("the size %zu does not fit an int64 index",
                                   prototype->shape[axis]);
    gc_sparse *made = malloc(sizeof *made);
    if (!made)
        return gc_fail_memory();
    *made = (gc_sparse){.format = format, .ndim = prototype->ndim, .width = 1};
    memcpy(made->shape, prototype->shape, sizeof made->shape);
    for (int axis = 1; format == GC_SPARSE_ROWS && axis < prototype->ndim; axis++)
        made->width *= prototype->shape[axis];
    *sparse = made;
    return GC_OK;
}

static gc_status attach_indices(gc_context *context, gc_device device, const gc_tensor *offsets,
                                const gc_tensor *indices, gc_sparse *sparse)
{
    if (offsets) {
        GC_TRY(gc_tensor_mirror(context, offsets, device, &sparse->offsets));
        GC_TRY(gc_tensor_mirror(context, offsets, GC_DEVICE_CPU, &sparse->host_offsets));
    }
    GC_TRY(gc_tensor_mirror(context, indices, device, &sparse->indices));
    return gc_tensor_mirror(context, indices, GC_DEVICE_CPU, &sparse->host_indices);
}

gc_status gc_sparse_publish(gc_status status, gc_sparse *made, gc_sparse **sparse)
{
    if (status == GC_OK)
        *sparse = made;
    else
        gc_sparse_free(made);
    return status;
}

gc_status gc_sparse_assemble(gc_context *context, const gc_tensor *prototype,
                             const gc_tensor *offsets, const gc_tensor *indices, gc_sparse **sparse)
{
    gc_sparse *made;
    GC_TRY(describe(offsets ? GC_SPARSE_CSR : GC_SPARSE_ROWS, prototype, &made));
    gc_tensor stored = *prototype;
    stored.shape[0] = indices->count;
    gc_status status = gc_tensor_zeros(context, prototype->device, prototype->type,
                                       offsets ? 1 : prototype->ndim, stored.shape, &made->values);
    if (status == GC_OK)
        status = attach_indices(context, prototype->device, offsets, indices, made);
    return gc_sparse_publish(status, made, sparse);
}

gc_tensor gc_sparse_prototype(const gc_sparse *sparse)
{
    gc_tensor prototype = {
        .type = sparse->values->type, .device = sparse->values->device, .ndim = sparse->ndim};
    memcpy(prototype.shape, sparse->shape, sizeof prototype.shape);
    return prototype;
}

static gc_status check_list(const char *name, const gc_tensor *list, size_t count,
                            const gc_tensor *values)
{
    if (list->type != GC_INT64)
        return gc_fail_invalid("%s is %s, but must be int64", name, gc_type_name(list->type));
    if (list->device != values->device)
        return gc_fail_invalid("%s is on %s, but values is on %s", name,
                               gc_device_label(list->device).text,
                               gc_device_label(values->device).text);
    if (gc_tensors_overlap(list, values))
        return gc_fail_invalid("%s overlaps values", name);
    return gc_expect_shape(name, list, 1, &count);
}

static gc_status check_rising(const int64_t *indices, size_t begin, size_t end, size_t limit)
{
    for (size_t i = begin; i < end; i++) {
        if ((uint64_t)indices[i] >= limit)
            return gc_fail_invalid("indices[%zu] is %lld, which is not in [0, %zu)", i,
                                   (long long)indices[i], limit);
        if (i > begin && indices[i] <= indices[i - 1])
            return gc_fail_invalid("indices[%zu] is %lld after %lld, but indices must rise", i,
                                   (long long)indices[i], (long long)indices[i - 1]);
    }
    return GC_OK;
}

static gc_status check_indices(const gc_sparse *sparse)
{
    const int64_t *indices = gc_ids(sparse->host_indices);
    size_t rows = sparse->shape[0], stored = sparse->indices->count;
    if (sparse->format == GC_SPARSE_ROWS)
        return check_rising(indices, 0, stored, rows);

    const int64_t *offsets = gc_ids(sparse->host_offsets);
    if (offsets[0] != 0 || (size_t)offsets[rows] != stored)
        return gc_fail_invalid("offsets run from %lld to %lld, but must run from 0 to %zu",
                               (long long)offsets[0], (long long)offsets[rows], stored);
    for (size_t row = 0; row < rows; row++)
        if (offsets[row + 1] < offsets[row])
            return gc_fail_invalid("row %zu ends before it starts: its offsets fall", row);
    for (size_t row = 0; row < rows; row++)
        if (check_rising(indices, offsets[row], offsets[row + 1], sparse->shape[1]) != GC_OK)
            return gc_fail_invalid("row %zu: %s", row, gc_last_error());
    return GC_OK;
}

static gc_status construct(gc_context *context, const gc_tensor *prototype,
                           const gc_tensor *offsets, const gc_tensor *indices,
                           const gc_tensor *values, gc_sparse **sparse)
{
    GC_REQUIRE(indices);
    GC_REQUIRE(sparse);
    GC_TRY(check_list("indices", indices, values->shape[0], values));
    gc_sparse *made;
    GC_TRY(describe(offsets ? GC_SPARSE_CSR : GC_SPARSE_ROWS, prototype, &made));
    gc_status status = gc_tensor_share(values, &made->values);
    if (status == GC_OK)
        status = attach_indices(context, values->device, offsets, indices, made);
    if (status == GC_OK)
        status = check_indices(made);
    return gc_sparse_publish(status, made, sparse);
}

gc_status gc_sparse_create_csr(gc_context *context, size_t rows, size_t columns,
                               const gc_tensor *offsets, const gc_tensor *indices,
                               const gc_tensor *values, gc_sparse **sparse)
{
    GC_REQUIRE(offsets);
    GC_REQUIRE(values);
    GC_TRY(gc_expect_ndim("values", values, 1));
    GC_TRY(check_list("offsets", offsets, rows + 1, values));
    gc_tensor prototype = {.ndim = 2, .shape = {rows, columns}};
    return construct(context, &prototype, offsets, indices, values, sparse);
}

gc_status gc_sparse_create_rows(gc_context *context, size_t rows, const gc_tensor *indices,
                                const gc_tensor *values, gc_sparse **sparse)
{
    GC_REQUIRE(values);
    if (!values->ndim)
        return gc_expect_ndim("values", values, 1);
    gc_tensor prototype = *values;
    prototype.shape[0] = rows;
    return construct(context, &prototype, NULL, indices, values, sparse);
}

void gc_sparse_free(gc_sparse *sparse)
{
    if (!sparse)
        return;
    gc_tensor_free(sparse->offsets);
    gc_tensor_free(sparse->indices);
    gc_tensor_free(sparse->values);
    gc_tensor_free(sparse->host_offsets);
    gc_tensor_free(sparse->host_indices);
    free(sparse);
}

gc_status gc_expect_format(const char *name, const gc_sparse *sparse, gc_sparse_format format)
{
    if (!sparse)
        return gc_fail_invalid("%s is NULL", name);
    if (sparse->format != format)
        return gc_fail_invalid("%s must be %s", name,
                               format == GC_SPARSE_CSR ? "CSR" : "row-sparse");
    return GC_OK;
}

gc_status gc_expect_apart(const char *name, const gc_tensor *output, const gc_sparse *sparse)
{
    if (gc_tensors_overlap(output, sparse->values) || gc_tensors_overlap(output, sparse->indices) ||
        (sparse->offsets && gc_tensors_overlap(output, sparse->offsets)))
        return gc_fail_invalid("%s overlaps the sparse array", name);
    return GC_OK;
}

gc_sparse_format gc_sparse_format_of(const gc_sparse *sparse)
{
    return sparse ? sparse->format : 0;
}

int gc_sparse_ndim(const gc_sparse *sparse)
{
    return sparse ? sparse->ndim : 0;
}

const size_t *gc_sparse_shape(const gc_sparse *sparse)
{
    return sparse ? sparse->shape : NULL;
}

const gc_tensor *gc_sparse_offsets(const gc_sparse *sparse)
{
    return sparse ? sparse->offsets : NULL;
}

const gc_tensor *gc_sparse_indices(const gc_sparse *sparse)
{
    return sparse ? sparse->indices : NULL;
}

gc_tensor *gc_sparse_values(const gc_sparse *sparse)
{
    return sparse ? sparse->values : NULL;
}
