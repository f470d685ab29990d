/* The network underneath: lending it transfers, finding that a connection broke, and reopening. */
#include "transport/reliable/private.h"

#include "base/hash.h"

#include <string.h>

#define ACKNOWLEDGE_DELAY GC_MILLISECOND
#define PROBE_PERIOD (100 * GC_MILLISECOND)
/* A connection also breaks when its peer ends or reopens, which is known by then. */
#define BREAK_DELAY (100 * GC_MILLISECOND)
/* For an answer. It doubles, since a frozen peer gives none. */
#define FIRST_PATIENCE GC_SECOND

enum {
    PROBES_PER_REPORT = 3
};

void gc_packet_lend(gc_reliable *self, gc_packet *packet)
{
    packet->transfer.untagged = packet->lent = true;
    packet->transfer.buffer = &packet->header;
    TAILQ_INSERT_TAIL(&self->lent, packet, lent_link);
    self->inner->ops->post(self->inner, &packet->transfer);
}

void gc_packet_drop(gc_reliable *self, gc_packet *packet)
{
    packet->kept = false;
    if (packet->lent)
        return;
    if (packet->transfer.sending || self->spare)
        free(packet);
    else
        self->spare = packet;
}

static int count_chunks(const gc_direct *direct)
{
    return (int)((direct->size - 1) / GC_CHUNK_BYTES + 1);
}

void gc_direct_post(gc_reliable *self, gc_reliable_peer *peer, gc_direct *direct, size_t length)
{
    gc_transfer *user = direct->user;
    direct->session = gc_reliable_session(self, peer);
    direct->size = length;
    direct->failed = false;
    direct->posted_at = gc_now();
    user->pinned = true;
    int count = direct->lent = count_chunks(direct);
    for (int i = 0; i < count; i++) {
        size_t offset = (size_t)i * GC_CHUNK_BYTES;
        uint64_t identity[] = {user->sending ? self->options.self : peer->id, direct->number,
                               direct->session, i};
        gc_header header = {.peer = peer->id,
                            .tag = gc_hash(identity, sizeof identity, self->options.key),
                            .size = i + 1 < count ? GC_CHUNK_BYTES : length - offset};
        gc_transfer *chunk = &peer->chunks[user->sending][i];
        gc_transfer_init(chunk, user->sending, header, (char *)user->buffer + user->moved + offset);
        self->inner->ops->post(self->inner, chunk);
    }
}

void gc_direct_abandon(gc_reliable *self, gc_reliable_peer *peer, gc_direct *direct)
{
    if (!direct->lent || direct->stale_since)
        return;
    direct->stale_since = gc_now();
    gc_transfer *chunks = peer->chunks[direct->user->sending];
    for (int i = 0; i < count_chunks(direct); i++)
        if (!chunks[i].done)
            self->inner->ops->reclaim(self->inner, &chunks[i]);
}

static void take_back(gc_direct *direct)
{
    if (direct->lent)
        direct->user->pinned = false;
    direct->lent = 0;
    direct->stale_since = 0;
}

static void note_break(gc_reliable *self, gc_reliable_peer *peer, uint64_t session)
{
    if (peer->removed || session != gc_reliable_session(self, peer) || peer->broken_since)
        return;
    peer->broken_since = gc_now();
    gc_reliable_activate(self, peer);
}

static void end_chunk(gc_reliable *self, gc_reliable_peer *peer, const gc_transfer *chunk)
{
    gc_direct *direct = chunk->sending ? &peer->out : &peer->in;
    if (chunk->error && !direct->stale_since)
        note_break(self, peer, direct->session);
    direct->failed |= chunk->error != 0;
    peer->silent_since = 0;
    if (--direct->lent)
        return;
    direct->arrived = !direct->failed;
    direct->stale_since = 0;
    /* Until `moved` counts the piece, a listener that changed the buffer would lose it. */
    direct->user->pinned = direct->arrived && !chunk->sending;
}

static void on_ended(void *context, gc_transfer *transfer)
{
    gc_reliable *self = context;
    gc_reliable_peer *peer = gc_table_find(&self->peers, transfer->peer);
    if (!transfer->untagged) {
        end_chunk(self, peer, transfer);
        return;
    }
    gc_packet *packet = (gc_packet *)transfer;
    packet->lent = false;
    TAILQ_REMOVE(&self->lent, packet, lent_link);
    if (!transfer->sending) {
        gc_reliable_accept(self, packet);
        return;
    }
    if (transfer->error)
        note_break(self, peer, packet->header.session);
    if (!packet->kept)
        gc_packet_drop(self, packet);
}

gc_status gc_reliable_begin_session(gc_reliable *self, gc_reliable_peer *peer)
{
    gc_direct_abandon(self, peer, &peer->in);
    gc_direct_abandon(self, peer, &peer->out);
    peer->unposted = TAILQ_FIRST(&peer->unacknowledged);
    peer->granted = peer->announced = 0;
    peer->owes_state = peer->consumed || !TAILQ_EMPTY(&peer->inbox);
    peer->silent_since = peer->broken_since = peer->gap_since = 0;
    gc_reliable_activate(self, peer);
    return self->inner->ops->add_peer(self->inner, peer->id, peer->address.inner,
                                      peer->address_size - sizeof peer->address.openings);
}

