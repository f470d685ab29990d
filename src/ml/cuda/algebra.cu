/*
 * The trainer's arithmetic on weights. It is all kernels whose order depends on the sizes alone,
 * because cuBLAS promises the same bits only on the same model of GPU.
 *
 * A triangular solve is one long chain, which a GPU is slow at. So a block's inverse is kept as
 * V' D^-1 V, with V unit lower triangular: V lies below the diagonal, V' above it and D on it.
 */
#include "ml/cuda/fold.cuh"
#include "ml/cuda/parts.h"

static gc_status create(gc_session *session, size_t count, double **vector)
{
    void *memory;
    size_t bytes = (count + 1) * sizeof(double);
    GC_TRY(session->ops->allocate(session, bytes, &memory));
    *vector = (double *)memory;
    return gc_cuda_zero(session, memory, bytes);
}

static gc_status fetch(gc_session *session, size_t count, double *vector, double **host)
{
    void *memory;
    GC_TRY(gc_cuda_pinned(session, (count + 1) * sizeof(double), &memory));
    *host = (double *)memory;
    return gc_cuda_copy(session, vector, memory, count * sizeof(double));
}

static gc_status combine(gc_session *session, size_t count, double a, const double *x, double b,
                         const double *y, double *out)
{
    return each(session, count,
                [=] __device__(size_t i) { out[i] = y ? a * x[i] + b * y[i] : a * x[i]; });
}

static gc_status find_dots(gc_session *session, size_t count, const gc_dots *wanted,
                           double *results)
{
    gc_dots dots = *wanted;
    void *sums;
    size_t bytes = dots.count * sizeof *results;
    GC_TRY(gc_cuda_scratch(session, GC_SCRATCH_OUTER, bytes, &sums));
    GC_TRY(fold_sums(
        session, {dots.count, count, 1},
        [=] __device__(size_t n, size_t i, size_t) { return dots.left[n][i] * dots.right[n][i]; },
        (double *)sums));
    return gc_cuda_copy(session, sums, results, bytes);
}

/* The product never leaves the GPU, so the whole recursion is queued without a wait. */
static gc_status correct(gc_session *session, size_t count, const gc_correction *correction,
                         double *x)
{
    gc_correction c = *correction;
    void *memory;
    GC_TRY(gc_cuda_scratch(session, GC_SCRATCH_OUTER, sizeof(double), &memory));
    double *amount = (double *)memory;
    GC_TRY(fold<sum_rule>(
        session, {1, count, 1},
        [=] __device__(size_t, size_t i, size_t) { return c.along[i] * x[i]; },
        [=] __device__(size_t, double product) {
            *amount = *c.alpha - c.factor * product;
            *c.alpha = c.factor * product;
        }));
    return each(session, count, [=] __device__(size_t i) { x[i] += *amount * c.by[i]; });
}

static gc_status centre(gc_session *session, size_t width, size_t outputs, double *x)
{
    return each(session, width, [=] __device__(size_t row) {
        double sum = 0;
        for (size_t k = 0; k < outputs; k++)
            sum += x[row * outputs + k];
        for (size_t k = 0; k < outputs; k++)
            x[row * outputs + k] -= sum / (double)outputs;
    });
}

/* The blocks that one rank inverts. All have under 2^32 elements, and 32 bits divide faster. */
struct own_blocks {
    gc_curvature all;
    uint32_t first, stride, count, width;

    __device__ size_t number(size_t n) const
    {
        return first + n * stride;
    }
    __device__ double &at(size_t n, size_t row, size_t column) const
    {
        return all.blocks[(number(n) * width + row) * width + column];
    }
};

/* Calls body(n, row, column) for the rows from `top` down, in every block. */
template <typename Body> struct by_element {
    uint32_t top, width;
    Body body;

    __device__ void operator()(size_t thread) const
    {
        uint32_t line = (uint32_t)thread / width, height = width - top;
        body(line / height, top + line % height, (uint32_t)thread % width);
    }
};

template <typename Body>
static gc_status each_element(gc_session *session, own_blocks b, uint32_t top, Body body)
{
    return each(session, (size_t)b.count * (b.width - top) * b.width,
                by_element<Body>{top, b.width, body});
}

