/* Two mailboxes on each transport, polled by hand: the moments that real tasks seldom hit. */
#include "support/simulated.h"
#include "task/message/mailbox.h"
#include "transport/pair.h"
#include "transport/reliable/private.h"

#define HOUR (3600 * GC_SECOND)

enum {
    LONG_SIZE = 20 << 20, /* More than a transport moves at once. */
    GROUP = 1,
    SENDER = 0,
    RECEIVER = 1
};

static gc_mailbox mailboxes[2];
static gc_mailbox *const sender = &mailboxes[SENDER], *const receiver = &mailboxes[RECEIVER];
static gc_peer *peers[2]; /* What each knows of the other. */
static char out[LONG_SIZE], in[LONG_SIZE];

static gc_transfer *match(void *side, const gc_header *header)
{
    return gc_mailbox_match(&mailboxes[(test_side *)side - test_pair], header);
}

static void ended(void *side, gc_transfer *transfer)
{
    gc_mailbox_transfer_ended(&mailboxes[(test_side *)side - test_pair], transfer);
}

static int connect_both(void **state)
{
    test_pair_open(state);
    for (int side = 0; side < 2; side++) {
        gc_transport *transport = test_pair[side].transport;
        transport->listener.match = match;
        transport->listener.ended = ended;
        gc_mailbox_init(&mailboxes[side]);
        peers[side] = gc_mailbox_add_peer(&mailboxes[side], 1 - side);
        check(peers[side]);
        peers[side]->transport = transport;
        gc_mailbox_open_sends(peers[side]);
    }
    for (int i = 0; i < LONG_SIZE; i += 101)
        out[i] = (char)(1 + i % 251);
    memset(in, 0, sizeof in);
    return 0;
}

static int release_both(void **state)
{
    test_pair_close(state);
    gc_mailbox_release(sender);
    gc_mailbox_release(receiver);
    return 0;
}

static void post_for(int side, gc_operation *operation, gc_match_key key, char *buffer, size_t size)
{
    *operation = (gc_operation){.sending = side == SENDER,
                                .peer = key.peer == GC_ANY_TASK ? NULL : peers[side],
                                .buffer = buffer,
                                .size = size,
                                .timeout = HOUR,
                                .entry.key = key};
    gc_request_init(&operation->request, NULL, &(gc_collective){0}, false);
    gc_mailbox_post(&mailboxes[side], operation);
}

static void post(int side, gc_operation *operation, char *buffer, size_t size)
{
    post_for(side, operation, (gc_match_key){0, GROUP, 1 - side}, buffer, size);
}

static void take_turn(void)
{
    gc_mailbox_resume(receiver);
    test_poll_both();
}

static gc_status outcome(gc_operation *operation)
{
    while (operation->pending)
        take_turn();
    return gc_request_await(&operation->request);
}

static void await_part(void)
{
    while (!peers[RECEIVER]->incoming.moved || !TAILQ_FIRST(&peers[SENDER]->sends)->transfer.moved)
        take_turn();
    check(!peers[RECEIVER]->incoming.done);
}

/* The first pass sees the movement, which puts the deadline off. */
static void expire(gc_mailbox *mailbox, const gc_operation *operation)
{
    gc_mailbox_expire(mailbox, gc_now() + 2 * HOUR);
    check(operation->pending);
    gc_mailbox_expire(mailbox, gc_now() + 4 * HOUR);
}

static void a_receive_that_times_out_half_way_leaves_the_whole_message(void **state)
{
    (void)state;
    gc_operation send, first, second;
    post(SENDER, &send, out, LONG_SIZE);
    post(RECEIVER, &first, in, LONG_SIZE);
    await_part();
    expire(receiver, &first);
    check_error(outcome(&first), GC_ERR_TIMEOUT, "receive from task 0");

    memset(in, 0, sizeof in);
    check_ok(outcome(&send));
    check(!in[0] && memcmp(in, in + 1, LONG_SIZE - 1) == 0);
    post(RECEIVER, &second, in, LONG_SIZE);
    check(outcome(&second) == GC_OK && memcmp(in, out, LONG_SIZE) == 0);
    check(peers[RECEIVER]->held == 0);
}

