/* Between dense, CSR and row-sparse, and retain. */
#include "ml/sparse/sparse.h"

/* The positions of the rows of `dense`, each `width` elements, that are not zero; on the host. */
static gc_status find_nonzero(gc_context *context, const gc_tensor *dense, size_t width,
                              gc_tensor **found)
{
    if (!dense->count)
        return gc_ids_create(context, 0, found);
    gc_session *session;
    GC_TRY(gc_context_session(context, dense->device, &session));
    size_t rows = dense->count / width;
    gc_tensor *marks, *host = NULL;
    GC_TRY(gc_tensor_allocate(context, dense->device, GC_UINT8, 1, &rows, &marks));
    gc_status status = session->ops->rows->mark_nonzero(session, dense->type, rows, width,
                                                        dense->data, marks->data);
    if (status == GC_OK)
        status = gc_tensor_mirror(context, marks, GC_DEVICE_CPU, &host);
    if (status == GC_OK) {
        const uint8_t *marked = host->data;
        size_t count = 0;
        for (size_t row = 0; row < rows; row++)
            count += marked[row];
        status = gc_ids_create(context, count, found);
        for (size_t row = 0, next = 0; status == GC_OK && row < rows; row++)
            if (marked[row])
                gc_ids(*found)[next++] = (int64_t)row;
    }
    gc_tensor_free(host);
    gc_tensor_free(marks);
    return status;
}

/* Assembles an array, and gathers its values from `source` by `map`. */
static gc_status gather_new(gc_context *context, const gc_tensor *prototype,
                            const gc_tensor *offsets, const gc_tensor *indices,
                            const gc_tensor *map, const gc_tensor *source, gc_sparse **sparse)
{
    gc_sparse *made;
    GC_TRY(gc_sparse_assemble(context, prototype, offsets, indices, &made));
    return gc_sparse_publish(
        gc_move_rows(context, GC_ROWS_GATHER, map, made->width, source, made->values), made,
        sparse);
}

/* Row i of `block` is row row_ids[i] of the matrix; or row i, without `row_ids`. */
static gc_status compress(gc_context *context, const gc_tensor *prototype, const gc_tensor *block,
                          const gc_tensor *row_ids, gc_sparse **sparse)
{
    GC_TRY(gc_expect_ndim("an array to be made CSR", prototype, 2));
    size_t rows = prototype->shape[0], columns = prototype->shape[1];
    gc_tensor *found, *offsets = NULL, *indices = NULL;
    GC_TRY(find_nonzero(context, block, 1, &found));
    gc_status status =
        gc_tensor_zeros(context, GC_DEVICE_CPU, GC_INT64, GC_SHAPE(rows + 1), &offsets);
    if (status == GC_OK)
        status = gc_ids_create(context, found->count, &indices);
    if (status == GC_OK) {
        for (size_t i = 0; i < found->count; i++) {
            int64_t row = gc_ids(found)[i] / columns;
            gc_ids(indices)[i] = gc_ids(found)[i] % columns;
            gc_ids(offsets)[(row_ids ? gc_ids(row_ids)[row] : row) + 1]++;
        }
        for (size_t row = 0; row < rows; row++)
            gc_ids(offsets)[row + 1] += gc_ids(offsets)[row];
        status = gather_new(context, prototype, offsets, indices, found, block, sparse);
    }
    gc_tensor_free(indices);
    gc_tensor_free(offsets);
    gc_tensor_free(found);
    return status;
}

/* Spreads a CSR matrix over a zeroed `block`: of all its rows, or of the occupied ones. */
static gc_status expand(gc_context *context, const gc_sparse *csr, bool all_rows, gc_tensor *block)
{
    gc_tensor *map;
    GC_TRY(gc_ids_create(context, csr->indices->count, &map));
    const int64_t *offsets = gc_ids(csr->host_offsets), *indices = gc_ids(csr->host_indices);
    int64_t start = 0;
    for (size_t row = 0; row < csr->shape[0]; row++) {
        for (int64_t i = offsets[row]; i < offsets[row + 1]; i++)
            gc_ids(map)[i] = start + indices[i];
        if (all_rows || offsets[row] < offsets[row + 1])
            start += (int64_t)csr->shape[1];
    }
    gc_status status = gc_move_rows(context, GC_ROWS_SCATTER, map, 1, csr->values, block);
    gc_tensor_free(map);
    return status;
}

static gc_status check_format(gc_sparse_format format)
{
    if (format != GC_SPARSE_CSR && format != GC_SPARSE_ROWS)
        return gc_fail_invalid("%d is not a gc_sparse_format", format);
    return GC_OK;
}

