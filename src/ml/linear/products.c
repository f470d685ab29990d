#include "ml/linear/products.h"

#include "ml/data/dataset.h"
#include "ml/linear/vector.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* A panel of dense rows stays in the second-level cache from its widening to its product. */
    PANEL_VALUES = 1 << 15,
    VALUES_AHEAD = 256,
    LISTED_ROWS = 256,
    LANES = 8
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

gc_dataset_info gc_product_panel(const gc_dataset_info *data, size_t first, double *scratch)
{
    gc_dataset_info panel = {.features = data->features, .rows = data->rows - first};
    if (data->layout != GC_DATASET_SPARSE) {
        panel.rows = panel_rows(data) < panel.rows ? panel_rows(data) : panel.rows;
        panel.layout = GC_DATASET_DENSE;
        panel.values = dense_panel(data, first, panel.rows, false, scratch);
        return panel;
    }
    size_t most = PANEL_VALUES / 2 / (data->row_starts[data->rows] / data->rows + 1) + 1;
    panel.rows = most < panel.rows ? most : panel.rows;
    panel.layout = GC_DATASET_SPARSE;
    panel.values = data->values;
    panel.columns = data->columns;
    panel.row_starts = data->row_starts + first;
    return panel;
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

/* The same bits for values that are all 1. */
static double sum_of_columns(const uint32_t *columns, size_t count, const double *weights)
{
    double a = 0, b = 0, c = 0, d = 0;
    size_t i = 0;
    for (; i + 4 <= count; i += 4) {
        a += weights[columns[i]];
        b += weights[columns[i + 1]];
        c += weights[columns[i + 2]];
        d += weights[columns[i + 3]];
    }
    for (; i < count; i++)
        a += weights[columns[i]];
    return (a + b) + (c + d);
}

static inline void add_to_columns(const uint32_t *columns, size_t count, double factor,
                                  double *sums)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        sums[columns[i]] += factor;
}

/* With a constant `lanes`, the sums stay in registers. */
static inline void sparse_dots(const double *values, const uint32_t *columns, size_t count,
                               const double *weights, size_t outputs, int lanes, double *scores)
{
    double sums[LANES] = {0};
    for (size_t i = 0; i < count; i++)
#pragma GCC unroll 8
        for (int lane = 0; lane < lanes; lane++)
            sums[lane] += values[i] * weights[columns[i] * outputs + lane];
    memcpy(scores, sums, lanes * sizeof *sums);
}

