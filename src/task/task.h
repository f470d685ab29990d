/*
 * A task, as the parts that it is made of. No subfolder sees it.
 *
 * Lock order. A thread that holds one of these may take only those further down:
 *
 *     a task's                  its list of groups                  task/task.h
 *     a queue's                 one group's started collectives     collective/queue.c
 *     the messenger's           messages and their transports       message/
 *     the session's             the connection, and all membership  membership/session_private.h
 *     a driver's, or standby's  everything in it                    driver/driver.c
 *
 * Under the registry's lock no other is taken, and under those of device/messages.c only each
 * other, in the order declared there. No request's callback runs under any of them.
 */
#ifndef GC_TASK_TASK_H
#define GC_TASK_TASK_H

#include "base/fork.h"
#include "task/membership/session.h"
#include "task/named/registry.h"

#include <pthread.h>
#include <sys/queue.h>

struct gc_task {
    unsigned generation;
    gc_task_config config;
    gc_driver *hosted_driver;
    gc_driver *standby; /* Under failover, the session's way to the driver. */
    gc_session *session;
    gc_messenger *messenger;
    gc_registry *registry;

    pthread_mutex_t lock;
    LIST_HEAD(, gc_group) groups;
};

/* Fails for NULL, and in a forked child. */
static inline gc_status gc_task_check(const gc_task *task)
{
    return task ? gc_check_generation(task->generation)
                : gc_fail(GC_ERR_INVALID, "the task is NULL");
}

#endif
