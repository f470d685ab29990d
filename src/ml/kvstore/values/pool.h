/*
 * Idle buffers for dense values to arrive in, by size. A server thus holds only as many as were
 * ever in use at once, and the next is the likeliest to be in cache. Thread-safe.
 */
#ifndef GC_ML_KVSTORE_VALUES_POOL_H
#define GC_ML_KVSTORE_VALUES_POOL_H

#include "ml/kvstore/values/value.h"

#include <pthread.h>

typedef struct gc_kv_pool {
    gc_task *task;        /* Unless NULL, large buffers are mapped for the tasks of this host. */
    pthread_mutex_t lock; /* No other is taken under it. */
    void *stacks;         /* A tree of <search.h>. */
} gc_kv_pool;

#define GC_KV_POOL_INITIALIZER(task) ((gc_kv_pool){task, PTHREAD_MUTEX_INITIALIZER, NULL})

/* An uninitialised list of bytes. */
gc_status gc_kv_pool_take(gc_kv_pool *pool, size_t bytes, gc_tensor **buffer);

/* Keeps or frees a tensor on the host, which nothing else may be using. Accepts NULL. */
void gc_kv_pool_give(gc_kv_pool *pool, gc_tensor *buffer);

void gc_kv_pool_release(gc_kv_pool *pool);

#endif
