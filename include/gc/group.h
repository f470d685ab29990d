/* Groups and their membership. One thread at a time uses a group, except where noted. */
#ifndef GROUPCOMM_GROUP_H
#define GROUPCOMM_GROUP_H

#include <gc/task.h>

GC_BEGIN_DECLS

typedef struct gc_group gc_group;

typedef enum gc_topology {
    GC_TOPOLOGY_AUTO = 0, /**< The library picks an algorithm for each call. */
    GC_TOPOLOGY_FLAT = 1, /**< Every rank is a child of rank 0. */
    GC_TOPOLOGY_TREE = 2  /**< The parent of rank r is (r - 1) / fanout. */
} gc_topology;

typedef struct gc_group_spec {
    size_t struct_size;
    const char *name;
    const gc_task_id *members; /**< In rank order. NULL: every task, later joiners too. */
    int member_count;
    gc_topology topology;
    int fanout; /**< Of a tree; 2 by default. */
    GC_SKIP_PADDING;
} gc_group_spec;

/** How an epoch differs from the one before. The arrays live until the group's next update. */
typedef struct gc_group_change {
    size_t struct_size;
    uint64_t epoch; /**< 0 for a group's first. */
    const gc_task_id *left;
    const gc_task_id *joined; /**< They hold the last ranks. */
    int left_count;
    int joined_count;
    int source;    /**< The new rank of a most advanced survivor: take state from it. */
    uint64_t step; /**< What the source last gave gc_group_set_step(). */
} gc_group_change;

/**
 * Gets a group that the driver declared; "world" always exists. The task owns the handle, and
 * gives the same one each time. A task that joined a running job waits here until the members
 * call gc_group_update(); gc_group_last_change() then tells it what they were told. Thread-safe.
 *
 * @retval GC_ERR_NOT_FOUND  No such group, or this task is not listed in it.
 * @retval GC_ERR_MEMBERSHIP The members finished without admitting this task.
 */
GC_EXPORT gc_status gc_task_group(gc_task *task, const char *name, gc_group **group);

/**
 * Makes a group of the listed tasks. Each of them, and no other, calls this with the same @p spec;
 * none waits for the others. Thread-safe. The name is free again after gc_group_free().
 * Running out of memory here, or in gc_task_group() or gc_group_update(), is final for the task.
 *
 * @retval GC_ERR_MISMATCH Another task described the group differently.
 */
GC_EXPORT gc_status gc_task_create_group(gc_task *task, const gc_group_spec *spec,
                                         gc_group **group);

/**
 * A collective that makes one subgroup for each @p colour, keeping the ranks' order. A negative
 * colour gets NULL. It fails as any collective does, but on every surviving member or on none.
 * @p subgroup lasts until gc_group_free() or gc_task_leave(), even if @p group is freed.
 */
GC_EXPORT gc_status gc_group_split(gc_group *group, int colour, gc_group **subgroup);

/**
 * As gc_group_split(), but a subgroup's ranks ascend by @p key, and equal keys keep their order.
 * gc_group_split() is this call with a key of 0, so members may mix the two.
 */
GC_EXPORT gc_status gc_group_split_by_key(gc_group *group, int colour, int key,
                                          gc_group **subgroup);

/**
 * Leaves @p group as gc_task_leave() does, and frees it and its operators, whatever it returns.
 * NULL is ignored.
 *
 * @retval GC_ERR_MISMATCH As from gc_task_leave(), which will then return it too.
 */
GC_EXPORT gc_status gc_group_free(gc_group *group);

/** This task's rank in the current epoch, or -1 for NULL. */
GC_EXPORT int gc_group_rank(const gc_group *group);

/** The number of members in the current epoch, or -1 for NULL. */
GC_EXPORT int gc_group_size(const gc_group *group);

/** This task's place among the current epoch's members on its host, by rank; -1 for NULL. */
GC_EXPORT int gc_group_local_rank(const gc_group *group);

/** The number of members on this task's host in the current epoch, or -1 for NULL. */
GC_EXPORT int gc_group_local_size(const gc_group *group);

/** The host of @p rank, counted from 0 in the order of the hosts' lowest ranks; -1 for no rank. */
GC_EXPORT int gc_group_host(const gc_group *group, int rank);

/**
 * GC_OK, unless this task knows the group to be revoked: then the error that a collective would
 * return, with its cause in gc_last_error(). Thread-safe; it does not wait, and changes nothing.
 */
GC_EXPORT gc_status gc_group_status(const gc_group *group);

/**
 * Gives a descriptor that polls readable while gc_group_update() is due: the group is revoked, or a
 * task waits to join it. It is the group's, so do not read or close it. Thread-safe.
 *
 * @retval GC_ERR_SYSTEM No descriptor is left; the group goes on.
 */
GC_EXPORT gc_status gc_group_subscribe(gc_group *group, int *fd);

/** The task that holds @p rank, or -1 if there is none. */
GC_EXPORT gc_task_id gc_group_member(const gc_group *group, int rank);

/** The parent of @p rank in the group's tree (binomial for AUTO); -1 for rank 0 or no rank. */
GC_EXPORT int gc_group_parent(const gc_group *group, int rank);

/** Stores up to @p capacity children of @p rank, ascending, and returns how many it has. */
GC_EXPORT int gc_group_children(const gc_group *group, int rank, int *children, int capacity);

/**
 * Waits for every surviving member, then starts the next epoch: without the lost, with the tasks
 * that wait to join, and no longer revoked. A member still issuing collectives gets
 * GC_ERR_MEMBERSHIP, so one caller brings in the rest. @p change may be NULL. A mismatch that no
 * member's call has returned revokes the next epoch too.
 *
 * @retval GC_ERR_TIMEOUT A member did not arrive; the call may be repeated.
 * @retval GC_ERR_DRIVER  Final, as is GC_ERR_EVICTED.
 */
GC_EXPORT gc_status gc_group_update(gc_group *group, gc_group_change *change);

/** Describes the current epoch as gc_group_update() did. Fails only on a bad argument. */
GC_EXPORT gc_status gc_group_last_change(const gc_group *group, gc_group_change *change);

/**
 * Declares that this member holds the whole state of @p step. An update's source is the survivor
 * with the highest step and, among those, the most collectives completed. It sends nothing.
 */
GC_EXPORT void gc_group_set_step(gc_group *group, uint64_t step);

/** A collective that tells all members alike whether a task waits to join. */
GC_EXPORT gc_status gc_group_poll(gc_group *group, bool *waiting);

/**
 * Gives every survivor one @p verdict: true if each of them voted true. A member that calls
 * gc_group_update() instead votes false. It works on a revoked group, and a loss does not fail it.
 *
 * @retval GC_ERR_TIMEOUT A member did not arrive; the vote stands, and the call may be repeated.
 */
GC_EXPORT gc_status gc_group_agree(gc_group *group, bool vote, bool *verdict);

/**
 * Revokes the group on every member with GC_ERR_ABORTED, and ends this task's wait in
 * gc_group_update() or gc_group_agree(). @p reason may be NULL. Thread-safe.
 */
GC_EXPORT gc_status gc_group_abort(gc_group *group, const char *reason);

GC_END_DECLS

#endif
