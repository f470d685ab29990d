/* Operations that are described once, and then run or started any number of times. */
#ifndef GROUPCOMM_PREPARED_H
#define GROUPCOMM_PREPARED_H

#include <gc/collective.h>

GC_BEGIN_DECLS

/*
 * Each run or start is one ordinary call: it reads the buffers as they are then, takes its turn
 * among the group's collectives, and matches any form of the same call on other ranks. One thread
 * at a time issues a group's collectives, prepared or not; any thread may issue a message.
 *
 * A prepared collective stays good across gc_group_update(), unless its description was tied to the
 * members of the time. A run or start fails with GC_ERR_INVALID, and so revokes the group, if
 * - a buffer has a block for each rank, on any rank, and the group now has another size;
 * - this rank gave unequal counts, and any rank is now held by another task;
 * - it is in place by the address of a block that is no longer this rank's; or
 * - the task that was the root has another rank, or is gone.
 */
typedef struct gc_prepared gc_prepared;

/**
 * Checks @p collective, which may be any that gc_start() takes, and keeps a copy with its counts,
 * offsets and type_name. All else that it points to is borrowed by each run or start, and must be
 * valid then. Device memory and a message's peer are checked only then, too.
 *
 * It is local: other ranks need not call it, and a failure does not revoke the group. It reads the
 * members, so it must not run beside gc_group_update(). The caller frees @p prepared.
 *
 * @retval GC_ERR_INVALID As from gc_start().
 */
GC_EXPORT gc_status gc_prepare(gc_group *group, const gc_collective *collective,
                               gc_prepared **prepared);

/**
 * As gc_run(), also in how it fails. A collective on host memory without an on_done is not checked
 * or planned again within an epoch.
 */
GC_EXPORT gc_status gc_prepared_run(gc_prepared *prepared);

/**
 * As gc_start(), also in how it fails. Several starts may be outstanding: they share the buffers,
 * and collectives use them one after the other. @p request does not depend on @p prepared.
 */
GC_EXPORT gc_status gc_prepared_start(gc_prepared *prepared, gc_request **request);

/**
 * Frees @p prepared, on any thread, once no call is using it. What it has started goes on. It may
 * outlive its group and task; a run or start then fails with GC_ERR_INVALID. NULL is ignored.
 */
GC_EXPORT void gc_prepared_free(gc_prepared *prepared);

GC_END_DECLS

#endif
