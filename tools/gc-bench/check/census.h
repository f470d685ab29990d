/* Who takes part: the hosts, their interfaces, and the one task that measures for each of those. */
#ifndef GC_BENCH_CENSUS_H
#define GC_BENCH_CENSUS_H

#include "rounds.h"

#include <gc/group.h>
#include <gc/task.h>

/* What a task says of itself. Its text is printable ASCII. */
typedef struct introduction {
    uint64_t place; /* Differs between hosts, even if their names do not. */
    char host[128];
    gc_network_info network;
} introduction;

typedef struct member {
    gc_task_id task;
    introduction said; /* Empty if the task was lost first. */
    int endpoint;      /* Then -1. */
    gc_task_state state;
} member;

typedef struct census {
    gc_task_id reporter; /* Rank 0. */

    /* Only at the tasks that measure. */
    round_robin plan;
    int endpoints;
    gc_task_id *tasks; /* For each endpoint. */
    int host, own;     /* This task's host, and its endpoint or -1. */

    /* Only at the reporter. */
    member *members; /* By endpoint. */
    int member_count;
    const introduction **about; /* For each endpoint. */
} census;

/* All members call it. Release `taken` whatever it returns. */
gc_status census_take(gc_task *task, gc_group *world, census *taken);
void census_release(census *taken);

#endif
