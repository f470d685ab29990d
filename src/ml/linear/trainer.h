/* Every member holds the trainer's whole state, so any survivor can hand it on. */
#ifndef GC_ML_LINEAR_TRAINER_H
#define GC_ML_LINEAR_TRAINER_H

#include "ml/linear/columns.h"
#include "ml/linear/lbfgs.h"
#include "ml/linear/model.h"
#include "ml/linear/validation.h"

struct gc_linear_trainer {
    gc_linear_options options; /* Its pointers are to the trainer's own copies. */
    char *positive_name;
    gc_objective objective;
    gc_used_columns used;
    gc_rows rows;
    size_t total_rows, total_values; /* Of the data that the state belongs to. */

    /* The state. It changes only after an iteration's last collective. */
    double *weights; /* Of the used columns. */
    double *history; /* On the host, like the model. */
    size_t history_count, history_capacity;
    gc_lbfgs memory;
    gc_validation validation;

    /* Derived from the state on each resume. */
    bool ready;
    gc_linear_model *model;
    gc_linear_stop stop;
    double lambda, gap;
    double certified_at; /* The gap's estimate when it was last found. */
    double *gradient;
    gc_evaluation at;
    gc_preconditioner preconditioner;
    size_t preconditioned_at;  /* history_count at its update, or 0. */
    size_t preconditioner_age; /* In iterations, over all fits. */
    double least_gradient;     /* The lowest gradient_squared that polishing has met, */
    int idle_steps;            /* and its steps since then. */

    double *direction, *next_weights, *next_gradient;
};

gc_status gc_trainer_reserve_history(gc_linear_trainer *trainer, size_t count);

/* Makes next_weights the state after `history_count` - 1 iterations. */
void gc_trainer_commit(gc_linear_trainer *trainer, size_t history_count);

/* The same for the weights as they are. */
void gc_trainer_declare(gc_linear_trainer *trainer, size_t history_count);

static inline double gc_trainer_value(const gc_linear_trainer *trainer)
{
    return trainer->history[trainer->history_count - 1];
}

/* A collective that derives all that the current fit's steps need from the state. */
gc_status gc_trainer_open_fit(gc_linear_trainer *trainer);

/* A collective that records a fit of cross-validation, which has stopped, and begins the next. */
gc_status gc_trainer_next_fit(gc_linear_trainer *trainer);

/* A collective that decides whether the fit stops. It does if no step helps, which `is_stuck`. */
gc_status gc_trainer_check_convergence(gc_linear_trainer *trainer, bool is_stuck);

/* The weights of the model that row `row` of the state stands for. */
double *gc_trainer_model_row(const gc_linear_trainer *trainer, size_t row);

/* Also brings the model up to date. */
gc_status gc_trainer_report(gc_linear_trainer *trainer, gc_linear_progress *progress);

#endif
