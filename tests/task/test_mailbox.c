/* Two mailboxes joined by a pipe, and pumped by hand: the moments that real tasks seldom hit. */
#include "base/fork.h"
#include "support/check.h"
#include "task/message/mailbox.h"
#include "transport/shm/pipe.h"

#include <sys/socket.h>
#include <unistd.h>

#define HOUR (3600 * GC_SECOND)

enum {
    /* More than a pipe holds. */
    LONG_SIZE = 2 * GC_PIPE_DEPTH * GC_CHUNK_SIZE
};

static gc_mailbox sender, receiver;
static char out[LONG_SIZE], in[LONG_SIZE];

static int connect_both(void **state)
{
    (void)state;
    int memory, sockets[2];
    gc_mailbox_init(&sender);
    gc_mailbox_init(&receiver);
    check_ok(gc_shm_pipe_create_memory(&memory));
    check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, sockets) == 0);
    check_ok(gc_shm_pipe_open(gc_fd_own(dup(memory)), gc_fd_own(sockets[0]),
                              &gc_mailbox_add_peer(&sender, 0)->out));
    check_ok(
        gc_shm_pipe_open(memory, gc_fd_own(sockets[1]), &gc_mailbox_add_peer(&receiver, 0)->in));
    for (int i = 0; i < LONG_SIZE; i++)
        out[i] = (char)(i % 251);
    memset(in, 0, sizeof in);
    return 0;
}

static int release_both(void **state)
{
    (void)state;
    gc_mailbox_release(&sender);
    gc_mailbox_release(&receiver);
    return 0;
}

static void post(gc_mailbox *mailbox, gc_errand *errand, char *buffer, size_t size, gc_time left)
{
    *errand = (gc_errand){.kind = mailbox == &sender ? GC_ERRAND_SEND : GC_ERRAND_RECEIVE,
                          .buffer = buffer,
                          .size = size,
                          .timeout = HOUR,
                          .deadline = gc_now() + left};
    gc_mailbox_post(mailbox, errand);
}

static void pump(int turns)
{
    while (turns--) {
        gc_mailbox_pump(&sender);
        gc_mailbox_pump(&receiver);
    }
}

static bool ended_with(const gc_mailbox *mailbox, const gc_errand *errand, gc_status status)
{
    const gc_errand *each;
    TAILQ_FOREACH (each, &mailbox->ended, link)
        if (each == errand)
            return errand->request.outcome.status == status;
    return false;
}

static void a_receive_that_times_out_half_way_leaves_the_whole_message(void **state)
{
    (void)state;
    gc_errand send, first, second;
    post(&sender, &send, out, LONG_SIZE, HOUR);
    post(&receiver, &first, in, LONG_SIZE, HOUR);
    pump(1);
    check(in[1] == 1 && TAILQ_EMPTY(&receiver.ended));
    gc_mailbox_expire(&receiver, gc_now() + 2 * HOUR);
    check(ended_with(&receiver, &first, GC_ERR_TIMEOUT));

    memset(in, 0, sizeof in);
    pump(1);
    check(in[LONG_SIZE * 3 / 4] == 0);
    post(&receiver, &second, in, LONG_SIZE, HOUR);
    pump(1);
    check(ended_with(&receiver, &second, GC_OK) && memcmp(in, out, LONG_SIZE) == 0);
    check(gc_mailbox_find_peer(&receiver, 0)->held == 0);
}

static void a_send_that_times_out_half_way_gives_way_to_the_next(void **state)
{
    (void)state;
    gc_errand abandoned, next, receive;
    post(&sender, &abandoned, out, LONG_SIZE, HOUR);
    post(&receiver, &receive, in, LONG_SIZE, HOUR);
    gc_envelope envelope = {.struct_size = sizeof envelope};
    receive.envelope = &envelope;
    pump(1);
    gc_mailbox_expire(&sender, gc_now() + 2 * HOUR);
    check(ended_with(&sender, &abandoned, GC_ERR_TIMEOUT));
    post(&sender, &next, out + 100, 3, HOUR);
    pump(1);
    check(ended_with(&receiver, &receive, GC_OK) && envelope.bytes == 3 && in[0] == 100);
}

static void sends_do_not_time_out_while_those_ahead_move(void **state)
{
    (void)state;
    static gc_errand sends[GC_PIPE_DEPTH + 2];
    for (int i = 0; i < GC_PIPE_DEPTH + 2; i++)
        post(&sender, &sends[i], out, 1, 0);
    pump(1);
    check(gc_mailbox_expire(&sender, gc_now()) > gc_now());
    pump(1);
    check(ended_with(&sender, &sends[GC_PIPE_DEPTH + 1], GC_OK));
}

static void a_peer_that_ends_half_way_fails_the_receive(void **state)
{
    (void)state;
    gc_errand whole, cut, first, second;
    post(&sender, &whole, out, 5, HOUR);
    post(&sender, &cut, out, LONG_SIZE, HOUR);
    gc_mailbox_pump(&sender);
    gc_peer *peer = gc_mailbox_find_peer(&receiver, 0);
    gc_failure_set(&peer->failure, GC_ERR_MEMBERSHIP, "gone");
    peer->ending = true;
    post(&receiver, &first, in, LONG_SIZE, HOUR);
    post(&receiver, &second, in + 5, LONG_SIZE, HOUR);
    gc_mailbox_pump(&receiver);
    check(ended_with(&receiver, &first, GC_OK) &&
          ended_with(&receiver, &second, GC_ERR_MEMBERSHIP));
    gc_mailbox_fail(&sender, &peer->failure);
    check(ended_with(&sender, &cut, GC_ERR_MEMBERSHIP));
}

#define joined_test(test) cmocka_unit_test_setup_teardown(test, connect_both, release_both)

int main(void)
{
    const struct CMUnitTest tests[] = {
        joined_test(a_receive_that_times_out_half_way_leaves_the_whole_message),
        joined_test(a_send_that_times_out_half_way_gives_way_to_the_next),
        joined_test(sends_do_not_time_out_while_those_ahead_move),
        joined_test(a_peer_that_ends_half_way_fails_the_receive)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
