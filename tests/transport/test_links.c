/* What transport/link.h promises, of each kind of link. Both ranks are in this process. */
#include "base/fork.h"
#include "support/check.h"
#include "transport/fabric/link.h"
#include "transport/shm/link.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    TRANSFERS = 60
};

static gc_link *links[2];
static gc_segment segments[2];
static gc_endpoint *endpoints[2];

static int open_shared(void **state)
{
    (void)state;
    static const int index_of[] = {0, 1};
    int memory;
    check_ok(gc_shared_create(gc_segment_size(2), &memory));
    for (int rank = 0; rank < 2; rank++) {
        check_ok(gc_segment_map(&segments[rank], memory, 2, rank));
        check_ok(gc_shm_link_open(&segments[rank], index_of, &links[rank]));
    }
    gc_fd_close(&memory);
    return 0;
}

/* As with a driver, the first question gets no answer yet. */
static const void *resolve(void *context, int rank, bool first)
{
    (void)context;
    return first ? NULL : gc_endpoint_address(endpoints[rank], &(size_t){0});
}

static int open_fabric(void **state)
{
    (void)state;
    for (int rank = 0; rank < 2; rank++) {
        check_ok(gc_endpoint_open("127.0.0.1", &endpoints[rank]));
        check_ok(gc_fabric_link_open(endpoints[rank], rank, 2, resolve, NULL, &links[rank]));
    }
    return 0;
}

static void lose_rank(int rank)
{
    gc_endpoint_close(endpoints[rank]);
    endpoints[rank] = NULL;
}

static int close_links(void **state)
{
    (void)state;
    for (int rank = 0; rank < 2; rank++) {
        lose_rank(rank);
        gc_segment_unmap(&segments[rank]);
        free(links[rank]);
    }
    return 0;
}

static void poll_both(void)
{
    for (int rank = 0; rank < 2; rank++)
        check_ok(links[rank]->ops->poll(links[rank], 0, &(bool){false}));
}

static void settle(void)
{
    for (gc_time deadline = gc_now() + 60 * GC_SECOND; links[0]->pending || links[1]->pending;) {
        check(gc_now() < deadline);
        poll_both();
    }
}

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
        gc_link *link = links[1 - transfer->peer];
        link->ops->post(link, transfer);
        poll_both();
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
        settle();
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
        links[1]->ops->post(links[1], &receive);
        while (!receive.done)
            poll_both();
        check(got == i);
    }
    settle();
}

static bool finishes_alone(int rank, gc_transfer *transfer, gc_time patience)
{
    links[rank]->ops->post(links[rank], transfer);
    for (gc_time deadline = gc_now() + patience; !transfer->done && gc_now() < deadline;)
        check_ok(links[rank]->ops->poll(links[rank], 0, &(bool){false}));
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
    links[0]->ops->post(links[0], &send);
    links[1]->ops->post(links[1], &receive);
    settle();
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
    links[1]->ops->post(links[1], &send);
    for (int i = 0; i < 100; i++)
        poll_both();
    check(count_descriptors() == before);
    links[0]->ops->post(links[0], &receive);
    settle();
    check(got == sent && count_descriptors() > before);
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
    lose_rank(0);
    lose_rank(1);
    check(fcntl(stray, F_GETFD) < 0);
}

static void connect_ranks(void)
{
    static gc_transfer send, receive;
    send = (gc_transfer){.sending = true, .peer = 1}, receive = (gc_transfer){0};
    links[0]->ops->post(links[0], &send);
    links[1]->ops->post(links[1], &receive);
    settle();
}

/* A provider that ends a send twice has freed it twice. */
static void each_send_to_a_lost_peer_ends_once(void **state)
{
    (void)state;
    static char bytes[256 << 10];
    static gc_transfer sends[8];
    connect_ranks();
    lose_rank(1);
    for (int i = 0; i < 8; i++) {
        sends[i] = (gc_transfer){.sending = true, .peer = 1, .buffer = bytes, .size = sizeof bytes};
        links[0]->ops->post(links[0], &sends[i]);
    }
    int failures = 0;
    for (int turn = 0; turn < 1000 || !failures; turn++) {
        gc_transfer *ended[GC_ENDPOINT_BATCH];
        for (int i = gc_endpoint_poll(endpoints[0], 0, ended) - 1; i >= 0; i--) {
            check(!ended[i]->done);
            ended[i]->done = true;
            failures += ended[i]->error != 0;
        }
    }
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
    links[0]->ops->post(links[0], &send);
    check_ok(links[1]->ops->poll(links[1], 0, &(bool){false}));
    lose_rank(0);
    for (int turn = 0; turn < 1000; turn++)
        check_ok(links[1]->ops->poll(links[1], 0, &(bool){false}));
    links[1]->ops->post(links[1], &receive);
    gc_status status = GC_OK;
    for (gc_time deadline = gc_now() + 20 * GC_SECOND; status == GC_OK && gc_now() < deadline;)
        status = links[1]->ops->poll(links[1], 0, &(bool){false});
    check_error(status, GC_ERR_TRANSPORT, "receive from rank 0");
}

#define on_each_link(test)                                                                         \
    {"shm: " #test, test, open_shared, close_links, NULL},                                         \
    {                                                                                              \
        "fabric: " #test, test, open_fabric, close_links, NULL                                     \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        on_each_link(transfers_meet_by_tag_whichever_is_posted_first),
        on_each_link(sends_with_one_tag_arrive_in_order),
        on_each_link(a_finished_send_arrives_without_its_sender),
        cmocka_unit_test_setup_teardown(a_stray_socket_is_closed_however_high_its_descriptor,
                                        open_fabric, close_links),
        cmocka_unit_test_setup_teardown(each_send_to_a_lost_peer_ends_once, open_fabric,
                                        close_links),
        cmocka_unit_test_setup_teardown(a_receive_fails_if_its_message_came_early_and_in_part,
                                        open_fabric, close_links),
        cmocka_unit_test_setup_teardown(only_the_lower_rank_connects, open_fabric, close_links)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
