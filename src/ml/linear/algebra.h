/*
 * The trainer's arithmetic on weights, as a part of the device interface; see context/device.h.
 * Every rank repeats it and must get the same bits, even on another model of CPU or of GPU, so
 * only invert(), which one rank runs for all, may go through a library.
 */
#ifndef GC_ML_LINEAR_ALGEBRA_H
#define GC_ML_LINEAR_ALGEBRA_H

#include "ml/context/device.h"

#include <float.h>

enum {
    GC_MOST_DOTS = 3
};

/* Products of pairs of vectors. They are asked for together, since each answer waits for a GPU. */
typedef struct gc_dots {
    size_t count;
    const double *left[GC_MOST_DOTS], *right[GC_MOST_DOTS];
} gc_dots;

/* A step of L-BFGS's recursion: with t = factor (along . x), x += (*alpha - t) by; *alpha = t. */
typedef struct gc_correction {
    double factor;
    const double *along, *by;
    double *alpha;
} gc_correction;

/* The loss's Hessian, summed over the rows; and then the inverse of the objective's. */
typedef struct gc_curvature {
    size_t width, outputs;
    double row_share, lambda;
    double *diagonal; /* Laid out as the weights. */
    /* Row-major and `width` square, or NULL. An inverse's form is the back end's own. */
    double *blocks;
    size_t block_count;  /* One for each output, or one for all. */
    double *scratch;     /* With blocks: room for the weights. */
    bool free_intercept; /* Lambda leaves out the last of the `width`. */
} gc_curvature;

typedef struct gc_linear_algebra {
    /* Zeros, which the device's release() frees. The CPU's take memory only once they are used. */
    gc_status (*create)(gc_session *, size_t count, double **vector);
    /* The vector itself on the CPU. Otherwise a host copy, which lasts until the next fetch. */
    gc_status (*fetch)(gc_session *, size_t count, double *vector, double **host);

    /* out = a x + b y, or a x if y is NULL. `out` may be either of them. */
    gc_status (*combine)(gc_session *, size_t count, double a, const double *x, double b,
                         const double *y, double *out);
    /* `results` is host memory. */
    gc_status (*dots)(gc_session *, size_t count, const gc_dots *, double *results);
    gc_status (*correct)(gc_session *, size_t count, const gc_correction *, double *x);
    /* Subtracts its mean from each row of `outputs`. */
    gc_status (*centre)(gc_session *, size_t width, size_t outputs, double *x);

    /*
     * Inverts the blocks numbered `first`, `first` + `stride` and so on, given their lower
     * triangles; one that is not positive definite is replaced by its diagonal. Without blocks, it
     * inverts the diagonal.
     */
    gc_status (*invert)(gc_session *, const gc_curvature *, size_t first, size_t stride);
    /* Multiplies x by the inverse. */
    gc_status (*solve)(gc_session *, const gc_curvature *, double *x);
} gc_linear_algebra;

extern const gc_linear_algebra gc_linear_cpu_algebra;

/* The objective's curvature, from the loss's at place i of the `width`. */
GC_PER_ELEMENT double gc_usable_curvature(double sum, const gc_curvature *c, size_t i, double ridge)
{
    double lambda = c->free_intercept && i + 1 == c->width ? 0 : c->lambda;
    double curvature = sum * c->row_share * ridge + lambda;
    return curvature >= DBL_MIN && curvature <= DBL_MAX ? curvature : 1;
}

/* The objective's curvature at place i on the diagonal of a block. */
GC_PER_ELEMENT double gc_block_diagonal(const gc_curvature *c, size_t block, size_t i)
{
    double sampled = c->blocks[(block * c->width + i) * c->width + i];
    double exact = c->diagonal[i * c->outputs + block];
    /* Enough to outweigh rounding where columns depend on each other. */
    double ridge = 1 + 16 * DBL_EPSILON * (double)(c->width + 16);
    /* A rare feature that the sample missed would otherwise look flat. */
    return gc_usable_curvature(sampled < exact / 2 ? exact : sampled, c, i, ridge);
}

#endif
