/*
 * A store's insides. The caller's thread checks calls and queues them as ops, one queue for each
 * key. An engine thread takes the first op of each queue, by priority, and a back end runs it.
 */
#ifndef GC_ML_KVSTORE_STORE_H
#define GC_ML_KVSTORE_STORE_H

#include "ml/kvstore/cluster.h"
#include "ml/kvstore/slot.h"

#include <gc/driver.h>
#include <jansson.h>
#include <sys/queue.h>

/* safetensors names that start so hold optimiser state. */
#define GC_KV_STATE_PREFIX "__optimiser__."

typedef enum gc_kv_kind {
    GC_KV_INIT,
    GC_KV_PUSH, /* Like an init, it may have outputs too. */
    GC_KV_PULL,
    GC_KV_PULL_ROWS,
    GC_KV_FETCH,   /* Of a key's state, from the servers. */
    GC_KV_RESTORE, /* The reverse. */
    GC_KV_BARRIER, /* These are queued on the control key. */
    GC_KV_COMMAND,
    GC_KV_OPTIMISER,
    GC_KV_PROFILE
} gc_kv_kind;

/* What a worker says at a barrier. The result has the bits that all set. */
enum {
    GC_KV_IDLE = 1,
    GC_KV_ASSENT = 2,
    GC_KV_ADMITS = 4,
    GC_KV_OPEN = GC_KV_IDLE | GC_KV_ADMITS /* With both, late workers come in. */
};

typedef struct gc_kv_output {
    gc_tensor *dense;
    gc_sparse **sparse;
    gc_device device;
} gc_kv_output;

typedef struct gc_kv_op {
    STAILQ_ENTRY(gc_kv_op) link;
    gc_kv_kind kind;
    struct gc_kv_key *key;
    int priority;
    uint64_t sequence, begun;
    GC_KV_LIST(gc_kv_value) inputs; /* Once prepared, the first is their sum. */
    GC_KV_LIST(gc_kv_output) outputs;
    gc_tensor *ids;     /* Of the rows to pull: distinct, rising, on the host. */
    gc_tensor *body;    /* A command's bytes on the host, or the compressed sum beside the sum. */
    gc_kv_state *state; /* The caller's, to fetch or restore. */
    int64_t number;     /* A command's head, or a barrier's bits. */
    uint64_t step;
    bool prepared;
} gc_kv_op;

typedef struct gc_kv_key {
    gc_kv_label label; /* Empty for the control key. */
    size_t index;
    gc_kv_form form;
    bool inherited; /* From the running job, by a late worker. */
    /* Under the lock. */
    bool declared;
    STAILQ_HEAD(, gc_kv_op) ops;
    /* The engine's while the key has ops. */
    gc_kv_slot slot;  /* Unless there are servers. */
    gc_tensor *spare; /* Takes an allreduce, which may yet fail. */
    GC_KV_LIST(gc_tensor *) residuals;
    gc_kv_op *offered; /* To the other workers. */
} gc_kv_key;

typedef struct gc_kv_type {
    const char *name;
    bool distributed, on_gpu, asynchronous, dense_only;
} gc_kv_type;

typedef struct gc_kv_backend {
    /* On the caller's thread. It sets store->link, for close() even after a failure. */
    gc_status (*open)(gc_kvstore *store);
    /* Does what it can, and may sleep on the bell. A failure ends the store. */
    gc_status (*turn)(gc_kvstore *store);
    /* Afterwards it uses no op. */
    void (*close)(gc_kvstore *store);
} gc_kv_backend;

extern const gc_kv_backend gc_kv_local, gc_kv_collective, gc_kv_client;

typedef struct gc_kv_place {
    int rank, size;
} gc_kv_place;

struct gc_kvstore {
    const gc_kv_type *type;
    gc_kvstore_options options; /* With the defaults filled in. */
    gc_device device;
    gc_driver *driver; /* A scheduler's. */
    gc_kv_cluster cluster;
    const gc_kv_backend *backend;
    void *link;          /* The back end's own. */
    gc_context *context; /* The engine's. */
    gc_thread engine;

    /* The caller's, which changes the first two only while nothing is pending. */
    gc_kv_rule rule;
    gc_quantiser quantiser;
    gc_kv_place place;
    uint64_t step;
    bool leaves_at_once, has_pushed, has_keys, has_names;
    gc_kv_key control;

    /* Under the bell's lock. */
    gc_kv_bell bell;
    pthread_cond_t finished;
    json_t *places; /* From a label to its index in `keys`. */
    GC_KV_LIST(gc_kv_key *) keys;
    GC_KV_LIST(gc_kv_op *) ready; /* A heap of the first ops, with room for every key's. */
    size_t pending;
    const gc_kv_key *awaited;
    uint64_t sequence;
    bool stopping;
    gc_kv_place latest;
    int64_t verdict; /* The last control op's number. */
    gc_failure ended, unreported, control_failure;
};

/* environment.c: fills in the options' defaults, then joins the job or starts its driver. */
gc_status gc_kv_complete_options(gc_kvstore *store);
gc_status gc_kv_enter_job(gc_kvstore *store);

/* queue.c. Finding and adding keys, and queueing, need the lock. */
gc_kv_key *gc_kv_key_find(const gc_kvstore *store, const char *label);
gc_status gc_kv_key_add(gc_kvstore *store, const char *label, gc_kv_key **key);
void gc_kv_key_free(gc_kv_key *key);
void gc_kv_enqueue(gc_kvstore *store, gc_kv_op *op);
gc_status gc_kv_engine_start(gc_kvstore *store);
void gc_kv_engine_stop(gc_kvstore *store);
/* The most urgent op that may run, or NULL. */
gc_kv_op *gc_kv_take(gc_kvstore *store);
/* Frees `op`. A failure is explained by gc_last_error(). */
void gc_kv_finish(gc_kvstore *store, gc_kv_op *op, gc_status status);
void gc_kv_set_place(gc_kvstore *store, int rank, int size);
/* Waits until `key`, or with NULL every key, has no ops. Fails only if the store has ended. */
gc_status gc_kv_drain(gc_kvstore *store, const gc_kv_key *key);

/* op.c */
gc_status gc_kv_op_create(gc_kv_kind kind, gc_kv_key *key, gc_kv_op **op);
/* Frees all but the op itself, which may wait for a whole GPU. */
void gc_kv_op_release(gc_kv_op *op);
void gc_kv_op_free(gc_kv_op *op);
gc_tensor gc_kv_key_model(const gc_kv_key *key, gc_device device);
/* Sums the inputs and compresses the sum, once however often it is called. */
gc_status gc_kv_op_prepare(gc_kvstore *store, gc_kv_op *op);
/* Fills the outputs from the key's value on the host or a GPU, or from the rows asked for. */
gc_status gc_kv_op_deliver(gc_context *context, gc_kv_op *op, const gc_tensor *pulled);
/* The same from the key's slot. */
gc_status gc_kv_op_pull(gc_context *context, gc_kv_op *op);

/* control.c */
gc_status gc_kv_check_worker(gc_kvstore *store);
gc_status gc_kv_vote(gc_kvstore *store, bool assent, bool *unanimous);
/* Runs a request of gc_kvstore_profile_servers() on server `rank`. */
gc_status gc_kv_profile_obey(int rank, int64_t action, const gc_tensor *body);

/* server.c */
gc_status gc_kv_serve(gc_kvstore *store, gc_kv_controller_fn *controller, void *context);

#endif
