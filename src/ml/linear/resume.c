/* Starting an epoch: new shares of the rows, and the most advanced member's state. */
#include "base/error.h"
#include "ml/context/blas_threads.h"
#include "ml/data/dataset.h"
#include "ml/data/spmd.h"
#include "ml/linear/trainer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* `pair` holds the classes of a logistic model. */
static gc_status find_shape(const gc_linear_options *options, const gc_dataset_info *data,
                            double pair[2], gc_linear_model_info *shape)
{
    *shape = (gc_linear_model_info){.features = data->features,
                                    .outputs = 1,
                                    .index_base = data->index_base,
                                    .intercept = options->intercept,
                                    .one_against_rest = options->one_against_rest,
                                    .positive_class = options->positive_class};
    size_t count = data->class_count;
    if (!data->labelled)
        return gc_fail_invalid("the training data has no labels");
    if (options->loss == GC_LINEAR_SQUARED)
        return GC_OK;
    if (count == 0)
        return gc_fail_invalid("this loss needs a data set that was loaded with `classes`");
    if (count == 1)
        return gc_fail_invalid("every training row has the label %.0f; classification needs two",
                               data->classes[0]);
    if (options->loss == GC_LINEAR_SOFTMAX) {
        shape->classes = data->classes;
        shape->class_count = shape->outputs = count;
        return GC_OK;
    }
    if (options->one_against_rest) {
        size_t place = gc_class_position(data->classes, count, options->positive_class);
        if (place == count || data->classes[place] != options->positive_class)
            return gc_fail_invalid("no training row has the positive class, %g",
                                   options->positive_class);
    } else if (count > 2) {
        return gc_fail_invalid(
            "the training data has %zu classes, but the logistic loss takes two; "
            "use softmax, or name a positive class",
            count);
    }
    pair[0] = options->one_against_rest ? 1 : data->classes[1];
    pair[1] = options->one_against_rest ? -1 : data->classes[0];
    shape->classes = pair;
    shape->class_count = 2;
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
    /* Memory is overcommitted, so without this check the task would be killed much later. */
    size_t bytes = ((7 + 2 * pairs) * size + 3 * problem->data.rows * shape->outputs) * 8;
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
    trainer->memory.size = size;
    trainer->memory.capacity = pairs;
    gc_preconditioner_clear(&trainer->preconditioner, objective);
    if (remembers)
        GC_TRY(gc_preconditioner_init(&trainer->preconditioner, objective));
    trainer->total_rows = problem->data.total_rows;
    trainer->total_values = problem->data.total_values;
    return gc_model_create(shape, &trainer->model);
}

static gc_status find_targets(gc_linear_trainer *trainer)
{
    gc_linear_problem *problem = &trainer->objective.problem;
    const gc_dataset_info *data = &problem->data;
    free(trainer->targets);
    problem->targets = trainer->targets = calloc(data->rows + 1, sizeof(double));
    if (!trainer->targets)
        return gc_fail_memory();
    for (size_t row = 0; row < data->rows; row++) {
        double label = data->labels[row];
        if (problem->loss == GC_LINEAR_LOGISTIC)
            label = gc_model_class_of(&trainer->model->info, label) == 0;
        else if (problem->loss == GC_LINEAR_SOFTMAX)
            label = (double)gc_class_position(data->classes, data->class_count, label);
        trainer->targets[row] = label;
    }
    return GC_OK;
}

