/*
 * The objective over all ranks' rows. An evaluation is one pass and one reduction. Vectors of
 * weights, here and in the rest of the trainer, lie on the trainer's device.
 */
#ifndef GC_ML_LINEAR_OBJECTIVE_H
#define GC_ML_LINEAR_OBJECTIVE_H

#include "ml/linear/algebra.h"
#include "ml/linear/passes.h"

#include <gc/operator.h>

/* A gradient's array has this many more elements, where the loss and the rows' weight travel. */
enum {
    GC_GRADIENT_EXTRA = 2
};

typedef struct gc_objective {
    gc_group *group;
    gc_operator *sum_gradients, *sum_searches;
    double l1, l2;                   /* Lambda's two parts. */
    size_t size, penalised;          /* Weights: all, and the first so many, which lambda covers. */
    double own_weight, total_weight; /* Of the rows. */
    /* A mirror on the host, which L1 and a free intercept need; otherwise NULL. */
    double *host_weights, *host_gradient, *host_direction;
    gc_session session; /* Its own, since the trainer may outlive the thread that made it. */
    gc_linear_problem problem;
    const gc_linear_passes *passes;
    void *state; /* The passes'. */
} gc_objective;

gc_status gc_objective_declare_operators(gc_objective *objective, gc_task *task);

/* Returns the status of this rank's own work. A failure aborts the group, so that none waits. */
gc_status gc_objective_local(const gc_objective *objective, gc_status status);

/* Calls one of gc_linear_algebra's functions as this rank's own work. */
#define GC_ALGEBRA(objective, function, ...)                                                       \
    gc_objective_local(objective, (objective)->session.ops->algebra->function(                     \
                                      &(objective)->session, __VA_ARGS__))

/* Frees `*vector`, which may be NULL, and allocates `count` zeros in its place. */
gc_status gc_objective_reallocate(gc_objective *objective, size_t count, double **vector);
void gc_objective_release(const gc_objective *objective, double *vector);

/* Closes the passes, if they are open. */
void gc_objective_close(gc_objective *objective);

/* Copies `vector` into host memory. */
gc_status gc_objective_read(gc_objective *objective, size_t count, const double *vector,
                            double *host);
gc_status gc_objective_mirror(gc_objective *objective, const double *weights,
                              const double *gradient);

/* Writes back what the algebra's fetch() gave. */
gc_status gc_objective_store(gc_objective *objective, size_t count, const double *host,
                             double *vector);

/* A broadcast, or a sum by GC_REDUCE or GC_ALLREDUCE, in place and through host memory. */
gc_status gc_objective_share(gc_objective *objective, gc_kind kind, double *vector, size_t count,
                             int root);

typedef struct gc_evaluation {
    double loss; /* The mean. */
    double value;
    double gradient_squared; /* With L1, of the least subgradient. */
} gc_evaluation;

/* The passes' scores must be those of `weights`. The gradient leaves out L1. */
gc_status gc_objective_evaluate(gc_objective *objective, const double *weights, double *gradient,
                                gc_evaluation *found);

/* The same for any `weights`, whose scores the passes then hold. */
gc_status gc_objective_evaluate_at(gc_objective *objective, const double *weights, double *gradient,
                                   gc_evaluation *found);

/* Makes `gradient` `scale` times itself plus `l2` times the weights, and completes `found`. */
gc_status gc_objective_regularise(gc_objective *objective, double scale, double l2,
                                  const double *weights, double *gradient, gc_evaluation *found);

typedef struct gc_line_search {
    const double *weights, *gradient, *direction;
    double value;
    bool refine; /* Also look past the largest step, and between the steps. */
    /* From the survey. The descent is what a whole step would gain if the loss did not curve. */
    double descent, weights_by_direction, direction_squared;
} gc_line_search;

/* Completes `line`, and reads no rows. With L1, the mirror must hold the line. */
gc_status gc_objective_survey(gc_objective *objective, gc_line_search *line);

/*
 * Finds a step that lowers the objective, or 0, and moves the passes' scores by it. With L1, the
 * step is at most 1.
 */
gc_status gc_objective_search(gc_objective *objective, const gc_line_search *line, double *step);

#endif
