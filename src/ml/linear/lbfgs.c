#include "ml/linear/lbfgs.h"

#include "base/error.h"

#include <math.h>

enum {
    FEWEST_PAIRS = 5,
    PAIR_BUDGET = 1 << 28 /* Bytes. */
};

/* More pairs save iterations, until reading them costs as much as reading the rows. */
size_t gc_lbfgs_capacity(const gc_linear_problem *problem)
{
    size_t width = problem->width + 1;
    size_t by_time = (problem->data.total_values + (1 << 20)) / (4 * width);
    size_t by_memory = PAIR_BUDGET / (2 * sizeof(double) * width * problem->outputs);
    size_t pairs = by_time < by_memory ? by_time : by_memory;
    return pairs < FEWEST_PAIRS          ? FEWEST_PAIRS
           : pairs > GC_LBFGS_MOST_PAIRS ? GC_LBFGS_MOST_PAIRS
                                         : pairs;
}

void gc_lbfgs_forget(gc_lbfgs *memory)
{
    memory->ring.count = memory->ring.next = 0;
}

static double *move_in(const gc_lbfgs *memory, size_t slot)
{
    return memory->pairs + 2 * slot * memory->size;
}

static double *change_in(const gc_lbfgs *memory, size_t slot)
{
    return move_in(memory, slot) + memory->size;
}

gc_status gc_lbfgs_remember(gc_lbfgs *memory, gc_objective *objective, double step,
                            const double *direction, const double *old_gradient,
                            const double *new_gradient)
{
    gc_lbfgs_ring *ring = &memory->ring;
    double *move = move_in(memory, ring->next), *change = change_in(memory, ring->next);
    size_t size = memory->size;
    double curvature;
    GC_TRY(GC_ALGEBRA(objective, combine, size, step, direction, 0, NULL, move));
    GC_TRY(GC_ALGEBRA(objective, combine, size, 1, new_gradient, -1, old_gradient, change));
    GC_TRY(GC_ALGEBRA(objective, dots, size, &(gc_dots){1, {move}, {change}}, &curvature));
    double inverse = 1 / curvature;
    /* The objective is convex, so anything else is rounding, and the older pairs are no better. */
    if (!(inverse > 0 && isfinite(inverse))) {
        gc_lbfgs_forget(memory);
        return GC_OK;
    }
    ring->inverse_curvatures[ring->next] = inverse;
    ring->next = (ring->next + 1) % memory->capacity;
    ring->count += ring->count < memory->capacity;
    return GC_OK;
}

static size_t slot_of_age(const gc_lbfgs *memory, size_t age)
{
    return (memory->ring.next + memory->capacity - 1 - age) % memory->capacity;
}

double *gc_lbfgs_pair(const gc_lbfgs *memory, size_t age)
{
    return move_in(memory, slot_of_age(memory, age));
}

gc_status gc_lbfgs_follow(gc_lbfgs *memory, gc_objective *objective, double more)
{
    for (size_t slot = 0; more != 0 && slot < memory->ring.count; slot++) {
        double *move = move_in(memory, slot), *change = change_in(memory, slot), curvature;
        GC_TRY(GC_ALGEBRA(objective, combine, objective->penalised, 1, change, more, move, change));
        GC_TRY(
            GC_ALGEBRA(objective, dots, memory->size, &(gc_dots){1, {move}, {change}}, &curvature));
        memory->ring.inverse_curvatures[slot] = 1 / curvature;
        if (!(curvature > 0 && isfinite(1 / curvature)))
            gc_lbfgs_forget(memory);
    }
    return GC_OK;
}

/* Scales the preconditioner to the curvature that the latest step met. */
static gc_status rescale(const gc_lbfgs *memory, gc_objective *objective,
                         const gc_preconditioner *preconditioner, double *direction,
                         double *scratch)
{
    size_t size = memory->size, slot = slot_of_age(memory, 0);
    const double *change = change_in(memory, slot);
    double expected;
    GC_TRY(GC_ALGEBRA(objective, combine, size, 1, change, 0, NULL, scratch));
    GC_TRY(gc_preconditioner_apply(preconditioner, objective, scratch));
    GC_TRY(GC_ALGEBRA(objective, dots, size, &(gc_dots){1, {change}, {scratch}}, &expected));
    double factor = 1 / (memory->ring.inverse_curvatures[slot] * expected);
    return GC_ALGEBRA(objective, combine, size, factor, direction, 0, NULL, direction);
}

/* The recursion goes back through the pairs, and then forth with their roles exchanged. */
static gc_status correct(const gc_lbfgs *memory, gc_objective *objective, bool back,
                         double *direction)
{
    for (size_t turn = 0, count = memory->ring.count; turn < count; turn++) {
        size_t slot = slot_of_age(memory, back ? turn : count - 1 - turn);
        const double *move = move_in(memory, slot), *change = change_in(memory, slot);
        gc_correction correction = {.factor = memory->ring.inverse_curvatures[slot],
                                    .along = back ? move : change,
                                    .by = back ? change : move,
                                    .alpha = memory->alphas + slot};
        GC_TRY(GC_ALGEBRA(objective, correct, memory->size, &correction, direction));
    }
    return GC_OK;
}

gc_status gc_lbfgs_direction(const gc_lbfgs *memory, gc_objective *objective,
                             const gc_preconditioner *preconditioner, const double *gradient,
                             double *direction, double *scratch)
{
    gc_session *session = &objective->session;
    GC_TRY(gc_objective_local(
        objective, session->ops->zero(session, memory->alphas, memory->capacity * sizeof(double))));
    GC_TRY(GC_ALGEBRA(objective, combine, memory->size, -1, gradient, 0, NULL, direction));
    GC_TRY(correct(memory, objective, true, direction));
    GC_TRY(gc_preconditioner_apply(preconditioner, objective, direction));
    if (memory->ring.count > 0)
        GC_TRY(rescale(memory, objective, preconditioner, direction, scratch));
    return correct(memory, objective, false, direction);
}
