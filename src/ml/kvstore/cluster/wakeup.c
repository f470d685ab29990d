#include "ml/kvstore/cluster/wakeup.h"

#include "base/thread.h"

void gc_kv_wakeup_signal(gc_kv_wakeup *wakeup)
{
    pthread_mutex_lock(&wakeup->lock);
    wakeup->signalled = true;
    pthread_mutex_unlock(&wakeup->lock);
    pthread_cond_signal(&wakeup->cond);
}

void gc_kv_wakeup_wait(gc_kv_wakeup *wakeup, gc_time deadline)
{
    pthread_mutex_lock(&wakeup->lock);
    /* With no deadline, the thread need not wake at each tick of the clock. */
    while (!wakeup->signalled && deadline >= GC_FOREVER)
        pthread_cond_wait(&wakeup->cond, &wakeup->lock);
    while (!wakeup->signalled && gc_cond_wait_until(&wakeup->cond, &wakeup->lock, deadline))
        continue;
    wakeup->signalled = false;
    pthread_mutex_unlock(&wakeup->lock);
}
