/* Sends arrive once and in order, although connections break. */
#include "support/simulated.h"
#include "transport/pair.h"
#include "transport/reliable/private.h"

#include <sys/socket.h>
#include <unistd.h>

enum {
    SENDS = 200,
    LONGEST = 300 << 10,
    RESETS = 4
};

static uint64_t draw(uint64_t *state, uint64_t limit)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (*state >> 33) % limit;
}

/* Resets one end, which the other may or may not notice. */
static void reset_a_socket(uint64_t *random)
{
    int connected[64], count = 0;
    for (int fd = 3; fd < 64; fd++) {
        struct sockaddr_storage address = {0};
        if (getpeername(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0 &&
            address.ss_family == AF_INET)
            connected[count++] = fd;
    }
    if (count)
        (void)connect(connected[draw(random, count)], &(struct sockaddr){AF_UNSPEC, ""},
                      sizeof(struct sockaddr));
}

static void reset(const test_kind *kind, uint64_t *random)
{
    int first = (int)draw(random, 2);
    if (kind->medium == TEST_SIMULATED)
        test_simulated_reset(first, 1 - first);
    else
        reset_a_socket(random);
}

/* All have one tag, and one receive is posted at a time, so only order can match them. */
static void sends_outlast_resets(void **state)
{
    const test_kind *kind = *state;
    static char pattern[LONGEST + SENDS], got[2][LONGEST];
    static gc_transfer sends[2][SENDS], receives[2];
    uint64_t random = kind->seed;
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = (char)draw(&random, 256);
    for (int i = 0; i < 2 * SENDS; i++) {
        const size_t sizes[] = {1, 100, 100, 70000, 200000, LONGEST};
        sends[i % 2][i / 2] = (gc_transfer){.sending = true,
                                            .peer = 1 - i % 2,
                                            .buffer = pattern + i / 2,
                                            .size = sizes[draw(&random, 6)]};
        test_post(i % 2, &sends[i % 2][i / 2]);
    }
    int posted[2] = {0}, received[2] = {0}, resets = 0;
    while (received[0] + received[1] < 2 * SENDS) {
        int peer = (int)draw(&random, 2);
        const gc_transfer *next = &sends[1 - peer][received[peer]];
        if (posted[peer] == received[peer] && posted[peer] < SENDS) {
            receives[peer] =
                (gc_transfer){.peer = 1 - peer, .buffer = got[peer], .size = next->size};
            test_post(peer, &receives[peer]);
            posted[peer]++;
        }
        check_ok(test_poll(peer));
        if (posted[peer] > received[peer] && receives[peer].done) {
            check(!receives[peer].error && memcmp(got[peer], next->buffer, next->size) == 0);
            received[peer]++;
        }
        if (resets < RESETS &&
            received[0] + received[1] > (resets + 1) * 2 * SENDS / (RESETS + 1)) {
            reset(kind, &random);
            resets++;
        }
    }
    test_settle();
    check(test_pair[0].openings + test_pair[1].openings > 2);
}

/* Nothing more is sent that could show the loss. */
static void a_last_send_outlasts_a_reset_that_its_sender_does_not_see(void **state)
{
    (void)state;
    int sent = 7, got = 0;
    gc_transfer send = {.sending = true, .peer = 1, .buffer = &sent, .size = sizeof sent};
    gc_transfer receive = {.buffer = &got, .size = sizeof got};
    test_post(0, &send);
    check(send.done);
    test_simulated_reset(1, 0);
    test_post(1, &receive);
    test_settle();
    check(got == sent);
}

/* A connection that never comes about, until the second reopening. */
static void post_unless_connecting(gc_transport *network, gc_transfer *transfer)
{
    if (!transfer->sending || test_pair[0].openings + test_pair[1].openings > 3)
        test_simulated_transport.post(network, transfer);
}

static void a_stuck_connection_is_reopened_while_both_ends_await_a_piece(void **state)
{
    (void)state;
    static char sent[LONGEST], got[2][LONGEST];
    gc_transfer sends[2], receives[2];
    for (int i = 0; i < 2; i++) {
        sends[i] = (gc_transfer){.sending = true, .peer = 1 - i, .buffer = sent, .size = LONGEST};
        receives[i] = (gc_transfer){.peer = 1 - i, .buffer = got[i], .size = LONGEST};
        test_post(i, &sends[i]);
        test_post(i, &receives[i]);
    }
    static gc_transport_ops stuck;
    stuck = test_simulated_transport;
    stuck.post = post_unless_connecting;
    gc_reliable *first = (gc_reliable *)test_pair[0].transport;
    first->inner->ops = ((gc_reliable *)test_pair[1].transport)->inner->ops = &stuck;
    while (!receives[0].pinned || !receives[1].pinned)
        test_poll_both();
    gc_reliable_reopen(first);
    first->inner->ops = &stuck;
    test_settle();
}

/* Timeouts see movement only between pieces, and a waiter spins while `moved` is set. */
static void a_slow_link_gets_short_pieces_and_is_not_spun_on(void **state)
{
    (void)state;
    enum {
        PIECE = 1 << 20
    };
    static char sent[3 * PIECE], got[sizeof sent];
    gc_transfer send = {.sending = true, .peer = 1, .buffer = sent, .size = sizeof sent};
    gc_transfer receive = {.buffer = got, .size = sizeof got};
    test_post(0, &send);
    test_post(1, &receive);
    gc_transport *receiver = test_pair[1].transport;
    for (size_t before = 0; before < sizeof sent; before += PIECE) {
        while (!receive.pinned)
            test_poll_both();
        usleep(5000);
        bool moved = true;
        for (int turn = 0; turn < 100 && moved; turn++) {
            moved = false;
            check_ok(receiver->ops->poll(receiver, GC_ANY_PEER, &moved));
        }
        check(!moved);
        while (receive.moved == before)
            test_poll_both();
        check(receive.moved == before + PIECE);
        usleep(20000);
    }
    test_settle();
}

static void sends_of_another_job_are_dropped(void **state)
{
    (void)state;
    test_lose(0);
    gc_transport_options options = {.inner = &test_simulated_transport, .key = 100};
    check_ok(gc_reliable_transport.open(&options, &test_pair[0].transport));
    test_pair[0].address_is_owed = true;
    test_post(0, &(gc_transfer){.sending = true, .peer = 1});
    for (int turn = 0; turn < 1000; turn++)
        test_poll_both();
    test_traffic traffic = test_simulated_traffic(0, 1);
    check(traffic.bytes && test_pair[1].ends == 0);
}

#define ON(medium, test, ...)                                                                      \
    {                                                                                              \
#medium ": " #test, test, test_pair_open, test_pair_close, &(test_kind)                    \
        {                                                                                          \
            medium, true, __VA_ARGS__                                                              \
        }                                                                                          \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON(TEST_SIMULATED, sends_outlast_resets, .seed = 1),
        ON(TEST_SIMULATED, sends_outlast_resets, .seed = 2),
        ON(TEST_SIMULATED, sends_outlast_resets, .seed = 3),
        ON(TEST_FABRIC, sends_outlast_resets, .seed = 1),
        ON(TEST_FABRIC, sends_outlast_resets, .seed = 2),
        ON(TEST_SIMULATED, a_last_send_outlasts_a_reset_that_its_sender_does_not_see, .seed = 1),
        ON(TEST_SIMULATED, a_stuck_connection_is_reopened_while_both_ends_await_a_piece, .seed = 1),
        ON(TEST_SIMULATED, a_slow_link_gets_short_pieces_and_is_not_spun_on, .seed = 1),
        ON(TEST_SIMULATED, sends_of_another_job_are_dropped, .matches = true)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
