/* One iteration: a direction, one reduction to search along it, and one for the new gradient. */
#include "ml/linear/trainer.h"

#include "base/error.h"
#include "base/sized.h"
#include "ml/context/context.h"

#include <math.h>
#include <stdlib.h>

static bool is_amount(double value)
{
    return value >= 0 && isfinite(value);
}

static gc_status check_options(const gc_linear_options *options)
{
    if ((unsigned)options->loss > GC_LINEAR_SOFTMAX ||
        (unsigned)options->method > GC_LINEAR_STEEPEST)
        return gc_fail_invalid("there is no such loss or method");
    if (!is_amount(options->lambda) || !is_amount(options->tolerance) ||
        !is_amount(options->positive_weight) || !is_amount(options->negative_weight))
        return gc_fail_invalid("lambda, the tolerance and the classes' weights must be finite, and "
                               "not negative");
    if (options->loss != GC_LINEAR_LOGISTIC &&
        (options->one_against_rest || options->positive_weight || options->negative_weight))
        return gc_fail_invalid("only the logistic losses have a positive class or class weights");
    return GC_OK;
}

gc_status gc_linear_trainer_create(gc_task *task, gc_group *group, const gc_linear_options *options,
                                   gc_linear_trainer **trainer)
{
    if (!trainer || (group && !task))
        return gc_fail_invalid(
            "gc_linear_trainer_create needs the group's task, and a place for the "
            "trainer");
    gc_linear_options given;
    GC_TRY(gc_sized_read(&given, sizeof given, options, "gc_linear_options"));
    GC_TRY(check_options(&given));
    gc_session *session;
    GC_TRY(gc_context_session(NULL, gc_context_default_device(NULL), &session));
    gc_linear_trainer *made = calloc(1, sizeof *made);
    if (!made)
        return gc_fail_memory();
    made->options = given;
    made->objective = (gc_objective){.group = group,
                                     .lambda = given.lambda,
                                     .session = {.ops = session->ops, .device = session->device},
                                     .passes = session->ops->linear};
    gc_status status = group ? gc_objective_declare_operators(&made->objective, task) : GC_OK;
    if (status == GC_OK)
        status = session->ops->open(&made->objective.session);
    if (status == GC_OK)
        *trainer = made;
    else
        free(made);
    return status;
}

void gc_linear_trainer_free(gc_linear_trainer *trainer)
{
    if (!trainer)
        return;
    gc_objective *objective = &trainer->objective;
    if (objective->state)
        objective->passes->close(objective->state);
    gc_preconditioner_clear(&trainer->preconditioner, objective);
    double *vectors[] = {trainer->weights,      trainer->memory.pairs, trainer->memory.alphas,
                         trainer->gradient,     trainer->direction,    trainer->next_weights,
                         trainer->next_gradient};
    for (size_t i = 0; i < sizeof vectors / sizeof *vectors; i++)
        gc_objective_release(objective, vectors[i]);
    objective->session.ops->close(&objective->session);
    gc_linear_model_free(trainer->model);
    gc_used_columns_clear(&trainer->used);
    free(trainer->targets);
    free(trainer->history);
    free(trainer);
}

gc_status gc_trainer_reserve_history(gc_linear_trainer *trainer, size_t count)
{
    if (count <= trainer->history_capacity)
        return GC_OK;
    double *history = reallocarray(trainer->history, 2 * count, sizeof *history);
    if (!history)
        return gc_objective_local(&trainer->objective, gc_fail_memory());
    trainer->history = history;
    trainer->history_capacity = 2 * count;
    return GC_OK;
}

static void swap(double **a, double **b)
{
    double *kept = *a;
    *a = *b;
    *b = kept;
}

void gc_trainer_commit(gc_linear_trainer *trainer, size_t history_count)
{
    swap(&trainer->weights, &trainer->next_weights);
    trainer->history_count = history_count;
    if (trainer->objective.group)
        gc_group_set_step(trainer->objective.group, history_count);
}

static double latest_value(const gc_linear_trainer *trainer)
{
    return trainer->history[trainer->history_count - 1];
}

/* An objective that curves by at least lambda is within |g|^2 / (2 lambda) of its minimum. */
void gc_trainer_check_convergence(gc_linear_trainer *trainer)
{
    const gc_linear_options *options = &trainer->options;
    double squared = trainer->gradient_squared;
    double scale = 2 * options->lambda * latest_value(trainer);
    trainer->gap = scale > 0 ? squared / scale : latest_value(trainer) == 0 ? 0 : INFINITY;
    trainer->stop = trainer->gap <= options->tolerance             ? GC_LINEAR_CONVERGED
                    : trainer->history_count > options->iterations ? GC_LINEAR_OUT_OF_ITERATIONS
                                                                   : GC_LINEAR_RUNNING;
}

double *gc_trainer_model_row(const gc_linear_trainer *trainer, size_t row)
{
    const gc_linear_problem *problem = &trainer->objective.problem;
    if (row == problem->data.features)
        row = trainer->model->info.features;
    else if (trainer->used.originals)
        row = trainer->used.originals[row];
    return trainer->model->weights + row * problem->outputs;
}