gc_status gc_reliable_open_inner(gc_reliable *self)
{
    gc_transport *inner;
    self->options.listener = (gc_listener){.context = self, .ended = on_ended};
    GC_TRY(self->options.inner->open(&self->options, &inner));
    pthread_mutex_lock(&self->replacing);
    self->inner = inner;
    pthread_mutex_unlock(&self->replacing);
    size_t size;
    const void *address = inner->ops->address(inner, &size);
    if (size > sizeof self->address.inner)
        return gc_fail(GC_ERR_TRANSPORT, "a network address of %zu bytes is too long", size);
    memcpy(self->address.inner, address, size);
    self->address.openings++;
    self->address_size = sizeof self->address.openings + size;
    gc_reliable_post_receives(self);
    return gc_failure_raise(&self->failure);
}

void gc_reliable_close_inner(gc_reliable *self)
{
    pthread_mutex_lock(&self->replacing);
    gc_transport_close(self->inner);
    self->inner = NULL;
    pthread_mutex_unlock(&self->replacing);
    for (gc_packet *packet = TAILQ_FIRST(&self->lent), *next; packet; packet = next) {
        next = TAILQ_NEXT(packet, lent_link);
        packet->lent = false;
        if (!packet->kept)
            gc_packet_drop(self, packet);
    }
    TAILQ_INIT(&self->lent);
    self->posted_receives = 0;
    for (int i = 0; i < self->peers.all.count; i++) {
        gc_reliable_peer *peer = self->peers.all.items[i];
        take_back(&peer->in);
        take_back(&peer->out);
    }
}

void gc_reliable_reopen(gc_reliable *self)
{
    gc_reliable_close_inner(self);
    if (!self->failure.status)
        gc_reliable_note(self, gc_reliable_open_inner(self));
    for (int i = 0; i < self->peers.all.count && !self->failure.status; i++) {
        gc_reliable_peer *peer = self->peers.all.items[i];
        if (peer->address_size)
            gc_reliable_note(self, gc_reliable_begin_session(self, peer));
    }
    const gc_listener *listener = &self->base.listener;
    if (!self->failure.status && listener->address_changed)
        listener->address_changed(listener->context);
}

/* Whether `limit` has passed `since` a time that is not 0. If not, the transport is due then. */
static bool has_passed(gc_reliable *self, gc_time now, gc_time since, gc_time limit)
{
    if (since && since + limit > now && since + limit < self->due)
        self->due = since + limit;
    return since && since + limit <= now;
}

static void keep_since(gc_time *since, bool applies, gc_time now)
{
    if (!applies || !*since)
        *since = applies ? now : 0;
}

bool gc_reliable_watch(gc_reliable *self, gc_reliable_peer *peer, gc_time now)
{
    const gc_packet *next = TAILQ_FIRST(&peer->inbox);
    bool has_next = next && next->header.number == peer->consumed + 1;
    bool expects = !TAILQ_EMPTY(&peer->unacknowledged) || peer->in.lent;
    keep_since(&peer->unreported_since, peer->reported != peer->consumed, now);
    keep_since(&peer->gap_since, peer->announced > peer->consumed && !has_next, now);
    if (!peer->silent_since)
        peer->last_probe = now;
    keep_since(&peer->silent_since, expects, now);

    /* A probe finds out that a connection was reset at the other end, and repeats lost state. */
    if (expects && has_passed(self, now, peer->last_probe, PROBE_PERIOD)) {
        peer->last_probe = now;
        if (!peer->out.lent)
            gc_reliable_send_state(self, peer, GC_PACKET_PROBE);
        const gc_listener *listener = &self->base.listener;
        if (++peer->unanswered_probes % PROBES_PER_REPORT == 0 && listener->suspect)
            listener->suspect(listener->context, peer->id, gc_transport_is_tcp(self->inner));
    }
    if (peer->owes_state || has_passed(self, now, peer->unreported_since, ACKNOWLEDGE_DELAY))
        gc_reliable_send_state(self, peer, 0);

    /* Once the peer has been heard since either end reopened, an answer may be behind its piece. */
    if (!(peer->in.lent && peer->announced) &&
        has_passed(self, now, peer->silent_since, FIRST_PATIENCE + peer->patience)) {
        peer->patience = 2 * peer->patience + FIRST_PATIENCE;
        return false;
    }
    return !has_passed(self, now, peer->broken_since, BREAK_DELAY) &&
           !has_passed(self, now, peer->gap_since, BREAK_DELAY) &&
           !has_passed(self, now, peer->in.stale_since, FIRST_PATIENCE) &&
           !has_passed(self, now, peer->out.stale_since, FIRST_PATIENCE);
}
