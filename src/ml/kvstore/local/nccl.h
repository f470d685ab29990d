/*
 * Sums and copies across a process's GPUs. Each GPU takes one slice of the elements, so all links
 * work at once. NCCL moves the slices, but does not add them: its order depends on the machine.
 */
#ifndef GC_ML_KVSTORE_LOCAL_NCCL_H
#define GC_ML_KVSTORE_LOCAL_NCCL_H

#include "base/array.h"
#include "ml/context/clique.h"
#include "ml/kvstore/values/value.h"

/* Zeroed but for its context, it is ready. NCCL is loaded, and GPUs are connected, as needed. */
typedef struct gc_kv_nccl {
    gc_context *context;
    const gc_clique_ops *ops;
    gc_clique *clique;
    uint64_t gpus; /* The clique's, a bit each. */
    gc_buffer scratch[GC_MAX_GPUS];
    GC_ARRAY(gc_clique_move) moves; /* For the next launch. */
} gc_kv_nccl;

/* Gives the bits of gc_kv_sum(), for parts on GPUs that are like `sum`. They stay as they are. */
gc_status gc_kv_nccl_sum(gc_kv_nccl *nccl, const gc_kv_value *parts, int count, gc_tensor *sum);

/* Copies `value` to targets that are like it, on GPUs, and share no memory. */
gc_status gc_kv_nccl_broadcast(gc_kv_nccl *nccl, const gc_tensor *value, gc_tensor *const *targets,
                               int count);

void gc_kv_nccl_release(gc_kv_nccl *nccl);

#endif