gc_status gc_trainer_report(gc_linear_trainer *trainer, gc_linear_progress *progress)
{
    size_t outputs = trainer->objective.problem.outputs;
    double *host;
    gc_status status =
        GC_ALGEBRA(&trainer->objective, fetch, trainer->objective.size, trainer->weights, &host);
    if (status != GC_OK) {
        trainer->ready = false;
        return status;
    }
    for (size_t row = 0; row < trainer->objective.problem.width; row++) {
        double *weights = gc_trainer_model_row(trainer, row);
        for (size_t k = 0; k < outputs; k++)
            weights[k] = host[row * outputs + k];
    }
    gc_linear_progress now = {.stop = trainer->stop,
                              .iterations = trainer->history_count - 1,
                              .objective = latest_value(trainer),
                              .gap = trainer->gap,
                              .history = trainer->history,
                              .model = trainer->model};
    return gc_sized_give(progress, &now, sizeof now, "gc_linear_progress");
}

/* The curvature changes fast at first and then settles. The squared loss's never changes. */
static bool preconditioner_is_due(const gc_linear_trainer *trainer)
{
    size_t last = trainer->preconditioned_at;
    return last == 0 ||
           (trainer->options.loss != GC_LINEAR_SQUARED && trainer->history_count >= 2 * last + 1);
}

static gc_status find_direction(gc_linear_trainer *trainer)
{
    gc_objective *objective = &trainer->objective;
    if (trainer->options.method == GC_LINEAR_STEEPEST)
        return GC_ALGEBRA(objective, combine, objective->size, -1, trainer->gradient, 0, NULL,
                          trainer->direction);
    if (preconditioner_is_due(trainer)) {
        GC_TRY(gc_preconditioner_update(&trainer->preconditioner, objective));
        trainer->preconditioned_at = trainer->history_count;
        /* New blocks estimate the curvature better than the old pairs; a diagonal does not. */
        if (trainer->preconditioner.curvature.blocks)
            gc_lbfgs_forget(&trainer->memory);
    }
    return gc_lbfgs_direction(&trainer->memory, objective, &trainer->preconditioner,
                              trainer->gradient, trainer->direction, trainer->next_weights);
}

/* Leaves the state as it is unless the objective falls. */
static gc_status try_step(gc_linear_trainer *trainer, bool *moved)
{
    gc_objective *objective = &trainer->objective;
    bool remembers = trainer->options.method == GC_LINEAR_LBFGS;
    GC_TRY(find_direction(trainer));
    gc_line_search line = {.weights = trainer->weights,
                           .gradient = trainer->gradient,
                           .direction = trainer->direction,
                           .value = latest_value(trainer),
                           .refine = remembers};
    double step;
    gc_evaluation next;
    *moved = false;
    GC_TRY(gc_objective_search(objective, &line, &step));
    if (step == 0)
        return GC_OK;
    GC_TRY(GC_ALGEBRA(objective, combine, objective->size, 1, line.weights, step, line.direction,
                      trainer->next_weights));
    GC_TRY(gc_objective_evaluate(objective, trainer->next_weights, trainer->next_gradient, &next));
    if (!(next.value < line.value))
        return gc_objective_local(objective,
                                  objective->passes->set_weights(objective->state, line.weights));

    if (remembers)
        GC_TRY(gc_lbfgs_remember(&trainer->memory, objective, step, line.direction,
                                 trainer->gradient, trainer->next_gradient));
    swap(&trainer->gradient, &trainer->next_gradient);
    trainer->gradient_squared = next.gradient_squared;
    trainer->history[trainer->history_count] = next.value;
    gc_trainer_commit(trainer, trainer->history_count + 1);
    *moved = true;
    return GC_OK;
}

static gc_status iterate(gc_linear_trainer *trainer)
{
    bool moved;
    GC_TRY(gc_trainer_reserve_history(trainer, trainer->history_count + 1));
    GC_TRY(try_step(trainer, &moved));
    if (!moved && trainer->memory.ring.count > 0) {
        /* Stale curvature can give a bad direction, which must not be taken for convergence. */
        gc_lbfgs_forget(&trainer->memory);
        trainer->preconditioned_at = 0;
        GC_TRY(try_step(trainer, &moved));
    }
    if (moved)
        gc_trainer_check_convergence(trainer);
    else
        trainer->stop = GC_LINEAR_AT_PRECISION;
    return GC_OK;
}

gc_status gc_linear_trainer_step(gc_linear_trainer *trainer, gc_linear_progress *progress)
{
    if (!trainer)
        return gc_fail_invalid("gc_linear_trainer_step needs a trainer");
    if (!trainer->ready)
        return gc_fail_invalid("call gc_linear_trainer_resume first, and again after a failure");
    gc_status status = trainer->stop == GC_LINEAR_RUNNING ? iterate(trainer) : GC_OK;
    trainer->ready = status == GC_OK;
    GC_TRY(gc_trainer_report(trainer, progress));
    return status;
}
