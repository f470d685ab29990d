/* A fit's beginning and its end: one lambda on one set of rows. Cross-validation runs many. */
#include "base/error.h"
#include "ml/data/spmd.h"
#include "ml/linear/certificate.h"
#include "ml/linear/trainer.h"

#include <math.h>

static void choose_lambda(gc_linear_trainer *trainer)
{
    const gc_linear_options *options = &trainer->options;
    trainer->lambda = options->folds ? gc_validation_lambda(&trainer->validation) : options->lambda;
    trainer->objective.l1 = trainer->lambda * options->l1_ratio;
    trainer->objective.l2 = trainer->lambda * (1 - options->l1_ratio);
    trainer->gap = trainer->certified_at = INFINITY;
    trainer->least_gradient = INFINITY;
    trainer->idle_steps = 0;
}

static gc_status open_passes(gc_linear_trainer *trainer)
{
    gc_objective *objective = &trainer->objective;
    gc_objective_close(objective);
    GC_TRY(gc_rows_weigh(objective->group, &trainer->rows, gc_validation_fold(&trainer->validation),
                         trainer->options.flags & GC_LINEAR_BALANCED, &objective->own_weight,
                         &objective->total_weight));
    objective->problem.targets = trainer->rows.targets;
    objective->problem.factors = trainer->rows.factors;
    return gc_spmd_status(objective->group,
                          objective->passes->open(&objective->problem, &objective->state));
}

/* Takes the evaluation of the weights as the fit's start, unless it is under way. */
static gc_status begin(gc_linear_trainer *trainer)
{
    if (!isfinite(trainer->at.value + trainer->at.gradient_squared))
        return gc_fail_invalid("the objective or its gradient overflows; scale the data down");
    GC_TRY(gc_trainer_reserve_history(trainer, 1));
    if (trainer->history_count == 0) {
        trainer->history[0] = trainer->at.value;
        gc_trainer_declare(trainer, 1);
    }
    return gc_trainer_check_convergence(trainer, false);
}

gc_status gc_trainer_open_fit(gc_linear_trainer *trainer)
{
    gc_objective *objective = &trainer->objective;
    choose_lambda(trainer);
    trainer->preconditioned_at = 0;
    GC_TRY(open_passes(trainer));
    GC_TRY(gc_objective_evaluate_at(objective, trainer->weights, trainer->gradient, &trainer->at));
    return begin(trainer);
}

/* The scores and the loss's gradient stay as they are, so no row is read. */
static gc_status follow_path(gc_linear_trainer *trainer)
{
    gc_objective *objective = &trainer->objective;
    double before = objective->l2;
    bool had_l1 = objective->l1 > 0;
    choose_lambda(trainer);
    /* At a lambda of 0, L1 ends, and the preconditioner takes another form. */
    if (had_l1 && objective->l1 == 0)
        trainer->preconditioned_at = 0;
    GC_TRY(gc_lbfgs_follow(&trainer->memory, objective, objective->l2 - before));
    GC_TRY(gc_objective_regularise(objective, 1, objective->l2 - before, trainer->weights,
                                   trainer->gradient, &trainer->at));
    return begin(trainer);
}

gc_status gc_trainer_next_fit(gc_linear_trainer *trainer)
{
    gc_objective *objective = &trainer->objective;
    gc_validation *validation = &trainer->validation;
    size_t fold = gc_validation_fold(validation);
    double *scores;
    GC_TRY(GC_ALGEBRA(objective, fetch, objective->problem.data.rows * objective->problem.outputs,
                      objective->passes->scores(objective->state), &scores));
    GC_TRY(gc_validation_record(objective->group, validation, &trainer->rows, &trainer->model->info,
                                scores, trainer->stop == GC_LINEAR_OUT_OF_ITERATIONS));
    gc_trainer_declare(trainer, 0);
    if (gc_validation_fold(validation) == fold)
        return follow_path(trainer);
    /* These weights have seen the next fold's rows. */
    gc_lbfgs_forget(&trainer->memory);
    gc_session *session = &objective->session;
    GC_TRY(gc_objective_local(objective, session->ops->zero(session, trainer->weights,
                                                            objective->size * sizeof(double))));
    return gc_trainer_open_fit(trainer);
}

/*
 * The objective falls, so an earlier gap is still a bound. A new one is found when it may end the
 * fit, and now and then to show progress.
 */
static gc_status renew_gap(gc_linear_trainer *trainer, bool is_last)
{
    gc_objective *objective = &trainer->objective;
    double value = gc_trainer_value(trainer), estimate, gap;
    GC_TRY(gc_gap_estimate(objective, trainer->weights, trainer->gradient, &estimate));
    estimate /= value;
    if (!is_last &&
        estimate > fmax(trainer->options.tolerance, fmin(trainer->certified_at, 1) / 100))
        return GC_OK;
    GC_TRY(gc_gap_certify(objective, trainer->weights, trainer->gradient, trainer->next_gradient,
                          &gap));
    trainer->certified_at = estimate;
    trainer->gap = fmin(trainer->gap, fmax(gap, 0) / value);
    return GC_OK;
}

gc_status gc_trainer_check_convergence(gc_linear_trainer *trainer, bool is_stuck)
{
    const gc_objective *objective = &trainer->objective;
    double value = gc_trainer_value(trainer), scale = 2 * trainer->lambda * value;
    bool ran_out = trainer->history_count > trainer->options.iterations;
    if (!(scale > 0)) {
        trainer->gap = value == 0 ? 0 : INFINITY;
    } else if (!objective->host_weights) {
        /* An objective that curves by at least lambda is within |g|^2 / (2 lambda) of its least. */
        trainer->gap = trainer->at.gradient_squared / scale;
    } else {
        /* No loss is negative, which bounds the gap too. */
        trainer->gap = fmin(trainer->gap, 1);
        GC_TRY(renew_gap(trainer, is_stuck || ran_out));
    }
    trainer->stop = trainer->gap <= trainer->options.tolerance ? GC_LINEAR_CONVERGED
                    : is_stuck                                 ? GC_LINEAR_AT_PRECISION
                    : ran_out                                  ? GC_LINEAR_OUT_OF_ITERATIONS
                                                               : GC_LINEAR_RUNNING;
    return GC_OK;
}
