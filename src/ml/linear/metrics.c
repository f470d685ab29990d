/* How good a model's predictions are. */
#include "base/error.h"
#include "base/sized.h"
#include "ml/data/dataset.h"
#include "ml/data/spmd.h"
#include "ml/linear/losses.h"
#include "ml/linear/model.h"
#include "ml/linear/vector.h"

#include <math.h>
#include <stdlib.h>

enum {
    ROWS,
    UNKNOWN_ROWS,
    /* The others are by weight. */
    ALL,
    KNOWN,
    RIGHT,
    FIRST_RIGHT,
    FIRST_CHOSEN,
    FIRST_LABELLED,
    LABELS,
    LOSS,
    TALLY_COUNT
};

static void tally_row(const gc_linear_model_info *model, const gc_dataset_info *data, size_t row,
                      const double *scores, double tally[TALLY_COUNT])
{
    double label = data->labels[row], weight = gc_row_weight(data, row);
    tally[ROWS]++;
    if (weight == 0)
        return;
    tally[ALL] += weight;
    if (model->class_count == 0) {
        tally[LABELS] += weight * label;
        tally[LOSS] += weight * (*scores - label) * (*scores - label);
        return;
    }
    size_t chosen = gc_model_choose(model, scores), target = gc_model_class_of(model, data, label);
    tally[RIGHT] += weight * (chosen == target);
    tally[FIRST_RIGHT] += weight * (chosen == 0 && target == 0);
    tally[FIRST_CHOSEN] += weight * (chosen == 0);
    tally[FIRST_LABELLED] += weight * (target == 0);
    if (target == model->class_count) {
        tally[UNKNOWN_ROWS]++;
        return;
    }
    double probabilities[GC_DATASET_MAX_CLASSES];
    tally[KNOWN] += weight;
    tally[LOSS] += weight * (model->outputs == 1
                                 ? gc_logistic_loss(target == 0 ? *scores : -*scores)
                                 : gc_softmax_loss(scores, model->outputs, target, probabilities));
}

static double ratio(bool applies, double part, double whole)
{
    return applies && whole > 0 ? part / whole : NAN;
}

/* Labels that are all the same have no R squared, whatever rounding does to their mean. */
static gc_status find_r_squared(gc_group *group, const gc_dataset_info *data,
                                const double tally[TALLY_COUNT], double *r_squared)
{
    double mean = tally[LABELS] / tally[ALL], spread = 0, most[] = {-INFINITY, -INFINITY};
    for (size_t row = 0; row < data->rows; row++) {
        double label = data->labels[row], weight = gc_row_weight(data, row);
        if (weight > 0) {
            spread += weight * (label - mean) * (label - mean);
            most[0] = fmax(most[0], label);
            most[1] = fmax(most[1], -label);
        }
    }
    GC_TRY(gc_spmd_reduce(group, &spread, 1, GC_FLOAT64, GC_SUM));
    GC_TRY(gc_spmd_reduce(group, most, 2, GC_FLOAT64, GC_MAX));
    *r_squared = 1 - ratio(most[0] > -most[1], tally[LOSS], spread);
    return GC_OK;
}

typedef struct ranked_row {
    double score;
    double weight; /* Negative for the second class, and 0 for neither. */
} ranked_row;

/*
 * Ranks by the first class's lead. For dense rows that is found anew: BLAS rounds a row by its
 * place among the others, which would break the ties of equal rows, differently for each number of
 * ranks.
 */
static gc_status rank_rows(const gc_linear_model_info *model, const gc_dataset_info *data,
                           const double *scores, ranked_row *ranked)
{
    bool is_dense = data->layout != GC_DATASET_SPARSE, is_pair = model->outputs == 2;
    size_t width = !is_dense                          ? 0
                   : data->features < model->features ? data->features
                                                      : model->features;
    double *leads = gc_vector_create(2 * width);
    if (!leads)
        return gc_fail_memory();
    for (size_t i = 0; i < width; i++)
        leads[i] = is_pair ? model->weights[2 * i] - model->weights[2 * i + 1] : model->weights[i];
    for (size_t row = 0; row < data->rows; row++, scores += model->outputs) {
        double lead = is_pair ? scores[0] - scores[1] : scores[0];
        if (is_dense) {
            gc_dataset_expand(data, row, 1, width, width, leads + width);
            lead = gc_vector_dot(leads + width, leads, width);
        }
        size_t target = gc_model_class_of(model, data, data->labels[row]);
        double sign = target == 0 ? 1 : target == 1 ? -1 : 0;
        ranked[row] = (ranked_row){isnan(lead) ? 0 : lead, sign * gc_row_weight(data, row)};
    }
    free(leads);
    return GC_OK;
}

