/* Values that may be dense or row-sparse, and their sums. */
#ifndef GC_ML_KVSTORE_VALUES_VALUE_H
#define GC_ML_KVSTORE_VALUES_VALUE_H

#include "ml/kvstore/values/layout.h"

/* It owns one handle or the other. */
typedef struct gc_kv_value {
    gc_tensor *dense;
    gc_sparse *rows;
} gc_kv_value;

void gc_kv_value_release(gc_kv_value *value);

/* Makes a row-sparse array like `prototype`, over `ids`, which are on the host. */
gc_status gc_kv_rows_create(gc_context *context, const gc_tensor *prototype, const gc_tensor *ids,
                            const gc_tensor *values, gc_sparse **rows);

/* Makes `value` dense and like `prototype`. With `fresh`, it gets memory of its own. */
gc_status gc_kv_value_densify(gc_context *context, const gc_tensor *prototype, bool fresh,
                              gc_kv_value *value);

/* to += from, for tensors of one size and device and any stored type. */
gc_status gc_kv_add(gc_context *context, const gc_tensor *from, gc_tensor *to);

/*
 * Leaves the sum of `parts`, like `prototype`, in parts[0]; it is row-sparse if they all are. Dense
 * parts are added pairwise, in the order of an allreduce, and overwritten only if `writable`.
 */
gc_status gc_kv_sum(gc_context *context, const gc_tensor *prototype, gc_kv_value *parts,
                    size_t count, bool writable);

/* A flat tensor over some elements of `base`, which it does not keep alive. */
gc_tensor gc_kv_slice(const gc_tensor *base, size_t offset, size_t count);

/* Gives `tensor` the type and shape of `prototype`, which has as many bytes. */
void gc_kv_reinterpret(gc_tensor *tensor, const gc_tensor *prototype);

/* An uninitialised list of bytes on the host. */
gc_status gc_kv_bytes_create(size_t count, gc_tensor **bytes);

/* Rows in transit are their ids, then their values. Packing makes the ids relative to `range`. */
size_t gc_kv_rows_locate(const gc_tensor *ids, size_t width, gc_kv_range range, size_t *first);
gc_status gc_kv_rows_pack(gc_context *context, const gc_tensor *ids, const gc_tensor *values,
                          size_t width, gc_kv_range range, gc_tensor **packed);
gc_status gc_kv_rows_unpack(gc_context *context, const gc_tensor *prototype, void *packed,
                            size_t bytes, gc_sparse **rows);

#endif
