/*
 * Products with a rank's rows, in any layout. Matrices are row-major with `outputs` columns. For
 * one output and no squares, sparse rows whose values are all 1 may have NULL for them.
 */
#ifndef GC_ML_LINEAR_PRODUCTS_H
#define GC_ML_LINEAR_PRODUCTS_H

#include <gc/ml/data.h>

/* Room for the rows that a product widens to doubles at a time; from malloc, or NULL. */
double *gc_product_scratch(const gc_dataset_info *data);

/*
 * Rows from `first` on, as many as stay in the cache from one product to the next. Bytes are
 * widened into `scratch`, which products of these rows leave alone unless they square them.
 */
gc_dataset_info gc_product_panel(const gc_dataset_info *data, size_t first, double *scratch);

/* scores = X weights, plus `intercept` in each row unless it is NULL. */
void gc_product(const gc_dataset_info *data, size_t outputs, const double *weights,
                const double *intercept, double *scores, double *scratch);

/* sums += X' factors, with X's elements squared on request. `intercept` may be NULL. */
void gc_product_transposed(const gc_dataset_info *data, size_t outputs, const double *factors,
                           bool squared, double *sums, double *intercept, double *scratch);

/* Adds `factor` times a sparse row's outer product with itself to a block's lower triangle. */
void gc_product_add_square(const gc_dataset_info *data, size_t row, bool intercept, double factor,
                           double *block);

#endif
