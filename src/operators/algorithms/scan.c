/*
 * A scan by recursive doubling. In the round of distance d, each run of d ranks gives its total to
 * the run beside it, and the upper run puts that before its results. Rank r so gets the pairwise
 * expression over the ranks up to r.
 */
#include "operators/algorithms/algorithms.h"
#include "operators/algorithms/hierarchy.h"

static const char *combine(gc_schedule *schedule, const char *left, const char *right, size_t count)
{
    char *both = gc_schedule_scratch(schedule, count * schedule->call->reducer.partial_size);
    gc_schedule_combine(schedule, left, right, both, count);
    return both;
}

void gc_doubling_scan(gc_schedule *schedule)
{
    const gc_call *call = schedule->call;
    gc_part part = gc_part_of(schedule);
    size_t size = part.count * call->reducer.partial_size;
    const char *total = gc_steps_widen(schedule, part.send, part.count);
    const char *result = gc_kind_info_of(call->kind)->skips_own ? NULL : total;
    for (int distance = 1; distance < call->size; distance *= 2) {
        int peer = call->rank ^ distance;
        bool is_upper = peer < call->rank;
        bool is_needed = (call->rank | (2 * distance - 1)) + 1 < call->size; /* By later ranks. */
        if (peer < call->size && (!is_upper || is_needed))
            gc_schedule_send(schedule, peer, GC_PHASE_REDUCE, total, size);
        if (!is_upper && !is_needed)
            continue;
        const char *theirs =
            gc_steps_recv_reduce(schedule, peer, GC_PHASE_REDUCE, NULL, false, part.count);
        bool are_same = result == total;
        if (is_upper)
            result = result ? combine(schedule, theirs, result, part.count) : theirs;
        if (is_needed && is_upper)
            total = are_same ? result : combine(schedule, theirs, total, part.count);
        else if (is_needed)
            total = combine(schedule, total, theirs, part.count);
    }
    if (call->rank == 0 && result)
        gc_schedule_copy(schedule, part.send, part.recv, part.size);
    else if (result)
        gc_schedule_finish(schedule, result, part.recv, part.count);
}
