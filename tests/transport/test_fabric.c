/* The providers' faults that the fabric transport works around. */
#include "support/network.h"
#include "transport/fabric/transport.h"
#include "transport/pair.h"

#include <fcntl.h>
#include <sys/socket.h>

static int count_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 1024; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static void only_the_lower_rank_connects(void **state)
{
    (void)state;
    int sent = 7, got = 0, before = count_descriptors();
    gc_transfer send = {.sending = true, .buffer = &sent, .size = sizeof sent};
    gc_transfer receive = {.peer = 1, .buffer = &got, .size = sizeof got};
    test_post(1, &send);
    for (int i = 0; i < 100; i++)
        test_poll_both();
    check(count_descriptors() == before);
    test_post(0, &receive);
    test_settle();
    check(got == sent && count_descriptors() > before);
}

/* If a reset took the greeting with it, the higher rank could never find that the send was lost. */
static void no_send_ends_before_the_greeting_is_answered(void **state)
{
    (void)state;
    gc_transfer send = {.sending = true, .peer = 1}, receive = {0};
    test_post(0, &send);
    for (gc_time end = gc_now() + 100 * GC_MILLISECOND; gc_now() < end;)
        test_poll_both();
    check(!send.done);
    test_post(1, &receive);
    test_settle();
}

static void a_stray_socket_is_closed_however_high_its_descriptor(void **state)
{
    (void)state;
    int stray = -1;
    for (int fd = 0; fd < 100 && stray < 0; fd++) {
        int listens = 0;
        getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens});
        if (listens)
            stray = fcntl(fd, F_DUPFD_CLOEXEC, 700);
    }
    check(stray >= 0);
    test_lose(0);
    test_lose(1);
    check(fcntl(stray, F_GETFD) < 0);
}

static void connect_ranks(void)
{
    static gc_transfer send, receive;
    send = (gc_transfer){.sending = true, .peer = 1}, receive = (gc_transfer){0};
    test_post(0, &send);
    test_post(1, &receive);
    test_settle();
}

/* A greeting too many would wait in the socket for ever, ahead of everything else. */
static void a_peer_whose_address_changes_is_greeted_once(void **state)
{
    (void)state;
    gc_transport *lower = test_pair[0].transport, *replaced;
    check_ok(gc_fabric_transport.open(
        &(gc_transport_options){.self = 1, .network = test_network("127.0.0.1")}, &replaced));
    size_t size;
    const void *address = replaced->ops->address(replaced, &size);
    check_ok(lower->ops->add_peer(lower, 1, address, size));
    gc_transport_close(replaced);
    test_pair[0].address_is_owed = true;
    connect_ranks();
    check(test_pair[0].failures == 0);
}

/* A refused send counts as a reset, so the provider must not refuse one for want of room. */
static void more_sends_than_a_late_peer_has_room_for_only_wait(void **state)
{
    (void)state;
    enum {
        SENDS = 2000
    };
    static char bytes[2][32 << 10];
    static gc_transfer sends[SENDS], receive;
    connect_ranks();
    for (int i = 0; i < SENDS; i++) {
        sends[i] =
            (gc_transfer){.sending = true, .peer = 1, .buffer = bytes[0], .size = sizeof *bytes};
        test_post(0, &sends[i]);
        check_ok(test_poll(0));
    }
    check(!sends[SENDS - 1].done);
    for (int i = 0; i < SENDS; i++) {
        receive = (gc_transfer){.buffer = bytes[1], .size = sizeof *bytes};
        test_post(1, &receive);
        while (!receive.done)
            test_poll_both();
    }
    test_settle();
}

/* A provider that ends a send twice has freed it twice. */
static void each_send_to_a_lost_peer_ends_once(void **state)
{
    (void)state;
    static char bytes[256 << 10];
    static gc_transfer sends[8];
    connect_ranks();
    test_lose(1);
    for (int i = 0; i < 8; i++) {
        sends[i] = (gc_transfer){.sending = true, .peer = 1, .buffer = bytes, .size = sizeof bytes};
        test_post(0, &sends[i]);
    }
    for (int turn = 0; turn < 1000 || !test_pair[0].failures; turn++)
        check_ok(test_poll(0));
    check(test_pair[0].ends <= 1 + 8);
}

/* A provider that was saving the early message has freed it, and still lists it. */
static void a_receive_fails_if_its_message_came_early_and_in_part(void **state)
{
    (void)state;
    static char bytes[64 << 20]; /* More than sockets hold. */
    static gc_transfer send, receive;
    connect_ranks();
    send = (gc_transfer){.sending = true, .peer = 1, .buffer = bytes, .size = sizeof bytes};
    receive = (gc_transfer){.buffer = bytes, .size = sizeof bytes};
    test_post(0, &send);
    check_ok(test_poll(1));
    test_lose(0);
    for (int turn = 0; turn < 1000; turn++)
        check_ok(test_poll(1));
    test_post(1, &receive);
    gc_status status = GC_OK;
    for (gc_time deadline = gc_now() + 20 * GC_SECOND; status == GC_OK && gc_now() < deadline;)
        status = test_poll(1);
    check_error(status, GC_ERR_TRANSPORT, "the connection to rank 0 failed");
}

#define on_fabric(test, kind)                                                                      \
    {                                                                                              \
#test, test, test_pair_open, test_pair_close, (void *)&(kind)                              \
    }

int main(void)
{
    static const test_kind fabric = {.medium = TEST_FABRIC},
                           counted = {.medium = TEST_FABRIC, .counts = true};
    const struct CMUnitTest tests[] = {
        on_fabric(a_stray_socket_is_closed_however_high_its_descriptor, fabric),
        on_fabric(a_peer_whose_address_changes_is_greeted_once, counted),
        on_fabric(more_sends_than_a_late_peer_has_room_for_only_wait, fabric),
        on_fabric(each_send_to_a_lost_peer_ends_once, counted),
        on_fabric(a_receive_fails_if_its_message_came_early_and_in_part, fabric),
        on_fabric(no_send_ends_before_the_greeting_is_answered, fabric),
        on_fabric(only_the_lower_rank_connects, fabric)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
