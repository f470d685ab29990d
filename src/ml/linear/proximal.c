#include "ml/linear/proximal.h"

#include "base/error.h"
#include "ml/linear/quadratic.h"
#include "ml/linear/vector.h"

#include <stdlib.h>
#include <string.h>

/* A step may cost this many operations for each that a pass takes, or else next to nothing. */
enum {
    WORK_PER_VALUE = 4,
    FREE_WORK = 1 << 24
};

/* The weights that are not zero, that want to leave it, or that a remembered step has moved. */
static gc_status find_members(const gc_lbfgs *memory, gc_objective *objective, uint32_t *members,
                              size_t *count)
{
    size_t size = objective->size;
    for (size_t i = 0; i < size; i++)
        members[i] = i >= objective->penalised || objective->host_weights[i] != 0 ||
                     gc_least_slope(0, objective->host_gradient[i], objective->l1) != 0;
    for (size_t age = 0; age < memory->ring.count; age++) {
        double *move;
        GC_TRY(GC_ALGEBRA(objective, fetch, size, gc_lbfgs_pair(memory, age), &move));
        for (size_t i = 0; i < size; i++)
            members[i] |= move[i] != 0;
    }
    *count = 0;
    for (size_t i = 0; i < size; i++)
        if (members[i])
            members[(*count)++] = (uint32_t)i;
    return GC_OK;
}

static gc_status gather_pairs(const gc_lbfgs *memory, gc_objective *objective,
                              const gc_quadratic *quadratic, double *pairs)
{
    for (size_t age = memory->ring.count; age-- > 0;) {
        double *pair;
        GC_TRY(GC_ALGEBRA(objective, fetch, 2 * memory->size, gc_lbfgs_pair(memory, age), &pair));
        for (size_t half = 0; half < 2; half++)
            for (size_t i = 0; i < quadratic->count; i++)
                *pairs++ = pair[half * memory->size + quadratic->members[i]];
    }
    return GC_OK;
}

static int compare_numbers(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/*
 * Softmax does not change if a feature's weights all move alike, which the model cannot know. This
 * is the amount to subtract that makes the regulariser least: between their mean and their median.
 */
static double best_shift(const double *weights, size_t count, double l1, double l2)
{
    double sum = 0, signs = 0, zeros = 0, sorted[GC_DATASET_MAX_CLASSES];
    for (size_t k = 0; k < count; k++) {
        sum += sorted[k] = weights[k];
        signs += (weights[k] > 0) - (weights[k] < 0);
        zeros += weights[k] == 0;
    }
    if (gc_least_slope(0, l2 * sum + l1 * signs, l1 * zeros) == 0)
        return 0;
    qsort(sorted, count, sizeof *sorted, compare_numbers);
    double all = (double)count;
    for (size_t k = 0; k < count; k++) {
        /* The slope by the shift just below sorted[k]; just above, it is 2 l1 more. */
        double excess = l1 * (2 * (double)k - all), slope = l2 * (all * sorted[k] - sum) + excess;
        if (slope > 0)
            return (sum - excess / l2) / all;
        if (slope + 2 * l1 >= 0)
            return sorted[k];
    }
    return sorted[count - 1];
}

static void shift_classes(const gc_objective *objective, double *weights)
{
    size_t outputs = objective->problem.outputs;
    for (size_t first = 0; first < objective->penalised; first += outputs) {
        double shift = best_shift(weights + first, outputs, objective->l1, objective->l2);
        for (size_t k = 0; k < outputs; k++)
            weights[first + k] -= shift;
    }
    if (objective->penalised < objective->size)
        gc_vector_centre(weights + objective->penalised, outputs);
}

static gc_status find_target(const gc_lbfgs *memory, gc_objective *objective,
                             const gc_preconditioner *preconditioner, uint32_t *members,
                             double *target)
{
    const gc_linear_problem *problem = &objective->problem;
    double pass = (double)problem->data.total_values * (double)problem->outputs;
    gc_quadratic quadratic = {.curvature = &preconditioner->on_host,
                              .pair_count = memory->ring.count,
                              .members = members,
                              .weights = objective->host_weights,
                              .gradient = objective->host_gradient,
                              .penalised = objective->penalised,
                              .l1 = objective->l1,
                              .most_work = WORK_PER_VALUE * pass + FREE_WORK};
    GC_TRY(find_members(memory, objective, members, &quadratic.count));
    double *pairs = gc_vector_create(2 * quadratic.pair_count * quadratic.count);
    quadratic.pairs = pairs;
    gc_status status = pairs ? gather_pairs(memory, objective, &quadratic, pairs)
                             : gc_objective_local(objective, gc_fail_memory());
    memcpy(target, objective->host_weights, objective->size * sizeof *target);
    if (status == GC_OK)
        status = gc_objective_local(objective, gc_quadratic_minimise(&quadratic, target));
    free(pairs);
    return status;
}

gc_status gc_proximal_direction(const gc_lbfgs *memory, gc_objective *objective,
                                const gc_preconditioner *preconditioner, const double *weights,
                                const double *gradient, double *direction)
{
    GC_TRY(gc_objective_mirror(objective, weights, gradient));
    uint32_t *members = calloc(objective->size + 1, sizeof *members);
    if (!members)
        return gc_objective_local(objective, gc_fail_memory());
    double *host = objective->host_direction;
    gc_status status = find_target(memory, objective, preconditioner, members, host);
    free(members);
    GC_TRY(status);
    if (objective->problem.loss == GC_LINEAR_SOFTMAX)
        shift_classes(objective, host);
    gc_vector_add(host, -1, objective->host_weights, objective->size);
    return gc_objective_store(objective, objective->size, host, direction);
}
