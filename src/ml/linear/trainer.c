/* One iteration: a direction, one reduction to search along it, and one for the new gradient. */
#include "ml/linear/trainer.h"

#include "base/error.h"
#include "base/sized.h"
#include "ml/context/context.h"
#include "ml/linear/proximal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    PATH_PATIENCE = 4,   /* Along a path, iterations take this many times as long as updates. */
    MOST_IDLE_STEPS = 12 /* L-BFGS does not shrink the gradient in every step. */
};

static bool is_amount(double value)
{
    return value >= 0 && isfinite(value);
}

static gc_status check_options(const gc_linear_options *options)
{
    if ((unsigned)options->loss > GC_LINEAR_SQUARED_HINGE ||
        (unsigned)options->method > GC_LINEAR_STEEPEST)
        return gc_fail_invalid("there is no such loss or method");
    if (!is_amount(options->lambda) || !is_amount(options->tolerance) ||
        !is_amount(options->fold_tolerance) || !is_amount(options->positive_weight) ||
        !is_amount(options->negative_weight))
        return gc_fail_invalid(
            "lambda, the tolerances and the classes' weights must be finite, and "
            "not negative");
    if (options->loss != GC_LINEAR_LOGISTIC && options->loss != GC_LINEAR_SQUARED_HINGE &&
        (options->one_against_rest || options->positive_weight || options->negative_weight))
        return gc_fail_invalid(
            "only the logistic and hinge losses have a positive class or class weights");
    if (options->positive_name && !options->one_against_rest)
        return gc_fail_invalid("positive_name needs one_against_rest");
    if (options->flags & ~(uint64_t)(GC_LINEAR_FREE_INTERCEPT | GC_LINEAR_BALANCED))
        return gc_fail_invalid("gc_linear_options has an unknown flag");
    if ((options->flags & GC_LINEAR_BALANCED) && options->loss == GC_LINEAR_SQUARED)
        return gc_fail_invalid("the squared loss has no classes to balance");
    if (!(options->l1_ratio >= 0 && options->l1_ratio <= 1))
        return gc_fail_invalid("the L1 ratio must be from 0 to 1");
    if (options->l1_ratio > 0 && options->method != GC_LINEAR_LBFGS)
        return gc_fail_invalid("steepest descent cannot train with L1");
    return GC_OK;
}

static gc_status keep_options(gc_linear_trainer *trainer, const gc_linear_options *given)
{
    GC_TRY(gc_validation_init(&trainer->validation, given));
    trainer->positive_name = given->positive_name ? strdup(given->positive_name) : NULL;
    trainer->options = *given;
    trainer->options.lambdas = trainer->validation.lambdas;
    trainer->options.positive_name = trainer->positive_name;
    trainer->options.intercept |= (given->flags & GC_LINEAR_FREE_INTERCEPT) != 0;
    return given->positive_name && !trainer->positive_name ? gc_fail_memory() : GC_OK;
}

static void discard(gc_linear_trainer *trainer)
{
    gc_validation_clear(&trainer->validation);
    free(trainer->positive_name);
    free(trainer);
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
    made->objective = (gc_objective){.group = group,
                                     .session = {.ops = session->ops, .device = session->device},
                                     .passes = session->ops->linear};
    gc_status status = keep_options(made, &given);
    if (status == GC_OK && group)
        status = gc_objective_declare_operators(&made->objective, task);
    if (status == GC_OK)
        status = session->ops->open(&made->objective.session);
    if (status == GC_OK)
        *trainer = made;
    else
        discard(made);
    return status;
}

