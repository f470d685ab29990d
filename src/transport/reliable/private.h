/*
 * A send is cut into numbered packets, which the sender keeps until they are acknowledged. The
 * packets of a short send carry a copy of its bytes. Those of a long one only offer a piece: the
 * receiver posts a receive for it and grants it, and it then goes directly from buffer to buffer.
 *
 * Every packet also carries all of its sender's state, so any packet can be lost or repeated. The
 * one remedy for a broken connection is to reopen the network under a new address, which starts a
 * new session with each peer. Both ends then send again what is not acknowledged.
 */
#ifndef GC_TRANSPORT_RELIABLE_PRIVATE_H
#define GC_TRANSPORT_RELIABLE_PRIVATE_H

#include "base/error.h"
#include "base/table.h"
#include "control/protocol.h"
#include "transport/fabric/network.h"
#include "transport/reliable/transport.h"
#include "transport/transfers.h"

#include <sys/queue.h>

enum {
    GC_PACKET_BYTES = 64 << 10,
    GC_WINDOW_BYTES = 1 << 20,
    GC_WINDOW_PACKETS = 64,
    GC_LONGEST_PIECE = 8 << 20,
    GC_CHUNK_BYTES =
        512 << 10 /* Of a piece. Linux takes twice as long over 1 MiB written at once. */
};

enum {
    GC_PACKET_FIRST = 1, /* Of its send. */
    GC_PACKET_OFFER = 2,
    GC_PACKET_PROBE = 4, /* It wants an answer. */
    GC_PACKET_STATE = 8  /* It carries nothing else; `number` is that of the last one posted. */
};

typedef struct gc_packet_header {
    uint64_t key;
    int32_t sender, recipient;
    uint64_t session;
    uint64_t acknowledged;       /* The last packet that the sender has consumed. */
    uint64_t granted, withdrawn; /* Offers, or 0. */

    uint64_t number; /* From 1. */
    uint64_t tag, size;
    uint32_t group, length, flags, unused;
} gc_packet_header;

typedef struct gc_packet {
    gc_transfer transfer;
    TAILQ_ENTRY(gc_packet) link;      /* In a peer's queue. */
    TAILQ_ENTRY(gc_packet) lent_link; /* While the network has it. */
    bool lent;
    bool kept; /* By a peer's queue. */
    gc_packet_header header;
    char bytes[];
} gc_packet;

TAILQ_HEAD(gc_packets, gc_packet);

/* A piece on its way between the users' buffers. */
typedef struct gc_direct {
    gc_transfer *user;
    size_t size;
    uint64_t number;  /* Of the offer; 0 if there is none. */
    uint64_t session; /* In which it was last posted, or 0. */
    int lent;         /* How many of its chunks the network has. */
    bool failed, arrived;
    gc_time posted_at;
    gc_time stale_since; /* 0 unless it is lent and will not be needed. */
} gc_direct;

typedef struct gc_reliable_address {
    uint32_t openings; /* How often its owner has opened the network. */
    char inner[GC_MAX_ADDRESS - sizeof(uint32_t)];
} gc_reliable_address;

typedef struct gc_reliable_peer {
    int id;
    gc_reliable_address address;
    size_t address_size; /* 0 until it is added. */
    LIST_ENTRY(gc_reliable_peer) link;
    bool removed;
    bool active; /* It is listed for the next poll. */

    /* Sending. */
    gc_transfer_queue sends;
    struct gc_packets unacknowledged;
    gc_packet *unposted; /* The first of those not posted since either end reopened. */
    uint64_t numbered, acknowledged, granted, withdrawn;
    size_t window_bytes;
    bool is_fast; /* The link, going by the last piece that was long enough to tell. */
    gc_direct out;
    gc_transfer *copy; /* Owned: it stands in for a reclaimed send as the user of `out`. */

    /* Receiving. */
    struct gc_packets inbox; /* By number. */
    gc_transfer_queue receives;
    gc_transfer *arriving;
    uint64_t consumed, reported;
    size_t unreported_bytes;
    uint64_t announced, peer_withdrew; /* The latest that the peer has named. */
    bool owes_state;
    gc_direct in;

    /* Each is 0 unless it applies. */
    gc_time unreported_since, silent_since, broken_since, gap_since;
    gc_time last_probe, patience;
    unsigned unanswered_probes;

    gc_transfer chunks[2][GC_LONGEST_PIECE / GC_CHUNK_BYTES]; /* Of `in`, and of `out`. */
} gc_reliable_peer;

typedef struct gc_reliable {
    gc_transport base;
    gc_transport_options options; /* Of the network. */
    gc_network network;
    gc_transport *inner; /* NULL after a failure to reopen it. */
    gc_reliable_address address;
    size_t address_size;
    gc_table peers;
    LIST_HEAD(, gc_reliable_peer) active;
    struct gc_packets lent;
    gc_packet *spare; /* For receiving. */
    int posted_receives;
    gc_failure failure;

    /* While `asleep`, a thread holds `sleeper` and has the network to itself. */
    bool asleep, interrupted;
    pthread_mutex_t sleeper;
    pthread_mutex_t replacing; /* Guards `inner` against interrupt(). */
    gc_time due;
} gc_reliable;

static inline void gc_reliable_note(gc_reliable *self, gc_status status)
{
    if (status != GC_OK && !self->failure.status)
        gc_failure_set(&self->failure, status, gc_last_error());
}

static inline void gc_reliable_activate(gc_reliable *self, gc_reliable_peer *peer)
{
    if (!peer->active)
        LIST_INSERT_HEAD(&self->active, peer, link);
    peer->active = true;
}

/* The same at both ends, once each has the other's latest address. */
static inline uint64_t gc_reliable_session(const gc_reliable *self, const gc_reliable_peer *peer)
{
    uint64_t own = self->address.openings, theirs = peer->address.openings;
    return self->options.self < peer->id ? own << 32 | theirs : theirs << 32 | own;
}

/* NULL if there is no memory, which is noted. */
gc_reliable_peer *gc_reliable_peer_of(gc_reliable *self, int id);

void gc_packet_lend(gc_reliable *self, gc_packet *packet);
/* Frees it, now or when the network returns it. */
void gc_packet_drop(gc_reliable *self, gc_packet *packet);
/* Posts the `length` bytes of the user's transfer that follow those moved. */
void gc_direct_post(gc_reliable *self, gc_reliable_peer *peer, gc_direct *direct, size_t length);

/* Asks for a piece back that will not be needed. */
void gc_direct_abandon(gc_reliable *self, gc_reliable_peer *peer, gc_direct *direct);

gc_status gc_reliable_open_inner(gc_reliable *self);
void gc_reliable_close_inner(gc_reliable *self);
void gc_reliable_reopen(gc_reliable *self);
gc_status gc_reliable_begin_session(gc_reliable *self, gc_reliable_peer *peer);
/* Sends the state that is due. Returns false if the network must be reopened. */
bool gc_reliable_watch(gc_reliable *self, gc_reliable_peer *peer, gc_time now);

/* Each of these two returns whether anything moved. */
bool gc_reliable_send(gc_reliable *self, gc_reliable_peer *peer);
bool gc_reliable_receive(gc_reliable *self, gc_reliable_peer *peer);

void gc_reliable_send_state(gc_reliable *self, gc_reliable_peer *peer, uint32_t flags);
/* Takes a packet from the network. */
void gc_reliable_accept(gc_reliable *self, gc_packet *packet);
void gc_reliable_post_receives(gc_reliable *self);

#endif
