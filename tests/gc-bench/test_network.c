/*
 * Runs gc-bench --check-network on the hosts of with-hosts. A busy machine can make any pair slow,
 * so of a healthy one these tests ask only that it was measured.
 */
#include "gcrun/shell.h"

#include <jansson.h>
#include <stdio.h>

#define CHECK " gc-bench --check-network"
#define SHAPE "root tbf rate 2mbit burst 4kb latency 1s"

static json_t *report;

static int restore_hosts(void **state)
{
    json_decref(report);
    report = NULL;
    shell_run("tc qdisc del dev port-c root; for host in a b c d; do"
              " ip netns exec $host nft flush ruleset; done",
              0);
    return shell_teardown(state);
}

#define network_test(test) cmocka_unit_test_setup_teardown(test, shell_setup, restore_hosts)

/* `rule` is for the packets that reach `host` from others. */
static void filter(char host, const char *rule)
{
    static char command[256];
    snprintf(command, sizeof command,
             "ip netns exec %c nft 'table ip cut { chain in {"
             " type filter hook input priority 0; iif eth0 %s; }; }'",
             host, rule);
    shell_run(command, 0);
}

static shell *run(const char *command, const char *statuses)
{
    shell *job = shell_run(command, 0);
    print_message("%.900s\n", job->out);
    check_contains(job->err, statuses);
    json_decref(report);
    report = json_loads(job->out, 0, NULL);
    return job;
}

static const json_t *row(const char *list, size_t index)
{
    const json_t *found = json_array_get(json_object_get(report, list), index);
    check(found);
    return found;
}

static const char *text(const json_t *object, const char *key)
{
    const char *value = json_string_value(json_object_get(object, key));
    return value ? value : "";
}

static double number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

/* Each pair is its hosts' letters, and then its verdict unless it was measured: "ab ac:lost ". */
static void check_pairs(const char *expected)
{
    char pairs[512] = "";
    for (size_t i = 0; i < json_array_size(json_object_get(report, "results")); i++) {
        const json_t *pair = row("results", i);
        bool measured = number(pair, "latency_us") > 0 && number(pair, "to_gb_s") > 0 &&
                        number(pair, "from_gb_s") > 0;
        snprintf(pairs + strlen(pairs), sizeof pairs - strlen(pairs), "%s%s%s%s ",
                 text(pair, "host") + strlen("node-"), text(pair, "peer") + strlen("node-"),
                 measured ? "" : ":", measured ? "" : text(pair, "verdict"));
    }
    assert_string_equal(pairs, expected);
}

static void one_host_has_nothing_to_check(void **state)
{
    (void)state;
    check_contains(run(ON_HOSTS " 'a a'" CHECK, "statuses 0 0.")->out, "only one host");
    run("GC_HOST='007 \xff' " ON_HOSTS " a" CHECK " --json", "statuses 0.");
    assert_string_equal(text(row("interfaces", 0), "host"), "007??");
    check_pairs("");
}

static void a_healthy_pair_passes(void **state)
{
    (void)state;
    const shell *job = run(ON_HOSTS " 'a b a b'" CHECK, "statuses 0 0 0 0.");
    check_contains(job->out, "2 hosts, 4 tasks, 1 round\n");
    check_contains(job->out, "# node-b: 2 tasks on eth0, address 10.77.0.2, provider ");
    check_contains(job->out, "\nnode-a eth0      node-b eth0 ");
    check(!strstr(job->out, " - ") && !strstr(job->out, "provider -"));
}

static void a_slow_link_is_named_with_the_direction(void **state)
{
    (void)state;
    shell_run("tc qdisc add dev port-c " SHAPE, 0);
    run(ON_HOSTS " 'a c'" CHECK " --json", "statuses 0 0.");
    check_pairs("ac ");
    const json_t *pair = row("results", 0);
    assert_string_equal(text(pair, "verdict"), "slow");
    /* The link's rate, and room for a burst in each sample. */
    check(number(pair, "to_gb_s") < 2 * 2e6 / 8 / 1e9);
    check(number(pair, "from_gb_s") > number(pair, "to_gb_s"));
}

static void a_blocked_pair_is_named_and_fails(void **state)
{
    (void)state;
    filter('b', "ip saddr 10.77.0.3 drop");
    const shell *job = run(ON_HOSTS " 'a b c b'" CHECK " --timeout 2", "statuses 1 1 1 1.");
    check_contains(job->out, "# unreachable: node-b and node-c; neither can connect");
    check_contains(job->err, "unreachable pairs: 1\n");
    check(count_text(job->out, " -  unreachable\n") == 1);
}

static void a_slow_host_is_blamed_and_fails_a_minimum(void **state)
{
    (void)state;
    shell_run("tc qdisc add dev port-c " SHAPE, 0);
    const shell *job =
        run(ON_HOSTS " 'a b c d'" CHECK " --min-bandwidth 0.001", "statuses 1 1 1 1.");
    check_contains(job->out, "# slow: node-c, with every other host\n");
    check(!strstr(job->out, "node-c and") && !strstr(job->out, "and node-c"));
}

