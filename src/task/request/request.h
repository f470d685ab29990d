/* What every started operation has: an end that one thread brings about and another waits for. */
#ifndef GC_TASK_REQUEST_H
#define GC_TASK_REQUEST_H

#include "base/error.h"

#include <gc/collective.h>
#include <semaphore.h>
#include <stdatomic.h>

/* It starts a block from malloc(), which is freed with it, unless it is awaited in place. */
struct gc_request {
    unsigned generation;
    atomic_bool ended;
    sem_t end;
    bool detached; /* Nobody will wait for it. */
    gc_done_fn *on_done;
    void *context;
    void (*help)(gc_request *request); /* Lets a waiting thread do the work; may be NULL. */
    gc_failure outcome;
};

void gc_request_init(gc_request *request, const gc_collective *collective, bool detached);

/* With `outcome` set. The request may be gone on return. */
void gc_request_end(gc_request *request);

/* Waits without freeing. */
gc_status gc_request_await(gc_request *request);

#endif
