#include "support/simulated.h"

#include "base/hash.h"
#include "support/check.h"
#include "transport/transfers.h"

#include <errno.h>

/* Bytes on their way. */
typedef struct message {
    struct message *next;
    uint64_t tag;
    size_t size;
    bool untagged;
    gc_transfer *unread; /* The send, unless it was buffered. */
    char bytes[];
} message;

/* One direction between two peers. */
typedef struct wire {
    message *first, *last;
    gc_transfer_queue receives;
    test_traffic traffic;
    bool listed, broken;
    uint32_t address; /* That the sender has for the recipient; 0 before add_peer(). */
} wire;

/* Ends a transfer of `rank`, or with none delivers to it from `peer`. */
typedef struct event {
    int rank, peer;
    gc_transfer *transfer;
} event;

typedef struct node {
    gc_transport base;
    int rank;
    uint32_t address; /* Another at each opening; 0 while it is closed. */
    gc_transfer_queue untagged;
} node;

static struct {
    int size;
    bool storm;
    uint64_t seed, draws;
    uint32_t openings;
    node *nodes;
    wire *wires;
    GC_ARRAY(event) events;
} net;

static uint64_t mix(uint64_t first, uint64_t second)
{
    return gc_hash((uint64_t[]){first, second}, sizeof(uint64_t[2]), net.seed);
}

static uint64_t draw(uint64_t limit)
{
    return mix(0, net.draws++) % limit;
}

static wire *wire_between(int from, int to)
{
    return &net.wires[(size_t)from * net.size + to];
}

static void list_delivery(int from, int to)
{
    wire *path = wire_between(from, to);
    if (!path->first || path->listed)
        return;
    check(gc_array_push(&net.events, (event){to, from, NULL}));
    path->listed = true;
}

static void end_later(int rank, gc_transfer *transfer, int error)
{
    transfer->error = error;
    check(gc_array_push(&net.events, (event){rank, transfer->peer, transfer}));
}

static void post_send(node *self, gc_transfer *send)
{
    wire *path = wire_between(self->rank, send->peer);
    if (path->broken || (path->address && path->address != net.nodes[send->peer].address)) {
        path->broken = false;
        end_later(self->rank, send, ECONNRESET);
        return;
    }
    bool buffered = !net.storm || draw(2);
    message *sent = malloc(sizeof *sent + (buffered ? send->size : 0));
    check(sent);
    *sent = (message){NULL, send->tag, send->size, send->untagged, buffered ? NULL : send};
    if (buffered && send->size)
        memcpy(sent->bytes, send->buffer, send->size);
    *(path->first ? &path->last->next : &path->first) = sent;
    path->last = sent;
    path->traffic.used = true;
    path->traffic.bytes += send->size;
    path->traffic.unreceived_sends++;
    list_delivery(self->rank, send->peer);
    if (buffered)
        gc_transfer_end(&self->base, send, 0);
}

static void post(gc_transport *base, gc_transfer *transfer)
{
    node *self = (node *)base;
    base->pending++;
    if (!transfer->sending && transfer->untagged) {
        gc_transfer_enqueue(&self->untagged, transfer);
        for (int from = 0; from < net.size; from++)
            list_delivery(from, self->rank);
        return;
    }
    check(transfer->peer >= 0 && transfer->peer < net.size && transfer->peer != self->rank);
    if (transfer->sending) {
        post_send(self, transfer);
        return;
    }
    wire *path = wire_between(transfer->peer, self->rank);
    for (const gc_transfer *other = path->receives.first; other; other = other->next)
        check(other->tag != transfer->tag);
    gc_transfer_enqueue(&path->receives, transfer);
    list_delivery(transfer->peer, self->rank);
}

/* Returns false if no receive is posted for it. */
static bool hand_over(int from, int to, const message *arrived)
{
    node *self = &net.nodes[to];
    wire *path = wire_between(from, to);
    gc_transfer *receive =
        gc_transfer_match(&self->base, arrived->untagged ? &self->untagged : &path->receives,
                          &(gc_header){.tag = arrived->tag, .size = SIZE_MAX});
    if (!receive)
        return false;
    check(receive->size >= arrived->size);
    if (arrived->size)
        memcpy(receive->buffer, arrived->unread ? arrived->unread->buffer : arrived->bytes,
               arrived->size);
    receive->moved = arrived->size;
    path->traffic.unreceived_sends--;
    if (arrived->unread)
        end_later(from, arrived->unread, 0);
    gc_transfer_end(&self->base, receive, 0);
    return true;
}

