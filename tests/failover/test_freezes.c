/* The driver's process stops, and wakes when it has been replaced. */
#include "failover/workers.h"

static void start(int size, driver_place place, void (*watch)(gc_driver *))
{
    workers_open((stage_plan){.size = size, .heartbeat_timeout = WORKERS_HEARTBEAT, .watch = watch},
                 place, workers_loop);
    workers_await_steps();
}

static void a_frozen_driver_is_replaced_unnoticed(void **state)
{
    start(3, place_in(state), workers_watch_driver_end);
    stage_freeze(stage->driver);
    workers_check_undisturbed();
    kill(stage->driver, SIGCONT);
    cue_await(DRIVER_ENDED, 1);
    workers_check_undisturbed();
    workers_close();
}

static void a_frozen_task_0_and_its_successor_wake_together(void **state)
{
    start(5, place_in(state), NULL);
    int frozen[2];
    for (int turn = 0; turn < 2; turn++) {
        frozen[turn] = leader_slot();
        workers[frozen[turn]].may_lose = true;
        stage_freeze(stage->tasks[frozen[turn]]);
        workers_await_steps();
    }
    int epoch = workers[leader_slot()].epoch;
    for (int turn = 0; turn < 2; turn++)
        kill(stage->tasks[frozen[turn]], SIGCONT);
    for (int turn = 0; turn < 2; turn++)
        workers_await_loss(frozen[turn]);
    workers_await_steps();
    for (int slot = 0; slot < 5; slot++)
        check(!stage->tasks[slot] || workers[slot].epoch == epoch);
    workers_close();
}

static void signal_all(int number)
{
    if (stage->driver)
        kill(stage->driver, number);
    for (int slot = 0; slot < stage->plan.size; slot++)
        kill(stage->tasks[slot], number);
}

/* The leases must be good afterwards, or the second kill would count as the silence of half. */
static void a_job_that_is_suspended_whole_goes_on(void **state)
{
    start(3, place_in(state), NULL);
    signal_all(SIGSTOP);
    pause_for(2.2 * WORKERS_HEARTBEAT);
    signal_all(SIGCONT);
    workers_check_undisturbed();
    for (int kills = 0; kills < 2; kills++) {
        stage_kill(leader_process());
        workers_await_steps();
    }
    workers_close();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        test_at(DRIVER_APART, a_frozen_driver_is_replaced_unnoticed),
        test_at(DRIVER_IN_TASK_0, a_frozen_task_0_and_its_successor_wake_together),
        test_at(DRIVER_IN_TASK_0, a_job_that_is_suspended_whole_goes_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
