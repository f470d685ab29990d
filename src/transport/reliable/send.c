/* The sending half of a pair: numbering packets, and keeping them until they are acknowledged. */
#include "transport/reliable/private.h"

#include <string.h>

enum {
    LONGEST_COPIED = 256 << 10, /* Below this, a copy costs less than an offer's round trip. */
    SLOW_PIECE = 1 << 20, /* On a slow link, since timeouts see movement only between pieces. */
    SLOW_NANOSECONDS_PER_BYTE = 12
};

static gc_packet *new_packet(gc_reliable *self, gc_packet_header header, size_t bytes)
{
    gc_packet *packet = malloc(sizeof *packet + bytes);
    if (packet)
        *packet = (gc_packet){.transfer = {.sending = true, .size = sizeof header + bytes},
                              .header = header};
    else
        gc_reliable_note(self, gc_fail_memory());
    return packet;
}

static void post_packet(gc_reliable *self, gc_reliable_peer *peer, gc_packet *packet)
{
    gc_packet_header *header = &packet->header;
    header->key = self->options.key;
    header->sender = self->options.self;
    header->recipient = peer->id;
    header->session = gc_reliable_session(self, peer);
    header->acknowledged = peer->reported = peer->consumed;
    header->granted = peer->in.lent && !peer->in.stale_since ? peer->in.number : 0;
    header->withdrawn = peer->withdrawn;
    peer->owes_state = false;
    peer->unreported_bytes = 0;
    peer->unreported_since = 0;
    packet->transfer =
        (gc_transfer){.sending = true, .peer = peer->id, .size = packet->transfer.size};
    gc_packet_lend(self, packet);
}

void gc_reliable_send_state(gc_reliable *self, gc_reliable_peer *peer, uint32_t flags)
{
    uint64_t posted = peer->unposted ? peer->unposted->header.number - 1 : peer->numbered;
    gc_packet *packet =
        new_packet(self, (gc_packet_header){.number = posted, .flags = GC_PACKET_STATE | flags}, 0);
    if (packet)
        post_packet(self, peer, packet);
}

static bool post_unposted(gc_reliable *self, gc_reliable_peer *peer)
{
    bool any = false;
    for (gc_packet *packet; !self->asleep && (packet = peer->unposted); any = true) {
        peer->unposted = TAILQ_NEXT(packet, link);
        if (packet->lent) { /* By an earlier session, which may never return it. */
            size_t bytes = packet->transfer.size - sizeof packet->header;
            const gc_packet *original = packet;
            packet = new_packet(self, original->header, bytes);
            if (!packet)
                break;
            memcpy(packet->bytes, original->bytes, bytes);
        }
        post_packet(self, peer, packet);
    }
    return any;
}

static void note_moved(gc_reliable *self, gc_reliable_peer *peer, gc_transfer *send, size_t length)
{
    send->moved += length;
    if (send->moved == send->size) {
        gc_transfer_dequeue(&peer->sends, NULL, send);
        gc_transfer_end(&self->base, send, 0);
    }
}

static bool retire_acknowledged(gc_reliable *self, gc_reliable_peer *peer)
{
    bool any = false;
    for (gc_packet *packet; (packet = TAILQ_FIRST(&peer->unacknowledged)) &&
                            packet->header.number <= peer->acknowledged;
         any = true) {
        if (packet->header.flags & GC_PACKET_OFFER) {
            gc_transfer *send = peer->out.user;
            if (peer->out.lent)
                break;
            gc_time length = packet->header.length;
            if (length >= SLOW_PIECE)
                peer->is_fast = gc_now() - peer->out.posted_at < length * SLOW_NANOSECONDS_PER_BYTE;
            peer->out = (gc_direct){0};
            if (send != peer->copy)
                note_moved(self, peer, send, packet->header.length);
            free(peer->copy);
            peer->copy = NULL;
        }
        if (peer->unposted == packet)
            peer->unposted = TAILQ_NEXT(packet, link);
        peer->window_bytes -= packet->transfer.size;
        TAILQ_REMOVE(&peer->unacknowledged, packet, link);
        gc_packet_drop(self, packet);
    }
    return any;
}

/* Nothing follows an offer until it is acknowledged. */
static bool has_room(const gc_reliable_peer *peer)
{
    const gc_packet *oldest = TAILQ_FIRST(&peer->unacknowledged);
    return !oldest || (!peer->out.number && peer->window_bytes < GC_WINDOW_BYTES &&
                       peer->numbered - oldest->header.number + 1 < GC_WINDOW_PACKETS);
}

static bool make_packet(gc_reliable *self, gc_reliable_peer *peer, gc_transfer *send)
{
    bool offers = send->size > LONGEST_COPIED;
    size_t longest = !offers ? GC_PACKET_BYTES : peer->is_fast ? GC_LONGEST_PIECE : SLOW_PIECE;
    size_t left = send->size - send->moved;
    gc_packet_header header = {.number = peer->numbered + 1,
                               .tag = send->tag,
                               .size = send->size,
                               .group = send->group,
                               .length = left < longest ? left : longest,
                               .flags = (send->moved ? 0 : GC_PACKET_FIRST) |
                                        (offers ? GC_PACKET_OFFER : 0)};
    gc_packet *packet = new_packet(self, header, offers ? 0 : header.length);
    if (!packet)
        return false;
    peer->numbered++;
    peer->window_bytes += packet->transfer.size;
    packet->kept = true;
    TAILQ_INSERT_TAIL(&peer->unacknowledged, packet, link);
    if (!peer->unposted)
        peer->unposted = packet;
    if (offers)
        peer->out = (gc_direct){.user = send, .number = header.number};
    else if (header.length)
        memcpy(packet->bytes, (char *)send->buffer + send->moved, header.length);
    post_unposted(self, peer);
    if (!offers)
        note_moved(self, peer, send, header.length);
    return true;
}

bool gc_reliable_send(gc_reliable *self, gc_reliable_peer *peer)
{
    if (!peer->address_size)
        return false;
    bool moved = retire_acknowledged(self, peer);
    moved |= post_unposted(self, peer);
    while (peer->sends.first && has_room(peer) && make_packet(self, peer, peer->sends.first))
        moved = true;

    gc_direct *out = &peer->out;
    if (out->user && peer->granted == out->number && !out->lent && !self->asleep &&
        out->session != gc_reliable_session(self, peer)) {
        /* First, since it would wait behind the piece, and may be all that the peer lacks. */
        if (peer->owes_state)
            gc_reliable_send_state(self, peer, 0);
        gc_direct_post(self, peer, out,
                       TAILQ_LAST(&peer->unacknowledged, gc_packets)->header.length);
        moved = true;
    }
    return moved;
}
