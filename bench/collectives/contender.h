/* What the timing loop needs of a library. Any failure ends the program. */
#ifndef GC_BENCH_CONTENDER_H
#define GC_BENCH_CONTENDER_H

#include <stddef.h>

/* A rank's place in the job, and among the ranks that its library takes to be on its host. */
typedef struct place {
    int rank, ranks;
    int local_rank, local_ranks;
} place;

place contender_start(void);
void contender_end(void);
void contender_barrier(void);
/* Replaces each value with the largest of any rank. */
void contender_maximum(double *values, int count);
/* For the timed buffers. */
void *contender_allocate(size_t bytes);
void contender_free(void *buffer);

/* A buffer, and the packed blocks that it has for each rank or from each. */
typedef struct side {
    float *data;
    int count;
    int *counts, *offsets;
    size_t *wide_counts; /* The same counts, so that no library is timed converting them. */
} side;

/* Reductions are float32 sums, and the root is rank 0. A broadcast uses `recv` only. */
typedef struct call {
    side send, recv;
    size_t *learned_counts; /* Routing fills these in, and may not look at those of `recv`. */
} call;

typedef struct timed_call {
    const char *name; /* From operators.c. */
    void (*run)(const call *given);
} timed_call;

/* The operators that the library has, ended by a NULL name. */
extern const timed_call contender_calls[];

#endif
