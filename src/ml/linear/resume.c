/* Starting an epoch: new shares of the rows, and the most advanced member's state. */
#include "base/error.h"
#include "ml/context/blas_threads.h"
#include "ml/data/dataset.h"
#include "ml/data/spmd.h"
#include "ml/linear/quadratic.h"
#include "ml/linear/trainer.h"
#include "ml/linear/vector.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

static gc_status check_positive_class(const gc_linear_options *options, const gc_dataset_info *data)
{
    const char *name = options->positive_name;
    if (!name && data->class_names)
        return gc_fail_invalid("the classes have names, so the positive one needs its name");
    for (size_t k = 0; k < data->class_count; k++)
        if (name ? data->class_names && strcmp(gc_name_of(data, data->classes[k]), name) == 0
                 : data->classes[k] == options->positive_class)
            return GC_OK;
    if (name)
        return gc_fail_invalid("no training row has the positive class, \"%s\"", name);
    return gc_fail_invalid("no training row has the positive class, %g", options->positive_class);
}

/* Where a model's shape keeps what the data set does not have in that order. */
typedef struct class_lists {
    double pair[2];
    const char *names[GC_DATASET_MAX_CLASSES];
} class_lists;

static gc_status find_classes(const gc_linear_options *options, const gc_dataset_info *data,
                              class_lists *lists, gc_linear_model_info *shape)
{
    size_t count = data->class_count;
    if (count == 0)
        return gc_fail_invalid("this loss needs a data set that was loaded with `classes`");
    if (count == 1 && data->class_names)
        return gc_fail_invalid("every training row has the label \"%s\"; classification needs two",
                               gc_name_of(data, data->classes[0]));
    if (count == 1)
        return gc_fail_invalid("every training row has the label %.0f; classification needs two",
                               data->classes[0]);
    bool is_pair = options->one_against_rest || (count == 2 && options->loss != GC_LINEAR_SOFTMAX);
    if (options->one_against_rest)
        GC_TRY(check_positive_class(options, data));
    if (!is_pair && options->loss == GC_LINEAR_LOGISTIC)
        return gc_fail_invalid(
            "the training data has %zu classes, but the logistic loss takes two; "
            "use softmax, name a positive class, or for quantities use the squared loss",
            count);
    if (!is_pair && (options->positive_weight > 0 || options->negative_weight > 0))
        return gc_fail_invalid("positive and negative weights need two classes, not %zu", count);
    lists->pair[0] = options->one_against_rest ? 1 : data->classes[1];
    lists->pair[1] = options->one_against_rest ? -1 : data->classes[0];
    shape->classes = is_pair ? lists->pair : data->classes;
    shape->class_count = is_pair ? 2 : count;
    shape->outputs = is_pair ? 1 : count;
    if (data->class_names && !options->one_against_rest) {
        for (size_t k = 0; k < count; k++)
            lists->names[k] = gc_name_of(data, shape->classes[k]);
        shape->class_names = lists->names;
    }
    return GC_OK;
}

static gc_status find_shape(const gc_linear_options *options, const gc_dataset_info *data,
                            class_lists *lists, gc_linear_model_info *shape)
{
    bool hinge = options->loss == GC_LINEAR_SQUARED_HINGE;
    *shape = (gc_linear_model_info){.features = data->features,
                                    .outputs = 1,
                                    .index_base = data->index_base,
                                    .intercept = options->intercept,
                                    .one_against_rest = options->one_against_rest,
                                    .positive_class = options->positive_class,
                                    .positive_name = options->positive_name,
                                    .flags = hinge ? GC_LINEAR_MARGINS : 0};
    if (!data->labelled)
        return gc_fail_invalid("the training data has no labels");
    if (options->loss != GC_LINEAR_SQUARED)
        return find_classes(options, data, lists, shape);
    return data->class_names ? gc_fail_invalid("the squared loss needs numbers as labels") : GC_OK;
}

static gc_status allocate_mirror(gc_objective *objective)
{
    free(objective->host_weights);
    objective->host_weights = gc_vector_create(3 * objective->size);
    if (!objective->host_weights)
        return gc_fail_memory();
    objective->host_gradient = objective->host_weights + objective->size;
    objective->host_direction = objective->host_gradient + objective->size;
    return GC_OK;
}

