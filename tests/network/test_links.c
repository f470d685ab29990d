/* Interfaces, ports and versions of IP, on the hosts of with-links. */
#include "failure/network.h"
#include "network/exchange.h"
#include "support/network.h"

#include <stdio.h>

enum {
    UNDER_WAY,
    FAILED
};

typedef struct role {
    int host;
    bool comes_over_ipv6;
    const char *interface; /* GC_INTERFACE, or NULL. */
    const char *address;   /* That its data must use in the end. */
} role;

static role roles[4];
static stage_body *body;

static void run_task(int id)
{
    const role *own = &roles[id];
    network_enter(own->host);
    if (own->interface)
        setenv("GC_INTERFACE", own->interface, 1);
    char driver[64];
    snprintf(driver, sizeof driver, "%s%s", own->comes_over_ipv6 ? "[fd77::254]" : "10.77.0.254",
             strrchr(stage->address, ':'));
    gc_task_options options = stage_options(id);
    options.driver = driver;
    gc_task *task;
    gc_group *world;
    check_ok(gc_task_join(&options, &task));
    check_ok(gc_task_group(task, "world", &world));
    body(task, world);
    if (own->address)
        check(strcmp(network_of(task).address, own->address) == 0);
    check_ok(gc_task_leave(task));
}

static void begin(stage_plan plan, stage_body *given)
{
    body = given;
    plan.listen = "0.0.0.0";
    stage_open(plan);
    for (int id = 0; id < plan.size; id++)
        stage_spawn(id, run_task);
}

static void play(stage_plan plan, stage_body *given)
{
    begin(plan, given);
    stage_close();
}

static void just_exchange(gc_task *task, gc_group *world)
{
    (void)task;
    exchange(world);
}

static long bytes_sent(const char *interface)
{
    FILE *table = fopen("/proc/thread-self/net/dev", "re");
    char line[256], *rest = NULL;
    check(table);
    while (!rest && fgets(line, sizeof line, table))
        rest = strstr(line, interface);
    fclose(table);
    check(rest);
    rest = strchr(rest, ':') + 1;
    for (int column = 0; column < 8; column++)
        strtol(rest, &rest, 10);
    return strtol(rest, NULL, 10);
}

static void sum_over_both_links(gc_task *task, gc_group *world)
{
    (void)task;
    long control = bytes_sent("eth0"), first = bytes_sent("data1"), second = bytes_sent("data2");
    stage_meet();
    check_ok(checked_sum(world, 0, 4 * SUM_MEBIBYTE));
    stage_meet();
    check(bytes_sent("data1") - first > 2 << 20 && bytes_sent("data2") - second > 2 << 20);
    check(bytes_sent("eth0") - control < 1 << 20);
    exchange(world);
}

static void ranks_spread_over_the_chosen_interfaces(void **state)
{
    (void)state;
    roles[0] = (role){0, false, "data*", "10.78.1.1"};
    roles[1] = (role){0, false, "data*", "10.78.2.1"};
    roles[2] = (role){1, false, "10.78.0.0/16", "10.78.1.2"};
    roles[3] = (role){1, true, "ib0, data1,10.78.2.2", "10.78.2.2"};
    play((stage_plan){.size = 4}, sum_over_both_links);
}

static void hear_of_the_wrong_name(gc_task *task, gc_group *world)
{
    (void)task;
    check(gc_barrier(world) != GC_OK);
    check(strstr(gc_last_error(), "GC_INTERFACE is \"ib0\", which matches none of"));
    check(strstr(gc_last_error(), "data1 10.78.1.2"));
}

static void an_interface_that_is_missing_is_named_beside_those_that_are_not(void **state)
{
    (void)state;
    roles[0] = (role){0};
    roles[1] = (role){.host = 1, .interface = "ib0"};
    play((stage_plan){.size = 2}, hear_of_the_wrong_name);
}

static void tasks_that_came_over_either_version_agree_on_one(void **state)
{
    (void)state;
    roles[0] = (role){0, false, NULL, "10.77.0.1"};
    roles[1] = (role){1, true, NULL, "10.77.0.2"};
    play((stage_plan){.size = 2}, just_exchange);
    roles[0] = (role){0, true, NULL, "fd77::1"};
    roles[1].address = "fd77::2";
    play((stage_plan){.size = 2}, just_exchange);
}

static void chat_and_take_a_joiner(gc_task *task, gc_group *world)
{
    if (gc_task_self(task) < 2) {
        check(strncmp(network_of(task).address, "10.77.0.", 8) == 0);
        chat_until_joined(world, UNDER_WAY);
    }
    exchange(world);
}

/* It leaves host 2 with IPv6 alone. */
static void a_joiner_without_ipv4_moves_the_job_to_ipv6(void **state)
{
    (void)state;
    network_run(2, "for link in eth0 data1 data2; do ip -4 address flush dev $link; done");
    roles[0] = (role){0, false, NULL, "fd77::1"};
    roles[1] = (role){1, false, NULL, "fd77::2"};
    roles[2] = (role){2, true, NULL, "fd77::3"};
    begin((stage_plan){.size = 2, .elastic = true}, chat_and_take_a_joiner);
    cue_await(UNDER_WAY, 2);
    stage_spawn(2, run_task);
    stage_close();
}

