/* The driver's process is killed or leaves, and then its successors'. Nothing waits for a timeout.
 */
#include "failover/workers.h"

static void start(int size, driver_place place)
{
    workers_open((stage_plan){.size = size}, place, workers_loop);
    workers_await_steps();
}

static void a_driver_that_is_killed_takes_nothing_with_it(void **state)
{
    start(4, place_in(state));
    stage_kill(&stage->driver);
    workers_check_undisturbed();
    check(leader_slot() != LEADER_APART);
    workers_close();
}

static void a_driver_that_is_freed_takes_nothing_with_it(void **state)
{
    start(3, place_in(state));
    kill(stage->driver, SIGUSR1);
    stage_reap(&stage->driver);
    workers_check_undisturbed();
    workers_close();
}

static void kills_take_the_job_down_to_one_task(void **state)
{
    start(7, place_in(state));
    for (int left = 7; left > 1;) {
        left -= leader_slot() != LEADER_APART;
        stage_kill(leader_process());
        workers_await_steps();
    }
    workers_close();
}

static void four_replicas_die_at_once(void **state)
{
    driver_place place = place_in(state);
    int size = place == DRIVER_APART ? 4 : 5;
    for (int survivor = size - 4; survivor < size; survivor++) {
        start(size, place);
        /* Stopped first, so that none of them can act on another's death. */
        for (int slot = 0; slot < size; slot++)
            if (slot != survivor)
                stage_freeze(stage->tasks[slot]);
        if (stage->driver)
            stage_kill(&stage->driver);
        for (int slot = 0; slot < size; slot++)
            if (slot != survivor)
                stage_kill(&stage->tasks[slot]);
        workers_await_steps();
        assert_int_equal(leader_slot(), survivor);
        workers_close();
    }
}

static void a_successor_dies_as_it_takes_over(void **state)
{
    start(5, place_in(state));
    for (int kills = 0; kills < 3; kills++) {
        double deadline = seconds_on(CLOCK_MONOTONIC) + 40;
        for (; !*leader_process(); pause_for(0.0001))
            check(seconds_on(CLOCK_MONOTONIC) < deadline);
        stage_kill(leader_process());
    }
    workers_await_steps();
    workers_close();
}

static void a_successor_that_leaves_hands_over(void **state)
{
    start(5, place_in(state));
    stage_kill(leader_process());
    for (int leavers = 0; leavers < 3; leavers++) {
        workers_await_steps();
        workers[leader_slot()].told_to_leave = true;
        stage_reap(leader_process());
    }
    workers_await_steps();
    workers_close();
}

static void all_leave_at_once_under_a_successor(void **state)
{
    for (int round = 0; round < 3; round++) {
        start(STAGE_TASKS, place_in(state));
        stage_kill(leader_process());
        if (round > 0) /* In the first, they leave while it takes over. */
            workers_await_steps();
        workers_close();
    }
}

/* The tasks share memory, so their only connections are the driver's. */
static void reset_each_worker(void)
{
    for (int slot = 0; slot < stage->plan.size; slot++) {
        workers[slot].told_to_reset = true;
        workers_check_undisturbed();
        check(!workers[slot].told_to_reset);
    }
}

static void a_reset_connection_is_no_death(void **state)
{
    start(6, place_in(state));
    reset_each_worker();
    if (stage->driver) {
        stage_kill(&stage->driver);
        workers_check_undisturbed();
        reset_each_worker();
    }
    workers_close();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        test_at(DRIVER_APART, a_driver_that_is_killed_takes_nothing_with_it),
        test_at(DRIVER_APART, a_driver_that_is_freed_takes_nothing_with_it),
        test_at_both_places(kills_take_the_job_down_to_one_task),
        test_at_both_places(four_replicas_die_at_once),
        test_at_both_places(a_successor_dies_as_it_takes_over),
        test_at_both_places(a_successor_that_leaves_hands_over),
        test_at_both_places(all_leave_at_once_under_a_successor),
        test_at_both_places(a_reset_connection_is_no_death),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
