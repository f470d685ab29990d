/* Matching messages to receives, and cutting them into chunks. The caller serialises all calls. */
#ifndef GC_TASK_MAILBOX_H
#define GC_TASK_MAILBOX_H

#include "base/array.h"
#include "base/clock.h"
#include "task/request/request.h"
#include "transport/pipe.h"

#include <sys/queue.h>

/* A send, a receive or a probe. */
typedef struct gc_errand {
    gc_request request;
    TAILQ_ENTRY(gc_errand) link;
    enum {
        GC_ERRAND_SEND,
        GC_ERRAND_RECEIVE,
        GC_ERRAND_PROBE
    } kind;
    uint32_t group;
    gc_task_id peer;
    int64_t tag;
    char *buffer;
    size_t size;
    size_t sent;
    gc_envelope *envelope;
    bool *found; /* Of a probe. */
    gc_time timeout, deadline;
    struct gc_arrival *arrival; /* The message that is streaming into this receive. */
} gc_errand;

TAILQ_HEAD(gc_errands, gc_errand);

typedef struct gc_peer {
    TAILQ_ENTRY(gc_peer) link;
    gc_task_id id;
    gc_pipe *out, *in; /* One and the same over a fabric. */
    struct gc_errands sends;
    gc_time last_pushed;
    TAILQ_HEAD(, gc_arrival) arrivals;
    struct gc_arrival *arriving;
    size_t held; /* Bytes of its messages that wait for a receive. */
    gc_failure failure;
    bool ending; /* It fails once what it has sent has been read. */

    /* The messenger's. */
    bool route_asked, route_is_local;
    void *address; /* On a fabric, until the pipe is connected. */
} gc_peer;

typedef struct gc_mailbox {
    TAILQ_HEAD(, gc_peer) peers;
    GC_ARRAY(gc_peer *) by_id;
    struct gc_errands receives; /* Probes too. */
    TAILQ_HEAD(, gc_arrival) arrivals;
    GC_ARRAY(uint8_t) barred; /* A bit for each group id. */
    gc_time due;              /* No errand's deadline is earlier. */
    struct gc_errands ended;  /* For the caller to take, and end outside its lock. */
} gc_mailbox;

void gc_mailbox_init(gc_mailbox *mailbox);
/* No errand may be pending. */
void gc_mailbox_release(gc_mailbox *mailbox);

/* NULL if the peer is new. */
gc_peer *gc_mailbox_find_peer(const gc_mailbox *mailbox, gc_task_id id);
/* NULL if there is no memory. */
gc_peer *gc_mailbox_add_peer(gc_mailbox *mailbox, gc_task_id id);

/* A named peer must have been added. */
void gc_mailbox_post(gc_mailbox *mailbox, gc_errand *errand);

/* Moves what the pipes allow. False if a message that is needed is stuck for want of memory. */
bool gc_mailbox_pump(gc_mailbox *mailbox);

/* Ends errands that are out of time, and returns when to call again. */
gc_time gc_mailbox_expire(gc_mailbox *mailbox, gc_time now);

/* Ends the receives of `group` with `failure`, and drops its messages. */
void gc_mailbox_forget(gc_mailbox *mailbox, uint32_t group, const gc_failure *failure);
/* Drops the messages of `group` that arrive from now on. Short of memory, it holds them instead. */
void gc_mailbox_bar(gc_mailbox *mailbox, uint32_t group);
/* Ends every errand. */
void gc_mailbox_fail(gc_mailbox *mailbox, const gc_failure *failure);

#endif
