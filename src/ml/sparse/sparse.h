/* A sparse array's representation. */
#ifndef GC_ML_SPARSE_SPARSE_H
#define GC_ML_SPARSE_SPARSE_H

#include "ml/sparse/ops.h"
#include "ml/tensor/operands.h"

#include <gc/ml/sparse.h>

struct gc_sparse {
    gc_sparse_format format;
    int ndim;
    size_t shape[GC_TENSOR_MAX_NDIM];
    size_t width; /* Values for each index. */
    gc_tensor *offsets, *indices, *values;
    gc_tensor *host_offsets, *host_indices; /* The same memory, on the CPU. */
};

static inline int64_t *gc_ids(const gc_tensor *host)
{
    return host->data;
}

/* An uninitialised list of int64 on the host. */
gc_status gc_ids_create(gc_context *context, size_t count, gc_tensor **ids);

/* The distinct values of a list, ascending, on the host. Each must be in [0, limit). */
gc_status gc_ids_distinct(gc_context *context, const gc_tensor *ids, size_t limit,
                          gc_tensor **distinct);

/* The same, for a tensor of any type and shape. Each element must be an exact index. */
gc_status gc_ids_distinct_of_any(gc_context *context, const gc_tensor *ids, size_t limit,
                                 gc_tensor **distinct);

/* Where `id` is in a rising host list, or -1. */
int64_t gc_ids_find(const gc_tensor *ids, int64_t id);

/*
 * Makes an array of zero values with the type, device and shape of `prototype` (whose data is not
 * read), around valid host indices that it shares. Without offsets it is row-sparse.
 */
gc_status gc_sparse_assemble(gc_context *context, const gc_tensor *prototype,
                             const gc_tensor *offsets, const gc_tensor *indices,
                             gc_sparse **sparse);

/* Describes the dense form of `sparse`, without data or count. */
gc_tensor gc_sparse_prototype(const gc_sparse *sparse);

/* Returns `status`, after storing `made` in `sparse` if that is GC_OK, or else freeing it. */
gc_status gc_sparse_publish(gc_status status, gc_sparse *made, gc_sparse **sparse);

gc_status gc_expect_format(const char *name, const gc_sparse *sparse, gc_sparse_format format);

/* Checks that an output overlaps no part of `sparse`. */
gc_status gc_expect_apart(const char *name, const gc_tensor *output, const gc_sparse *sparse);

typedef enum gc_row_move {
    GC_ROWS_GATHER,
    GC_ROWS_SCATTER,
    GC_ROWS_SCATTER_ADD
} gc_row_move;

/* Runs one of the moves of ops.h, on rows of `width` elements, with a map on any device. */
gc_status gc_move_rows(gc_context *context, gc_row_move move, const gc_tensor *map, size_t width,
                       const gc_tensor *from, gc_tensor *to);

#endif