static void fail_to_meet(gc_task *task, gc_group *world)
{
    check_error(gc_barrier(world), GC_ERR_TRANSPORT, "no version of IP in common");
    check(strstr(gc_last_error(), "10.78.1.1") && strstr(gc_last_error(), "fd78::2"));
    gc_task_id other = 1 - gc_task_self(task);
    gc_status status = gc_send(world, other, 0, "", 1);
    check_error(status == GC_OK ? gc_receive(world, other, 0, &(char){0}, 1, NULL) : status,
                GC_ERR_TRANSPORT, "no version of IP in common");
    check(strstr(gc_last_error(), "10.78.1.1") && strstr(gc_last_error(), "fd78::2"));
    stage_meet();
}

static void tasks_with_no_version_in_common_name_both_addresses(void **state)
{
    (void)state;
    roles[0] = (role){0, false, "data1", "10.78.1.1"};
    roles[1] = (role){1, false, "fd78::/64", "fd78::2"};
    play((stage_plan){.size = 2}, fail_to_meet);
}

/* More epochs than there are ports. */
static void exchange_in_many_epochs(gc_task *task, gc_group *world)
{
    (void)task;
    for (int epoch = 0; epoch < 8; epoch++) {
        exchange(world);
        check_ok(gc_group_update(world, NULL));
    }
}

static void lose_the_driver(gc_task *task, gc_group *world)
{
    exchange(world);
    stage_meet();
    if (gc_task_self(task) == 0)
        cue_give(UNDER_WAY);
    cue_await(FAILED, 1);
    exchange_in_many_epochs(task, world);
}

static void a_job_with_failover_needs_only_its_range_of_ports(void **state)
{
    (void)state;
    if (!network_can_cut())
        skip();
    for (int host = 0; host < 2; host++) {
        roles[host] = (role){.host = host};
        network_run(host, "nft 'table ip cut { chain in { type filter hook input priority 0;"
                          " tcp flags == syn tcp dport != 20000-20004 drop; }; }'");
    }
    setenv("GC_PORTS", "20000-20004", 1);
    begin((stage_plan){.size = 2, .failover = true}, lose_the_driver);
    check(strncmp(strrchr(stage->address, ':'), ":2000", 5) == 0);
    cue_await(UNDER_WAY, 1);
    stage_kill(&stage->driver);
    cue_give(FAILED);
    stage_close();
    unsetenv("GC_PORTS");
    for (int host = 0; host < 2; host++)
        network_mend(host);
}

static void run_out_of_ports(gc_task *task, gc_group *world)
{
    (void)task;
    check(gc_barrier(world) != GC_OK);
    check(strstr(gc_last_error(), "all 1 ports of GC_PORTS=20010-20010 are in use"));
    _Exit(0);
}

static void a_range_that_is_used_up_is_named(void **state)
{
    (void)state;
    roles[0] = roles[1] = (role){0};
    setenv("GC_PORTS", "20010-20010", 1);
    play((stage_plan){.size = 2, .hosts = "ab"}, run_out_of_ports);
    unsetenv("GC_PORTS");
}

static void malformed_settings_are_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"GC_PORTS", "20000"},        {"GC_PORTS", "9-3"},         {"GC_PORTS", "0-9"},
        {"GC_PORTS", "1-70000"},      {"GC_PORTS", "1-2x"},        {"GC_INTERFACE", "^docker0"},
        {"GC_INTERFACE", "10.0.0/8"}, {"GC_INTERFACE", "::1/129"}, {"GC_INTERFACE", "10.0.0.0/"},
        {"GC_PROVIDER", "verbs,efa"}, {"GC_PROVIDER", ",tcp"},     {"GC_PROVIDER", "^shm"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        setenv(cases[i][0], cases[i][1], 1);
        check_error(gc_task_join(NULL, &(gc_task *){NULL}), GC_ERR_INVALID, cases[i][0]);
        check(strstr(gc_last_error(), cases[i][1]));
        unsetenv(cases[i][0]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_spread_over_the_chosen_interfaces),
        cmocka_unit_test(an_interface_that_is_missing_is_named_beside_those_that_are_not),
        cmocka_unit_test(tasks_that_came_over_either_version_agree_on_one),
        cmocka_unit_test(tasks_with_no_version_in_common_name_both_addresses),
        cmocka_unit_test(a_job_with_failover_needs_only_its_range_of_ports),
        cmocka_unit_test(a_range_that_is_used_up_is_named),
        cmocka_unit_test(malformed_settings_are_named),
        cmocka_unit_test(a_joiner_without_ipv4_moves_the_job_to_ipv6)};
    test_preload_provider();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
