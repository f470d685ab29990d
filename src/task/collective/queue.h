/*
 * A group's started collectives, which its progress thread runs in order, unless a thread that
 * waits gets there first. While the queue is empty, the issuing thread may use the sequence itself.
 */
#ifndef GC_TASK_QUEUE_H
#define GC_TASK_QUEUE_H

#include "task/collective/sequence.h"

typedef struct gc_queue gc_queue;

/* It borrows `sequence`. The thread starts with the first collective. */
gc_status gc_queue_create(gc_sequence *sequence, gc_queue **out);
/* It must be empty. NULL is ignored. */
void gc_queue_free(gc_queue *queue);
gc_sequence *gc_queue_sequence(const gc_queue *queue);

/* Takes over the plan's tables. `request` is NULL if nobody will wait. */
gc_status gc_queue_add(gc_queue *queue, const gc_plan *plan, const gc_collective *collective,
                       gc_request **request);
/* Like gc_sequence_reject(), but after the collectives already started. */
gc_status gc_queue_reject(gc_queue *queue, gc_status status);
/* Returns once the queue is empty. It takes no lock if it is so already. */
void gc_queue_drain(gc_queue *queue);
bool gc_queue_is_empty(const gc_queue *queue);
/* Whether this thread is running one of the collectives, and so is in a callback. */
bool gc_queue_runs_here(gc_queue *queue);

#endif
