/* Membership as a state machine: messages and time go in, messages and events come out.
 * It does no I/O and reads no clock, so tests drive it through any schedule. */
#ifndef GC_DRIVER_JOB_H
#define GC_DRIVER_JOB_H

#include "base/clock.h"
#include "control/protocol.h"
#include "driver/archive.h"

typedef struct gc_job gc_job;

typedef struct gc_job_config {
    int size, min_size;
    bool elastic;
    /* Neither may call back into the job. */
    void (*send)(void *context, gc_task_id task, const gc_message *message);
    void (*event)(void *context, gc_task_id task, gc_task_state state);
    void *context;
    gc_time heartbeat_timeout; /* Also how long a cut between tasks must last. */
    bool starts_whole;         /* Though elastic, it starts with all its tasks or not at all. */
} gc_job_config;

/* After GC_ERR_NOMEM from a call that handles a task, the job can only be freed. */
gc_status gc_job_create(const gc_job_config *config, gc_job **out);
void gc_job_free(gc_job *job);
/* Saves `*place`, or loads a new one that has the callbacks of `config`. It may be left to free. */
void gc_job_archive(gc_archive *archive, gc_job **place, const gc_job_config *config);

gc_status gc_job_add_group(gc_job *job, const gc_wire_group *spec, const gc_task_id *members,
                           int member_count);
gc_status gc_job_add_operator(gc_job *job, const char *name, const gc_wire_operator *spec);

gc_status gc_job_reserve(gc_job *job, gc_task_id *task);

/* Keeps up to `count` of the first ids for a launcher's tasks, as gc_booking_create() describes. */
gc_status gc_job_book(gc_job *job, int count, int *number);
/* Returns the GC_MSG_BOOKED of a booking just made. `ids`, with room for its count, is the body. */
gc_message gc_job_describe_booking(const gc_job *job, int number, gc_task_id *ids);
/* Frees its ids that no task has taken. */
void gc_job_cancel_booking(gc_job *job, int number);
/* Returns `id` if it is one of the first and has not been taken, booked or not; otherwise -1. */
gc_task_id gc_job_prefer(const gc_job *job, uint64_t id);

/*
 * A launcher starts a lost task again under its old `id`, which this replaces with a new one.
 * GC_ERR_TIMEOUT if that task is not known to be lost, which it may soon be.
 */
gc_status gc_job_replace(gc_job *job, gc_task_id *id);

/* Gives an id to a task that has proved the token. `id` is the one that it wants, or -1. */
gc_status gc_job_admit(gc_job *job, const gc_placement *placement, int expected_size,
                       gc_task_id *id);

/* Handles a parsed message of an admitted task. GC_ERR_FORMAT means that it broke the protocol. */
gc_status gc_job_receive(gc_job *job, gc_task_id task, const gc_message *message, gc_time now);

/* The task is GC_TASK_DEAD or GC_TASK_EVICTED, unless it had ended already. */
gc_status gc_job_lose(gc_job *job, gc_task_id task, gc_task_state state);

/* Its process has ended. If it is connected, the connection will tell how. */
gc_status gc_job_process_ended(gc_job *job, gc_task_id task);

/* A connection was rejected, for this thread's last error. A start that needs it now fails. */
void gc_job_cannot_accept(gc_job *job);

/* Runs the timers, and returns when they next need it. */
gc_time gc_job_tick(gc_job *job, gc_time now);
bool gc_job_has_timers(const gc_job *job);

/* How many tasks it starts with, or has now if that is more. */
int gc_job_size(const gc_job *job);
gc_task_state gc_job_task_state(const gc_job *job, gc_task_id task);
/* Whether a known task has been told of an epoch. The event callback may call this one. */
bool gc_job_task_took_part(const gc_job *job, gc_task_id task);
bool gc_job_task_came_too_late(const gc_job *job, gc_task_id task);
bool gc_job_is_over(const gc_job *job);
/* GC_ERR_MISMATCH if a task heard of one only as it left a group, too late to recover. */
gc_status gc_job_outcome(const gc_job *job);

#endif