static gc_status allocate_state(gc_linear_trainer *trainer, const gc_linear_model_info *shape)
{
    gc_objective *objective = &trainer->objective;
    const gc_linear_problem *problem = &objective->problem;
    size_t size = objective->size, room = size + GC_GRADIENT_EXTRA;
    if (gc_model_size(shape) > GC_LINEAR_MAX_WEIGHTS)
        return gc_fail_invalid("%zu features and %zu outputs are past the limit of %d weights",
                               shape->features, shape->outputs, GC_LINEAR_MAX_WEIGHTS);
    bool remembers = trainer->options.method == GC_LINEAR_LBFGS;
    size_t pairs = remembers ? gc_lbfgs_capacity(problem) : 0;
    bool has_l1 = trainer->options.l1_ratio > 0, mirrors = has_l1 || objective->penalised < size;
    if (has_l1 && pairs > GC_QUADRATIC_MOST_PAIRS)
        pairs = GC_QUADRATIC_MOST_PAIRS;
    /* Memory is overcommitted, so without this check the task would be killed much later. */
    size_t bytes =
        ((7 + 2 * pairs + (mirrors ? 3 : 0)) * size + 3 * problem->data.rows * shape->outputs) * 8;
    if (objective->session.device == GC_DEVICE_CPU &&
        bytes / sysconf(_SC_PAGESIZE) > (size_t)sysconf(_SC_PHYS_PAGES))
        return gc_fail(GC_ERR_NOMEM, "training %zu weights takes %zu MiB, more than this host has",
                       size, bytes >> 20);

    double **vectors[] = {&trainer->weights, &trainer->gradient, &trainer->direction,
                          &trainer->next_weights, &trainer->next_gradient};
    for (size_t i = 0; i < sizeof vectors / sizeof *vectors; i++)
        GC_TRY(gc_objective_reallocate(objective, room, vectors[i]));
    GC_TRY(gc_objective_reallocate(objective, 2 * pairs * size, &trainer->memory.pairs));
    GC_TRY(gc_objective_reallocate(objective, pairs, &trainer->memory.alphas));
    if (mirrors)
        GC_TRY(allocate_mirror(objective));
    trainer->memory.size = size;
    trainer->memory.capacity = pairs;
    gc_preconditioner_clear(&trainer->preconditioner, objective);
    if (remembers)
        GC_TRY(gc_preconditioner_init(&trainer->preconditioner, objective,
                                      trainer->options.folds > 0));
    trainer->total_rows = problem->data.total_rows;
    trainer->total_values = problem->data.total_values;
    return gc_model_create(shape, &trainer->model);
}

static gc_status start_from(gc_linear_trainer *trainer, const gc_linear_model *initial)
{
    gc_linear_model *model = trainer->model;
    size_t outputs = model->info.outputs;
    if (trainer->options.folds)
        return gc_fail_invalid(
            "cross-validation cannot start from a model, which may have seen the "
            "rows that are held out");
    /* Centring does not change the probabilities, and without L1 training keeps the sum at zero. */
    bool centres = trainer->options.loss == GC_LINEAR_SOFTMAX && trainer->options.l1_ratio == 0;
    GC_TRY(gc_model_start_from(model, initial, centres));
    gc_objective *objective = &trainer->objective;
    double *host;
    GC_TRY(GC_ALGEBRA(objective, fetch, objective->size, trainer->weights, &host));
    for (size_t row = 0; row < objective->problem.width; row++)
        memcpy(host + row * outputs, gc_trainer_model_row(trainer, row), outputs * sizeof(double));
    memset(model->weights, 0, gc_model_size(&model->info) * sizeof(double));
    return gc_objective_store(objective, objective->size, host, trainer->weights);
}

/* `data` has all the features, and `used` those to train. */
static gc_status take_share(gc_linear_trainer *trainer, const gc_dataset_info *data,
                            const gc_dataset_info *used, const gc_linear_model *initial)
{
    const gc_linear_options *options = &trainer->options;
    gc_objective *objective = &trainer->objective;
    gc_objective_close(objective);

    class_lists lists;
    gc_linear_model_info shape;
    GC_TRY(find_shape(options, data, &lists, &shape));
    const gc_linear_model *model = trainer->model;
    if (model &&
        (data->total_rows != trainer->total_rows || data->total_values != trainer->total_values ||
         shape.features != model->info.features ||
         used->features != objective->problem.data.features ||
         shape.outputs != model->info.outputs))
        return gc_fail_invalid("the training data has changed since training began");
    objective->size = (used->features + shape.intercept) * shape.outputs;
    objective->penalised = options->flags & GC_LINEAR_FREE_INTERCEPT
                               ? used->features * shape.outputs
                               : objective->size;
    objective->problem = (gc_linear_problem){
        .data = *used,
        .session = &objective->session,
        .loss = options->loss,
        .width = used->features + shape.intercept,
        .outputs = shape.outputs,
        .intercept = shape.intercept,
        .class_weights = {options->negative_weight > 0 ? options->negative_weight : 1,
                          options->positive_weight > 0 ? options->positive_weight : 1},
        .keeps_bits = options->loss != GC_LINEAR_SQUARED_HINGE && !options->flags &&
                      options->l1_ratio == 0 && !options->folds && !data->weights};
    if (!model)
        GC_TRY(allocate_state(trainer, &shape));
    /* A diagonal is renewed less often than blocks, so it must look further ahead. */
    if (options->l1_ratio > 0)
        objective->problem.hinge_reach = trainer->preconditioner.curvature.blocks ? 2e-4 : 1;
    if (initial && trainer->history_count == 0)
        GC_TRY(start_from(trainer, initial));
    return gc_rows_init(&trainer->rows, &objective->problem.data, &trainer->model->info, options);
}

