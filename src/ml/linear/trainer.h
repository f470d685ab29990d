/* Every member holds the trainer's whole state, so any survivor can hand it on. */
#ifndef GC_ML_LINEAR_TRAINER_H
#define GC_ML_LINEAR_TRAINER_H

#include "ml/linear/columns.h"
#include "ml/linear/lbfgs.h"
#include "ml/linear/model.h"

struct gc_linear_trainer {
    gc_linear_options options;
    gc_objective objective;
    gc_used_columns used;
    double *targets;
    size_t total_rows, total_values; /* Of the data that the state belongs to. */

    /* The state. It changes only after an iteration's last collective. */
    double *weights; /* Of the used columns. */
    double *history; /* On the host, like the model. */
    size_t history_count, history_capacity;
    gc_lbfgs memory;

    /* Derived from the state on each resume. */
    bool ready;
    gc_linear_model *model;
    gc_linear_stop stop;
    double gap;
    double *gradient;
    double gradient_squared;
    gc_preconditioner preconditioner;
    size_t preconditioned_at; /* history_count at its update, or 0. */

    double *direction, *next_weights, *next_gradient;
};

gc_status gc_trainer_reserve_history(gc_linear_trainer *trainer, size_t count);

/* Makes next_weights the state after `history_count` - 1 iterations. */
void gc_trainer_commit(gc_linear_trainer *trainer, size_t history_count);

/* Decides from the gradient whether to stop. */
void gc_trainer_check_convergence(gc_linear_trainer *trainer);

/* The weights of the model that row `row` of the state stands for. */
double *gc_trainer_model_row(const gc_linear_trainer *trainer, size_t row);

/* Also brings the model up to date. */
gc_status gc_trainer_report(gc_linear_trainer *trainer, gc_linear_progress *progress);

#endif
