#include "operators/network.h"

#include "base/array.h"
#include "operators/executor.h"
#include "support/check.h"
#include "support/simulated.h"
#include "task/collective/plan.h"

typedef struct network network;

typedef struct node {
    gc_transport *transport, **routes;
    network *network;
    int rank;
    test_part part;
    gc_plan plan;
    gc_executor executor;
    bool listed, finished;
} node;

struct network {
    int size;
    uint64_t seed;
    node *nodes;
    GC_ARRAY(int) ready; /* Ranks that may be able to advance. */
};

static void list_ready(void *context, gc_transfer *transfer)
{
    (void)transfer;
    node *self = context;
    if (!self->listed)
        check(gc_array_push(&self->network->ready, self->rank));
    self->listed = true;
}

/* A rank's buffers are checked and freed as soon as it is done, as a caller might. */
static void advance(network *net, int index)
{
    node *self = &net->nodes[net->ready.items[index]];
    gc_array_drop(&net->ready, index);
    check(!self->finished);
    check_ok(gc_executor_advance(&self->executor));
    self->listed = false;
    if (!gc_executor_is_done(&self->executor)) {
        check(!self->executor.awaited->done);
        return;
    }
    const gc_call *call = &self->plan.call;
    check(self->transport->pending == 0);
    if (self->plan.front)
        memmove(self->plan.front, call->recv, call->recv_blocks.count * call->element_size);
    test_part_verify(&self->part);
    self->finished = true;
}

static void run_storm(network *net)
{
    for (uint64_t draws = 0, choices; (choices = net->ready.count + test_simulated_steps());) {
        int index = (int)(test_draw(net->seed, 1, draws++) % choices);
        if (index >= net->ready.count)
            test_simulated_step();
        else if (test_draw(net->seed, 0, net->ready.items[index]) % 5 ||
                 test_draw(net->seed, 1, draws++) % 16 == 0)
            advance(net, index);
    }
}

static int run_lockstep(network *net)
{
    int rounds = -1;
    for (; net->ready.count; rounds++) {
        while (net->ready.count)
            advance(net, 0);
        while (test_simulated_steps())
            test_simulated_step();
    }
    return rounds;
}

static void begin(network *net, gc_members *members, gc_algorithm forced, const test_shape *shape,
                  const test_trial *trial)
{
    for (int rank = 0; rank < net->size; rank++) {
        node *self = &net->nodes[rank];
        gc_transport_options options = {.self = rank,
                                        .listener = {.context = self, .ended = list_ready}};
        check_ok(test_simulated_transport.open(&options, &self->transport));
        self->network = net;
        self->rank = members->rank = rank;
        self->routes = calloc(net->size, sizeof(gc_transport *));
        check(self->routes);
        for (int peer = 0; peer < net->size; peer++)
            self->routes[peer] = self->transport;
        test_part_prepare(&self->part, trial, shape, rank);
        check_ok(gc_plan_make(members, forced, &self->part.collective, &self->plan));
        self->plan.call.digest = trial->seed;
        check(self->plan.call.algorithm == net->nodes[0].plan.call.algorithm);
        gc_executor_begin(&self->executor, &self->plan.call, self->routes);
        list_ready(self, NULL);
    }
}

static size_t most(size_t a, size_t b)
{
    return a > b ? a : b;
}

static void add_cost(const network *net, const int *hosts, const node *self, test_cost *cost)
{
    size_t peers = 0, sent = 0, received = 0;
    bool crosses = false;
    for (int peer = 0; peer < net->size; peer++) {
        test_traffic out = test_simulated_traffic(self->rank, peer);
        test_traffic in = test_simulated_traffic(peer, self->rank);
        check(out.unreceived_sends == 0);
        sent += out.bytes;
        received += in.bytes;
        bool used = out.used || in.used;
        peers += used;
        crosses |= used && hosts[peer] != hosts[self->rank];
    }
    cost->bytes = most(cost->bytes, most(sent, received));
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
    network net = {.size = size, .seed = trial->seed, .nodes = calloc(size, sizeof(node))};
    check(net.nodes);
    test_simulated_begin(size, weather == TEST_STORM, trial->seed);
    begin(&net, &members, forced, shape, trial);
    *ran = net.nodes[0].plan.call.algorithm;

    test_cost cost = {0};
    if (weather == TEST_STORM)
        run_storm(&net);
    else
        cost.rounds = run_lockstep(&net);
    for (node *self = net.nodes; self < net.nodes + size; self++) {
        check(self->finished);
        add_cost(&net, shape->hosts, self, &cost);
        gc_executor_release(&self->executor);
        free(self->plan.tables);
        free(self->routes);
    }
    gc_members_release(&members);
    test_simulated_end();
    free(net.ready.items);
    free(net.nodes);
    return cost;
}
