/* The receiving half of a pair: putting packets in order, and handing them to receives. */
#include "transport/reliable/private.h"

#include <errno.h>
#include <string.h>

enum {
    POSTED_RECEIVES = 16
};

/*
 * Packets travel untagged. The tcp provider may save a tagged message that comes early, and then
 * corrupts its memory if the sender dies.
 */
void gc_reliable_post_receives(gc_reliable *self)
{
    while (self->posted_receives < POSTED_RECEIVES) {
        gc_packet *packet = self->spare ? self->spare : malloc(sizeof *packet + GC_PACKET_BYTES);
        self->spare = NULL;
        if (!packet) {
            gc_reliable_note(self, gc_fail_memory());
            return;
        }
        *packet = (gc_packet){.transfer.size = sizeof packet->header + GC_PACKET_BYTES};
        self->posted_receives++;
        gc_packet_lend(self, packet);
    }
}

static void raise_to(uint64_t *known, uint64_t heard)
{
    if (heard > *known)
        *known = heard;
}

static void take_state(gc_reliable *self, gc_reliable_peer *peer, const gc_packet_header *header)
{
    raise_to(&peer->acknowledged, header->acknowledged);
    raise_to(&peer->peer_withdrew, header->withdrawn);
    if (header->session == gc_reliable_session(self, peer)) {
        raise_to(&peer->granted, header->granted);
        raise_to(&peer->announced, header->number);
    }
    peer->owes_state |= (header->flags & GC_PACKET_PROBE) != 0;
    peer->silent_since = peer->patience = 0;
    peer->unanswered_probes = 0;
    gc_reliable_activate(self, peer);
}

/* Receives may end out of order. Returns false for a repeat. */
static bool file_packet(gc_reliable_peer *peer, gc_packet *packet)
{
    uint64_t number = packet->header.number;
    gc_packet *before = TAILQ_LAST(&peer->inbox, gc_packets);
    while (before && before->header.number > number)
        before = TAILQ_PREV(before, gc_packets, link);
    if (number <= peer->consumed || (before && before->header.number == number)) {
        peer->owes_state = true;
        return false;
    }
    if (before)
        TAILQ_INSERT_AFTER(&peer->inbox, before, packet, link);
    else
        TAILQ_INSERT_HEAD(&peer->inbox, packet, link);
    return true;
}

void gc_reliable_accept(gc_reliable *self, gc_packet *packet)
{
    const gc_packet_header *header = &packet->header;
    self->posted_receives--;
    bool is_ours = !packet->transfer.error && packet->transfer.moved >= sizeof *header &&
                   header->key == self->options.key && header->recipient == self->options.self;
    /* What comes before its sender is added is kept; what comes after it is removed is not. */
    gc_reliable_peer *peer = is_ours ? gc_reliable_peer_of(self, header->sender) : NULL;
    if (peer && !peer->removed) {
        take_state(self, peer, header);
        packet->kept = !(header->flags & GC_PACKET_STATE) && file_packet(peer, packet);
    }
    if (!packet->kept)
        gc_packet_drop(self, packet);
}

static void end_arrival(gc_reliable *self, gc_reliable_peer *peer, int error)
{
    gc_transfer *receive = peer->arriving;
    peer->arriving = NULL;
    gc_transfer_end(&self->base, receive, error);
}

/* Whether the offer needs no more waiting for. */
static bool take_offer(gc_reliable *self, gc_reliable_peer *peer, const gc_packet_header *offer)
{
    gc_direct *in = &peer->in;
    if (in->arrived || !peer->arriving->buffer)
        return true;
    if (in->session != gc_reliable_session(self, peer)) {
        *in = (gc_direct){.user = peer->arriving, .number = offer->number};
        gc_direct_post(self, peer, in, offer->length);
        peer->owes_state = true;
    }
    return false;
}

/* Returns false if the packet must stay in the inbox for now. */
static bool consume(gc_reliable *self, gc_reliable_peer *peer, const gc_packet *packet)
{
    const gc_packet_header *header = &packet->header;
    bool is_withdrawn = header->number == peer->peer_withdrew;
    if (peer->in.lent) {
        if (is_withdrawn)
            gc_direct_abandon(self, peer, &peer->in);
        return false;
    }
    if (peer->in.arrived)
        peer->in.user->pinned = false;
    if (peer->arriving &&
        (is_withdrawn || (header->flags & GC_PACKET_FIRST && peer->arriving->moved)))
        end_arrival(self, peer, ECANCELED);
    if (is_withdrawn)
        return true;
    if (!peer->arriving)
        peer->arriving =
            gc_transfer_match(&self->base, &peer->receives,
                              &(gc_header){peer->id, header->group, header->tag, header->size});
    gc_transfer *receive = peer->arriving;
    if (!receive || receive->paused)
        return false;
    if (header->flags & GC_PACKET_OFFER) {
        if (!take_offer(self, peer, header))
            return false;
    } else if (header->length && receive->buffer) {
        memcpy((char *)receive->buffer + receive->moved, packet->bytes, header->length);
    }
    receive->moved += header->length;
    if (receive->moved == receive->size)
        end_arrival(self, peer, 0);
    return true;
}

bool gc_reliable_receive(gc_reliable *self, gc_reliable_peer *peer)
{
    uint64_t start = peer->consumed;
    for (gc_packet *packet; (packet = TAILQ_FIRST(&peer->inbox)) &&
                            packet->header.number == peer->consumed + 1 &&
                            consume(self, peer, packet);) {
        peer->consumed++;
        peer->unreported_bytes += packet->header.length;
        peer->owes_state |= packet->header.flags & GC_PACKET_OFFER ||
                            peer->unreported_bytes >= GC_WINDOW_BYTES / 2 ||
                            peer->consumed - peer->reported >= GC_WINDOW_PACKETS / 2;
        if (packet->header.flags & GC_PACKET_OFFER)
            peer->in = (gc_direct){0};
        TAILQ_REMOVE(&peer->inbox, packet, link);
        gc_packet_drop(self, packet);
    }
    return peer->consumed != start;
}
