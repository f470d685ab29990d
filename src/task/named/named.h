/* The named operators that a task has fetched for one group: a list, which is NULL while empty. */
#ifndef GC_TASK_NAMED_H
#define GC_TASK_NAMED_H

#include "task/collective/queue.h"
#include "task/named/registry.h"

/* Finds the operator in `list`, or else fetches it and adds it. It borrows `queue`. */
gc_status gc_operators_get(gc_operator **list, gc_queue *queue, gc_registry *registry,
                           const gc_name name, gc_role role, gc_operator **out);
/* Replaces the roots that the epoch just adopted has lost. */
void gc_operators_begin_epoch(gc_operator *list);
void gc_operators_free(gc_operator *list);

#endif
