/*
 * The step of a proximal quasi-Newton method: the minimum of a quadratic model plus an L1 term,
 * over a working set of the weights. It is all on the host, with the same bits on any CPU.
 */
#ifndef GC_ML_LINEAR_QUADRATIC_H
#define GC_ML_LINEAR_QUADRATIC_H

#include "ml/linear/algebra.h"

enum {
    GC_QUADRATIC_MOST_PAIRS = 12
};

typedef struct gc_quadratic {
    /* The objective's own Hessian, with whole blocks. BFGS's updates by the pairs start from it. */
    const gc_curvature *curvature;
    size_t count, pair_count;
    const uint32_t *members; /* The working set's places among the weights. */
    const double *pairs;     /* Oldest first: a step and a change of gradient, `count` each. */
    const double *weights, *gradient; /* All of them. */
    size_t penalised;
    double l1;
    double most_work; /* In multiplications. */
} gc_quadratic;

/* Stores the members' new values among `weights`. */
gc_status gc_quadratic_minimise(const gc_quadratic *quadratic, double *weights);

/* The least slope of a smooth function plus l1 |weight|, which is 0 at the minimum. */
static inline double gc_least_slope(double weight, double slope, double l1)
{
    if (weight > 0 || (weight == 0 && slope < -l1))
        return slope + l1;
    return weight < 0 || slope > l1 ? slope - l1 : 0;
}

#endif
