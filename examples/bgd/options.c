#include "bgd.h"

#include <argp.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    KEY_DATA = 256,
    KEY_TEST,
    KEY_LABELS,
    KEY_TEST_LABELS,
    KEY_LABEL_COLUMN,
    KEY_INDEX_BASE,
    KEY_LOSS,
    KEY_LAMBDA,
    KEY_INTERCEPT,
    KEY_POSITIVE_CLASS,
    KEY_POSITIVE_WEIGHT,
    KEY_NEGATIVE_WEIGHT,
    KEY_METHOD,
    KEY_DEVICE,
    KEY_ITERATIONS,
    KEY_TOLERANCE,
    KEY_WARM_START,
    KEY_MODEL,
    KEY_PREDICTIONS,
    KEY_CURVE,
    KEY_JSON,
    KEY_KILL_RATE,
    KEY_SEED,
    KEY_HELP = 'h',
    KEY_VERSION = 'V'
};

static const struct argp_option table[] = {
    {NULL, 0, NULL, 0, "Input (LIBSVM, CSV or IDX; plain or gzipped):", 1},
    {"data", KEY_DATA, "FILE", 0, "The training rows", 1},
    {"test", KEY_TEST, "FILE", 0, "Rows to measure the model on", 1},
    {"labels", KEY_LABELS, "FILE", 0, "IDX labels of --data (found beside it)", 1},
    {"test-labels", KEY_TEST_LABELS, "FILE", 0, "IDX labels of --test (found beside it)", 1},
    {"label-column", KEY_LABEL_COLUMN, "COLUMN", 0, "CSV: a name, a number, last or none", 1},
    {"index-base", KEY_INDEX_BASE, "0|1", 0, "LIBSVM: the first feature's index (detected)", 1},
    {NULL, 0, NULL, 0, "Objective (mean loss + lambda/2 |w|^2):", 2},
    {"loss", KEY_LOSS, "NAME", 0, "logistic (default), weighted-logistic, squared or softmax", 2},
    {"lambda", KEY_LAMBDA, "X", 0, "The regulariser's strength (1e-4)", 2},
    {"intercept", KEY_INTERCEPT, NULL, 0, "Add a feature that is always 1", 2},
    {"positive-class", KEY_POSITIVE_CLASS, "LABEL", 0, "Train this class against the rest", 2},
    {"positive-weight", KEY_POSITIVE_WEIGHT, "X", 0, "For weighted-logistic (200)", 2},
    {"negative-weight", KEY_NEGATIVE_WEIGHT, "X", 0, "For weighted-logistic (1/1.995)", 2},
    {NULL, 0, NULL, 0, "Solver:", 3},
    {"method", KEY_METHOD, "NAME", 0, "lbfgs (default), or gd for steepest descent", 3},
    {"device", KEY_DEVICE, "NAME", 0, "cpu (default), or gpu for one GPU to each task", 3},
    {"iterations", KEY_ITERATIONS, "N", 0, "Give up after N iterations (1000)", 3},
    {"tolerance", KEY_TOLERANCE, "X", 0, "Stop at this certified relative gap (1e-6)", 3},
    {"warm-start", KEY_WARM_START, "FILE", 0, "Start from this model", 3},
    {NULL, 0, NULL, 0, "Output:", 4},
    {"model", KEY_MODEL, "FILE", 0, "The model, in LIBLINEAR's format; read if no --data", 4},
    {"predictions", KEY_PREDICTIONS, "FILE", 0, "A prediction for each row of --test", 4},
    {"curve", KEY_CURVE, "FILE", 0, "The objective by iteration, as SVG", 4},
    {"json", KEY_JSON, NULL, 0, "Print the result as one JSON object", 4},
    {NULL, 0, NULL, 0, "Trying out failures, under gcrun --elastic:", 5},
    {"kill-rate", KEY_KILL_RATE, "P", 0, "Kill one task with chance P in each iteration", 5},
    {"seed", KEY_SEED, "N", 0, "Chooses the victims (0)", 5},
    {"help", KEY_HELP, NULL, 0, "Print this help", -1},
    {"version", KEY_VERSION, NULL, 0, "Print the version", -1},
    {0}};

typedef struct parser {
    bgd_options *options;
    bool speaks, weighted, answered;
} parser;

static error_t refuse(struct argp_state *state, const char *mistake)
{
    argp_error(state, "%s", mistake);
    return EINVAL;
}

