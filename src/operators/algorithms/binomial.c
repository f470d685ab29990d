/* Reduce and broadcast along trees, one within each host and one between them. */
#include "operators/algorithms/algorithms.h"
#include "operators/algorithms/hierarchy.h"

void gc_binomial_reduce(gc_schedule *schedule)
{
    gc_level host = gc_level_of_host(schedule->call), leaders = gc_level_of_leaders(schedule->call);
    gc_part part = gc_part_of(schedule);
    const char *partial = gc_steps_widen(schedule, part.send, part.count);
    if (gc_steps_reduce(schedule, &host, GC_PHASE_TO_LEADER, &partial, part.count) &&
        gc_steps_reduce(schedule, &leaders, GC_PHASE_REDUCE, &partial, part.count))
        gc_schedule_finish(schedule, partial, part.recv, part.count);
}

void gc_tree_broadcast(gc_schedule *schedule)
{
    const gc_call *call = schedule->call;
    gc_level host = gc_level_of_host(call), leaders = gc_level_of_leaders(call);
    gc_part part = gc_part_of(schedule);
    const char *source = call->rank == call->root ? part.send : part.recv;
    /* A binary tree sends each part twice however large the group; a short chain, once. */
    int fanout = call->algorithm == GC_ALGORITHM_BINOMIAL ? 0 : leaders.size <= 4 ? 1 : 2;
    if (host.index == host.root)
        gc_steps_broadcast(schedule, &leaders, fanout, GC_PHASE_DISTRIBUTE, source, part.recv,
                           part.size);
    gc_steps_broadcast(schedule, &host, 0, GC_PHASE_FROM_LEADER, source, part.recv, part.size);
    gc_schedule_copy(schedule, source, part.recv, part.size);
}
