/*
 * What the two tasks of a pair do together. They run collectives, as a job would, in groups of
 * their own: each has its own connection, so one that fails is freed and disturbs no other.
 *
 * A failure between the two is a result. These functions fail only if this task cannot go on.
 */
#ifndef GC_BENCH_PAIR_H
#define GC_BENCH_PAIR_H

#include "verdicts.h"

#include <gc/collective.h>

typedef struct pair_result {
    pair_figures figures;
    char cause[400]; /* Empty unless something failed. */
} pair_result;

/* An attempt to connect, from each end, since a firewall may admit only one of them. */
typedef struct contact {
    gc_group *groups[2];
    gc_request *requests[2];
} contact;

/* Many contacts may be under way at once. Tasks finish them in one order, the same for all. */
gc_status contact_start(gc_task *task, const gc_task_id ends[2], double timeout, contact *attempt);
gc_status contact_finish(contact *attempt, pair_result *result);

enum {
    PAIR_BUFFER_BYTES = 16 << 20
};

/* Both ends get the figures. `buffer` has PAIR_BUFFER_BYTES. */
gc_status pair_measure(gc_task *task, const gc_task_id ends[2], double timeout, void *buffer,
                       pair_result *result);

#endif
