/* The messenger's state, and the two threads that keep its pipes moving. */
#ifndef GC_TASK_COURIERS_H
#define GC_TASK_COURIERS_H

#include "base/thread.h"
#include "task/message/mailbox.h"
#include "task/message/messenger.h"
#include "transport/fabric/hub.h"

struct gc_messenger {
    gc_messenger_options options;
    pthread_mutex_t lock; /* It comes before the task's. */
    pthread_cond_t pumped;
    gc_mailbox mailbox;
    gc_failure failure; /* Final. */
    bool stopping;

    /* The local courier serves this host's pipes and the clock; the remote one, the hub. */
    gc_thread local, remote;
    int wake;
    gc_time next_look; /* When the local courier wakes by itself. */
    gc_hub *hub;
};

/* These are called with the lock held. */

/* The peer, which is added and watched if it is new. */
gc_status gc_couriers_peer(gc_messenger *messenger, gc_task_id id, gc_peer **peer);
/* Asks for the way to the peer, once. */
void gc_couriers_route(gc_messenger *messenger, gc_peer *peer);
/* Starts the courier if need be, and has it take a turn. */
gc_status gc_couriers_rouse_local(gc_messenger *messenger);
gc_status gc_couriers_rouse_remote(gc_messenger *messenger);
void gc_couriers_fail(gc_messenger *messenger, gc_status status, const char *text);
/* Moves what the pipes allow, and fails the task if it lacks the memory to. */
void gc_couriers_pump(gc_messenger *messenger);
/* Gives up the lock, and then ends the requests that are over. */
void gc_couriers_unlock(gc_messenger *messenger);

/* Without the lock. */
void gc_couriers_stop(gc_messenger *messenger);

#endif
