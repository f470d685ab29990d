/* What transport/transport.h promises, of every transport. */
#include "base/thread.h"
#include "transport/pair.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    TRANSFERS = 60,
    LONG_SIZE = 20 << 20 /* More than any transport buffers, or moves in one piece. */
};

static char out[LONG_SIZE], in[LONG_SIZE];

/* Sizes around a cache line, a ring and the provider's limits; transfer i goes from rank i % 2. */
static void make_transfers(gc_transfer *sends, gc_transfer *receives)
{
    const size_t sizes[] = {0, 1, 63, 64, 65, 16385, 65537, 262144 - 64, 262144, 3, 700001};
    for (int i = 0; i < TRANSFERS; i++) {
        size_t size = sizes[i % 11];
        char *bytes = calloc(2 * size + 1, 1);
        check(bytes);
        for (size_t at = 0; at < size; at++)
            bytes[at] = (char)(at % 251 + i);
        sends[i] = (gc_transfer){
            .sending = true, .peer = 1 - i % 2, .tag = i, .buffer = bytes, .size = size};
        receives[i] = (gc_transfer){.peer = i % 2, .tag = i, .buffer = bytes + size, .size = size};
    }
}

static void post_all(gc_transfer *transfers, bool backwards)
{
    for (int i = 0; i < TRANSFERS; i++) {
        gc_transfer *transfer = &transfers[backwards ? TRANSFERS - 1 - i : i];
        test_post(1 - transfer->peer, transfer);
        test_poll_both();
    }
}

static void transfers_meet_by_tag_whichever_is_posted_first(void **state)
{
    (void)state;
    static gc_transfer sends[TRANSFERS], receives[TRANSFERS];
    for (int order = 0; order < 4; order++) {
        make_transfers(sends, receives);
        post_all(order % 2 ? sends : receives, false);
        for (int i = 0; i < TRANSFERS; i++)
            check(!receives[i].done);
        post_all(order % 2 ? receives : sends, order / 2);
        test_settle();
        for (int i = 0; i < TRANSFERS; i++) {
            check(sends[i].done && receives[i].done);
            check(memcmp(sends[i].buffer, receives[i].buffer, sends[i].size) == 0);
            check(((char *)receives[i].buffer)[receives[i].size] == 0);
            free(sends[i].buffer);
        }
    }
}

static void sends_with_one_tag_arrive_in_order(void **state)
{
    (void)state;
    static gc_transfer sends[TRANSFERS];
    int numbers[TRANSFERS], got = -1;
    for (int i = 0; i < TRANSFERS; i++) {
        numbers[i] = i;
        sends[i] =
            (gc_transfer){.sending = true, .peer = 1, .buffer = &numbers[i], .size = sizeof i};
    }
    post_all(sends, false);
    for (int i = 0; i < TRANSFERS; i++) {
        gc_transfer receive = {.buffer = &got, .size = sizeof got};
        test_post(1, &receive);
        while (!receive.done)
            test_poll_both();
        check(got == i);
    }
    test_settle();
}

static bool finishes_alone(int rank, gc_transfer *transfer, gc_time patience)
{
    test_post(rank, transfer);
    for (gc_time deadline = gc_now() + patience; !transfer->done && gc_now() < deadline;)
        check_ok(test_poll(rank));
    return transfer->done;
}

/* A rank may compute for an hour after its call, however full the way to its peer was. */
static void a_finished_send_arrives_without_its_sender(void **state)
{
    (void)state;
    static char bytes[2][2000];
    static gc_transfer send, receive;
    const gc_transfer next_send = {
        .sending = true, .peer = 1, .buffer = bytes[0], .size = sizeof *bytes};
    const gc_transfer next_receive = {.buffer = bytes[1], .size = sizeof *bytes};
    int first_connection = dup(STDERR_FILENO);
    close(first_connection);
    send = next_send, receive = next_receive;
    test_post(0, &send);
    test_post(1, &receive);
    test_settle();
    /* The smallest socket refuses a send outright; a larger one nearly always takes a part. */
    for (int fd = first_connection; fd < first_connection + 2; fd++)
        setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){1}, sizeof(int));

    int finished = 0;
    for (send = next_send; finishes_alone(0, &send, GC_MILLISECOND); send = next_send)
        check(++finished < 100000);
    for (; finished; finished--) {
        receive = next_receive;
        check(finishes_alone(1, &receive, 20 * GC_SECOND));
    }
}

static void *interrupt_soon(void *transport)
{
    usleep(2000);
    ((gc_transport *)transport)->ops->interrupt(transport);
    return NULL;
}

/* A lost wake-up would run into the test's time limit. */
static void a_sleep_ends_with_an_interrupt_or_a_send(void **state)
{
    (void)state;
    gc_transport *sleeper = test_pair[1].transport;
    gc_transfer send = {.sending = true, .peer = 1}, receive = {0};
    test_post(0, &send);
    test_post(1, &receive);
    test_settle();
    gc_thread thread;
    check_ok(gc_thread_start(&thread, "interrupt", interrupt_soon, sleeper));
    sleeper->ops->sleep(sleeper, GC_FOREVER, NULL);
    gc_thread_join(&thread);

    send = (gc_transfer){.sending = true, .peer = 1}, receive = (gc_transfer){0};
    test_post(1, &receive);
    sleeper->ops->sleep(sleeper, GC_MILLISECOND, NULL);
    test_post(0, &send);
    do {
        sleeper->ops->sleep(sleeper, GC_FOREVER, NULL);
        check_ok(test_poll(1));
    } while (!receive.done);
}

/* The rest are for transports with a listener that matches. */

