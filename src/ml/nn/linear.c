#include "ml/nn/linear.h"

#include <gc/ml/nn.h>

static gc_status multiply(const gc_call *call, unsigned flags, size_t m, size_t n, size_t k,
                          void *a, void *b, double beta, void *c)
{
    gc_gemm gemm = gc_dense_gemm(flags, m, n, k, a, b, beta, c);
    return gc_call_gemm(call, &gemm);
}

gc_status gc_linear_apply(const gc_call *call, const gc_linear *layer, const void *bias, void *y)
{
    GC_TRY(multiply(call, GC_TRANSPOSE_B, layer->rows, layer->out, layer->in, layer->x,
                    layer->weights, 0, y));
    if (!bias || !layer->rows || !layer->out)
        return GC_OK;
    gc_broadcast_plan by_rows = {2, {layer->rows, layer->out}, {layer->out, 1}, {0, 1}};
    return call->kernels->tensor->binary(call->session, GC_BINARY_ADD, &by_rows, y, bias, y);
}

gc_status gc_linear_derive(const gc_call *call, const gc_linear *layer, void *dy, double dx_beta,
                           void *dx, void *dweights, void *dbias)
{
    if (dweights)
        GC_TRY(multiply(call, GC_TRANSPOSE_A, layer->out, layer->in, layer->rows, dy, layer->x, 0,
                        dweights));
    if (dbias && layer->out)
        GC_TRY(call->kernels->tensor->reduce(call->session, GC_REDUCTION_SUM, 1, layer->rows,
                                             layer->out, dy, dbias));
    if (!dx)
        return GC_OK;
    return multiply(call, 0, layer->rows, layer->in, layer->out, dy, layer->weights, dx_beta, dx);
}

/* Checks the shapes that both passes share. The names are those of y and the bias, or gradients. */
static gc_status describe(const gc_tensor *x, const gc_tensor *weights, const gc_operand *y,
                          const gc_operand *bias, gc_linear *layer)
{
    GC_TRY(gc_expect_ndim("weights", weights, 2));
    if (!x->ndim)
        return gc_expect_ndim("x", x, 1);
    *layer = (gc_linear){1, weights->shape[1], weights->shape[0], x->data, weights->data};
    for (int axis = 0; axis < x->ndim - 1; axis++)
        layer->rows *= x->shape[axis];

    gc_tensor expected = *x;
    expected.shape[x->ndim - 1] = layer->in;
    GC_TRY(gc_expect_like("x", x, &expected));
    expected.shape[x->ndim - 1] = layer->out;
    GC_TRY(gc_expect_like(y->name, y->tensor, &expected));
    return gc_expect_shape(bias->name, bias->tensor, 1, &layer->out);
}

gc_status gc_linear_forward(gc_context *context, const gc_tensor *x, const gc_tensor *weights,
                            const gc_tensor *bias, gc_tensor *y)
{
    const gc_operand *operands =
        GC_OPERANDS({"x", x, 0}, {"weights", weights, 0}, {"y", y, GC_OPERAND_WRITTEN},
                    {"bias", bias, GC_OPERAND_OPTIONAL});
    gc_call call;
    gc_linear layer = {0};
    GC_TRY(gc_call_begin(context, operands, &call));
    GC_TRY(describe(x, weights, &operands[2], &operands[3], &layer));
    return gc_linear_apply(&call, &layer, gc_tensor_data(bias), y->data);
}

gc_status gc_linear_backward(gc_context *context, const gc_tensor *x, const gc_tensor *weights,
                             const gc_tensor *dy, gc_tensor *dx, gc_tensor *dweights,
                             gc_tensor *dbias)
{
    const unsigned result = GC_OPERAND_OPTIONAL | GC_OPERAND_WRITTEN;
    const gc_operand *operands =
        GC_OPERANDS({"x", x, 0}, {"weights", weights, 0}, {"dy", dy, 0}, {"dbias", dbias, result},
                    {"dx", dx, result}, {"dweights", dweights, result});
    gc_call call;
    gc_linear layer = {0};
    GC_TRY(gc_call_begin(context, operands, &call));
    GC_TRY(describe(x, weights, &operands[2], &operands[3], &layer));
    GC_TRY(gc_expect_like("dx", dx, x));
    GC_TRY(gc_expect_like("dweights", dweights, weights));
    return gc_linear_derive(&call, &layer, dy->data, 0, gc_tensor_data(dx),
                            gc_tensor_data(dweights), gc_tensor_data(dbias));
}
