/* What a store's threads share: one lock, and a way to wake its engine. */
#ifndef GC_ML_KVSTORE_BELL_H
#define GC_ML_KVSTORE_BELL_H

#include "base/error.h"
#include "base/thread.h"

#include <gc/clock.h>
#include <gc/status.h>
#include <pthread.h>

typedef struct gc_kv_bell {
    pthread_mutex_t lock;
    pthread_cond_t rings;
    bool rung;
} gc_kv_bell;

/* One wait; false once gc_running_time() has passed `deadline`, which may be INFINITY. */
bool gc_kv_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock, double deadline);

/* With the lock held. */
void gc_kv_bell_ring(gc_kv_bell *bell);

/* Without it: returns once the bell has rung since the last return, or at `deadline`. */
void gc_kv_bell_await(gc_kv_bell *bell, double deadline);

/* Makes room for one more item in the array at `*items`. */
gc_status gc_kv_grow(void *items, size_t count, size_t *capacity, size_t item_size);

#define GC_KV_LIST(type)                                                                           \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

#define gc_kv_append(list, ...)                                                                    \
    (gc_kv_grow(&(list)->items, (list)->count, &(list)->capacity, sizeof *(list)->items) == GC_OK  \
         ? ((list)->items[(list)->count++] = (__VA_ARGS__), GC_OK)                                 \
         : GC_ERR_NOMEM)

#endif
