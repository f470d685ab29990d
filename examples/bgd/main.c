/*
 * The shape of a program that survives losses: do an epoch's work until it ends or the membership
 * changes, agree on which it was, update the group, and start over from the state that is left.
 */
#include "bgd.h"

#include <stdlib.h>

#define TRY(call)                                                                                  \
    do {                                                                                           \
        gc_status tried = (call);                                                                  \
        if (tried != GC_OK)                                                                        \
            return tried;                                                                          \
    } while (0)

typedef struct job {
    bgd_options options;
    gc_group *world;
    gc_linear_trainer *trainer; /* It keeps the state from one epoch to the next. */
    gc_linear_model *given_model;
    gc_dataset *data, *test;
    bgd_result result;
} job;

static void unload(job *self)
{
    gc_linear_model_free(self->given_model);
    gc_dataset_free(self->data);
    gc_dataset_free(self->test);
    self->given_model = NULL;
    self->data = self->test = NULL;
}

/* Each epoch's members share all the rows anew, which is how a lost task's rows are taken over. */
static gc_status load(job *self)
{
    const bgd_options *options = &self->options;
    const char *model = options->data.path ? options->warm_start : options->model;
    gc_dataset_options test = options->test;
    unload(self);
    if (model)
        TRY(gc_linear_model_load(self->world, model, &self->given_model));
    maybe_die(options, self->world);
    if (options->data.path) {
        TRY(gc_dataset_load(self->world, &options->data, &self->data));
        test.like = self->data;
    } else {
        gc_linear_model_info info = {.struct_size = sizeof info};
        TRY(gc_linear_model_describe(self->given_model, &info));
        test.classes = info.class_count > 0;
        test.index_base = test.index_base ? test.index_base : info.index_base;
    }
    return test.path ? gc_dataset_load(self->world, &test, &self->test) : GC_OK;
}

static bool came_from_pipe(const gc_dataset *dataset)
{
    gc_dataset_info info = {.struct_size = sizeof info};
    return dataset && gc_dataset_describe(dataset, &info) == GC_OK && info.from_pipe;
}

static gc_status train(job *self)
{
    gc_linear_progress *progress = &self->result.progress;
    bool can_share = !came_from_pipe(self->data) && !came_from_pipe(self->test);
    TRY(gc_linear_trainer_resume(self->trainer, self->data, self->given_model, progress));
    while (progress->stop == GC_LINEAR_RUNNING) {
        if (gc_group_rank(self->world) == 0)
            show_progress(progress, gc_group_size(self->world));
        bool joiner_waits = false;
        if (can_share)
            TRY(gc_group_poll(self->world, &joiner_waits));
        if (joiner_waits)
            return GC_ERR_MEMBERSHIP;
        maybe_die(&self->options, self->world);
        TRY(gc_linear_trainer_step(self->trainer, progress));
    }
    return gc_linear_evaluate(self->world, progress->model, self->data, &self->result.train);
}

/* GC_ERR_MEMBERSHIP asks for a new epoch. */
static gc_status work(job *self)
{
    bgd_result *result = &self->result;
    *result = (bgd_result){.progress.struct_size = sizeof result->progress,
                           .train.struct_size = sizeof result->train,
                           .test.struct_size = sizeof result->test,
                           .tasks = gc_group_size(self->world)};
    /* Only rank 0 writes, and its host may be the only one with those folders. */
    int32_t checked = gc_group_rank(self->world) == 0 ? check_outputs(&self->options) : GC_OK;
    TRY(gc_broadcast(self->world, &checked, 1, GC_INT32, 0));
    TRY(checked);
    TRY(load(self));
    result->progress.model = self->given_model;
    if (self->data)
        TRY(train(self));
    const gc_linear_model *model = result->progress.model;
    if (self->test) {
        gc_dataset_info test = {.struct_size = sizeof test};
        TRY(gc_dataset_describe(self->test, &test));
        result->test_columns = test.layout == GC_DATASET_SPARSE ? 0 : test.features;
        TRY(gc_linear_evaluate(self->world, model, self->test, &result->test));
    }
    /* Probabilities go first: if the model has none, no file has changed. */
    for (int kind = GC_LINEAR_PROBABILITIES; kind >= 0; kind--)
        if (self->options.predictions[kind])
            TRY(gc_linear_save_predictions_as(self->world, model, self->test, kind,
                                              self->options.predictions[kind]));
    maybe_die(&self->options, self->world);
    return GC_OK;
}

