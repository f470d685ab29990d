/* The passes on the host. Keeping the scores makes an iteration two reads of the rows. */
#include "base/error.h"
#include "ml/data/dataset.h"
#include "ml/linear/losses.h"
#include "ml/linear/products.h"
#include "ml/linear/vector.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    SAMPLE_PANEL_ROWS = 256
};

typedef struct cpu_state {
    const gc_linear_problem *problem;
    double *scores, *slopes;
    double *factors; /* First or second derivatives by the scores. */
    bool holds_curvatures;
    double *scratch;
    gc_dataset_info rows; /* For the products. */
} cpu_state;

static void close_state(void *opaque)
{
    cpu_state *state = opaque;
    free(state->scores);
    free(state->slopes);
    free(state->factors);
    free(state->scratch);
    free(state);
}

static bool is_binary(const gc_dataset_info *data)
{
    if (data->layout != GC_DATASET_SPARSE)
        return false;
    size_t i = 0, count = data->row_starts[data->rows];
    while (i < count && data->values[i] == 1)
        i++;
    return i == count;
}

static gc_status open_state(const gc_linear_problem *problem, void **opaque)
{
    cpu_state *state = calloc(1, sizeof *state);
    if (!state)
        return gc_fail_memory();
    size_t count = problem->data.rows * problem->outputs + 1;
    *state = (cpu_state){.problem = problem,
                         .scores = calloc(count, sizeof(double)),
                         .slopes = calloc(count, sizeof(double)),
                         .factors = calloc(count, sizeof(double)),
                         .scratch = gc_product_scratch(&problem->data)};
    if (!state->scores || !state->slopes || !state->factors || !state->scratch) {
        close_state(state);
        return gc_fail_memory();
    }
    state->rows = problem->data;
    if (problem->outputs == 1 && is_binary(&problem->data))
        state->rows.values = NULL;
    *opaque = state;
    return GC_OK;
}

static void multiply(const cpu_state *state, const gc_dataset_info *rows, const double *weights,
                     double *scores)
{
    const gc_linear_problem *problem = state->problem;
    const double *last = weights + problem->data.features * problem->outputs;
    gc_product(rows, problem->outputs, weights, problem->intercept ? last : NULL, scores,
               state->scratch);
}

static void add_factors(const cpu_state *state, const gc_dataset_info *rows, const double *factors,
                        bool squared, double *sums)
{
    const gc_linear_problem *problem = state->problem;
    double *last = sums + problem->data.features * problem->outputs;
    gc_product_transposed(rows, problem->outputs, factors, squared, sums,
                          problem->intercept ? last : NULL, state->scratch);
}

static void sum_factors(const cpu_state *state, const double *factors, bool squared, double *sums)
{
    memset(sums, 0, state->problem->width * state->problem->outputs * sizeof *sums);
    add_factors(state, squared ? &state->problem->data : &state->rows, factors, squared, sums);
}

static gc_status set_weights(void *opaque, const double *weights)
{
    cpu_state *state = opaque;
    multiply(state, &state->rows, weights, state->scores);
    state->holds_curvatures = false;
    return GC_OK;
}

static gc_status set_direction(void *opaque, const double *direction)
{
    cpu_state *state = opaque;
    multiply(state, &state->rows, direction, state->slopes);
    return GC_OK;
}

static gc_status search(void *opaque, const double steps[GC_SEARCH_STEPS],
                        double changes[GC_SEARCH_STEPS])
{
    cpu_state *state = opaque;
    gc_loss_changes(state->problem, state->scores, state->slopes, steps, changes);
    return GC_OK;
}

static gc_status advance(void *opaque, double step)
{
    cpu_state *state = opaque;
    const gc_linear_problem *problem = state->problem;
    gc_vector_add(state->scores, step, state->slopes, problem->data.rows * problem->outputs);
    state->holds_curvatures = false;
    return GC_OK;
}

static gc_status sum_gradient(void *opaque, double *loss, double *gradient)
{
    cpu_state *state = opaque;
    *loss = (double)gc_loss_derivatives(state->problem, 0, state->problem->data.rows, state->scores,
                                        state->factors);
    state->holds_curvatures = false;
    sum_factors(state, state->factors, false, gradient);
    return GC_OK;
}

