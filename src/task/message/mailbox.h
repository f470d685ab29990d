/* Matching messages to receives, and the life of both. The caller serialises all calls. */
#ifndef GC_TASK_MESSAGE_MAILBOX_H
#define GC_TASK_MESSAGE_MAILBOX_H

#include "base/table.h"
#include "task/message/index.h"
#include "task/request/request.h"
#include "transport/transport.h"

#include <sys/queue.h>

typedef struct gc_peer gc_peer;

/* A send, a receive or a probe. */
typedef struct gc_operation {
    gc_request request;
    struct gc_messenger *messenger;
    TAILQ_ENTRY(gc_operation) link;
    bool sending, pending;
    /* Once a synchronous send has gone, it becomes the receive of its receipt. */
    bool synchronous, discards_truncated;
    bool is_shared;  /* The call that posts it has let go of the lock. */
    bool *found;     /* Makes it a probe. */
    gc_peer *peer;   /* NULL for any task. */
    gc_peer *source; /* While a message is streaming into this receive. */
    char *buffer;
    size_t size;
    gc_envelope *envelope;
    gc_time timeout, deadline;
    gc_index_entry entry;
    gc_transfer transfer; /* Of a send. */
} gc_operation;

TAILQ_HEAD(gc_operations, gc_operation);

/* A count of what has moved one way, and when it was last seen to change. */
typedef struct gc_activity {
    uint64_t ended, seen;
    gc_time seen_at;
} gc_activity;

struct gc_peer {
    gc_task_id id;
    gc_transport *transport; /* NULL while it has no route. */
    bool takes_sends;
    bool ending; /* It has failed, but what it sent has yet to be read. */
    struct gc_operations sends;
    int awaited; /* By receives that name it and have no message. */
    size_t held; /* Bytes of its messages that wait for a receive. */

    /* The message that is arriving: into `arrival` if there is one, else into `receive`. */
    gc_transfer incoming;
    struct gc_arrival *arrival;
    gc_operation *receive;
    bool
        is_discarded; /* Its receipt waits for its end: a send cancelled before that awaits none. */
    LIST_ENTRY(gc_peer) paused_link;
    gc_time hold_at;

    gc_activity sent, received;
    gc_failure failure;
};

enum {
    GC_PATTERNS = 4 /* Of a receive: its peer, its tag, both or neither may be a wildcard. */
};

typedef struct gc_mailbox {
    gc_table peers;
    struct gc_operations receives; /* Probes too. */
    gc_index posted, arrivals;
    int posted_by_pattern[GC_PATTERNS];
    uint64_t last_order;
    LIST_HEAD(, gc_arrival) all_arrivals;
    LIST_HEAD(, gc_peer) paused;
    GC_ARRAY(uint8_t) barred; /* A bit for each group id. */
    gc_time due;              /* No deadline is earlier. */
    gc_time next_sample;

    /* For the caller to act on, and reset. */
    struct gc_operations callbacks; /* Over, but with an on_done to run outside any lock. */
    struct gc_operations receipts;  /* Detached sends, yet to be posted. */
    bool resumed;                   /* A transport has new work. */
    bool starved;                   /* A message is lost or stuck for want of memory. */
} gc_mailbox;

void gc_mailbox_init(gc_mailbox *mailbox);
/* After its transports are closed. No operation may be pending. */
void gc_mailbox_release(gc_mailbox *mailbox);

/* NULL if there is no memory. */
gc_peer *gc_mailbox_add_peer(gc_mailbox *mailbox, gc_task_id id);
/* Posts the sends that waited for the peer's transport. */
void gc_mailbox_open_sends(gc_peer *peer);
/* For a peer that is `ending`, once its transport has nothing more. */
void gc_mailbox_end_peer(gc_mailbox *mailbox, gc_peer *peer);

/* What the transports' listener does. */
gc_transfer *gc_mailbox_match(gc_mailbox *mailbox, const gc_header *header);
void gc_mailbox_transfer_ended(gc_mailbox *mailbox, gc_transfer *transfer);

/* With the request, the entry's key, and the fields from `sending` to `timeout` set. */
void gc_mailbox_post(gc_mailbox *mailbox, gc_operation *operation);
/*
 * Ends a pending operation. A message that it had begun to take is kept for another receive. A send
 * that may have arrived succeeds instead, unless it is synchronous.
 */
void gc_mailbox_withdraw(gc_mailbox *mailbox, gc_operation *operation, gc_status status,
                         const char *text);

/* Each of these does what time has made due, and returns when to call it again. */
gc_time gc_mailbox_resume(gc_mailbox *mailbox);
gc_time gc_mailbox_expire(gc_mailbox *mailbox, gc_time now);

/* Ends the receives of `group` with `failure`, and drops its messages. */
void gc_mailbox_forget(gc_mailbox *mailbox, uint32_t group, const gc_failure *failure);
/* Drops the messages of `group` that arrive from now on. Short of memory, it holds them instead. */
void gc_mailbox_bar(gc_mailbox *mailbox, uint32_t group);
/* Ends every operation. The transports must not be polled again. */
void gc_mailbox_fail(gc_mailbox *mailbox, const gc_failure *failure);

#endif
