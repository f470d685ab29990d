/* A data set's storage, and how the readers fill it. */
#ifndef GC_ML_DATA_DATASET_H
#define GC_ML_DATA_DATASET_H

#include "ml/data/big_array.h"
#include "ml/data/names.h"

#include <gc/ml/data.h>

struct gc_dataset {
    gc_dataset_info info; /* Its pointers are set once loading is over. */
    gc_big_array labels, values, columns, row_starts, weights;
    size_t value_count;
    char *column_names; /* A CSV header's features, each ended by a newline; or NULL. */
    bool wants_classes, weighted, named;
    double classes[GC_DATASET_MAX_CLASSES];
    gc_names names;
};

static inline double gc_row_weight(const gc_dataset_info *data, size_t row)
{
    return data->weights ? data->weights[row] : 1;
}

static inline const char *gc_name_of(const gc_dataset_info *data, double label)
{
    return data->class_names[(size_t)label];
}

/* Puts a sparse row's indices in order, and refuses a repeated one. */
gc_status gc_sort_row(uint32_t *indices, double *values, size_t count);

gc_status gc_dataset_set_weight(gc_dataset *dataset, size_t row, double weight);

/* Ends a row, whose values are stored already. */
gc_status gc_dataset_end_row(gc_dataset *dataset, double label);

gc_status gc_dataset_add_class(gc_dataset *dataset, double label);

/* Two collectives that complete `info`, once every member holds its rows and then their weights. */
gc_status gc_dataset_count(gc_group *group, gc_dataset *dataset);
gc_status gc_dataset_agree(gc_group *group, gc_dataset *dataset);

/* The place of `label` among ascending `classes`, or where it would go. */
size_t gc_class_position(const double *classes, size_t count, double label);

/*
 * Writes rows `first` onwards as doubles, `stride` apart. Columns from `features` on are dropped,
 * and those that the data set lacks are zero.
 */
void gc_dataset_expand(const gc_dataset_info *data, size_t first, size_t count, size_t features,
                       size_t stride, double *out);

#endif
