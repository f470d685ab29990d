/*
 * The solver on awkward data, and its state across a loss.
 * The argument is "gpu", or absent for the CPU.
 */
#include "ml/data/scratch.h"
#include "support/job.h"

#include <gc/ml.h>

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static gc_mode tested_mode = GC_MODE_CPU;

typedef struct run {
    gc_dataset *dataset;
    gc_linear_trainer *trainer;
    gc_linear_progress progress;
    bool polishes; /* Its last steps may only shrink the gradient. */
} run;

static gc_status resume(run *self, gc_group *group, const char *path, gc_linear_loss loss)
{
    gc_dataset_options options = {
        .struct_size = sizeof options, .path = path, .classes = loss != GC_LINEAR_SQUARED};
    gc_dataset_free(self->dataset);
    self->dataset = NULL;
    check_ok(gc_dataset_load(group, &options, &self->dataset));
    return gc_linear_trainer_resume(self->trainer, self->dataset, NULL, &self->progress);
}

static run create_in(gc_mode mode, gc_task *task, gc_group *group, gc_linear_options options)
{
    check_ok(gc_context_set_mode(NULL, mode));
    run self = {.progress.struct_size = sizeof self.progress,
                .polishes = options.flags || options.l1_ratio > 0};
    options.struct_size = sizeof options;
    check_ok(gc_linear_trainer_create(task, group, &options, &self.trainer));
    return self;
}

static run create(gc_task *task, gc_group *group, gc_linear_options options)
{
    return create_in(tested_mode, task, group, options);
}

static void destroy(run *self)
{
    gc_linear_trainer_free(self->trainer);
    gc_dataset_free(self->dataset);
}

static gc_linear_progress finish(run *self)
{
    while (self->progress.stop == GC_LINEAR_RUNNING)
        check_ok(gc_linear_trainer_step(self->trainer, &self->progress));
    for (size_t i = 0; i < self->progress.iterations; i++)
        check(self->progress.history[i + 1] < self->progress.history[i] ||
              (self->polishes && self->progress.history[i + 1] == self->progress.history[i]));
    destroy(self);
    return self->progress;
}

static gc_linear_progress train_in(gc_mode mode, const char *path, gc_linear_options options)
{
    run self = create_in(mode, NULL, NULL, options);
    check_ok(resume(&self, NULL, path, options.loss));
    return finish(&self);
}

static gc_linear_progress train(const char *path, gc_linear_options options)
{
    return train_in(tested_mode, path, options);
}

/* Feature i is about `growth` to the i in size, and the first row has `zeros` more. */
static const char *write_rows(int classes, double scale, double growth, int zeros)
{
    unsigned short seed[3] = {7, 8, 9};
    FILE *file = fopen("rows", "w");
    check(file);
    for (int row = 0; row < 200; row++) {
        double values[6], score = erand48(seed);
        for (int i = 0; i < 6; i++) {
            values[i] = erand48(seed);
            score += i % 2 ? values[i] : 1 - values[i];
        }
        fprintf(file, "%d", (int)fmax(0, fmin(classes - 1, score - 3.5 + classes / 2.0)));
        for (int i = 0; i < 6; i++)
            fprintf(file, " %d:%.17g", 1 + i, values[i] * scale * pow(growth, i));
        for (int i = 0; row == 0 && i < zeros; i++)
            fprintf(file, " %d:0", 7 + i);
        fputc('\n', file);
    }
    check(fclose(file) == 0);
    return "rows";
}

static void check_near(double value, double expected, double tolerance)
{
    if (!(fabs(value - expected) <= tolerance * expected))
        fail_msg("%.17g is not within %g of %.17g", value, tolerance, expected);
}

/* Without a regulariser, no scaling of the features changes the optimum. */
static void unscaled_features_reach_the_same_optimum(void **state)
{
    (void)state;
    for (gc_linear_loss loss = 0; loss <= GC_LINEAR_SOFTMAX; loss++) {
        gc_linear_options options = {.loss = loss, .iterations = 200, .intercept = true};
        int classes = loss == GC_LINEAR_LOGISTIC ? 2 : 3;
        double optimum = train(write_rows(classes, 1, 1, 0), options).objective;
        /* Wide data gets the diagonal preconditioner, and narrow data the blocks. */
        for (int zeros = 0; zeros <= 5000; zeros += 5000) {
            gc_linear_progress end = train(write_rows(classes, 1e-6, 1000, zeros), options);
            check(end.stop == GC_LINEAR_AT_PRECISION && end.gap == INFINITY);
            check_near(end.objective, optimum, 1e-11);
        }
    }
}

