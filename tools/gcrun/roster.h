/* What has become of each task, and what that means for the job. It does no I/O. */
#ifndef GCRUN_ROSTER_H
#define GCRUN_ROSTER_H

#include "options.h"

#include <gc/task.h>
#include <sys/types.h>

enum {
    ROSTER_TEXT_BYTES = 512
};

typedef enum fate {
    FATE_RUNNING,
    FATE_FINISHED, /* It exited with 0. */
    FATE_FAILED,   /* It left the job in good order, then exited with something else. */
    FATE_LOST,     /* It ended in any other way. */
    FATE_DISMISSED /* gcrun ended it, or the job was over before it took part. */
} fate;

typedef struct task_record {
    gc_task_id id; /* -1 under --join, where only the driver knows. */
    int serial;    /* Counts the tasks started here, from 0; -1 for one started elsewhere. */
    int slot;      /* A replacement inherits it. */
    pid_t pid;     /* 0 once reaped. */
    gc_task_state state;
    fate fate;
    int wait_status;
    long ended;     /* Orders the tasks by when they dropped out; 0 before. */
    bool founder;   /* The job waited for it to start. */
    bool took_part; /* It was in a group; known once it is out of the job. */
    bool too_late;  /* The driver turned it away, and it ended without ever taking part. */
    bool replaced;
    bool was_last; /* When it was replaced, no other task was in the job, but a worker's servers. */
} task_record;

typedef struct roster {
    const options *given;
    task_record *tasks; /* Those started here. A record moves when another is added. */
    int count;
    int alive; /* Processes not reaped yet. */
    int joined;
    bool someone_left;
    bool driver_ended;
    long clock;
    long first_finish;
    int restarts_used;
    struct {
        int joined;
        int running;
        int left;
        task_record first_lost;
    } elsewhere;
} roster;

/* Returns NULL if memory is out. */
task_record *roster_add(roster *self, gc_task_id id, int slot, pid_t pid);

/* Takes the driver's event. Returns the task's record if it was started here. */
task_record *roster_note_state(roster *self, gc_task_id id, gc_task_state state);

/* No more events will come, so from now on only the tasks started here count, as under --join. */
void roster_note_driver_end(roster *self);

/* Takes a process's end. Returns NULL if it was no task. */
task_record *roster_note_exit(roster *self, pid_t pid, int wait_status);

/* Spends a restart on `task`, if it is lost and the job can use another. */
bool roster_take_restart(roster *self, task_record *task);

/* Every task that joined is out again, and one of them finished. */
bool roster_members_finished(const roster *self);

/* The job cannot go on. */
bool roster_is_doomed(const roster *self);

/* Says how a task ended, as "task 3 exited with status 1", in ROSTER_TEXT_BYTES. */
void roster_describe(const task_record *task, char *text);

/* Returns the job's exit status, and explains a failure in ROSTER_TEXT_BYTES. */
int roster_verdict(const roster *self, char *text);

#endif