static int compare_rows(const void *left, const void *right)
{
    const ranked_row *a = left, *b = right;
    if (a->score != b->score)
        return a->score < b->score ? -1 : 1;
    return (a->weight > b->weight) - (a->weight < b->weight);
}

static double area_under_curve(ranked_row *ranked, size_t count)
{
    qsort(ranked, count, sizeof *ranked, compare_rows);
    long double area = 0, firsts = 0, seconds = 0;
    for (size_t start = 0, end; start < count; start = end) {
        long double tied[2] = {0};
        for (end = start; end < count && ranked[end].score == ranked[start].score; end++)
            tied[ranked[end].weight < 0] += fabs(ranked[end].weight);
        area += tied[0] * (seconds + tied[1] / 2);
        firsts += tied[0];
        seconds += tied[1];
    }
    return firsts > 0 && seconds > 0 ? (double)(area / (firsts * seconds)) : NAN;
}

/* Rank 0 sorts all the rows' scores. */
static gc_status find_auc(gc_group *group, const gc_linear_model_info *model,
                          const gc_dataset_info *data, const double *scores, size_t total_rows,
                          double *auc)
{
    bool sorts = gc_spmd_rank(group) == 0;
    ranked_row *ranked = calloc((sorts ? total_rows : data->rows) + 1, sizeof *ranked);
    gc_status status =
        gc_spmd_status(group, ranked ? rank_rows(model, data, scores, ranked) : gc_fail_memory());
    if (status == GC_OK)
        status = gc_spmd_gather(group, (double *)ranked, 2 * data->rows);
    if (status == GC_OK && sorts)
        *auc = area_under_curve(ranked, total_rows);
    free(ranked);
    return status == GC_OK && group ? gc_broadcast(group, auc, 1, GC_FLOAT64, 0) : status;
}

static gc_status measure(gc_group *group, const gc_linear_model_info *info,
                         const gc_dataset_info *data, const double *scores,
                         gc_linear_metrics *metrics)
{
    double tally[TALLY_COUNT] = {0};
    for (size_t row = 0; row < data->rows; row++)
        tally_row(info, data, row, scores + row * info->outputs, tally);
    GC_TRY(gc_spmd_reduce(group, tally, TALLY_COUNT, GC_FLOAT64, GC_SUM));

    bool classes = data->labelled && info->class_count > 0, two = classes && info->class_count == 2;
    bool values = data->labelled && !classes && !data->class_names;
    gc_linear_metrics found = {
        .rows = (size_t)tally[ROWS],
        .unknown_labels = classes ? (size_t)tally[UNKNOWN_ROWS] : 0,
        .accuracy = ratio(classes, tally[RIGHT], tally[ALL]),
        .precision = ratio(two, tally[FIRST_RIGHT], tally[FIRST_CHOSEN]),
        .recall = ratio(two, tally[FIRST_RIGHT], tally[FIRST_LABELLED]),
        .log_loss = ratio(classes && !(info->flags & GC_LINEAR_MARGINS), tally[LOSS], tally[KNOWN]),
        .mean_squared_error = ratio(values, tally[LOSS], tally[ALL]),
        .auc = NAN,
        .r_squared = NAN,
    };
    if (two)
        GC_TRY(find_auc(group, info, data, scores, found.rows, &found.auc));
    if (values)
        GC_TRY(find_r_squared(group, data, tally, &found.r_squared));
    return gc_sized_give(metrics, &found, sizeof found, "gc_linear_metrics");
}

gc_status gc_linear_evaluate(gc_group *group, const gc_linear_model *model,
                             const gc_dataset *dataset, gc_linear_metrics *metrics)
{
    if (!model || !dataset)
        return gc_fail_invalid("gc_linear_evaluate needs a model and a data set");
    double *scores;
    gc_status status = gc_spmd_status(group, gc_model_score(&model->info, &dataset->info, &scores));
    if (status == GC_OK)
        status = measure(group, &model->info, &dataset->info, scores, metrics);
    free(scores);
    return status;
}
