#include "operators/executor.h"

#include "base/error.h"
#include "reduce/float_mode.h"
#include "transport/shm/copy.h"

void gc_executor_begin_custom(gc_executor *executor, const gc_call *call,
                              gc_transport *const *routes, gc_build_fn *build)
{
    executor->call = call;
    executor->routes = routes;
    executor->build = build;
    executor->part_size = SIZE_MAX;
    executor->parts = 1;
    executor->parts_begun = executor->parts_ended = 0;
}

void gc_executor_begin(gc_executor *executor, const gc_call *call, gc_transport *const *routes)
{
    gc_executor_begin_custom(executor, call, routes,
                             gc_implementation_of(call->kind, call->algorithm)->build);
    executor->part_size = gc_part_size_select(call);
    if (gc_call_bytes(call) > executor->part_size)
        executor->parts = (gc_call_bytes(call) - 1) / executor->part_size + 1;
}

static void post(const gc_executor *executor, gc_transfer *transfer)
{
    gc_transport *route = executor->routes[transfer->peer];
    route->ops->post(route, transfer);
}

static gc_status begin_part(gc_executor *executor)
{
    gc_lane *lane = &executor->lanes[executor->parts_begun % GC_EXECUTOR_LANES];
    gc_schedule *schedule = &lane->schedule;
    gc_span part = {executor->parts_begun++ * executor->part_size, executor->part_size};
    gc_schedule_reset(schedule, executor->call, part);
    executor->build(schedule);
    if (schedule->out_of_memory)
        return gc_fail(GC_ERR_NOMEM, "out of memory for %zu bytes of scratch",
                       schedule->scratch_used);
    lane->next_step = lane->first_unsent = 0;
    lane->busy = true;
    /* With all receives posted, no message of an open part can block those behind it. */
    for (int i = 0; i < schedule->steps.count; i++) {
        gc_step *step = &schedule->steps.items[i];
        if (step->kind == GC_STEP_TRANSFER && !step->transfer.sending)
            post(executor, &step->transfer);
    }
    return GC_OK;
}

static const gc_transfer *first_unsent(gc_lane *lane)
{
    for (; lane->first_unsent < lane->next_step; lane->first_unsent++) {
        const gc_step *step = &lane->schedule.steps.items[lane->first_unsent];
        if (step->kind == GC_STEP_TRANSFER && !step->transfer.done)
            return &step->transfer;
    }
    return NULL;
}

/* How many ranks' elements are in this rank's result. */
static int terms_of(const gc_call *call)
{
    if (gc_kind_info_of(call->kind)->scans)
        return gc_call_scan_terms(call);
    return (call->outer ? call->outer : call)->size;
}

static gc_status work(const gc_call *call, const gc_step *step)
{
    const gc_reducer *reducer = &call->reducer;
    switch (step->kind) {
    case GC_STEP_COPY:
        if (call->streams && !gc_kind_reduces(call->kind)) /* A reduction copies into scratch. */
            gc_copy_streaming(step->out, step->left, step->count);
        else
            gc_copy(step->out, step->left, step->count);
        return GC_OK;
    case GC_STEP_WIDEN:
        gc_reducer_widen(reducer, step->left, step->out, step->count);
        return GC_OK;
    case GC_STEP_COMBINE:
        return gc_reducer_combine(reducer, step->left, step->right, step->out, step->count);
    case GC_STEP_FINISH:
        gc_reducer_finish(reducer, step->left, step->out, step->count, terms_of(call));
        return GC_OK;
    case GC_STEP_FOLD:
        return gc_reducer_fold(reducer, step->left, call->size, step->out, NULL, step->count,
                               (void *)step->right);
    case GC_STEP_COMPUTE: {
        gc_float_mode mode = gc_float_mode_enter();
        step->compute(step->context);
        gc_float_mode_leave(mode);
        return GC_OK;
    }
    default:
        return gc_call_expect(call, step->peer, *(const uint64_t *)step->left);
    }
}

/* `awaited` gets what stops the lane, or NULL if it has ended. */
static gc_status advance_lane(const gc_executor *executor, gc_lane *lane,
                              const gc_transfer **awaited)
{
    for (; lane->next_step < lane->schedule.steps.count; lane->next_step++) {
        gc_step *step = &lane->schedule.steps.items[lane->next_step];
        *awaited = NULL;
        if (step->kind == GC_STEP_FENCE)
            *awaited = first_unsent(lane);
        else if (step->kind != GC_STEP_TRANSFER)
            GC_TRY(work(executor->call, step));
        else if (step->transfer.sending)
            post(executor, &step->transfer);
        else if (!step->transfer.done)
            *awaited = &step->transfer;
        if (*awaited)
            return GC_OK;
    }
    *awaited = first_unsent(lane);
    lane->busy = *awaited != NULL;
    return GC_OK;
}

gc_status gc_executor_advance(gc_executor *executor)
{
    for (size_t part = executor->parts_ended;
         part < executor->parts && part < executor->parts_ended + GC_EXECUTOR_LANES; part++) {
        if (part == executor->parts_begun)
            GC_TRY(begin_part(executor));
        gc_lane *lane = &executor->lanes[part % GC_EXECUTOR_LANES];
        const gc_transfer *awaited = NULL;
        if (lane->busy)
            GC_TRY(advance_lane(executor, lane, &awaited));
        if (part == executor->parts_ended) {
            executor->awaited = awaited;
            executor->parts_ended += !lane->busy;
        }
    }
    return GC_OK;
}

void gc_executor_release(gc_executor *executor)
{
    for (int i = 0; i < GC_EXECUTOR_LANES; i++)
        gc_schedule_release(&executor->lanes[i].schedule);
}
