/* TCP connections are reset between three live tasks, each on a host of its own. */
#include "failure/network.h"
#include "failure/stage.h"
#include "failure/sum.h"
#include "support/network.h"
#include "transport/fabric/transport.h"

#include <netinet/in.h>

enum {
    HOSTS = 3
};

enum {
    UNDER_WAY,
    MENDED,
    FAILED
};

/* Nothing but the reset can end a wait sooner. */
#define TIMEOUT 20.0

static int victim; /* The rank whose connections are reset. */
static stage_body *body;
static double began;

static void run_on_own_host(int id)
{
    gc_task *task;
    gc_group *world;
    network_enter(id);
    check_ok(stage_join(id, &task));
    check_ok(gc_task_group(task, "world", &world));
    began = gc_running_time();
    body(task, world);
    check_ok(gc_task_leave(task));
}

static void start_job(stage_body *each)
{
    if (!network_can_cut())
        skip();
    body = each;
    stage_open((stage_plan){.size = HOSTS, .timeout = TIMEOUT, .listen = network_switch()});
    for (int id = 0; id < HOSTS; id++)
        stage_spawn(id, run_on_own_host);
}

/* The driver words the error for all, and it names both ends, unless a process stalls for 2 s. */
static void check_verdict(gc_status status)
{
    check_error(status, GC_ERR_TRANSPORT, "the connection to rank ");
    if (gc_running_time() - began >= 2)
        return;
    check_error(status, GC_ERR_TRANSPORT, "of group \"world\" failed: the connection to rank ");
    check(strncmp(gc_last_error(), "rank ", 5) == 0);
    const char *reporter = gc_last_error() + 5, *other = strstr(reporter, "to rank ") + 8;
    check(*reporter != *other && (*reporter == '0' + victim || *other == '0' + victim));
}

static void sum_through_firewall(gc_task *task, gc_group *world)
{
    (void)task;
    check_verdict(sum_until_failure(world, SUM_MEBIBYTE, UNDER_WAY));
    cue_give(FAILED);
    cue_await(MENDED, 1);
    recover_from(world, -1);
}

static void a_firewall_fails_the_collective_on_all_members(void **state)
{
    (void)state;
    victim = 1;
    start_job(sum_through_firewall);
    cue_await(UNDER_WAY, HOSTS);
    network_reject(victim);
    cue_await(FAILED, HOSTS);
    network_mend(victim);
    cue_give(MENDED);
    stage_close();
}

static void connect_all(gc_group *world)
{
    int sent[HOSTS] = {0}, received[HOSTS];
    check_ok(gc_alltoall(world, sent, received, 1, GC_INT32));
    stage_meet();
}

/* The other ends are not told. */
static void reset_own_ends(void)
{
    network_reset_own_connections();
    network_mend(victim);
}

static void receive_after_reset(gc_task *task, gc_group *world)
{
    (void)task;
    connect_all(world);
    if (gc_group_rank(world) == victim) {
        network_cut(victim, -1);
        reset_own_ends();
    }
    stage_meet();
    /* Only the victim has a call to fail, and it only receives. */
    int sent = 0, received[HOSTS];
    if (gc_group_rank(world) == victim) {
        check_verdict(gc_gather(world, &sent, received, 1, GC_INT32, victim));
        cue_give(FAILED);
    }
    cue_await(FAILED, 1);
    check_verdict(gc_barrier(world));
    recover_from(world, -1);
}

static void a_rank_that_only_receives_finds_its_own_end_reset(void **state)
{
    (void)state;
    victim = 2;
    start_job(receive_after_reset);
    stage_close();
}

static void lose_last_send(gc_task *task, gc_group *world)
{
    (void)task;
    connect_all(world);
    int value = 7;
    if (gc_group_rank(world) == victim) {
        network_cut(victim, -1);
        check_ok(gc_broadcast(world, &value, 1, GC_INT32, victim));
        reset_own_ends();
        cue_await(FAILED, HOSTS - 1); /* It computes. */
        check_verdict(gc_barrier(world));
    } else {
        check_verdict(gc_broadcast(world, &value, 1, GC_INT32, victim));
        cue_give(FAILED);
    }
    recover_from(world, -1);
}

static void receivers_find_that_a_finished_send_was_lost(void **state)
{
    (void)state;
    for (victim = 0; victim < HOSTS; victim += HOSTS - 1) {
        start_job(lose_last_send);
        stage_close();
    }
}

