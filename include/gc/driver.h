/* The driver: it declares groups, admits tasks and decides membership. */
#ifndef GROUPCOMM_DRIVER_H
#define GROUPCOMM_DRIVER_H

#include <gc/operator.h>

GC_BEGIN_DECLS

/* Every function but gc_driver_free() is thread-safe. Strings and arrays are copied. */
typedef struct gc_driver gc_driver;

typedef struct gc_driver_options {
    size_t struct_size;
    int size;                 /**< How many tasks start the job; 1 to 65,536. */
    int min_size;             /**< An elastic job starts once this many are in; size by default. */
    const char *listen;       /**< "host" or "host:port"; by default, any port of 127.0.0.1. */
    const char *token;        /**< The job's secret; by default, a random one. */
    double heartbeat_timeout; /**< Seconds of silence that evict a task (GC_HEARTBEAT_TIMEOUT). */
    bool elastic;             /**< Admits late tasks, and starts without those lost early. */
    GC_SKIP_PADDING;
    uint64_t failover; /**< Nonzero: tasks stand by to replace this driver (GC_FAILOVER). */
} gc_driver_options;

/** A task became GC_TASK_RUNNING, or stopped being so. */
typedef struct gc_driver_event {
    size_t struct_size;
    gc_task_id task;
    gc_task_state state;
    bool took_part; /**< It has entered a group, as opposed to waiting for one or being refused. */
    GC_SKIP_PADDING;
} gc_driver_event;

/**
 * Makes a driver, which the caller frees. It listens, but serves nobody before gc_driver_start().
 * It waits a minute, or GC_TIMEOUT if that is less, for a name in `listen` to lead to this host.
 *
 * @retval GC_ERR_SYSTEM The address cannot be bound.
 */
GC_EXPORT gc_status gc_driver_create(const gc_driver_options *options, gc_driver **driver);

/**
 * Declares a group, before gc_driver_start(). The name "world", with no member list, sets the
 * topology of the group that always exists. Fails with GC_ERR_INVALID on a bad or repeated spec.
 */
GC_EXPORT gc_status gc_driver_add_group(gc_driver *driver, const gc_group_spec *spec);

/** Declares an operator of @p group. Fails as gc_group_add_operator() does. */
GC_EXPORT gc_status gc_driver_add_operator(gc_driver *driver, const char *group,
                                           const gc_operator_spec *spec);

/** Serves tasks from a thread of its own. Fails if it has started already. */
GC_EXPORT gc_status gc_driver_start(gc_driver *driver);

/** What a task needs as GC_DRIVER; it lives as long as the driver. */
GC_EXPORT const char *gc_driver_address(const gc_driver *driver);

/** What a task needs as GC_TOKEN; it lives as long as the driver. */
GC_EXPORT const char *gc_driver_token(const gc_driver *driver);

/** Sets aside the lowest unused id, for a task to be started with it as GC_TASK_ID. */
GC_EXPORT gc_status gc_driver_reserve_task(gc_driver *driver, gc_task_id *task);

/** Says that a task's process has ended, so that nobody waits for one that never joined. */
GC_EXPORT void gc_driver_task_ended(gc_driver *driver, gc_task_id task);

/** What has become of @p task. */
GC_EXPORT gc_task_state gc_driver_task_state(gc_driver *driver, gc_task_id task);

/** Whether @p task has been in no group, and was refused by one that had no member left. */
GC_EXPORT bool gc_driver_task_came_too_late(gc_driver *driver, gc_task_id task);

/** Takes the oldest event, waiting up to @p wait seconds; GC_ERR_TIMEOUT if there is none. */
GC_EXPORT gc_status gc_driver_next_event(gc_driver *driver, double wait, gc_driver_event *event);

/** A descriptor, the driver's own, that polls readable while there is an event to take. */
GC_EXPORT int gc_driver_event_fd(const gc_driver *driver);

/**
 * Waits up to @p wait seconds (INFINITY is allowed) for the job to be over: it started or cannot,
 * and no task is running. Returns GC_ERR_TIMEOUT if it is not.
 *
 * @retval GC_ERR_MISMATCH It is over, and a task heard of a mismatch only as it left a group.
 * @retval GC_ERR_DRIVER   The driver ran out of a resource, and ended the job. With failover: it
 * has stopped, for that or for want of a majority, and the job may go on.
 * @retval GC_ERR_EVICTED  With failover: it has stopped, and knows that a successor has its tasks.
 */
GC_EXPORT gc_status gc_driver_wait(gc_driver *driver, double wait);

/**
 * Stops and frees the driver. Tasks still running get GC_ERR_DRIVER, or with failover go on under
 * a successor. NULL is ignored.
 */
GC_EXPORT void gc_driver_free(gc_driver *driver);

GC_END_DECLS

#endif
