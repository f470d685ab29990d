/* The clock, and medians of what it measured. */
#ifndef GC_BENCH_TIMING_H
#define GC_BENCH_TIMING_H

#include <stdlib.h>
#include <time.h>

static inline struct timespec start_timing(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now;
}

static inline double seconds_since(struct timespec start)
{
    struct timespec end = start_timing();
    return (double)(end.tv_sec - start.tv_sec) + 1e-9 * (double)(end.tv_nsec - start.tv_nsec);
}

static inline int by_value(const void *left, const void *right)
{
    double difference = *(const double *)left - *(const double *)right;
    return difference < 0 ? -1 : difference > 0;
}

static inline void sort_figures(double *figures, int count)
{
    qsort(figures, count, sizeof *figures, by_value);
}

/* Sorts them. There is at least one. */
static inline double median(double *figures, int count)
{
    sort_figures(figures, count);
    return (figures[(count - 1) / 2] + figures[count / 2]) / 2;
}

#endif
