/*
 * Carries out the driver's trials of the preferred provider, one at a time. It has a thread of its
 * own, since opening an endpoint may take longer than a heartbeat may wait.
 */
#ifndef GC_TASK_TESTER_H
#define GC_TASK_TESTER_H

#include "base/clock.h"
#include "transport/fabric/network.h"

typedef struct gc_tester gc_tester;

typedef struct gc_tester_options {
    gc_task_id self;
    gc_time timeout;                     /* The task's, within which its join must end. */
    const gc_network_settings *settings; /* Borrowed. */
    /* These are called on either thread, under no lock. */
    void (*send)(void *context, const gc_message *message);
    gc_status (*locate)(void *context, gc_network_choice choice, gc_network *network);
    void *context;
} gc_tester_options;

/* Handles a GC_MSG_TRIAL. `*tester` is NULL at first, and is made when it is needed. */
gc_status gc_tester_receive(gc_tester **tester, const gc_tester_options *options,
                            const gc_message *message);

/* Drops a trial that is under way. NULL is ignored. */
void gc_tester_free(gc_tester *tester);

#endif
