/* Callers without the token, at the ports and doors of a job that this test runs on loopback. */
#include "failure/stage.h"
#include "failure/sum.h"

#include "base/fork.h"
#include "control/acceptor.h"
#include "control/auth.h"
#include "control/connection.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#define PATIENCE (30 * GC_SECOND)

enum {
    CROWD = 200,
    MOST_FDS = 1024
};

static const char http[] = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n";

static void say(int fd, const void *bytes, size_t size)
{
    send(fd, bytes, size, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void say_garbage(int fd, unsigned short seed)
{
    uint32_t words[256];
    unsigned short state[3] = {1, 2, seed};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        words[i] = (uint32_t)jrand48(state);
    say(fd, words, sizeof words);
}

static gc_connection call_driver(void)
{
    gc_connection caller = {0};
    check_ok(gc_socket_connect(stage->address, PATIENCE, gc_now() + PATIENCE, &caller.fd));
    return caller;
}

static gc_message hear(gc_connection *connection)
{
    for (;;) {
        gc_message message;
        check_ok(gc_connection_read(connection, &message));
        if (message.type)
            return message;
        check(gc_socket_await(connection->fd, POLLIN, gc_now() + PATIENCE));
    }
}

static void expect_refusal(const void *bytes, size_t size, const char *words)
{
    gc_connection caller = call_driver();
    check(hear(&caller).type == GC_MSG_CHALLENGE);
    say(caller.fd, bytes, size);
    gc_message answer = hear(&caller);
    check(answer.type == GC_MSG_FATAL && strstr(answer.body, words));
    gc_connection_close(&caller);
}

static void sum_as_two(gc_task *task, gc_group *world)
{
    check(gc_group_size(world) == 2 && gc_group_rank(world) == gc_task_self(task));
    check_ok(checked_sum(world, 0, 1000));
}

static void join_with_wrong_token(int id)
{
    gc_task_options options = stage_options(id);
    options.token = "a guess";
    check_error(gc_task_join(&options, &(gc_task *){NULL}), GC_ERR_DRIVER, "the token is wrong");
}

static void strangers_are_told_why_and_take_no_rank(void **state)
{
    (void)state;
    stage_open((stage_plan){.size = 2});
    stage_spawn(0, join_with_wrong_token);
    stage_reap(&stage->tasks[0]);
    expect_refusal(http, sizeof http, "does not speak groupcomm's protocol");

    gc_message frame = {.magic = GC_PROTOCOL_MAGIC, .version = 1, .type = GC_MSG_HELLO};
    expect_refusal(&frame, GC_HEADER_SIZE, "protocol version 1 is refused");
    frame.version = GC_PROTOCOL_VERSION;
    expect_refusal(&frame, GC_HEADER_SIZE, "is malformed");
    frame.body_size = GC_MAX_HANDSHAKE_BODY + 1;
    expect_refusal(&frame, GC_HEADER_SIZE, "1025 bytes exceeds the limit of 1024");
    frame.body_size = UINT32_MAX;
    expect_refusal(&frame, GC_HEADER_SIZE, "exceeds the limit");
    frame.body_size = 0;
    frame.type = GC_MSG_READY;
    expect_refusal(&frame, GC_HEADER_SIZE, "must prove the job's token first");

    stage_cast_all(sum_as_two);
    stage_close();
}

static gc_hello answer_challenge(gc_connection *caller)
{
    gc_key key;
    gc_hello hello = {0};
    gc_handshake handshake = {0};
    check_ok(gc_auth_init());
    gc_key_from_token(&key, STAGE_TOKEN);
    memcpy(handshake.driver_nonce, hear(caller).body, GC_NONCE_SIZE);
    gc_prove(&key, GC_PURPOSE_TASK, &handshake, sizeof handshake, hello.proof);
    return hello;
}

static gc_message present(gc_connection *caller, const gc_hello *hello)
{
    gc_message message = {
        .type = GC_MSG_HELLO, .task = -1, .body = hello, .body_size = sizeof *hello};
    check_ok(gc_connection_queue(caller, &message));
    gc_connection_flush(caller);
    return hear(caller);
}

static void a_proof_serves_once_and_a_task_has_a_frame_limit_too(void **state)
{
    (void)state;
    stage_open((stage_plan){.size = 2});
    gc_connection first = call_driver(), second = call_driver();
    gc_hello hello = answer_challenge(&first);
    check(present(&first, &hello).type == GC_MSG_WELCOME);
    check(hear(&second).type == GC_MSG_CHALLENGE);
    check(present(&second, &hello).type == GC_MSG_FATAL);

    gc_message frame = {GC_PROTOCOL_MAGIC, GC_PROTOCOL_VERSION, GC_MSG_ENTER,
                        .body_size = GC_MAX_BODY + 1};
    say(first.fd, &frame, GC_HEADER_SIZE);
    gc_message answer = hear(&first);
    check(answer.type == GC_MSG_FATAL && strstr(answer.body, "exceeds the limit of 2097152"));
    gc_connection_close(&first);
    gc_connection_close(&second);
    stage_close();
}

static void silent_and_babbling_callers_do_not_delay_the_job(void **state)
{
    (void)state;
    stage_open((stage_plan){.size = 2});
    gc_connection callers[3 * CROWD];
    double start = seconds_on(CLOCK_MONOTONIC);
    for (int i = 0; i < 3 * CROWD; i++) {
        callers[i] = call_driver();
        if (i % 3 == 1)
            say_garbage(callers[i].fd, i);
        else if (i % 3 == 2)
            say(callers[i].fd, "GCOM\1", 5);
    }
    stage_cast_all(sum_as_two);
    stage_reap(&stage->tasks[0]);
    stage_reap(&stage->tasks[1]);
    check(seconds_on(CLOCK_MONOTONIC) - start < 10); /* The driver's patience with each. */
    check(count_descriptors(stage->driver) < 2 * CROWD);
    for (int i = 0; i < 3 * CROWD; i++)
        gc_connection_close(&callers[i]);
    stage_close();
}

static const char *expected_words;

static void meet_an_impostor(int id)
{
    check_error(stage_join(id, &(gc_task *){NULL}), GC_ERR_DRIVER, expected_words);
}

static void a_task_refuses_a_driver_of_another_version_or_token(void **state)
{
    (void)state;
    for (int other_version = 0; other_version < 2; other_version++) {
        gc_acceptor listener;
        stage_clear((stage_plan){.size = 1});
        check_ok(gc_acceptor_open(&listener, "127.0.0.1", 0, stage->address));
        expected_words =
            other_version ? "protocol version 99 is refused" : "does not know the job's token";
        stage_spawn(0, meet_an_impostor);
        check(gc_acceptor_await(&listener, gc_now() + PATIENCE));
        gc_connection task = {.fd = gc_acceptor_accept(&listener)};
        if (other_version) {
            say(task.fd, &(gc_message){.magic = GC_PROTOCOL_MAGIC, .version = 99}, GC_HEADER_SIZE);
        } else {
            gc_welcome blank = {0};
            gc_message message = {
                .type = GC_MSG_CHALLENGE, .body = &blank, .body_size = GC_NONCE_SIZE};
            check_ok(gc_connection_queue(&task, &message));
            gc_connection_flush(&task);
            gc_message hello = hear(&task);
            check(!memmem(hello.body, hello.body_size, STAGE_TOKEN, strlen(STAGE_TOKEN)));
            memcpy(blank.proof, ((const gc_hello *)hello.body)->proof, GC_NONCE_SIZE);
            message.type = GC_MSG_WELCOME;
            message.body_size = sizeof blank;
            check_ok(gc_connection_queue(&task, &message));
            gc_connection_flush(&task);
        }
        stage_close();
        gc_connection_close(&task);
        gc_acceptor_close(&listener);
    }
}

typedef struct door_address {
    struct sockaddr_storage name;
    socklen_t size;
} door_address;

static door_address address_of(int listener)
{
    door_address address = {.size = sizeof address.name};
    check(getsockname(listener, (struct sockaddr *)&address.name, &address.size) == 0);
    return address;
}

static int knock(const door_address *address)
{
    bool local = address->name.ss_family == AF_UNIX;
    int fd = socket(address->name.ss_family, local ? SOCK_SEQPACKET : SOCK_STREAM, 0);
    check(fd >= 0 && connect(fd, (const struct sockaddr *)&address->name, address->size) == 0);
    return fd;
}

/* Each task finds its own door and fabric ports among its descriptors, and plays the stranger. */
static int besiege_own_listeners(int callers[MOST_FDS])
{
    door_address found[4];
    int count = 0, called = 0;
    for (int fd = 0; fd < MOST_FDS && count < 4; fd++) {
        int listens = 0;
        getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens});
        if (listens)
            found[count++] = address_of(fd);
    }
    check(count == (stage_uses_fabric() ? 3 : 1));
    for (const door_address *each = found; each < found + count; each++) {
        const struct sockaddr_in *port = (const struct sockaddr_in *)&each->name;
        check(each->name.ss_family == AF_UNIX || port->sin_addr.s_addr == htonl(INADDR_LOOPBACK));
        for (int i = 0; i < CROWD + 10; i++) {
            int fd = callers[called++] = knock(each);
            if (i == 0)
                say(fd, http, sizeof http);
            else if (i < 10)
                say_garbage(fd, i);
        }
    }
    return called;
}

