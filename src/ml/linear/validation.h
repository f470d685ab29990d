/* Cross-validation's record. The fits run fold by fold, and within a fold along the lambdas. */
#ifndef GC_ML_LINEAR_VALIDATION_H
#define GC_ML_LINEAR_VALIDATION_H

#include "ml/linear/rows.h"

enum {
    GC_VALIDATION_MOST_FITS = 1 << 20
};

/* How a fit did on the rows that were held out. */
typedef struct gc_fit_result {
    double sum; /* The weight of the rows that it got right, or the squared error. */
    double weight;
    double unfinished; /* 1 or 0. */
} gc_fit_result;

/* Zeroed, it has no fits. */
typedef struct gc_validation {
    size_t folds, lambda_count, done;
    bool regression;
    double *lambdas;
    gc_fit_result *results; /* Then as much again, for another member's on their way in. */
    double *by_lambda, *by_fit;
} gc_validation;

/* Clear it after a failure too. */
gc_status gc_validation_init(gc_validation *validation, const gc_linear_options *options);
void gc_validation_clear(gc_validation *validation);

static inline size_t gc_validation_fits_left(const gc_validation *validation)
{
    return validation->folds * validation->lambda_count - validation->done;
}

/* The fold that the current fit holds out; for the last one, which takes all rows, `folds`. */
static inline size_t gc_validation_fold(const gc_validation *validation)
{
    return validation->folds ? validation->done / validation->lambda_count : 0;
}

/* The current fit's. Once no fit is left, it sums the results up and gives the best. */
double gc_validation_lambda(gc_validation *validation);

/* A collective that records the current fit by its `scores` of all rows, and goes on to the next.
 */
gc_status gc_validation_record(gc_group *group, gc_validation *validation, const gc_rows *rows,
                               const gc_linear_model_info *model, const double *scores,
                               bool unfinished);

void gc_validation_report(const gc_validation *validation, gc_linear_progress *progress);

#endif
