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
} gc_preconditioner;

/* `preconditioner` must be zeroed. */
gc_status gc_preconditioner_init(gc_preconditioner *preconditioner, gc_objective *objective);

/* Accepts a zeroed or half-built preconditioner. */
void gc_preconditioner_clear(gc_preconditioner *preconditioner, const gc_objective *objective);

/* A collective that measures the curvature at the passes' scores. */
gc_status gc_preconditioner_update(gc_preconditioner *preconditioner, gc_objective *objective);

/* Multiplies `vector` by the inverse. */
gc_status gc_preconditioner_apply(const gc_preconditioner *preconditioner, gc_objective *objective,
                                  double *vector);

#endif
