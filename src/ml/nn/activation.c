/* Activations, softmax and its cross-entropy. */
#include "ml/nn/ops.h"
#include "ml/tensor/operands.h"

#include <math.h>

static gc_status complete_activation(gc_activation kind, double *coefficient)
{
    if ((unsigned)kind > GC_ACTIVATION_SWISH)
        return gc_fail_invalid("%d is not a gc_activation", kind);
    if (kind < GC_ACTIVATION_CLIPPED_RELU && *coefficient != 0)
        return gc_fail_invalid("this activation has no coefficient, so it must be 0");
    if (!isfinite(*coefficient) || *coefficient < 0)
        return gc_fail_invalid("the coefficient is %g, but must be positive", *coefficient);
    if (*coefficient == 0)
        *coefficient = kind == GC_ACTIVATION_CLIPPED_RELU ? 6 : 1;
    return GC_OK;
}

/* `kept` is what the forward call read or wrote. */
static gc_status begin_backward(gc_context *context, const char *name, const gc_tensor *kept,
                                const gc_tensor *dy, gc_tensor *dx, gc_call *call)
{
    GC_TRY(gc_call_element_wise(context, name, kept, "dx", dx, call));
    return gc_call_element_wise(context, "dy", dy, "dx", dx, call);
}

gc_status gc_activation_forward(gc_context *context, gc_activation kind, double coefficient,
                                const gc_tensor *x, gc_tensor *y)
{
    GC_TRY(complete_activation(kind, &coefficient));
    gc_call call;
    GC_TRY(gc_call_element_wise(context, "x", x, "y", y, &call));
    if (!x->count)
        return GC_OK;
    return call.kernels->nn->activation(call.session, kind, coefficient, x->count, x->data,
                                        y->data);
}

gc_status gc_activation_backward(gc_context *context, gc_activation kind, double coefficient,
                                 const gc_tensor *x, const gc_tensor *dy, gc_tensor *dx)
{
    GC_TRY(complete_activation(kind, &coefficient));
    gc_call call;
    GC_TRY(begin_backward(context, "x", x, dy, dx, &call));
    if (!x->count)
        return GC_OK;
    return call.kernels->nn->activation_backward(call.session, kind, coefficient, x->count, x->data,
                                                 dy->data, dx->data);
}

static gc_status softmax_width(gc_softmax kind, const gc_tensor *tensor, size_t *width)
{
    if (kind != GC_SOFTMAX_PLAIN && kind != GC_SOFTMAX_LOG)
        return gc_fail_invalid("%d is not a gc_softmax", kind);
    if (!tensor->ndim || !tensor->shape[tensor->ndim - 1])
        return gc_fail_invalid("softmax needs a last axis that is not empty");
    *width = tensor->shape[tensor->ndim - 1];
    return GC_OK;
}

gc_status gc_softmax_forward(gc_context *context, gc_softmax kind, const gc_tensor *x, gc_tensor *y)
{
    gc_call call;
    size_t width;
    GC_TRY(gc_call_element_wise(context, "x", x, "y", y, &call));
    GC_TRY(softmax_width(kind, x, &width));
    if (!x->count)
        return GC_OK;
    return call.kernels->nn->softmax(call.session, kind, x->count / width, width, x->data, y->data);
}

gc_status gc_softmax_backward(gc_context *context, gc_softmax kind, const gc_tensor *y,
                              const gc_tensor *dy, gc_tensor *dx)
{
    gc_call call;
    size_t width;
    GC_TRY(begin_backward(context, "y", y, dy, dx, &call));
    GC_TRY(softmax_width(kind, y, &width));
    if (!y->count)
        return GC_OK;
    return call.kernels->nn->softmax_backward(call.session, kind, y->count / width, width, y->data,
                                              dy->data, dx->data);
}

static gc_status check_labels(gc_context *context, const gc_tensor *labels, size_t classes)
{
    gc_tensor *host;
    GC_TRY(gc_tensor_mirror(context, labels, GC_DEVICE_CPU, &host));
    const int64_t *values = host->data;
    gc_status status = GC_OK;
    for (size_t i = 0; status == GC_OK && i < host->count; i++)
        if ((uint64_t)values[i] >= classes)
            status = gc_fail_invalid("labels[%zu] is %lld, but the classes are 0 to %zu", i,
                                     (long long)values[i], classes - 1);
    gc_tensor_free(host);
    return status;
}

gc_status gc_softmax_cross_entropy(gc_context *context, const gc_tensor *logits,
                                   const gc_tensor *labels, gc_tensor *loss, gc_tensor *dlogits)
{
    gc_call call;
    GC_TRY(gc_call_begin(
        context,
        GC_OPERANDS(
            {"logits", logits, GC_OPERAND_IN_PLACE}, {"labels", labels, GC_OPERAND_INDEX},
            {"loss", loss, GC_OPERAND_WRITTEN},
            {"dlogits", dlogits, GC_OPERAND_OPTIONAL | GC_OPERAND_WRITTEN | GC_OPERAND_IN_PLACE}),
        &call));
    size_t classes;
    GC_TRY(softmax_width(GC_SOFTMAX_LOG, logits, &classes));
    GC_TRY(gc_expect_shape("labels", labels, logits->ndim - 1, logits->shape));
    GC_TRY(gc_expect_like("dlogits", dlogits, logits));
    if (loss->count != 1)
        return gc_expect_shape("loss", loss, GC_SHAPE(1));
    GC_TRY(check_labels(context, labels, classes));
    if (!labels->count)
        return gc_tensor_clear(context, loss);
    return call.kernels->nn->cross_entropy(call.session, labels->count, classes, logits->data,
                                           labels->data, loss->data, gc_tensor_data(dlogits));
}
