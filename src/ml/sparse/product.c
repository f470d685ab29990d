/* Products of a CSR matrix. Those with row-sparse arrays first drop its empty columns. */
#include "ml/sparse/sparse.h"

/* Checks the dense side's shape, and describes the result's. */
static gc_status result_prototype(const gc_sparse *a, bool transposed, const gc_tensor *b,
                                  gc_tensor *prototype)
{
    if (b->ndim != 1)
        GC_TRY(gc_expect_ndim("b", b, 2));
    if (b->shape[0] != a->shape[!transposed])
        return gc_fail_invalid("a %zu by %zu matrix cannot multiply one of %zu rows",
                               a->shape[transposed], a->shape[!transposed], b->shape[0]);
    *prototype = *b;
    prototype->shape[0] = a->shape[transposed];
    return GC_OK;
}

static gc_status multiply(const gc_call *call, const gc_sparse *a, bool transposed, double alpha,
                          const gc_tensor *b, double beta, gc_tensor *out)
{
    if (!out->count)
        return GC_OK;
    gc_csr_product product = {.transposed = transposed,
                              .rows = a->shape[0],
                              .columns = a->shape[1],
                              .stored = a->values->count,
                              .width = out->count / out->shape[0],
                              .offsets = a->offsets->data,
                              .indices = a->indices->data,
                              .values = a->values->data,
                              .b = b->data,
                              .c = out->data,
                              .alpha = alpha,
                              .beta = beta};
    return call->kernels->sparse->csr_matmul(call->session, &product);
}

/* `b_shape` describes b in full, and `b` holds its values. */
static gc_status begin_dense_result(gc_context *context, const gc_sparse *a, bool transposed,
                                    const gc_tensor *b_shape, const gc_tensor *b, gc_tensor *out,
                                    gc_call *call)
{
    GC_TRY(gc_expect_format("a", a, GC_SPARSE_CSR));
    GC_TRY(gc_call_begin(
        context, GC_OPERANDS({"a", a->values, 0}, {"b", b, 0}, {"out", out, GC_OPERAND_WRITTEN}),
        call));
    GC_TRY(gc_expect_apart("out", out, a));
    gc_tensor prototype;
    GC_TRY(result_prototype(a, transposed, b_shape, &prototype));
    return gc_expect_like("out", out, &prototype);
}

gc_status gc_sparse_matmul(gc_context *context, unsigned flags, double alpha, const gc_sparse *a,
                           const gc_tensor *b, double beta, gc_tensor *out)
{
    if (flags & ~GC_TRANSPOSE_A)
        return gc_fail_invalid("the only flag of a sparse product is GC_TRANSPOSE_A");
    gc_call call;
    GC_TRY(begin_dense_result(context, a, flags, b, b, out, &call));
    return multiply(&call, a, flags, alpha, b, beta, out);
}

/* A CSR matrix without its empty columns. Only `matrix.indices` and `columns` are its own. */
typedef struct packed {
    gc_sparse matrix;
    gc_tensor *columns;
} packed;

static void packed_release(packed *narrow)
{
    gc_tensor_free(narrow->matrix.indices);
    gc_tensor_free(narrow->columns);
}

/* Release `narrow` whatever this returns. */
static gc_status pack_columns(gc_context *context, const gc_sparse *a, packed *narrow)
{
    *narrow = (packed){.matrix = {.offsets = a->offsets, .values = a->values}};
    GC_TRY(gc_ids_distinct(context, a->host_indices, a->shape[1], &narrow->columns));
    narrow->matrix.shape[0] = a->shape[0];
    narrow->matrix.shape[1] = narrow->columns->count;

    gc_tensor *places;
    GC_TRY(gc_ids_create(context, a->indices->count, &places));
    for (size_t i = 0; i < places->count; i++)
        gc_ids(places)[i] = gc_ids_find(narrow->columns, gc_ids(a->host_indices)[i]);
    gc_status status =
        gc_tensor_mirror(context, places, a->values->device, &narrow->matrix.indices);
    gc_tensor_free(places);
    return status;
}

gc_status gc_sparse_matmul_by_rows(gc_context *context, const gc_sparse *a, const gc_sparse *b,
                                   gc_tensor *out)
{
    GC_TRY(gc_expect_format("b", b, GC_SPARSE_ROWS));
    gc_tensor b_shape = gc_sparse_prototype(b);
    gc_call call;
    GC_TRY(begin_dense_result(context, a, false, &b_shape, b->values, out, &call));
    GC_TRY(gc_expect_apart("out", out, b));
    if (!b->indices->count)
        return gc_tensor_clear(context, out);

    packed narrow;
    gc_sparse *needed = NULL;
    gc_status status = pack_columns(context, a, &narrow);
    if (status == GC_OK)
        status = gc_sparse_retain(context, b, narrow.columns, &needed);
    if (status == GC_OK)
        status = multiply(&call, &narrow.matrix, false, 1, needed->values, 0, out);
    gc_sparse_free(needed);
    packed_release(&narrow);
    return status;
}

gc_status gc_sparse_matmul_to_rows(gc_context *context, const gc_sparse *a, const gc_tensor *b,
                                   gc_sparse **product)
{
    GC_TRY(gc_expect_format("a", a, GC_SPARSE_CSR));
    GC_REQUIRE(product);
    gc_call call;
    GC_TRY(gc_call_begin(context, GC_OPERANDS({"a", a->values, 0}, {"b", b, 0}), &call));
    gc_tensor prototype;
    GC_TRY(result_prototype(a, true, b, &prototype));

    packed narrow;
    gc_sparse *made = NULL;
    gc_status status = pack_columns(context, a, &narrow);
    if (status == GC_OK)
        status = gc_sparse_assemble(context, &prototype, NULL, narrow.columns, &made);
    if (status == GC_OK)
        status = multiply(&call, &narrow.matrix, true, 1, b, 0, made->values);
    packed_release(&narrow);
    return gc_sparse_publish(status, made, product);
}
