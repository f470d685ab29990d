/*
 * The trainer's passes. The rows stay on the GPU as float64, dense or CSR, with a last column of
 * ones for an intercept; so do their scores and slopes.
 */
#include "ml/cuda/fold.cuh"
#include "ml/cuda/row_loss.cuh"

#include <stdlib.h>

enum {
    PIECE_ELEMENTS = 1 << 22, /* Of the rows that are uploaded, or sampled, at a time. */
    RUNS = 1024
};

struct gpu_state {
    gc_session *session;
    const gc_linear_problem *problem;
    size_t rows, width, stored;
    double *values;
    int64_t *offsets, *columns; /* NULL for dense rows. */
    row_losses losses;
    double *factors; /* First or second derivatives by the scores. */
    bool holds_curvatures;
    double *sums; /* On their way to the host. */
};

static void close_state(void *opaque)
{
    gpu_state *s = (gpu_state *)opaque;
    void *arrays[] = {s->values,         s->offsets,       s->columns,
                      s->losses.targets, s->losses.scores, s->losses.slopes,
                      s->factors,        s->sums,          s->losses.row_factors};
    for (void *array : arrays)
        gc_cuda_release(s->session->device, array);
    free(s);
}

template <typename T> static gc_status allocate(gpu_state *s, size_t count, T **array)
{
    void *memory;
    GC_TRY(gc_cuda_allocate(s->session, (count + 1) * sizeof(T), &memory));
    *array = (T *)memory;
    return gc_cuda_zero(s->session, memory, (count + 1) * sizeof(T));
}

/* Copies host memory into scratch. */
template <typename T>
static gc_status stage(gpu_state *s, gc_scratch slot, const T *host, size_t count, const T **staged)
{
    void *memory;
    GC_TRY(gc_cuda_scratch(s->session, slot, count * sizeof(T), &memory));
    *staged = (const T *)memory;
    return gc_cuda_copy(s->session, host, memory, count * sizeof(T));
}

static size_t rows_per_piece(const gpu_state *s)
{
    return PIECE_ELEMENTS / (s->width + 1) + 1;
}

template <typename T> static gc_status upload_dense(gpu_state *s, const T *host, double unit)
{
    size_t features = s->problem->data.features, width = s->width, most = rows_per_piece(s);
    GC_TRY(allocate(s, s->rows * width, &s->values));
    for (size_t first = 0; first < s->rows; first += most) {
        size_t count = s->rows - first < most ? s->rows - first : most;
        const T *piece;
        double *to = s->values + first * width;
        GC_TRY(stage(s, GC_SCRATCH_OUTER, host + first * features, count * features, &piece));
        GC_TRY(each(s->session, count * width, [=] __device__(size_t i) {
            to[i] = i % width < features ? piece[i / width * features + i % width] / unit : 1;
        }));
    }
    return GC_OK;
}

static gc_status upload_sparse(gpu_state *s)
{
    const gc_dataset_info *data = &s->problem->data;
    size_t ones = s->problem->intercept, features = data->features;
    s->stored = data->row_starts[s->rows] + ones * s->rows;
    GC_TRY(allocate(s, s->stored, &s->values));
    GC_TRY(allocate(s, s->stored, &s->columns));
    GC_TRY(allocate(s, s->rows + 1, &s->offsets));
    double *values = s->values;
    int64_t *offsets = s->offsets, *columns = s->columns;
    GC_TRY(gc_cuda_copy(s->session, data->row_starts, offsets, (s->rows + 1) * sizeof *offsets));
    for (size_t first = 0, end; first < s->rows; first = end) {
        size_t base = data->row_starts[first];
        for (end = first + 1; end < s->rows && data->row_starts[end] - base < PIECE_ELEMENTS;)
            end++;
        const double *given_values;
        const uint32_t *given_columns;
        size_t count = data->row_starts[end] - base;
        GC_TRY(stage(s, GC_SCRATCH_OUTER, data->values + base, count, &given_values));
        GC_TRY(stage(s, GC_SCRATCH_INNER, data->columns + base, count, &given_columns));
        GC_TRY(each(s->session, end - first, [=] __device__(size_t n) {
            size_t row = first + n, stop = offsets[row + 1];
            for (size_t i = offsets[row]; i < stop + ones; i++) {
                values[i + ones * row] = i < stop ? given_values[i - base] : 1;
                columns[i + ones * row] = i < stop ? given_columns[i - base] : features;
            }
        }));
    }
    return each(s->session, s->rows + 1,
                [=] __device__(size_t row) { offsets[row] += ones * row; });
}

