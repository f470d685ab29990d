/* Collectives for SPMD code that also runs in a single process, where the group is NULL. */
#ifndef GC_ML_DATA_SPMD_H
#define GC_ML_DATA_SPMD_H

#include <gc/collective.h>
#include <gc/group.h>

static inline int gc_spmd_rank(const gc_group *group)
{
    return group ? gc_group_rank(group) : 0;
}

static inline int gc_spmd_size(const gc_group *group)
{
    return group ? gc_group_size(group) : 1;
}

/* In place. */
gc_status gc_spmd_reduce(gc_group *group, void *values, size_t count, gc_type type,
                         const gc_op *op);

/* Gives every member the status and error text of the lowest rank that failed, if any did. */
gc_status gc_spmd_first_failure(gc_group *group, gc_status status);

/* The same, written so that static analysis sees that a failure stays one. */
static inline gc_status gc_spmd_status(gc_group *group, gc_status status)
{
    gc_status first = gc_spmd_first_failure(group, status);
    return first != GC_OK ? first : status;
}

/* The sum of `mine` over the lower ranks, and over all. */
gc_status gc_spmd_offset(gc_group *group, size_t mine, size_t *before, size_t *total);

/* Appends the other ranks' `values` to rank 0's, which has the room. */
gc_status gc_spmd_gather(gc_group *group, double *values, size_t count);

#endif
