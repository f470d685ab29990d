/*
 * Sends to a peer are copied, one after another, into frames. A frame takes a credit, which the
 * peer returns when it has copied the frame out. So one that comes early holds up those behind it.
 * Of two peers the lower calls, as often as it takes, and the higher accepts once it has added it.
 */
#include "transport/fabric/connected.h"

#include "base/hash.h"
#include "base/table.h"
#include "control/address.h"
#include "transport/fabric/connector.h"
#include "transport/fabric/library.h"
#include "transport/transfers.h"

#include <errno.h>
#include <string.h>

#define EVENT_PERIOD (10 * GC_MILLISECOND) /* While no connection is being made. */
#define CALL_PAUSE (100 * GC_MILLISECOND)

typedef struct frame_header {
    uint64_t tag, size; /* Of the whole send. */
    uint32_t credits;
    uint16_t has_data, untagged;
} frame_header;

enum {
    PAYLOAD = GC_FRAME_SIZE - sizeof(frame_header),
    /* A frame without data returns at least half, so two more receives hold all of those. */
    CREDITS = GC_RECEIVE_FRAMES - 2
};

typedef enum peer_state {
    UNKNOWN, /* It has no address. */
    CONNECTING,
    CONNECTED,
    BREAKING, /* What has arrived may still be in the queue. */
    BROKEN
} peer_state;

STAILQ_HEAD(frame_queue, gc_frame);

typedef struct peer {
    int id, error;
    peer_state state;
    bool is_wanted; /* The user has been asked for its address. */
    gc_sockaddr address;
    gc_time next_call;
    struct fi_info *request; /* Its latest, which waits for its address. */
    uint64_t caller;         /* The hash in that. */

    gc_queue_pair *pair;
    struct frame_queue spare, arrived;
    uint32_t credits, owed;
    gc_transfer_queue sends, receives;
    gc_transfer *arriving;
} peer;

typedef struct connected {
    gc_transport base;
    const gc_provider *provider;
    gc_connector *connector;
    gc_calling_card card;
    gc_table peers;
    gc_transfer_queue untagged; /* Receives. */
    gc_transfer_queue ended; /* For the next poll, since the listener is in the middle of a call. */
    int connecting;
    bool needs_pass; /* Over all peers. */
    gc_time next_events, next_call;
    gc_failure failure;
} connected;

static void end(connected *self, gc_transfer *transfer, int error)
{
    transfer->error = error;
    if (self->base.listener.ended)
        gc_transfer_enqueue(&self->ended, transfer);
    else if (!error)
        gc_transfer_end(&self->base, transfer, 0);
    else
        gc_failure_keep_first(&self->failure, gc_fabric_fail_connection(transfer->peer, error));
}

static void fail_all(connected *self, gc_transfer_queue *queue, int error)
{
    for (gc_transfer *first; (first = queue->first);) {
        gc_transfer_dequeue(queue, NULL, first);
        end(self, first, error);
    }
}

static void fail_arriving(connected *self, peer *other, int error)
{
    if (other->arriving)
        end(self, other->arriving, error);
    other->arriving = NULL;
}

static void set_state(connected *self, peer *other, peer_state state)
{
    self->connecting += (state == CONNECTING) - (other->state == CONNECTING);
    other->state = state;
}

static void drop_pair(peer *other)
{
    gc_queue_pair_close(other->pair);
    other->pair = NULL;
    STAILQ_INIT(&other->spare);
    STAILQ_INIT(&other->arrived);
}

/* A connection that was never made has lost nothing, and is tried again. */
static void note_error(connected *self, peer *other, int error)
{
    if (error && other->state == CONNECTING && STAILQ_EMPTY(&other->arrived)) {
        drop_pair(other);
        other->next_call = gc_now() + CALL_PAUSE;
    } else if (error && other->state <= CONNECTED) {
        set_state(self, other, BREAKING);
        other->error = error;
        self->needs_pass = true;
    }
}

