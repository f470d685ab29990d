#include "transport/fabric/flusher.h"

#include "base/thread.h"

#include <rdma/fi_eq.h>

#define PERIOD (20 * GC_MILLISECOND)

static struct flusher {
    pthread_mutex_t change_lock; /* Held while the thread starts or ends; comes before `lock`. */
    pthread_mutex_t lock;
    pthread_cond_t emptied;
    LIST_HEAD(, gc_flushed_queue) entries;
    gc_thread thread;
} flusher;

static void reset(void)
{
    flusher = (struct flusher){.change_lock = PTHREAD_MUTEX_INITIALIZER,
                               .lock = PTHREAD_MUTEX_INITIALIZER,
                               .emptied = PTHREAD_COND_INITIALIZER};
}

/* A forked child has neither the thread nor a right to its parent's sockets. */
static void initialise(void)
{
    reset();
    pthread_atfork(NULL, NULL, reset);
}

static void *run(void *unused)
{
    pthread_mutex_lock(&flusher.lock);
    while (!LIST_EMPTY(&flusher.entries)) {
        gc_cond_wait_until(&flusher.emptied, &flusher.lock, gc_now() + PERIOD);
        gc_flushed_queue *each;
        LIST_FOREACH (each, &flusher.entries, link) {
            if (pthread_mutex_trylock(each->lock) == 0) {
                fi_cq_read(each->queue, NULL, 0);
                pthread_mutex_unlock(each->lock);
            }
        }
    }
    pthread_mutex_unlock(&flusher.lock);
    return unused;
}

gc_status gc_flusher_add(gc_flushed_queue *entry)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, initialise);
    pthread_mutex_lock(&flusher.change_lock);
    pthread_mutex_lock(&flusher.lock);
    gc_status status = LIST_EMPTY(&flusher.entries)
                           ? gc_thread_start(&flusher.thread, "gc-flush", run, NULL)
                           : GC_OK;
    if (status == GC_OK)
        LIST_INSERT_HEAD(&flusher.entries, entry, link);
    pthread_mutex_unlock(&flusher.lock);
    pthread_mutex_unlock(&flusher.change_lock);
    return status;
}

void gc_flusher_remove(gc_flushed_queue *entry)
{
    pthread_mutex_lock(&flusher.change_lock);
    pthread_mutex_lock(&flusher.lock);
    bool last = false;
    if (entry->link.le_prev) {
        LIST_REMOVE(entry, link);
        last = LIST_EMPTY(&flusher.entries);
    }
    if (last)
        pthread_cond_signal(&flusher.emptied);
    pthread_mutex_unlock(&flusher.lock);
    if (last)
        gc_thread_join(&flusher.thread);
    pthread_mutex_unlock(&flusher.change_lock);
}
