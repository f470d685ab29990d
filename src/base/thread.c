#include "base/thread.h"

#include "base/error.h"

#include <errno.h>
#include <signal.h>

gc_status gc_thread_start(gc_thread *thread, const char *name, void *(*run)(void *), void *self)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int error = pthread_create(&thread->id, NULL, run, self);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (error) {
        errno = error;
        return gc_fail_errno("cannot start the thread %s (too little memory, or too many threads)",
                             name);
    }
    pthread_setname_np(thread->id, name);
    thread->running = true;
    return GC_OK;
}

void gc_thread_join(gc_thread *thread)
{
    if (thread->running)
        pthread_join(thread->id, NULL);
    thread->running = false;
}

bool gc_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock, gc_time deadline)
{
    gc_time left = deadline - gc_now();
    if (left <= 0)
        return false;
    struct timespec until =
        gc_timespec(gc_monotonic() + (left < GC_CLOCK_TICK ? left : GC_CLOCK_TICK));
    pthread_cond_clockwait(cond, lock, CLOCK_MONOTONIC, &until);
    return true;
}