static gc_status fill_state(gpu_state *s)
{
    const gc_linear_problem *problem = s->problem;
    size_t scores = s->rows * problem->outputs;
    if (s->rows > INT32_MAX)
        return gc_fail(GC_ERR_UNSUPPORTED, "a GPU trains on under 2^31 rows; use more ranks");
    GC_TRY(allocate(s, s->rows, &s->losses.targets));
    GC_TRY(allocate(s, scores, &s->losses.scores));
    GC_TRY(allocate(s, scores, &s->losses.slopes));
    GC_TRY(allocate(s, scores, &s->factors));
    GC_TRY(allocate(s, GC_SEARCH_STEPS, &s->sums));
    if (!s->rows)
        return GC_OK;
    GC_TRY(gc_cuda_copy(s->session, problem->targets, s->losses.targets, s->rows * sizeof(double)));
    if (problem->factors) {
        GC_TRY(allocate(s, s->rows, &s->losses.row_factors));
        GC_TRY(gc_cuda_copy(s->session, problem->factors, s->losses.row_factors,
                            s->rows * sizeof(double)));
    }
    if (problem->data.layout == GC_DATASET_SPARSE)
        return upload_sparse(s);
    return problem->data.layout == GC_DATASET_BYTES ? upload_dense(s, problem->data.bytes, 255)
                                                    : upload_dense(s, problem->data.values, 1);
}

static gc_status open_state(const gc_linear_problem *problem, void **opaque)
{
    gpu_state *s = (gpu_state *)calloc(1, sizeof *s);
    if (!s)
        return gc_fail_memory();
    s->session = problem->session;
    s->problem = problem;
    s->rows = problem->data.rows;
    s->width = problem->width;
    s->losses = {problem->loss, problem->outputs, problem->class_weights[0],
                 problem->class_weights[1], problem->hinge_reach};
    gc_status status = fill_state(s);
    if (status == GC_OK)
        *opaque = s;
    else
        close_state(s);
    return status;
}

/* c = X b, or X' b, where X has these values. */
static gc_status multiply(gpu_state *s, bool transposed, double *values, const double *given,
                          double *c)
{
    double *b = (double *)given;
    size_t outputs = s->losses.outputs;
    size_t m = transposed ? s->width : s->rows, k = transposed ? s->rows : s->width;
    if (!m)
        return GC_OK;
    if (s->offsets) {
        gc_csr_product product = {transposed, s->rows, s->width, s->stored, outputs, s->offsets,
                                  s->columns, values,  b,        c,         1,       0};
        return gc_cuda_sparse_float64.csr_matmul(s->session, &product);
    }
    gc_gemm gemm = gc_dense_gemm(transposed ? GC_TRANSPOSE_A : 0, m, outputs, k, values, b, 0, c);
    return gc_cuda_tensor_float64.gemm(s->session, &gemm);
}

static gc_status set_weights(void *opaque, const double *weights)
{
    gpu_state *s = (gpu_state *)opaque;
    s->holds_curvatures = false;
    return multiply(s, false, s->values, weights, s->losses.scores);
}

static gc_status set_direction(void *opaque, const double *direction)
{
    gpu_state *s = (gpu_state *)opaque;
    return multiply(s, false, s->values, direction, s->losses.slopes);
}

struct step_grid {
    double steps[GC_SEARCH_STEPS];
};

