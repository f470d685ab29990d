/* The direction under an L1 term. A whole step along it sets weights to exactly zero. */
#ifndef GC_ML_LINEAR_PROXIMAL_H
#define GC_ML_LINEAR_PROXIMAL_H

#include "ml/linear/lbfgs.h"

/* Leaves the weights, the gradient and the direction in the objective's mirror too. */
gc_status gc_proximal_direction(const gc_lbfgs *memory, gc_objective *objective,
                                const gc_preconditioner *preconditioner, const double *weights,
                                const double *gradient, double *direction);

#endif
