#include "transport/fabric/transport.h"

#include "base/error.h"
#include "base/table.h"
#include "transport/fabric/endpoint.h"
#include "transport/fabric/library.h"
#include "transport/transfers.h"

#include <errno.h>

#define STALLED_SLEEP (10 * GC_MILLISECOND)
#define GREETING_TAG UINT64_C(0x4772656574000000) /* Plus the lower peer's number. */

/*
 * Of two peers only the lower connects, by sending a greeting, and the other holds its sends until
 * then. When both connect at once, the provider may later drop the connection with its messages.
 */
typedef struct peer {
    gc_transfer greeting;
    bool greeting_lent, greeting_is_stale;
    bool unreached; /* Its greeting is under way. */
    bool connected, has_sent;
    bool asked, known, removed;
    uint64_t address;
    uint64_t refused_in; /* The last pass in which a send to it had to wait. */
    int sends;           /* That the provider has. */
} peer;

typedef struct fabric_transport {
    gc_transport base;
    gc_endpoint *endpoint;
    int self;
    gc_table peers;
    gc_transfer_queue waiting; /* Not accepted yet. */
    gc_transfer_queue failed;  /* For the next poll to end. */
    gc_time waiting_since;
    uint64_t pass;
    int unreached;
    gc_transfer *ended[GC_ENDPOINT_BATCH]; /* What a sleep brought. */
    int ended_count;
    gc_failure failure;
} fabric_transport;

static void note_failure(fabric_transport *self, gc_status status)
{
    if (status != GC_OK && !self->failure.status)
        gc_failure_set(&self->failure, status, gc_last_error());
}

static bool fail_transfer(fabric_transport *self, gc_transfer *transfer, int error)
{
    transfer->error = error;
    gc_transfer_enqueue(&self->failed, transfer);
    return true;
}

/* Returns false if the transfer must wait. */
static bool offer_send(fabric_transport *self, gc_transfer *send)
{
    peer *other = gc_table_find(&self->peers, send->peer);
    const gc_listener *listener = &self->base.listener;
    if (other->removed)
        return fail_transfer(self, send, ECANCELED);
    if (!other->known && !other->asked && listener->need_address)
        listener->need_address(listener->context, send->peer);
    other->asked = true;
    bool accepted = false, is_greeting = send == &other->greeting;
    if (other->known && (is_greeting || (other->connected && other->refused_in != self->pass))) {
        gc_status status = gc_endpoint_post(self->endpoint, send, other->address, &accepted);
        if (status != GC_ERR_TRANSPORT || !listener->ended)
            note_failure(self, status);
        else if (!is_greeting)
            return fail_transfer(self, send, EIO);
        if (!accepted && !is_greeting && other->has_sent && other->sends == 0 &&
            gc_endpoint_is_tcp(self->endpoint))
            return fail_transfer(self, send, ECONNRESET); /* It is connecting anew. */
    }
    other->has_sent |= accepted;
    other->sends += accepted;
    if (!accepted)
        other->refused_in = self->pass;
    return accepted;
}

static bool offer(fabric_transport *self, gc_transfer *transfer)
{
    bool accepted = false;
    if (self->failure.status)
        return false;
    if (transfer->sending)
        return offer_send(self, transfer);
    note_failure(self, gc_endpoint_post(self->endpoint, transfer, 0, &accepted));
    return accepted;
}

static void submit(fabric_transport *self, gc_transfer *transfer)
{
    self->base.pending++;
    if (offer(self, transfer))
        return;
    if (!self->waiting.first)
        self->waiting_since = gc_now();
    gc_transfer_enqueue(&self->waiting, transfer);
}

static void set_unreached(fabric_transport *self, peer *other, bool unreached)
{
    self->unreached += unreached - other->unreached;
    other->unreached = unreached;
}

static void greet(fabric_transport *self, peer *other, int id)
{
    bool connects = self->self < id;
    other->connected = other->has_sent = false;
    set_unreached(self, other, true);
    if (other->greeting_lent) {
        other->greeting_is_stale = connects;
        return;
    }
    other->greeting = (gc_transfer){
        .sending = connects, .peer = id, .tag = GREETING_TAG + (connects ? self->self : id)};
    other->greeting_lent = true;
    other->greeting_is_stale = false;
    submit(self, &other->greeting);
}

static void end_greeting(fabric_transport *self, peer *other)
{
    other->greeting_lent = false;
    self->base.pending--;
    if (other->removed)
        return;
    if (other->greeting.error || other->greeting_is_stale) {
        greet(self, other, other->greeting.peer);
        return;
    }
    other->connected = true;
    set_unreached(self, other, false);
}

static void post(gc_transport *base, gc_transfer *transfer)
{
    fabric_transport *self = (fabric_transport *)base;
    bool has_peer = transfer->sending || !transfer->untagged;
    /* Either end of a pair's first transfer starts the greeting, since each send has its receive.
     */
    if (has_peer && !gc_table_find(&self->peers, transfer->peer)) {
        peer *other = gc_table_add(&self->peers, transfer->peer, sizeof *other);
        if (other)
            greet(self, other, transfer->peer);
        else
            note_failure(self, gc_fail_memory());
    }
    submit(self, transfer);
}

