#include "transport/pair.h"

#include "support/network.h"
#include "support/simulated.h"
#include "transport/fabric/transport.h"
#include "transport/reliable/transport.h"
#include "transport/shm/transport.h"

enum {
    RING_CAPACITY = 256 << 10
};

test_side test_pair[2];
static gc_doorbell doorbells[2];
static void *rings[2];

static void need_address(void *side, int peer)
{
    (void)peer;
    ((test_side *)side)->address_is_owed = true;
}

static void address_changed(void *side)
{
    ((test_side *)side)->openings++;
    test_pair[side == test_pair].address_is_owed = true;
}

static gc_transfer *match(void *side, const gc_header *header)
{
    test_side *self = side;
    self->header = *header;
    self->arrival = self->next_arrival;
    self->arrival.peer = header->peer;
    self->arrival.size = header->size;
    return &self->arrival;
}

static void ended(void *side, gc_transfer *transfer)
{
    test_side *self = side;
    self->ends++;
    self->failures += transfer->error != 0;
    if (transfer->error)
        self->last_error = transfer->error;
}

static void add_other(int peer)
{
    gc_transport *own = test_pair[peer].transport, *other = test_pair[1 - peer].transport;
    gc_shm_address shared = {rings[peer], rings[1 - peer], RING_CAPACITY, &doorbells[1 - peer],
                             NULL};
    size_t size = sizeof shared;
    const void *address = rings[peer] ? &shared : other->ops->address(other, &size);
    check_ok(own->ops->add_peer(own, 1 - peer, address, size));
    test_pair[peer].address_is_owed = false;
}

int test_pair_open(void **state)
{
    static const gc_transport_ops *const media[] = {&gc_shm_transport, &gc_fabric_transport,
                                                    &test_simulated_transport};
    const test_kind *kind = *state;
    test_simulated_begin(2, true, kind->seed);
    for (int peer = 0; peer < 2; peer++) {
        test_pair[peer] = (test_side){.openings = 1};
        gc_transport_options options = {.self = peer,
                                        .listener = {&test_pair[peer], need_address,
                                                     address_changed, kind->matches ? match : NULL,
                                                     kind->counts || kind->matches ? ended : NULL,
                                                     NULL, NULL},
                                        .doorbell = &doorbells[peer],
                                        .network = test_network("127.0.0.1"),
                                        .inner = media[kind->medium],
                                        .key = 99};
        const gc_transport_ops *ops = kind->reliable ? &gc_reliable_transport : options.inner;
        check_ok(ops->open(&options, &test_pair[peer].transport));
        if (kind->medium == TEST_SHM) {
            size_t size = gc_shm_ring_size(RING_CAPACITY);
            rings[peer] = aligned_alloc(128, size);
            check(rings[peer]);
            memset(rings[peer], 0, size);
        }
    }
    for (int peer = 0; peer < 2 && (kind->medium != TEST_FABRIC || kind->reliable); peer++)
        add_other(peer);
    return 0;
}

void test_lose(int peer)
{
    gc_transport_close(test_pair[peer].transport);
    test_pair[peer].transport = NULL;
}

int test_pair_close(void **state)
{
    (void)state;
    for (int peer = 0; peer < 2; peer++) {
        test_lose(peer);
        free(rings[peer]);
        rings[peer] = NULL;
    }
    test_simulated_end();
    return 0;
}

void test_post(int peer, gc_transfer *transfer)
{
    test_pair[peer].transport->ops->post(test_pair[peer].transport, transfer);
}

gc_status test_poll(int peer)
{
    if (test_pair[peer].address_is_owed && test_pair[1 - peer].transport)
        add_other(peer);
    gc_transport *transport = test_pair[peer].transport;
    return transport->ops->poll(transport, GC_ANY_PEER, &(bool){false});
}

void test_poll_both(void)
{
    check_ok(test_poll(0));
    check_ok(test_poll(1));
}

void test_settle(void)
{
    for (gc_time deadline = gc_now() + 60 * GC_SECOND;
         test_pair[0].transport->pending || test_pair[1].transport->pending;) {
        check(gc_now() < deadline);
        test_poll_both();
    }
}