/*
 * Gaussian elimination without pivoting, which is as stable as Cholesky's method here. The matrix
 * is the upper triangle, and the same row operations turn the identity below it into V. Row k is
 * only read, so one launch clears a column in all the blocks.
 */
static gc_status eliminate(gc_session *session, own_blocks b, uint32_t k)
{
    return each_element(session, b, k + 1, [=] __device__(uint32_t n, uint32_t i, uint32_t j) {
        if (j > k && j < i)
            return;
        double factor = b.at(n, k, i) / b.at(n, k, k);
        b.at(n, i, j) = j == k ? -factor : b.at(n, i, j) - factor * b.at(n, k, j);
    });
}

static gc_status invert_blocks(gc_session *session, own_blocks b)
{
    void *memory;
    GC_TRY(gc_cuda_scratch(session, GC_SCRATCH_OUTER, b.count * sizeof(double), &memory));
    double *bad_pivots = (double *)memory, *diagonals = b.all.scratch;
    GC_TRY(each_element(session, b, 0, [=] __device__(uint32_t n, uint32_t i, uint32_t j) {
        if (i == j)
            b.at(n, i, i) = diagonals[n * b.width + i] = gc_block_diagonal(&b.all, b.number(n), i);
        else if (i < j)
            b.at(n, i, j) = b.at(n, j, i) * b.all.row_share;
    }));
    for (uint32_t k = 0; k + 1 < b.width; k++)
        GC_TRY(eliminate(session, b, k));
    GC_TRY(fold_sums(
        session, {b.count, b.width, 1},
        [=] __device__(size_t n, size_t i, size_t) {
            return b.at(n, i, i) > 0 && b.at(n, i, i) <= DBL_MAX ? 0.0 : 1.0;
        },
        bad_pivots));
    return each_element(session, b, 0, [=] __device__(uint32_t n, uint32_t i, uint32_t j) {
        if (bad_pivots[n] > 0)
            b.at(n, i, j) = i == j ? diagonals[n * b.width + i] : 0;
        else if (i < j)
            b.at(n, i, j) = b.at(n, j, i);
    });
}

static gc_status invert(gc_session *session, const gc_curvature *curvature, size_t first,
                        size_t stride)
{
    gc_curvature c = *curvature;
    if (!c.blocks)
        return each(session, c.width * c.outputs, [=] __device__(size_t i) {
            c.diagonal[i] = 1 / gc_usable_curvature(c.diagonal[i], &c, i / c.outputs, 1);
        });
    if (first >= c.block_count)
        return GC_OK;
    size_t count = (c.block_count - first - 1) / stride + 1;
    return invert_blocks(
        session, {c, (uint32_t)first, (uint32_t)stride, (uint32_t)count, (uint32_t)c.width});
}

/* to = D^-1 V from, or V' from. Either way, neighbouring threads read along a row of the block. */
static gc_status multiply(gc_session *session, gc_curvature c, bool by_v, const double *from,
                          double *to)
{
    size_t width = c.width, outputs = c.outputs, apart = c.block_count > 1 ? width * width : 0;
    return fold<sum_rule>(
        session, {outputs, width, width},
        [=] __device__(size_t output, size_t l, size_t i) {
            if (by_v ? l > i : l < i)
                return 0.0;
            double element = l == i ? 1 : c.blocks[output * apart + l * width + i];
            return element * from[l * outputs + output];
        },
        [=] __device__(size_t place, double sum) {
            size_t output = place / width, i = place % width;
            to[i * outputs + output] = by_v ? sum / c.blocks[output * apart + i * width + i] : sum;
        });
}

static gc_status solve(gc_session *session, const gc_curvature *curvature, double *x)
{
    gc_curvature c = *curvature;
    if (!c.blocks)
        return each(session, c.width * c.outputs,
                    [=] __device__(size_t i) { x[i] *= c.diagonal[i]; });
    GC_TRY(multiply(session, c, true, x, c.scratch));
    return multiply(session, c, false, c.scratch, x);
}

const gc_linear_algebra gc_cuda_algebra = {create,  fetch,  combine, find_dots,
                                           correct, centre, invert,  solve};