static void sum_once(gc_task *task, gc_group *world)
{
    (void)task;
    cue_await(UNDER_WAY, 1);
    check_ok(checked_sum(world, 0, 1));
}

/* The victim's provider answers its first caller, and gets a reset that the caller does not see. */
static void a_connection_that_is_reset_half_made_is_made_again(void **state)
{
    (void)state;
    victim = 2;
    start_job(sum_once);
    network_run(victim, "nft 'table ip cut { chain out { type filter hook output priority 0;"
                        " ip daddr != 10.77.0.254 tcp flags & psh != 0"
                        " limit rate 1/hour burst 1 packets counter reject with tcp reset; }; }'");
    cue_give(UNDER_WAY);
    stage_close();
    network_run(victim, "nft list table ip cut | grep -q 'counter packets 1 '");
    network_mend(victim);
}

/* Both ends are in this process, so that the caller's can be kept from sending. */
static void send_after_unseen_reset(int id)
{
    (void)id;
    gc_transport *ends[2];
    const void *addresses[2];
    size_t size;
    for (int host = 1; host >= 0; host--) {
        network_enter(host);
        gc_transport_options options = {.self = host,
                                        .network = test_network(host ? "10.77.0.2" : "10.77.0.1")};
        check_ok(gc_fabric_transport.open(&options, &ends[host]));
        addresses[host] = ends[host]->ops->address(ends[host], &size);
    }
    for (int host = 0; host < 2; host++)
        check_ok(ends[host]->ops->add_peer(ends[host], !host, addresses[!host], size));
    network_run(1, "timeout 20 sh -c 'until ss -Hti state established | grep -q bytes_acked;"
                   " do sleep 0.02; done'");
    struct sockaddr_in listener;
    memcpy(&listener, addresses[1], sizeof listener);
    network_cut(0, -1);
    network_reset_connections_to(ntohs(listener.sin_port));
    network_mend(0);

    int values[2] = {7, 0};
    gc_transfer transfers[2];
    for (int host = 0; host < 2; host++) {
        gc_header header = {.peer = !host, .tag = 1, .size = sizeof *values};
        gc_transfer_init(&transfers[host], host == 0, header, &values[host]);
        ends[host]->ops->post(ends[host], &transfers[host]);
    }
    for (double start = gc_running_time(); !transfers[1].done; pause_for(0.005)) {
        check(gc_running_time() - start < TIMEOUT);
        for (int host = 0; host < 2; host++)
            check_ok(ends[host]->ops->poll(ends[host], GC_ANY_PEER, &(bool){false}));
    }
    assert_int_equal(values[1], 7);
    gc_transport_close(ends[0]);
    gc_transport_close(ends[1]);
}

/* The provider refuses a caller to which it thinks that it is still connected. */
static void an_unused_connection_that_only_its_caller_lost_is_made_again(void **state)
{
    (void)state;
    if (!network_can_cut())
        skip();
    stage_clear((stage_plan){.size = 1});
    stage_spawn(0, send_after_unseen_reset);
    stage_reap(&stage->tasks[0]);
}

static void wait_for_late_rank(gc_task *task, gc_group *world)
{
    (void)task;
    /* Before any connection, with idle ones, and with full ones. */
    const size_t counts[] = {1, 1, (size_t)4 * SUM_MEBIBYTE};
    for (int turn = 0; turn < 3; turn++) {
        if (gc_group_rank(world) == turn)
            pause_for(0.7);
        check_ok(checked_sum(world, turn, counts[turn]));
    }
}

static void a_late_rank_is_not_failed(void **state)
{
    (void)state;
    start_job(wait_for_late_rank);
    stage_close();
}

static int prepare(void **state)
{
    (void)state;
    network_prepare(HOSTS);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_firewall_fails_the_collective_on_all_members),
        cmocka_unit_test(a_rank_that_only_receives_finds_its_own_end_reset),
        cmocka_unit_test(receivers_find_that_a_finished_send_was_lost),
        cmocka_unit_test(a_connection_that_is_reset_half_made_is_made_again),
        cmocka_unit_test(an_unused_connection_that_only_its_caller_lost_is_made_again),
        cmocka_unit_test(a_late_rank_is_not_failed),
    };
    return cmocka_run_group_tests(tests, prepare, NULL);
}
