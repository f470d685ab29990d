#include "transport/reliable/private.h"

#include <string.h>

/* The network reports nothing of a piece until it is whole, so polling goes on at this rate. */
#define NANOSECONDS_PER_BYTE 2

gc_reliable_peer *gc_reliable_peer_of(gc_reliable *self, int id)
{
    gc_reliable_peer *peer = gc_table_find(&self->peers, id);
    if (peer)
        return peer;
    peer = gc_table_add(&self->peers, id, sizeof *peer);
    if (!peer) {
        gc_reliable_note(self, gc_fail_memory());
        return NULL;
    }
    peer->id = id;
    TAILQ_INIT(&peer->unacknowledged);
    TAILQ_INIT(&peer->inbox);
    return peer;
}

static void interrupt(gc_transport *base)
{
    gc_reliable *self = (gc_reliable *)base;
    pthread_mutex_lock(&self->replacing);
    if (self->inner)
        self->inner->ops->interrupt(self->inner);
    pthread_mutex_unlock(&self->replacing);
}

/* Leaves the work to the thread that sleeps in the network. */
static void wake_sleeper(gc_reliable *self)
{
    if (self->asleep && !self->interrupted)
        interrupt(&self->base);
    self->interrupted = true;
}

static void evict_sleeper(gc_reliable *self)
{
    wake_sleeper(self);
    pthread_mutex_lock(&self->sleeper);
    pthread_mutex_unlock(&self->sleeper);
    self->asleep = false;
}

static void sleep_in_network(gc_transport *base, gc_time longest, pthread_mutex_t *lock)
{
    gc_reliable *self = (gc_reliable *)base;
    gc_time left = self->due - gc_now();
    if (left <= 0 || self->failure.status)
        return;
    pthread_mutex_lock(&self->sleeper);
    self->asleep = true;
    self->interrupted = false;
    if (lock)
        pthread_mutex_unlock(lock);
    self->inner->ops->sleep(self->inner, left < longest ? left : longest, NULL);
    pthread_mutex_unlock(&self->sleeper);
    if (lock)
        pthread_mutex_lock(lock);
    self->asleep = false;
}

static bool is_under_way(const gc_direct *direct, gc_time now)
{
    return direct->lent && now - direct->posted_at < (gc_time)direct->size * NANOSECONDS_PER_BYTE;
}

static bool is_idle(const gc_reliable_peer *peer)
{
    return !peer->address_size ||
           (TAILQ_EMPTY(&peer->unacknowledged) && TAILQ_EMPTY(&peer->inbox) &&
            peer->reported == peer->consumed && !peer->broken_since && !peer->gap_since);
}

static gc_status poll_network(gc_transport *base, int id, bool *moved)
{
    (void)id;
    gc_reliable *self = (gc_reliable *)base;
    if (self->asleep)
        wake_sleeper(self);
    if (self->asleep || self->failure.status)
        return gc_failure_raise(&self->failure);
    gc_reliable_note(self, self->inner->ops->poll(self->inner, GC_ANY_PEER, moved));

    bool works = true;
    gc_time now = gc_now();
    self->due = GC_FOREVER;
    for (gc_reliable_peer *peer = LIST_FIRST(&self->active), *next; peer; peer = next) {
        next = LIST_NEXT(peer, link);
        if (peer->address_size) {
            *moved |= gc_reliable_receive(self, peer);
            *moved |= gc_reliable_send(self, peer);
            *moved |= is_under_way(&peer->in, now) || is_under_way(&peer->out, now);
            works &= gc_reliable_watch(self, peer, now);
        }
        peer->active = !is_idle(peer);
        if (!peer->active)
            LIST_REMOVE(peer, link);
    }
    gc_reliable_post_receives(self);
    if (!works) {
        gc_reliable_reopen(self);
        *moved = true;
    }
    return gc_failure_raise(&self->failure);
}

static void post(gc_transport *base, gc_transfer *transfer)
{
    gc_reliable *self = (gc_reliable *)base;
    gc_reliable_peer *peer = gc_reliable_peer_of(self, transfer->peer);
    if (self->failure.status)
        return;
    base->pending++;
    gc_transfer_enqueue(transfer->sending ? &peer->sends : &peer->receives, transfer);
    gc_reliable_activate(self, peer);
    gc_reliable_send(self, peer);
    wake_sleeper(self);
}

/* Once a send's last piece has been posted, it is too late to withdraw it. */
static bool go_on_from_copy(gc_reliable_peer *peer, gc_transfer *send)
{
    size_t left = send->size - send->moved;
    if (!peer->out.session || peer->out.size != left)
        return false;
    peer->copy = malloc(sizeof *peer->copy + left);
    if (!peer->copy)
        return false;
    void *bytes = memcpy(peer->copy + 1, (char *)send->buffer + send->moved, left);
    *peer->copy = (gc_transfer){.sending = true, .buffer = bytes, .size = left};
    peer->out.user = peer->copy;
    send->done = true;
    return true;
}

