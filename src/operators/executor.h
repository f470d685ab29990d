/*
 * Runs any algorithm's schedules over any transports, without blocking. A call is cut into parts, a
 * few of them under way at once: that pipelines it, and bounds its memory whatever its size.
 */
#ifndef GC_OPERATORS_EXECUTOR_H
#define GC_OPERATORS_EXECUTOR_H

#include "operators/schedule.h"
#include "operators/select.h"

typedef struct gc_lane {
    gc_schedule schedule;
    int next_step;
    int first_unsent;
    bool busy;
} gc_lane;

/* A zeroed one is ready, and keeps its memory from call to call. */
typedef struct gc_executor {
    const gc_call *call;
    gc_transport *const *routes; /* By rank. */
    gc_build_fn *build;
    size_t part_size;
    size_t parts, parts_begun, parts_ended;
    gc_lane lanes[GC_EXECUTOR_LANES];
    const gc_transfer *awaited; /* What holds up the oldest part. */
} gc_executor;

/* Borrows `call` and `routes` until it is done. */
void gc_executor_begin(gc_executor *executor, const gc_call *call, gc_transport *const *routes);

/* Likewise for a single part that `build` describes. */
void gc_executor_begin_custom(gc_executor *executor, const gc_call *call,
                              gc_transport *const *routes, gc_build_fn *build);

/* Takes every step that is ready. After a failure, close the transports before anything else. */
gc_status gc_executor_advance(gc_executor *executor);

static inline bool gc_executor_is_done(const gc_executor *executor)
{
    return executor->parts_ended == executor->parts;
}

void gc_executor_release(gc_executor *executor);

#endif