static void a_firewall_that_rejects_one_way_is_found(void **state)
{
    (void)state;
    filter('b', "ip saddr 10.77.0.4 tcp flags == syn reject with tcp reset");
    filter('c', "ip saddr 10.77.0.2 tcp flags == syn reject");
    run(ON_HOSTS " 'a b c d'" CHECK " --json", "statuses 1 1 1 1.");
    check_pairs("ab ac ad bc:unreachable bd:unreachable cd ");
    check_contains(text(row("results", 3), "cause"), "node-b cannot connect to node-c");
    check_contains(text(row("results", 4), "cause"), "node-d cannot connect to node-b");
}

/* It outlasts a heartbeat timeout and GC_TIMEOUT, and failover would have the host evicted. */
static void the_reporters_host_may_be_open_only_for_the_driver(void **state)
{
    (void)state;
    filter('a', "tcp dport != 29400 drop");
    run("GC_FAILOVER=1 GC_HEARTBEAT_TIMEOUT=3 GC_TIMEOUT=4 " ON_HOSTS " 'a b c d d'" CHECK
        " --json --timeout 6",
        "statuses 1 1 1 1 1.");
    check_pairs("ab:unreachable ac:unreachable ad:unreachable bc bd cd ");
    assert_string_equal(text(row("interfaces", 0), "blame"), "unreachable");
    check(json_array_size(json_object_get(report, "lost")) == 0);
}

static void a_path_that_drops_large_packets_is_found(void **state)
{
    (void)state;
    filter('c', "ip saddr 10.77.0.2 ip length > 1000 drop");
    run(ON_HOSTS " 'a b c'" CHECK " --json", "statuses 1 1 1.");
    check_pairs("ab ac bc:unreachable ");
    check_contains(text(row("results", 2), "cause"), "they connect, but a transfer failed");
}

static void a_task_that_dies_costs_only_its_own_pairs(void **state)
{
    (void)state;
    run(ON_HOSTS " 'a b c d:FAULT=die' gc-bench-faulty --check-network --json",
        "statuses 1 1 1 137.");
    check_pairs("ab ac ad:lost bc bd:lost cd:lost ");
    assert_string_equal(text(row("lost", 0), "host"), "node-d");
    assert_string_equal(text(row("lost", 0), "fate"), "died");
}

static void each_interface_of_a_host_is_measured(void **state)
{
    (void)state;
    /* A task's data follows its route to the driver. */
    shell_run("ip link add port-b1 type veth peer name eth1 netns b &&"
              " ip link set port-b1 master switch up && ip -n b link set eth1 up &&"
              " ip -n b address add 10.78.0.2/24 dev eth1 &&"
              " ip -n a address add 10.78.0.1/24 dev eth0",
              0);
    shell_until("ip -n b link show eth1 | grep -q 'state UP'");
    run(ON_HOSTS " 'a:GC_DRIVER=0.0.0.0:29400 b b:GC_DRIVER=10.78.0.1:29400 b'" CHECK " --json",
        "statuses 0 0 0 0.");
    shell_run("ip link del port-b1 && ip -n a address del 10.78.0.1/24 dev eth0", 0);
    check_pairs("ab ab ");
    assert_string_equal(text(row("results", 0), "interface"), "eth0");
    assert_string_equal(text(row("results", 0), "peer_interface"), "eth0");
    assert_string_equal(text(row("results", 1), "peer_interface"), "eth1");
}

static void hosts_of_one_name_are_told_apart(void **state)
{
    (void)state;
    run("GC_HOST=node-x " ON_HOSTS " 'a b b'" CHECK " --json", "statuses 0 0 0.");
    check_pairs("x#1x#2 ");
}

/* More than connect at once. */
static void many_hosts_have_every_pair_measured(void **state)
{
    (void)state;
    run("gcrun -n 18 sh -c 'GC_HOST=node-$GC_TASK_ID exec" CHECK " --json --timeout 30'", "");
    check(json_array_size(json_object_get(report, "results")) == 18 * 17 / 2);
    for (size_t i = 0; i < 18 * 17 / 2; i++)
        check(number(row("results", i), "from_gb_s") > 0);
    assert_string_equal(text(row("interfaces", 10), "host"), "node-10");
}

int main(int argc, char **argv)
{
    (void)argv;
    if (!getenv("TEST_SWITCH_ADDRESS")) {
        fprintf(stderr, "run this under tests/support/with-hosts 4\n");
        return 1;
    }
    if (system("nft list ruleset && tc qdisc add dev port-c " SHAPE
               " && tc qdisc del dev port-c root")) {
        fprintf(stderr, "skipped: nftables or tc's tbf is missing\n");
        return 77;
    }
    const struct CMUnitTest quick[] = {
        network_test(a_slow_link_is_named_with_the_direction),
        network_test(a_blocked_pair_is_named_and_fails),
    };
    const struct CMUnitTest longer[] = {
        network_test(a_healthy_pair_passes),
        network_test(one_host_has_nothing_to_check),
        network_test(a_slow_host_is_blamed_and_fails_a_minimum),
        network_test(a_firewall_that_rejects_one_way_is_found),
        network_test(the_reporters_host_may_be_open_only_for_the_driver),
        network_test(a_path_that_drops_large_packets_is_found),
        network_test(a_task_that_dies_costs_only_its_own_pairs),
        network_test(each_interface_of_a_host_is_measured),
        network_test(hosts_of_one_name_are_told_apart),
        network_test(many_hosts_have_every_pair_measured),
    };
    return argc > 1 ? cmocka_run_group_tests(longer, NULL, NULL)
                    : cmocka_run_group_tests(quick, NULL, NULL);
}