static void a_withdrawn_receive_passes_its_message_to_the_next(void **state)
{
    (void)state;
    static char other[LONG_SIZE];
    gc_operation send, first, second;
    post(RECEIVER, &first, other, LONG_SIZE);
    post(RECEIVER, &second, in, LONG_SIZE);
    post(SENDER, &send, out, LONG_SIZE);
    await_part();
    gc_mailbox_withdraw(receiver, &first, GC_ERR_ABORTED, "on purpose");
    check_error(outcome(&first), GC_ERR_ABORTED, "on purpose");
    check(outcome(&second) == GC_OK && memcmp(in, out, LONG_SIZE) == 0);
    check_ok(outcome(&send));
}

static void a_receive_takes_a_message_that_is_half_held(void **state)
{
    (void)state;
    gc_operation send, first, second;
    post(SENDER, &send, out, LONG_SIZE);
    await_part();
    post(RECEIVER, &first, in, LONG_SIZE);
    gc_mailbox_withdraw(receiver, &first, GC_ERR_ABORTED, "");
    check(outcome(&first) == GC_ERR_ABORTED);
    post(RECEIVER, &second, memset(in, 0, sizeof in), LONG_SIZE);
    check(outcome(&second) == GC_OK && memcmp(in, out, LONG_SIZE) == 0);
    check(outcome(&send) == GC_OK && peers[RECEIVER]->held == 0);
}

/* No receive lasts as long as a piece takes, and taking a buffer back reopens the network. */
static void a_message_arrives_although_its_receives_keep_being_withdrawn(void **state)
{
    (void)state;
    gc_operation send, receive;
    post(SENDER, &send, out, LONG_SIZE);
    for (;;) {
        post(RECEIVER, &receive, in, LONG_SIZE);
        take_turn();
        if (!receive.pending)
            break;
        gc_mailbox_withdraw(receiver, &receive, GC_ERR_ABORTED, "");
        check(outcome(&receive) == GC_ERR_ABORTED && test_pair[RECEIVER].openings <= 2);
    }
    check(outcome(&receive) == GC_OK && outcome(&send) == GC_OK && memcmp(in, out, LONG_SIZE) == 0);
}

static void a_send_that_times_out_half_way_gives_way_to_the_next(void **state)
{
    (void)state;
    gc_operation abandoned, next, first, second;
    post(SENDER, &abandoned, out, LONG_SIZE);
    post(RECEIVER, &first, in, LONG_SIZE);
    post(RECEIVER, &second, NULL, 0);
    gc_envelope envelope = {.struct_size = sizeof envelope};
    first.envelope = &envelope;
    await_part();
    expire(sender, &abandoned);
    check_error(outcome(&abandoned), GC_ERR_TIMEOUT, "send to task 1");
    post(SENDER, &next, out + 101, 3);
    check(outcome(&first) == GC_OK && envelope.bytes == 3 && in[0] == 102 && second.pending);
}

/* Its sender, told of a failure, would send it twice. */
static void a_send_that_has_arrived_does_not_time_out(void **state)
{
    (void)state;
    gc_operation send, receive;
    post(RECEIVER, &receive, in, LONG_SIZE);
    post(SENDER, &send, out, LONG_SIZE);
    check(outcome(&receive) == GC_OK && send.pending);
    gc_mailbox_withdraw(sender, &send, GC_ERR_TIMEOUT, "");
    check_ok(outcome(&send));
}

static void a_send_whose_last_piece_is_under_way_ends_from_a_copy(void **state)
{
    (void)state;
    enum {
        SIZE = 1 << 20
    };
    static char lent[SIZE];
    gc_operation send, receive;
    post(RECEIVER, &receive, in, SIZE);
    post(SENDER, &send, memcpy(lent, out, SIZE), SIZE);
    while (!((gc_reliable_peer *)gc_table_find(&((gc_reliable *)test_pair[SENDER].transport)->peers,
                                               RECEIVER))
                ->out.session) {
        check_ok(test_poll(RECEIVER));
        check_ok(test_poll(SENDER));
    }
    gc_mailbox_withdraw(sender, &send, GC_ERR_TIMEOUT, "");
    check_ok(outcome(&send));
    memset(lent, 0, SIZE);
    gc_reliable_reopen((gc_reliable *)test_pair[RECEIVER].transport);
    check(outcome(&receive) == GC_OK && memcmp(in, out, SIZE) == 0);
    post(SENDER, &send, out, LONG_SIZE);
    check_ok(outcome(&send));
}