void gc_linear_trainer_free(gc_linear_trainer *trainer)
{
    if (!trainer)
        return;
    gc_objective *objective = &trainer->objective;
    gc_objective_close(objective);
    gc_preconditioner_clear(&trainer->preconditioner, objective);
    double *vectors[] = {trainer->weights,      trainer->memory.pairs, trainer->memory.alphas,
                         trainer->gradient,     trainer->direction,    trainer->next_weights,
                         trainer->next_gradient};
    for (size_t i = 0; i < sizeof vectors / sizeof *vectors; i++)
        gc_objective_release(objective, vectors[i]);
    objective->session.ops->close(&objective->session);
    gc_linear_model_free(trainer->model);
    gc_used_columns_clear(&trainer->used);
    gc_rows_clear(&trainer->rows);
    free(objective->host_weights);
    free(trainer->history);
    discard(trainer);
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

void gc_trainer_declare(gc_linear_trainer *trainer, size_t history_count)
{
    trainer->history_count = history_count;
    if (trainer->objective.group)
        gc_group_set_step(trainer->objective.group,
                          ((uint64_t)trainer->validation.done << 40) + history_count);
}

void gc_trainer_commit(gc_linear_trainer *trainer, size_t history_count)
{
    swap(&trainer->weights, &trainer->next_weights);
    gc_trainer_declare(trainer, history_count);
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
    /* A failure between two fits leaves the second without a history. */
    bool has_begun = trainer->history_count > 0;
    gc_linear_progress now = {.stop = trainer->stop,
                              .iterations = trainer->history_count - has_begun,
                              .objective = has_begun ? gc_trainer_value(trainer) : NAN,
                              .gap = trainer->gap,
                              .history = trainer->history,
                              .model = trainer->model,
                              .lambda = trainer->lambda};
    gc_validation_report(&trainer->validation, &now);
    return gc_sized_give(progress, &now, sizeof now, "gc_linear_progress");
}

/*
 * The curvature changes fast at first and then settles, and the squared loss's never changes. But
 * it drifts along a path of lambdas, and the hinge's jumps whenever a row crosses the margin. Those
 * get their updates by the time that the iterations have taken.
 */
static bool preconditioner_is_due(const gc_linear_trainer *trainer)
{
    size_t last = trainer->preconditioned_at;
    gc_linear_loss loss = trainer->options.loss;
    double earned = (double)trainer->preconditioner_age / trainer->preconditioner.cost;
    if (last == 0 || loss == GC_LINEAR_SQUARED)
        return last == 0;
    if (loss == GC_LINEAR_SQUARED_HINGE && trainer->preconditioner.curvature.blocks)
        return earned >= (trainer->options.folds ? PATH_PATIENCE : 1);
    if (gc_validation_fits_left(&trainer->validation) > 0)
        return earned >= PATH_PATIENCE;
    return trainer->history_count >= 2 * last + 1;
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
        trainer->preconditioner_age = 0;
        /* New blocks estimate the curvature better than the old pairs; a diagonal does not. */
        if (trainer->preconditioner.curvature.blocks)
            gc_lbfgs_forget(&trainer->memory);
    }
    GC_TRY(gc_preconditioner_follow(&trainer->preconditioner, objective));
    if (objective->l1 > 0)
        return gc_proximal_direction(&trainer->memory, objective, &trainer->preconditioner,
                                     trainer->weights, trainer->gradient, trainer->direction);
    return gc_lbfgs_direction(&trainer->memory, objective, &trainer->preconditioner,
                              trainer->gradient, trainer->direction, trainer->next_weights);
}

static gc_status evaluate_step(gc_linear_trainer *trainer, double step, gc_evaluation *next)
{
    gc_objective *objective = &trainer->objective;
    GC_TRY(GC_ALGEBRA(objective, combine, objective->size, 1, trainer->weights, step,
                      trainer->direction, trainer->next_weights));
    return gc_objective_evaluate(objective, trainer->next_weights, trainer->next_gradient, next);
}

static gc_status set_scores(gc_objective *objective, const double *weights)
{
    return gc_objective_local(objective, objective->passes->set_weights(objective->state, weights));
}

/* Without a search, which would have moved the scores. */
static gc_status evaluate_whole_step(gc_linear_trainer *trainer, gc_evaluation *next)
{
    gc_objective *objective = &trainer->objective;
    GC_TRY(GC_ALGEBRA(objective, combine, objective->size, 1, trainer->weights, 1,
                      trainer->direction, trainer->next_weights));
    return gc_objective_evaluate_at(objective, trainer->next_weights, trainer->next_gradient, next);
}

/*
 * Near the optimum, rounding hides a step's gain in the objective while the gradient is still far
 * above its own rounding, and L1's gap is in proportion to the gradient. So whole steps are taken
 * while they shrink the gradient.
 */
static gc_status polish(gc_linear_trainer *trainer, gc_evaluation *next, bool *moved)
{
    gc_objective *objective = &trainer->objective;
    if (objective->problem.keeps_bits || trainer->options.method != GC_LINEAR_LBFGS)
        return GC_OK;
    GC_TRY(evaluate_whole_step(trainer, next));
    double value = gc_trainer_value(trainer);
    trainer->least_gradient = fmin(trainer->least_gradient, trainer->at.gradient_squared);
    bool is_least = next->gradient_squared < 0.9 * trainer->least_gradient;
    *moved = next->value <= value * (1 + 64 * DBL_EPSILON) &&
             (is_least || trainer->idle_steps < MOST_IDLE_STEPS);
    trainer->idle_steps = is_least ? 0 : trainer->idle_steps + 1;
    next->value = fmin(next->value, value);
    return *moved ? GC_OK : set_scores(objective, trainer->weights);
}

