/* The public handle: a node, and the state of its role. */
#ifndef GC_ML_KVSTORE_API_STORE_H
#define GC_ML_KVSTORE_API_STORE_H

#include "ml/kvstore/engine/engine.h"

#include <gc/driver.h>

/* safetensors names with this prefix hold optimiser state. */
#define GC_KV_STATE_PREFIX "__optimiser__."

/* A worker's state on the caller's thread. */
typedef struct gc_kv_worker {
    gc_kv_engine *engine;
    bool has_servers;
    gc_quantiser quantiser; /* For the keys to come. */
    bool has_keys, has_names, has_pushed;
    bool skips_exit_barrier;
} gc_kv_worker;

/* A server's state lasts only as long as gc_kv_serve(). */
struct gc_kvstore {
    gc_kv_node node;
    gc_kv_worker worker;  /* In other roles it has no engine. */
    gc_driver *scheduler; /* NULL in other roles. */
};

gc_status gc_kv_check_worker(const gc_kvstore *store);

/* A barrier that admits nobody, and tells whether every worker said `yes`. */
gc_status gc_kv_vote(gc_kvstore *store, bool yes, bool *unanimous);

#endif