static void a_send_does_not_time_out_while_one_ahead_moves(void **state)
{
    (void)state;
    gc_operation ahead, behind;
    post(SENDER, &ahead, out, LONG_SIZE);
    post(SENDER, &behind, out, 1);
    while (!ahead.transfer.moved)
        take_turn();
    gc_mailbox_expire(sender, gc_now() + 2 * HOUR);
    check(outcome(&behind) == GC_OK && outcome(&ahead) == GC_OK);
}

static void end_peer(int side)
{
    gc_failure_set(&peers[side]->failure, GC_ERR_MEMBERSHIP, "gone");
    gc_mailbox_end_peer(&mailboxes[side], peers[side]);
}

static void a_peer_that_ends_half_way_fails_only_what_names_it(void **state)
{
    (void)state;
    gc_operation whole, cut, any, named, late;
    post_for(SENDER, &whole, (gc_match_key){9, GROUP, RECEIVER}, out, 5);
    post(SENDER, &cut, out, LONG_SIZE);
    post_for(RECEIVER, &any, (gc_match_key){0, GROUP, GC_ANY_TASK}, in, LONG_SIZE);
    post(RECEIVER, &named, in, LONG_SIZE);
    while (!any.source || !any.source->incoming.moved)
        take_turn();
    end_peer(RECEIVER);
    end_peer(SENDER);
    check(outcome(&named) == GC_ERR_MEMBERSHIP && outcome(&cut) == GC_ERR_MEMBERSHIP);
    check(any.pending && !any.source);
    post_for(RECEIVER, &late, (gc_match_key){9, GROUP, SENDER}, in, 5);
    check(outcome(&late) == GC_OK && outcome(&whole) == GC_OK);
}

static void freeing_a_group_drops_a_message_half_way(void **state)
{
    (void)state;
    static const gc_failure freed = {GC_ERR_ABORTED, "freed"};
    gc_operation send, receive;
    post(SENDER, &send, out, LONG_SIZE);
    post(RECEIVER, &receive, in, LONG_SIZE);
    await_part();
    gc_mailbox_forget(receiver, GROUP, &freed);
    check(outcome(&receive) == GC_ERR_ABORTED);
    memset(in, 0, sizeof in);
    check(outcome(&send) == GC_OK && peers[RECEIVER]->held == 0);
    check(!in[0] && memcmp(in, in + 1, LONG_SIZE - 1) == 0);
}

static gc_transfer *match_for_receiver(void *context, const gc_header *header)
{
    (void)context;
    return gc_mailbox_match(receiver, header);
}

static void ended_for_receiver(void *context, gc_transfer *transfer)
{
    (void)context;
    gc_mailbox_transfer_ended(receiver, transfer);
}

static void poll_once(gc_transport *transport)
{
    check_ok(transport->ops->poll(transport, GC_ANY_PEER, &(bool){false}));
}

/* One poll finds that a receive's send is withdrawn, and that another task's piece has landed. */
static void a_receive_that_changes_source_gets_a_piece_that_has_just_landed(void **state)
{
    (void)state;
    enum {
        SIZE = 1 << 20,
        HUB = 2
    };
    test_simulated_begin(3, false, 0);
    gc_mailbox_init(receiver);
    gc_transport *ends[3];
    for (int i = 0; i < 3; i++) {
        gc_transport_options options = {.self = i, .inner = &test_simulated_transport};
        if (i == HUB)
            options.listener =
                (gc_listener){.match = match_for_receiver, .ended = ended_for_receiver};
        check_ok(gc_reliable_transport.open(&options, &ends[i]));
    }
    gc_operation receive, other;
    post_for(RECEIVER, &receive, (gc_match_key){0, GROUP, GC_ANY_TASK}, memset(in, 0, SIZE), SIZE);
    /* With this posted, a message is held at once. */
    post_for(RECEIVER, &other, (gc_match_key){1, GROUP, GC_ANY_TASK}, NULL, 0);
    gc_transfer sends[2];
    for (int i = 0; i < 2; i++) {
        size_t size;
        const void *address = ends[i]->ops->address(ends[i], &size);
        check_ok(ends[HUB]->ops->add_peer(ends[HUB], i, address, size));
        address = ends[HUB]->ops->address(ends[HUB], &size);
        check_ok(ends[i]->ops->add_peer(ends[i], HUB, address, size));
        check(gc_mailbox_add_peer(receiver, i));
        sends[i] = (gc_transfer){
            .sending = true, .peer = HUB, .group = GROUP, .buffer = out, .size = SIZE};
        ends[i]->ops->post(ends[i], &sends[i]);
    }
    memset(out, 7, SIZE);
    poll_once(ends[HUB]);
    check(receive.source);
    int quitter = receive.source->id;
    ends[quitter]->ops->reclaim(ends[quitter], &sends[quitter]);
    poll_once(ends[quitter]);
    poll_once(ends[HUB]);
    poll_once(ends[1 - quitter]);
    poll_once(ends[HUB]);
    check(!receive.pending && outcome(&receive) == GC_OK && memcmp(in, out, SIZE) == 0);
    for (int i = 0; i < 3; i++)
        gc_transport_close(ends[i]);
    gc_mailbox_release(receiver);
    test_simulated_end();
}

