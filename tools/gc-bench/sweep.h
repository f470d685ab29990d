/* Times and checks one collective, a size at a time. Every rank makes the same calls. */
#ifndef GC_BENCH_SWEEP_H
#define GC_BENCH_SWEEP_H

#include "options.h"

typedef struct sweep sweep;

typedef struct sweep_row {
    size_t bytes; /* Of the larger buffer. */
    size_t count; /* As the call takes it. */
    double seconds;
    double algorithm_bandwidth, bus_bandwidth; /* Bytes per second. */
    uint64_t wrong;                            /* Elements, over all ranks. */
} sweep_row;

/* Borrows its arguments. */
gc_status sweep_create(const bench_options *options, gc_task *task, gc_group *group, sweep **made);
void sweep_free(sweep *bench);

/* The count that stands for a size: rounded down, but not to zero. */
size_t sweep_count(const sweep *bench, size_t bytes);

gc_status sweep_measure(sweep *bench, size_t count, sweep_row *row);

#endif
