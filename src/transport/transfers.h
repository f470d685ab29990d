/* What implementations of a transport share. */
#ifndef GC_TRANSPORT_TRANSFERS_H
#define GC_TRANSPORT_TRANSFERS_H

#include "base/array.h"
#include "transport/transport.h"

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

/* Returns whether it was in the queue. */
static inline bool gc_transfer_remove(gc_transfer_queue *queue, const gc_transfer *transfer)
{
    gc_transfer *each = queue->first, *before = NULL;
    for (; each && each != transfer; each = each->next)
        before = each;
    if (each)
        gc_transfer_dequeue(queue, before, transfer);
    return each != NULL;
}

/* Removes the first that has `tag`. NULL if there is none. */
static inline gc_transfer *gc_transfer_take(gc_transfer_queue *queue, uint64_t tag)
{
    gc_transfer *each = queue->first, *before = NULL;
    for (; each && each->tag != tag; each = each->next)
        before = each;
    if (each)
        gc_transfer_dequeue(queue, before, each);
    return each;
}

/* The receive for `header`: the listener's, or else one of `posted`. NULL if there is none yet. */
static inline gc_transfer *gc_transfer_match(gc_transport *transport, gc_transfer_queue *posted,
                                             const gc_header *header)
{
    if (transport->listener.match) {
        transport->pending++;
        return transport->listener.match(transport->listener.context, header);
    }
    gc_transfer *receive = gc_transfer_take(posted, header->tag);
    if (receive && header->size < receive->size)
        receive->size = header->size;
    return receive;
}

/* The transfer may be gone on return. */
static inline void gc_transfer_end(gc_transport *transport, gc_transfer *transfer, int error)
{
    transfer->error = error;
    transfer->done = true;
    transport->pending--;
    if (transport->listener.ended)
        transport->listener.ended(transport->listener.context, transfer);
}

#endif