static bool retry_waiting(fabric_transport *self)
{
    gc_transfer *next = self->waiting.first;
    self->waiting = (gc_transfer_queue){0};
    self->pass++;
    bool any = false;
    for (gc_transfer *each; (each = next);) {
        next = each->next;
        if (offer(self, each))
            any = true;
        else
            gc_transfer_enqueue(&self->waiting, each);
    }
    if (any)
        self->waiting_since = gc_now();
    return any;
}

static void end(fabric_transport *self, gc_transfer *transfer)
{
    peer *other = gc_table_find(&self->peers, transfer->peer);
    if (transfer->error && !self->base.listener.ended)
        note_failure(self, gc_fail(GC_ERR_TRANSPORT, "a %s rank %d failed: %s",
                                   transfer->sending ? "send to" : "receive from", transfer->peer,
                                   gc_fabric_error(transfer->error)));
    else if (other && transfer == &other->greeting)
        end_greeting(self, other);
    else
        gc_transfer_end(&self->base, transfer, transfer->error);
}

static gc_status poll_endpoint(gc_transport *base, int id, bool *moved)
{
    (void)id;
    fabric_transport *self = (fabric_transport *)base;
    int count =
        self->ended_count ? self->ended_count : gc_endpoint_poll(self->endpoint, 0, self->ended);
    self->ended_count = 0;
    for (int i = 0; i < count; i++) {
        if (self->ended[i]->sending)
            ((peer *)gc_table_find(&self->peers, self->ended[i]->peer))->sends--;
        end(self, self->ended[i]);
    }
    *moved |= (self->waiting.first && retry_waiting(self)) || count || self->failed.first;
    for (gc_transfer *failed; (failed = self->failed.first);) {
        gc_transfer_dequeue(&self->failed, NULL, failed);
        end(self, failed);
    }
    return gc_failure_raise(&self->failure);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the table's signature. */
static void sleep_on_endpoint(gc_transport *base, gc_time longest, pthread_mutex_t *lock)
{
    (void)lock;
    fabric_transport *self = (fabric_transport *)base;
    if (self->ended_count || self->failed.first)
        return;
    /* Connecting ends with no completion, so a refused send is retried by the clock. */
    gc_time retry = self->waiting.first ? 1 + (gc_now() - self->waiting_since) / 8 : longest;
    gc_time sleep = retry < longest ? retry : longest;
    self->ended_count = gc_endpoint_poll(self->endpoint, sleep, self->ended);
    if (self->ended_count == 0 && self->unreached && sleep >= STALLED_SLEEP)
        note_failure(self, gc_endpoint_check_descriptors("connect to a peer"));
}

static void interrupt(gc_transport *base)
{
    gc_endpoint_interrupt(((fabric_transport *)base)->endpoint);
}

static bool reclaim(gc_transport *base, gc_transfer *transfer)
{
    fabric_transport *self = (fabric_transport *)base;
    if (gc_transfer_remove(&self->waiting, transfer))
        fail_transfer(self, transfer, ECANCELED);
    else if (!transfer->sending)
        gc_endpoint_cancel(self->endpoint, transfer);
    return false;
}

static gc_status add_peer(gc_transport *base, int id, const void *address, size_t size)
{
    (void)size;
    fabric_transport *self = (fabric_transport *)base;
    peer *other = gc_table_find(&self->peers, id);
    bool is_awaited = other && !other->known && !other->removed;
    if (!other)
        other = gc_table_add(&self->peers, id, sizeof *other);
    if (!other)
        return gc_fail_memory();
    GC_TRY(gc_endpoint_add_peer(self->endpoint, address, &other->address));
    other->known = true;
    other->removed = false;
    if (!is_awaited)
        greet(self, other, id);
    return GC_OK;
}

/* Its record stays, since the provider may still hold the greeting. */
static void remove_peer(gc_transport *base, int id)
{
    fabric_transport *self = (fabric_transport *)base;
    peer *other = gc_table_find(&self->peers, id);
    if (!other)
        return;
    other->removed = true;
    set_unreached(self, other, false);
    if (other->greeting_lent)
        reclaim(base, &other->greeting);
}

static const void *address(gc_transport *base, size_t *size)
{
    return gc_endpoint_address(((fabric_transport *)base)->endpoint, size);
}

/* Closing the endpoint may drop bytes, and nothing says that they have arrived. */
static bool is_flushed(gc_transport *base, int id)
{
    return !gc_table_find(&((fabric_transport *)base)->peers, id);
}

static gc_status open_endpoint(const gc_transport_options *options, gc_transport **out)
{
    fabric_transport *self = malloc(sizeof *self);
    if (!self)
        return gc_fail_memory();
    *self = (fabric_transport){
        .base = {&gc_fabric_transport, options->listener, 0}, .self = options->self, .pass = 1};
    gc_status status = gc_endpoint_open(options->host, &self->endpoint);
    if (status == GC_OK)
        *out = &self->base;
    else
        free(self);
    return status;
}

static void close_endpoint(gc_transport *base)
{
    fabric_transport *self = (fabric_transport *)base;
    gc_endpoint_close(self->endpoint);
    gc_table_release(&self->peers);
    free(self);
}

const gc_transport_ops gc_fabric_transport = {.open = open_endpoint,
                                              .address = address,
                                              .add_peer = add_peer,
                                              .remove_peer = remove_peer,
                                              .post = post,
                                              .reclaim = reclaim,
                                              .poll = poll_endpoint,
                                              .sleep = sleep_on_endpoint,
                                              .interrupt = interrupt,
                                              .is_flushed = is_flushed,
                                              .close = close_endpoint};