static void the_search_widens_both_ways(void **state)
{
    (void)state;
    gc_linear_options options = {.method = GC_LINEAR_STEEPEST, .iterations = 20};
    double expected = train(write_rows(2, 1, 1, 0), options).objective;
    for (int exponent = -60; exponent <= 60; exponent += 120) {
        gc_linear_progress end = train(write_rows(2, ldexp(1, exponent), 1, 0), options);
        check(end.stop == GC_LINEAR_OUT_OF_ITERATIONS && end.iterations == 20);
        check_near(end.objective, expected, 0.1);
    }
}

static void the_gap_bounds_the_error(void **state)
{
    (void)state;
    gc_linear_options options = {.loss = GC_LINEAR_SOFTMAX, .lambda = 1e-2, .iterations = 1000};
    const char *path = write_rows(4, 1, 1, 0);
    double optimum = train(path, options).objective;
    for (int digits = 1; digits <= 9; digits += 2) {
        options.tolerance = pow(10, -digits);
        options.method = digits < 5 ? GC_LINEAR_STEEPEST : GC_LINEAR_LBFGS;
        gc_linear_progress end = train(path, options);
        check(end.stop == GC_LINEAR_CONVERGED && end.gap <= options.tolerance);
        check_near(optimum, end.objective, end.gap + 1e-15);
    }
}

/* Each loss in turn with a free intercept, with L1, and with both in an elastic net. */
enum {
    VARIANTS = 4 * 3
};

static gc_linear_options variant(int number)
{
    return (gc_linear_options){.loss = number % 4,
                               .lambda = 3e-3,
                               .tolerance = 1e-9,
                               .iterations = 1000,
                               .l1_ratio = (const double[]){0, 1, 0.5}[number / 4],
                               .flags = number / 4 == 1 ? 0 : GC_LINEAR_FREE_INTERCEPT};
}

static void the_duality_gap_bounds_the_error(void **state)
{
    (void)state;
    for (int number = 0; number < 2 * VARIANTS; number++) {
        gc_linear_options options = variant(number / 2);
        const char *path =
            write_rows(options.loss == GC_LINEAR_LOGISTIC ? 2 : 3, 1, 1, number % 2 * 1000);
        gc_linear_progress best = train_in(GC_MODE_CPU, path, options);
        check(best.stop == GC_LINEAR_CONVERGED);
        for (int digits = 1; digits <= 7; digits += 3) {
            options.tolerance = pow(10, -digits);
            gc_linear_progress end = train(path, options);
            check(end.stop == GC_LINEAR_CONVERGED && end.gap <= options.tolerance);
            check_near(best.objective, end.objective, end.gap + best.gap + 1e-15);
        }
    }
}

static void degenerate_data_ends_cleanly(void **state)
{
    (void)state;
    gc_linear_options options = {.lambda = 1e-4, .iterations = 100};
    gc_linear_progress end = train(scratch_text("bare", "1\n0\n"), options);
    check(end.stop == GC_LINEAR_CONVERGED && end.objective == log(2));
    options = (gc_linear_options){.loss = GC_LINEAR_SQUARED, .iterations = 100};
    check(train(scratch_text("twins", "2 1:1 2:1\n4 1:2 2:2\n"), options).objective < 1e-25);
    check(train(scratch_text("zeros", "0 1:1\n"), options).stop == GC_LINEAR_CONVERGED);
}

static void unsuitable_data_is_refused(void **state)
{
    (void)state;
    const char *cases[][2] = {{"1 1:1\n1 2:1\n", "every training row has the label 1"},
                              {"1 1:1\n2 1:1\n3 1:1\n", "has 3 classes"},
                              {"1 1:1e300\n0 1:1\n", "overflows"},
                              {"1 1:1\n0 1:1\n1 1:2\n", "has changed"}};
    run self = create(NULL, NULL, (gc_linear_options){.iterations = 1});
    check_error(gc_linear_trainer_step(self.trainer, &self.progress), GC_ERR_INVALID, "resume");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        check_error(resume(&self, NULL, scratch_text("bad", cases[i][0]), GC_LINEAR_LOGISTIC),
                    GC_ERR_INVALID, cases[i][1]);
    destroy(&self);

    self = create(NULL, NULL, (gc_linear_options){.loss = GC_LINEAR_SOFTMAX});
    scratch_text("wide", "1 60000000:1\n2\n3\n");
    check_error(resume(&self, NULL, "wide", GC_LINEAR_SOFTMAX), GC_ERR_INVALID, "past the limit");
    destroy(&self);
}