/* One kernel reads the scores and slopes, and neighbouring threads try the different steps. */
static gc_status search(void *opaque, const double *steps, double *changes)
{
    gpu_state *s = (gpu_state *)opaque;
    row_losses losses = s->losses;
    step_grid grid;
    for (int i = 0; i < GC_SEARCH_STEPS; i++)
        grid.steps[i] = steps[i];
    GC_TRY(fold_sums(
        s->session, {1, s->rows, GC_SEARCH_STEPS},
        [=] __device__(size_t, size_t row, size_t i) { return losses.change(row, grid.steps[i]); },
        s->sums));
    return gc_cuda_copy(s->session, s->sums, changes, sizeof grid.steps);
}

static gc_status advance(void *opaque, double step)
{
    gpu_state *s = (gpu_state *)opaque;
    s->holds_curvatures = false;
    return gc_cuda_tensor_float64.axpby(s->session, s->rows * s->losses.outputs, step,
                                        s->losses.slopes, 1, s->losses.scores);
}

static gc_status sum_gradient(void *opaque, double *loss, double *gradient)
{
    gpu_state *s = (gpu_state *)opaque;
    row_losses losses = s->losses;
    double *factors = s->factors;
    s->holds_curvatures = false;
    GC_TRY(fold_sums(
        s->session, {1, s->rows, 1},
        [=] __device__(size_t, size_t row, size_t) { return losses.derive(row, false, factors); },
        loss));
    return multiply(s, true, s->values, factors, gradient);
}

static gc_status sum_gradient_at(void *opaque, const double *weights, double *loss,
                                 double *gradient)
{
    GC_TRY(set_weights(opaque, weights));
    return sum_gradient(opaque, loss, gradient);
}

static gc_status sum_rows(void *opaque, const double *factors, double *sums)
{
    gpu_state *s = (gpu_state *)opaque;
    s->holds_curvatures = false;
    GC_TRY(gc_cuda_copy(s->session, factors, s->factors,
                        s->rows * s->losses.outputs * sizeof *factors));
    return multiply(s, true, s->values, s->factors, sums);
}

static double *scores_of(void *opaque)
{
    return ((gpu_state *)opaque)->losses.scores;
}

static gc_status find_curvatures(gpu_state *s)
{
    row_losses losses = s->losses;
    double *factors = s->factors;
    if (!s->holds_curvatures)
        GC_TRY(each(s->session, s->rows,
                    [=] __device__(size_t row) { losses.derive(row, true, factors); }));
    s->holds_curvatures = true;
    return GC_OK;
}

static gc_status sum_diagonal(void *opaque, double *diagonal)
{
    gpu_state *s = (gpu_state *)opaque;
    const double *values = s->values, *factors = s->factors;
    size_t width = s->width, outputs = s->losses.outputs;
    GC_TRY(find_curvatures(s));
    if (!s->offsets)
        return fold_sums(
            s->session, {1, s->rows, width * outputs},
            [=] __device__(size_t, size_t row, size_t i) {
                double value = values[row * width + i / outputs];
                return value * value * factors[row * outputs + i % outputs];
            },
            diagonal);
    void *squares;
    GC_TRY(gc_cuda_scratch(s->session, GC_SCRATCH_OUTER, s->stored * sizeof *values, &squares));
    GC_TRY(each(s->session, s->stored,
                [=] __device__(size_t i) { ((double *)squares)[i] = values[i] * values[i]; }));
    return multiply(s, true, (double *)squares, factors, diagonal);
}

static gc_status sum_curvature(void *opaque, size_t output, double *total)
{
    gpu_state *s = (gpu_state *)opaque;
    const double *curvatures = s->factors + output;
    size_t outputs = s->losses.outputs;
    GC_TRY(find_curvatures(s));
    GC_TRY(fold_sums(
        s->session, {1, s->rows, 1},
        [=] __device__(size_t, size_t row, size_t) { return curvatures[row * outputs]; }, s->sums));
    return gc_cuda_copy(s->session, s->sums, total, sizeof *total);
}

struct drawn_row {
    size_t row;
    double curvature;
};

