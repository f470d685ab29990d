/* Checks of endpoints on loopback. A listener whose queue is full drops callers, as a cut does. */
#include "support/check.h"

#include "base/clock.h"
#include "task/membership/checker.h"

#include <arpa/inet.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>

#define SHORT (100 * GC_MILLISECOND)
#define LONG (60 * GC_SECOND)

static gc_checker *checker;
static atomic_int answers[GC_CHECK_ALIVE + 1];
static struct sockaddr_in address;
static int listener, callers[2];

static void count_answer(void *context, const gc_message *message)
{
    (void)context;
    if (message->type == GC_MSG_CHECKED && message->call == 7 && message->task == 3)
        answers[message->value]++;
}

static void ask(gc_time length, uint32_t address_size)
{
    gc_message request = {.type = GC_MSG_CHECK,
                          .group = 1,
                          .call = 7,
                          .task = 3,
                          .step = length,
                          .body = &address,
                          .body_size = address_size};
    gc_checker_receive(&checker, &request, "127.0.0.1", count_answer, NULL);
}

static void await_answers(gc_check_outcome outcome, int count)
{
    for (gc_time deadline = gc_now() + LONG / 2; answers[outcome] < count; poll(NULL, 0, 2))
        check(gc_now() < deadline);
}

static int call_listener(void)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    check(fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    return fd;
}

static void fill_queue(void)
{
    check(listen(listener, 1) == 0);
    for (int i = 0; i < 2; i++)
        callers[i] = call_listener();
    poll(NULL, 0, 20);
}

static int open_port(void **state)
{
    (void)state;
    for (int outcome = 0; outcome <= GC_CHECK_ALIVE; outcome++)
        answers[outcome] = 0;
    callers[0] = callers[1] = -1;
    address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    listener = socket(AF_INET, SOCK_STREAM, 0);
    return listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) ||
           getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address});
}

static int close_port(void **state)
{
    (void)state;
    gc_checker_free(checker);
    checker = NULL;
    for (int i = 0; i < 2; i++)
        if (callers[i] >= 0)
            close(callers[i]);
    return close(listener);
}

static void a_listener_that_never_accepts_is_reached_at_once(void **state)
{
    (void)state;
    check(listen(listener, 8) == 0);
    ask(LONG, sizeof address);
    await_answers(GC_CHECK_REACHED, 1);
}

static void a_refusal_is_told_at_once_and_lasts_the_whole_check(void **state)
{
    (void)state;
    ask(LONG, sizeof address);
    await_answers(GC_CHECK_REFUSING, 1);
    gc_time start = gc_now();
    ask(SHORT, sizeof address);
    await_answers(GC_CHECK_REFUSED, 1);
    check(gc_now() - start >= SHORT && answers[GC_CHECK_REFUSING] == 2);
    assert_int_equal(answers[GC_CHECK_REFUSED], 1);
}

static void more_silent_checks_than_run_at_once_all_end(void **state)
{
    (void)state;
    fill_queue();
    for (int i = 0; i < 150; i++)
        ask(SHORT, sizeof address);
    await_answers(GC_CHECK_SILENT, 150);
}

static void bytes_that_move_make_up_for_a_connection_that_fails(void **state)
{
    (void)state;
    fill_queue();
    /* This thread may not get to send during a check, so it has several chances. */
    for (int tries = 0; !answers[GC_CHECK_REACHED]; tries++) {
        check(tries < 50);
        ask(SHORT, sizeof address);
        while (answers[GC_CHECK_REACHED] + answers[GC_CHECK_SILENT] == tries)
            check(write(callers[0], "", 1) == 1 && poll(NULL, 0, 2) == 0);
    }
}

static void what_cannot_be_tried_is_no_failure(void **state)
{
    (void)state;
    ask(SHORT, 0);
    assert_int_equal(answers[GC_CHECK_ALIVE], 1);
    ask(SHORT, sizeof address - 1);
    assert_int_equal(answers[GC_CHECK_UNKNOWN], 1);

    struct rlimit limit;
    check(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    check(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, limit.rlim_max}) == 0);
    ask(SHORT, sizeof address);
    await_answers(GC_CHECK_UNKNOWN, 2);
    check(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_port, close_port)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_listener_that_never_accepts_is_reached_at_once),
        TEST(a_refusal_is_told_at_once_and_lasts_the_whole_check),
        TEST(more_silent_checks_than_run_at_once_all_end),
        TEST(bytes_that_move_make_up_for_a_connection_that_fails),
        TEST(what_cannot_be_tried_is_no_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
