/* What the trainer knows of each of this rank's rows: its target, its fold, and what it counts. */
#ifndef GC_ML_LINEAR_ROWS_H
#define GC_ML_LINEAR_ROWS_H

#include <gc/ml/linear.h>

typedef struct gc_rows {
    const gc_dataset_info *data;
    size_t class_count; /* How many different targets; 0 for regression. */
    double *targets;    /* As the passes take them. */
    double *factors;    /* On the loss; NULL if all are 1. */
    uint32_t *folds;    /* NULL without cross-validation. */
} gc_rows;

/* Clears `rows` first. It borrows `data`. */
gc_status gc_rows_init(gc_rows *rows, const gc_dataset_info *data,
                       const gc_linear_model_info *model, const gc_linear_options *options);

void gc_rows_clear(gc_rows *rows);

/* A collective that deals each class's rows out to the folds, alike for any number of ranks. */
gc_status gc_rows_deal(gc_group *group, gc_rows *rows, size_t folds);

/*
 * A collective that sets the factors for a fit without the fold `held_out`, which need not exist.
 * It gives the weight of the other rows: this rank's, and all.
 */
gc_status gc_rows_weigh(gc_group *group, gc_rows *rows, size_t held_out, bool balanced,
                        double *own_weight, double *total_weight);

#endif
