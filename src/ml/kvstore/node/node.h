/* What a store has in every role: worker, server or scheduler. */
#ifndef GC_ML_KVSTORE_NODE_NODE_H
#define GC_ML_KVSTORE_NODE_NODE_H

#include "ml/kvstore/cluster/cluster.h"
#include "ml/kvstore/values/param.h"

typedef struct gc_kv_type {
    const char *name;
    bool distributed, on_gpu, asynchronous;
    bool uses_nccl; /* And so takes only dense, uncompressed values. */
} gc_kv_type;

typedef struct gc_kv_position {
    int rank, size;
} gc_kv_position;

typedef struct gc_kv_node {
    /* Fixed once it is open. */
    const gc_kv_type *type;
    gc_kvstore_options options; /* With the defaults filled in. */
    gc_device device;
    gc_context *context;    /* For a worker's engine, or a server's loop. */
    gc_kv_cluster *cluster; /* NULL in a local store and in a scheduler. */
    gc_kv_wakeup wakeup;

    /* The caller's. A worker changes the rule only while nothing is pending. */
    gc_kv_rule rule;
    gc_kv_position position;
    uint64_t step;
} gc_kv_node;

gc_status gc_kv_find_type(const char *name, const gc_kv_type **type);

/* A worker or a server joins its job. The node is to be closed after a failure too. */
gc_status gc_kv_node_open(gc_kv_node *node, const gc_kv_type *type, gc_kvstore_options options);
gc_status gc_kv_node_close(gc_kv_node *node);

#endif
