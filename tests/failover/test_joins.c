/* Who may join a job with failover, on one host. */
#include "failover/workers.h"

#include "support/port.h"

#include <sys/resource.h>
#include <unistd.h>

static void start_and_kill_driver(driver_place place)
{
    workers_open((stage_plan){.size = 3, .elastic = true}, place, workers_loop);
    workers_await_steps();
    stage_kill(leader_process());
}

static void a_driver_in_a_task_admits_newcomers(void **state)
{
    workers_open((stage_plan){.size = 2}, place_in(state), workers_loop);
    workers_await_steps();
    workers_add(2, -1, workers_loop);
    workers_await_steps();
    workers_close();
}

static void the_old_address_works_until_no_first_task_is_left(void **state)
{
    start_and_kill_driver(place_in(state));
    for (int slot = 3; slot < 6; slot++) {
        workers_add(slot, -1, workers_loop);
        workers_await_steps();
        assert_int_equal(workers[slot].task, slot);
        if (stage->tasks[slot - 3])
            stage_kill(&stage->tasks[slot - 3]);
    }
    workers_await_steps();
    stage_kill(leader_process());
    workers_add(6, -1, workers_loop);
    workers_await_steps();
    workers_close();
}

/* Puts an address at which nobody listens before the job's. Returns its reservation. */
static int prefix_vacant_address(void)
{
    int reservation = test_reserve_port("TEST_VACANT", "127.0.0.1:");
    snprintf(stage->address, sizeof stage->address, "%s,%s", getenv("TEST_VACANT"),
             stage->plan.listen);
    return reservation;
}

static void a_list_is_tried_past_a_vacant_address(void **state)
{
    start_and_kill_driver(place_in(state));
    int reservation = prefix_vacant_address();
    workers_add(3, -1, workers_loop);
    workers_await_steps();
    workers_close();
    close(reservation);
}

static void a_restarted_task_gets_a_fresh_id(void **state)
{
    start_and_kill_driver(place_in(state));
    stage_kill(&stage->tasks[2]);
    workers_await_steps();
    workers_add(2, 2, workers_loop);
    workers_await_steps();
    assert_int_equal(workers[2].task, 3);
    workers_close();
}

static void a_restarted_task_0_starts_no_second_job(void **state)
{
    start_and_kill_driver(place_in(state));
    workers_await_steps();
    int reservation = prefix_vacant_address();
    workers_add(0, 0, workers_loop);
    workers_await_steps();
    assert_int_equal(workers[0].task, 3);
    workers_close();
    close(reservation);
}

static void a_restart_waits_for_its_frozen_predecessor_to_be_evicted(void **state)
{
    workers_open((stage_plan){.size = 3, .elastic = true, .heartbeat_timeout = WORKERS_HEARTBEAT},
                 place_in(state), workers_loop);
    workers_await_steps();
    workers[2].may_lose = true;
    stage_freeze(stage->tasks[2]);
    workers_add(3, 2, workers_loop);
    workers_await_steps();
    assert_int_equal(workers[3].task, 3);
    stage_kill(&stage->tasks[2]);
    workers_close();
}

static void a_list_is_tried_past_another_job(void **state)
{
    workers_open((stage_plan){.size = 2, .elastic = true}, place_in(state), workers_loop);
    workers_await_steps();
    gc_driver *other;
    check_ok(gc_driver_create(&(gc_driver_options){sizeof(gc_driver_options), .size = 1}, &other));
    snprintf(stage->address, sizeof stage->address, "%s,%s", gc_driver_address(other),
             stage->plan.listen);
    workers_add(2, -1, workers_loop);
    check_ok(gc_driver_start(other));
    workers_await_steps();
    gc_driver_free(other);
    workers_close();
}

static void host_alone(int slot)
{
    gc_task_options options = {sizeof options,      .driver = getenv("TEST_VACANT"),
                               .token = "secret",   .rank = slot,
                               .size = 2,           .timeout = 0.3,
                               .host_driver = true, .failover = true};
    check_error(gc_task_join(&options, &(gc_task *){NULL}), GC_ERR_TIMEOUT,
                "task 1 did not arrive");
}

/* Its job may be running on hosts of which it knows nothing. */
static void a_task_0_never_starts_a_job_alone(void **state)
{
    (void)state;
    int reservation = test_reserve_port("TEST_VACANT", "127.0.0.1:");
    stage_clear((stage_plan){.size = 2});
    stage_spawn(0, host_alone);
    stage_close();
    close(reservation);
}

static void join_with_few_descriptors(int slot)
{
    check(setrlimit(RLIMIT_NOFILE, &(struct rlimit){60, 60}) == 0);
    check_error(stage_join(slot, &(gc_task *){NULL}), GC_ERR_SYSTEM, "needs 65 file descriptors");
}

static void a_task_that_could_not_lead_does_not_join(void **state)
{
    (void)state;
    stage_open((stage_plan){.size = 1, .failover = true});
    stage_spawn(0, join_with_few_descriptors);
    stage_close();
}

static void ask_for_failover(int slot)
{
    gc_task *task;
    setenv("GC_FAILOVER", "1", 1);
    check(stage_join(slot, &task) != GC_OK && strcasestr(gc_last_error(), "failover"));
}

static void a_task_that_asks_for_failover_refuses_a_driver_without_it(void **state)
{
    (void)state;
    stage_open((stage_plan){.size = 1});
    stage_spawn(0, ask_for_failover);
    stage_close();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        test_at(DRIVER_IN_TASK_0, a_driver_in_a_task_admits_newcomers),
        test_at_both_places(the_old_address_works_until_no_first_task_is_left),
        test_at(DRIVER_APART, a_list_is_tried_past_a_vacant_address),
        test_at_both_places(a_restarted_task_gets_a_fresh_id),
        test_at(DRIVER_IN_TASK_0, a_restarted_task_0_starts_no_second_job),
        test_at(DRIVER_APART, a_restart_waits_for_its_frozen_predecessor_to_be_evicted),
        test_at(DRIVER_APART, a_list_is_tried_past_another_job),
        cmocka_unit_test(a_task_0_never_starts_a_job_alone),
        cmocka_unit_test(a_task_that_could_not_lead_does_not_join),
        cmocka_unit_test(a_task_that_asks_for_failover_refuses_a_driver_without_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
