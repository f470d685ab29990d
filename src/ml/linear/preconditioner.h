/*
 * An approximation of the Hessian, which L-BFGS starts from in place of the identity: a dense
 * block for each output where that is cheap beside the passes, and otherwise the diagonal. It
 * changes the path to the optimum, never the objective.
 */
#ifndef GC_ML_LINEAR_PRECONDITIONER_H
#define GC_ML_LINEAR_PRECONDITIONER_H

#include "ml/linear/objective.h"

typedef struct gc_preconditioner {
    gc_curvature curvature;
    /* With L1: the objective's curvature, with whole blocks, and not inverted. */
    gc_curvature on_host;
    double sample; /* Rows for a block, over all ranks. */
    double cost;   /* Of an update, roughly, in iterations. */
    double *kept;  /* The loss's curvature, for the next lambda; or NULL. */
} gc_preconditioner;

/* `preconditioner` must be zeroed. One that `follows` a path of lambdas takes twice the memory. */
gc_status gc_preconditioner_init(gc_preconditioner *preconditioner, gc_objective *objective,
                                 bool follows);

/* Accepts a zeroed or half-built preconditioner. */
void gc_preconditioner_clear(gc_preconditioner *preconditioner, const gc_objective *objective);

/* A collective that measures the curvature at the passes' scores. */
gc_status gc_preconditioner_update(gc_preconditioner *preconditioner, gc_objective *objective);

/* A collective that takes the last update's curvature on to the objective's lambda. */
gc_status gc_preconditioner_follow(gc_preconditioner *preconditioner, gc_objective *objective);

/* Multiplies `vector` by the inverse. */
gc_status gc_preconditioner_apply(const gc_preconditioner *preconditioner, gc_objective *objective,
                                  double *vector);

#endif
