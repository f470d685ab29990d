/* The ways to wait for a request, and who makes progress meanwhile. */
#include "operators/sweep.h"

#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

enum {
    LONG_SIZE = 3 << 20,
    MANY = 100000
};

static void on_both_transports(void **state)
{
    test_job job = {.size = 2, .body = *state};
    test_run_described(job);
    job.transport = "fabric";
    test_run_described(job);
}

static gc_request *start_with(uint64_t flags, gc_group *group, gc_kind kind, int64_t tag,
                              void *buffer, size_t size)
{
    gc_collective call = {.struct_size = sizeof call,
                          .kind = kind,
                          .send = buffer,
                          .recv = buffer,
                          .count = size,
                          .type = GC_UINT8,
                          .peer = 1 - gc_group_rank(group),
                          .tag = tag,
                          .flags = flags};
    gc_request *request;
    check_ok(gc_start(group, &call, &request));
    return request;
}

static gc_request *start(gc_group *group, gc_kind kind, int64_t tag, void *buffer, size_t size)
{
    return start_with(0, group, kind, tag, buffer, size);
}

static int wait_any(gc_request *const *requests, int count, double wait)
{
    int index = 99;
    check_ok(gc_wait_any(requests, count, wait, &index));
    return index;
}

static void signal_peer(gc_group *world)
{
    check_ok(gc_send(world, 1 - gc_group_rank(world), 99, NULL, 0));
}

static void await_peer(gc_group *world)
{
    check_ok(gc_receive(world, 1 - gc_group_rank(world), 99, NULL, 0, NULL));
}

static void wait_any_finds_the_one_that_has_ended(gc_task *task, gc_group *world, void *context)
{
    (void)context;
    if (gc_task_self(task) == 0) {
        await_peer(world);
        check_ok(gc_send(world, 1, 2, NULL, 0));
        await_peer(world);
        check_ok(gc_barrier(world));
        await_peer(world);
        check_ok(gc_send(world, 1, 1, NULL, 0));
        return;
    }
    gc_request *requests[] = {NULL, start(world, GC_RECEIVE, 1, NULL, 0),
                              start(world, GC_RECEIVE, 2, NULL, 0),
                              start(world, GC_BARRIER, 0, NULL, 0)};
    check(wait_any(requests, 4, 0) == -1);
    double before = gc_running_time();
    check(wait_any(requests, 4, 0.03) == -1 && gc_running_time() - before >= 0.03);
    const int order[] = {2, 3, 1};
    for (int i = 0; i < 3; i++) {
        signal_peer(world);
        check(wait_any(requests, 4, INFINITY) == order[i] && wait_any(requests, 4, 0) == order[i]);
        check_ok(gc_wait(requests[order[i]]));
        requests[order[i]] = NULL;
    }
    check(wait_any(requests, 4, INFINITY) == -1 && wait_any(NULL, 0, INFINITY) == -1);
    check_error(gc_wait_any(requests, 4, NAN, &(int){0}), GC_ERR_INVALID, "seconds");
    check_error(gc_wait_any(requests, 4, 0, NULL), GC_ERR_INVALID, "index");
}

static void *cancel_soon(void *request)
{
    usleep(5000);
    check_ok(gc_cancel(request));
    return NULL;
}

/* Each round's cancellation falls at another point of the message's way. */
static void a_cancelled_receive_loses_no_message(gc_task *task, gc_group *world, void *context)
{
    (void)context;
    static char bytes[LONG_SIZE];
    for (int round = 1; round <= 30; round++) {
        memset(bytes, gc_task_self(task) == 0 ? round : 0, sizeof bytes);
        check_ok(gc_barrier(world));
        if (gc_task_self(task) == 0) {
            check_ok(gc_send(world, 1, 1, bytes, sizeof bytes));
            continue;
        }
        gc_request *receive = start(world, GC_RECEIVE, 1, bytes, sizeof bytes);
        wait_any(&receive, 1, round * 20e-6);
        check_ok(gc_cancel(receive));
        gc_status status = gc_wait(receive);
        if (status != GC_OK) {
            check_error(status, GC_ERR_ABORTED, "cancelled");
            check_ok(gc_receive(world, 0, 1, memset(bytes, 0, sizeof bytes), sizeof bytes, NULL));
        }
        check(bytes[0] == round && memcmp(bytes, bytes + 1, sizeof bytes - 1) == 0);
    }

    gc_request *receive = start(world, GC_RECEIVE, 2, NULL, 0);
    pthread_t thread;
    check(pthread_create(&thread, NULL, cancel_soon, receive) == 0);
    check(wait_any(&receive, 1, INFINITY) == 0);
    pthread_join(thread, NULL);
    check_error(gc_wait(receive), GC_ERR_ABORTED, "cancelled");

    gc_request *barrier = start(world, GC_BARRIER, 0, NULL, 0);
    check_error(gc_cancel(barrier), GC_ERR_UNSUPPORTED, "receive");
    check_ok(gc_wait(barrier));
}

