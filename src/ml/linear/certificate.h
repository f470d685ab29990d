/* A bound on how far the objective is above its minimum, from a point of the dual problem. */
#ifndef GC_ML_LINEAR_CERTIFICATE_H
#define GC_ML_LINEAR_CERTIFICATE_H

#include "ml/linear/objective.h"

/* The part of the gap that needs no rows. It is no bound, but says when one is worth finding. */
gc_status gc_gap_estimate(gc_objective *objective, const double *weights, const double *gradient,
                          double *estimate);

/*
 * A collective that gives the gap at `weights`, whose scores the passes hold. With a free intercept
 * it reads the rows once. `scratch` has room for a gradient.
 */
gc_status gc_gap_certify(gc_objective *objective, const double *weights, const double *gradient,
                         double *scratch, double *gap);

#endif
