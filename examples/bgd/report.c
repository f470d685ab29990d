#include "bgd.h"

#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static const struct {
    const char *name, *sentence;
} stops[] = {
    [GC_LINEAR_CONVERGED] = {"converged", "the certified gap is within the tolerance"},
    [GC_LINEAR_AT_PRECISION] = {"precision", "no step helps at machine precision"},
    [GC_LINEAR_OUT_OF_ITERATIONS] = {"iterations", "out of iterations; see --iterations"},
};

static bool progress_shows;

void show_progress(const gc_linear_progress *progress, int tasks)
{
    progress_shows = isatty(STDERR_FILENO);
    if (progress_shows && progress->fits_left)
        fprintf(stderr, "%zu fits left  lambda %.3g  ", progress->fits_left, progress->lambda);
    if (progress_shows)
        fprintf(stderr, "iteration %zu  objective %.10g  gap %.2g  %d task%s\033[K\r",
                progress->iterations, progress->objective, progress->gap, tasks,
                tasks == 1 ? "" : "s");
}

static void erase_progress(void)
{
    if (progress_shows)
        fputs("\033[K\r", stderr);
    progress_shows = false;
}

void report_failure(void)
{
    erase_progress();
    fprintf(stderr, "gc-bgd: %s\n", gc_last_error());
}

/* A measure goes into `object`, or without one onto a line of its own. */
static void put_measure(json_t *object, const char *set, const char *name, double value)
{
    char key[32];
    snprintf(key, sizeof key, "%s_%s", set, name);
    if (isfinite(value) && object) {
        json_object_set_new(object, key, json_real(value));
    } else if (isfinite(value)) {
        for (char *gap = strchr(key, '_'); gap; gap = strchr(gap, '_'))
            *gap = ' ';
        printf("%-25s %.6g\n", key, value);
    }
}

static void put_metrics(json_t *object, const char *set, const gc_linear_metrics *metrics)
{
    if (metrics->rows == 0)
        return;
    put_measure(object, set, "accuracy", metrics->accuracy);
    put_measure(object, set, "precision", metrics->precision);
    put_measure(object, set, "recall", metrics->recall);
    put_measure(object, set, "log_loss", metrics->log_loss);
    put_measure(object, set, "auc", metrics->auc);
    put_measure(object, set, "mean_squared_error", metrics->mean_squared_error);
    put_measure(object, set, "r_squared", metrics->r_squared);
}

static size_t count_nonzero(const gc_linear_model_info *model)
{
    size_t count = 0;
    for (size_t i = 0; i < model->features * model->outputs; i++)
        count += model->weights[i] != 0;
    return count;
}

static void print_validation(const gc_linear_options *training, const gc_linear_progress *progress)
{
    printf("%-25s %s over %zu folds\n", "lambda",
           training->loss == GC_LINEAR_SQUARED ? "mean squared error" : "accuracy",
           training->folds);
    for (size_t i = 0; i < training->lambda_count; i++)
        printf("%-25.6g %.6g%s\n", training->lambdas[i], progress->validation[i],
               training->lambdas[i] == progress->lambda ? "  chosen" : "");
}

static void put_validation(json_t *object, const gc_linear_options *training,
                           const gc_linear_progress *progress)
{
    const char *measure = training->loss == GC_LINEAR_SQUARED ? "mean_squared_error" : "accuracy";
    json_t *path = json_array();
    for (size_t i = 0; i < training->lambda_count; i++)
        json_array_append_new(path, json_pack("{sfso*}", "lambda", training->lambdas[i], measure,
                                              json_real(progress->validation[i])));
    json_object_update_new(object,
                           json_pack("{sfso}", "lambda", progress->lambda, "validation", path));
}

/* JSON has no place for a name that is not UTF-8, which becomes null. */
static void put_names(json_t *object, const gc_linear_model_info *model)
{
    json_t *names = json_array();
    for (size_t k = 0; k < model->class_count; k++)
        json_array_append_new(names, json_pack("o?", json_string(model->class_names[k])));
    json_object_set_new(object, "classes", names);
}

static void print_text(const gc_linear_options *training, const bgd_result *result,
                       const gc_linear_model_info *model)
{
    const gc_linear_progress *progress = &result->progress;
    if (progress->history) {
        printf("%zu rows and %zu features on %d task%s\n", result->train.rows, model->features,
               result->tasks, result->tasks == 1 ? "" : "s");
        if (progress->validation)
            print_validation(training, progress);
        printf("stopped after %zu iteration%s: %s\n", progress->iterations,
               progress->iterations == 1 ? "" : "s", stops[progress->stop].sentence);
        printf("%-25s %.10g\n", "objective", progress->objective);
        if (isfinite(progress->gap))
            printf("%-25s %.2g\n", "certified gap", progress->gap);
        if (training->l1_ratio > 0)
            printf("%-25s %zu\n", "nonzero weights", count_nonzero(model));
    }
    for (size_t k = 0; model->class_names && k < model->class_count; k++)
        printf("%-*s%s%s", k ? 0 : 26, k ? ", " : "classes", model->class_names[k],
               k + 1 < model->class_count ? "" : "\n");
    put_metrics(NULL, "train", &result->train);
    if (result->test.rows)
        printf("%-25s %zu\n", "test rows", result->test.rows);
    put_metrics(NULL, "test", &result->test);
}

