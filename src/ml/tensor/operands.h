/* The argument checks that every back end shares. */
#ifndef GC_ML_TENSOR_OPERANDS_H
#define GC_ML_TENSOR_OPERANDS_H

#include "base/error.h"
#include "ml/tensor/ops.h"
#include "ml/tensor/tensor.h"

enum {
    GC_OPERAND_OPTIONAL = 1,
    GC_OPERAND_WRITTEN = 2,
    GC_OPERAND_IN_PLACE = 4, /* May be the very elements of another operand with this flag. */
    GC_OPERAND_INDEX = 8     /* Holds int64, whatever the others hold. */
};

typedef struct gc_operand {
    const char *name;
    const gc_tensor *tensor;
    unsigned flags;
} gc_operand;

/* Where a checked call runs. */
typedef struct gc_call {
    gc_session *session;
    const gc_typed_ops *kernels;
    gc_type type;
    size_t element_size;
} gc_call;

/*
 * Checks that the operands are present, of the first one's floating-point type and device, and
 * that nothing written overlaps another. The list ends with an entry that has no name.
 */
gc_status gc_call_begin(gc_context *context, const gc_operand *operands, gc_call *call);

#define GC_OPERANDS(...) ((const gc_operand[]){__VA_ARGS__, {0}})

/* gc_call_begin() for an input and an output of its shape, which may be the input. */
gc_status gc_call_element_wise(gc_context *context, const char *in_name, const gc_tensor *in,
                               const char *out_name, const gc_tensor *out, gc_call *call);

/* These three accept an absent tensor. */
gc_status gc_expect_shape(const char *name, const gc_tensor *tensor, int ndim, const size_t *shape);
gc_status gc_expect_like(const char *name, const gc_tensor *tensor, const gc_tensor *prototype);
gc_status gc_expect_ndim(const char *name, const gc_tensor *tensor, int ndim);

/* BLAS counts in ints. */
gc_status gc_expect_blas_size(size_t size);

bool gc_tensors_overlap(const gc_tensor *a, const gc_tensor *b);

/* "[2, 3]" and "the CPU" or "GPU 1", for messages. */
typedef struct gc_label {
    char text[GC_TENSOR_MAX_NDIM * 22 + 3];
} gc_label;

gc_label gc_shape_label(int ndim, const size_t *shape);
gc_label gc_device_label(gc_device device);

/* Runs a product of any size that BLAS can count, empty ones too. */
gc_status gc_call_gemm(const gc_call *call, const gc_gemm *gemm);

#endif
