/*
 * Moves bytes between peers without blocking. Collectives open transports for an epoch, and name
 * peers by rank; messages open them for the task's life, and name peers by task id. The caller
 * serialises all calls but `interrupt`.
 */
#ifndef GC_TRANSPORT_TRANSPORT_H
#define GC_TRANSPORT_TRANSPORT_H

#include "base/clock.h"

#include <gc/status.h>
#include <pthread.h>

enum {
    GC_ANY_PEER = -1
};

/* A send or a receive. It and its buffer are lent until it is done, reclaimed or closed. */
typedef struct gc_transfer {
    void *provider_context[8]; /* libfabric's fi_context2, which must come first. */
    void *registration;
    struct gc_transfer *next;

    bool sending;
    bool done;
    bool untagged; /* Any untagged receive takes any such send. Only on a network. */
    bool paused;   /* A listener's receive takes no bytes while this is set. */
    bool pinned;   /* The network is using the buffer, so that reclaiming it is expensive. */
    int peer;
    uint32_t group; /* Of a send, for the peer's listener. */
    int error;      /* An errno value, if it failed. */
    uint64_t tag;   /* Differs for all posted receives of one transport, or is matched in order. */
    void *buffer;
    size_t size; /* A posted receive may be larger than its send, and never smaller. */
    size_t moved;
} gc_transfer;

/* What a receiver knows of a send before its bytes. */
typedef struct gc_header {
    int peer;
    uint32_t group;
    uint64_t tag;
    size_t size;
} gc_header;

/* As a compound literal would, but without the cost of clearing the provider's part. */
static inline void gc_transfer_init(gc_transfer *transfer, bool sending, gc_header header,
                                    void *buffer)
{
    transfer->registration = NULL;
    transfer->sending = sending;
    transfer->done = transfer->untagged = transfer->paused = transfer->pinned = false;
    transfer->peer = header.peer;
    transfer->group = header.group;
    transfer->error = 0;
    transfer->tag = header.tag;
    transfer->buffer = buffer;
    transfer->size = header.size;
    transfer->moved = 0;
}

/* What a transport tells its user. Any function may be NULL, and none may call the transport. */
typedef struct gc_listener {
    void *context;
    /* A transfer waits for add_peer(). */
    void (*need_address)(void *context, int peer);
    /* Peers must be given the new address. */
    void (*address_changed)(void *context);
    /*
     * Replaces posted receives: returns the receive for a send that begins to arrive. Unless that
     * is pinned, its `buffer` may change between calls, and NULL drops the bytes. It ends with
     * ECANCELED if the send is reclaimed. Not on a bare network, whose provider does the matching.
     */
    gc_transfer *(*match)(void *context, const gc_header *header);
    /* Without this, a transfer that fails makes `poll` fail. */
    void (*ended)(void *context, gc_transfer *transfer);
    /* The peer may be cut off: it has been silent for a while, or a transfer over TCP failed. */
    void (*suspect)(void *context, int peer, bool is_tcp);
    /* The peer could read sends in place, if it were passed this process's heap. */
    void (*need_heap)(void *context, int peer);
} gc_listener;

typedef struct gc_transport gc_transport;
typedef struct gc_transport_ops gc_transport_ops;

typedef struct gc_transport_options {
    int self;
    gc_listener listener;
    struct gc_doorbell *doorbell;     /* Shared memory: what peers ring to wake this one. */
    const struct gc_network *network; /* libfabric: where it opens. */
    const gc_transport_ops *inner;    /* A wrapper: what it opens with these options. */
    uint64_t key;                     /* A network: a secret that all peers have. */
} gc_transport_options;

/*
 * Sends to one peer leave in the order posted, and one that has no receive yet may hold up those
 * behind it. GC_ERR_TRANSPORT may only mean that a peer is gone.
 */
struct gc_transport_ops {
    gc_status (*open)(const gc_transport_options *options, gc_transport **out);
    /* What peers give add_peer(). It is valid until the next call. */
    const void *(*address)(gc_transport *transport, size_t *size);
    /* Copies the address. It may be repeated with a newer one. */
    gc_status (*add_peer)(gc_transport *transport, int peer, const void *address, size_t size);
    /* Forgets a peer that has ended. Its transfers must have been reclaimed. */
    void (*remove_peer)(gc_transport *transport, int peer);
    /* The transfer may be done on return. A failure shows in `poll`. */
    void (*post)(gc_transport *transport, gc_transfer *transfer);
    /*
     * Takes back a send, or the buffer of a listener's receive. A bare network returns false: the
     * transfer stays lent, though it may now end sooner. A send that may have arrived goes on from
     * a copy, and is `done` without a call to the listener.
     */
    bool (*reclaim)(gc_transport *transport, gc_transfer *transfer);
    /* Moves what can move, at least for `peer`. Sets `moved` if it is worth calling again at once.
     */
    gc_status (*poll)(gc_transport *transport, int peer, bool *moved);
    /*
     * After a poll that moved nothing, waits up to `longest` for a reason to poll again, and may
     * return at once. It may give up `lock`, unless that is NULL, and let others call meanwhile.
     */
    void (*sleep)(gc_transport *transport, gc_time longest, pthread_mutex_t *lock);
    /* Ends this or the next sleep, from any thread. */
    void (*interrupt)(gc_transport *transport);
    /* Whether all finished sends to `peer` are known to arrive even if this task ends now. */
    bool (*is_flushed)(gc_transport *transport, int peer);
    /* Whether its address is that of a listening TCP socket. NULL means no. */
    bool (*is_tcp)(gc_transport *transport);
    /* Afterwards no buffer is touched. */
    void (*close)(gc_transport *transport);
};

struct gc_transport {
    const gc_transport_ops *ops;
    gc_listener listener;
    int pending; /* Transfers that were posted or matched, and are not done. */
};

static inline bool gc_transport_is_tcp(gc_transport *transport)
{
    return transport->ops->is_tcp && transport->ops->is_tcp(transport);
}

static inline void gc_transport_close(gc_transport *transport)
{
    if (transport)
        transport->ops->close(transport);
}

#endif