static error_t refuse_value(struct argp_state *state, int key, const char *text, const char *need)
{
    const struct argp_option *option = table;
    while (option->key != key)
        option++;
    argp_error(state, "--%s takes %s, not \"%s\"", option->name, need, text);
    return EINVAL;
}

static error_t parse_number(struct argp_state *state, int key, const char *text, bgd_options *given)
{
    gc_linear_options *training = &given->training;
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || !isfinite(value))
        return refuse_value(state, key, text, "a number");
    bool whole = value == floor(value) && fabs(value) < 0x1p53; /* 2^53 + 1 reads as 2^53. */
    if (key == KEY_POSITIVE_CLASS) {
        training->one_against_rest = true;
        training->positive_class = value;
        return whole ? 0 : refuse_value(state, key, text, "a whole number");
    }
    if (key == KEY_POSITIVE_WEIGHT || key == KEY_NEGATIVE_WEIGHT) {
        *(key == KEY_POSITIVE_WEIGHT ? &training->positive_weight : &training->negative_weight) =
            value;
        return value > 0 ? 0 : refuse_value(state, key, text, "a number above 0");
    }
    if (key == KEY_KILL_RATE) {
        given->kill_rate = value;
        return value >= 0 && value <= 1 ? 0 : refuse_value(state, key, text, "0 to 1");
    }
    if (key == KEY_LAMBDA || key == KEY_TOLERANCE) {
        *(key == KEY_LAMBDA ? &training->lambda : &training->tolerance) = value;
        return value >= 0 ? 0 : refuse_value(state, key, text, "a number from 0 up");
    }
    if (!whole || value < 0)
        return refuse_value(state, key, text, "a whole number from 0 up");
    if (key == KEY_SEED)
        given->seed = (uint64_t)value;
    else
        training->iterations = (size_t)value;
    return 0;
}

static error_t parse_choice(struct argp_state *state, int key, const char *text, parser *self)
{
    gc_linear_options *training = &self->options->training;
    if (key == KEY_METHOD) {
        training->method = strcmp(text, "gd") == 0 ? GC_LINEAR_STEEPEST : GC_LINEAR_LBFGS;
        if (training->method == GC_LINEAR_LBFGS && strcmp(text, "lbfgs") != 0)
            return refuse_value(state, key, text, "lbfgs or gd");
    } else if (key == KEY_DEVICE) {
        self->options->gpu = strcmp(text, "gpu") == 0;
        if (!self->options->gpu && strcmp(text, "cpu") != 0)
            return refuse_value(state, key, text, "cpu or gpu");
    } else if (key == KEY_INDEX_BASE) {
        if (strcmp(text, "0") != 0 && strcmp(text, "1") != 0)
            return refuse_value(state, key, text, "0 or 1");
        self->options->data.index_base = *text == '0' ? GC_INDEX_FROM_ZERO : GC_INDEX_FROM_ONE;
    } else {
        self->weighted = strcmp(text, "weighted-logistic") == 0;
        training->loss = strcmp(text, "squared") == 0   ? GC_LINEAR_SQUARED
                         : strcmp(text, "softmax") == 0 ? GC_LINEAR_SOFTMAX
                                                        : GC_LINEAR_LOGISTIC;
        if (!training->loss && !self->weighted && strcmp(text, "logistic") != 0)
            return refuse_value(state, key, text,
                                "logistic, weighted-logistic, squared or softmax");
    }
    return 0;
}

static error_t complete(struct argp_state *state, parser *self)
{
    bgd_options *given = self->options;
    gc_linear_options *training = &given->training;
    if (!given->data.path && !(given->model && given->test.path))
        return refuse(state, "give --data to train, or --model and --test to predict");
    if (!given->data.path && (given->warm_start || given->curve))
        return refuse(state, "--warm-start and --curve need --data");
    if (given->predictions && !given->test.path)
        return refuse(state, "--predictions needs --test");
    if (training->one_against_rest && training->loss != GC_LINEAR_LOGISTIC)
        return refuse(state, "--positive-class needs a logistic loss");
    if (!self->weighted && (training->positive_weight > 0 || training->negative_weight > 0))
        return refuse(state, "the classes' weights need --loss weighted-logistic");
    if (self->weighted && training->positive_weight == 0)
        training->positive_weight = 200;
    if (self->weighted && training->negative_weight == 0)
        training->negative_weight = 1 / 1.995;
    given->test.classes = given->data.classes = training->loss != GC_LINEAR_SQUARED;
    given->test.label_column = given->data.label_column;
    given->test.index_base = given->data.index_base;
    return 0;
}

