#include "ml/linear/rows.h"

#include "base/error.h"
#include "ml/data/dataset.h"
#include "ml/data/spmd.h"
#include "ml/linear/model.h"

#include <stdlib.h>

static double target_of(const gc_dataset_info *data, const gc_linear_model_info *model, size_t row)
{
    double label = data->labels[row];
    if (model->class_count == 0)
        return label;
    /* Such a row's class may be none of the model's. */
    if (gc_row_weight(data, row) == 0)
        return 0;
    if (model->outputs == 1)
        return gc_model_class_of(model, data, label) == 0;
    return (double)gc_class_position(data->classes, data->class_count, label);
}

gc_status gc_rows_init(gc_rows *rows, const gc_dataset_info *data,
                       const gc_linear_model_info *model, const gc_linear_options *options)
{
    gc_rows_clear(rows);
    bool has_factors = data->weights || options->folds || (options->flags & GC_LINEAR_BALANCED);
    rows->data = data;
    rows->class_count = model->class_count;
    rows->targets = calloc(data->rows + 1, sizeof(double));
    rows->factors = has_factors ? calloc(data->rows + 1, sizeof(double)) : NULL;
    rows->folds = options->folds ? calloc(data->rows + 1, sizeof(uint32_t)) : NULL;
    if (!rows->targets || (has_factors && !rows->factors) || (options->folds && !rows->folds))
        return gc_fail_memory();
    for (size_t row = 0; row < data->rows; row++)
        rows->targets[row] = target_of(data, model, row);
    return GC_OK;
}

void gc_rows_clear(gc_rows *rows)
{
    free(rows->targets);
    free(rows->factors);
    free(rows->folds);
    *rows = (gc_rows){0};
}

/* A regression's rows are all of one class. */
static size_t class_of(const gc_rows *rows, size_t row)
{
    return rows->class_count ? (size_t)rows->targets[row] : 0;
}

gc_status gc_rows_deal(gc_group *group, gc_rows *rows, size_t folds)
{
    size_t next[GC_DATASET_MAX_CLASSES] = {0}, dealt = 0;
    for (size_t row = 0; row < rows->data->rows; row++)
        next[class_of(rows, row)] += gc_row_weight(rows->data, row) > 0;
    for (size_t k = 0; k == 0 || k < rows->class_count; k++) {
        size_t before, total;
        GC_TRY(gc_spmd_offset(group, next[k], &before, &total));
        if (rows->class_count && total < 2)
            return gc_fail_invalid("a class has a single row, but cross-validation needs two");
        next[k] = dealt + before;
        dealt += total;
    }
    if (dealt < folds)
        return gc_fail_invalid("%zu rows are too few for %zu folds", dealt, folds);
    for (size_t row = 0; row < rows->data->rows; row++)
        if (gc_row_weight(rows->data, row) > 0)
            rows->folds[row] = (uint32_t)(next[class_of(rows, row)]++ % folds);
    return GC_OK;
}

gc_status gc_rows_weigh(gc_group *group, gc_rows *rows, size_t held_out, bool balanced,
                        double *own_weight, double *total_weight)
{
    const gc_dataset_info *data = rows->data;
    *own_weight = (double)data->rows;
    *total_weight = (double)data->total_rows;
    if (!rows->factors)
        return GC_OK;
    double sums[1 + GC_DATASET_MAX_CLASSES] = {0}, *by_class = sums + 1;
    long double own = 0;
    for (size_t row = 0; row < data->rows; row++) {
        bool held = rows->folds && rows->folds[row] == held_out;
        rows->factors[row] = held ? 0 : gc_row_weight(data, row);
        by_class[class_of(rows, row)] += rows->factors[row];
        own += rows->factors[row];
    }
    *own_weight = sums[0] = (double)own;
    GC_TRY(gc_spmd_reduce(group, sums, 1 + rows->class_count, GC_FLOAT64, GC_SUM));
    *total_weight = sums[0];
    for (size_t row = 0; balanced && row < data->rows; row++)
        rows->factors[row] *= sums[0] / ((double)rows->class_count * by_class[class_of(rows, row)]);
    return GC_OK;
}
