/* A task's handle on a group, as the parts that it is made of. No subfolder sees it. */
#ifndef GC_TASK_GROUP_H
#define GC_TASK_GROUP_H

#include "task/device/device.h"
#include "task/named/named.h"
#include "task/task.h"

struct gc_group {
    unsigned generation;
    gc_task *task;
    uint32_t id;
    bool declared; /* By the driver, so that a task that has freed it may enter it again. */

    /* Each borrows those before it. */
    gc_membership *membership;
    const gc_members *members;
    gc_sequence *sequence;
    gc_queue *queue;
    gc_device_group *device;
    gc_operator *operators;

    uint64_t step;

    atomic_int holders; /* Of this struct alone: the task, and each prepared operation. */
    bool destroyed;     /* Its parts are gone. */

    /* Under the task's lock. */
    LIST_ENTRY(gc_group) link;
    int entering; /* Threads that wait for the first epoch. */
    bool entered;
};

/* Fails for NULL, and in a forked child. */
static inline gc_status gc_group_check(const gc_group *group)
{
    if (!group)
        return gc_fail(GC_ERR_INVALID, "the group is NULL");
    return group->generation == gc_fork_generation ? GC_OK : gc_check_generation(group->generation);
}

/* The steps of leaving. First the started collectives end, and the messenger gets every send. */
void gc_group_quiesce(gc_group *group);
void gc_group_begin_leave(gc_group *group);
/* The group must be off its task's list. */
void gc_group_destroy(gc_group *group);

/* Between these, `destroyed` can be read even after gc_group_destroy(). Both are thread-safe. */
gc_group *gc_group_hold(gc_group *group);
void gc_group_release(gc_group *group);

#endif
