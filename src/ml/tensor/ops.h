/* The tensor part of the device interface; see context/device.h. */
#ifndef GC_ML_TENSOR_OPS_H
#define GC_ML_TENSOR_OPS_H

#include "ml/context/device.h"
#include "ml/context/philox.h"

#include <gc/ml/math.h>

/* Walks an output in order, and two inputs by strides in elements, 0 where they are broadcast. */
typedef struct gc_broadcast_plan {
    int ndim; /* At least 1. Along the last axis, the strides are 0 or 1. */
    size_t shape[GC_TENSOR_MAX_NDIM];
    size_t a_strides[GC_TENSOR_MAX_NDIM];
    size_t b_strides[GC_TENSOR_MAX_NDIM];
} gc_broadcast_plan;

/* Row-major matrices: element (i, j) of number n is at n * stride + i * pitch + j. */
typedef struct gc_matrices {
    void *data;
    size_t pitch;
    size_t stride;
} gc_matrices;

/* c = alpha a b + beta c, where c is m by n. Sizes and pitches fit an int; only k may be 0. */
typedef struct gc_gemm {
    unsigned flags;
    size_t batch, m, n, k;
    double alpha, beta;
    gc_matrices a, b, c;
} gc_gemm;

/* One product of matrices that have no gaps between their rows. */
static inline gc_gemm gc_dense_gemm(unsigned flags, size_t m, size_t n, size_t k, void *a, void *b,
                                    double beta, void *c)
{
    gc_matrices left = {a, flags & GC_TRANSPOSE_A ? m : k, 0};
    gc_matrices right = {b, flags & GC_TRANSPOSE_B ? k : n, 0};
    gc_gemm gemm = {flags, 1, m, n, k, 1, beta, left, right, {c, n, 0}};
    return gemm;
}

typedef struct gc_convert_ops {
    gc_status (*convert)(gc_session *, size_t count, gc_type from_type, const void *from,
                         gc_type to_type, void *to);
} gc_convert_ops;

typedef struct gc_tensor_ops {
    gc_status (*fill)(gc_session *, size_t count, double value, void *out);
    /*
     * A unit u is the top 24 bits of one word for float32, and the top 53 bits of two (low word
     * first) for float64. uniform() gives low + u (high - low), computed in float64 and kept below
     * `high`. normal() turns each pair of units into a pair of values, by Box and Muller.
     */
    gc_status (*uniform)(gc_session *, size_t count, gc_draw, double low, double high, void *out);
    gc_status (*normal)(gc_session *, size_t count, gc_draw, double mean, double deviation,
                        void *out);
    gc_status (*unary)(gc_session *, gc_unary, size_t count, const void *x, void *out);
    gc_status (*binary)(gc_session *, gc_binary, const gc_broadcast_plan *, const void *a,
                        const void *b, void *out);
    gc_status (*axpby)(gc_session *, size_t count, double alpha, const void *x, double beta,
                       void *y);
    /* From [outer, length, inner] to [outer, inner]. `length` may be 0 for a sum or a norm. */
    gc_status (*reduce)(gc_session *, gc_reduction, size_t outer, size_t length, size_t inner,
                        const void *x, void *out);
    gc_status (*gemm)(gc_session *, const gc_gemm *);
} gc_tensor_ops;

extern const gc_convert_ops gc_cpu_convert;
extern const gc_tensor_ops gc_cpu_tensor_float32, gc_cpu_tensor_float64;

#endif
