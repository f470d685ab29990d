/* A task's point-to-point traffic, which outlives epochs. Thread-safe. */
#ifndef GC_TASK_MESSENGER_H
#define GC_TASK_MESSENGER_H

#include "base/clock.h"
#include "base/error.h"
#include "control/door.h"
#include "transport/fabric/network.h"

typedef struct gc_messenger gc_messenger;

typedef struct gc_messenger_options {
    gc_task_id self;
    gc_time timeout;
    gc_key job_key;
    uint64_t tag_seed;
    /* These may be called with the messenger's lock held. */
    void (*send)(void *context, const gc_message *message);          /* To the driver. */
    void (*fail)(void *context, gc_status status, const char *text); /* Final for the task. */
    /* Sets the error text to `text`, and to what may have caused a peer's loss. */
    void (*explain)(void *context, gc_status status, const char *text);
    gc_status (*locate)(void *context, gc_network_choice choice, gc_network *network);
    void *context;
} gc_messenger_options;

/* Its threads and transports are made on first use. */
gc_status gc_messenger_create(const gc_messenger_options *options, gc_messenger **out);
/* Ends what is still pending. NULL is ignored. */
void gc_messenger_free(gc_messenger *messenger);

/* Checks a GC_SEND or GC_RECEIVE as far as that takes no word from the driver. */
gc_status gc_messenger_check(gc_messenger *messenger, const gc_collective *collective);

/* Starts a GC_SEND or GC_RECEIVE, as gc_start() does. */
gc_status gc_messenger_start(gc_messenger *messenger, uint32_t group,
                             const gc_collective *collective, gc_request **request);

/* Runs one to its end. With `found` it is a probe, which waits exactly as long as its timeout. */
gc_status gc_messenger_run(gc_messenger *messenger, uint32_t group, const gc_collective *collective,
                           bool *found);

/* Waits until every message sent would survive this task's end. */
gc_status gc_messenger_flush(gc_messenger *messenger);

/* The driver's latest choice. */
gc_network_choice gc_messenger_network(gc_messenger *messenger);

/* Ends a freed group's receives and drops its messages; with `for_good`, later ones too. */
void gc_messenger_forget(gc_messenger *messenger, uint32_t group, bool for_good);

/* For the session's thread, without the session's lock. A failure is the task's. */
gc_status gc_messenger_receive(gc_messenger *messenger, const gc_message *message);
/* Takes over shared memory that came to the door. */
gc_status gc_messenger_accept(gc_messenger *messenger, const gc_grant *grant, int memory);
void gc_messenger_fail(gc_messenger *messenger, const gc_failure *failure);

#endif