static bool print_json(const gc_linear_options *training, const bgd_result *result,
                       const gc_linear_model_info *model)
{
    const gc_linear_progress *progress = &result->progress;
    json_t *object =
        json_pack("{sIsi}", "features", (json_int_t)model->features, "tasks", result->tasks);
    if (!object)
        return false;
    if (progress->history) {
        json_t *history = json_array();
        for (size_t i = 0; i <= progress->iterations; i++)
            json_array_append_new(history, json_real(progress->history[i]));
        json_object_update_new(
            object, json_pack("{sIsfsIssso*so}", "rows", (json_int_t)result->train.rows,
                              "objective", progress->objective, "iterations",
                              (json_int_t)progress->iterations, "stop", stops[progress->stop].name,
                              "gap", json_real(progress->gap), "history", history));
        if (training->l1_ratio > 0)
            json_object_set_new(object, "nonzero_weights",
                                json_integer((json_int_t)count_nonzero(model)));
    }
    if (progress->validation)
        put_validation(object, training, progress);
    if (model->class_names)
        put_names(object, model);
    put_metrics(object, "train", &result->train);
    if (result->test.rows)
        json_object_set_new(object, "test_rows", json_integer((json_int_t)result->test.rows));
    put_metrics(object, "test", &result->test);
    bool printed = json_dumpf(object, stdout, 0) == 0 && putchar('\n') != EOF;
    json_decref(object);
    return printed;
}

/* Whether the best lambda may lie beyond the path. The largest wins a tie, which shows nothing. */
static bool chose_an_end(const gc_linear_options *training, const gc_linear_progress *progress)
{
    size_t count = training->lambda_count;
    if (count < 3 || progress->lambda == 0)
        return false;
    return progress->lambda == training->lambdas[count - 1] ||
           (progress->lambda == training->lambdas[0] &&
            fabs(progress->validation[0] - progress->validation[1]) >
                1e-9 * progress->validation[0]);
}

static size_t length_before_dot(const char *name)
{
    size_t length = strlen(name);
    return length - (name[length - 1] == '.');
}

static void warn_of_twins(const gc_linear_model_info *model)
{
    const char *const *names = model->class_names;
    for (size_t k = 0; names && k < model->class_count; k++) {
        for (size_t other = 0, length = length_before_dot(names[k]); other < k; other++) {
            if (strncasecmp(names[k], names[other], length) == 0 &&
                length_before_dot(names[other]) == length) {
                fprintf(stderr, "gc-bgd: \"%s\" and \"%s\" count as two classes\n", names[other],
                        names[k]);
                return;
            }
        }
    }
}

static void warn(const bgd_options *options, const bgd_result *result, size_t features)
{
    const gc_linear_options *training = &options->training;
    const gc_linear_progress *progress = &result->progress;
    if (result->test.unknown_labels)
        fprintf(stderr, "gc-bgd: %s: %zu rows have a label that the model lacks\n",
                options->test.path, result->test.unknown_labels);
    if (result->test_columns && result->test_columns != features)
        fprintf(stderr, "gc-bgd: %s has %zu features and the model %zu; check its columns\n",
                options->test.path, result->test_columns, features);
    if (progress->validation && chose_an_end(training, progress))
        fprintf(stderr, "gc-bgd: the best lambda is at an end of --lambdas; try %s ones\n",
                progress->lambda == training->lambdas[0] ? "larger" : "smaller");
    if (progress->history && options->default_class_weights)
        fprintf(stderr,
                "gc-bgd: weighted-logistic's default weights suit data with 1 positive row in 400; "
                "here a positive row counts %.3g times a negative one. Give --positive-weight and "
                "--negative-weight, or use --loss logistic --balanced\n",
                training->positive_weight / training->negative_weight);
    if (progress->unfinished_fits)
        fprintf(stderr, "gc-bgd: %zu fits of cross-validation ran out of iterations\n",
                progress->unfinished_fits);
}

gc_status report_result(const bgd_options *options, const bgd_result *result)
{
    const gc_linear_progress *progress = &result->progress;
    gc_linear_model_info model = {.struct_size = sizeof model};
    gc_status status = gc_linear_model_describe(progress->model, &model);
    if (status == GC_OK && progress->history && options->model)
        status = gc_linear_model_save(progress->model, options->model);
    if (status == GC_OK && options->curve)
        status = gc_linear_save_curve(progress->history, progress->iterations + 1, options->curve);
    if (status != GC_OK)
        return status;

    erase_progress();
    warn_of_twins(&model);
    warn(options, result, model.features);
    if (!options->json)
        print_text(&options->training, result, &model);
    if ((options->json && !print_json(&options->training, result, &model)) || fflush(stdout) != 0)
        return gc_set_error(GC_ERR_IO, "cannot print the result: %s", strerror(errno));
    return GC_OK;
}