/* From a warm start, a whole step is nearly always good, and a search would double its cost. */
static gc_status try_whole_step(gc_linear_trainer *trainer, gc_evaluation *next)
{
    gc_objective *objective = &trainer->objective;
    GC_TRY(evaluate_whole_step(trainer, next));
    return next->value < gc_trainer_value(trainer) ? GC_OK
                                                   : set_scores(objective, trainer->weights);
}

/*
 * A fold's fit needs no certificate, which at a small lambda takes most of the iterations. It ends
 * when the next step promises little, but not before it has left the last lambda's weights.
 */
static bool fold_is_near(const gc_linear_trainer *trainer, const gc_line_search *line)
{
    return gc_validation_fits_left(&trainer->validation) > 0 && trainer->history_count > 1 &&
           line->descent > 0 && line->descent / 2 <= trainer->options.fold_tolerance * line->value;
}

/* Leaves the state as it is unless the step helps. */
static gc_status try_step(gc_linear_trainer *trainer, bool *moved)
{
    gc_objective *objective = &trainer->objective;
    bool remembers = trainer->options.method == GC_LINEAR_LBFGS;
    GC_TRY(find_direction(trainer));
    gc_line_search line = {.weights = trainer->weights,
                           .gradient = trainer->gradient,
                           .direction = trainer->direction,
                           .value = gc_trainer_value(trainer),
                           .refine = remembers};
    GC_TRY(gc_objective_survey(objective, &line));
    if (remembers && fold_is_near(trainer, &line)) {
        trainer->stop = GC_LINEAR_CONVERGED;
        return GC_OK;
    }
    trainer->preconditioner_age++;
    double step = 1;
    gc_evaluation next = {.value = INFINITY};
    if (remembers && trainer->options.folds)
        GC_TRY(try_whole_step(trainer, &next));
    if (!(next.value < line.value)) {
        GC_TRY(gc_objective_search(objective, &line, &step));
        if (step > 0)
            GC_TRY(evaluate_step(trainer, step, &next));
    }
    *moved = next.value < line.value;
    if (!*moved) {
        if (step > 0)
            GC_TRY(set_scores(objective, line.weights));
        step = 1;
        GC_TRY(polish(trainer, &next, moved));
    }
    if (!*moved)
        return GC_OK;

    if (remembers)
        GC_TRY(gc_lbfgs_remember(&trainer->memory, objective, step, line.direction,
                                 trainer->gradient, trainer->next_gradient));
    swap(&trainer->gradient, &trainer->next_gradient);
    trainer->at = next;
    trainer->history[trainer->history_count] = next.value;
    gc_trainer_commit(trainer, trainer->history_count + 1);
    return GC_OK;
}

static gc_status iterate(gc_linear_trainer *trainer)
{
    bool moved = false;
    GC_TRY(gc_trainer_reserve_history(trainer, trainer->history_count + 1));
    GC_TRY(try_step(trainer, &moved));
    if (trainer->stop != GC_LINEAR_RUNNING)
        return GC_OK;
    if (!moved && trainer->memory.ring.count > 0) {
        /* Stale curvature can give a bad direction, which must not be taken for convergence. */
        gc_lbfgs_forget(&trainer->memory);
        trainer->preconditioned_at = 0;
        GC_TRY(try_step(trainer, &moved));
    }
    return gc_trainer_check_convergence(trainer, !moved);
}

gc_status gc_linear_trainer_step(gc_linear_trainer *trainer, gc_linear_progress *progress)
{
    if (!trainer)
        return gc_fail_invalid("gc_linear_trainer_step needs a trainer");
    if (!trainer->ready)
        return gc_fail_invalid("call gc_linear_trainer_resume first, and again after a failure");
    gc_status status = GC_OK;
    if (trainer->stop == GC_LINEAR_RUNNING)
        status = iterate(trainer);
    else if (gc_validation_fits_left(&trainer->validation) > 0)
        status = gc_trainer_next_fit(trainer);
    trainer->ready = status == GC_OK;
    GC_TRY(gc_trainer_report(trainer, progress));
    return status;
}
