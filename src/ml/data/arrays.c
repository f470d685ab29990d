/* A data set from the members' own arrays. */
#include "base/error.h"
#include "base/sized.h"
#include "ml/data/dataset.h"
#include "ml/data/spmd.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static gc_status check_arrays(const gc_dataset_arrays *given)
{
    if (given->flags & ~(uint64_t)GC_DATASET_CLASSES)
        return gc_fail_invalid("gc_dataset_arrays has an unknown flag");
    if (given->rows == 0)
        return GC_OK;
    if (given->features > GC_DATASET_MAX_FEATURES)
        return gc_fail_invalid("there are more than %d features", GC_DATASET_MAX_FEATURES);
    if (given->rows > PTRDIFF_MAX / 16 / (given->row_starts ? 1 : given->features + 1))
        return gc_fail_invalid("%zu rows cannot be in memory", given->rows);
    if (given->value_type != GC_FLOAT64 && given->value_type != GC_FLOAT32)
        return gc_fail_invalid("the values must be GC_FLOAT64 or GC_FLOAT32");
    if (given->row_starts && given->index_type != GC_INT32 && given->index_type != GC_INT64)
        return gc_fail_invalid("the indices must be GC_INT32 or GC_INT64");
    return GC_OK;
}

/* A member without rows takes the others' shape. */
static gc_status agree_on_shape(gc_group *group, const gc_dataset_arrays *given,
                                gc_dataset *dataset)
{
    enum {
        FEATURES,
        SPARSE,
        LABELLED,
        CLASSES,
        WEIGHTED,
        TRAITS
    };
    static const char *const differences[WEIGHTED] = {
        "the members' rows have different numbers of features",
        "some members' rows are sparse and others' dense",
        "some members' rows have labels and others' none",
        "some members' labels are classes and others' not"};
    int64_t mine[TRAITS] = {(int64_t)given->features, given->row_starts != NULL,
                            given->labels != NULL, given->flags != 0, given->weights != NULL};
    int64_t most[TRAITS][2];
    for (int i = 0; i < TRAITS; i++) {
        most[i][0] = given->rows ? mine[i] : 0;
        most[i][1] = given->rows ? -mine[i] : -INT64_MAX;
    }
    GC_TRY(gc_spmd_reduce(group, most, sizeof most / sizeof **most, GC_INT64, GC_MAX));
    for (int i = 0; i < WEIGHTED; i++)
        if (most[i][0] > -most[i][1])
            return gc_fail_invalid("%s", differences[i]);
    dataset->info =
        (gc_dataset_info){.struct_size = sizeof dataset->info,
                          .features = (size_t)most[FEATURES][0],
                          .layout = most[SPARSE][0] ? GC_DATASET_SPARSE : GC_DATASET_DENSE,
                          .labelled = most[LABELLED][0]};
    dataset->wants_classes = most[CLASSES][0];
    dataset->weighted = most[WEIGHTED][0];
    return GC_OK;
}

static int64_t index_at(const gc_dataset_arrays *given, const void *indices, size_t i)
{
    return given->index_type == GC_INT32 ? ((const int32_t *)indices)[i]
                                         : ((const int64_t *)indices)[i];
}

static gc_status add_values(const gc_dataset_arrays *given, size_t first, size_t count,
                            gc_dataset *dataset)
{
    if (count > 0 && !given->values)
        return gc_fail_invalid("there are no values");
    GC_TRY(gc_big_array_reserve(&dataset->values, dataset->value_count + count, sizeof(double)));
    double *values = (double *)dataset->values.items + dataset->value_count;
    bool finite = true;
    for (size_t i = 0; i < count; i++) {
        values[i] = given->value_type == GC_FLOAT32 ? ((const float *)given->values)[first + i]
                                                    : ((const double *)given->values)[first + i];
        finite &= isfinite(values[i]) != 0;
    }
    dataset->value_count += count;
    return finite ? GC_OK : gc_fail_invalid("a value is not a finite number");
}

static gc_status add_sparse_values(const gc_dataset_arrays *given, size_t row, gc_dataset *dataset)
{
    int64_t first = index_at(given, given->row_starts, row);
    int64_t end = index_at(given, given->row_starts, row + 1);
    if (first < 0 || end < first || (uint64_t)(end - first) > given->features)
        return gc_fail_invalid("it cannot reach from %" PRId64 " to %" PRId64 " with %zu features",
                               first, end, given->features);
    size_t count = end - first, before = dataset->value_count;
    if (count > 0 && !given->columns)
        return gc_fail_invalid("there are no columns");
    GC_TRY(add_values(given, first, count, dataset));
    GC_TRY(gc_big_array_reserve(&dataset->columns, before + count, sizeof(uint32_t)));
    uint32_t *columns = (uint32_t *)dataset->columns.items + before;
    bool ascending = true;
    for (size_t i = 0; i < count; i++) {
        int64_t column = index_at(given, given->columns, first + i);
        if ((uint64_t)column >= given->features)
            return gc_fail_invalid("there is no column %" PRId64 " among %zu features", column,
                                   given->features);
        columns[i] = (uint32_t)column;
        ascending &= i == 0 || columns[i] > columns[i - 1];
    }
    return ascending ? GC_OK
                     : gc_sort_row(columns, (double *)dataset->values.items + before, count);
}

static gc_status add_row(const gc_dataset_arrays *given, size_t row, gc_dataset *dataset)
{
    GC_TRY(given->row_starts ? add_sparse_values(given, row, dataset)
                             : add_values(given, row * given->features, given->features, dataset));
    if (dataset->weighted)
        GC_TRY(gc_dataset_set_weight(dataset, row, given->weights ? given->weights[row] : 1));
    double label = given->labels ? given->labels[row] : 0;
    if (!isfinite(label))
        return gc_fail_invalid("the label is not a finite number");
    return gc_dataset_end_row(dataset, label);
}

static gc_status fill(gc_group *group, const gc_dataset_arrays *arrays, gc_dataset *dataset)
{
    gc_dataset_arrays given;
    gc_status status = gc_sized_read(&given, sizeof given, arrays, "gc_dataset_arrays");
    if (status == GC_OK)
        status = dataset ? check_arrays(&given) : gc_fail_memory();
    GC_TRY(gc_spmd_status(group, status));
    GC_TRY(agree_on_shape(group, &given, dataset));
    for (size_t row = 0; status == GC_OK && row < given.rows; row++) {
        status = add_row(&given, row, dataset);
        if (status != GC_OK)
            status = gc_fail(status, "row %zu of rank %d: %s", row, gc_spmd_rank(group),
                             gc_last_error());
    }
    GC_TRY(gc_spmd_status(group, status));
    GC_TRY(gc_dataset_count(group, dataset));
    return gc_dataset_agree(group, dataset);
}

gc_status gc_dataset_create(gc_group *group, const gc_dataset_arrays *arrays, gc_dataset **dataset)
{
    GC_REQUIRE(dataset);
    gc_dataset *made = calloc(1, sizeof *made);
    gc_status status = fill(group, arrays, made);
    if (status == GC_OK)
        *dataset = made;
    else
        gc_dataset_free(made);
    /* What is a file's fault in the readers is an argument's here. */
    return status == GC_ERR_FORMAT ? gc_fail_invalid("%s", gc_last_error()) : status;
}
