#include "operators/network.h"

#include "base/array.h"
#include "operators/executor.h"
#include "support/check.h"
#include "task/collective/plan.h"

/* Bytes on their way. */
typedef struct message {
    struct message *next;
    uint64_t tag;
    size_t size;
    gc_transfer *unread; /* The send, unless it was buffered. */
    char bytes[];
} message;

/* One direction between two ranks. */
typedef struct wire {
    message *first, *last;
    gc_transfer_queue receives;
    bool used, listed;
} wire;

typedef struct event {
    enum {
        ADVANCE,
        DELIVER,
        ACKNOWLEDGE
    } kind;
    int rank, peer;
    gc_transfer *send;
} event;

typedef struct network network;

typedef struct node {
    gc_link link;
    network *network;
    int rank;
    test_part part;
    gc_plan plan;
    gc_routes routes;
    gc_executor executor;
    bool listed, finished;
    size_t sent, received;
} node;

struct network {
    int size;
    bool storm;
    uint64_t seed, draws;
    node *nodes;
    wire *wires;
    GC_ARRAY(event) events;
    size_t in_flight;
};

static uint64_t draw(network *net, uint64_t limit)
{
    return test_draw(net->seed, 1, net->draws++) % limit;
}

static wire *wire_between(const network *net, int from, int to)
{
    return &net->wires[(size_t)from * net->size + to];
}

static void list_once(network *net, bool *listed, event due)
{
    if (!*listed)
        check(gc_array_push(&net->events, due));
    *listed = true;
}

static void complete(network *net, int rank, gc_transfer *transfer)
{
    node *owner = &net->nodes[rank];
    transfer->done = true;
    owner->link.pending--;
    list_once(net, &owner->listed, (event){.kind = ADVANCE, .rank = rank});
}

static void post_send(node *self, wire *path, gc_transfer *send)
{
    network *net = self->network;
    bool buffered = !net->storm || draw(net, 2);
    message *sent = malloc(sizeof *sent + (buffered ? send->size : 0));
    check(sent);
    *sent = (message){.tag = send->tag, .size = send->size, .unread = buffered ? NULL : send};
    if (buffered && send->size)
        memcpy(sent->bytes, send->buffer, send->size);
    *(path->first ? &path->last->next : &path->first) = sent;
    path->last = sent;
    net->in_flight++;
    self->sent += send->size;
    send->done = buffered;
    self->link.pending -= buffered;
}

static void post(gc_link *link, gc_transfer *transfer)
{
    node *self = (node *)link;
    network *net = self->network;
    check(transfer->peer >= 0 && transfer->peer < net->size && transfer->peer != self->rank);
    int from = transfer->sending ? self->rank : transfer->peer;
    int to = transfer->sending ? transfer->peer : self->rank;
    wire *path = wire_between(net, from, to);
    path->used = true;
    link->pending++;
    if (transfer->sending) {
        post_send(self, path, transfer);
    } else {
        for (const gc_transfer *other = path->receives.first; other; other = other->next)
            check(other->tag != transfer->tag);
        gc_transfer_enqueue(&path->receives, transfer);
    }
    if (path->first)
        list_once(net, &path->listed, (event){.kind = DELIVER, .rank = to, .peer = from});
}

/* Returns false if no receive is posted for it. */
static bool hand_over(network *net, int from, int to, const message *arrived)
{
    wire *path = wire_between(net, from, to);
    gc_transfer *receive = path->receives.first, *before = NULL;
    for (; receive && receive->tag != arrived->tag; receive = receive->next)
        before = receive;
    if (!receive)
        return false;
    check(receive->size == arrived->size);
    gc_transfer_dequeue(&path->receives, before, receive);
    if (arrived->size)
        memcpy(receive->buffer, arrived->unread ? arrived->unread->buffer : arrived->bytes,
               arrived->size);
    net->nodes[to].received += arrived->size;
    complete(net, to, receive);
    if (arrived->unread)
        check(gc_array_push(&net->events, (event){ACKNOWLEDGE, from, to, arrived->unread}));
    return true;
}

/* In a storm, one message at most. */
static void deliver(network *net, int from, int to)
{
    wire *path = wire_between(net, from, to);
    bool overtakes = net->storm && test_draw(net->seed, from + 2, to) % 3 == 0;
    bool again = false;
    path->listed = false;
    for (message *each = path->first, *before = NULL, *next; each && !again; each = next) {
        next = each->next;
        if (overtakes && next && draw(net, 2)) {
            list_once(net, &path->listed, (event){.kind = DELIVER, .rank = to, .peer = from});
            before = each;
        } else if (hand_over(net, from, to, each)) {
            *(before ? &before->next : &path->first) = next;
            if (!next)
                path->last = before;
            free(each);
            net->in_flight--;
            again = net->storm;
        } else if (overtakes) {
            before = each;
        } else {
            break;
        }
    }
    if (again && path->first)
        list_once(net, &path->listed, (event){.kind = DELIVER, .rank = to, .peer = from});
}

