/* What every started operation has: an end that one thread brings about and others wait for. */
#ifndef GC_TASK_REQUEST_H
#define GC_TASK_REQUEST_H

#include "base/clock.h"
#include "base/error.h"

#include <gc/collective.h>
#include <stdatomic.h>

/* How a waiter can take part in the work. Any may be NULL. */
typedef struct gc_request_ops {
    /* May run it to its end, and so is only for waits without a limit. */
    void (*run)(gc_request *request);
    /* Works without blocking, and returns whether anything moved. */
    bool (*poll)(gc_request *request);
    /* Follows `poll` when the waiter stops polling before the end. */
    void (*hand_over)(gc_request *request);
    gc_status (*cancel)(gc_request *request);
    /* Comes just before it is freed, unless it ended at its start. */
    void (*release)(gc_request *request);
} gc_request_ops;

/* It starts a block from malloc(), which is freed with it, unless it is awaited in place. */
struct gc_request {
    const gc_request_ops *ops;
    unsigned generation;
    atomic_uint state;
    int descriptor;
    bool detached; /* Nobody will wait for it. */
    bool ended_at_start;
    gc_status status;
    char *error;
    gc_done_fn *on_done;
    void *context;
};

/* `ops` may be NULL. */
void gc_request_init(gc_request *request, const gc_request_ops *ops,
                     const gc_collective *collective, bool detached);

/* Sets what the end will report, unless `status` is GC_OK. */
void gc_request_fail(gc_request *request, gc_status status, const char *text);

/* Runs `on_done`. The request may be gone on return. */
void gc_request_end(gc_request *request);

/* A cheaper end for one without `on_done` that no other thread knows. No op is called again. */
void gc_request_end_at_start(gc_request *request);

bool gc_request_has_ended(const gc_request *request);

/* gc_wait() for a request that is not to be freed. */
gc_status gc_request_await(gc_request *request);

#endif
