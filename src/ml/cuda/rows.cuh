/* Sparse arithmetic and optimiser steps; see tensors.cuh. */
#ifndef GC_ML_CUDA_ROWS_CUH
#define GC_ML_CUDA_ROWS_CUH

#include "ml/cuda/tensors.cuh"
#include "ml/optim/rules.h"

namespace REAL_NAMESPACE
{

/* The map has no repeats, so no two threads add to one element. */
static gc_status scatter_add(gc_session *session, size_t count, size_t width, const int64_t *map,
                             const void *from, void *to)
{
    return each(session, count * width, [=] __device__(size_t i) {
        ((real *)to)[map[i / width] * width + i % width] += ((const real *)from)[i];
    });
}

static gc_status csr_matmul(gc_session *session, const gc_csr_product *p)
{
    size_t count = (p->transposed ? p->columns : p->rows) * p->width;
    if (p->beta == 0)
        GC_TRY(gc_cuda_zero(session, p->c, count * sizeof(real)));
    else if (p->beta != 1)
        GC_TRY(axpby(session, count, p->beta, p->c, 0, p->c));
    return p->stored ? gc_cuda_add_csr_product(session, REAL_TYPE, p) : GC_OK;
}

/* Where `id` is among rising ids, or `count`. */
static __device__ size_t find_id(const int64_t *ids, size_t count, int64_t id)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (ids[middle] < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count && ids[low] == id ? low : count;
}

static gc_status update_weights(gc_session *session, const gc_update *update)
{
    rule kind = rule_of(update);
    factors f = factors_of(&update->spec);
    real *w = (real *)update->weights, *m = (real *)update->m, *v = (real *)update->v;
    const real *gradient = (const real *)update->gradient;
    const int64_t *ids = update->indices;
    size_t width = update->width, stored = update->stored;
    if (!update->sparse)
        return each(session, update->rows * width, [=] __device__(size_t i) {
            step_weight(kind, f, f.rescale * gradient[i], i, w, m, v);
        });
    if (skips_absent_rows(update))
        return each(session, stored * width, [=] __device__(size_t i) {
            step_weight(kind, f, f.rescale * gradient[i], ids[i / width] * width + i % width, w, m,
                        v);
        });
    return each(session, update->rows * width, [=] __device__(size_t i) {
        size_t place = find_id(ids, stored, (int64_t)(i / width));
        real g = place < stored ? f.rescale * gradient[place * width + i % width] : 0;
        step_weight(kind, f, g, i, w, m, v);
    });
}

extern "C" const gc_sparse_ops BY_WIDTH(gc_cuda_sparse_float32,
                                        gc_cuda_sparse_float64) = {scatter_add, csr_matmul};
extern "C" const gc_optim_ops BY_WIDTH(gc_cuda_optim_float32,
                                       gc_cuda_optim_float64) = {update_weights};

} // namespace REAL_NAMESPACE

#endif
