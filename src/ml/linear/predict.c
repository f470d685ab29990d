/* Applying a model: labels or values, scores and probabilities. */
#include "base/error.h"
#include "ml/context/blas_threads.h"
#include "ml/data/dataset.h"
#include "ml/data/spmd.h"
#include "ml/linear/losses.h"
#include "ml/linear/model.h"
#include "ml/linear/output.h"
#include "ml/linear/products.h"

#include <stdlib.h>
#include <string.h>

gc_status gc_model_score(const gc_linear_model_info *model, const gc_dataset_info *data,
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

static gc_status check_kind(const gc_linear_model_info *model, gc_linear_prediction kind)
{
    if ((unsigned)kind > GC_LINEAR_PROBABILITIES)
        return gc_fail_invalid("%d is not a gc_linear_prediction", kind);
    if (kind == GC_LINEAR_PROBABILITIES &&
        (model->class_count == 0 || (model->flags & GC_LINEAR_MARGINS)))
        return gc_fail_invalid("only a logistic or softmax model gives probabilities");
    return GC_OK;
}

static size_t width_of(const gc_linear_model_info *model, gc_linear_prediction kind)
{
    return kind == GC_LINEAR_LABELS   ? 1
           : kind == GC_LINEAR_SCORES ? model->outputs
                                      : model->class_count;
}

static void predict_row(const gc_linear_model_info *model, gc_linear_prediction kind,
                        const double *scores, double *out)
{
    if (kind == GC_LINEAR_PROBABILITIES) {
        const double pair[] = {*scores, 0};
        gc_softmax_loss(model->outputs == 1 ? pair : scores, model->class_count, 0, out);
    } else if (kind == GC_LINEAR_LABELS && model->class_count > 0) {
        *out = model->classes[gc_model_choose(model, scores)];
    } else {
        memcpy(out, scores, model->outputs * sizeof *out);
    }
}

gc_status gc_linear_predict_as(const gc_linear_model *model, const gc_dataset *dataset,
                               gc_linear_prediction kind, double *predictions)
{
    if (!model || !dataset || (!predictions && dataset->info.rows > 0))
        return gc_fail_invalid(
            "gc_linear_predict needs a model, a data set and room for the result");
    const gc_linear_model_info *info = &model->info;
    GC_TRY(check_kind(info, kind));
    double *scores;
    gc_status status = gc_model_score(info, &dataset->info, &scores);
    for (size_t row = 0; status == GC_OK && row < dataset->info.rows; row++)
        predict_row(info, kind, scores + row * info->outputs,
                    predictions + row * width_of(info, kind));
    free(scores);
    return status;
}

gc_status gc_linear_predict(const gc_linear_model *model, const gc_dataset *dataset,
                            double *predictions)
{
    return gc_linear_predict_as(model, dataset, GC_LINEAR_LABELS, predictions);
}

typedef struct table {
    const gc_linear_model_info *model;
    gc_linear_prediction kind;
    const double *values;
    size_t rows;
} table;

/* As a field of CSV. */
static void print_class(FILE *file, const gc_linear_model_info *model, size_t place)
{
    const char *name = model->class_names ? model->class_names[place] : NULL;
    if (!name) {
        fprintf(file, "%.0f", model->classes[place]);
    } else if (!strpbrk(name, ",\"")) {
        fputs(name, file);
    } else {
        fputc('"', file);
        for (; *name; name++)
            fprintf(file, *name == '"' ? "\"%c" : "%c", *name);
        fputc('"', file);
    }
}

static void print_table(FILE *file, const void *content)
{
    const table *given = content;
    const gc_linear_model_info *model = given->model;
    size_t width = width_of(model, given->kind);
    for (size_t k = 0; given->kind != GC_LINEAR_LABELS && k < width; k++) {
        if (model->class_count > 0)
            print_class(file, model, k);
        else
            fputs("value", file);
        fputc(k + 1 < width ? ',' : '\n', file);
    }
    for (size_t i = 0; i < given->rows * width; i++) {
        if (given->kind == GC_LINEAR_LABELS && model->class_names) {
            size_t place = 0;
            while (model->classes[place] != given->values[i])
                place++;
            print_class(file, model, place);
        } else {
            fprintf(file, "%.17g", given->values[i]);
        }
        fputc((i + 1) % width ? ',' : '\n', file);
    }
}

gc_status gc_linear_save_predictions_as(gc_group *group, const gc_linear_model *model,
                                        const gc_dataset *dataset, gc_linear_prediction kind,
                                        const char *path)
{
    if (!model || !dataset || !path)
        return gc_fail_invalid("gc_linear_save_predictions needs a model, a data set and a path");
    GC_TRY(check_kind(&model->info, kind));
    const gc_dataset_info *data = &dataset->info;
    bool writes = gc_spmd_rank(group) == 0;
    size_t rows = writes && group ? data->total_rows : data->rows;
    size_t width = width_of(&model->info, kind);
    double *values = calloc(rows * width + 1, sizeof *values);
    gc_status status = gc_spmd_status(
        group, values ? gc_linear_predict_as(model, dataset, kind, values) : gc_fail_memory());
    if (status == GC_OK)
        status = gc_spmd_gather(group, values, data->rows * width);
    table content = {&model->info, kind, values, rows};
    if (status == GC_OK)
        status =
            gc_spmd_status(group, writes ? gc_output_write(path, print_table, &content) : GC_OK);
    free(values);
    return status;
}

gc_status gc_linear_save_predictions(gc_group *group, const gc_linear_model *model,
                                     const gc_dataset *dataset, const char *path)
{
    return gc_linear_save_predictions_as(group, model, dataset, GC_LINEAR_LABELS, path);
}
