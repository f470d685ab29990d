/* The state of one simulation. */
#ifndef GC_TESTS_DRIVER_RUN_H
#define GC_TESTS_DRIVER_RUN_H

#include "driver/simulation.h"
#include "support/check.h"

#include "driver/job.h"
#include "task/membership/view_private.h"

#include <limits.h>

enum {
    MOST_TASKS = 12,
    MOST_EPOCHS = 128,
    MOST_VERDICTS = 64,
    LINE_DEPTH = 128,
    WORLD = 1
};

#define require(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fail_msg("seed %u: %s is false", run.seed, #condition);                                \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* One direction of a connection: in order, with any delay. A message of type 0 closes it. */
typedef struct line {
    gc_message messages[LINE_DEPTH];
    int first, end;
} line;

/* What a task's program is doing. */
typedef enum phase {
    UNBORN,
    STARTING,
    ENTERING,
    FETCHING,
    IDLE,
    CALLING,
    STUCK, /* In a call that only a revocation ends. */
    SPLITTING,
    VOTING,
    UPDATING,
    LEAVING,
    ENDED
} phase;

typedef struct task {
    gc_task_id id;
    gc_job_view job;
    gc_group_view world, subgroup;
    line up, down;

    phase phase;
    uint64_t step;
    bool has_subgroup;
    gc_rpc rpc;

    /* What the checks keep. */
    gc_task_state announced;
    bool disconnected; /* The driver has been told of its end. */
    bool leave_answered, left_in_order;
    int verdicts;
    gc_task_id root;
    bool subscribed;
    int next_event;
} task;

/* What is known of an epoch, for its members to be held to. Arrays are by task id. */
typedef struct epoch {
    int size;
    gc_task_id members[MOST_TASKS], source, root;
    bool broken; /* By a loss or a fault, which may revoke it before all have caught up. */
    uint64_t started[MOST_TASKS], earliest_stop;
    uint64_t limit_heard[MOST_TASKS]; /* 0 for none. */
    bool updated[MOST_TASKS];
    uint64_t step[MOST_TASKS], completed[MOST_TASKS];
    uint64_t ayes[MOST_TASKS]; /* A bit for each agreement. */
    uint64_t decided, verdicts;
    uint64_t last_split, failed_split; /* Numbers of calls, from 1. */
    unsigned gone[MOST_VERDICTS]; /* A bit for each task that was out when the verdict was given. */
} epoch;

typedef struct simulation {
    unsigned seed;
    unsigned short random[3];
    simulation_totals *totals;
    int mishap_odds;
    gc_time now;
    gc_job *job;
    gc_job_config config;
    gc_wire_operator model;
    task tasks[MOST_TASKS];
    void (*submit)(const task *self, const gc_message *message); /* Also gets what tasks send. */

    epoch epochs[MOST_EPOCHS];
    int verdicts_sent[MOST_EPOCHS][MOST_TASKS];
    unsigned out; /* A bit for each task whose loss or leave the driver has been given. */
    gc_wire_event events[2 * MOST_TASKS];
    int event_count;
    /* At most one task strays: it takes itself for the root of one broadcast. */
    const task *stray;
    uint64_t stray_epoch, stray_place;
    unsigned witnesses; /* A bit for each other task that has sent its signature of that call. */
    bool mismatch_told; /* A task's program has had the error. */
} simulation;

extern simulation run;

static inline int draw(int count)
{
    return (int)((nrand48(run.random) >> 8) % count);
}

static inline epoch *epoch_of(const task *self)
{
    return &run.epochs[self->world.members.change.epoch];
}

static inline int colour_of(gc_task_id id, uint64_t place)
{
    return (int)((id * (place + 1) + run.seed) % 4) - 1;
}

static inline int key_of(gc_task_id id, uint64_t place)
{
    static const int keys[] = {INT_MAX, 0, INT_MIN, 0, -1};
    return keys[(id * (place + run.seed) + place) % (sizeof keys / sizeof *keys)];
}

#endif