static const char **text_option(bgd_options *given, int key)
{
    switch (key) {
    case KEY_DATA:
        return &given->data.path;
    case KEY_TEST:
        return &given->test.path;
    case KEY_LABELS:
        return &given->data.labels_path;
    case KEY_TEST_LABELS:
        return &given->test.labels_path;
    case KEY_LABEL_COLUMN:
        return &given->data.label_column;
    case KEY_WARM_START:
        return &given->warm_start;
    case KEY_MODEL:
        return &given->model;
    case KEY_PREDICTIONS:
        return &given->predictions;
    case KEY_CURVE:
        return &given->curve;
    default:
        return NULL;
    }
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    parser *self = state->input;
    const char **place = text_option(self->options, key);
    if (place) {
        *place = text;
        return *text ? 0 : refuse_value(state, key, text, "a name");
    }
    switch (key) {
    case KEY_LOSS:
    case KEY_METHOD:
    case KEY_DEVICE:
    case KEY_INDEX_BASE:
        return parse_choice(state, key, text, self);
    case KEY_INTERCEPT:
        self->options->training.intercept = true;
        return 0;
    case KEY_JSON:
        self->options->json = true;
        return 0;
    case KEY_HELP:
    case KEY_VERSION:
        if (self->speaks && key == KEY_HELP)
            argp_state_help(state, stdout, ARGP_HELP_STD_HELP);
        else if (self->speaks)
            printf("gc-bgd %s\n", gc_version());
        self->answered = true;
        return ECANCELED;
    case ARGP_KEY_ARG:
        return refuse(state, "every file needs its option, such as --data");
    case ARGP_KEY_END:
        return complete(state, self);
    default:
        return key > KEY_DATA && key <= KEY_SEED ? parse_number(state, key, text, self->options)
                                                 : ARGP_ERR_UNKNOWN;
    }
}

int parse_options(int argc, char **argv, bool speaks, bgd_options *options)
{
    static const struct argp program = {
        .options = table,
        .parser = parse_option,
        .doc = "Trains a linear model, alone or as the tasks of gcrun -n N gc-bgd ...\v"
               "Exit status: 0 done, 1 failed, 2 wrong usage, 3 out of iterations."};
    *options = (bgd_options){.data.struct_size = sizeof options->data,
                             .test.struct_size = sizeof options->test,
                             .training = {.struct_size = sizeof options->training,
                                          .lambda = 1e-4,
                                          .tolerance = 1e-6,
                                          .iterations = 1000}};
    parser self = {.options = options, .speaks = speaks};
    unsigned flags = ARGP_NO_EXIT | ARGP_NO_HELP | (speaks ? 0 : ARGP_NO_ERRS);
    if (argp_parse(&program, argc, argv, flags, NULL, &self) == 0)
        return KEEP_GOING;
    return self.answered ? EXIT_SUCCESS : EXIT_USAGE;
}

static bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    if (!a || !b)
        return false;
    if (stat(a, &first) != 0 || stat(b, &second) != 0)
        return strcmp(a, b) == 0;
    return S_ISREG(first.st_mode) && first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static bool can_write(const char *path)
{
    struct stat about;
    if (stat(path, &about) == 0 && !S_ISREG(about.st_mode)) {
        errno = EISDIR;
        return !S_ISDIR(about.st_mode);
    }
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    return access(dirname(copy), W_OK) == 0;
}

gc_status check_outputs(const bgd_options *options)
{
    /* Outputs come first. Only the model may replace the warm start. */
    const char *files[] = {options->predictions,      options->curve,     options->model,
                           options->data.path,        options->test.path, options->data.labels_path,
                           options->test.labels_path, options->warm_start};
    size_t outputs = options->data.path ? 3 : 2, count = sizeof files / sizeof *files;
    for (size_t i = 0; i < outputs; i++) {
        if (files[i] && !can_write(files[i]))
            return gc_set_error(GC_ERR_IO, "%s: cannot write: %s", files[i], strerror(errno));
        for (size_t other = i + 1; other < count - (i == 2); other++)
            if (is_same_file(files[i], files[other]))
                return gc_set_error(GC_ERR_IO, "%s: an output would replace another of the files",
                                    files[i]);
    }
    return GC_OK;
}
