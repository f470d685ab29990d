/* Four hosts, and cuts that leave the driver on one side. */
#include "failover/workers.h"

#include "failure/network.h"

#include <stdio.h>

enum {
    HOSTS = 4
};

static void start(const char *hosts, int size, driver_place place, void (*watch)(gc_driver *))
{
    if (!network_can_cut())
        skip();
    workers_open((stage_plan){.size = size,
                              .elastic = true,
                              .hosts = hosts,
                              .heartbeat_timeout = WORKERS_HEARTBEAT,
                              .watch = watch},
                 place, workers_loop);
    workers_await_steps();
}

static int host_of(int slot)
{
    return stage->plan.hosts[slot] - 'a';
}

static void expect_losses_on(int host)
{
    for (int slot = 0; slot < STAGE_TASKS; slot++)
        if (stage->tasks[slot] && host_of(slot) == host)
            workers[slot].may_lose = true;
}

static void await_losses(void)
{
    for (int slot = 0; slot < STAGE_TASKS; slot++)
        if (stage->tasks[slot] && workers[slot].may_lose)
            workers_await_loss(slot);
}

static void an_isolated_driver_is_replaced_unnoticed(void **state)
{
    start("abc", 3, place_in(state), workers_watch_driver_end);
    network_cut(3, -1);
    workers_check_undisturbed();
    cue_await(DRIVER_ENDED, 1);
    network_mend(3);
    workers_check_undisturbed();
    workers_close();
}

/* The second is mended at once, so the successor that lost is heard again. */
static void the_drivers_minority_is_told_why_and_so_is_its_successors(void **state)
{
    start("aabcdb", 5, place_in(state), NULL);
    expect_losses_on(0);
    network_cut(0, -1);
    workers_await_steps();
    await_losses();
    check(workers[0].loss == GC_ERR_DRIVER && workers[1].loss == GC_ERR_DRIVER);

    int host = host_of(leader_slot());
    expect_losses_on(host);
    network_cut(host, -1);
    workers_await_steps();
    network_mend(host);
    await_losses();

    /* Host a is still silent. */
    snprintf(stage->address, sizeof stage->address, "10.77.0.1:4000,10.77.0.3:4000,10.77.0.4:4000");
    workers_add(5, -1, workers_loop);
    workers_await_steps();
    workers_close();
    network_mend(0);
}

static void in_an_even_split_the_drivers_half_goes_on(void **state)
{
    start("aabb", 4, place_in(state), NULL);
    expect_losses_on(1);
    network_cut(0, 1);
    workers_await_steps();
    await_losses();
    check(workers[2].loss == GC_ERR_DRIVER && workers[3].loss == GC_ERR_DRIVER);
    network_mend(0);
    workers_close();
}

static void without_a_majority_anywhere_all_are_told(void **state)
{
    start("abc", 3, place_in(state), NULL);
    for (int host = 0; host < 3; host++)
        expect_losses_on(host);
    network_cut(0, -1);
    network_cut(1, -1);
    await_losses();
    network_mend(0);
    network_mend(1);
    workers_close();
}

static void a_successor_mends_a_cut_that_it_cannot_see(void **state)
{
    start("abcd", 4, place_in(state), NULL);
    stage_kill(leader_process());
    workers_await_steps();
    int leader = leader_slot(), victim = leader < 2 ? 3 : 1;
    expect_losses_on(victim);
    network_cut(victim, victim - 1);
    workers_await_steps();
    await_losses();
    check(workers[victim].loss == GC_ERR_EVICTED && leader_slot() == leader);
    network_mend(victim);
    workers_close();
}

static int prepare_hosts(void **state)
{
    (void)state;
    network_prepare(HOSTS);
    return 0;
}

/* With an argument, it runs the cases that the quick set has no time for. */
int main(int argc, char **argv)
{
    (void)argv;
    const struct CMUnitTest tests[] = {
        test_at(DRIVER_IN_TASK_0, the_drivers_minority_is_told_why_and_so_is_its_successors),
        test_at(DRIVER_IN_TASK_0, in_an_even_split_the_drivers_half_goes_on),
        test_at(DRIVER_APART, a_successor_mends_a_cut_that_it_cannot_see),
    };
    const struct CMUnitTest rest[] = {
        test_at(DRIVER_APART, an_isolated_driver_is_replaced_unnoticed),
        test_at(DRIVER_IN_TASK_0, without_a_majority_anywhere_all_are_told),
    };
    if (argc > 1)
        return cmocka_run_group_tests(rest, prepare_hosts, NULL);
    return cmocka_run_group_tests(tests, prepare_hosts, NULL);
}
