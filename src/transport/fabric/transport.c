#include "transport/fabric/transport.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/table.h"
#include "transport/fabric/connected.h"
#include "transport/fabric/endpoint.h"
#include "transport/fabric/library.h"
#include "transport/transfers.h"

#include <errno.h>

#define STALLED_SLEEP (10 * GC_MILLISECOND)
#define PROBE_PERIOD (150 * GC_MILLISECOND)
#define PROBE_TAG UINT64_C(0x50726f6265000000)

/*
 * Of two peers only the lower connects, by sending a greeting, and the other holds its sends until
 * then. When both connect at once, the provider may later drop the connection with its messages.
 * A greeting that finds no receive blocks its connection, so each has a tag that names its sender's
 * address, and goes exactly once to each address.
 *
 * The TCP providers do not tell a receive that its connection is gone, so a peer that waits sends
 * empty probes: the first draws a reset from the other kernel, and the next is refused. The higher
 * peer cannot probe before it is greeted, so it greets back, and the lower waits for that.
 */
typedef struct peer {
    gc_transfer greeting, probe;
    bool greeting_lent, greeting_is_stale;
    bool unreached; /* Its greeting is under way. */
    bool connected, has_sent;
    bool removed;
    bool quiet; /* No transfer with it has begun or ended in this period of probes. */
    uint64_t address, greeting_tag;
    uint64_t refused_in; /* The last pass in which a send to it had to wait. */
    int sends;           /* That the provider has. */
    unsigned periods_connecting;
    int transfers; /* That the user has posted, and have not ended. */
} peer;

typedef struct fabric_transport {
    gc_transport base;
    gc_endpoint *endpoint;
    int self;
    uint64_t greeting_tag;
    gc_table peers;
    gc_transfer_queue waiting; /* Not accepted yet. */
    gc_transfer_queue failed;  /* For the next poll to end. */
    gc_time waiting_since;
    uint64_t pass;
    int unreached;
    gc_transfer *ended[GC_ENDPOINT_BATCH]; /* What a sleep brought. */
    int ended_count;
    bool probes; /* A user that takes failed transfers does its own probing. */
    bool keeps_accepted_alive;
    gc_transfer probe_receive;
    gc_time next_probes;
    gc_failure failure;
} fabric_transport;

static void note_failure(fabric_transport *self, gc_status status)
{
    if (status != GC_OK && !self->failure.status)
        gc_failure_set(&self->failure, status, gc_last_error());
}

static bool is_tcp(gc_transport *base)
{
    return gc_endpoint_tcp_depth(((fabric_transport *)base)->endpoint) > 0;
}

