/* Linear models, and their training by batch descent over a group. */
#ifndef GROUPCOMM_ML_LINEAR_H
#define GROUPCOMM_ML_LINEAR_H

#include <gc/ml/data.h>

GC_BEGIN_DECLS

/*
 * A function here that takes a group is a collective, and a NULL group is the caller alone. A
 * failure that files, data or options cause is the same on every member and leaves the group
 * usable. One thread at a time uses a trainer; threads may share a loaded model.
 */

/** The most weights in a model: features, times classes for softmax. */
#define GC_LINEAR_MAX_WEIGHTS 134217728

typedef struct gc_linear_model gc_linear_model;

/** The arrays belong to the model. */
typedef struct gc_linear_model_info {
    size_t struct_size;
    size_t features;
    size_t outputs; /**< Scores for each row: one, or one for each class. */
    /** Feature f adds to output k through weights[f * outputs + k]; an intercept comes last. */
    const double *weights;
    /** The label of each output; with one output, of a score above zero and then of the others. */
    const double *classes;
    size_t class_count; /**< 0 for regression. */
    gc_index_base index_base;
    bool intercept;
    bool one_against_rest; /**< The classes are then 1, for positive_class, and -1. */
    double positive_class;
} gc_linear_model_info;

/**
 * Reads LIBLINEAR's text format on every member. The caller frees @p model.
 *
 * @retval GC_ERR_FORMAT The error gives the file, the line and the cause.
 */
GC_EXPORT gc_status gc_linear_model_load(gc_group *group, const char *path,
                                         gc_linear_model **model);

/** Writes LIBLINEAR's text format. After GC_ERR_IO or a crash, @p path is as it was. */
GC_EXPORT gc_status gc_linear_model_save(const gc_linear_model *model, const char *path);

/** Fills in @p info, whose struct_size the caller has set. Fails only on a bad argument. */
GC_EXPORT gc_status gc_linear_model_describe(const gc_linear_model *model,
                                             gc_linear_model_info *info);

/** NULL is ignored. */
GC_EXPORT void gc_linear_model_free(gc_linear_model *model);

/**
 * Stores a label or value for each of this rank's rows in @p predictions. Features that only the
 * model or only the data has count as zero.
 */
GC_EXPORT gc_status gc_linear_predict(const gc_linear_model *model, const gc_dataset *dataset,
                                      double *predictions);

/** Has rank 0 write a line for each row, in the file's order, as gc_linear_model_save() writes. */
GC_EXPORT gc_status gc_linear_save_predictions(gc_group *group, const gc_linear_model *model,
                                               const gc_dataset *dataset, const char *path);

/** A measure that does not apply is NaN. */
typedef struct gc_linear_metrics {
    size_t struct_size;
    size_t rows;
    size_t unknown_labels; /**< Rows of a class that the model lacks; they count as wrong. */
    double accuracy;
    double precision, recall; /**< Of the first of two classes. */
    double log_loss;          /**< The mean over rows of known classes, unweighted. */
    double mean_squared_error;
} gc_linear_metrics;

/** Measures @p model on all members' rows, and gives each the same @p metrics. */
GC_EXPORT gc_status gc_linear_evaluate(gc_group *group, const gc_linear_model *model,
                                       const gc_dataset *dataset, gc_linear_metrics *metrics);

typedef enum gc_linear_loss {
    GC_LINEAR_LOGISTIC = 0, /**< The larger of two labels is the positive one. */
    GC_LINEAR_SQUARED = 1,
    GC_LINEAR_SOFTMAX = 2
} gc_linear_loss;

typedef enum gc_linear_method {
    GC_LINEAR_LBFGS = 0, /**< Preconditioned by the data's curvature. */
    GC_LINEAR_STEEPEST = 1
} gc_linear_method;

/** The objective is the mean loss plus (lambda / 2) |w|^2, over the intercept too. */
typedef struct gc_linear_options {
    size_t struct_size;
    gc_linear_loss loss;
    gc_linear_method method;
    double lambda;     /**< Taken as given, zero included, as are the next two. */
    double tolerance;  /**< On the certified relative gap. */
    size_t iterations; /**< The most to run. */
    double positive_weight, negative_weight; /**< Factors on the logistic loss; 1 by default. */
    double positive_class;
    bool one_against_rest; /**< Logistic: positive_class against all other labels. */
    bool intercept;
    GC_SKIP_PADDING;
} gc_linear_options;

typedef enum gc_linear_stop {
    GC_LINEAR_RUNNING = 0,
    GC_LINEAR_CONVERGED = 1,        /**< The gap is within the tolerance. */
    GC_LINEAR_AT_PRECISION = 2,     /**< No step lowers the objective at machine precision. */
    GC_LINEAR_OUT_OF_ITERATIONS = 3 /**< Neither of the above, so far. */
} gc_linear_stop;

/** The same on every member. The pointers are valid until the trainer's next call. */
typedef struct gc_linear_progress {
    size_t struct_size;
    gc_linear_stop stop;
    size_t iterations;
    double objective;
    double gap; /**< |gradient|^2 / (2 lambda objective): it bounds the relative error. */
    const double *history; /**< The objective at the start and after each iteration. */
    const gc_linear_model *model;
} gc_linear_progress;

typedef struct gc_linear_trainer gc_linear_trainer;

/**
 * Makes a trainer, which the caller frees before @p group. It is no collective. It declares the
 * group's operators "linear.gradient" and "linear.search". @p task is ignored without a group.
 * It trains on the GPU of the calling thread's default context, if that is in GC_MODE_GPU now.
 */
GC_EXPORT gc_status gc_linear_trainer_create(gc_task *task, gc_group *group,
                                             const gc_linear_options *options,
                                             gc_linear_trainer **trainer);

/**
 * A collective that readies the trainer for steps on this epoch's shares: call it first, and after
 * each gc_group_update(). Every member takes over the state of the most advanced one. If none has
 * any, they start from @p initial, or from zero if it is NULL. @p dataset is borrowed for the
 * steps, and was loaded with `classes` unless the loss is squared. The trainer calls
 * gc_group_set_step().
 *
 * @retval GC_ERR_INVALID The labels do not suit the loss or the initial model, the model is too
 *                        large, or the members' options or data differ.
 */
GC_EXPORT gc_status gc_linear_trainer_resume(gc_linear_trainer *trainer, const gc_dataset *dataset,
                                             const gc_linear_model *initial,
                                             gc_linear_progress *progress);

/**
 * A collective that runs one iteration, or none if training has stopped. A failure loses only that
 * iteration; resume to go on.
 */
GC_EXPORT gc_status gc_linear_trainer_step(gc_linear_trainer *trainer,
                                           gc_linear_progress *progress);

/** NULL is ignored. */
GC_EXPORT void gc_linear_trainer_free(gc_linear_trainer *trainer);

/** Draws @p count objectives by iteration as SVG, written as gc_linear_model_save() writes. */
GC_EXPORT gc_status gc_linear_save_curve(const double *history, size_t count, const char *path);

GC_END_DECLS

#endif
