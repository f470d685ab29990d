#include "transport/fabric/flusher.h"

#include "base/thread.h"

#include <rdma/fi_eq.h>
#include <stdatomic.h>

/* Between these, a pause is a quarter of the time since the last send. */
#define SHORTEST_PAUSE (20 * GC_MILLISECOND)
#define LONGEST_PAUSE GC_SECOND

enum {
    HAS_SENT, /* Since the thread last looked. */
    PAUSES_BRIEFLY,
    PAUSES_LONG
};

static struct flusher {
    pthread_mutex_t change_lock; /* Held while the thread starts or ends; comes before `lock`. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    atomic_int state;
    LIST_HEAD(, gc_flushed_queue) entries;
    gc_thread thread;
} flusher;

static void reset(void)
{
    flusher = (struct flusher){.change_lock = PTHREAD_MUTEX_INITIALIZER,
                               .lock = PTHREAD_MUTEX_INITIALIZER,
                               .changed = PTHREAD_COND_INITIALIZER};
}

/* A forked child has neither the thread nor a right to its parent's sockets. */
static void initialise(void)
{
    reset();
    pthread_atfork(NULL, NULL, reset);
}

void gc_flusher_note_send(void)
{
    if (flusher.state == HAS_SENT || atomic_exchange(&flusher.state, HAS_SENT) != PAUSES_LONG)
        return;
    pthread_mutex_lock(&flusher.lock);
    pthread_cond_signal(&flusher.changed);
    pthread_mutex_unlock(&flusher.lock);
}

static void take_pause(gc_time *last_send)
{
    gc_time now = gc_monotonic(), pause = gc_earlier((now - *last_send) / 4, LONGEST_PAUSE);
    int state = pause > SHORTEST_PAUSE ? PAUSES_LONG : PAUSES_BRIEFLY;
    if (atomic_exchange(&flusher.state, state) == HAS_SENT)
        *last_send = now;
    if (state == PAUSES_BRIEFLY || *last_send == now)
        pause = SHORTEST_PAUSE;
    struct timespec until = gc_timespec(now + pause);
    pthread_cond_clockwait(&flusher.changed, &flusher.lock, CLOCK_MONOTONIC, &until);
}

static void *run(void *unused)
{
    gc_time last_send = gc_monotonic();
    pthread_mutex_lock(&flusher.lock);
    while (!LIST_EMPTY(&flusher.entries)) {
        take_pause(&last_send);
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
    gc_flusher_note_send(); /* Peers are about to connect. */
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
        pthread_cond_signal(&flusher.changed);
    pthread_mutex_unlock(&flusher.lock);
    if (last)
        gc_thread_join(&flusher.thread);
    pthread_mutex_unlock(&flusher.change_lock);
}
