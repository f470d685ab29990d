/* What the members learn of each other's rows, once each holds its own. */
#include "base/error.h"
#include "ml/data/dataset.h"
#include "ml/data/spmd.h"

#include <math.h>

gc_status gc_dataset_count(gc_group *group, gc_dataset *dataset)
{
    gc_dataset_info *info = &dataset->info;
    size_t values_before;
    GC_TRY(gc_spmd_offset(group, info->rows, &info->first_row, &info->total_rows));
    GC_TRY(gc_spmd_offset(group, dataset->value_count, &values_before, &info->total_values));
    return info->total_rows ? GC_OK : gc_fail(GC_ERR_FORMAT, "there are no rows");
}

/* An empty share has arrays too, so that nobody needs a case for it. */
static gc_status publish_arrays(gc_dataset *dataset)
{
    gc_dataset_info *info = &dataset->info;
    GC_TRY(gc_big_array_reserve(&dataset->labels, 1, 1));
    GC_TRY(gc_big_array_reserve(&dataset->values, 1, 1));
    info->classes = dataset->classes;
    info->labels = dataset->labels.items;
    if (info->layout == GC_DATASET_BYTES)
        info->bytes = dataset->values.items;
    else
        info->values = dataset->values.items;
    if (info->layout == GC_DATASET_SPARSE) {
        GC_TRY(gc_big_array_reserve(&dataset->columns, 1, 1));
        GC_TRY(gc_big_array_reserve(&dataset->row_starts, 1, sizeof(size_t)));
        info->columns = dataset->columns.items;
        info->row_starts = dataset->row_starts.items;
    }
    if (dataset->weighted) {
        GC_TRY(gc_big_array_reserve(&dataset->weights, 1, 1));
        info->weights = dataset->weights.items;
    }
    return GC_OK;
}

static gc_status sum_weights(gc_group *group, gc_dataset_info *info)
{
    long double sum = 0;
    for (size_t row = 0; row < info->rows; row++)
        sum += gc_row_weight(info, row);
    info->total_weight = (double)sum;
    GC_TRY(gc_spmd_reduce(group, &info->total_weight, 1, GC_FLOAT64, GC_SUM));
    if (info->total_weight == 0)
        return gc_fail(GC_ERR_FORMAT, "every row's weight is zero");
    if (!isnormal(info->total_weight))
        return gc_fail(GC_ERR_FORMAT, "the sum of the rows' weights is out of range; scale them");
    return GC_OK;
}

/* Names have new labels by now, and rows without weight are to add no class. */
static gc_status list_classes_again(gc_dataset *dataset)
{
    gc_dataset_info *info = &dataset->info;
    bool has_classes = info->class_count > 0;
    info->class_count = 0;
    for (size_t row = 0; has_classes && row < info->rows; row++)
        if (gc_row_weight(info, row) > 0)
            GC_TRY(gc_dataset_add_class(dataset, info->labels[row]));
    return GC_OK;
}

/* Each round takes every rank's lowest class that is not known to all yet. */
static gc_status merge_classes(gc_group *group, gc_dataset *dataset)
{
    for (size_t known = 0; gc_spmd_size(group) > 1; known++) {
        double lowest = known < dataset->info.class_count ? dataset->classes[known] : INFINITY;
        GC_TRY(gc_spmd_reduce(group, &lowest, 1, GC_FLOAT64, GC_MIN));
        if (lowest == INFINITY)
            break;
        GC_TRY(gc_spmd_status(group, gc_dataset_add_class(dataset, lowest)));
    }
    return GC_OK;
}

gc_status gc_dataset_agree(gc_group *group, gc_dataset *dataset)
{
    gc_dataset_info *info = &dataset->info;
    GC_TRY(gc_spmd_status(group, publish_arrays(dataset)));
    GC_TRY(sum_weights(group, info));
    if (dataset->named) {
        GC_TRY(gc_names_merge(group, &dataset->names, dataset->labels.items, info->rows));
        info->class_names = (const char *const *)dataset->names.sorted;
    }
    if (dataset->named || dataset->weighted)
        GC_TRY(gc_spmd_status(group, list_classes_again(dataset)));
    return merge_classes(group, dataset);
}
