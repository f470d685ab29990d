/* What each operator moves where, which gives its buffers, its inputs and its right result. */
#ifndef GC_BENCH_OPERATORS_H
#define GC_BENCH_OPERATORS_H

#include "contender.h"

#include <stdbool.h>

typedef struct operator_info {
    const char *name;
    /* NULL for the barrier, which has no data. */
    bool (*reaches)(int from, int to);
    /* A block's relative size; NULL if all are equal. */
    int (*weight)(int from, int to, int ranks);
    bool splits; /* send has a block for each receiver. */
    bool joins;  /* recv has a block from each sender, and not their sum. */
    bool in_place, learns_counts, needs_pair;
} operator_info;

/* One rank's part in an operator at one size. */
typedef struct workload {
    const operator_info *info;
    int rank, ranks;
    int count;  /* Elements in rank 0's send buffer, or in recv if only that has blocks. */
    int sample; /* How many were taken: each has other inputs. */
    call given;
} workload;

workload workload_make(const char *name, long bytes, int rank, int ranks);
void workload_free(workload *work);

/* As a real program would, so that no cache still shares the lines of the last sample. */
void workload_rewrite(workload *work);
/* Ends the program unless the buffers hold the result for the last inputs. */
void workload_check(const workload *work);

#endif
