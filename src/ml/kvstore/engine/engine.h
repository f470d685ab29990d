/*
 * A worker's engine. The caller's thread queues ops, one queue for each key. The engine's thread
 * runs a back end, which takes the first op of each queue, by priority.
 */
#ifndef GC_ML_KVSTORE_ENGINE_ENGINE_H
#define GC_ML_KVSTORE_ENGINE_ENGINE_H

#include "ml/kvstore/engine/op.h"

typedef struct gc_kv_engine gc_kv_engine;

typedef struct gc_kv_backend {
    bool has_servers; /* They hold the values, so a key's own parameter is empty. */
    bool blocks;      /* progress() may wait for other workers, and hold up unrelated ops. */

    /* On the caller's thread. If it sets `state`, close() follows, after a failure too. */
    gc_status (*open)(gc_kv_node *node, gc_kv_engine *engine, void **state);
    /* Does what it can, and may sleep on the node's wakeup. A failure ends the store. */
    gc_status (*progress)(void *state);
    /* Optional: lets the other workers go on without this one, before it waits for them. */
    void (*leave)(void *state);
    /* Afterwards it uses no op. */
    void (*close)(void *state);
} gc_kv_backend;

/* For the caller's thread. */

/* `engine` is set, and is to be freed, after a failure too. */
gc_status gc_kv_engine_start(gc_kv_node *node, const gc_kv_backend *backend, gc_kv_engine **engine);
void gc_kv_engine_stop(gc_kv_engine *engine);

/* Calls a stopped engine's leave(). False if the store has ended, and so has left already. */
bool gc_kv_engine_leave(gc_kv_engine *engine);

/* Only after gc_kv_cluster_withdraw(), and with the thread stopped. Accepts NULL. */
void gc_kv_engine_free(gc_kv_engine *engine);

/* Fails unless the key is initialised; `key` is set whenever it exists. */
gc_status gc_kv_engine_initialised_key(gc_kv_engine *engine, const char *label, gc_kv_key **key);

/* Finds or adds a key, which must not be initialised. */
gc_status gc_kv_engine_fresh_key(gc_kv_engine *engine, const char *label, gc_kv_key **key);

/*
 * Queues ops at once, so that priorities hold among them, and sets those that it takes to NULL.
 * If the back end blocks, it leaves pulls from idle keys for the caller to run. With `declares`,
 * the keys count as initialised from now on.
 */
gc_status gc_kv_engine_submit(gc_kv_engine *engine, gc_kv_op **ops, int count, bool declares);

/* Takes an op without a key, and runs it on the control key. `result` gets its last number. */
gc_status gc_kv_engine_run_control(gc_kv_engine *engine, gc_kv_op *op, int64_t *result);

/*
 * Waits until `key`, or with NULL every key, has no ops, and updates the node's position. Fails
 * only if the store has ended.
 */
gc_status gc_kv_engine_drain(gc_kv_engine *engine, const gc_kv_key *key);

/* The first failure of an op since the last call. */
gc_status gc_kv_engine_take_failure(gc_kv_engine *engine);

/* Every key but the control key. A back end may ask only while the caller is in a barrier. */
int gc_kv_engine_key_count(const gc_kv_engine *engine);
gc_kv_key *gc_kv_engine_key(const gc_kv_engine *engine, int index);

/* For back ends. */

/* NULL if there is none. An empty label names the control key. */
gc_kv_key *gc_kv_engine_find_key(gc_kv_engine *engine, const char *label);

/* The most urgent op that may run, or NULL. */
gc_kv_op *gc_kv_engine_take(gc_kv_engine *engine);

/* Frees `op`. A failure is explained by gc_last_error(). */
void gc_kv_engine_finish(gc_kv_engine *engine, gc_kv_op *op, gc_status status);

void gc_kv_engine_set_position(gc_kv_engine *engine, int rank, int size);

#endif
