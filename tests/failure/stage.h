/*
 * A job whose driver and tasks are processes that a test can kill, freeze and start late. The test
 * itself keeps to one thread, so that it can fork at any time. GC_TRANSPORT picks the transport.
 */
#ifndef GC_TESTS_FAILURE_STAGE_H
#define GC_TESTS_FAILURE_STAGE_H

#include "support/check.h"

#include <gc/driver.h>
#include <gc/groupcomm.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/types.h>
#include <time.h>

#define STAGE_TOKEN "the test's own token"
#define STAGE_HEARTBEAT 0.4

enum {
    STAGE_TASKS = 8,
    STAGE_CUES = 4
};

typedef void stage_body(gc_task *task, gc_group *world);

typedef struct stage_plan {
    int size, min_size;
    bool elastic, failover;
    double timeout;           /* 30 s by default. */
    double heartbeat_timeout; /* 60 s by default. */
    const char *listen;
    const char *hosts; /* A letter for each first task's host, such as "aabb"; NULL for one. */
    /* These run in the driver's process, and may be NULL. */
    void (*declare)(gc_driver *driver);
    void (*started)(gc_driver *driver); /* Before any task can connect. */
    void (*watch)(gc_driver *driver);
} stage_plan;

/* What all the processes share. */
typedef struct stage_board {
    stage_plan plan;
    char address[300];
    _Atomic pid_t driver, tasks[STAGE_TASKS];
    atomic_int cues[STAGE_CUES];
    atomic_int driver_listens, meetings;
    /* The tasks that no stall gets evicted, and -1s. At first, all that the job starts with,
     * but none under failover, where a driver that is cut off must notice it. */
    _Atomic gc_task_id spared[STAGE_TASKS];
} stage_board;

extern stage_board *stage;

/* For cmocka: loads libfabric once, for all the processes to inherit. */
int stage_setup(void **state);
bool stage_uses_fabric(void);

/* Clears the board, and starts no driver. */
void stage_clear(stage_plan plan);
/* Clears the board, and starts the driver. */
void stage_open(stage_plan plan);
/* Waits for the tasks not yet reaped, and then the driver; all must succeed. */
void stage_close(void);
/* Opens, casts every task as `body`, and closes. */
void stage_play(stage_plan plan, stage_body *body);

/* Forks a process that dies with the test, and that a failed check ends. */
pid_t stage_fork(void);
/* Runs `run` in a process, as task `id`. */
void stage_spawn(int id, void (*run)(int id));
/* Runs `body` in a process, between a join and a leave that must both succeed. */
void stage_cast(int id, stage_body *body);
void stage_cast_all(stage_body *body);
/* For an `id` outside the first tasks, the driver picks. */
gc_task_options stage_options(int id);
gc_status stage_join(int id, gc_task **task);

/* Waits for a process that must succeed. */
void stage_reap(_Atomic pid_t *process);
/* These return once the signal has taken effect. */
void stage_kill(_Atomic pid_t *process);
void stage_freeze(pid_t process);
/* Waits for a process to stop itself. */
void stage_await_freeze(pid_t process);

/* Lets the driver evict `spared[id]`. */
void stage_forsake(int id);

/* A barrier of the first tasks that no revocation can break. */
void stage_meet(void);
/* Returns once the driver has all that `task` has sent, and `task` all that the driver had sent. */
void stage_catch_up(gc_task *task);

void cue_give(int cue);
/* Waits until the cue has been given `count` times. */
void cue_await(int cue, int count);
void pause_for(double seconds);
double seconds_on(clockid_t clock);
/* Of this process if `process` is 0. */
int count_descriptors(pid_t process);
/* Waits until this process has that many: its door closes some in the background. */
void await_descriptors(int count);
/* This process's mappings of the library's shared memory. */
int count_segments(void);

#endif