gc_status gc_sparse_from_dense(gc_context *context, gc_sparse_format format, const gc_tensor *dense,
                               gc_sparse **sparse)
{
    GC_REQUIRE(dense);
    GC_REQUIRE(sparse);
    GC_TRY(check_format(format));
    if (format == GC_SPARSE_CSR)
        return compress(context, dense, dense, NULL, sparse);
    if (!dense->ndim)
        return gc_expect_ndim("dense", dense, 1);
    gc_tensor *found;
    GC_TRY(find_nonzero(context, dense, dense->count ? dense->count / dense->shape[0] : 0, &found));
    gc_status status = gather_new(context, dense, NULL, found, found, dense, sparse);
    gc_tensor_free(found);
    return status;
}

gc_status gc_sparse_to_dense(gc_context *context, const gc_sparse *sparse, gc_tensor *dense)
{
    GC_REQUIRE(sparse);
    GC_REQUIRE(dense);
    const gc_tensor *values = sparse->values;
    GC_TRY(gc_expect_shape("dense", dense, sparse->ndim, sparse->shape));
    if (dense->type != values->type || dense->device != values->device)
        return gc_fail_invalid("dense must be %s on %s, as the values are",
                               gc_type_name(values->type), gc_device_label(values->device).text);
    GC_TRY(gc_expect_apart("dense", dense, sparse));
    GC_TRY(gc_tensor_clear(context, dense));
    if (sparse->format == GC_SPARSE_CSR)
        return expand(context, sparse, true, dense);
    return gc_move_rows(context, GC_ROWS_SCATTER, sparse->indices, sparse->width, values, dense);
}

static gc_status occupied_rows(gc_context *context, const gc_sparse *csr, gc_tensor **occupied)
{
    const int64_t *offsets = gc_ids(csr->host_offsets);
    size_t count = 0;
    for (size_t row = 0; row < csr->shape[0]; row++)
        count += offsets[row] < offsets[row + 1];
    GC_TRY(gc_ids_create(context, count, occupied));
    for (size_t row = 0, next = 0; row < csr->shape[0]; row++)
        if (offsets[row] < offsets[row + 1])
            gc_ids(*occupied)[next++] = (int64_t)row;
    return GC_OK;
}

gc_status gc_sparse_convert(gc_context *context, const gc_sparse *sparse, gc_sparse_format format,
                            gc_sparse **converted)
{
    GC_REQUIRE(sparse);
    GC_REQUIRE(converted);
    GC_TRY(check_format(format));
    gc_tensor prototype = gc_sparse_prototype(sparse);
    if (sparse->format == GC_SPARSE_ROWS && format == GC_SPARSE_CSR)
        return compress(context, &prototype, sparse->values, sparse->host_indices, converted);

    /* The indices are copied too, since the original's may be over the caller's memory. */
    bool same = sparse->format == format;
    gc_tensor *offsets = NULL, *indices;
    gc_sparse *made = NULL;
    GC_TRY(same ? gc_tensor_clone(context, sparse->host_indices, GC_DEVICE_CPU, &indices)
                : occupied_rows(context, sparse, &indices));
    gc_status status = GC_OK;
    if (format == GC_SPARSE_CSR)
        status = gc_tensor_clone(context, sparse->host_offsets, GC_DEVICE_CPU, &offsets);
    if (status == GC_OK)
        status = gc_sparse_assemble(context, &prototype, offsets, indices, &made);
    if (status == GC_OK)
        status = same ? gc_tensor_copy(context, sparse->values, made->values)
                      : expand(context, sparse, false, made->values);
    gc_tensor_free(offsets);
    gc_tensor_free(indices);
    return gc_sparse_publish(status, made, converted);
}

gc_status gc_sparse_retain(gc_context *context, const gc_sparse *sparse, const gc_tensor *ids,
                           gc_sparse **retained)
{
    GC_TRY(gc_expect_format("the array to retain from", sparse, GC_SPARSE_ROWS));
    GC_REQUIRE(ids);
    GC_REQUIRE(retained);
    if (ids->type != GC_INT64)
        return gc_fail_invalid("ids is %s, but must be int64", gc_type_name(ids->type));
    gc_tensor *kept, *map = NULL, prototype = gc_sparse_prototype(sparse);
    GC_TRY(gc_ids_distinct(context, ids, sparse->shape[0], &kept));
    if (!sparse->indices->count)
        kept->count = kept->shape[0] = 0;
    gc_status status = gc_ids_create(context, kept->count, &map);
    if (status == GC_OK) {
        for (size_t i = 0; i < kept->count; i++)
            gc_ids(map)[i] = gc_ids_find(sparse->host_indices, gc_ids(kept)[i]);
        status = gather_new(context, &prototype, NULL, kept, map, sparse->values, retained);
    }
    gc_tensor_free(map);
    gc_tensor_free(kept);
    return status;
}