static void send_frame(connected *self, peer *other, gc_transfer *send)
{
    gc_frame *frame = STAILQ_FIRST(&other->spare);
    STAILQ_REMOVE_HEAD(&other->spare, link);
    frame_header *header = (frame_header *)frame->bytes;
    *header = (frame_header){.credits = other->owed};
    size_t size = 0;
    if (send) {
        *header = (frame_header){send->tag, send->size, other->owed, true, send->untagged};
        size = send->size - send->moved < PAYLOAD ? send->size - send->moved : PAYLOAD;
        if (size)
            memcpy(header + 1, (char *)send->buffer + send->moved, size);
        send->moved += size;
        other->credits--;
    }
    other->owed = 0;
    note_error(self, other, gc_frame_post(frame, sizeof *header + size));
    if (send && send->moved == send->size && other->state == CONNECTED) {
        gc_transfer_dequeue(&other->sends, NULL, send);
        end(self, send, 0);
    }
}

static gc_transfer *match(connected *self, peer *other, const frame_header *header)
{
    if (!header->untagged)
        return gc_transfer_take(&other->receives, header->tag);
    gc_transfer *first = self->untagged.first;
    if (first)
        gc_transfer_dequeue(&self->untagged, NULL, first);
    return first;
}

/* Returns false if the first frame has no receive yet. */
static bool take_frame(connected *self, peer *other, gc_frame *frame)
{
    const frame_header *header = (const frame_header *)frame->bytes;
    if (!other->arriving)
        other->arriving = match(self, other, header);
    gc_transfer *receive = other->arriving;
    if (!receive)
        return false;
    size_t size = frame->size - sizeof *header;
    if (size > receive->size - receive->moved) {
        note_error(self, other, EMSGSIZE);
        fail_arriving(self, other, EMSGSIZE);
        drop_pair(other);
        return false;
    }
    if (size)
        memcpy((char *)receive->buffer + receive->moved, header + 1, size);
    receive->moved += size;
    if (receive->moved == header->size) {
        other->arriving = NULL;
        end(self, receive, 0);
    }
    STAILQ_REMOVE_HEAD(&other->arrived, link);
    other->owed++;
    if (other->state <= CONNECTED)
        note_error(self, other, gc_frame_post(frame, GC_FRAME_SIZE));
    return true;
}

static bool can_send(const peer *other)
{
    return other->state == CONNECTED && !STAILQ_EMPTY(&other->spare);
}

static void advance(connected *self, peer *other)
{
    while (other->state >= CONNECTED && !STAILQ_EMPTY(&other->arrived) &&
           take_frame(self, other, STAILQ_FIRST(&other->arrived)))
        continue;
    while (can_send(other) && other->sends.first && other->credits)
        send_frame(self, other, other->sends.first);
    if (can_send(other) && other->owed >= CREDITS / 2)
        send_frame(self, other, NULL);
    if (other->state != BROKEN)
        return;
    fail_all(self, &other->sends, other->error);
    if (STAILQ_EMPTY(&other->arrived)) {
        fail_arriving(self, other, other->error);
        fail_all(self, &other->receives, other->error);
        drop_pair(other);
    }
}

static peer *peer_of(connected *self, int id)
{
    peer *other = gc_table_find(&self->peers, id);
    if (!other && (other = gc_table_add(&self->peers, id, sizeof *other))) {
        other->id = id;
        drop_pair(other);
    }
    if (!other)
        gc_failure_keep_first(&self->failure, gc_fail_memory());
    return other;
}

static uint64_t hash_address(const connected *self, const void *address)
{
    size_t size;
    gc_connector_address(self->connector, &size);
    return gc_hash(address, size, 0);
}

/*
 * Before libfabric 1.21, a call to a host that is down blocks for seconds. The user must get a turn
 * between two of those, and most of the time.
 */
static gc_status call(connected *self, peer *other)
{
    gc_time start = gc_now();
    gc_status status =
        gc_connector_call(self->connector, &other->address, &self->card, other, &other->pair);
    gc_time now = gc_now();
    if (status != GC_OK)
        self->next_call = now + (now - start);
    for (int i = 0; status != GC_OK && i < self->peers.all.count; i++) {
        peer *each = self->peers.all.items[i];
        if (gc_sockaddr_is_same_host(&each->address, &other->address))
            each->next_call = now + CALL_PAUSE + 4 * (now - start);
    }
    return status;
}

