#ifndef GC_BASE_THREAD_H
#define GC_BASE_THREAD_H

#include "base/clock.h"

#include <gc/status.h>
#include <pthread.h>

typedef struct gc_thread {
    pthread_t id;
    bool running;
} gc_thread;

/* The thread takes no signals, which stay the program's. `name` has at most 15 bytes. */
gc_status gc_thread_start(gc_thread *thread, const char *name, void *(*run)(void *), void *self);

/* Does nothing if the thread never started. */
void gc_thread_join(gc_thread *thread);

/* One wait, of a tick at most; false if `deadline` has passed. */
bool gc_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock, gc_time deadline);

#endif
