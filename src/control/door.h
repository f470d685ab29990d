/* A task's door: the Unix socket at which tasks of its host hand it shared memory.
 * Memory is only ever brought to a door, so there is nothing for a stranger to ask for. */
#ifndef GC_CONTROL_DOOR_H
#define GC_CONTROL_DOOR_H

#include "base/array.h"
#include "control/auth.h"

/* Says what a piece of shared memory is for. */
typedef struct gc_grant {
    uint64_t epoch;
    uint32_t group; /* GC_NO_GROUP for messages. */
    gc_task_id sender;
    uint64_t is_heap; /* The sender's mapped buffers, and not the epoch's segment. */
} gc_grant;

enum {
    GC_DOOR_CALLERS = 32
};

typedef struct gc_door {
    int poller; /* Readable when gc_door_take() may have something. */
    int listener;
    int callers[GC_DOOR_CALLERS]; /* Connected, with no grant yet; -1 where free. */
    int next_caller;
    gc_key key;
} gc_door;

/* The door's name follows from the job's key and the task's id. */
gc_status gc_door_open(gc_door *door, const gc_key *job_key, gc_task_id task);

/* Accepts a zeroed door whose `poller` is -1. */
void gc_door_close(gc_door *door);

/* Takes one grant, or sets `memory` to -1 if there is none. The caller owns the descriptor. */
gc_status gc_door_take(gc_door *door, gc_grant *grant, int *memory);

/*
 * Leaves `memory` at the door of `task`, without waiting for it to be taken. GC_ERR_TRANSPORT means
 * that nobody of this job is there, and GC_ERR_TIMEOUT that the door is busy: try again.
 */
gc_status gc_door_send(const gc_key *job_key, gc_task_id task, const gc_grant *grant, int memory);

#endif
