/* The layers; see tensors.cuh. */
#ifndef GC_ML_CUDA_LAYERS_CUH
#define GC_ML_CUDA_LAYERS_CUH

#include "ml/cuda/tensors.cuh"
#include "ml/nn/functions.h"

namespace REAL_NAMESPACE
{

static gc_status activation(gc_session *session, gc_activation kind, double coefficient,
                            size_t count, const void *x, void *y)
{
    return each(session, count, [=] __device__(size_t i) {
        ((real *)y)[i] = activate(kind, (real)coefficient, ((const real *)x)[i]);
    });
}

static gc_status activation_backward(gc_session *session, gc_activation kind, double coefficient,
                                     size_t count, const void *x, const void *dy, void *dx)
{
    return each(session, count, [=] __device__(size_t i) {
        ((real *)dx)[i] =
            derive(kind, (real)coefficient, ((const real *)x)[i], ((const real *)dy)[i]);
    });
}

static gc_status softmax(gc_session *session, gc_softmax kind, size_t rows, size_t width,
                         const void *x, void *y)
{
    return gc_cuda_softmax(session, REAL_TYPE, kind, rows, width, x, NULL, y);
}

static gc_status softmax_backward(gc_session *session, gc_softmax kind, size_t rows, size_t width,
                                  const void *y, const void *dy, void *dx)
{
    return gc_cuda_softmax(session, REAL_TYPE, kind, rows, width, y, dy, dx);
}

/* A row's softmax is exp(x - tops[row]) / sums[row]. */
struct normalisers {
    double *sums;
    real *tops;

    __device__ real softmax_of(size_t row, real x) const
    {
        return exp_negative(x - tops[row]) * (real)(1 / sums[row]);
    }
};

static gc_status normalise(gc_session *session, size_t rows, size_t width, const real *x,
                           normalisers *found)
{
    void *memory;
    GC_TRY(gc_cuda_scratch(session, GC_SCRATCH_OUTER, rows * (sizeof(double) + sizeof(real)),
                           &memory));
    double *sums = (double *)memory;
    real *tops = (real *)(sums + rows);
    *found = {sums, tops};
    GC_TRY(reduce(session, GC_REDUCTION_MAX, rows, width, 1, x, tops));
    return fold<sum_rule>(
        session, {rows, width, 1},
        [=] __device__(size_t row, size_t i, size_t) {
            return (double)exp_negative(x[row * width + i] - tops[row]);
        },
        [=] __device__(size_t row, double sum) { sums[row] = sum; });
}

static __device__ bool score_counts(const gc_attention_mask &mask, size_t i)
{
    size_t row = i / mask.keys, sequence = row / mask.queries / mask.heads;
    int64_t key = i % mask.keys, query = row % mask.queries, step = mask.first_query + query;
    return step - key <= mask.before && key - step <= mask.after &&
           (!mask.key_lengths || key < mask.key_lengths[sequence]) &&
           (!mask.query_lengths || query < mask.query_lengths[sequence]);
}

static gc_status masked_softmax(gc_session *session, const gc_attention_mask *host_mask, void *data)
{
    gc_attention_mask mask = *host_mask;
    size_t rows = mask.batch * mask.heads * mask.queries, count = rows * mask.keys;
    real *scores = (real *)data;
    GC_TRY(each(session, count, [=] __device__(size_t i) {
        if (!score_counts(mask, i))
            scores[i] = -INFINITY;
    }));
    normalisers found;
    GC_TRY(normalise(session, rows, mask.keys, scores, &found));
    return each(session, count, [=] __device__(size_t i) {
        scores[i] = score_counts(mask, i) ? found.softmax_of(i / mask.keys, scores[i]) : 0;
    });
}

static gc_status cross_entropy(gc_session *session, size_t rows, size_t classes, const void *logits,
                               const int64_t *labels, void *loss, void *dlogits)
{
    const real *x = (const real *)logits;
    normalisers found;
    GC_TRY(normalise(session, rows, classes, x, &found));
    GC_TRY(fold<sum_rule>(
        session, {1, rows, 1},
        [=] __device__(size_t, size_t row, size_t) {
            return found.tops[row] - (double)x[row * classes + labels[row]] + log(found.sums[row]);
        },
        [=] __device__(size_t, double total) { *(real *)loss = (real)(total / (double)rows); }));
    return each(session, dlogits ? rows * classes : 0, [=] __device__(size_t i) {
        size_t row = i / classes;
        real right = (int64_t)(i % classes) == labels[row];
        ((real *)dlogits)[i] = (found.softmax_of(row, x[i]) - right) / (real)rows;
    });
}

static gc_status apply_mask(gc_session *session, const gc_dropout_source *source, size_t count,
                            const void *from, void *to, void *mask)
{
    real scale = source->probability < 1 ? (real)(1 / (1 - source->probability)) : 0;
    return each(session, count, [=] __device__(size_t i) {
        ((real *)to)[i] = ((const uint8_t *)mask)[i] ? ((const real *)from)[i] * scale : 0;
    });
}

static gc_status dropout(gc_session *session, const gc_dropout_source *source, size_t count,
                         const void *x, void *y, void *mask)
{
    GC_TRY(gc_cuda_draw_mask(session, source, count, (uint8_t *)mask));
    return apply_mask(session, source, count, x, y, mask);
}

static gc_status clear_padding(gc_session *session, size_t batch, size_t steps, size_t width,
                               const int32_t *lengths, const void *from, void *to)
{
    return gc_cuda_select_rows(
        session, {GC_BY_SEQUENCE, batch, steps, width * sizeof(real), lengths}, from, NULL, to);
}

static gc_status rnn_sizes(gc_session *session, gc_rnn_problem *problem)
{
    return gc_cuda_rnn_sizes(session, REAL_TYPE, problem);
}

static gc_status rnn_backward(gc_session *session, const gc_rnn_problem *problem,
                              const gc_rnn_arrays *values, const gc_rnn_arrays *gradients)
{
    return gc_cuda_rnn(session, REAL_TYPE, problem, values, gradients);
}

static gc_status rnn_forward(gc_session *session, const gc_rnn_problem *problem,
                             const gc_rnn_arrays *values)
{
    return gc_cuda_rnn(session, REAL_TYPE, problem, values, NULL);
}

extern "C" const gc_nn_ops BY_WIDTH(gc_cuda_nn_float32, gc_cuda_nn_float64) = {
    activation, activation_backward, softmax,       softmax_backward, masked_softmax, cross_entropy,
    dropout,    apply_mask,          clear_padding, rnn_sizes,        rnn_forward,    rnn_backward};

} // namespace REAL_NAMESPACE

#endif