/* In a storm, one message at most. */
static void deliver(int from, int to)
{
    wire *path = wire_between(from, to);
    bool overtakes = net.storm && mix(from + 2, to) % 3 == 0, again = false;
    path->listed = false;
    for (message *each = path->first, *before = NULL, *next; each; each = next) {
        next = each->next;
        if (overtakes && next && next->tag != each->tag && draw(2)) {
            again = true;
            before = each;
        } else if (hand_over(from, to, each)) {
            *(before ? &before->next : &path->first) = next;
            if (!next)
                path->last = before;
            free(each);
            again |= net.storm;
            if (net.storm)
                break;
        } else if (overtakes) {
            before = each;
        } else {
            break;
        }
    }
    if (again)
        list_delivery(from, to);
}

static void take_step(int index)
{
    event due = net.events.items[index];
    gc_array_drop(&net.events, index);
    if (due.transfer)
        gc_transfer_end(&net.nodes[due.rank].base, due.transfer, due.transfer->error);
    else
        deliver(due.peer, due.rank);
}

int test_simulated_steps(void)
{
    return net.events.count;
}

void test_simulated_step(void)
{
    int index = net.storm ? (int)draw(net.events.count) : net.events.count - 1;
    event due = net.events.items[index];
    if (!net.storm || mix(1, 2 * due.rank + !due.transfer) % 5 || draw(16) == 0)
        take_step(index);
}

static gc_status poll_network(gc_transport *base, int peer, bool *moved)
{
    (void)peer;
    for (int i = net.events.count - 1; i >= 0; i--) {
        if (net.events.items[i].rank != ((node *)base)->rank)
            continue;
        *moved = true;
        if (!net.storm || draw(2))
            take_step(i);
    }
    return GC_OK;
}

static void cut(int from, int to)
{
    wire *path = wire_between(from, to);
    for (message *each = path->first, *next; each; each = next) {
        next = each->next;
        if (each->unread && net.nodes[from].address)
            end_later(from, each->unread, ECONNRESET);
        free(each);
    }
    path->first = NULL;
}

void test_simulated_reset(int first, int second)
{
    cut(first, second);
    cut(second, first);
    wire_between(first, second)->broken = true;
}

static bool reclaim(gc_transport *base, gc_transfer *transfer)
{
    int rank = ((node *)base)->rank;
    if (gc_transfer_remove(&wire_between(transfer->peer, rank)->receives, transfer))
        end_later(rank, transfer, ECANCELED);
    return false;
}

static gc_status open_node(const gc_transport_options *options, gc_transport **out)
{
    node *self = &net.nodes[options->self];
    *self = (node){.base = {&test_simulated_transport, options->listener, 0},
                   .rank = options->self,
                   .address = ++net.openings};
    *out = &self->base;
    return GC_OK;
}

static void close_node(gc_transport *base)
{
    node *self = (node *)base;
    self->address = 0;
    for (int peer = 0; peer < net.size; peer++) {
        cut(self->rank, peer);
        cut(peer, self->rank);
        wire_between(peer, self->rank)->receives = (gc_transfer_queue){0};
        wire_between(self->rank, peer)->broken = false;
    }
    for (int i = net.events.count - 1; i >= 0; i--)
        if (net.events.items[i].rank == self->rank && net.events.items[i].transfer)
            gc_array_drop(&net.events, i);
}

static const void *address(gc_transport *base, size_t *size)
{
    *size = sizeof(uint32_t);
    return &((node *)base)->address;
}

static gc_status add_peer(gc_transport *base, int peer, const void *given, size_t size)
{
    check(size == sizeof(uint32_t));
    memcpy(&wire_between(((node *)base)->rank, peer)->address, given, size);
    return GC_OK;
}

static void remove_peer(gc_transport *base, int peer)
{
    cut(((node *)base)->rank, peer);
}

static bool is_flushed(gc_transport *base, int peer)
{
    return !wire_between(((node *)base)->rank, peer)->first;
}

static void return_at_once(gc_transport *base, gc_time longest, pthread_mutex_t *lock)
{
    (void)base, (void)longest, (void)lock;
}

static void interrupt(gc_transport *base)
{
    (void)base;
}

const gc_transport_ops test_simulated_transport = {.open = open_node,
                                                   .address = address,
                                                   .add_peer = add_peer,
                                                   .remove_peer = remove_peer,
                                                   .post = post,
                                                   .reclaim = reclaim,
                                                   .poll = poll_network,
                                                   .sleep = return_at_once,
                                                   .interrupt = interrupt,
                                                   .is_flushed = is_flushed,
                                                   .close = close_node};

test_traffic test_simulated_traffic(int from, int to)
{
    return wire_between(from, to)->traffic;
}

void test_simulated_begin(int size, bool storm, uint64_t seed)
{
    net = (__typeof__(net)){.size = size,
                            .storm = storm,
                            .seed = seed,
                            .nodes = calloc(size, sizeof(node)),
                            .wires = calloc((size_t)size * size, sizeof(wire))};
    check(net.nodes && net.wires);
}

void test_simulated_end(void)
{
    free(net.events.items);
    free(net.wires);
    free(net.nodes);
}
