/* Checks arithmetic calls, and hands them to the device. */
#include "ml/tensor/operands.h"

#include <math.h>

enum {
    INPUT = GC_OPERAND_IN_PLACE,
    OUTPUT = GC_OPERAND_IN_PLACE | GC_OPERAND_WRITTEN
};

gc_status gc_tensor_fill(gc_context *context, double value, gc_tensor *out)
{
    gc_call call;
    GC_TRY(gc_call_begin(context, GC_OPERANDS({"out", out, OUTPUT}), &call));
    if (!out->count)
        return GC_OK;
    return call.kernels->tensor->fill(call.session, out->count, value, out->data);
}

static gc_status begin_draw(gc_context *context, gc_tensor *out, gc_call *call, gc_draw *draw)
{
    GC_TRY(gc_call_begin(context, GC_OPERANDS({"out", out, OUTPUT}), call));
    return gc_context_draw(context, gc_tensor_bytes(out) / sizeof(uint32_t), draw);
}

gc_status gc_tensor_uniform(gc_context *context, double low, double high, gc_tensor *out)
{
    if (!(low <= high) || !isfinite(high - low))
        return gc_fail_invalid("[%g, %g) is not a finite range", low, high);
    gc_call call;
    gc_draw draw;
    GC_TRY(begin_draw(context, out, &call, &draw));
    if (!out->count)
        return GC_OK;
    return call.kernels->tensor->uniform(call.session, out->count, draw, low, high, out->data);
}

gc_status gc_tensor_normal(gc_context *context, double mean, double deviation, gc_tensor *out)
{
    if (!isfinite(mean) || !isfinite(deviation) || deviation < 0)
        return gc_fail_invalid("no distribution has mean %g and deviation %g", mean, deviation);
    gc_call call;
    gc_draw draw;
    GC_TRY(begin_draw(context, out, &call, &draw));
    if (!out->count)
        return GC_OK;
    return call.kernels->tensor->normal(call.session, out->count, draw, mean, deviation, out->data);
}

gc_status gc_tensor_unary(gc_context *context, gc_unary op, const gc_tensor *x, gc_tensor *out)
{
    if (op < GC_UNARY_NEGATE || op > GC_UNARY_LOG)
        return gc_fail_invalid("%d is not a gc_unary", op);
    gc_call call;
    GC_TRY(gc_call_element_wise(context, "x", x, "out", out, &call));
    if (!out->count)
        return GC_OK;
    return call.kernels->tensor->unary(call.session, op, out->count, x->data, out->data);
}

/* The strides of `input` along the axes of `out`. */
static gc_status broadcast(const char *name, const gc_tensor *input, const gc_tensor *out,
                           size_t *strides)
{
    bool fits = input->ndim <= out->ndim;
    size_t stride = 1;
    for (int back = 1; fits && back <= input->ndim; back++) {
        size_t size = input->shape[input->ndim - back];
        fits = size == 1 || size == out->shape[out->ndim - back];
        strides[out->ndim - back] = size == 1 ? 0 : stride;
        stride *= size;
    }
    if (fits)
        return GC_OK;
    return gc_fail_invalid("%s has shape %s, which cannot be broadcast to %s", name,
                           gc_shape_label(input->ndim, input->shape).text,
                           gc_shape_label(out->ndim, out->shape).text);
}

/* Merges the axes that both inputs cross evenly, so that the inner loop is as long as can be. */
static gc_broadcast_plan plan_broadcast(const gc_tensor *out, const size_t *a, const size_t *b)
{
    gc_broadcast_plan plan = {.shape = {1}};
    for (int axis = 0; axis < out->ndim; axis++) {
        size_t size = out->shape[axis];
        if (size == 1)
            continue;
        int last = plan.ndim - 1;
        if (last >= 0 && plan.a_strides[last] == a[axis] * size &&
            plan.b_strides[last] == b[axis] * size) {
            plan.shape[last] *= size;
        } else {
            last = plan.ndim++;
            plan.shape[last] = size;
        }
        plan.a_strides[last] = a[axis];
        plan.b_strides[last] = b[axis];
    }
    if (!plan.ndim)
        plan.ndim = 1;
    return plan;
}

gc_status gc_tensor_binary(gc_context *context, gc_binary op, const gc_tensor *a,
                           const gc_tensor *b, gc_tensor *out)
{
    if (op < GC_BINARY_ADD || op > GC_BINARY_MAX)
        return gc_fail_invalid("%d is not a gc_binary", op);
    gc_call call;
    GC_TRY(gc_call_begin(
        context, GC_OPERANDS({"a", a, INPUT}, {"b", b, INPUT}, {"out", out, OUTPUT}), &call));
    size_t a_strides[GC_TENSOR_MAX_NDIM] = {0}, b_strides[GC_TENSOR_MAX_NDIM] = {0};
    GC_TRY(broadcast("a", a, out, a_strides));
    GC_TRY(broadcast("b", b, out, b_strides));
    if (!out->count)
        return GC_OK;
    gc_broadcast_plan plan = plan_broadcast(out, a_strides, b_strides);
    return call.kernels->tensor->binary(call.session, op, &plan, a->data, b->data, out->data);
}

