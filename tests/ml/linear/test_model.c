/* Model files, and what a model says of a data set. */
#include "ml/data/scratch.h"

#include <gc/ml.h>

#include <glob.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define HEADER "solver_type L2R_LR\nnr_class 2\nlabel 4 2\nnr_feature 2\n"

static const char MODEL[] = HEADER "bias 1\nw\n0.10000000000000001 \n0 \n-1 \n# index_base 0\n";

static gc_linear_model *load(const char *text)
{
    gc_linear_model *model;
    check_ok(gc_linear_model_load(NULL, scratch_text("given", text), &model));
    return model;
}

static void check_content(const char *path, const char *expected)
{
    char text[256] = "";
    FILE *file = fopen(path, "r");
    check(file);
    check(fread(text, 1, sizeof text - 1, file) > 0);
    fclose(file);
    assert_string_equal(text, expected);
}

static void a_model_is_saved_as_it_was_read(void **state)
{
    (void)state;
    gc_linear_model *model = load(MODEL);
    check(chmod(scratch_text("private", "old"), 0600) == 0 && symlink("private", "link") == 0);
    check_ok(gc_linear_model_save(model, "link"));
    check_content("private", MODEL);
    struct stat about;
    check(stat("private", &about) == 0 && (about.st_mode & ACCESSPERMS) == 0600);
    gc_linear_model_free(model);
}

static void a_model_is_made_from_its_description(void **state)
{
    (void)state;
    const char text[] = "solver_type L2R_L2LOSS_SVC\nnr_class 2\nlabel 1 0\nnr_feature 1\nbias -1\n"
                        "w\n3 \n# class_name 1 red oak\n# class_name 0 ash\n";
    gc_linear_model *model = load(text), *copy;
    gc_linear_model_info info = {.struct_size = sizeof info};
    check_ok(gc_linear_model_describe(model, &info));
    check_ok(gc_linear_model_create(&info, &copy));
    gc_linear_model_info bad = info;
    bad.outputs = 3;
    check_error(gc_linear_model_create(&bad, &copy), GC_ERR_INVALID, "do not suit");
    info.weights = &(double){NAN};
    check_error(gc_linear_model_create(&info, &copy), GC_ERR_INVALID, "not a finite");
    gc_linear_model_free(model);
    check_ok(gc_linear_model_save(copy, "copy"));
    check_content("copy", text);
    gc_linear_model_free(copy);
}

static void a_failed_save_leaves_the_old_file(void **state)
{
    (void)state;
    gc_linear_model *model = load(MODEL);
    scratch_text("kept", "old");
    struct rlimit before;
    check(getrlimit(RLIMIT_FSIZE, &before) == 0 && signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    check(setrlimit(RLIMIT_FSIZE, &(struct rlimit){20, before.rlim_max}) == 0);
    gc_status status = gc_linear_model_save(model, "kept");
    check(setrlimit(RLIMIT_FSIZE, &before) == 0);
    check_error(status, GC_ERR_IO, "kept: cannot write: File too large");
    check_content("kept", "old");
    glob_t drafts;
    check(glob("kept?*", 0, NULL, &drafts) == GLOB_NOMATCH);
    check_error(gc_linear_model_save(model, "absent/model"), GC_ERR_IO, "No such file");
    gc_linear_model_free(model);
}

static void a_bad_model_is_explained(void **state)
{
    (void)state;
    const char *cases[][2] = {
        {"1 1:0.5\n", "bad:1: \"1 1:0.5\" does not belong"},
        {HEADER, "ends before"},
        {HEADER "w\n", "bad:5: the header lacks"},
        {HEADER "bias -1\nw\n1\n", "truncated after 1 features of 2"},
        {HEADER "bias -1\nw\n1\n2\n3\n", "bad:9: there are more weights"},
        {HEADER "bias -1\nw\n1\nnan\n", "bad:8: a value, \"nan\", is not a finite"},
        {HEADER "bias -1\nw\n1 2\n", "bad:7: the line has more than 1"},
        {HEADER "bias -1\nlabel 1 1\nw\n", "the label 1 is repeated"},
        {HEADER "bias -1\nnr_feature 1e12\nw\n", "nr_feature must be"},
        {HEADER "bias -1\nw\n1\n2\n# positive_class 1.5\n", "positive_class must be a whole"},
        {HEADER "bias -1\nw\n1\n2\n# class_name 3 oak\n", "one of the model's labels"},
        {HEADER "bias -1\nw\n1\n2\n# class_name 4 oak\n", "some classes have names"},
    };
    gc_linear_model *model;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        check_error(gc_linear_model_load(NULL, scratch_text("bad", cases[i][0]), &model),
                    GC_ERR_FORMAT, cases[i][1]);
}

static void metrics_follow_their_definitions(void **state)
{
    (void)state;
    /* The scores are x1 - x2 - 1: 2, 1, -1, 0, -1 and 4. The model lacks feature 9 and label 7. */
    gc_linear_model *model = load(HEADER "bias 2\nw\n1\n-1\n-0.5\n");
    const char *rows = "4 1:3 9:5\n2 1:3 2:1\n4\n2 1:1\n2\n7 1:5\n";
    gc_dataset *dataset;
    gc_dataset_options options = {.struct_size = sizeof options,
                                  .path = scratch_text("rows", rows)};
    check_ok(gc_dataset_load(NULL, &options, &dataset));
    gc_linear_metrics metrics = {.struct_size = sizeof metrics};
    check_ok(gc_linear_evaluate(NULL, model, dataset, &metrics));
    check(metrics.rows == 6 && metrics.unknown_labels == 1 && metrics.accuracy == 0.5);
    check(metrics.precision == 1 / 3.0 && metrics.recall == 0.5);
    double loss = log1p(exp(-2)) + 2 * log1p(exp(1)) + log(2) + log1p(exp(-1));
    check(fabs(metrics.log_loss - loss / 5) < 1e-15 && isnan(metrics.mean_squared_error));
    check(metrics.auc == 3.5 / 6 && isnan(metrics.r_squared));
    check_ok(gc_linear_save_predictions(NULL, model, dataset, "predictions"));
    check_content("predictions", "4\n4\n2\n2\n2\n4\n");
    gc_dataset_free(dataset);
    gc_linear_model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_model_is_saved_as_it_was_read),
        cmocka_unit_test(a_model_is_made_from_its_description),
        cmocka_unit_test(a_failed_save_leaves_the_old_file),
        cmocka_unit_test(a_bad_model_is_explained),
        cmocka_unit_test(metrics_follow_their_definitions),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