static void a_cancelled_send_does_not_arrive(gc_task *task, gc_group *world, void *context)
{
    (void)context;
    const size_t too_long_to_hold = 65 << 20;
    char last = 0;
    if (gc_task_self(task) == 0) {
        char *bytes = calloc(1, too_long_to_hold);
        gc_request *send = start(world, GC_SEND, 1, bytes, too_long_to_hold);
        check(wait_any(&send, 1, 0.02) == -1);
        check_ok(gc_cancel(send));
        check_error(gc_wait(send), GC_ERR_ABORTED, "the send was cancelled");
        free(bytes);
    }
    check_ok(gc_barrier(world));
    if (gc_task_self(task) == 0) {
        check_ok(gc_send(world, 1, 1, "x", 1));
        signal_peer(world);
    } else {
        await_peer(world);
        check(gc_receive(world, 0, 1, &last, 1, NULL) == GC_OK && last == 'x');
    }
}

/* The first of three is cancelled, and its receipt must not end the second. */
static void a_synchronous_send_ends_with_its_receive(gc_task *task, gc_group *world, void *context)
{
    (void)context;
    gc_request *sends[3];
    char letters[] = "abc", letter;
    if (gc_task_self(task) == 1) {
        for (int i = 0; i < 3; i++) {
            await_peer(world);
            check(gc_receive(world, 0, 1, &letter, 1, NULL) == GC_OK && letter == letters[i]);
            signal_peer(world);
        }
        return;
    }
    for (int i = 0; i < 3; i++)
        sends[i] = start_with(GC_SYNCHRONOUS, world, GC_SEND, 1, &letters[i], 1);
    check_ok(gc_send(world, 1, 2, NULL, 0)); /* All three have then gone. */
    for (int i = 0; i < 3; i++) {
        check(wait_any(sends, 3, 0.01) == -1);
        if (i == 0)
            check_ok(gc_cancel(sends[0]));
        signal_peer(world);
        await_peer(world);
        check(gc_wait(sends[i]) == (i == 0 ? GC_ERR_ABORTED : GC_OK));
        sends[i] = NULL;
    }
    gc_collective barrier = {
        .struct_size = sizeof barrier, .kind = GC_BARRIER, .flags = GC_SYNCHRONOUS};
    check_error(gc_prepare(world, &barrier, &(gc_prepared *){NULL}), GC_ERR_INVALID, "flags");
}

/* It is short or long, and comes before its receive or after. */
static void a_truncated_message_can_be_dropped(gc_task *task, gc_group *world, void *context)
{
    (void)context;
    static char bytes[LONG_SIZE];
    for (int way = 0; way < 4; way++) {
        bool is_early = way & 1, found = false;
        if (gc_task_self(task) == 0) {
            await_peer(world);
            check_ok(gc_wait(
                start_with(GC_SYNCHRONOUS, world, GC_SEND, 1, bytes, way & 2 ? sizeof bytes : 2)));
            check_ok(gc_send(world, 1, 1, &(char){(char)way}, 1));
            continue;
        }
        if (is_early) {
            signal_peer(world);
            check(gc_probe(world, 0, 1, 60, &found, NULL) == GC_OK && found);
        }
        gc_request *receive = start_with(GC_DISCARD_TRUNCATED, world, GC_RECEIVE, 1, bytes, 1);
        if (!is_early)
            signal_peer(world);
        check_error(gc_wait(receive), GC_ERR_TRUNCATED, "does not fit");
        check(gc_receive(world, 0, 1, bytes, 1, NULL) == GC_OK && bytes[0] == way);
    }
}

/* The send is so long that it is most likely still going out when it is cancelled. */
static void a_dropped_and_cancelled_send_leaves_no_receipt(gc_task *task, gc_group *world,
                                                           void *context)
{
    (void)context;
    const size_t size = 128 << 20;
    char letter;
    if (gc_task_self(task) == 1) {
        gc_request *receive = start_with(GC_DISCARD_TRUNCATED, world, GC_RECEIVE, 1, &letter, 1);
        check_error(gc_wait(receive), GC_ERR_TRUNCATED, "does not fit");
        signal_peer(world);
        await_peer(world);
        check(gc_receive(world, 0, 1, &letter, 1, NULL) == GC_OK && letter == 'x');
        return;
    }
    char *bytes = calloc(1, size);
    gc_request *send = start_with(GC_SYNCHRONOUS, world, GC_SEND, 1, bytes, size);
    await_peer(world);
    check_ok(gc_cancel(send));
    gc_status status = gc_wait(send);
    check(status == GC_ERR_ABORTED || status == GC_OK);
    free(bytes);

    send = start_with(GC_SYNCHRONOUS, world, GC_SEND, 1, "x", 1);
    check(wait_any(&send, 1, 0.05) == -1);
    signal_peer(world);
    check_ok(gc_wait(send));
}

