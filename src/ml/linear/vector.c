#include "ml/linear/vector.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Runs of a fixed length become vector instructions, without reordering a sum. */
enum {
    LANES = 8
};

double *gc_vector_create(size_t count)
{
    /* Sparse rows hit a long vector all over, which misses the TLB unless its pages are huge. */
    const size_t huge_page = 1 << 21;
    double *vector = calloc(count + 1, sizeof *vector);
    size_t bytes = count * sizeof *vector, skipped = -(uintptr_t)vector % huge_page;
    if (vector && bytes >= 2 * huge_page)
        madvise((char *)vector + skipped, bytes - skipped, MADV_HUGEPAGE);
    return vector;
}

double gc_vector_dot(const double *a, const double *b, size_t count)
{
    double sums[LANES] = {0}, sum = 0;
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
#pragma GCC unroll 8
        for (int lane = 0; lane < LANES; lane++)
            sums[lane] += a[i + lane] * b[i + lane];
    for (; i < count; i++)
        sum += a[i] * b[i];
    for (int lane = 0; lane < LANES; lane++)
        sum += sums[lane];
    return sum;
}

void gc_vector_add(double *restrict y, double factor, const double *restrict x, size_t count)
{
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
#pragma GCC unroll 8
        for (int lane = 0; lane < LANES; lane++)
            y[i + lane] += factor * x[i + lane];
    for (; i < count; i++)
        y[i] += factor * x[i];
}

void gc_vector_scale(double *x, double factor, size_t count)
{
    for (size_t i = 0; i < count; i++)
        x[i] *= factor;
}

void gc_vector_centre(double *x, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += x[i];
    double mean = sum / (double)count;
    for (size_t i = 0; i < count; i++)
        x[i] -= mean;
}
