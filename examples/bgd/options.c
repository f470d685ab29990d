#include "bgd.h"

#include <argp.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    KEY_DATA = 256,
    KEY_TEST,
    KEY_LABELS,
    KEY_TEST_LABELS,
    KEY_LABEL_COLUMN,
    KEY_IGNORE_COLUMNS,
    KEY_INDEX_BASE,
    KEY_WEIGHTS,
    KEY_TEST_WEIGHTS,
    KEY_WEIGHT_COLUMN,
    KEY_LOSS,
    KEY_LAMBDA,
    KEY_L1_RATIO,
    KEY_INTERCEPT,
    KEY_FREE_INTERCEPT,
    KEY_BALANCED,
    KEY_FOLDS,
    KEY_LAMBDAS,
    KEY_POSITIVE_CLASS,
    KEY_POSITIVE_WEIGHT,
    KEY_NEGATIVE_WEIGHT,
    KEY_METHOD,
    KEY_DEVICE,
    KEY_ITERATIONS,
    KEY_TOLERANCE,
    KEY_FOLD_TOLERANCE,
    KEY_WARM_START,
    KEY_MODEL,
    KEY_PREDICTIONS,
    KEY_SCORES,
    KEY_PROBABILITIES,
    KEY_CURVE,
    KEY_JSON,
    KEY_KILL_RATE,
    KEY_SEED,
    KEY_HELP = 'h',
    KEY_VERSION = 'V'
};

#define DEFAULT_LAMBDAS "1:1e-6:19"
#define LOSS_NAMES "logistic, weighted-logistic, squared, softmax or squared-hinge"

