#include "ml/linear/preconditioner.h"

#include "base/error.h"
#include "ml/data/spmd.h"
#include "ml/linear/vector.h"

#include <math.h>
#include <stdlib.h>

enum {
    MOST_BLOCK_VALUES = 1 << 24,
    SAMPLE_PER_COLUMN = 6,
    /* Blocks may cost this many operations for each that a pass takes, or else next to nothing. */
    WORK_PER_VALUE = 2000,
    FREE_WORK = 1 << 28,
    /* BLAS does about this many operations in the time that an iteration spends on a value. */
    WORK_LIKE_VALUE = 50,
    SAVED_ITERATIONS = 20
};

gc_status gc_preconditioner_init(gc_preconditioner *preconditioner, gc_objective *objective,
                                 bool follows)
{
    const gc_linear_problem *problem = &objective->problem;
    size_t width = problem->width, outputs = problem->outputs;
    double rows = (double)problem->data.total_rows;
    double area = (double)width * (double)width, free_work = (double)FREE_WORK / (double)outputs;
    /* A path has many updates. */
    double free_sample = free_work / (follows ? 16 : 4) / (area + 1);
    double sample = fmin(fmax(SAMPLE_PER_COLUMN * (double)width, free_sample), rows);
    double work = area * (sample + (double)width / 3);
    bool blocks = width > 0 && area * (double)outputs <= MOST_BLOCK_VALUES &&
                  work <= WORK_PER_VALUE * (double)problem->data.total_values + free_work;

    gc_curvature *c = &preconditioner->curvature;
    /* The squared loss's curvature is measured once, and from all rows it gives the optimum. */
    bool takes_all = problem->loss == GC_LINEAR_SQUARED && !problem->keeps_bits &&
                     area * (rows - sample) <=
                         SAVED_ITERATIONS * WORK_LIKE_VALUE * (double)problem->data.total_values;
    preconditioner->sample = takes_all ? rows : sample;
    c->width = width;
    c->outputs = outputs;
    c->free_intercept = objective->penalised < objective->size;
    GC_TRY(gc_objective_reallocate(objective, width * outputs, &c->diagonal));
    preconditioner->cost =
        1 +
        (blocks ? work / WORK_LIKE_VALUE / ((double)problem->data.total_values + 30 * rows) : 0);
    if (follows)
        GC_TRY(gc_objective_reallocate(objective, (blocks ? width : 1) * width * outputs,
                                       &preconditioner->kept));
    if (!blocks)
        return GC_OK;
    GC_TRY(gc_objective_reallocate(objective, width * outputs, &c->scratch));
    return gc_objective_reallocate(objective, width * width * outputs, &c->blocks);
}

void gc_preconditioner_clear(gc_preconditioner *preconditioner, const gc_objective *objective)
{
    gc_objective_release(objective, preconditioner->curvature.diagonal);
    gc_objective_release(objective, preconditioner->curvature.blocks);
    gc_objective_release(objective, preconditioner->curvature.scratch);
    gc_objective_release(objective, preconditioner->kept);
    free(preconditioner->on_host.diagonal);
    *preconditioner = (gc_preconditioner){0};
}

/* Whether all outputs have one curvature, as at the start, when classes are equally likely. */
static bool outputs_curve_alike(const gc_curvature *c, const double *diagonal)
{
    for (size_t i = 0; i < c->width; i++, diagonal += c->outputs)
        for (size_t output = 1; output < c->outputs; output++)
            if (fabs(diagonal[output] - diagonal[0]) > 1e-9 * diagonal[0])
                return false;
    return true;
}

static double *block_of(const gc_curvature *c, size_t number)
{
    return c->blocks + number * c->width * c->width;
}

/* The threshold comes from all ranks' rows, so the sample is the same for any partition. */
static gc_status sample_block(const gc_preconditioner *preconditioner, gc_objective *objective,
                              size_t output)
{
    const gc_linear_passes *passes = objective->passes;
    double total = 0;
    if (preconditioner->sample < (double)objective->problem.data.total_rows) {
        GC_TRY(gc_objective_local(objective, passes->curvature(objective->state, output, &total)));
        GC_TRY(gc_spmd_reduce(objective->group, &total, 1, GC_FLOAT64, GC_SUM));
    }
    return gc_objective_local(
        objective, passes->block(objective->state, output, total / preconditioner->sample,
                                 block_of(&preconditioner->curvature, output)));
}

/* One rank inverts each block, which shares the work and gives all the same bits. */
static int owner_of(const gc_objective *objective, size_t block)
{
    return (int)(block % gc_spmd_size(objective->group));
}

static gc_status measure_blocks(gc_preconditioner *preconditioner, gc_objective *objective)
{
    gc_curvature *c = &preconditioner->curvature;
    double *diagonal;
    GC_TRY(GC_ALGEBRA(objective, fetch, objective->size, c->diagonal, &diagonal));
    c->block_count = outputs_curve_alike(c, diagonal) ? 1 : c->outputs;
    for (size_t output = 0; output < c->block_count; output++) {
        GC_TRY(sample_block(preconditioner, objective, output));
        GC_TRY(gc_objective_share(objective, objective->l1 > 0 ? GC_ALLREDUCE : GC_REDUCE,
                                  block_of(c, output), c->width * c->width,
                                  owner_of(objective, output)));
    }
    return GC_OK;
}

