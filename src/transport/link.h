/* What a schedule needs of a transport: tagged transfers that never block. */
#ifndef GC_TRANSPORT_LINK_H
#define GC_TRANSPORT_LINK_H

#include "base/clock.h"

#include <gc/status.h>

/* The link borrows it, and its buffer, until it is done or the link is closed. */
typedef struct gc_transfer {
    void *provider_context[8]; /* libfabric's fi_context2, which must come first. */
    void *registration;
    struct gc_transfer *next;

    bool sending;
    bool done;
    bool untagged; /* For an endpoint only: any untagged receive takes any such send. */
    int peer;      /* A rank. */
    uint64_t tag;  /* Differs for every pending transfer to a rank, whoever sends it. */
    void *buffer;
    size_t size;
    size_t moved;
    int error; /* The provider's, if it failed. */
} gc_transfer;

typedef struct gc_link gc_link;

/*
 * Messages to one peer leave in the order posted, and one that has no receive yet may hold up
 * those behind it. A failure shows in `poll`; GC_ERR_TRANSPORT may only mean that the peer is gone.
 */
typedef struct gc_link_ops {
    void (*post)(gc_link *link, gc_transfer *transfer);
    /* Moves what can move, first waiting up to `sleep` for it. Sets `moved` if anything did. */
    gc_status (*poll)(gc_link *link, gc_time sleep, bool *moved);
} gc_link_ops;

struct gc_link {
    const gc_link_ops *ops;
    int pending; /* Transfers posted and not done. */
};

typedef struct gc_transfer_queue {
    gc_transfer *first, *last;
} gc_transfer_queue;

static inline void gc_transfer_enqueue(gc_transfer_queue *queue, gc_transfer *transfer)
{
    transfer->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = transfer;
    queue->last = transfer;
}

/* `before` is the one ahead of it, or NULL. */
static inline void gc_transfer_dequeue(gc_transfer_queue *queue, gc_transfer *before,
                                       const gc_transfer *transfer)
{
    *(before ? &before->next : &queue->first) = transfer->next;
    if (queue->last == transfer)
        queue->last = before;
}

#endif
