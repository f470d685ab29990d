#include "ml/linear/products.h"

#include "ml/data/dataset.h"
#include "ml/linear/vector.h"

#include <cblas.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* A panel of dense rows stays in the second-level cache from its widening to its product. */
    PANEL_VALUES = 1 << 15,
    VALUES_AHEAD = 256
};

static size_t panel_rows(const gc_dataset_info *data)
{
    return PANEL_VALUES / (data->features + 1) + 1;
}

double *gc_product_scratch(const gc_dataset_info *data)
{
    size_t values = data->layout == GC_DATASET_SPARSE ? 0 : panel_rows(data) * data->features;
    return malloc((values + 1) * sizeof(double));
}

static const double *dense_panel(const gc_dataset_info *data, size_t first, size_t count,
                                 bool squared, double *scratch)
{
    if (data->layout == GC_DATASET_DENSE && !squared)
        return data->values + first * data->features;
    gc_dataset_expand(data, first, count, data->features, data->features, scratch);
    for (size_t i = 0; squared && i < count * data->features; i++)
        scratch[i] *= scratch[i];
    return scratch;
}

/* The processor's own prefetching falls behind. A hint past the array's end is harmless. */
static inline void prefetch(const double *values, const uint32_t *columns)
{
    __builtin_prefetch((const void *)((uintptr_t)values + VALUES_AHEAD * sizeof *values));
    __builtin_prefetch((const void *)((uintptr_t)columns + VALUES_AHEAD * sizeof *columns));
}

/* Four sums, so that no addition waits for the one before. */
static double sparse_dot(const double *values, const uint32_t *columns, size_t count,
                         const double *weights)
{
    double a = 0, b = 0, c = 0, d = 0;
    size_t i = 0;
    for (; i + 4 <= count; i += 4) {
        prefetch(values + i, columns + i);
        a += values[i] * weights[columns[i]];
        b += values[i + 1] * weights[columns[i + 1]];
        c += values[i + 2] * weights[columns[i + 2]];
        d += values[i + 3] * weights[columns[i + 3]];
    }
    for (; i < count; i++)
        a += values[i] * weights[columns[i]];
    return (a + b) + (c + d);
}

static void sparse_product(const gc_dataset_info *data, size_t outputs, const double *weights,
                           double *scores)
{
    for (size_t row = 0; row < data->rows; row++, scores += outputs) {
        size_t start = data->row_starts[row], end = data->row_starts[row + 1];
        if (outputs == 1) {
            *scores = sparse_dot(data->values + start, data->columns + start, end - start, weights);
            continue;
        }
        memset(scores, 0, outputs * sizeof *scores);
        for (size_t i = start; i < end; i++)
            gc_vector_add(scores, data->values[i], weights + data->columns[i] * outputs, outputs);
    }
}

void gc_product(const gc_dataset_info *data, size_t outputs, const double *weights,
                const double *intercept, double *scores, double *scratch)
{
    int features = (int)data->features, width = (int)outputs;
    if (features == 0) {
        memset(scores, 0, data->rows * outputs * sizeof *scores);
    } else if (data->layout == GC_DATASET_SPARSE) {
        sparse_product(data, outputs, weights, scores);
    } else {
        for (size_t row = 0, count = panel_rows(data); row < data->rows; row += count) {
            count = count < data->rows - row ? count : data->rows - row;
            const double *panel = dense_panel(data, row, count, false, scratch);
            memset(scores + row * outputs, 0, count * outputs * sizeof *scores);
            if (outputs == 1)
                cblas_dgemv(CblasRowMajor, CblasNoTrans, (int)count, features, 1, panel, features,
                            weights, 1, 1, scores + row, 1);
            else
                cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, (int)count, width, features,
                            1, panel, features, weights, width, 1, scores + row * outputs, width);
        }
    }
    for (size_t row = 0; intercept && row < data->rows; row++)
        gc_vector_add(scores + row * outputs, 1, intercept, outputs);
}

/* A row's columns differ, so four can be read before any is written. */
static void sparse_add(const double *values, const uint32_t *columns, size_t count, double factor,
                       double *sums)
{
    size_t i = 0;
    for (; i + 4 <= count; i += 4) {
        prefetch(values + i, columns + i);
        size_t p = columns[i], q = columns[i + 1], r = columns[i + 2], s = columns[i + 3];
        double a = sums[p] + factor * values[i], b = sums[q] + factor * values[i + 1];
        double c = sums[r] + factor * values[i + 2], d = sums[s] + factor * values[i + 3];
        sums[p] = a;
        sums[q] = b;
        sums[r] = c;
        sums[s] = d;
    }
    for (; i < count; i++)
        sums[columns[i]] += factor * values[i];
}

static void sparse_product_transposed(const gc_dataset_info *data, size_t outputs,
                                      const double *factors, bool squared, double *restrict sums)
{
    const double *values = data->values;
    const uint32_t *columns = data->columns;
    for (size_t row = 0; row < data->rows; row++, factors += outputs) {
        size_t start = data->row_starts[row], end = data->row_starts[row + 1];
        double factor = *factors;
        if (outputs == 1 && factor == 0)
            continue;
        if (outputs > 1) {
            for (size_t i = start; i < end; i++)
                gc_vector_add(sums + columns[i] * outputs,
                              squared ? values[i] * values[i] : values[i], factors, outputs);
        } else if (squared) {
            for (size_t i = start; i < end; i++)
                sums[columns[i]] += factor * values[i] * values[i];
        } else {
            sparse_add(values + start, columns + start, end - start, factor, sums);
        }
    }
}

void gc_product_transposed(const gc_dataset_info *data, size_t outputs, const double *factors,
                           bool squared, double *sums, double *intercept, double *scratch)
{
    int features = (int)data->features, width = (int)outputs;
    memset(sums, 0, data->features * outputs * sizeof *sums);
    if (data->layout == GC_DATASET_SPARSE) {
        sparse_product_transposed(data, outputs, factors, squared, sums);
    } else if (features > 0) {
        for (size_t row = 0, count = panel_rows(data); row < data->rows; row += count) {
            count = count < data->rows - row ? count : data->rows - row;
            const double *panel = dense_panel(data, row, count, squared, scratch);
            if (outputs == 1)
                cblas_dgemv(CblasRowMajor, CblasTrans, (int)count, features, 1, panel, features,
                            factors + row, 1, 1, sums, 1);
            else
                cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, features, width, (int)count, 1,
                            panel, features, factors + row * outputs, width, 1, sums, width);
        }
    }
    if (!intercept)
        return;
    memset(intercept, 0, outputs * sizeof *intercept);
    for (size_t row = 0; row < data->rows; row++)
        gc_vector_add(intercept, 1, factors + row * outputs, outputs);
}