static void try_to_connect(connected *self, peer *other)
{
    gc_status status = GC_OK;
    if (other->state != CONNECTING)
        return;
    if (self->card.id < other->id) {
        if (!other->pair && gc_now() >= other->next_call && gc_now() >= self->next_call)
            status = call(self, other);
    } else if (other->request && other->caller == hash_address(self, &other->address)) {
        drop_pair(other); /* The caller has given that up. */
        status = gc_connector_accept(self->connector, other->request, other, &other->pair);
        other->request = NULL;
    }
    if (status != GC_ERR_TRANSPORT)
        gc_failure_keep_first(&self->failure, status);
}

static void take_request(connected *self, const gc_connector_event *event)
{
    const gc_calling_card *card = &event->card;
    bool is_peer = card->key == self->card.key && card->id >= 0 && card->id < self->card.id;
    peer *other = is_peer ? peer_of(self, (int)card->id) : NULL;
    gc_connector_reject(self->connector, other ? other->request : event->request);
    if (other) {
        other->request = event->request;
        other->caller = card->address;
    }
}

static void begin(connected *self, peer *other)
{
    set_state(self, other, CONNECTED);
    other->credits = CREDITS;
    other->owed = 0;
    for (int i = 0; i < GC_SEND_FRAMES; i++)
        STAILQ_INSERT_TAIL(&other->spare, &other->pair->sends[i], link);
    advance(self, other);
}

static void take_events(connected *self, bool *moved)
{
    self->next_events = gc_now() + EVENT_PERIOD;
    for (gc_connector_event event; (event = gc_connector_next_event(self->connector)).kind;) {
        peer *other = event.user;
        if (event.kind == GC_CONNECTOR_REQUEST) {
            take_request(self, &event);
        } else if (event.kind == GC_CONNECTOR_ENDED) {
            note_error(self, other, event.error);
        } else if (other->state == CONNECTING) {
            begin(self, other);
            *moved = true;
        }
    }
    for (int i = 0; self->connecting && i < self->peers.all.count; i++)
        try_to_connect(self, self->peers.all.items[i]);
}

/* Data may come before the event that says that its connection is made. */
static void take_back(connected *self, gc_frame *frame)
{
    peer *other = frame->pair->user;
    const frame_header *header = (const frame_header *)frame->bytes;
    if (!other)
        return;
    if (frame->error || (!frame->sending && frame->size < sizeof *header)) {
        note_error(self, other, frame->error ? frame->error : EPROTO);
    } else if (frame->sending) {
        STAILQ_INSERT_TAIL(&other->spare, frame, link);
    } else {
        other->credits += header->credits;
        if (header->has_data)
            STAILQ_INSERT_TAIL(&other->arrived, frame, link);
        else
            note_error(self, other, gc_frame_post(frame, GC_FRAME_SIZE));
    }
    advance(self, other);
}

static gc_status poll_connections(gc_transport *base, int id, bool *moved)
{
    (void)id;
    connected *self = (connected *)base;
    if (self->connecting || gc_now() >= self->next_events)
        take_events(self, moved);
    gc_frame *frames[GC_FRAME_BATCH];
    bool drained;
    int count = gc_connector_poll(self->connector, frames, &drained);
    for (int i = 0; i < count; i++)
        take_back(self, frames[i]);
    *moved |= !drained;
    if (drained && self->needs_pass) {
        self->needs_pass = false;
        for (int i = 0; i < self->peers.all.count; i++) {
            peer *other = self->peers.all.items[i];
            if (other->state == BREAKING)
                set_state(self, other, BROKEN);
            advance(self, other);
        }
        *moved = true;
    }
    for (gc_transfer *first; (first = self->ended.first); *moved = true) {
        gc_transfer_dequeue(&self->ended, NULL, first);
        gc_transfer_end(base, first, first->error);
    }
    return gc_failure_raise(&self->failure);
}