static const gc_linear_options STEEPEST = {
    .method = GC_LINEAR_STEEPEST, .lambda = 1e-3, .iterations = 8};

static const gc_linear_options SOFTMAX = {
    .loss = GC_LINEAR_SOFTMAX, .lambda = 1e-3, .iterations = 6, .intercept = true};

/* What one task on the CPU reaches on "rows". */
typedef struct undisturbed {
    gc_linear_options options;
    double objective, tolerance;
} undisturbed;

static undisturbed train_alone(gc_linear_options options, double tolerance)
{
    return (undisturbed){options, train_in(GC_MODE_CPU, "rows", options).objective, tolerance};
}

static void check_same_weights_everywhere(gc_group *world, const gc_linear_model *model)
{
    gc_linear_model_info info = {.struct_size = sizeof info};
    check_ok(gc_linear_model_describe(model, &info));
    size_t count = (info.features + info.intercept) * info.outputs;
    double *highest = calloc(count, sizeof *highest);
    check(highest);
    check_ok(gc_allreduce(world, info.weights, highest, count, GC_FLOAT64, GC_MAX));
    for (size_t i = 0; i < count; i++)
        check(highest[i] == info.weights[i]);
    free(highest);
}

static void lose_rank_zero(gc_task *task, gc_group *world, void *context)
{
    const undisturbed *expected = context;
    run self = create(task, world, expected->options);
    check_ok(resume(&self, world, "rows", expected->options.loss));
    gc_status status = GC_OK;
    while (status == GC_OK) {
        bool is_late = self.progress.fits_left <= expected->options.lambda_count + 1;
        if (is_late && self.progress.iterations == 3 && gc_group_rank(world) == 0)
            raise(SIGKILL);
        status = gc_linear_trainer_step(self.trainer, &self.progress);
    }
    check(status == GC_ERR_MEMBERSHIP);
    check_ok(gc_group_update(world, NULL));
    check_ok(resume(&self, world, "rows", expected->options.loss));
    check(self.progress.iterations >= 2);
    check(self.progress.fits_left <= expected->options.lambda_count + 1);
    check_ok(gc_linear_trainer_step(self.trainer, &self.progress));
    check_same_weights_everywhere(world, self.progress.model);
    check_near(finish(&self).objective, expected->objective, expected->tolerance);
}

static void lose_one_of_three(undisturbed expected)
{
    test_job_run(&(test_job){
        .size = 3, .body = lose_rank_zero, .context = &expected, .elastic = true, .deaths = 1});
}

static void survivors_continue_the_same_path(void **state)
{
    (void)state;
    write_rows(2, 1, 1, 0);
    lose_one_of_three(train_alone(STEEPEST, 1e-13));
}

/* They measure the curvature anew, so the path differs. Wide data keeps its pairs through that. */
static void survivors_reach_the_same_optimum(void **state)
{
    (void)state;
    gc_linear_options options = SOFTMAX;
    options.iterations = 100;
    options.tolerance = 1e-8;
    for (int zeros = 0; zeros <= 1000; zeros += 1000) {
        write_rows(4, 1, 1, zeros);
        lose_one_of_three(train_alone(options, options.tolerance));
    }
}

static void survivors_go_on_with_l1_and_cross_validation(void **state)
{
    (void)state;
    write_rows(3, 1, 1, 0);
    gc_linear_options options = variant(VARIANTS - 1);
    options.flags |= GC_LINEAR_BALANCED;
    lose_one_of_three(train_alone(options, options.tolerance));
    options = variant(GC_LINEAR_SOFTMAX);
    options.folds = 3;
    options.lambda_count = 3;
    options.lambdas = (const double[]){1, 0.03, 1e-3};
    lose_one_of_three(train_alone(options, options.tolerance));
}

/* Rows of features that go together, so many that the preconditioner draws a sample of them. */
static const char *write_copies(int copies)
{
    enum {
        ROWS = 600,
        FEATURES = 150
    };
    char *text;
    size_t bytes;
    unsigned short seed[3] = {1, 5, 9};
    FILE *memory = open_memstream(&text, &bytes), *file = fopen("rows", "w");
    check(memory && file);
    for (int row = 0; row < ROWS; row++) {
        int label = (int)(nrand48(seed) % 8);
        fprintf(memory, "%d", label);
        for (long i = 0, value = 0; i < FEATURES; i++)
            fprintf(memory, ",%ld", value += nrand48(seed) % 9 - 4 + (i == label));
        fputc('\n', memory);
    }
    check(fclose(memory) == 0);
    for (int copy = 0; copy < copies; copy++)
        check(fwrite(text, 1, bytes, file) == bytes);
    check(fclose(file) == 0);
    free(text);
    return "rows";
}