enum {
    DRAWS = 3000
};

/* Against the rule in its plainest form: the oldest of the other kind that matches. */
static void matching_follows_the_order_of_posting_and_of_arrival(void **state)
{
    (void)state;
    static gc_operation operations[DRAWS];
    static int numbers[DRAWS], partner[DRAWS];
    unsigned seed = 1;
    for (int i = 0; i < DRAWS; i++) {
        /* In phases, so that each kind piles up in turn. */
        int side = rand_r(&seed) % 4 ? i / 500 % 2 : rand_r(&seed) % 2;
        gc_match_key key = {rand_r(&seed) % 40, GROUP + rand_r(&seed) % 2, 1 - side};
        if (side == RECEIVER && rand_r(&seed) % 4 == 0)
            key.tag = GC_ANY_TAG;
        if (side == RECEIVER && rand_r(&seed) % 2)
            key.peer = GC_ANY_TASK;
        numbers[i] = side == SENDER ? i : -1;
        uint64_t arrived = peers[RECEIVER]->received.ended;
        post_for(side, &operations[i], key, (char *)&numbers[i], sizeof i);
        while (side == SENDER && peers[RECEIVER]->received.ended == arrived)
            take_turn();

        partner[i] = -1;
        for (int j = 0; j < i && partner[i] < 0; j++) {
            gc_match_key other = operations[j].entry.key;
            if (partner[j] < 0 && operations[j].sending != operations[i].sending &&
                other.group == key.group && (other.tag == key.tag || other.tag < 0 || key.tag < 0))
                partner[partner[j] = i] = j;
        }
    }
    for (int i = 0; i < DRAWS; i++)
        check(operations[i].sending || numbers[i] == partner[i]);
}

#define ON(name, test, ...)                                                                        \
    {                                                                                              \
        name ": " #test, test, connect_both, release_both, &(test_kind)                            \
        {                                                                                          \
            .medium = __VA_ARGS__                                                                  \
        }                                                                                          \
    }

#define ON_NETWORKS(test)                                                                          \
    ON("fabric", test, TEST_FABRIC, .reliable = true),                                             \
        ON("simulated", test, TEST_SIMULATED, .reliable = true)

#define ON_EACH(test) ON("shm", test, TEST_SHM), ON_NETWORKS(test)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_EACH(a_receive_that_times_out_half_way_leaves_the_whole_message),
        ON_EACH(a_withdrawn_receive_passes_its_message_to_the_next),
        ON_EACH(a_receive_takes_a_message_that_is_half_held),
        ON_EACH(a_message_arrives_although_its_receives_keep_being_withdrawn),
        cmocka_unit_test(a_receive_that_changes_source_gets_a_piece_that_has_just_landed),
        ON_EACH(a_send_that_times_out_half_way_gives_way_to_the_next),
        ON_NETWORKS(a_send_that_has_arrived_does_not_time_out),
        ON_NETWORKS(a_send_whose_last_piece_is_under_way_ends_from_a_copy),
        ON_EACH(a_send_does_not_time_out_while_one_ahead_moves),
        ON_EACH(a_peer_that_ends_half_way_fails_only_what_names_it),
        ON_EACH(freeing_a_group_drops_a_message_half_way),
        ON_EACH(matching_follows_the_order_of_posting_and_of_arrival)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
