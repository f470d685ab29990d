/* L-BFGS's memory: the latest steps, and how each changed the gradient. */
#ifndef GC_ML_LINEAR_LBFGS_H
#define GC_ML_LINEAR_LBFGS_H

#include "ml/linear/preconditioner.h"

enum {
    GC_LBFGS_MOST_PAIRS = 40
};

/* Which pairs are in use; they form a ring. */
typedef struct gc_lbfgs_ring {
    size_t count, next;
    double inverse_curvatures[GC_LBFGS_MOST_PAIRS];
} gc_lbfgs_ring;

typedef struct gc_lbfgs {
    size_t size, capacity;
    double *pairs;  /* Each is a step, then a change of gradient. Untouched until it is used. */
    double *alphas; /* Scratch, one for each pair. */
    gc_lbfgs_ring ring;
} gc_lbfgs;

/* How many pairs suit the problem. */
size_t gc_lbfgs_capacity(const gc_linear_problem *problem);

void gc_lbfgs_forget(gc_lbfgs *memory);

/* The pair that is `age` older than the latest. */
double *gc_lbfgs_pair(const gc_lbfgs *memory, size_t age);

gc_status gc_lbfgs_remember(gc_lbfgs *memory, gc_objective *objective, double step,
                            const double *direction, const double *old_gradient,
                            const double *new_gradient);

/* Makes the pairs what they would be if the objective had curved by `more` in its L2 term. */
gc_status gc_lbfgs_follow(gc_lbfgs *memory, gc_objective *objective, double more);

/* `scratch` has room for the weights. */
gc_status gc_lbfgs_direction(const gc_lbfgs *memory, gc_objective *objective,
                             const gc_preconditioner *preconditioner, const double *gradient,
                             double *direction, double *scratch);

#endif