gc_status gc_tensor_axpby(gc_context *context, double alpha, const gc_tensor *x, double beta,
                          gc_tensor *y)
{
    gc_call call;
    GC_TRY(gc_call_element_wise(context, "x", x, "y", y, &call));
    if (!y->count)
        return GC_OK;
    return call.kernels->tensor->axpby(call.session, y->count, alpha, x->data, beta, y->data);
}

static gc_status expect_reduced(const gc_tensor *x, int axis, const gc_tensor *out)
{
    if (axis == GC_ALL_AXES)
        return out->count == 1 ? GC_OK : gc_expect_shape("out", out, GC_SHAPE(1));
    size_t shape[GC_TENSOR_MAX_NDIM];
    int ndim = 0;
    for (int i = 0; i < x->ndim; i++) {
        if (i != axis)
            shape[ndim++] = x->shape[i];
        else if (out->ndim == x->ndim)
            shape[ndim++] = 1;
    }
    return gc_expect_shape("out", out, ndim, shape);
}

gc_status gc_tensor_reduce(gc_context *context, gc_reduction op, const gc_tensor *x, int axis,
                           gc_tensor *out)
{
    if (op < GC_REDUCTION_SUM || op > GC_REDUCTION_ARGMAX)
        return gc_fail_invalid("%d is not a gc_reduction", op);
    unsigned written = GC_OPERAND_WRITTEN | (op == GC_REDUCTION_ARGMAX ? GC_OPERAND_INDEX : 0);
    gc_call call;
    GC_TRY(gc_call_begin(context, GC_OPERANDS({"x", x, 0}, {"out", out, written}), &call));
    if (axis < GC_ALL_AXES || axis >= x->ndim)
        return gc_fail_invalid("x has %d dimensions, so no axis %d", x->ndim, axis);
    GC_TRY(expect_reduced(x, axis, out));

    size_t length = axis == GC_ALL_AXES ? x->count : x->shape[axis], inner = 1;
    if (!length && op != GC_REDUCTION_SUM && op != GC_REDUCTION_NORM)
        return gc_fail_invalid("there is no mean, minimum or maximum of no elements");
    if (!out->count)
        return GC_OK;
    for (int i = axis + 1; axis != GC_ALL_AXES && i < x->ndim; i++)
        inner *= x->shape[i];
    return call.kernels->tensor->reduce(call.session, op, out->count / inner, length, inner,
                                        x->data, out->data);
}

/* Describes one side of a product, and gives its rows and columns after any transposition. */
static gc_status as_matrices(const char *name, const gc_tensor *tensor, bool transposed,
                             gc_matrices *matrices, size_t *rows, size_t *columns)
{
    if (tensor->ndim < 2)
        return gc_expect_ndim(name, tensor, 2);
    const size_t *last = tensor->shape + tensor->ndim - 2;
    *matrices = (gc_matrices){tensor->data, last[1], tensor->ndim > 2 ? last[0] * last[1] : 0};
    *rows = last[transposed];
    *columns = last[!transposed];
    return GC_OK;
}

/* Checks that `tensor` has the batch of `prototype`, before matrices of this size. */
static gc_status expect_batch(const char *name, const gc_tensor *tensor, const gc_tensor *prototype,
                              size_t rows, size_t columns)
{
    gc_tensor expected = *prototype;
    expected.shape[prototype->ndim - 2] = rows;
    expected.shape[prototype->ndim - 1] = columns;
    return gc_expect_like(name, tensor, &expected);
}

gc_status gc_tensor_matmul(gc_context *context, unsigned flags, double alpha, const gc_tensor *a,
                           const gc_tensor *b, double beta, gc_tensor *out)
{
    if (flags & ~(GC_TRANSPOSE_A | GC_TRANSPOSE_B))
        return gc_fail_invalid("%#x holds unknown flags", flags);
    gc_call call;
    GC_TRY(gc_call_begin(
        context, GC_OPERANDS({"a", a, 0}, {"b", b, 0}, {"out", out, GC_OPERAND_WRITTEN}), &call));

    gc_gemm gemm = {.flags = flags, .batch = 1, .alpha = alpha, .beta = beta};
    size_t b_rows = 0;
    GC_TRY(as_matrices("a", a, flags & GC_TRANSPOSE_A, &gemm.a, &gemm.m, &gemm.k));
    GC_TRY(as_matrices("b", b, flags & GC_TRANSPOSE_B, &gemm.b, &b_rows, &gemm.n));
    if (b_rows != gemm.k)
        return gc_fail_invalid("a %zu by %zu matrix cannot multiply a %zu by %zu one", gemm.m,
                               gemm.k, b_rows, gemm.n);
    if (a->ndim > 2 && b->ndim > 2)
        GC_TRY(expect_batch("b", b, a, b->shape[b->ndim - 2], b->shape[b->ndim - 1]));
    GC_TRY(expect_batch("out", out, a->ndim > 2 ? a : b, gemm.m, gemm.n));

    for (int axis = 0; axis < out->ndim - 2; axis++)
        gemm.batch *= out->shape[axis];
    gemm.c = (gc_matrices){out->data, gemm.n, gemm.m * gemm.n};
    return gc_call_gemm(&call, &gemm);
}
