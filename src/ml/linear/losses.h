/* The losses as functions of the rows' scores. None overflows where its value does not. */
#ifndef GC_ML_LINEAR_LOSSES_H
#define GC_ML_LINEAR_LOSSES_H

#include "ml/linear/passes.h"

#include <math.h>

/*
 * A row's loss is a + log(1 + b). Over a run of rows of equal weight the logarithms add up to that
 * of a product, which saves one for every row and step. The product is kept less one, so that small
 * losses stay exact, and a run is too short for it to overflow with the most classes.
 */
enum {
    GC_RUN_ROWS = 64
};

/* exp() of a number that is not positive, without its slow path for results that underflow. */
static inline double gc_decay(double exponent)
{
    return exponent < -700 ? 0 : exp(exponent);
}

static inline size_t gc_highest(const double *scores, size_t classes)
{
    size_t best = 0;
    for (size_t k = 1; k < classes; k++)
        best = scores[k] > scores[best] ? k : best;
    return best;
}

/* log(1 + exp(-margin)) */
double gc_logistic_loss(double margin);

/* Also stores the probability of each class. */
double gc_softmax_loss(const double *scores, size_t classes, size_t target, double *probabilities);

/* All that multiplies a row's loss. */
static inline double gc_loss_factor(const gc_linear_problem *problem, size_t row)
{
    double factor = problem->factors ? problem->factors[row] : 1;
    bool two_sided = problem->outputs == 1 && problem->loss != GC_LINEAR_SQUARED;
    return two_sided ? factor * problem->class_weights[(int)problem->targets[row]] : factor;
}

/*
 * For the rows from `first` to before `end`, stores the derivative by each score and returns the
 * sum of the losses. That has extra precision, because the last steps change only its last digits.
 */
long double gc_loss_derivatives(const gc_linear_problem *problem, size_t first, size_t end,
                                const double *scores, double *derivatives);

/* The second derivative by each score. */
void gc_loss_curvatures(const gc_linear_problem *problem, const double *scores, double *curvatures);

void gc_loss_changes(const gc_linear_problem *problem, const double *scores, const double *slopes,
                     const double steps[GC_SEARCH_STEPS], double changes[GC_SEARCH_STEPS]);

/* A point of the dual problem: each derivative, times its group's scale, less `shift`. */
typedef struct gc_dual_point {
    double *scales; /* From 0 to 1. */
    double shift;   /* Only for the squared loss. */
} gc_dual_point;

/* With softmax, a row's class; with the other classifiers, an output and the row's side of it. */
static inline size_t gc_dual_group(const gc_linear_problem *problem, size_t row, size_t output)
{
    double target = problem->targets[row];
    if (problem->loss == GC_LINEAR_SOFTMAX)
        return (size_t)target;
    return problem->loss == GC_LINEAR_SQUARED
               ? 0
               : 2 * output + (gc_side_of(target, problem->outputs, output) > 0);
}

/* The slack in Fenchel's inequality, summed over the rows, at `scale` times the point. */
double gc_loss_slack(const gc_linear_problem *problem, const double *scores,
                     const gc_dual_point *dual, double scale);

#endif
