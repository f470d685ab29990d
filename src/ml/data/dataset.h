/* A data set's storage, and how the readers fill it. */
#ifndef GC_ML_DATA_DATASET_H
#define GC_ML_DATA_DATASET_H

#include "ml/data/big_array.h"

#include <gc/ml/data.h>

struct gc_dataset {
    gc_dataset_info info; /* Its pointers are set once loading is over. */
    gc_big_array labels, values, columns, row_starts;
    size_t value_count;
    char *column_names; /* A CSV header's features, each ended by a newline; or NULL. */
    bool wants_classes;
    double classes[GC_DATASET_MAX_CLASSES];
};

/* Ends a row, whose values are stored already. */
gc_status gc_dataset_end_row(gc_dataset *dataset, double label);

gc_status gc_dataset_add_class(gc_dataset *dataset, double label);

/* The place of `label` among ascending `classes`, or where it would go. */
size_t gc_class_position(const double *classes, size_t count, double label);

/*
 * Writes rows `first` onwards as doubles, `stride` apart. Columns from `features` on are dropped,
 * and those that the data set lacks are zero.
 */
void gc_dataset_expand(const gc_dataset_info *data, size_t first, size_t count, size_t features,
                       size_t stride, double *out);

#endif
