/*
 * Small values and barriers that travel through the driver. The check cannot use the network that
 * it checks: a host that reaches nobody else must still give its name and its results.
 */
#ifndef GC_BENCH_NOTES_H
#define GC_BENCH_NOTES_H

#include <gc/group.h>

/* Seconds to wait for a task that lives. No step of the check takes nearly as long. */
#define PATIENCE 600.0

/* It does not wait for the receiver, and a lost one is no error. A pair's notes keep their order.
 */
gc_status note_send(gc_task *task, gc_task_id receiver, const void *note, size_t size);

/* GC_ERR_MEMBERSHIP means that the sender was lost first. */
gc_status note_receive(gc_task *task, gc_task_id sender, double patience, void *note, size_t size);

/* gc_group_agree(), whatever GC_TIMEOUT is. `verdict` may be NULL. */
gc_status agree_within(gc_group *group, double patience, bool vote, bool *verdict);

/* A group of two different tasks, in this order. Both make it. */
gc_status create_pair(gc_task *task, const char *purpose, gc_task_id first, gc_task_id second,
                      gc_group **pair);

#endif
