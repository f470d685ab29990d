/* The kinds of op that a worker queues, which are also its requests to a server. */
#ifndef GC_ML_KVSTORE_PROTOCOL_KINDS_H
#define GC_ML_KVSTORE_PROTOCOL_KINDS_H

#include <stdbool.h>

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

/* Whether running a request twice could differ from running it once. */
static inline bool gc_kv_writes(int kind)
{
    return kind != GC_KV_PULL && kind != GC_KV_PULL_ROWS && kind != GC_KV_FETCH;
}

/* A worker's flags at a barrier. The result has those that every worker set. */
enum {
    GC_KV_IDLE = 1,                             /* It has no op pending. */
    GC_KV_YES = 2,                              /* Its vote, where the barrier is one. */
    GC_KV_ADMITS = 4,                           /* The barrier is gc_kvstore_barrier(). */
    GC_KV_ADMISSION = GC_KV_IDLE | GC_KV_ADMITS /* Late workers are admitted. */
};

#endif