static gc_status copy_to_host(gc_preconditioner *preconditioner, gc_objective *objective)
{
    const gc_curvature *c = &preconditioner->curvature;
    gc_curvature *host = &preconditioner->on_host;
    size_t width = c->width, size = objective->size;
    double *memory = host->diagonal;
    if (!memory)
        memory = gc_vector_create(size + (c->blocks ? width * size : 0));
    if (!memory)
        return gc_objective_local(objective, gc_fail_memory());
    *host = *c;
    host->diagonal = memory;
    host->blocks = c->blocks ? memory + size : NULL;
    GC_TRY(gc_objective_read(objective, size, c->diagonal, host->diagonal));
    if (c->blocks)
        GC_TRY(
            gc_objective_read(objective, c->block_count * width * width, c->blocks, host->blocks));
    for (size_t number = 0; c->blocks && number < c->block_count; number++) {
        double *block = block_of(host, number);
        for (size_t i = 0; i < width; i++) {
            for (size_t j = 0; j < i; j++)
                block[j * width + i] = block[i * width + j] *= c->row_share;
            block[i * width + i] = gc_block_diagonal(host, number, i);
        }
    }
    for (size_t row = 0, i = 0; row < width; row++)
        for (size_t k = 0; k < c->outputs; k++, i++)
            memory[i] = c->blocks ? block_of(host, c->block_count > 1 ? k : 0)[row * width + row]
                                  : gc_usable_curvature(memory[i], c, row, 1);
    return GC_OK;
}

/* Copies between `kept` and what an inversion overwrites. */
static gc_status copy_kept(const gc_preconditioner *preconditioner, gc_objective *objective,
                           bool back)
{
    const gc_curvature *c = &preconditioner->curvature;
    double *used = c->blocks ? c->blocks : c->diagonal, *kept = preconditioner->kept;
    size_t count = c->blocks ? c->block_count * c->width * c->width : objective->size;
    return GC_ALGEBRA(objective, combine, count, 1, back ? kept : used, 0, NULL,
                      back ? used : kept);
}

static gc_status add_lambda(gc_preconditioner *preconditioner, gc_objective *objective)
{
    gc_curvature *c = &preconditioner->curvature;
    c->lambda = objective->l2;
    if (objective->l1 > 0)
        return copy_to_host(preconditioner, objective);
    GC_TRY(GC_ALGEBRA(objective, invert, c, gc_spmd_rank(objective->group),
                      gc_spmd_size(objective->group)));
    for (size_t output = 0; c->blocks && output < c->block_count; output++)
        GC_TRY(gc_objective_share(objective, GC_BROADCAST, block_of(c, output), c->width * c->width,
                                  owner_of(objective, output)));
    return GC_OK;
}

gc_status gc_preconditioner_update(gc_preconditioner *preconditioner, gc_objective *objective)
{
    gc_curvature *c = &preconditioner->curvature;
    c->row_share = 1 / objective->total_weight;
    GC_TRY(
        gc_objective_local(objective, objective->passes->diagonal(objective->state, c->diagonal)));
    GC_TRY(gc_objective_share(objective, GC_ALLREDUCE, c->diagonal, objective->size, 0));
    if (c->blocks)
        GC_TRY(measure_blocks(preconditioner, objective));
    if (preconditioner->kept)
        GC_TRY(copy_kept(preconditioner, objective, false));
    return add_lambda(preconditioner, objective);
}

gc_status gc_preconditioner_follow(gc_preconditioner *preconditioner, gc_objective *objective)
{
    /* The pairs make up for a lambda that is a little too large, at less cost than an inversion. */
    double leeway = objective->problem.loss == GC_LINEAR_SQUARED ? 1 : 3;
    if (preconditioner->curvature.lambda <= leeway * objective->l2)
        return GC_OK;
    GC_TRY(copy_kept(preconditioner, objective, true));
    return add_lambda(preconditioner, objective);
}

/*
 * Softmax does not change if a feature's weights all move alike, so only lambda curves that way,
 * which the blocks cannot know. The optimum's weights sum to zero, and so do the steps.
 */
static gc_status centre(const gc_curvature *c, gc_objective *objective, double *vector)
{
    return objective->problem.loss == GC_LINEAR_SOFTMAX
               ? GC_ALGEBRA(objective, centre, c->width, c->outputs, vector)
               : GC_OK;
}

gc_status gc_preconditioner_apply(const gc_preconditioner *preconditioner, gc_objective *objective,
                                  double *vector)
{
    const gc_curvature *c = &preconditioner->curvature;
    GC_TRY(centre(c, objective, vector));
    GC_TRY(GC_ALGEBRA(objective, solve, c, vector));
    return centre(c, objective, vector);
}
