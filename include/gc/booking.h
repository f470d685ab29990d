/* For launchers: ids of a job whose driver runs elsewhere, known before the tasks start. */
#ifndef GROUPCOMM_BOOKING_H
#define GROUPCOMM_BOOKING_H

#include <gc/task.h>

GC_BEGIN_DECLS

typedef struct gc_booking gc_booking;

typedef struct gc_booking_info {
    size_t struct_size;
    int count;   /**< How many ids it has. Only an elastic job gives fewer than were asked for. */
    int number;  /**< 0 if it has id 0; otherwise the lowest from 1 that no booked id has. */
    int size;    /**< How many tasks start the job. */
    int running; /**< How many are in it now. */
} gc_booking_info;

/**
 * Books the lowest free ids of the job's first tasks, @p count at most, and puts them in @p tasks.
 * A task takes one by GC_PREFERRED_ID; the driver gives them to no other. Id 0 is not booked once
 * the job has started. @p driver and @p token are as in gc_task_options, and @p info may be NULL.
 * Thread-safe; it waits for the driver as gc_task_join() does.
 *
 * @retval GC_ERR_DRIVER     The driver cannot be reached, or the job is not elastic and lacks room.
 * @retval GC_ERR_MEMBERSHIP The job has failed to start.
 */
GC_EXPORT gc_status gc_booking_create(const char *driver, const char *token, int count,
                                      gc_task_id *tasks, gc_booking_info *info,
                                      gc_booking **booking);

/**
 * Gives back the ids that no task has taken, as the end of this process does too. After a failover
 * they stay booked. NULL is ignored.
 */
GC_EXPORT void gc_booking_free(gc_booking *booking);

GC_END_DECLS

#endif
