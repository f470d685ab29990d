#include "ml/linear/validation.h"

#include "base/error.h"
#include "ml/data/dataset.h"
#include "ml/data/spmd.h"
#include "ml/linear/model.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static gc_status check_path(const gc_linear_options *options)
{
    size_t count = options->lambda_count;
    if (options->folds < 2 || count == 0 || !options->lambdas)
        return gc_fail_invalid("cross-validation needs two or more folds, and a lambda");
    if (count > GC_VALIDATION_MOST_FITS / options->folds)
        return gc_fail_invalid("%zu folds and %zu lambdas are past the limit of %d fits",
                               options->folds, count, GC_VALIDATION_MOST_FITS);
    for (size_t i = 0; i < count; i++)
        if (!(options->lambdas[i] >= 0 &&
              options->lambdas[i] < (i ? options->lambdas[i - 1] : INFINITY)))
            return gc_fail_invalid("the lambdas must descend, and be finite and not negative");
    return GC_OK;
}

gc_status gc_validation_init(gc_validation *validation, const gc_linear_options *options)
{
    size_t count = options->lambda_count, fits = options->folds * count;
    if (options->folds == 0 && count == 0)
        return GC_OK;
    GC_TRY(check_path(options));
    *validation = (gc_validation){.folds = options->folds,
                                  .lambda_count = count,
                                  .regression = options->loss == GC_LINEAR_SQUARED,
                                  .lambdas = calloc(2 * count + fits, sizeof(double)),
                                  .results = calloc(2 * fits, sizeof(gc_fit_result))};
    if (!validation->lambdas || !validation->results)
        return gc_fail_memory();
    memcpy(validation->lambdas, options->lambdas, count * sizeof(double));
    validation->by_lambda = validation->lambdas + count;
    validation->by_fit = validation->by_lambda + count;
    return GC_OK;
}

void gc_validation_clear(gc_validation *validation)
{
    free(validation->lambdas);
    free(validation->results);
    *validation = (gc_validation){0};
}

double gc_validation_lambda(gc_validation *validation)
{
    size_t count = validation->lambda_count, best = 0;
    if (gc_validation_fits_left(validation) > 0)
        return validation->lambdas[validation->done % count];
    double *measures = validation->by_lambda;
    for (size_t i = 0; i < count; i++) {
        double sum = 0, weight = 0;
        for (size_t fit = i; fit < validation->done; fit += count) {
            const gc_fit_result *result = &validation->results[fit];
            validation->by_fit[fit] = result->sum / result->weight;
            sum += result->sum;
            weight += result->weight;
        }
        measures[i] = sum / weight;
        /* Rounding, which depends on the number of ranks, must not break a tie. */
        double gain = (measures[i] - measures[best]) * (validation->regression ? -1 : 1);
        best = gain > 1e-12 * measures[best] ? i : best;
    }
    return validation->lambdas[best];
}

gc_status gc_validation_record(gc_group *group, gc_validation *validation, const gc_rows *rows,
                               const gc_linear_model_info *model, const double *scores,
                               bool unfinished)
{
    size_t fold = gc_validation_fold(validation);
    double sums[2] = {0};
    for (size_t row = 0; row < rows->data->rows; row++, scores += model->outputs) {
        double weight = gc_row_weight(rows->data, row), target = rows->targets[row];
        if (rows->folds[row] != fold || weight == 0)
            continue;
        /* With one output, a target of 1 is the first class. */
        size_t place = validation->regression ? 0 : (size_t)target ^ (model->outputs == 1);
        sums[0] += validation->regression ? weight * (*scores - target) * (*scores - target)
                                          : weight * (gc_model_choose(model, scores) == place);
        sums[1] += weight;
    }
    GC_TRY(gc_spmd_reduce(group, sums, 2, GC_FLOAT64, GC_SUM));
    validation->results[validation->done++] = (gc_fit_result){sums[0], sums[1], unfinished};
    return GC_OK;
}

void gc_validation_report(const gc_validation *validation, gc_linear_progress *progress)
{
    progress->fits_left = gc_validation_fits_left(validation);
    if (progress->fits_left > 0) {
        progress->stop = GC_LINEAR_RUNNING;
        return;
    }
    progress->validation = validation->by_lambda;
    progress->fold_validation = validation->by_fit;
    for (size_t fit = 0; fit < validation->done; fit++)
        progress->unfinished_fits += validation->results[fit].unfinished != 0;
}
