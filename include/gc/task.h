/* A task: one participant in a job. */
#ifndef GROUPCOMM_TASK_H
#define GROUPCOMM_TASK_H

#include <gc/status.h>

GC_BEGIN_DECLS

typedef struct gc_task gc_task;

/** A task's number, for life. A job's first tasks are 0 to size - 1; none is used twice. */
typedef int gc_task_id;

typedef enum gc_task_state {
    GC_TASK_UNKNOWN = 0,  /**< No such task. */
    GC_TASK_EXPECTED = 1, /**< It has an id, and has not joined yet. */
    GC_TASK_RUNNING = 2,
    GC_TASK_LEFT = 3,   /**< It called gc_task_leave(). */
    GC_TASK_DEAD = 4,   /**< It ended without leaving. */
    GC_TASK_EVICTED = 5 /**< It was frozen or cut off. */
} gc_task_state;

/**
 * A field left zero is taken from the setting named beside it, or else from a launcher such as
 * mpirun or srun (docs/clusters.md). Strings are copied.
 */
typedef struct gc_task_options {
    size_t struct_size;
    const char *driver;    /**< "host:port", or several with commas (GC_DRIVER). */
    const char *token;     /**< The job's secret (GC_TOKEN). */
    int rank;              /**< This task's id; read only if size is set (GC_TASK_ID). */
    int size;              /**< How many tasks start the job (GC_SIZE). */
    double timeout;        /**< Seconds that one wait may last (GC_TIMEOUT). */
    const char *transport; /**< "auto" or "fabric" (GC_TRANSPORT). */
    const char *host;      /**< Tasks that differ in this count as on different hosts (GC_HOST). */
    bool host_driver;      /**< Task 0 runs the driver, at that address (GC_HOST_DRIVER). */
    GC_SKIP_PADDING;
    uint64_t failover; /**< Nonzero: the job must survive the loss of its driver (GC_FAILOVER). */
} gc_task_options;

/** A task became GC_TASK_RUNNING, or stopped being so. */
typedef struct gc_task_event {
    size_t struct_size;
    gc_task_id task;
    gc_task_state state;
} gc_task_event;

/**
 * Joins the job and waits for it to start. @p options may be NULL. With no driver named and no
 * launcher, the job is this task alone. Thread-safe: a process may hold several tasks.
 * gc_task_leave() frees the task.
 *
 * @retval GC_ERR_DRIVER     The driver cannot be reached, or refused this task.
 * @retval GC_ERR_TIMEOUT    Other tasks did not arrive; the error names them.
 * @retval GC_ERR_MEMBERSHIP A task ended or failed before a job that is not elastic could start.
 */
GC_EXPORT gc_status gc_task_join(const gc_task_options *options, gc_task **task);

/**
 * Finishes started collectives, delivers sent messages, and frees @p task with its groups and
 * operators, whatever it returns. Collectives that this task took part in complete on the others;
 * later ones fail there. No other thread may be using the task. NULL is ignored.
 *
 * @retval GC_ERR_MISMATCH Members made different calls, and none of this task's has said so. A task
 *                         that leaves before the others have made theirs may not learn of it.
 */
GC_EXPORT gc_status gc_task_leave(gc_task *task);

/** This task's id, or -1 for NULL. Thread-safe. */
GC_EXPORT gc_task_id gc_task_self(const gc_task *task);

/** The seconds that one wait of this task may last: INFINITY for ever, 0 for NULL. Thread-safe. */
GC_EXPORT double gc_task_timeout(const gc_task *task);

/** Asks the driver what has become of task @p peer. Thread-safe; fails if the driver is lost. */
GC_EXPORT gc_status gc_task_peer_state(gc_task *task, gc_task_id peer, gc_task_state *state);

typedef struct gc_network_info {
    size_t struct_size;
    char provider[64];  /**< libfabric's, such as "tcp" or "verbs". */
    char interface[64]; /**< A network interface, or an RDMA device. */
    char address[72];   /**< Numeric; empty if the provider's addresses are not those of IP. */
} gc_network_info;

/**
 * Says how this task's data now reaches other hosts. A task that joins may change that. It loads
 * libfabric, and fails as opening an endpoint would. Thread-safe.
 */
GC_EXPORT gc_status gc_task_network(gc_task *task, gc_network_info *info);

/**
 * Subscribes to the job's membership events: every change after this call has returned reaches
 * gc_task_next_event(), in the driver's order. Thread-safe; a second call changes nothing.
 *
 * @p fd, unless NULL, gets a descriptor, the task's own, that polls readable while
 * gc_task_next_event() would not wait. Fails if the driver is lost.
 */
GC_EXPORT gc_status gc_task_subscribe(gc_task *task, int *fd);

/**
 * Takes the oldest event, waiting up to @p wait seconds (0 and INFINITY are allowed). Thread-safe;
 * each event is taken once.
 *
 * @retval GC_ERR_TIMEOUT None came.
 * @retval GC_ERR_INVALID The task has not subscribed.
 * @retval GC_ERR_DRIVER  No more will come, as with any other failure that is final for the task.
 */
GC_EXPORT gc_status gc_task_next_event(gc_task *task, double wait, gc_task_event *event);

/**
 * Looks in the environment for misspelt settings, which gc_task_join() only logs. Thread-safe.
 *
 * @retval GC_ERR_INVALID There seem to be some; the error suggests the right names.
 */
GC_EXPORT gc_status gc_check_settings(void);

GC_END_DECLS

#endif