static void post(gc_transport *base, gc_transfer *transfer)
{
    connected *self = (connected *)base;
    base->pending++;
    transfer->moved = 0;
    if (transfer->untagged && !transfer->sending) {
        self->needs_pass |= !self->untagged.first;
        gc_transfer_enqueue(&self->untagged, transfer);
        return;
    }
    peer *other = peer_of(self, transfer->peer);
    if (!other)
        return;
    if (other->state == UNKNOWN && !other->is_wanted && base->listener.need_address)
        base->listener.need_address(base->listener.context, other->id);
    other->is_wanted = true;
    gc_transfer_enqueue(transfer->sending ? &other->sends : &other->receives, transfer);
    advance(self, other);
}

/* One that has begun goes on. */
static bool reclaim(gc_transport *base, gc_transfer *transfer)
{
    connected *self = (connected *)base;
    peer *other = gc_table_find(&self->peers, transfer->peer);
    if (other && !transfer->moved &&
        gc_transfer_remove(transfer->sending ? &other->sends : &other->receives, transfer))
        end(self, transfer, ECANCELED);
    return false;
}

static void hang_up(connected *self, peer *other, peer_state state)
{
    if (other->state != UNKNOWN)
        fail_all(self, &other->sends, ECANCELED);
    fail_arriving(self, other, ECANCELED);
    drop_pair(other);
    other->next_call = 0;
    set_state(self, other, state);
}

static gc_status add_peer(gc_transport *base, int id, const void *address, size_t size)
{
    connected *self = (connected *)base;
    GC_TRY(gc_provider_check_peer(self->provider, address));
    peer *other = peer_of(self, id);
    if (other) {
        hang_up(self, other, CONNECTING);
        memcpy(&other->address, address,
               size < sizeof other->address ? size : sizeof other->address);
        self->needs_pass = true; /* So that no sleep comes before the call. */
    }
    return gc_failure_raise(&self->failure);
}

static void remove_peer(gc_transport *base, int id)
{
    connected *self = (connected *)base;
    peer *other = gc_table_find(&self->peers, id);
    if (!other)
        return;
    other->error = ECANCELED;
    hang_up(self, other, BROKEN);
    advance(self, other);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the table's signature. */
static void sleep_on_queues(gc_transport *base, gc_time longest, pthread_mutex_t *lock)
{
    (void)lock;
    connected *self = (connected *)base;
    if (!self->ended.first && !self->needs_pass)
        gc_connector_sleep(self->connector,
                           self->connecting ? gc_earlier(longest, CALL_PAUSE) : longest);
    self->next_events = 0;
}

static void interrupt(gc_transport *base)
{
    gc_connector_interrupt(((connected *)base)->connector);
}

static const void *address(gc_transport *base, size_t *size)
{
    return gc_connector_address(((connected *)base)->connector, size);
}

static bool is_flushed(gc_transport *base, int id)
{
    return !gc_table_find(&((connected *)base)->peers, id);
}

static void close_connections(gc_transport *base)
{
    connected *self = (connected *)base;
    for (int i = 0; i < self->peers.all.count; i++)
        gc_connector_reject(self->connector, ((peer *)self->peers.all.items[i])->request);
    gc_connector_close(self->connector);
    gc_table_release(&self->peers);
    free(self);
}

static gc_status open_connections(const gc_transport_options *options, gc_transport **out)
{
    connected *self = malloc(sizeof *self);
    if (!self)
        return gc_fail_memory();
    *self = (connected){.base = {&gc_connected_transport, options->listener, 0},
                        .card = {.key = options->key, .id = options->self}};
    gc_status status = gc_provider_find(options->network, &self->provider);
    if (status == GC_OK)
        status = gc_connector_open(self->provider, options->network->ports, &self->connector);
    if (status != GC_OK) {
        free(self);
        return status;
    }
    self->card.address = hash_address(self, address(&self->base, &(size_t){0}));
    *out = &self->base;
    return GC_OK;
}

const gc_transport_ops gc_connected_transport = {.open = open_connections,
                                                 .address = address,
                                                 .add_peer = add_peer,
                                                 .remove_peer = remove_peer,
                                                 .post = post,
                                                 .reclaim = reclaim,
                                                 .poll = poll_connections,
                                                 .sleep = sleep_on_queues,
                                                 .interrupt = interrupt,
                                                 .is_flushed = is_flushed,
                                                 .close = close_connections};