static void follow_the_path(gc_task *task, gc_group *world, void *context)
{
    const undisturbed *expected = context;
    run self = create(task, world, expected->options);
    check_ok(resume(&self, world, "rows", expected->options.loss));
    check_near(finish(&self).objective, expected->objective, expected->tolerance);
}

/* It stops far from the optimum, where another sample would show. */
static void the_sample_is_the_same_however_rows_are_shared(void **state)
{
    (void)state;
    gc_linear_options options = {.loss = GC_LINEAR_SQUARED, .lambda = 1e-3, .iterations = 2};
    write_copies(7);
    undisturbed expected = train_alone(options, 1e-10);
    test_job_run(&(test_job){.size = 3, .body = follow_the_path, .context = &expected});
}

/* A regular stride would meet the same 157 rows in each of these copies. */
static void repeated_rows_do_not_thin_the_sample(void **state)
{
    (void)state;
    gc_linear_options options = {
        .loss = GC_LINEAR_SQUARED, .lambda = 1e-3, .tolerance = 1e-6, .iterations = 100};
    gc_linear_progress end = train(write_copies(19), options);
    check(end.stop == GC_LINEAR_CONVERGED && end.iterations <= 20);
}

static void a_warm_start_begins_where_the_model_ended(void **state)
{
    (void)state;
    run first = create(NULL, NULL, SOFTMAX), second = create(NULL, NULL, SOFTMAX);
    check_ok(resume(&first, NULL, write_rows(3, 1, 1, 0), SOFTMAX.loss));
    check_ok(gc_linear_trainer_step(first.trainer, &first.progress));
    check_ok(gc_linear_trainer_resume(second.trainer, first.dataset, first.progress.model,
                                      &second.progress));
    check_near(second.progress.objective, first.progress.objective, 1e-13);
    check(finish(&second).objective < first.progress.objective);
    destroy(&first);
}

static void disagree(gc_task *task, gc_group *world, void *context)
{
    (void)context;
    run self = create(task, world, (gc_linear_options){.lambda = gc_group_rank(world)});
    check_error(resume(&self, world, "rows", GC_LINEAR_LOGISTIC), GC_ERR_INVALID, "different");
    destroy(&self);

    if (tested_mode == GC_MODE_GPU) {
        self = create_in(gc_group_rank(world) ? GC_MODE_GPU : GC_MODE_CPU, task, world, STEEPEST);
        check_error(resume(&self, world, "rows", GC_LINEAR_LOGISTIC), GC_ERR_INVALID,
                    "on a GPU and others");
        destroy(&self);
    }

    /* A task may train again. */
    self = create(task, world, STEEPEST);
    check_ok(resume(&self, world, "rows", GC_LINEAR_LOGISTIC));
    check(finish(&self).iterations == STEEPEST.iterations);
}

static void members_need_the_same_options(void **state)
{
    (void)state;
    write_rows(2, 1, 1, 0);
    test_job_run(&(test_job){.size = 2, .body = disagree});
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "gpu") == 0)
        tested_mode = GC_MODE_GPU;
    /* CUDA does not survive a fork, so the tests that start jobs come first. */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(survivors_continue_the_same_path),
        cmocka_unit_test(survivors_reach_the_same_optimum),
        cmocka_unit_test(survivors_go_on_with_l1_and_cross_validation),
        cmocka_unit_test(the_sample_is_the_same_however_rows_are_shared),
        cmocka_unit_test(members_need_the_same_options),
        cmocka_unit_test(repeated_rows_do_not_thin_the_sample),
        cmocka_unit_test(a_warm_start_begins_where_the_model_ended),
        cmocka_unit_test(unscaled_features_reach_the_same_optimum),
        cmocka_unit_test(the_search_widens_both_ways),
        cmocka_unit_test(the_gap_bounds_the_error),
        cmocka_unit_test(the_duality_gap_bounds_the_error),
        cmocka_unit_test(degenerate_data_ends_cleanly),
        cmocka_unit_test(unsuitable_data_is_refused),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