static const struct argp_option table[] = {
    {NULL, 0, NULL, 0, "Input (LIBSVM, CSV or IDX; plain or gzipped):", 1},
    {"data", KEY_DATA, "FILE", 0, "The training rows", 1},
    {"test", KEY_TEST, "FILE", 0, "Rows to measure the model on", 1},
    {"labels", KEY_LABELS, "FILE", 0, "IDX labels of --data (found beside it)", 1},
    {"test-labels", KEY_TEST_LABELS, "FILE", 0, "IDX labels of --test (found beside it)", 1},
    {"label-column", KEY_LABEL_COLUMN, "COLUMN", 0, "CSV: a name, a number, last or none", 1},
    {"ignore-columns", KEY_IGNORE_COLUMNS, "LIST", 0, "CSV: names or numbers, such as id,date", 1},
    {"index-base", KEY_INDEX_BASE, "0|1", 0, "LIBSVM: the first feature's index (detected)", 1},
    {"weights", KEY_WEIGHTS, "FILE", 0, "A weight for each row of --data, one on a line", 1},
    {"test-weights", KEY_TEST_WEIGHTS, "FILE", 0, "The same for --test", 1},
    {"weight-column", KEY_WEIGHT_COLUMN, "COLUMN", 0, "CSV: the rows' weights, by name or number",
     1},
    {NULL, 0, NULL, 0, "Objective (mean loss + lambda/2 |w|^2):", 2},
    {"loss", KEY_LOSS, "NAME", 0, LOSS_NAMES " (logistic)", 2},
    {"lambda", KEY_LAMBDA, "X", 0, "The regulariser's strength (1e-4)", 2},
    {"l1-ratio", KEY_L1_RATIO, "X", 0, "The share of lambda that goes to |w|_1 instead (0)", 2},
    {"intercept", KEY_INTERCEPT, NULL, 0, "Add a feature that is always 1", 2},
    {"free-intercept", KEY_FREE_INTERCEPT, NULL, 0, "Add an intercept that is not regularised", 2},
    {"balanced", KEY_BALANCED, NULL, 0, "Give each class the same total weight", 2},
    {"positive-class", KEY_POSITIVE_CLASS, "LABEL", 0, "Train this class against the rest", 2},
    {"positive-weight", KEY_POSITIVE_WEIGHT, "X", 0, "For weighted-logistic (200)", 2},
    {"negative-weight", KEY_NEGATIVE_WEIGHT, "X", 0, "For weighted-logistic (1/1.995)", 2},
    {"folds", KEY_FOLDS, "N", 0, "Choose lambda by cross-validation on N folds", 2},
    {"lambdas", KEY_LAMBDAS, "LIST", 0,
     "To choose from: X,Y,... or FROM:TO:COUNT (" DEFAULT_LAMBDAS ")", 2},
    {NULL, 0, NULL, 0, "Solver:", 3},
    {"method", KEY_METHOD, "NAME", 0, "lbfgs (default), or gd for steepest descent", 3},
    {"device", KEY_DEVICE, "NAME", 0, "cpu (default), or gpu for one GPU to each task", 3},
    {"iterations", KEY_ITERATIONS, "N", 0, "Give up after N iterations (1000)", 3},
    {"tolerance", KEY_TOLERANCE, "X", 0, "Stop at this certified relative gap (1e-6)", 3},
    {"fold-tolerance", KEY_FOLD_TOLERANCE, "X", 0,
     "End a fold's fit at this estimated gap (1e-3; squared: 1e-5)", 3},
    {"warm-start", KEY_WARM_START, "FILE", 0, "Start from this model", 3},
    {NULL, 0, NULL, 0, "Output:", 4},
    {"model", KEY_MODEL, "FILE", 0, "The model, in LIBLINEAR's format; read if no --data", 4},
    {"predictions", KEY_PREDICTIONS, "FILE", 0, "A prediction for each row of --test", 4},
    {"scores", KEY_SCORES, "FILE", 0, "The raw scores of each row of --test, as CSV", 4},
    {"probabilities", KEY_PROBABILITIES, "FILE", 0, "The classes' probabilities, likewise", 4},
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
    bool speaks, weighted, has_lambda, answered;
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
    bool is_number = end > text && !*end && isfinite(value);
    if (key == KEY_POSITIVE_CLASS) {
        training->one_against_rest = true;
        training->positive_name = is_number ? NULL : text;
        training->positive_class = is_number ? value : 0;
    }
    if (!is_number)
        return key == KEY_POSITIVE_CLASS && *text ? 0 : refuse_value(state, key, text, "a number");
    bool whole = value == floor(value) && fabs(value) < 0x1p53; /* 2^53 + 1 reads as 2^53. */
    if (key == KEY_POSITIVE_CLASS)
        return whole ? 0 : refuse_value(state, key, text, "a whole number or a name");
    if (key == KEY_POSITIVE_WEIGHT || key == KEY_NEGATIVE_WEIGHT) {
        *(key == KEY_POSITIVE_WEIGHT ? &training->positive_weight : &training->negative_weight) =
            value;
        return value > 0 ? 0 : refuse_value(state, key, text, "a number above 0");
    }
    if (key == KEY_KILL_RATE || key == KEY_L1_RATIO) {
        *(key == KEY_KILL_RATE ? &given->kill_rate : &training->l1_ratio) = value;
        return value >= 0 && value <= 1 ? 0 : refuse_value(state, key, text, "0 to 1");
    }
    if (key == KEY_LAMBDA || key == KEY_TOLERANCE || key == KEY_FOLD_TOLERANCE) {
        *(key == KEY_LAMBDA      ? &training->lambda
          : key == KEY_TOLERANCE ? &training->tolerance
                                 : &training->fold_tolerance) = value;
        return value >= 0 ? 0 : refuse_value(state, key, text, "a number from 0 up");
    }
    if (key == KEY_FOLDS) {
        training->folds = whole && value >= 2 ? (size_t)value : 0;
        return training->folds ? 0 : refuse_value(state, key, text, "a whole number from 2 up");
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
        training->loss = strcmp(text, "squared") == 0         ? GC_LINEAR_SQUARED
                         : strcmp(text, "softmax") == 0       ? GC_LINEAR_SOFTMAX
                         : strcmp(text, "squared-hinge") == 0 ? GC_LINEAR_SQUARED_HINGE
                                                              : GC_LINEAR_LOGISTIC;
        if (!training->loss && !self->weighted && strcmp(text, "logistic") != 0)
            return refuse_value(state, key, text, LOSS_NAMES);
    }
    return 0;
}

/* The first mistake among the options that concern the objective, or NULL. */
static const char *mistake_in_objective(const parser *self)
{
    const bgd_options *given = self->options;
    const gc_linear_options *training = &given->training;
    bool squared = training->loss == GC_LINEAR_SQUARED,
         balanced = training->flags & GC_LINEAR_BALANCED;
    if (training->one_against_rest && (squared || training->loss == GC_LINEAR_SOFTMAX))
        return "--positive-class needs a logistic loss, or squared-hinge";
    if (!self->weighted && (training->positive_weight > 0 || training->negative_weight > 0))
        return "the classes' weights need --loss weighted-logistic";
    if (balanced && (squared || self->weighted))
        return "--balanced needs --loss logistic, softmax or squared-hinge";
    if (training->l1_ratio > 0 && training->method != GC_LINEAR_LBFGS)
        return "--l1-ratio needs --method lbfgs";
    if (given->predictions[GC_LINEAR_PROBABILITIES] &&
        (squared || training->loss == GC_LINEAR_SQUARED_HINGE))
        return "--probabilities needs a logistic loss, or softmax";
    if (training->lambda_count && !training->folds)
        return "--lambdas needs --folds";
    if (training->folds && (self->has_lambda || given->warm_start))
        return "--folds chooses among --lambdas, and takes neither --lambda nor --warm-start";
    return NULL;
}