static gc_transfer *post_long(size_t size, uint64_t tag)
{
    static gc_transfer sends[2];
    for (size_t at = 0; at < LONG_SIZE; at += 4099)
        out[at] = (char)(at % 251 + 1);
    sends[tag] = (gc_transfer){
        .sending = true, .peer = 1, .group = 7, .tag = tag, .buffer = out, .size = size};
    test_post(0, &sends[tag]);
    return &sends[tag];
}

static void await_ends(int ends)
{
    while (test_pair[1].ends < ends)
        test_poll_both();
}

static void await_part(void)
{
    while (!test_pair[1].arrival.moved)
        test_poll_both();
    check(!test_pair[1].arrival.done);
}

static void a_listener_learns_of_a_send_and_may_pause_it(void **state)
{
    (void)state;
    test_side *receiver = &test_pair[1];
    receiver->next_arrival = (gc_transfer){.paused = true};
    const gc_transfer *send = post_long(LONG_SIZE, 1);
    for (int turn = 0; turn < 100 || !receiver->header.size; turn++)
        test_poll_both();
    check(receiver->header.peer == 0 && receiver->header.group == 7 && receiver->header.tag == 1);
    check(receiver->header.size == LONG_SIZE && !receiver->arrival.moved && !send->done);
    receiver->arrival.paused = false;
    receiver->arrival.buffer = memset(in, 0, sizeof in);
    test_settle();
    check(receiver->ends == 1 && !receiver->failures && memcmp(in, out, LONG_SIZE) == 0);
    while (!test_pair[0].transport->ops->is_flushed(test_pair[0].transport, 1))
        test_poll_both();
}

static void a_reclaimed_receive_goes_on_in_another_buffer(void **state)
{
    (void)state;
    static char second[LONG_SIZE];
    test_side *receiver = &test_pair[1];
    receiver->next_arrival = (gc_transfer){.buffer = memset(in, 0, sizeof in)};
    post_long(LONG_SIZE, 0);
    await_part();
    check(receiver->transport->ops->reclaim(receiver->transport, &receiver->arrival));
    receiver->arrival.buffer = memcpy(memset(second, 0, LONG_SIZE), in, receiver->arrival.moved);
    memset(in, 0, sizeof in);
    test_settle();
    check(receiver->ends == 1 && memcmp(second, out, LONG_SIZE) == 0);
    check(!in[0] && memcmp(in, in + 1, LONG_SIZE - 1) == 0);
}

static void a_reclaimed_send_gives_way_to_the_next(void **state)
{
    (void)state;
    test_side *receiver = &test_pair[1];
    receiver->next_arrival = (gc_transfer){.buffer = in};
    gc_transfer *send = post_long(LONG_SIZE, 0);
    await_part();
    check(test_pair[0].transport->ops->reclaim(test_pair[0].transport, send));
    post_long(5, 1);
    await_ends(2);
    check(receiver->failures == 1 && receiver->last_error == ECANCELED && !send->done);
    check(receiver->header.tag == 1 && receiver->arrival.moved == 5);
}

static void a_send_without_a_buffer_is_dropped(void **state)
{
    (void)state;
    const gc_transfer *send = post_long(LONG_SIZE, 0);
    test_settle();
    await_ends(1);
    check(send->done && !send->error && !test_pair[1].failures);
}

static void a_peer_can_be_removed_in_mid_send(void **state)
{
    (void)state;
    gc_transport *sender = test_pair[0].transport;
    test_pair[1].next_arrival = (gc_transfer){.buffer = in};
    gc_transfer *send = post_long(LONG_SIZE, 0);
    await_part();
    test_lose(1);
    for (int turn = 0; turn < 100; turn++)
        check_ok(test_poll(0));
    check(sender->ops->reclaim(sender, send));
    sender->ops->remove_peer(sender, 1);
    check_ok(test_poll(0));
    check(sender->pending == 0 && sender->ops->is_flushed(sender, 1));
}

#define ON(name, test, ...)                                                                        \
    {                                                                                              \
        name ": " #test, test, test_pair_open, test_pair_close, &(test_kind)                       \
        {                                                                                          \
            .medium = __VA_ARGS__                                                                  \
        }                                                                                          \
    }

#define ON_BARE(test)                                                                              \
    ON("shm", test, TEST_SHM), ON("fabric", test, TEST_FABRIC),                                    \
        ON("simulated", test, TEST_SIMULATED)

#define ON_ALL(test)                                                                               \
    ON_BARE(test), ON("reliable fabric", test, TEST_FABRIC, .reliable = true),                     \
        ON("reliable simulated", test, TEST_SIMULATED, .reliable = true)

#define ON_MATCHING(test)                                                                          \
    ON("shm", test, TEST_SHM, .matches = true),                                                    \
        ON("reliable fabric", test, TEST_FABRIC, .reliable = true, .matches = true),               \
        ON("reliable simulated", test, TEST_SIMULATED, .reliable = true, .matches = true)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_ALL(transfers_meet_by_tag_whichever_is_posted_first),
        ON_ALL(sends_with_one_tag_arrive_in_order),
        ON_ALL(a_sleep_ends_with_an_interrupt_or_a_send),
        ON("shm", a_finished_send_arrives_without_its_sender, TEST_SHM),
        ON("fabric", a_finished_send_arrives_without_its_sender, TEST_FABRIC),
        ON_MATCHING(a_listener_learns_of_a_send_and_may_pause_it),
        ON_MATCHING(a_reclaimed_receive_goes_on_in_another_buffer),
        ON_MATCHING(a_reclaimed_send_gives_way_to_the_next),
        ON_MATCHING(a_send_without_a_buffer_is_dropped),
        ON_MATCHING(a_peer_can_be_removed_in_mid_send)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