/* Rank 0 reports the outcome and tells the others. Returns whether this task knows that it has. */
static bool conclude(job *self, gc_status status, int32_t *exit_status)
{
    bool speaks = gc_group_rank(self->world) == 0;
    if (speaks && status == GC_OK)
        status = report_result(&self->options, &self->result);
    if (speaks && status != GC_OK)
        report_failure();
    int32_t told = status == GC_OK ? *exit_status : EXIT_FAILURE;
    status = gc_broadcast(self->world, &told, 1, GC_INT32, 0);
    *exit_status = status == GC_OK || speaks ? told : *exit_status;
    /* Killed before the others have heard, rank 0 would have its successor report again. */
    if (self->options.kill_rate > 0 && gc_barrier(self->world) == GC_OK)
        maybe_die(&self->options, self->world);
    return speaks || status != GC_ERR_MEMBERSHIP;
}

static int run(job *self)
{
    for (;;) {
        gc_status status = work(self);
        /* After these, the others may be out of reach, so each task speaks for itself. */
        if (status == GC_ERR_TIMEOUT || status == GC_ERR_DRIVER || status == GC_ERR_EVICTED)
            break;
        bool ran_out = self->result.progress.stop == GC_LINEAR_OUT_OF_ITERATIONS;
        int32_t exit_status = status != GC_OK && status != GC_ERR_MEMBERSHIP ? EXIT_FAILURE
                              : ran_out ? EXIT_OUT_OF_ITERATIONS
                                        : EXIT_SUCCESS;
        bool reported = status != GC_ERR_MEMBERSHIP && conclude(self, status, &exit_status);

        /* One survivor that knows of the report ends the job for all, so it appears once. */
        bool again;
        if (gc_group_agree(self->world, !reported, &again) != GC_OK)
            break;
        if (!again)
            return exit_status;
        if (gc_group_update(self->world, NULL) != GC_OK)
            break;
    }
    report_failure();
    return EXIT_FAILURE;
}

/* Neighbouring ranks take the host's GPUs in turn. */
static gc_status use_gpu(const gc_group *world)
{
    int gpus;
    TRY(gc_device_count(&gpus));
    TRY(gc_context_set_device(NULL, gc_group_rank(world) % gpus));
    return gc_context_set_mode(NULL, GC_MODE_GPU);
}

static int start(gc_task *task, job *self, int argc, char **argv)
{
    gc_status status = gc_task_group(task, "world", &self->world);
    if (status == GC_ERR_MEMBERSHIP)
        return EXIT_SUCCESS; /* The job finished without this latecomer. */
    gc_group_change change = {.struct_size = sizeof change};
    if (status != GC_OK || gc_group_last_change(self->world, &change) != GC_OK) {
        report_failure();
        return EXIT_FAILURE;
    }
    bool joined_late = change.epoch > 0, speaks = joined_late || gc_group_rank(self->world) == 0;
    int exit_status = parse_options(argc, argv, speaks, &self->options);
    if (exit_status != KEEP_GOING) {
        /* An early exit would have the launcher end the task that is still printing. */
        if (!joined_late)
            gc_barrier(self->world);
        return exit_status;
    }
    if ((self->options.gpu && use_gpu(self->world)) ||
        gc_linear_trainer_create(task, self->world, &self->options.training, &self->trainer)) {
        report_failure();
        return EXIT_FAILURE;
    }
    return run(self);
}

int main(int argc, char **argv)
{
    gc_task *task;
    if (gc_task_join(NULL, &task) != GC_OK) {
        report_failure();
        return EXIT_FAILURE;
    }
    job self = {0};
    int exit_status = start(task, &self, argc, argv);
    gc_linear_trainer_free(self.trainer);
    unload(&self);
    gc_task_leave(task);
    return exit_status;
}