static error_t complete(struct argp_state *state, parser *self)
{
    bgd_options *given = self->options;
    gc_linear_options *training = &given->training;
    if (!given->data.path && !(given->model && given->test.path))
        return refuse(state, "give --data to train, or --model and --test to predict");
    if (!given->data.path && (given->warm_start || given->curve))
        return refuse(state, "--warm-start and --curve need --data");
    if (!given->data.path && (training->folds || given->data.weights_path))
        return refuse(state, "--folds and --weights need --data");
    if (given->predictions[GC_LINEAR_LABELS] && !given->test.path)
        return refuse(state, "--predictions needs --test");
    if (!given->test.path &&
        (given->predictions[GC_LINEAR_SCORES] || given->predictions[GC_LINEAR_PROBABILITIES] ||
         given->test.weights_path))
        return refuse(state, "--scores, --probabilities and --test-weights need --test");
    if (given->data.weights_path && given->data.weight_column)
        return refuse(state, "give --weights or --weight-column, not both");
    const char *mistake = mistake_in_objective(self);
    if (mistake)
        return refuse(state, mistake);
    if (training->folds && !training->lambda_count)
        training->lambda_count = parse_lambdas(DEFAULT_LAMBDAS, given->lambdas);
    /* Squared errors tell lambdas apart by less than accuracies do. */
    if (isnan(training->fold_tolerance))
        training->fold_tolerance = training->loss == GC_LINEAR_SQUARED ? 1e-5 : 1e-3;
    given->default_class_weights =
        self->weighted && (training->positive_weight == 0 || training->negative_weight == 0);
    if (self->weighted && training->positive_weight == 0)
        training->positive_weight = 200;
    if (self->weighted && training->negative_weight == 0)
        training->negative_weight = 1 / 1.995;
    given->test.classes = given->data.classes = training->loss != GC_LINEAR_SQUARED;
    given->test.label_column = given->data.label_column;
    given->test.weight_column = given->test.weights_path ? NULL : given->data.weight_column;
    given->test.ignored_columns = given->data.ignored_columns;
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
    case KEY_IGNORE_COLUMNS:
        return &given->data.ignored_columns;
    case KEY_WARM_START:
        return &given->warm_start;
    case KEY_MODEL:
        return &given->model;
    case KEY_PREDICTIONS:
    case KEY_SCORES:
    case KEY_PROBABILITIES:
        return &given->predictions[key - KEY_PREDICTIONS];
    case KEY_WEIGHTS:
        return &given->data.weights_path;
    case KEY_TEST_WEIGHTS:
        return &given->test.weights_path;
    case KEY_WEIGHT_COLUMN:
        return &given->data.weight_column;
    case KEY_CURVE:
        return &given->curve;
    default:
        return NULL;
    }
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    parser *self = state->input;
    gc_linear_options *training = &self->options->training;
    const char **place = text_option(self->options, key);
    self->has_lambda |= key == KEY_LAMBDA;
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
        training->intercept = true;
        return 0;
    case KEY_FREE_INTERCEPT:
    case KEY_BALANCED:
        training->flags |= key == KEY_BALANCED ? GC_LINEAR_BALANCED : GC_LINEAR_FREE_INTERCEPT;
        return 0;
    case KEY_LAMBDAS:
        training->lambda_count = parse_lambdas(text, self->options->lambdas);
        return training->lambda_count
                   ? 0
                   : refuse_value(state, key, text,
                                  "up to 1000 numbers, as X,Y,... or FROM:TO:COUNT");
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
                                          .fold_tolerance = NAN,
                                          .iterations = 1000,
                                          .lambdas = options->lambdas}};
    parser self = {.options = options, .speaks = speaks};
    unsigned flags = ARGP_NO_EXIT | ARGP_NO_HELP | (speaks ? 0 : ARGP_NO_ERRS);
    if (argp_parse(&program, argc, argv, flags, NULL, &self) == 0)
        return KEEP_GOING;
    return self.answered ? EXIT_SUCCESS : EXIT_USAGE;
}
