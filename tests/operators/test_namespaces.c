/* Real processes on hosts that share nothing but a network. tests/support/with-hosts runs this. */
#include "operators/sweep.h"

#include <ifaddrs.h>
#include <linux/if_link.h>
#include <stdio.h>

static void pass_around(gc_task *task, gc_group *world)
{
    int self = gc_task_self(task), size = gc_group_size(world);
    for (int peer = 0; peer < size; peer++)
        check_ok(gc_send(world, peer, 0, &self, sizeof self));
    for (int peer = 0, got = -1; peer < size; peer++) {
        check_ok(gc_receive(world, peer, 0, &got, sizeof got, NULL));
        check(got == peer);
    }
}

/* The sums' bits are right only if the tasks find out by themselves who shares a host. */
static void sweep(gc_task *task, gc_group *world, void *job)
{
    test_circle circle;
    check(test_circle_open(&circle, task, job, gc_group_size(world), 0));
    test_circle_sweep(&circle, circle.shape.size, 3);
    test_circle_close(&circle);
    pass_around(task, world);
}

static void between_two(void **state)
{
    (void)state;
    test_run_described((test_job){.size = 2, .body = sweep, .hosts = "ab", .namespaces = true});
    test_run_described((test_job){.size = 4, .body = sweep, .hosts = "abab", .namespaces = true});
}

static void on_three_with_unequal_ranks(void **state)
{
    (void)state;
    test_run_described(
        (test_job){.size = 7, .body = sweep, .hosts = "abcacaa", .namespaces = true});
}

/* On this host's link, modulo 2^32. */
static uint32_t bytes_sent(void)
{
    struct ifaddrs *all;
    check(getifaddrs(&all) == 0);
    uint32_t bytes = 0;
    for (const struct ifaddrs *each = all; each; each = each->ifa_next)
        if (each->ifa_data && strcmp(each->ifa_name, "eth0") == 0)
            bytes = ((const struct rtnl_link_stats *)each->ifa_data)->tx_bytes;
    freeifaddrs(all);
    return bytes;
}

static void compare_traffic(gc_task *task, gc_group *world, void *job)
{
    (void)task, (void)job;
    static float values[1 << 19];
    size_t count = sizeof values / sizeof *values;
    uint32_t sent[3];
    for (int turn = 0; turn < 3; turn++) {
        if (turn == 1)
            check_ok(gc_allreduce(world, values, values, count, GC_FLOAT32, GC_SUM));
        if (turn == 2)
            check_ok(gc_quantised_allreduce(world, values, values, count, GC_SUM, NULL));
        check_ok(gc_barrier(world));
        sent[turn] = bytes_sent();
        check_ok(gc_barrier(world));
    }
    double share = (double)(sent[2] - sent[1]) / (sent[1] - sent[0]);
    if (gc_group_local_rank(world) == 0)
        printf("a host sends %.3f of float32's bytes\n", share);
    check(share > 0 && share < 0.4); /* A quarter, with room for what TCP sends twice. */
}

static void quantising_saves_each_host_most_of_its_traffic(void **state)
{
    (void)state;
    test_run_described(
        (test_job){.size = 7, .body = compare_traffic, .hosts = "abcabca", .namespaces = true});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(between_two), cmocka_unit_test(on_three_with_unequal_ranks),
        cmocka_unit_test(quantising_saves_each_host_most_of_its_traffic)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