/* With no route to a peer, every attempt fails at once, and nothing stalls. */
static void note_failure_with(fabric_transport *self, int id, gc_status status)
{
    const gc_listener *listener = &self->base.listener;
    bool is_news = status == GC_ERR_TRANSPORT && !self->failure.status;
    note_failure(self, status);
    if (is_news && listener->suspect && is_tcp(&self->base))
        listener->suspect(listener->context, id, true);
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
    if (other->removed)
        return fail_transfer(self, send, ECANCELED);
    bool accepted = false, is_greeting = send == &other->greeting;
    bool is_next = send == &other->probe || (other->connected && other->refused_in != self->pass);
    if (is_greeting || is_next) {
        gc_status status = gc_endpoint_post(self->endpoint, send, other->address, &accepted);
        if (status != GC_ERR_TRANSPORT || !self->base.listener.ended)
            note_failure_with(self, send->peer, status);
        else if (!is_greeting)
            return fail_transfer(self, send, EIO);
        if (!accepted && !is_greeting && other->has_sent &&
            other->sends < gc_endpoint_tcp_depth(self->endpoint))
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

static uint64_t greeting_tag(const fabric_transport *self, int id, const void *address)
{
    size_t size;
    gc_endpoint_address(self->endpoint, &size);
    return gc_hash(address, size, id);
}

static void post_greeting(fabric_transport *self, peer *other, int id, bool sending)
{
    other->greeting = (gc_transfer){
        .sending = sending, .peer = id, .tag = sending ? self->greeting_tag : other->greeting_tag};
    other->greeting_lent = true;
    other->greeting_is_stale = false;
    submit(self, &other->greeting);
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

/* A greeting for an earlier address must end first. */
static void greet(fabric_transport *self, peer *other, int id)
{
    other->connected = other->has_sent = false;
    set_unreached(self, other, true);
    other->greeting_is_stale = other->greeting_lent;
    if (other->greeting_lent)
        reclaim(&self->base, &other->greeting);
    else
        post_greeting(self, other, id, self->self < id);
}

static void end_greeting(fabric_transport *self, peer *other)
{
    other->greeting_lent = false;
    self->base.pending--;
    if (other->removed)
        return;
    int id = other->greeting.peer;
    bool was_first = other->greeting.sending == (self->self < id);
    if (other->greeting.error || other->greeting_is_stale) {
        greet(self, other, id);
    } else if (was_first && self->probes) {
        post_greeting(self, other, id, !other->greeting.sending);
    } else {
        other->connected = true;
        set_unreached(self, other, false);
    }
}

static void count_transfer(peer *other, int change)
{
    if (other) {
        other->transfers += change;
        other->quiet = false;
    }
}

static void post(gc_transport *base, gc_transfer *transfer)
{
    fabric_transport *self = (fabric_transport *)base;
    bool has_peer = transfer->sending || !transfer->untagged;
    peer *other = has_peer ? gc_table_find(&self->peers, transfer->peer) : NULL;
    /* Each send has its receive, so both ends of a pair's first transfer come here. */
    if (has_peer && !other) {
        other = gc_table_add(&self->peers, transfer->peer, sizeof *other);
        if (!other)
            note_failure(self, gc_fail_memory());
        else if (base->listener.need_address)
            base->listener.need_address(base->listener.context, transfer->peer);
    }
    count_transfer(other, 1);
    submit(self, transfer);
}

static void post_probe_receive(fabric_transport *self)
{
    bool accepted = false;
    self->probe_receive = (gc_transfer){.peer = GC_ANY_PEER, .tag = PROBE_TAG};
    note_failure(self, gc_endpoint_post(self->endpoint, &self->probe_receive, 0, &accepted));
    if (!accepted)
        note_failure(self, gc_fail_memory());
}

/*
 * After a reset that only the accepting end sees, the provider waits for ever for an answer. After
 * one that only the connecting end sees, net refuses every new connection from that peer. A frozen
 * peer looks the same, and only the kernels can tell them apart. This asks ever more rarely.
 */
static void check_connecting(fabric_transport *self, peer *other)
{
    unsigned periods = ++other->periods_connecting;
    if (periods < 4 || (periods & (periods - 1)))
        return;
    if (other->greeting.sending) {
        gc_endpoint_keep_alive(self->endpoint, other->address);
    } else if (!self->keeps_accepted_alive) {
        gc_endpoint_keep_accepted_alive(self->endpoint);
        self->keeps_accepted_alive = true;
    }
}

/* A send that is under way does as well as a probe. */
static void probe_quiet_peers(fabric_transport *self)
{
    gc_time now = gc_now();
    if (now < self->next_probes)
        return;
    self->next_probes = now + PROBE_PERIOD;
    for (int i = 0; i < self->peers.all.count && !self->failure.status; i++) {
        peer *other = self->peers.all.items[i];
        if (other->quiet && other->transfers && other->has_sent && !other->sends) {
            other->probe =
                (gc_transfer){.sending = true, .peer = other->greeting.peer, .tag = PROBE_TAG};
            offer_send(self, &other->probe);
        }
        if (other->unreached && !other->has_sent)
            check_connecting(self, other);
        other->quiet = true;
    }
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

/* Returns false for a probe, which is no progress and must not put off a timeout. */
static bool end(fabric_transport *self, gc_transfer *transfer)
{
    peer *other = gc_table_find(&self->peers, transfer->peer);
    if (transfer == &self->probe_receive) {
        post_probe_receive(self);
        return false;
    }
    if (transfer->error && !self->base.listener.ended) {
        note_failure_with(self, transfer->peer,
                          gc_fabric_fail_connection(transfer->peer, transfer->error));
    } else if (other && transfer == &other->probe) {
        return false;
    } else if (other && transfer == &other->greeting) {
        end_greeting(self, other);
    } else {
        count_transfer(transfer->sending || !transfer->untagged ? other : NULL, -1);
        gc_transfer_end(&self->base, transfer, transfer->error);
    }
    return true;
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
        *moved |= end(self, self->ended[i]);
    }
    if (self->probes && count == 0)
        probe_quiet_peers(self);
    *moved |= (self->waiting.first && retry_waiting(self)) || self->failed.first;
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
        note_failure(self, gc_fabric_check_descriptors("connect to a peer"));
}

static void interrupt(gc_transport *base)
{
    gc_endpoint_interrupt(((fabric_transport *)base)->endpoint);
}

static gc_status add_peer(gc_transport *base, int id, const void *address, size_t size)
{
    (void)size;
    fabric_transport *self = (fabric_transport *)base;
    peer *other = gc_table_find(&self->peers, id);
    if (!other)
        other = gc_table_add(&self->peers, id, sizeof *other);
    if (!other)
        return gc_fail_memory();
    GC_TRY(gc_endpoint_add_peer(self->endpoint, address, &other->address));
    other->greeting_tag = greeting_tag(self, id, address);
    other->removed = false;
    /* Not before it is needed: tcp takes megabytes for its first transfer. */
    if (self->probes && self->probe_receive.tag != PROBE_TAG)
        post_probe_receive(self);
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

static const gc_transport_ops endpoint_ops;

static gc_status open_endpoint(const gc_transport_options *options, gc_transport **out)
{
    const gc_provider *provider;
    GC_TRY(gc_provider_find(options->network, &provider));
    fabric_transport *self = malloc(sizeof *self);
    if (!self)
        return gc_fail_memory();
    *self = (fabric_transport){
        .base = {&endpoint_ops, options->listener, 0}, .self = options->self, .pass = 1};
    gc_status status = gc_endpoint_open(provider, options->network->ports, &self->endpoint);
    if (status != GC_OK) {
        free(self);
        return status;
    }
    self->greeting_tag =
        greeting_tag(self, self->self, gc_endpoint_address(self->endpoint, &(size_t){0}));
    self->probes = !options->listener.ended && is_tcp(&self->base);
    *out = &self->base;
    return GC_OK;
}

static void close_endpoint(gc_transport *base)
{
    fabric_transport *self = (fabric_transport *)base;
    gc_endpoint_close(self->endpoint);
    gc_table_release(&self->peers);
    free(self);
}

static const gc_transport_ops endpoint_ops = {.open = open_endpoint,
                                              .address = address,
                                              .add_peer = add_peer,
                                              .remove_peer = remove_peer,
                                              .post = post,
                                              .reclaim = reclaim,
                                              .poll = poll_endpoint,
                                              .sleep = sleep_on_endpoint,
                                              .interrupt = interrupt,
                                              .is_flushed = is_flushed,
                                              .is_tcp = is_tcp,
                                              .close = close_endpoint};

static gc_status open_fabric(const gc_transport_options *options, gc_transport **out)
{
    const gc_provider *provider;
    GC_TRY(gc_provider_find(options->network, &provider));
    return (provider->is_connected ? &gc_connected_transport : &endpoint_ops)->open(options, out);
}

const gc_transport_ops gc_fabric_transport = {.open = open_fabric};