static gc_status sum_gradient_at(void *opaque, const double *weights, double *loss,
                                 double *gradient)
{
    cpu_state *state = opaque;
    const gc_linear_problem *problem = state->problem;
    long double sum = 0;
    memset(gradient, 0, problem->width * problem->outputs * sizeof *gradient);
    for (size_t row = 0; row < problem->data.rows;) {
        gc_dataset_info panel = gc_product_panel(&state->rows, row, state->scratch);
        multiply(state, &panel, weights, state->scores + row * problem->outputs);
        sum += gc_loss_derivatives(problem, row, row + panel.rows, state->scores, state->factors);
        add_factors(state, &panel, state->factors + row * problem->outputs, false, gradient);
        row += panel.rows;
    }
    state->holds_curvatures = false;
    *loss = (double)sum;
    return GC_OK;
}

static gc_status sum_rows(void *opaque, const double *factors, double *sums)
{
    sum_factors(opaque, factors, false, sums);
    return GC_OK;
}

static double *scores_of(void *opaque)
{
    return ((cpu_state *)opaque)->scores;
}

static void find_curvatures(cpu_state *state)
{
    if (!state->holds_curvatures)
        gc_loss_curvatures(state->problem, state->scores, state->factors);
    state->holds_curvatures = true;
}

static gc_status sum_diagonal(void *opaque, double *diagonal)
{
    cpu_state *state = opaque;
    find_curvatures(state);
    sum_factors(state, state->factors, true, diagonal);
    return GC_OK;
}

static gc_status sum_curvature(void *opaque, size_t output, double *total)
{
    cpu_state *state = opaque;
    find_curvatures(state);
    *total = 0;
    for (size_t row = 0; row < state->problem->data.rows; row++)
        *total += state->factors[row * state->problem->outputs + output];
    return GC_OK;
}

/* BLAS is faster at a row unless that is mostly zeros. */
static bool is_thin(const gc_linear_problem *problem, size_t row)
{
    const size_t *starts = problem->data.row_starts;
    return problem->data.layout == GC_DATASET_SPARSE && !problem->keeps_bits &&
           4 * (starts[row + 1] - starts[row]) < problem->width;
}

static gc_status sum_block(void *opaque, size_t output, double threshold, double *block)
{
    cpu_state *state = opaque;
    const gc_linear_problem *problem = state->problem;
    size_t rows = problem->data.rows, width = problem->width, outputs = problem->outputs;
    double *panel = malloc(SAMPLE_PANEL_ROWS * width * sizeof *panel);
    if (!panel)
        return gc_fail_memory();
    find_curvatures(state);
    memset(block, 0, width * width * sizeof *block);
    for (size_t row = 0, held = 0; row < rows; row++) {
        double curvature = gc_sampled_curvature(problem->data.first_row + row,
                                                state->factors[row * outputs + output], threshold);
        if (curvature > 0 && is_thin(problem, row)) {
            gc_product_add_square(&problem->data, row, problem->intercept, curvature, block);
        } else if (curvature > 0) {
            double *copy = panel + held++ * width;
            gc_dataset_expand(&problem->data, row, 1, width, width, copy);
            if (problem->intercept)
                copy[width - 1] = 1;
            gc_vector_scale(copy, sqrt(curvature), width);
        }
        if (held == SAMPLE_PANEL_ROWS || (held > 0 && row + 1 == rows)) {
            cblas_dsyrk(CblasRowMajor, CblasLower, CblasTrans, (int)width, (int)held, 1, panel,
                        (int)width, 1, block, (int)width);
            held = 0;
        }
    }
    free(panel);
    return GC_OK;
}

const gc_linear_passes gc_linear_cpu_passes = {
    .open = open_state,
    .close = close_state,
    .set_weights = set_weights,
    .set_direction = set_direction,
    .search = search,
    .advance = advance,
    .gradient = sum_gradient,
    .gradient_at = sum_gradient_at,
    .sum_rows = sum_rows,
    .scores = scores_of,
    .diagonal = sum_diagonal,
    .curvature = sum_curvature,
    .block = sum_block,
};