static void sparse_product(const gc_dataset_info *data, size_t outputs, const double *weights,
                           double *scores)
{
    for (size_t row = 0; outputs == 1 && row < data->rows; row++) {
        size_t start = data->row_starts[row], end = data->row_starts[row + 1];
        scores[row] = !data->values ? sum_of_columns(data->columns + start, end - start, weights)
                                    : sparse_dot(data->values + start, data->columns + start,
                                                 end - start, weights);
    }
    for (size_t row = 0; outputs > 1 && row < data->rows; row++, scores += outputs) {
        size_t start = data->row_starts[row], end = data->row_starts[row + 1];
        const double *values = data->values + start;
        const uint32_t *columns = data->columns + start;
        size_t k = 0;
        for (; k + LANES <= outputs; k += LANES)
            sparse_dots(values, columns, end - start, weights + k, outputs, LANES, scores + k);
        for (; k + 2 <= outputs; k += 2)
            sparse_dots(values, columns, end - start, weights + k, outputs, 2, scores + k);
        if (k < outputs)
            sparse_dots(values, columns, end - start, weights + k, outputs, 1, scores + k);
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
        for (size_t k = 0; k < outputs; k++)
            scores[row * outputs + k] += intercept[k];
}

/* A row's columns differ, so four can be read before any is written. */
static inline void sparse_add(const double *values, const uint32_t *columns, size_t count,
                              double factor, double *sums)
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

static inline void sparse_adds(const double *restrict values, const uint32_t *columns, size_t count,
                               const double *restrict factors, size_t outputs, int lanes,
                               double *restrict sums)
{
    for (size_t i = 0; i < count; i++)
#pragma GCC unroll 8
        for (int lane = 0; lane < lanes; lane++)
            sums[columns[i] * outputs + lane] += values[i] * factors[lane];
}

/* Many factors are zero, in no order that a branch could foresee, so the others are listed first.
 */
static void add_rows(const gc_dataset_info *data, const double *factors, double *sums)
{
    for (size_t row = 0; row < data->rows;) {
        size_t listed[LISTED_ROWS] = {0}, count = 0;
        for (; row < data->rows && count < LISTED_ROWS; row++) {
            listed[count] = row;
            count += fabs(factors[row]) > 0;
        }
        for (size_t i = 0; i < count; i++) {
            size_t start = data->row_starts[listed[i]], end = data->row_starts[listed[i] + 1];
            if (!data->values)
                add_to_columns(data->columns + start, end - start, factors[listed[i]], sums);
            else
                sparse_add(data->values + start, data->columns + start, end - start,
                           factors[listed[i]], sums);
        }
    }
}

static void add_rows_widely(const gc_dataset_info *data, size_t outputs, const double *factors,
                            double *sums)
{
    for (size_t row = 0; row < data->rows; row++, factors += outputs) {
        size_t start = data->row_starts[row], count = data->row_starts[row + 1] - start, k = 0;
        const double *values = data->values + start;
        const uint32_t *columns = data->columns + start;
        while (k < outputs && factors[k] == 0)
            k++;
        for (; k + LANES <= outputs; k += LANES)
            sparse_adds(values, columns, count, factors + k, outputs, LANES, sums + k);
        for (; k + 2 <= outputs; k += 2)
            sparse_adds(values, columns, count, factors + k, outputs, 2, sums + k);
        if (k < outputs)
            sparse_adds(values, columns, count, factors + k, outputs, 1, sums + k);
    }
}

static void add_squared_rows(const gc_dataset_info *data, size_t outputs, const double *factors,
                             double *restrict sums)
{
    const double *values = data->values;
    for (size_t row = 0; row < data->rows; row++, factors += outputs) {
        size_t start = data->row_starts[row], end = data->row_starts[row + 1];
        if (outputs > 1)
            for (size_t i = start; i < end; i++)
                gc_vector_add(sums + data->columns[i] * outputs, values[i] * values[i], factors,
                              outputs);
        else if (*factors != 0)
            for (size_t i = start; i < end; i++)
                sums[data->columns[i]] += *factors * values[i] * values[i];
    }
}

void gc_product_add_square(const gc_dataset_info *data, size_t row, bool intercept, double factor,
                           double *block)
{
    size_t start = data->row_starts[row], count = data->row_starts[row + 1] - start;
    size_t width = data->features + intercept;
    const double *values = data->values + start;
    const uint32_t *columns = data->columns + start;
    for (size_t i = 0; i < count; i++)
        sparse_add(values, columns, i + 1, factor * values[i], block + columns[i] * width);
    if (intercept) {
        sparse_add(values, columns, count, factor, block + (width - 1) * width);
        block[width * width - 1] += factor;
    }
}

void gc_product_transposed(const gc_dataset_info *data, size_t outputs, const double *factors,
                           bool squared, double *sums, double *intercept, double *scratch)
{
    int features = (int)data->features, width = (int)outputs;
    if (data->layout == GC_DATASET_SPARSE) {
        if (squared)
            add_squared_rows(data, outputs, factors, sums);
        else if (outputs > 1)
            add_rows_widely(data, outputs, factors, sums);
        else
            add_rows(data, factors, sums);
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
    for (size_t row = 0; intercept && row < data->rows; row++)
        gc_vector_add(intercept, 1, factors + row * outputs, outputs);
}
