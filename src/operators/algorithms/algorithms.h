/* Each builds one rank's schedule for one part of its call. docs/algorithms.md gives the costs. */
#ifndef GC_OPERATORS_ALGORITHMS_ALGORITHMS_H
#define GC_OPERATORS_ALGORITHMS_ALGORITHMS_H

#include "operators/schedule.h"

/* A barrier too, as an allreduce of nothing. */
void gc_doubling_allreduce(gc_schedule *schedule);
/* Inclusive or exclusive. */
void gc_doubling_scan(gc_schedule *schedule);

void gc_halving_reduce(gc_schedule *schedule);
void gc_halving_allreduce(gc_schedule *schedule);
void gc_halving_reduce_scatter(gc_schedule *schedule);

void gc_direct_allreduce(gc_schedule *schedule);
void gc_direct_reduce_scatter(gc_schedule *schedule);
/* Allgather, gather, scatter and alltoall. */
void gc_direct_exchange(gc_schedule *schedule);

/* The quantised allreduce. Its schedules work only under the second function, which runs them. */
void gc_quantised_build(gc_schedule *schedule);
gc_status gc_quantised_run(struct gc_host *host, const gc_call *call);

void gc_binomial_reduce(gc_schedule *schedule);
/* Between hosts, along a binomial tree or, as the pipeline, a binary one. */
void gc_tree_broadcast(gc_schedule *schedule);

void gc_bruck_allgather(gc_schedule *schedule);

/* Along the group's own tree. The second serves barrier, allreduce and reduce-scatter too. */
void gc_own_tree_broadcast(gc_schedule *schedule);
void gc_own_tree_reduce(gc_schedule *schedule);

#endif
