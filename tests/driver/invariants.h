/* What must hold in any schedule, and the notes that checking it takes. */
#ifndef GC_TESTS_DRIVER_INVARIANTS_H
#define GC_TESTS_DRIVER_INVARIANTS_H

#include "driver/run.h"

/* A message's way: from the driver to a task, and from a task to the driver. */
void note_sent_down(task *to, const gc_message *message);
void check_received(task *self, const gc_message *message);
void note_sent_up(const task *self, const gc_message *message);
void note_delivered_up(task *from, const gc_message *message);
void note_driver_event(void *context, gc_task_id id, gc_task_state state);

/* What a program does, and what it is told. */
void note_stop(const task *self);
void note_update(const task *self);
void check_epoch(task *self);
void check_root(task *self, const gc_wire_operator *fetched);
void check_verdict_taken(const task *self, bool verdict);
void check_split(const task *self, bool made);
void check_subgroup(const task *self);
void check_leave(task *self, gc_status status);
void check_event(task *self, gc_wire_event event);

/* When no message is in flight, and when every task has ended. */
void check_quiescent(const task *self);
void check_outcome(void);

#endif
