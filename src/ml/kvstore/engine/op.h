/* A worker's keys, the ops queued on them, and what every back end does to an op. */
#ifndef GC_ML_KVSTORE_ENGINE_OP_H
#define GC_ML_KVSTORE_ENGINE_OP_H

#include "ml/kvstore/node/node.h"
#include "ml/kvstore/protocol/kinds.h"

#include <sys/queue.h>

typedef struct gc_kv_output {
    gc_tensor *dense;
    gc_sparse **sparse;
    gc_device device;
} gc_kv_output;

typedef struct gc_kv_op {
    STAILQ_ENTRY(gc_kv_op) next;
    gc_kv_kind kind;
    struct gc_kv_key *key;
    int priority;
    uint64_t sequence, begun;
    GC_ARRAY(gc_kv_value) inputs; /* Once prepared, the first is their sum. */
    GC_ARRAY(gc_kv_output) outputs;
    gc_tensor *ids;     /* Of the rows to pull: distinct, rising, on the host. */
    gc_tensor *body;    /* A command's bytes on the host, or the compressed sum beside the sum. */
    gc_kv_state *state; /* The caller's, to fetch or restore. */
    int64_t number;     /* A command's head, or a barrier's flags. */
    uint64_t step;
    bool prepared;
} gc_kv_op;

typedef struct gc_kv_key {
    gc_kv_label label; /* Empty for the control key. */
    int index;         /* 0 for the control key. */
    gc_kv_layout layout;
    bool inherited; /* From the running job, by a late worker. */
    /* Under the engine's lock. */
    bool declared;
    STAILQ_HEAD(, gc_kv_op) ops;
    /* The engine's while the key has ops. */
    gc_kv_param param;     /* Unless there are servers. */
    gc_tensor *sum_buffer; /* For a sum that may fail half way. */
    GC_ARRAY(gc_tensor *) residuals;
    uint32_t writes;    /* How many have gone to the servers. */
    gc_kv_op *ready_op; /* Taken from the queue, and waiting for the other workers. */
} gc_kv_key;

void gc_kv_key_free(gc_kv_key *key);

gc_status gc_kv_op_create(gc_kv_kind kind, gc_kv_key *key, gc_kv_op **op);

/* Frees what the op holds, but not the op. It may wait until a GPU is idle. */
void gc_kv_op_release(gc_kv_op *op);
void gc_kv_op_free(gc_kv_op *op);

gc_tensor gc_kv_key_prototype(const gc_kv_key *key, gc_device device);

/* Sums the inputs and compresses the sum, once however often it is called. */
gc_status gc_kv_op_prepare(const gc_kv_node *node, gc_kv_op *op);

/* Fills the outputs from the key's value on the host or a GPU, or from the rows asked for. */
gc_status gc_kv_op_deliver(gc_context *context, gc_kv_op *op, const gc_tensor *pulled);

/* The same from the key's own parameter. */
gc_status gc_kv_op_pull(gc_context *context, gc_kv_op *op);

#endif
