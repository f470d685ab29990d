/* What the finding of cuts and the choice of victims have in common. */
#ifndef GC_DRIVER_CUTS_PRIVATE_H
#define GC_DRIVER_CUTS_PRIVATE_H

#include "driver/state.h"

/* A task, to be put in order. */
typedef struct weighted_task {
    int weight;
    gc_task_id task;
    uint32_t group;
} weighted_task;

/* NULL if there is none. */
gc_job_path *gc_cuts_find_path(const gc_job *job, gc_task_id from, gc_task_id to);

/* Evicts the tasks that mend the cuts, if enough is known of those. */
gc_status gc_eviction_consider(gc_job *job, gc_time now);

/* Of the heartbeat timeout. */
static inline gc_time sixteenths(const gc_job *job, int count)
{
    return job->config.heartbeat_timeout / 16 * count;
}

static inline bool is_running(const gc_job *job, gc_task_id task)
{
    return gc_job_task_state(job, task) == GC_TASK_RUNNING;
}

static inline bool ends_are_running(const gc_job *job, const gc_job_path *path)
{
    return is_running(job, path->from) && is_running(job, path->to);
}

static inline bool is_failing(const gc_job *job, const gc_job_path *path)
{
    return path && path->needed && path->failures && ends_are_running(job, path);
}

static inline int compare_weights(const void *left, const void *right)
{
    const weighted_task *first = left, *second = right;
    return first->weight != second->weight ? first->weight - second->weight
                                           : first->task - second->task;
}

/* One for each task, by id. */
static inline weighted_task *list_tasks(const gc_job *job)
{
    weighted_task *tasks = calloc(job->tasks.count, sizeof *tasks);
    for (int id = 0; tasks && id < job->tasks.count; id++)
        tasks[id].task = id;
    return tasks;
}

static inline const char *describe_failure(gc_check_outcome outcome)
{
    static const char *const words[] = {[GC_CHECK_SILENT] = "no answer",
                                        [GC_CHECK_REFUSED] = "connections are refused",
                                        [GC_CHECK_NO_ROUTE] = "no route"};
    return words[outcome];
}

#endif