/* Each of RUNS threads draws from a run of the rows. */
struct sampler {
    const double *curvatures;
    size_t outputs, first_row, rows;
    double threshold;

    /* Returns how many are drawn, and lists them unless `list` is NULL. */
    __device__ size_t draw(size_t run, drawn_row *list) const
    {
        size_t count = 0;
        for (size_t row = rows * run / RUNS; row < rows * (run + 1) / RUNS; row++) {
            double curvature =
                gc_sampled_curvature(first_row + row, curvatures[row * outputs], threshold);
            if (curvature > 0 && list)
                list[count] = {row, curvature};
            count += curvature > 0;
        }
        return count;
    }
};

/* The runs count their rows, and then list them in order. */
static gc_status draw_rows(gpu_state *s, sampler from, drawn_row *list, size_t *count)
{
    void *memory;
    GC_TRY(gc_cuda_scratch(s->session, GC_SCRATCH_INNER, (RUNS + 1) * sizeof *count, &memory));
    size_t *counts = (size_t *)memory;
    GC_TRY(
        each(s->session, RUNS, [=] __device__(size_t run) { counts[run] = from.draw(run, NULL); }));
    GC_TRY(each(s->session, RUNS + 1, [=] __device__(size_t run) {
        size_t before = 0;
        for (size_t other = 0; other < run; other++)
            before += counts[other];
        if (run < RUNS)
            from.draw(run, list + before);
        else
            counts[RUNS] = before;
    }));
    return gc_cuda_copy(s->session, counts + RUNS, count, sizeof *count);
}

/* block += the products of these rows with themselves, times their curvatures. */
static gc_status add_panel(gpu_state *s, const drawn_row *drawn, size_t count, double *panel,
                           double *block)
{
    const double *values = s->values;
    const int64_t *offsets = s->offsets, *columns = s->columns;
    size_t width = s->width;
    GC_TRY(each(s->session, count * width, [=] __device__(size_t i) {
        drawn_row chosen = drawn[i / width];
        panel[i] = offsets ? 0 : sqrt(chosen.curvature) * values[chosen.row * width + i % width];
    }));
    GC_TRY(each(s->session, offsets ? count : 0, [=] __device__(size_t n) {
        for (int64_t i = offsets[drawn[n].row]; i < offsets[drawn[n].row + 1]; i++)
            panel[n * width + columns[i]] = sqrt(drawn[n].curvature) * values[i];
    }));
    gc_gemm gemm = gc_dense_gemm(GC_TRANSPOSE_A, width, width, count, panel, panel, 1, block);
    return gc_cuda_gemm(s->session, GC_FLOAT64, &gemm);
}

static gc_status sum_block(void *opaque, size_t output, double threshold, double *block)
{
    gpu_state *s = (gpu_state *)opaque;
    size_t width = s->width, count;
    size_t most = rows_per_piece(s) < s->rows ? rows_per_piece(s) : s->rows;
    void *memory;
    GC_TRY(gc_cuda_scratch(s->session, GC_SCRATCH_OUTER,
                           most * width * sizeof(double) + s->rows * sizeof(drawn_row), &memory));
    double *panel = (double *)memory;
    drawn_row *list = (drawn_row *)(panel + most * width);
    sampler from = {s->factors + output, s->losses.outputs, s->problem->data.first_row, s->rows,
                    threshold};
    GC_TRY(find_curvatures(s));
    GC_TRY(draw_rows(s, from, list, &count));
    GC_TRY(gc_cuda_zero(s->session, block, width * width * sizeof *block));
    for (size_t first = 0; first < count; first += most)
        GC_TRY(
            add_panel(s, list + first, count - first < most ? count - first : most, panel, block));
    return GC_OK;
}

const gc_linear_passes gc_cuda_passes = {
    open_state,      close_state, set_weights, set_direction, search,        advance,  sum_gradient,
    sum_gradient_at, sum_rows,    scores_of,   sum_diagonal,  sum_curvature, sum_block};
