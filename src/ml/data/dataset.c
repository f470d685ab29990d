#include "ml/data/dataset.h"

#include "base/error.h"
#include "base/sized.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

size_t gc_class_position(const double *classes, size_t count, double label)
{
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (classes[middle] < label)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

gc_status gc_dataset_add_class(gc_dataset *dataset, double label)
{
    size_t count = dataset->info.class_count;
    size_t position = gc_class_position(dataset->classes, count, label);
    double *place = dataset->classes + position;
    if (position < count && *place == label)
        return GC_OK;
    if (label != floor(label) || fabs(label) > INT32_MAX)
        return gc_fail(GC_ERR_FORMAT,
                       "the label %.15g cannot name a class, which takes a whole number within "
                       "32 bits; real values need the squared loss",
                       label);
    if (count == GC_DATASET_MAX_CLASSES)
        return gc_fail(GC_ERR_FORMAT,
                       "there are more than %d classes; quantities need the squared loss",
                       GC_DATASET_MAX_CLASSES);
    memmove(place + 1, place, (count - position) * sizeof *place);
    *place = label == 0 ? 0 : label; /* Never -0. */
    dataset->info.class_count++;
    return GC_OK;
}

typedef struct pair {
    uint32_t index;
    double value;
} pair;

static int compare_pairs(const void *left, const void *right)
{
    uint32_t a = ((const pair *)left)->index, b = ((const pair *)right)->index;
    return (a > b) - (a < b);
}

gc_status gc_sort_row(uint32_t *indices, double *values, size_t count)
{
    if (count < 2)
        return GC_OK;
    pair *pairs = malloc(count * sizeof *pairs);
    if (!pairs)
        return gc_fail_memory();
    for (size_t i = 0; i < count; i++)
        pairs[i] = (pair){indices[i], values[i]};
    qsort(pairs, count, sizeof *pairs, compare_pairs);
    for (size_t i = 0; i < count; i++) {
        indices[i] = pairs[i].index;
        values[i] = pairs[i].value;
    }
    free(pairs);
    for (size_t i = 1; i < count; i++)
        if (indices[i] == indices[i - 1])
            return gc_fail(GC_ERR_FORMAT, "the index %" PRIu32 " is repeated", indices[i]);
    return GC_OK;
}

gc_status gc_dataset_set_weight(gc_dataset *dataset, size_t row, double weight)
{
    if (!(weight >= 0 && isfinite(weight)))
        return gc_fail(GC_ERR_FORMAT, "the weight %g is negative or not finite", weight);
    GC_TRY(gc_big_array_reserve(&dataset->weights, row + 1, sizeof weight));
    ((double *)dataset->weights.items)[row] = weight;
    return GC_OK;
}

gc_status gc_dataset_end_row(gc_dataset *dataset, double label)
{
    size_t row = dataset->info.rows;
    if (dataset->wants_classes && dataset->info.labelled)
        GC_TRY(gc_dataset_add_class(dataset, label));
    GC_TRY(gc_big_array_reserve(&dataset->labels, row + 1, sizeof label));
    ((double *)dataset->labels.items)[row] = label;
    if (dataset->info.layout == GC_DATASET_SPARSE) {
        GC_TRY(gc_big_array_reserve(&dataset->row_starts, row + 2, sizeof(size_t)));
        ((size_t *)dataset->row_starts.items)[row + 1] = dataset->value_count;
    }
    dataset->info.rows++;
    return GC_OK;
}

/* Runs of a fixed length become vector instructions. */
static void widen_bytes(const uint8_t *restrict bytes, size_t count, double *restrict out)
{
    size_t i = 0;
    for (; i + 16 <= count; i += 16)
        for (size_t lane = 0; lane < 16; lane++)
            out[i + lane] = bytes[i + lane] * (1.0 / 255);
    for (; i < count; i++)
        out[i] = bytes[i] * (1.0 / 255);
}

void gc_dataset_expand(const gc_dataset_info *data, size_t first, size_t count, size_t features,
                       size_t stride, double *out)
{
    size_t common = features < data->features ? features : data->features;
    for (size_t row = first; row < first + count; row++, out += stride) {
        size_t filled = data->layout == GC_DATASET_SPARSE ? 0 : common;
        memset(out + filled, 0, (features - filled) * sizeof *out);
        if (data->layout == GC_DATASET_SPARSE) {
            for (size_t i = data->row_starts[row]; i < data->row_starts[row + 1]; i++)
                if (data->columns[i] < features)
                    out[data->columns[i]] = data->values[i];
        } else if (data->layout == GC_DATASET_DENSE) {
            memcpy(out, data->values + row * data->features, common * sizeof *out);
        } else {
            widen_bytes(data->bytes + row * data->features, common, out);
        }
    }
}

gc_status gc_dataset_describe(const gc_dataset *dataset, gc_dataset_info *info)
{
    if (!dataset)
        return gc_fail_invalid("gc_dataset_describe needs a data set");
    return gc_sized_give(info, &dataset->info, sizeof dataset->info, "gc_dataset_info");
}

gc_status gc_dataset_copy_rows(const gc_dataset *dataset, const size_t *rows, size_t count,
                               float *batch)
{
    if (!dataset || (count && (!rows || !batch)))
        return gc_fail_invalid("gc_dataset_copy_rows needs a data set, rows and a batch");
    const gc_dataset_info *data = &dataset->info;
    for (size_t i = 0; i < count; i++)
        if (rows[i] >= data->rows)
            return gc_fail_invalid("there is no row %zu among this rank's %zu", rows[i],
                                   data->rows);

    size_t width = data->features;
    for (size_t i = 0; i < count; i++, batch += width) {
        size_t row = rows[i];
        if (data->layout == GC_DATASET_SPARSE) {
            memset(batch, 0, width * sizeof *batch);
            for (size_t j = data->row_starts[row]; j < data->row_starts[row + 1]; j++)
                batch[data->columns[j]] = (float)data->values[j];
        } else if (data->layout == GC_DATASET_DENSE) {
            for (size_t j = 0; j < width; j++)
                batch[j] = (float)data->values[row * width + j];
        } else {
            for (size_t j = 0; j < width; j++)
                batch[j] = (float)data->bytes[row * width + j] / 255;
        }
    }
    return GC_OK;
}

void gc_dataset_free(gc_dataset *dataset)
{
    if (!dataset)
        return;
    gc_big_array_free(&dataset->labels);
    gc_big_array_free(&dataset->values);
    gc_big_array_free(&dataset->columns);
    gc_big_array_free(&dataset->row_starts);
    gc_big_array_free(&dataset->weights);
    gc_names_clear(&dataset->names);
    free(dataset->column_names);
    free(dataset);
}