/* A rank's buffers are checked and freed as soon as it is done, as a caller might. */
static void advance(node *self)
{
    self->listed = false;
    check(!self->finished);
    check_ok(gc_executor_advance(&self->executor));
    if (!gc_executor_is_done(&self->executor)) {
        check(!self->executor.awaited->done);
        return;
    }
    const gc_call *call = &self->plan.call;
    check(self->link.pending == 0);
    if (self->plan.front)
        memmove(self->plan.front, call->recv, call->recv_blocks.count * call->element_size);
    test_part_verify(&self->part);
    self->finished = true;
}

static void happen(network *net, event due)
{
    if (due.kind == ADVANCE)
        advance(&net->nodes[due.rank]);
    else if (due.kind == DELIVER)
        deliver(net, due.peer, due.rank);
    else
        complete(net, due.rank, due.send);
}

static void run_storm(network *net)
{
    while (net->events.count) {
        int index = (int)draw(net, net->events.count);
        event due = net->events.items[index];
        bool sluggish = test_draw(net->seed, 0, due.rank * 3 + due.kind) % 5 == 0;
        if (sluggish && draw(net, 16))
            continue;
        gc_array_drop(&net->events, index);
        happen(net, due);
    }
}

/* Advancing lists only deliveries, and delivering only advances, so the two take turns. */
static int run_lockstep(network *net)
{
    int rounds = 0;
    for (int first = 0, end; (end = net->events.count) > first; first = end) {
        rounds += net->events.items[first].kind == ADVANCE && first > 0;
        for (int i = first; i < end; i++)
            happen(net, net->events.items[i]);
    }
    return rounds;
}

static void begin(network *net, gc_members *members, gc_algorithm forced, const test_shape *shape,
                  const test_trial *trial)
{
    static const gc_link_ops ops = {.post = post};
    for (int rank = 0; rank < net->size; rank++) {
        node *self = &net->nodes[rank];
        self->link.ops = &ops;
        self->network = net;
        self->rank = members->rank = rank;
        self->routes = (gc_routes){.remote = &self->link, .host_of = members->layout.host_of};
        test_part_prepare(&self->part, trial, shape, rank);
        check_ok(gc_plan_make(members, forced, &self->part.collective, &self->plan));
        self->plan.call.digest = trial->seed;
        check(self->plan.call.algorithm == net->nodes[0].plan.call.algorithm);
        gc_executor_begin(&self->executor, &self->plan.call, &self->routes);
        list_once(net, &self->listed, (event){.kind = ADVANCE, .rank = rank});
    }
}

static size_t most(size_t a, size_t b)
{
    return a > b ? a : b;
}

static void add_cost(const network *net, const int *hosts, const node *self, test_cost *cost)
{
    size_t peers = 0;
    bool crosses = false;
    for (int peer = 0; peer < net->size; peer++) {
        bool used =
            wire_between(net, self->rank, peer)->used || wire_between(net, peer, self->rank)->used;
        peers += used;
        crosses |= used && hosts[peer] != hosts[self->rank];
    }
    cost->bytes = most(cost->bytes, most(self->sent, self->received));
    cost->peers = (int)most(cost->peers, peers);
    cost->crossers += crosses;
}

test_cost test_network_run(const test_shape *shape, const test_trial *trial, test_weather weather,
                           gc_algorithm forced, gc_algorithm *ran)
{
    int size = shape->size;
    gc_members members = {
        .roster.size = size, .tree = {size, shape->fanout}, .own_tree = shape->fanout > 0};
    check_ok(gc_layout_init(&members.layout, shape->hosts, size, false));
    check_ok(gc_layout_init(&members.adjacent_layout, shape->hosts, size, true));
    network net = {.size = size,
                   .storm = weather == TEST_STORM,
                   .seed = trial->seed,
                   .nodes = calloc(size, sizeof(node)),
                   .wires = calloc((size_t)size * size, sizeof(wire))};
    check(net.nodes && net.wires);
    begin(&net, &members, forced, shape, trial);
    *ran = net.nodes[0].plan.call.algorithm;

    test_cost cost = {0};
    if (net.storm)
        run_storm(&net);
    else
        cost.rounds = run_lockstep(&net);
    check(net.in_flight == 0);
    for (node *self = net.nodes; self < net.nodes + size; self++) {
        check(self->finished);
        add_cost(&net, shape->hosts, self, &cost);
        gc_executor_release(&self->executor);
        free(self->plan.tables);
    }
    gc_members_release(&members);
    free(net.events.items);
    free(net.wires);
    free(net.nodes);
    return cost;
}
