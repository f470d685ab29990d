#include "ml/tensor/operands.h"

#include <limits.h>
#include <stdio.h>

gc_label gc_shape_label(int ndim, const size_t *shape)
{
    gc_label label = {"["};
    int length = 1;
    for (int axis = 0; axis < ndim; axis++)
        length += sprintf(label.text + length, "%s%zu", axis ? ", " : "", shape[axis]);
    label.text[length] = ']';
    return label;
}

gc_label gc_device_label(gc_device device)
{
    gc_label label = {"the CPU"};
    if (device != GC_DEVICE_CPU)
        sprintf(label.text, "GPU %d", device);
    return label;
}

bool gc_tensors_overlap(const gc_tensor *a, const gc_tensor *b)
{
    uintptr_t a_start = (uintptr_t)a->data, b_start = (uintptr_t)b->data;
    return a->device == b->device && a->count && b->count &&
           a_start < b_start + gc_tensor_bytes(b) && b_start < a_start + gc_tensor_bytes(a);
}

static gc_status check_against_first(const gc_operand *operand, const gc_operand *first)
{
    const gc_tensor *tensor = operand->tensor;
    if (operand->flags & GC_OPERAND_INDEX) {
        if (tensor->type != GC_INT64)
            return gc_fail_invalid("%s is %s, but must be int64", operand->name,
                                   gc_type_name(tensor->type));
    } else if (tensor->type != first->tensor->type) {
        return gc_fail_invalid("%s is %s, but %s is %s", operand->name, gc_type_name(tensor->type),
                               first->name, gc_type_name(first->tensor->type));
    }
    if (tensor->device != first->tensor->device)
        return gc_fail_invalid("%s is on %s, but %s is on %s", operand->name,
                               gc_device_label(tensor->device).text, first->name,
                               gc_device_label(first->tensor->device).text);
    return GC_OK;
}

static gc_status check_apart(const gc_operand *a, const gc_operand *b)
{
    if (!((a->flags | b->flags) & GC_OPERAND_WRITTEN) || !gc_tensors_overlap(a->tensor, b->tensor))
        return GC_OK;
    if (a->flags & b->flags & GC_OPERAND_IN_PLACE && a->tensor->data == b->tensor->data &&
        a->tensor->count == b->tensor->count)
        return GC_OK;
    return gc_fail_invalid("%s overlaps %s", a->name, b->name);
}

gc_status gc_call_begin(gc_context *context, const gc_operand *operands, gc_call *call)
{
    const gc_tensor *first = operands->tensor;
    if (!first)
        return gc_fail_invalid("%s is NULL", operands->name);
    if (first->type != GC_FLOAT32 && first->type != GC_FLOAT64)
        return gc_fail_invalid("%s is %s, but arithmetic needs float32 or float64; "
                               "gc_tensor_copy() converts",
                               operands->name, gc_type_name(first->type));

    for (const gc_operand *operand = operands + 1; operand->name; operand++) {
        if (!operand->tensor) {
            if (operand->flags & GC_OPERAND_OPTIONAL)
                continue;
            return gc_fail_invalid("%s is NULL", operand->name);
        }
        GC_TRY(check_against_first(operand, operands));
        for (const gc_operand *earlier = operands; earlier < operand; earlier++)
            if (earlier->tensor)
                GC_TRY(check_apart(operand, earlier));
    }

    GC_TRY(gc_context_session(context, first->device, &call->session));
    const gc_device_ops *ops = call->session->ops;
    call->kernels = first->type == GC_FLOAT32 ? &ops->float32 : &ops->float64;
    call->type = first->type;
    call->element_size = gc_type_size(first->type);
    return GC_OK;
}

gc_status gc_call_element_wise(gc_context *context, const char *in_name, const gc_tensor *in,
                               const char *out_name, const gc_tensor *out, gc_call *call)
{
    GC_TRY(gc_call_begin(context,
                         GC_OPERANDS({in_name, in, GC_OPERAND_IN_PLACE},
                                     {out_name, out, GC_OPERAND_IN_PLACE | GC_OPERAND_WRITTEN}),
                         call));
    return gc_expect_like(out_name, out, in);
}

gc_status gc_expect_shape(const char *name, const gc_tensor *tensor, int ndim, const size_t *shape)
{
    if (!tensor)
        return GC_OK;
    bool same = tensor->ndim == ndim;
    for (int axis = 0; same && axis < ndim; axis++)
        same = tensor->shape[axis] == shape[axis];
    if (same)
        return GC_OK;
    return gc_fail_invalid("%s has shape %s, but must have %s", name,
                           gc_shape_label(tensor->ndim, tensor->shape).text,
                           gc_shape_label(ndim, shape).text);
}

gc_status gc_expect_like(const char *name, const gc_tensor *tensor, const gc_tensor *prototype)
{
    return gc_expect_shape(name, tensor, prototype->ndim, prototype->shape);
}

gc_status gc_expect_ndim(const char *name, const gc_tensor *tensor, int ndim)
{
    if (!tensor || tensor->ndim == ndim)
        return GC_OK;
    return gc_fail_invalid("%s has shape %s, but must be %d-dimensional", name,
                           gc_shape_label(tensor->ndim, tensor->shape).text, ndim);
}

gc_status gc_expect_blas_size(size_t size)
{
    if (size > INT_MAX)
        return gc_fail_invalid("a matrix has %zu rows or columns, but the limit is %d", size,
                               INT_MAX);
    return GC_OK;
}

gc_status gc_call_gemm(const gc_call *call, const gc_gemm *gemm)
{
    const size_t sizes[] = {gemm->batch,   gemm->m,       gemm->n,      gemm->k,
                            gemm->a.pitch, gemm->b.pitch, gemm->c.pitch};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        GC_TRY(gc_expect_blas_size(sizes[i]));
    if (!gemm->batch || !gemm->m || !gemm->n)
        return GC_OK;
    return call->kernels->tensor->gemm(call->session, gemm);
}
