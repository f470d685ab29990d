/*
 * Collectives along the tree that a group was given. A rank combines its own elements with each
 * child's result in turn, and reductions always end at rank 0, so the root never changes the bits.
 */
#include "operators/algorithms/algorithms.h"
#include "operators/algorithms/hierarchy.h"

/* Spreads from `origin` along the tree's edges, upwards too. */
static void broadcast_from(gc_schedule *schedule, int origin, const char *source, gc_part part)
{
    const gc_call *call = schedule->call;
    gc_tree tree = *call->tree;
    int parent = gc_tree_parent(tree, call->rank), from = -1;
    if (call->rank != origin) {
        from = origin;
        while (from > call->rank && gc_tree_parent(tree, from) != call->rank)
            from = gc_tree_parent(tree, from);
        if (from <= call->rank)
            from = parent;
        gc_schedule_recv(schedule, from, GC_PHASE_DISTRIBUTE, part.recv, part.size);
        source = part.recv;
    }
    if (parent >= 0 && parent != from)
        gc_schedule_send(schedule, parent, GC_PHASE_DISTRIBUTE, source, part.size);
    for (int i = 0, child; (child = gc_tree_child(tree, call->rank, i)) >= 0; i++)
        if (child != from)
            gc_schedule_send(schedule, child, GC_PHASE_DISTRIBUTE, source, part.size);
    gc_schedule_copy(schedule, source, part.recv, part.size);
}

void gc_own_tree_broadcast(gc_schedule *schedule)
{
    gc_part part = gc_part_of(schedule);
    broadcast_from(schedule, schedule->call->root, part.send, part);
}

static const char *reduce_upwards(gc_schedule *schedule, const char *partial, size_t count)
{
    const gc_call *call = schedule->call;
    for (int i = 0, child; (child = gc_tree_child(*call->tree, call->rank, i)) >= 0; i++)
        partial = gc_steps_recv_reduce(schedule, child, GC_PHASE_REDUCE, partial, true, count);
    if (call->rank != 0)
        gc_schedule_send(schedule, gc_tree_parent(*call->tree, call->rank), GC_PHASE_REDUCE,
                         partial, count * call->reducer.partial_size);
    return partial;
}

static void reduce_scatter(gc_schedule *schedule)
{
    const gc_call *call = schedule->call;
    size_t *starts;
    const char *partial = gc_steps_pack_blocks(schedule, NULL, &starts);
    if (!partial)
        return;
    partial = reduce_upwards(schedule, partial, starts[call->size]);
    if (call->rank == 0)
        gc_steps_scatter_blocks(schedule, NULL, starts, 0, call->size, partial);
    else
        gc_steps_recv_block(schedule, 0);
}

void gc_own_tree_reduce(gc_schedule *schedule)
{
    const gc_call *call = schedule->call;
    if (call->kind == GC_REDUCE_SCATTER) {
        reduce_scatter(schedule);
        return;
    }
    gc_part part = gc_part_of(schedule);
    const char *partial =
        reduce_upwards(schedule, gc_steps_widen(schedule, part.send, part.count), part.count);
    if (call->rank == 0 && call->root == 0) {
        gc_schedule_finish(schedule, partial, part.recv, part.count);
    } else if (call->rank == 0) {
        char *result = gc_schedule_scratch(schedule, part.size);
        gc_schedule_finish(schedule, partial, result, part.count);
        gc_schedule_send(schedule, call->root, GC_PHASE_DISTRIBUTE, result, part.size);
    } else if (call->rank == call->root) {
        gc_schedule_recv(schedule, 0, GC_PHASE_DISTRIBUTE, part.recv, part.size);
    }
    if (call->kind != GC_REDUCE)
        broadcast_from(schedule, 0, part.recv, part);
}
