/* Applying a model: predictions, and how good they are. */
#include "base/error.h"
#include "base/sized.h"
#include "ml/context/blas_threads.h"
#include "ml/data/dataset.h"
#include "ml/data/spmd.h"
#include "ml/linear/losses.h"
#include "ml/linear/model.h"
#include "ml/linear/output.h"
#include "ml/linear/products.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The caller frees `scores`, on failure too. */
static gc_status score(const gc_linear_model_info *model, const gc_dataset_info *data,
                       double **scores)
{
    gc_blas_share_cores(0);
    size_t outputs = model->outputs, size = model->features * outputs;
    bool wider = data->features > model->features;
    double *padded = wider ? calloc(data->features * outputs, sizeof *padded) : NULL;
    double *scratch = gc_product_scratch(data);
    *scores = calloc(data->rows * outputs + 1, sizeof **scores);
    bool allocated = *scores && scratch && (padded || !wider);
    if (allocated)
        gc_product(data, outputs,
                   wider ? memcpy(padded, model->weights, size * sizeof *padded) : model->weights,
                   model->intercept ? model->weights + size : NULL, *scores, scratch);
    free(padded);
    free(scratch);
    return allocated ? GC_OK : gc_fail_memory();
}

/* Ties are broken as LIBLINEAR does on the saved model, where two classes have one score. */
static size_t choose_class(const gc_linear_model_info *model, const double *scores)
{
    if (model->class_count == 2)
        return scores[0] > (model->outputs == 2 ? scores[1] : 0) ? 0 : 1;
    size_t best = 0;
    for (size_t k = 1; k < model->outputs; k++)
        best = scores[k] > scores[best] ? k : best;
    return best;
}

gc_status gc_linear_predict(const gc_linear_model *model, const gc_dataset *dataset,
                            double *predictions)
{
    if (!model || !dataset || (!predictions && dataset->info.rows > 0))
        return gc_fail_invalid(
            "gc_linear_predict needs a model, a data set and room for the result");
    const gc_linear_model_info *info = &model->info;
    double *scores;
    gc_status status = score(info, &dataset->info, &scores);
    for (size_t row = 0; status == GC_OK && row < dataset->info.rows; row++)
        predictions[row] = info->class_count
                               ? info->classes[choose_class(info, scores + row * info->outputs)]
                               : scores[row];
    free(scores);
    return status;
}

typedef struct column {
    const double *values;
    size_t count;
} column;

static void print_column(FILE *file, const void *content)
{
    const column *numbers = content;
    for (size_t i = 0; i < numbers->count; i++)
        fprintf(file, "%.17g\n", numbers->values[i]);
}

static gc_status gather_rows(gc_group *group, double *values, size_t count, size_t *counts)
{
    if (!group)
        return GC_OK;
    GC_TRY(gc_gather(group, &count, counts, 1, GC_OPAQUE(sizeof count), 0));
    return gc_run(group, &(gc_collective){.struct_size = sizeof(gc_collective),
                                          .kind = GC_GATHER,
                                          .send = values,
                                          .recv = values,
                                          .count = count,
                                          .recv_counts = counts,
                                          .type = GC_FLOAT64});
}

gc_status gc_linear_save_predictions(gc_group *group, const gc_linear_model *model,
                                     const gc_dataset *dataset, const char *path)
{
    if (!model || !dataset || !path)
        return gc_fail_invalid("gc_linear_save_predictions needs a model, a data set and a path");
    const gc_dataset_info *data = &dataset->info;
    bool writes = gc_spmd_rank(group) == 0;
    size_t count = writes && group ? data->total_rows : data->rows;
    double *values = calloc(count + 1, sizeof *values);
    size_t *counts = calloc(gc_spmd_size(group), sizeof *counts);
    gc_status status = gc_spmd_status(
        group, values && counts ? gc_linear_predict(model, dataset, values) : gc_fail_memory());
    if (status == GC_OK)
        status = gather_rows(group, values, data->rows, counts);
    if (status == GC_OK)
        status = gc_spmd_status(
            group, writes ? gc_output_write(path, print_column, &(column){values, count}) : GC_OK);
    free(values);
    free(counts);
    return status;
}

enum {
    ROWS,
    UNKNOWN,
    RIGHT,
    FIRST_RIGHT,
    FIRST_CHOSEN,
    FIRST_LABELLED,
    LOSS,
    TALLY_COUNT
};

static void tally_row(const gc_linear_model_info *model, double *scores, double label,
                      double tally[TALLY_COUNT])
{
    tally[ROWS]++;
    if (model->class_count == 0) {
        tally[LOSS] += (*scores - label) * (*scores - label);
        return;
    }
    size_t chosen = choose_class(model, scores), target = gc_model_class_of(model, label);
    tally[RIGHT] += chosen == target;
    tally[FIRST_RIGHT] += chosen == 0 && target == 0;
    tally[FIRST_CHOSEN] += chosen == 0;
    tally[FIRST_LABELLED] += target == 0;
    double probabilities[GC_DATASET_MAX_CLASSES];
    if (target == model->class_count)
        tally[UNKNOWN]++;
    else if (model->outputs == 1)
        tally[LOSS] += gc_logistic_loss(target == 0 ? *scores : -*scores);
    else
        tally[LOSS] += gc_softmax_loss(scores, model->outputs, target, probabilities);
}

static double ratio(bool applies, double part, double whole)
{
    return applies && whole > 0 ? part / whole : NAN;
}

gc_status gc_linear_evaluate(gc_group *group, const gc_linear_model *model,
                             const gc_dataset *dataset, gc_linear_metrics *metrics)
{
    if (!model || !dataset)
        return gc_fail_invalid("gc_linear_evaluate needs a model and a data set");
    const gc_linear_model_info *info = &model->info;
    const gc_dataset_info *data = &dataset->info;
    double *scores, tally[TALLY_COUNT] = {0};
    gc_status status = gc_spmd_status(group, score(info, data, &scores));
    for (size_t row = 0; status == GC_OK && row < data->rows; row++)
        tally_row(info, scores + row * info->outputs, data->labels[row], tally);
    free(scores);
    GC_TRY(status);
    GC_TRY(gc_spmd_reduce(group, tally, TALLY_COUNT, GC_FLOAT64, GC_SUM));

    bool classes = data->labelled && info->class_count > 0, two = classes && info->class_count == 2;
    gc_linear_metrics found = {
        .rows = (size_t)tally[ROWS],
        .unknown_labels = classes ? (size_t)tally[UNKNOWN] : 0,
        .accuracy = ratio(classes, tally[RIGHT], tally[ROWS]),
        .precision = ratio(two, tally[FIRST_RIGHT], tally[FIRST_CHOSEN]),
        .recall = ratio(two, tally[FIRST_RIGHT], tally[FIRST_LABELLED]),
        .log_loss = ratio(classes, tally[LOSS], tally[ROWS] - tally[UNKNOWN]),
        .mean_squared_error = ratio(data->labelled && !classes, tally[LOSS], tally[ROWS]),
    };
    return gc_sized_give(metrics, &found, sizeof found, "gc_linear_metrics");
}
