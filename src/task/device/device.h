/* A group's collectives and messages on device memory. Nothing is loaded before the first. */
#ifndef GC_TASK_DEVICE_H
#define GC_TASK_DEVICE_H

#include "task/collective/queue.h"
#include "task/message/messenger.h"

typedef struct gc_device_group gc_device_group;

/* It borrows both. */
gc_status gc_device_group_create(gc_queue *queue, gc_messenger *messenger, gc_device_group **out);
/* The epoch, and the messenger's requests for the group, must have ended. NULL is ignored. */
void gc_device_group_free(gc_device_group *group);

/* gc_queue_add() and gc_messenger_start() for device memory. */
gc_status gc_device_start_collective(gc_device_group *group, gc_plan *plan,
                                     const gc_collective *collective, gc_request **request);
gc_status gc_device_start_message(gc_device_group *group, const gc_collective *given,
                                  gc_request **request);

/* Waits until the messenger has every send. Receives that it does not have by then fail. */
void gc_device_close_messages(gc_device_group *group);

#endif