static void exchange(gc_task *task, gc_group *world, int step)
{
    gc_task_id peer = 1 - gc_task_self(task);
    int heard = -1;
    check_ok(checked_sum(world, step, SUM_MEBIBYTE));
    check_ok(gc_send(world, peer, 0, &step, sizeof step));
    check_ok(gc_receive(world, peer, 0, &heard, sizeof heard, NULL));
    check(heard == step);
}

static void work_under_siege(int id)
{
    gc_task *task;
    gc_group *world;
    struct rlimit limit;
    check(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = limit.rlim_max; /* It holds both ends of each stranger's connection. */
    check(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    int held = count_descriptors(0), callers[MOST_FDS];
    check_ok(stage_join(id, &task));
    check_ok(gc_task_group(task, "world", &world));
    exchange(task, world, 0);
    int called = besiege_own_listeners(callers);
    for (int step = 1; step < 20; step++)
        exchange(task, world, step);
    recover_from(world, -1);
    exchange(task, world, 20);
    check_ok(gc_task_leave(task));

    for (int i = 0; i < called; i++) {
        /* No byte, and so no descriptor, ever comes back out of a door. */
        check(address_of(callers[i]).name.ss_family != AF_UNIX ||
              recv(callers[i], &(char){0}, 1, MSG_DONTWAIT) <= 0);
        close(callers[i]);
    }
    check(count_descriptors(0) == held);
}

static void strangers_at_doors_and_fabric_ports_get_and_harm_nothing(void **state)
{
    (void)state;
    stage_open((stage_plan){.size = 2});
    stage_spawn(0, work_under_siege);
    stage_spawn(1, work_under_siege);
    stage_close();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strangers_are_told_why_and_take_no_rank),
        cmocka_unit_test(a_proof_serves_once_and_a_task_has_a_frame_limit_too),
        cmocka_unit_test(silent_and_babbling_callers_do_not_delay_the_job),
        cmocka_unit_test(a_task_refuses_a_driver_of_another_version_or_token),
        cmocka_unit_test(strangers_at_doors_and_fabric_ports_get_and_harm_nothing),
    };
    return cmocka_run_group_tests(tests, stage_setup, NULL);
}
