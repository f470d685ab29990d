/* Direct reductions: each slice goes straight to its owner. The fewest bytes, for a few peers. */
#include "operators/algorithms/algorithms.h"
#include "operators/algorithms/hierarchy.h"

/* Receives every other member's `size` bytes. Returns all, this member's `own` among them. */
static const void **collect(gc_schedule *schedule, const gc_level *level, const char *own,
                            size_t size)
{
    const void **inputs = gc_schedule_scratch(schedule, level->size * sizeof *inputs);
    for (int index = 0; inputs && index < level->size; index++) {
        inputs[index] = own;
        if (index != level->index) {
            void *theirs = gc_schedule_scratch(schedule, size);
            gc_schedule_recv(schedule, gc_level_rank(level, index), GC_PHASE_REDUCE, theirs, size);
            inputs[index] = theirs;
        }
    }
    return inputs;
}

static gc_span slice_of(const gc_level *level, gc_part part, int index, size_t element_size)
{
    size_t first = part.count * index / level->size, end = part.count * (index + 1) / level->size;
    return (gc_span){first * element_size, (end - first) * element_size};
}

/* Sends each member its slice of `input`, and returns all the inputs of this member's slice. */
static const void **swap_slices(gc_schedule *schedule, const gc_level *level, const char *input,
                                size_t element_size, gc_part part)
{
    for (int step = 1; step < level->size; step++) {
        int index = (level->index + step) % level->size;
        gc_span slice = slice_of(level, part, index, element_size);
        gc_schedule_send(schedule, gc_level_rank(level, index), GC_PHASE_REDUCE,
                         input + slice.offset, slice.size);
    }
    gc_span own = slice_of(level, part, level->index, element_size);
    return collect(schedule, level, input + own.offset, own.size);
}

static void allgather_slices(gc_schedule *schedule, const gc_level *level, gc_part part)
{
    size_t element_size = schedule->call->element_size;
    gc_span own = slice_of(level, part, level->index, element_size);
    for (int step = 1; step < level->size; step++)
        gc_schedule_send(schedule, gc_level_rank(level, (level->index + step) % level->size),
                         GC_PHASE_DISTRIBUTE, part.recv + own.offset, own.size);
    for (int step = 1; step < level->size; step++) {
        int index = (level->index + step) % level->size;
        gc_span slice = slice_of(level, part, index, element_size);
        gc_schedule_recv(schedule, gc_level_rank(level, index), GC_PHASE_DISTRIBUTE,
                         part.recv + slice.offset, slice.size);
    }
}

/* Reduces every member's partial result, as collect() gave them, into `out`. */
static void combine_all(gc_schedule *schedule, const gc_level *level, const void **inputs,
                        char *out, size_t count)
{
    if (!inputs)
        return;
    for (int width = 1; width < level->size; width *= 2) {
        for (int left = 0; left + width < level->size; left += 2 * width) {
            /* Into whichever is scratch: this member's own input may be the caller's. */
            void *both = (void *)inputs[left == level->index ? left + width : left];
            gc_schedule_combine(schedule, inputs[left], inputs[left + width], both, count);
            inputs[left] = both;
        }
    }
    gc_schedule_finish(schedule, inputs[0], out, count);
}

static void reduce_partials(gc_schedule *schedule, const gc_level *leaders, const char *partial,
                            gc_part part)
{
    const gc_call *call = schedule->call;
    const void **inputs = swap_slices(schedule, leaders, partial, call->reducer.partial_size, part);
    gc_span own = slice_of(leaders, part, leaders->index, 1);
    combine_all(schedule, leaders, inputs, part.recv + own.offset * call->element_size, own.size);
    allgather_slices(schedule, leaders, part);
}

void gc_direct_allreduce(gc_schedule *schedule)
{
    const gc_call *call = schedule->call;
    if (!gc_layout_is_flat(call->layout) || call->outer) {
        gc_steps_allreduce(schedule, reduce_partials);
        return;
    }
    /* In a flat layout, elements travel unconverted and are reduced in one pass. */
    gc_level all = gc_level_of_leaders(call);
    gc_part part = gc_part_of(schedule);
    gc_span own = slice_of(&all, part, all.index, call->element_size);
    const void **inputs = swap_slices(schedule, &all, part.send, call->element_size, part);
    gc_schedule_fold(schedule, inputs, part.recv + own.offset, own.size / call->element_size);
    allgather_slices(schedule, &all, part);
}

void gc_direct_reduce_scatter(gc_schedule *schedule)
{
    const gc_call *call = schedule->call;
    gc_level all = gc_level_of_leaders(call);
    for (int step = 1; step < call->size; step++) {
        int rank = (call->rank + step) % call->size;
        gc_span part = gc_span_part(gc_call_block(call, &call->send_blocks, rank), schedule->part);
        if (part.size || schedule->part.offset == 0)
            gc_schedule_send(schedule, rank, GC_PHASE_REDUCE, gc_input_at(call, part.offset),
                             gc_input_size(call, part.size));
    }
    gc_span block = gc_call_block(call, &call->send_blocks, call->rank);
    gc_span own = gc_span_part(block, schedule->part);
    if (own.size == 0 && schedule->part.offset != 0)
        return;
    const void **inputs =
        collect(schedule, &all, gc_input_at(call, own.offset), gc_input_size(call, own.size));
    char *out = call->recv + (own.offset - block.offset);
    if (call->outer)
        combine_all(schedule, &all, inputs, out, own.size / call->element_size);
    else
        gc_schedule_fold(schedule, inputs, out, own.size / call->element_size);
}
