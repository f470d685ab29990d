/*
 * A job with failover, on the stage. Under tests/support/with-hosts the plan's hosts are real, and
 * a driver apart is on host d. Every worker checks that it has closed all its descriptors.
 */
#ifndef GC_TESTS_FAILOVER_WORKERS_H
#define GC_TESTS_FAILOVER_WORKERS_H

#include "failover/leader.h"

/* For tests that wait for silence to be noticed. The others keep the stage's minute. */
#define WORKERS_HEARTBEAT 1.5

typedef enum driver_place {
    DRIVER_APART,
    DRIVER_IN_TASK_0
} driver_place;

/* For cmocka: the test's state is the place, which place_in() returns. */
#define test_at(place, test)                                                                       \
    {                                                                                              \
        .name = #test ", " #place, .test_func = (test), .initial_state = &(driver_place)           \
        {                                                                                          \
            place                                                                                  \
        }                                                                                          \
    }
#define test_at_both_places(test) test_at(DRIVER_APART, test), test_at(DRIVER_IN_TASK_0, test)

static inline driver_place place_in(void **state)
{
    return *(driver_place *)*state;
}

typedef struct worker_slot {
    atomic_long steps;
    atomic_int task, size, epoch; /* As of its last step. */
    atomic_bool told_to_leave, told_to_reset;
    atomic_bool may_lose; /* It may be evicted, or be left without a majority. */
    gc_status loss;       /* Which of those it was. */
} worker_slot;

extern worker_slot *workers;

/* Starts the job, whose tasks run `body`. */
void workers_open(stage_plan plan, driver_place place, stage_body *body);

/* Adds a task. With an `id` of -1 the driver picks. The plan's hosts must cover `slot`. */
void workers_add(int slot, int id, stage_body *body);

/* A body: an elastic loop of sums, agreements and polls, until the worker is told to leave. */
void workers_loop(gc_task *task, gc_group *world);

/* Waits until each live worker that may not lose takes new steps, in a group of them all. */
void workers_await_steps(void);

/* They take new steps, and have never updated their group: no call has failed. */
void workers_check_undisturbed(void);

/* Waits for the end of a worker that may lose, and checks that it did. */
void workers_await_loss(int slot);

/* For the plan's `watch`: expects the driver to end, and then gives this cue. */
void workers_watch_driver_end(gc_driver *driver);
enum {
    DRIVER_ENDED = STAGE_CUES - 1
};

/* Has all leave at once. */
void workers_close(void);

#endif