static bool reclaim(gc_transport *base, gc_transfer *transfer)
{
    gc_reliable *self = (gc_reliable *)base;
    gc_reliable_peer *peer = gc_table_find(&self->peers, transfer->peer);
    if (transfer->pinned) {
        evict_sleeper(self);
        gc_reliable_reopen(self);
    }
    if (!peer || !transfer->sending)
        return true;
    base->pending -= gc_transfer_remove(&peer->sends, transfer);
    if (peer->out.user == transfer && !go_on_from_copy(peer, transfer)) {
        peer->out.user = NULL;
        peer->withdrawn = peer->out.number;
        peer->owes_state = true;
        wake_sleeper(self);
    }
    return true;
}

static gc_status add_peer(gc_transport *base, int id, const void *address, size_t size)
{
    gc_reliable *self = (gc_reliable *)base;
    gc_reliable_address given = {0};
    if (size <= sizeof given.openings || size > sizeof given)
        return gc_fail(GC_ERR_TRANSPORT, "the address of task %d is malformed", id);
    memcpy(&given, address, size);
    gc_reliable_peer *peer = gc_reliable_peer_of(self, id);
    GC_TRY(gc_failure_raise(&self->failure));
    if (given.openings <= peer->address.openings)
        return GC_OK;
    evict_sleeper(self);
    peer->address = given;
    peer->address_size = size;
    return gc_reliable_begin_session(self, peer);
}

static void drop_packets(gc_reliable *self, struct gc_packets *queue)
{
    for (gc_packet *packet = TAILQ_FIRST(queue), *next; packet; packet = next) {
        next = TAILQ_NEXT(packet, link);
        gc_packet_drop(self, packet);
    }
    TAILQ_INIT(queue);
}

/* Its record stays, for the packets that are still on their way. */
static void remove_peer(gc_transport *base, int id)
{
    gc_reliable *self = (gc_reliable *)base;
    gc_reliable_peer *peer = gc_table_find(&self->peers, id);
    if (!peer)
        return;
    evict_sleeper(self);
    peer->removed = true;
    peer->address_size = 0;
    if (peer->out.lent)
        gc_reliable_reopen(self);
    free(peer->copy);
    peer->copy = NULL;
    base->pending -= peer->arriving != NULL;
    peer->arriving = NULL;
    drop_packets(self, &peer->unacknowledged);
    drop_packets(self, &peer->inbox);
    if (self->inner)
        self->inner->ops->remove_peer(self->inner, id);
}

static const void *address(gc_transport *base, size_t *size)
{
    *size = ((gc_reliable *)base)->address_size;
    return &((gc_reliable *)base)->address;
}

void gc_reliable_move(gc_transport *transport, const gc_network *network)
{
    gc_reliable *self = (gc_reliable *)transport;
    evict_sleeper(self);
    self->network = *network;
    for (int i = 0; i < self->peers.all.count; i++)
        ((gc_reliable_peer *)self->peers.all.items[i])->address_size = 0;
    gc_reliable_reopen(self);
}

const void *gc_reliable_inner_address(const void *address, size_t *size)
{
    size_t offset = offsetof(gc_reliable_address, inner);
    offset = offset < *size ? offset : *size;
    *size -= offset;
    return (const char *)address + offset;
}

static bool is_flushed(gc_transport *base, int id)
{
    const gc_reliable_peer *peer = gc_table_find(&((gc_reliable *)base)->peers, id);
    return !peer || TAILQ_EMPTY(&peer->unacknowledged);
}

static void close_wrapper(gc_transport *base)
{
    gc_reliable *self = (gc_reliable *)base;
    gc_reliable_close_inner(self);
    for (int i = 0; i < self->peers.all.count; i++)
        remove_peer(base, ((gc_reliable_peer *)self->peers.all.items[i])->id);
    free(self->spare);
    gc_table_release(&self->peers);
    free(self);
}

static gc_status open_wrapper(const gc_transport_options *options, gc_transport **out)
{
    gc_reliable *self = malloc(sizeof *self);
    if (!self)
        return gc_fail_memory();
    *self = (gc_reliable){.base = {&gc_reliable_transport, options->listener, 0},
                          .options = *options,
                          .sleeper = PTHREAD_MUTEX_INITIALIZER,
                          .replacing = PTHREAD_MUTEX_INITIALIZER};
    if (options->network)
        self->network = *options->network;
    self->options.network = &self->network;
    TAILQ_INIT(&self->lent);
    gc_status status = gc_reliable_open_inner(self);
    if (status == GC_OK)
        *out = &self->base;
    else
        close_wrapper(&self->base);
    return status;
}

const gc_transport_ops gc_reliable_transport = {.open = open_wrapper,
                                                .address = address,
                                                .add_peer = add_peer,
                                                .remove_peer = remove_peer,
                                                .post = post,
                                                .reclaim = reclaim,
                                                .poll = poll_network,
                                                .sleep = sleep_in_network,
                                                .interrupt = interrupt,
                                                .is_flushed = is_flushed,
                                                .close = close_wrapper};
