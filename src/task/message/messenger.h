/* A task's point-to-point traffic, which outlives epochs. Thread-safe. */
#ifndef GC_TASK_MESSENGER_H
#define GC_TASK_MESSENGER_H

#include "task/task.h"

typedef struct gc_messenger gc_messenger;

/* Its threads and pipes are made on first use. */
gc_status gc_messenger_create(gc_task *task, gc_messenger **out);
/* Ends what is still pending. NULL is ignored. */
void gc_messenger_free(gc_messenger *messenger);

/* Starts a GC_SEND or GC_RECEIVE, as gc_start() does. */
gc_status gc_messenger_start(gc_group *group, const gc_collective *collective,
                             gc_request **request);

/* Waits until every message sent would survive this task's end. */
gc_status gc_messenger_flush(gc_messenger *messenger);

/* Ends a freed group's receives and drops its messages; with `for_good`, later ones too. */
void gc_messenger_forget(gc_messenger *messenger, uint32_t group, bool for_good);

/* For the session's thread, without the task's lock. A failure is the task's. */
gc_status gc_messenger_receive(gc_messenger *messenger, const gc_message *message);
/* Takes over both descriptors of a pipe that came to the door. */
gc_status gc_messenger_accept(gc_messenger *messenger, gc_task_id sender, int memory, int socket);
void gc_messenger_fail(gc_messenger *messenger, const gc_failure *failure);

#endif