static bool is_readable(int fd, int milliseconds)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, milliseconds) == 1;
}

/* Both have just been polling, and then make no call until their requests have ended. */
static void requests_progress_behind_a_descriptor(gc_task *task, gc_group *world, void *context)
{
    (void)context;
    static char bytes[LONG_SIZE];
    int fds[2], again;
    bool sends = gc_task_self(task) == 0;
    for (int i = 0; i < 100; i++) {
        signal_peer(world);
        await_peer(world);
    }
    if (sends)
        await_peer(world);
    bytes[LONG_SIZE - 1] = (char)sends;
    gc_request *requests[] = {start(world, sends ? GC_SEND : GC_RECEIVE, 1, bytes, sizeof bytes),
                              start(world, GC_BARRIER, 0, NULL, 0)};
    for (int i = 0; i < 2; i++) {
        check_ok(gc_request_fd(requests[i], &fds[i]));
        check(sends || !is_readable(fds[i], 0));
    }
    if (!sends)
        signal_peer(world);
    for (int i = 0; i < 2; i++) {
        check(is_readable(fds[i], -1) && gc_test(requests[i]) && is_readable(fds[i], 0));
        check(gc_request_fd(requests[i], &again) == GC_OK && again == fds[i]);
        check_ok(gc_wait(requests[i]));
    }
    check(bytes[LONG_SIZE - 1] == 1);

    gc_request *ended = start(world, GC_BARRIER, 0, NULL, 0);
    wait_any(&ended, 1, INFINITY);
    check(gc_request_fd(ended, &again) == GC_OK && is_readable(again, 0));
    check_ok(gc_wait(ended));
}

/* Task 1 sleeps until task 0's send has returned, which needs task 1's receive to progress. */
static void a_started_receive_progresses_while_its_caller_is_away(gc_task *task, gc_group *world,
                                                                  void *context)
{
    (void)context;
    static char bytes[LONG_SIZE];
    gc_request *receive =
        gc_task_self(task) == 1 ? start(world, GC_RECEIVE, 1, bytes, sizeof bytes) : NULL;
    for (int i = 0; i < 1000; i++) {
        signal_peer(world);
        await_peer(world);
    }
    if (!receive)
        check_ok(gc_send(world, 1, 1, memset(bytes, 1, sizeof bytes), sizeof bytes));
    check_ok(gc_barrier(world));
    check(!receive || (gc_wait(receive) == GC_OK && bytes[LONG_SIZE - 1] == 1));
}

/* The progress thread stands by, so the probe must read past the other messages itself. */
static void a_probe_that_does_not_wait_finds_what_has_arrived(gc_task *task, gc_group *world,
                                                              void *context)
{
    (void)context;
    gc_task_id self = gc_task_self(task);
    check_ok(gc_send(world, self, 9, NULL, 0)); /* It opens the route. */
    for (int round = 0; round < 2000; round++) {
        for (int tag = 0; tag < 4; tag++)
            check_ok(gc_send(world, self, tag, NULL, 0));
        bool found;
        check(gc_probe(world, self, 3, 0, &found, NULL) == GC_OK && found);
        for (int tag = 0; tag < 4; tag++)
            check_ok(gc_receive(world, self, tag, NULL, 0, NULL));
    }
}

/* Matching in quadratic time would run into the test's time limit. */
static void many_match_in_reverse(gc_task *task, gc_group *world, void *context)
{
    (void)context;
    static gc_request *requests[MANY];
    static int numbers[MANY];
    bool sends = gc_task_self(task) == 0;
    for (int i = 0; !sends && i < MANY; i++)
        requests[i] = start(world, GC_RECEIVE, i, &numbers[i], sizeof i);
    check_ok(gc_barrier(world));
    for (int i = 2 * MANY - 1; sends && i >= 0; i--)
        check_ok(gc_send(world, 1, i, &i, sizeof i));
    for (int i = 0, number; !sends && i < MANY; i++) {
        check(gc_wait(requests[i]) == GC_OK && numbers[i] == i);
        check_ok(gc_receive(world, GC_ANY_TASK, MANY + i, &number, sizeof number, NULL));
        check(number == MANY + i);
    }
}

#define job_test(body)                                                                             \
    {                                                                                              \
#body, on_both_transports, NULL, NULL, body                                                \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(wait_any_finds_the_one_that_has_ended),
        job_test(a_cancelled_receive_loses_no_message),
        job_test(a_cancelled_send_does_not_arrive),
        job_test(a_synchronous_send_ends_with_its_receive),
        job_test(a_truncated_message_can_be_dropped),
        job_test(a_dropped_and_cancelled_send_leaves_no_receipt),
        job_test(requests_progress_behind_a_descriptor),
        job_test(a_started_receive_progresses_while_its_caller_is_away),
        job_test(a_probe_that_does_not_wait_finds_what_has_arrived),
        job_test(many_match_in_reverse)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
