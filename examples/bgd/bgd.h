/* gc-bgd: trains a linear model by batch descent, over tasks that may come and go. */
#ifndef BGD_H
#define BGD_H

#include <gc/ml.h>

enum {
    EXIT_USAGE = 2,
    EXIT_OUT_OF_ITERATIONS = 3,
    KEEP_GOING = -1,
    MOST_LAMBDAS = 1000,
    PREDICTION_KINDS = GC_LINEAR_PROBABILITIES + 1
};

typedef struct bgd_options {
    gc_dataset_options data, test; /* Either may lack a path. */
    gc_linear_options training;
    const char *model, *warm_start, *curve;
    const char *predictions[PREDICTION_KINDS]; /* By gc_linear_prediction. */
    double lambdas[MOST_LAMBDAS];
    double kill_rate;
    uint64_t seed;
    bool json, gpu;
    bool default_class_weights; /* weighted-logistic took one that was not given. */
} bgd_options;

typedef struct bgd_result {
    gc_linear_progress progress; /* Without training, it has only the model. */
    gc_linear_metrics train, test;
    size_t test_columns; /* Its features, unless it is sparse. */
    int tasks;
} bgd_result;

/* Returns KEEP_GOING or an exit status. Only a task that `speaks` prints help or a mistake. */
int parse_options(int argc, char **argv, bool speaks, bgd_options *options);

/* Reads --lambdas, and returns their count, or 0 after a mistake. */
size_t parse_lambdas(const char *text, double lambdas[MOST_LAMBDAS]);

/* Fails before the training, not after it, if an output has no place or would replace an input. */
gc_status check_outputs(const bgd_options *options);

/* Redraws a line if standard error is a terminal. */
void show_progress(const gc_linear_progress *progress, int tasks);

/* Saves the model and the curve, and prints the result. */
gc_status report_result(const bgd_options *options, const bgd_result *result);

void report_failure(void);

/* For --kill-rate. Every member calls it at the same points; it never kills the last one. */
void maybe_die(const bgd_options *options, const gc_group *group);

#endif