static gc_status start_from(gc_linear_trainer *trainer, const gc_linear_model *initial)
{
    gc_linear_model *model = trainer->model;
    size_t outputs = model->info.outputs;
    GC_TRY(gc_model_start_from(model, initial));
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
    if (objective->state)
        objective->passes->close(objective->state);
    objective->state = NULL;

    double pair[2];
    gc_linear_model_info shape;
    GC_TRY(find_shape(options, data, pair, &shape));
    const gc_linear_model *model = trainer->model;
    if (model &&
        (data->total_rows != trainer->total_rows || data->total_values != trainer->total_values ||
         shape.features != model->info.features ||
         used->features != objective->problem.data.features ||
         shape.outputs != model->info.outputs))
        return gc_fail_invalid("the training data has changed since training began");
    objective->size = (used->features + shape.intercept) * shape.outputs;
    objective->problem = (gc_linear_problem){
        .data = *used,
        .session = &objective->session,
        .loss = options->loss,
        .width = used->features + shape.intercept,
        .outputs = shape.outputs,
        .intercept = shape.intercept,
        .class_weights = {options->negative_weight > 0 ? options->negative_weight : 1,
                          options->positive_weight > 0 ? options->positive_weight : 1}};
    if (!model)
        GC_TRY(allocate_state(trainer, &shape));
    if (initial && trainer->history_count == 0)
        GC_TRY(start_from(trainer, initial));
    GC_TRY(find_targets(trainer));
    return objective->passes->open(&objective->problem, &objective->state);
}

typedef struct state_header {
    double settings[12];
    size_t on_gpu, history_count;
    gc_lbfgs_ring ring;
} state_header;

static state_header describe_state(const gc_linear_trainer *trainer)
{
    const gc_linear_options *options = &trainer->options;
    const double *class_weights = trainer->objective.problem.class_weights;
    return (state_header){
        .settings = {options->loss, options->method, options->lambda, options->tolerance,
                     (double)options->iterations, class_weights[0], class_weights[1],
                     options->one_against_rest, options->positive_class, options->intercept,
                     (double)trainer->objective.size, (double)trainer->memory.capacity},
        .on_gpu = trainer->objective.session.device != GC_DEVICE_CPU,
        .history_count = trainer->history_count,
        .ring = trainer->memory.ring};
}

static gc_status compare_settings(const state_header *mine, const state_header *source)
{
    for (size_t i = 0; i < sizeof mine->settings / sizeof *mine->settings; i++)
        if (mine->settings[i] != source->settings[i])
            return gc_fail_invalid("the tasks were started with different training options");
    /* Every rank repeats the arithmetic on the weights, and a CPU and a GPU round differently. */
    if (mine->on_gpu != source->on_gpu)
        return gc_fail_invalid(
            "some tasks train on a GPU and others on the CPU; all must do alike");
    return GC_OK;
}

/*
 * If the source is lost half way, this member may be the next source. So its own state stays
 * intact until the new weights and history have both arrived.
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
    if (!gives) {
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

static gc_status evaluate(gc_linear_trainer *trainer)
{
    gc_objective *objective = &trainer->objective;
    const double *weights = trainer->weights;
    gc_evaluation found;
    GC_TRY(gc_trainer_reserve_history(trainer, 1));
    GC_TRY(
        gc_objective_local(objective, objective->passes->set_weights(objective->state, weights)));
    GC_TRY(gc_objective_evaluate(objective, weights, trainer->gradient, &found));
    trainer->gradient_squared = found.gradient_squared;
    if (!isfinite(found.value + found.gradient_squared))
        return gc_fail_invalid("the objective or its gradient overflows; scale the data down");
    if (trainer->history_count == 0) {
        trainer->history[0] = found.value;
        GC_TRY(GC_ALGEBRA(objective, combine, objective->size, 1, weights, 0, NULL,
                          trainer->next_weights));
        gc_trainer_commit(trainer, 1);
    }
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
    trainer->preconditioned_at = 0;
    gc_dataset_info used = dataset->info;
    GC_TRY(gc_used_columns_find(group, &used, &trainer->used));
    GC_TRY(gc_spmd_status(group, take_share(trainer, &dataset->info, &used, initial)));
    if (gc_spmd_size(group) > 1)
        GC_TRY(take_state(trainer, group));
    GC_TRY(evaluate(trainer));
    gc_trainer_check_convergence(trainer);
    trainer->ready = true;
    return gc_trainer_report(trainer, progress);
}
