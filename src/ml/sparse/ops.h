/*
 * The sparse part of the device interface; see context/device.h. Indices are worked out on the
 * host, so a device only moves and multiplies values. A CSR element counts as a row of width 1.
 */
#ifndef GC_ML_SPARSE_OPS_H
#define GC_ML_SPARSE_OPS_H

#include "ml/context/device.h"

typedef struct gc_row_ops {
    /* Row i of `to` becomes row map[i] of `from`, or zeros where map[i] is negative. */
    gc_status (*gather)(gc_session *, size_t count, size_t row_bytes, const int64_t *map,
                        const void *from, void *to);
    /* Row map[i] of `to` becomes row i of `from`. The map has no repeats. */
    gc_status (*scatter)(gc_session *, size_t count, size_t row_bytes, const int64_t *map,
                         const void *from, void *to);
    /* marks[i] becomes whether row i has an element that does not equal 0. */
    gc_status (*mark_nonzero)(gc_session *, gc_type, size_t count, size_t width, const void *from,
                              uint8_t *marks);
} gc_row_ops;

/* c = alpha a b + beta c, for CSR a or its transpose. b and c are row-major, `width` wide. */
typedef struct gc_csr_product {
    bool transposed;
    size_t rows, columns, stored, width; /* Of a, before transposition; any but `width` may be 0. */
    const int64_t *offsets, *indices;
    const void *values, *b;
    void *c;
    double alpha, beta;
} gc_csr_product;

typedef struct gc_sparse_ops {
    /* As scatter(), but adding. */
    gc_status (*scatter_add)(gc_session *, size_t count, size_t width, const int64_t *map,
                             const void *from, void *to);
    gc_status (*csr_matmul)(gc_session *, const gc_csr_product *);
} gc_sparse_ops;

extern const gc_row_ops gc_cpu_rows;
extern const gc_sparse_ops gc_cpu_sparse_float32, gc_cpu_sparse_float64;

#endif
