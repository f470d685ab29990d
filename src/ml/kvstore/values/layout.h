/* What workers must agree on about a key, and where its elements live. */
#ifndef GC_ML_KVSTORE_VALUES_LAYOUT_H
#define GC_ML_KVSTORE_VALUES_LAYOUT_H

#include "ml/kvstore/values/compress.h"
#include "ml/sparse/sparse.h"

#include <gc/ml/kvstore.h>

/* It has no padding, so it travels and compares as bytes. */
typedef struct gc_kv_layout {
    int64_t key;  /* -1 for a string key. */
    gc_type type; /* Of operands. */
    size_t shape[GC_TENSOR_MAX_NDIM];
    size_t shard_bound;
    int32_t ndim;
    int32_t row_sparse;
    gc_quantiser quantiser; /* Of its dense pushes between processes. */
} gc_kv_layout;

/* A key as text: its name, or its number in decimal. */
typedef char gc_kv_label[GC_KV_NAME_MAX + 1];

/* Some of a key's elements, in order. Those of a row-sparse key are whole rows. */
typedef struct gc_kv_range {
    size_t offset, count;
} gc_kv_range;

static inline bool gc_kv_is_real(gc_type type)
{
    return type >= GC_FLOAT16;
}

size_t gc_kv_layout_count(const gc_kv_layout *layout);

/* Elements in one row. */
size_t gc_kv_layout_width(const gc_kv_layout *layout);

/* The type in which the store sums and keeps it: 16-bit floats have float32 master copies. */
gc_type gc_kv_layout_stored_type(const gc_kv_layout *layout);

/* Describes, without data, the tensor that holds `range`. Integers stay on the host. */
gc_tensor gc_kv_layout_prototype(const gc_kv_layout *layout, gc_kv_range range, gc_device device);

/* Makes an uninitialised tensor with the type, shape and device of `prototype`. */
gc_status gc_kv_allocate_like(gc_context *context, const gc_tensor *prototype, gc_tensor **tensor);

/* The same over `memory` on the host, which is released with the tensor, or at a failure. */
gc_status gc_kv_adopt_like(const gc_tensor *prototype, void *memory, void (*release)(void *),
                           gc_tensor **tensor);

/* Whether `server` of `servers` holds part of the key, and which. */
bool gc_kv_layout_shard(const gc_kv_layout *layout, const char *label, int server, int servers,
                        gc_kv_range *range);

/* GC_ERR_MISMATCH, with both layouts spelt out, unless they are the same. */
gc_status gc_kv_layout_compare(const char *label, const gc_kv_layout *ours,
                               const gc_kv_layout *theirs);

#endif
