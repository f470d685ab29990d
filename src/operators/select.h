/* Which algorithm runs a call. Every rank that made the same call picks the same. */
#ifndef GC_OPERATORS_SELECT_H
#define GC_OPERATORS_SELECT_H

#include "operators/kind.h"

enum {
    GC_EXECUTOR_LANES = 3 /* Parts that are under way at once, and so share the scratch limit. */
};

/* Ends with NULL. */
extern const char *const gc_algorithm_names[GC_ALGORITHM_COUNT + 1];

/*
 * `shared`: the ranks of each host in the call's layout share one segment. `forced` is taken
 * wherever it can run the call.
 */
gc_algorithm gc_algorithm_select(const gc_call *call, bool shared, gc_algorithm forced);

/* The call's `streams`, which is each rank's own affair. */
bool gc_streams_select(const gc_call *call);

/* The bytes of the buffer, or of each block, in one part of a schedule. The same on every rank. */
size_t gc_part_size_select(const gc_call *call);

#endif
