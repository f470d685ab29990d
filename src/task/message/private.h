#ifndef GC_TASK_MESSAGE_PRIVATE_H
#define GC_TASK_MESSAGE_PRIVATE_H

#include "base/thread.h"
#include "task/message/mailbox.h"
#include "task/message/messenger.h"
#include "transport/shm/doorbell.h"

/* A progress thread and its transport. It stands by while callers poll that transport. */
typedef struct gc_progress {
    gc_messenger *messenger;
    gc_thread thread;
    gc_transport *transport; /* NULL until it is open. */
    bool routes_changed;
    unsigned polls;
    atomic_bool polled;  /* By a caller, since the thread last looked. */
    gc_doorbell standby; /* Armed while it stands by. */
} gc_progress;

struct gc_messenger {
    gc_messenger_options options;
    /* A request may outlive its task. This falls as they are freed, and gains `started` at the end.
     */
    _Atomic int64_t references;
    atomic_int contenders; /* Threads that block on the lock, and that pollers give way to. */

    pthread_mutex_t lock; /* Guards the rest. */
    int64_t started;      /* Requests that were pending when gc_start() returned. */
    gc_mailbox mailbox;
    gc_progress local; /* It also keeps time. */
    gc_progress remote;
    gc_time next_look; /* A deadline before this must wake the local thread. */
    gc_table routes;
    gc_network_choice network, opened_network; /* The driver's, and that of `remote`. */
    bool network_changed;
    int doorbell_memory;
    gc_doorbell *doorbell;
    bool stopping, flushing;
    pthread_cond_t progressed; /* Only while `flushing`. */
    gc_failure failure;        /* Final. */
};

void gc_messenger_lock(gc_messenger *messenger);

/* The rest are called with the lock held. */

/* Also wakes the progress threads for what the mailbox has left them. */
void gc_messenger_unlock(gc_messenger *messenger);
/* Gives up the lock, and runs the callbacks that are due. */
void gc_messenger_unlock_and_call_back(gc_messenger *messenger);
/* Fails the task, unless `status` is GC_OK. */
void gc_messenger_fail_locked(gc_messenger *messenger, gc_status status, const char *text);
/* Returns whether anything moved. */
bool gc_messenger_poll(gc_messenger *messenger, gc_transport *transport, int peer);

/* Starts the thread, if it is not running. */
gc_status gc_progress_start(gc_progress *progress);
/* Has it take a turn. */
void gc_progress_wake(gc_progress *progress);
/* Wakes those that do not stand by. */
void gc_progress_nudge(gc_messenger *messenger);
/* Polls in place of the threads, for an operation of `peer`, which may be NULL. */
bool gc_progress_poll(gc_messenger *messenger, const gc_peer *peer);
/* Returns the work to the threads. It needs no lock. */
void gc_progress_hand_over(gc_messenger *messenger);
/* Without the lock, after a failure. It closes the transports. */
void gc_progress_stop(gc_messenger *messenger);

/* The peer, which is added and watched if it is new. */
gc_status gc_routes_peer(gc_messenger *messenger, gc_task_id id, gc_peer **peer);
/* Asks for the way to a peer, once. */
void gc_routes_request(gc_messenger *messenger, gc_task_id id);
/* Opens and closes the routes of one thread. Returns false if it must be called again soon. */
bool gc_routes_update(gc_progress *progress);
void gc_routes_publish(void *context);
/* Has the driver find out whether a silent peer is cut off. */
void gc_routes_suspect(void *context, int peer, bool is_tcp);
void gc_routes_pass_heap(void *context, int peer);
void gc_routes_release(gc_messenger *messenger);

#endif