typedef struct state_header {
    double settings[17];
    uint64_t digest; /* Of the lambdas and the positive class's name. */
    size_t on_gpu, fits_done, history_count;
    gc_lbfgs_ring ring;
} state_header;

static state_header describe_state(const gc_linear_trainer *trainer)
{
    const gc_linear_options *options = &trainer->options;
    const double *class_weights = trainer->objective.problem.class_weights;
    const char *name = options->positive_name ? options->positive_name : "";
    uLong digest = crc32_z(0, (const Bytef *)name, strlen(name));
    if (options->folds)
        digest = crc32_z(digest, (const Bytef *)options->lambdas,
                         options->lambda_count * sizeof(double));
    return (state_header){
        .settings = {options->loss, options->method, options->lambda, options->tolerance,
                     (double)options->iterations, class_weights[0], class_weights[1],
                     options->one_against_rest, options->positive_class, options->intercept,
                     (double)trainer->objective.size, (double)trainer->memory.capacity,
                     (double)options->flags, options->l1_ratio, (double)options->folds,
                     (double)options->lambda_count, options->fold_tolerance},
        .digest = digest,
        .fits_done = trainer->validation.done,
        .on_gpu = trainer->objective.session.device != GC_DEVICE_CPU,
        .history_count = trainer->history_count,
        .ring = trainer->memory.ring};
}

static gc_status compare_settings(const state_header *mine, const state_header *source)
{
    bool same = mine->digest == source->digest;
    for (size_t i = 0; i < sizeof mine->settings / sizeof *mine->settings; i++)
        same &= mine->settings[i] == source->settings[i];
    if (!same)
        return gc_fail_invalid("the tasks were started with different training options");
    /* Every rank repeats the arithmetic on the weights, and a CPU and a GPU round differently. */
    if (mine->on_gpu != source->on_gpu)
        return gc_fail_invalid(
            "some tasks train on a GPU and others on the CPU; all must do alike");
    return GC_OK;
}

/*
 * If the source is lost half way, this member may be the next source. So its own state stays
 * intact until the new weights, history and results have all arrived.
 */
static gc_status take_state(gc_linear_trainer *trainer, gc_group *group)
{
    gc_group_change change = {.struct_size = sizeof change};
    GC_TRY(gc_group_last_change(group, &change));
    int source = change.source;
    bool gives = gc_group_rank(group) == source;
    state_header mine = describe_state(trainer), header = mine;
    GC_TRY(gc_broadcast(group, &header, 1, GC_OPAQUE(sizeof header), source));
    GC_TRY(gc_spmd_status(group, compare_settings(&mine, &header)));

    size_t size = trainer->objective.size, count = header.history_count;
    GC_TRY(gc_trainer_reserve_history(trainer, mine.history_count + count + 1));
    double *history = trainer->history + (gives ? 0 : mine.history_count);
    double *weights = gives ? trainer->weights : trainer->next_weights;
    GC_TRY(gc_broadcast(group, history, count, GC_FLOAT64, source));
    GC_TRY(gc_objective_share(&trainer->objective, GC_BROADCAST, weights, size, source));
    gc_validation *validation = &trainer->validation;
    gc_fit_result *results = validation->results;
    if (header.fits_done > 0) {
        results += gives ? 0 : validation->folds * validation->lambda_count;
        GC_TRY(gc_broadcast(group, results, header.fits_done, GC_OPAQUE(sizeof *results), source));
        memmove(validation->results, results, header.fits_done * sizeof *results);
    }
    if (!gives) {
        validation->done = header.fits_done;
        memmove(trainer->history, history, count * sizeof *history);
        gc_trainer_commit(trainer, count);
        gc_lbfgs_forget(&trainer->memory);
    }
    for (size_t i = 0; i < 2 * header.ring.count; i++)
        GC_TRY(gc_objective_share(&trainer->objective, GC_BROADCAST,
                                  trainer->memory.pairs + i * size, size, source));
    trainer->memory.ring = header.ring;
    return GC_OK;
}

gc_status gc_linear_trainer_resume(gc_linear_trainer *trainer, const gc_dataset *dataset,
                                   const gc_linear_model *initial, gc_linear_progress *progress)
{
    if (!trainer || !dataset)
        return gc_fail_invalid("gc_linear_trainer_resume needs a trainer and a data set");
    gc_group *group = trainer->objective.group;
    gc_blas_share_cores(gc_spmd_size(group));
    trainer->ready = false;
    gc_dataset_info used = dataset->info;
    GC_TRY(gc_used_columns_find(group, &used, &trainer->used));
    GC_TRY(gc_spmd_status(group, take_share(trainer, &dataset->info, &used, initial)));
    if (gc_spmd_size(group) > 1)
        GC_TRY(take_state(trainer, group));
    if (trainer->options.folds)
        GC_TRY(gc_rows_deal(group, &trainer->rows, trainer->options.folds));
    GC_TRY(gc_trainer_open_fit(trainer));
    trainer->ready = true;
    return gc_trainer_report(trainer, progress);
}
