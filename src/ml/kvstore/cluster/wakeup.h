/* Wakes the one thread that drives a store: a worker's engine, or a server's loop. */
#ifndef GC_ML_KVSTORE_CLUSTER_WAKEUP_H
#define GC_ML_KVSTORE_CLUSTER_WAKEUP_H

#include "base/clock.h"

#include <pthread.h>
#include <stdbool.h>

/* Its lock is the innermost: any other may be held around gc_kv_wakeup_signal(). */
typedef struct gc_kv_wakeup {
    pthread_mutex_t lock;
    pthread_cond_t cond;
    bool signalled;
} gc_kv_wakeup;

#define GC_KV_WAKEUP_INITIALIZER                                                                   \
    {                                                                                              \
        PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, false                                 \
    }

void gc_kv_wakeup_signal(gc_kv_wakeup *wakeup);

/* Returns once there has been a signal since the last return, or at `deadline`. */
void gc_kv_wakeup_wait(gc_kv_wakeup *wakeup, gc_time deadline);

#endif
