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
    const char *const *class_names; /**< One for each of `classes`, or NULL. */
    const char *positive_name;      /**< In place of positive_class, or NULL. */
    uint64_t flags;                 /**< Of gc_linear_model_flag. */
} gc_linear_model_info;

typedef enum gc_linear_model_flag {
    GC_LINEAR_MARGINS = 1 /**< The scores are a hinge loss's, and give no probabilities. */
} gc_linear_model_flag;

/**
 * Makes a model from a copy of @p info, to predict with or to start training from. The caller
 * frees @p model.
 *
 * @retval GC_ERR_INVALID A weight is not finite, or the classes do not suit the outputs.
 */
GC_EXPORT gc_status gc_linear_model_create(const gc_linear_model_info *info,
                                           gc_linear_model **model);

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

typedef enum gc_linear_prediction {
    GC_LINEAR_LABELS = 0,       /**< One for each row, as from gc_linear_predict(). */
    GC_LINEAR_SCORES = 1,       /**< The model's `outputs` for each row. */
    GC_LINEAR_PROBABILITIES = 2 /**< `class_count` for each row, in the model's order. */
} gc_linear_prediction;

/**
 * gc_linear_predict() for any @p kind of prediction.
 *
 * @retval GC_ERR_INVALID The model gives no probabilities.
 */
GC_EXPORT gc_status gc_linear_predict_as(const gc_linear_model *model, const gc_dataset *dataset,
                                         gc_linear_prediction kind, double *predictions);

/** gc_linear_save_predictions() for any @p kind. Scores and probabilities are CSV with a header. */
GC_EXPORT gc_status gc_linear_save_predictions_as(gc_group *group, const gc_linear_model *model,
                                                  const gc_dataset *dataset,
                                                  gc_linear_prediction kind, const char *path);

/** Rows count by their weights in the data set. A measure that does not apply is NaN. */
typedef struct gc_linear_metrics {
    size_t struct_size;
    size_t rows;
    size_t unknown_labels; /**< Rows of a class that the model lacks; they count as wrong. */
    double accuracy;
    double precision, recall; /**< Of the first of two classes. */
    double log_loss;          /**< The mean over rows of known classes. */
    double mean_squared_error;
    double auc; /**< The area under the ROC curve of two classes; a tie counts as half. */
    double r_squared;
} gc_linear_metrics;

/** Measures @p model on all members' rows, and gives each the same @p metrics. */
GC_EXPORT gc_status gc_linear_evaluate(gc_group *group, const gc_linear_model *model,
                                       const gc_dataset *dataset, gc_linear_metrics *metrics);

typedef enum gc_linear_loss {
    GC_LINEAR_LOGISTIC = 0, /**< The larger of two labels is the positive one. */
    GC_LINEAR_SQUARED = 1,
    GC_LINEAR_SOFTMAX = 2,
    GC_LINEAR_SQUARED_HINGE = 3 /**< As logistic; more classes are each set against the rest. */
} gc_linear_loss;

typedef enum gc_linear_method {
    GC_LINEAR_LBFGS = 0, /**< Preconditioned by the data's curvature. */
    GC_LINEAR_STEEPEST = 1
} gc_linear_method;

typedef enum gc_linear_flag {
    GC_LINEAR_FREE_INTERCEPT = 1, /**< An intercept that the regulariser leaves out. */
    GC_LINEAR_BALANCED = 2        /**< Factors on the loss give each class the same total weight. */
} gc_linear_flag;

/**
 * The objective is the mean loss, by the rows' weights, plus
 * lambda (l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2). That covers an intercept unless it is free.
 */
typedef struct gc_linear_options {
    size_t struct_size;
    gc_linear_loss loss;
    gc_linear_method method;
    double lambda;     /**< Taken as given, zero included, as are the next two. */
    double tolerance;  /**< On the certified relative gap. */
    size_t iterations; /**< The most to run. */
    double positive_weight, negative_weight; /**< Factors on two classes' loss; 1 by default. */
    double positive_class;
    bool one_against_rest; /**< Logistic or hinge: positive_class against all other labels. */
    bool intercept;
    GC_SKIP_PADDING;
    uint64_t flags;            /**< Of gc_linear_flag. */
    double l1_ratio;           /**< From 0 to 1. Above 0, it needs GC_LINEAR_LBFGS. */
    const char *positive_name; /**< In place of positive_class, where classes have names. */
    /**
     * With 2 or more folds, the steps first cross-validate `lambdas`, which descend, and then train
     * on all rows with the best of them in place of `lambda`. Each class's rows are dealt out to
     * the folds in turn. `tolerance` and `iterations` hold for each fit.
     */
    size_t folds;
    const double *lambdas;
    size_t lambda_count;
    /** With L-BFGS, a fold's fit also stops at this relative gap, estimated and not certified. */
    double fold_tolerance;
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
    double gap;            /**< A duality gap over the objective: it bounds the relative error. */
    const double *history; /**< The objective at the start and after each iteration. */
    const gc_linear_model *model;
    double lambda;    /**< Of the fit that the fields above describe. */
    size_t fits_left; /**< Of cross-validation. Until it is 0, `stop` is GC_LINEAR_RUNNING. */
    /**
     * After cross-validation, for each of the lambdas: the accuracy on the rows that were held out,
     * or their mean squared error. Otherwise NULL. Of equally good lambdas, the largest is chosen.
     */
    const double *validation;
    const double *fold_validation; /**< The same for each fold: [fold * lambda_count + i]. */
    size_t unfinished_fits;        /**< Of cross-validation, that ran out of iterations. */
} gc_linear_progress;

typedef struct gc_linear_trainer gc_linear_trainer;

/**
 * Makes a trainer, which the caller frees before @p group. It is no collective. It copies what
 * @p options point to, and declares the group's operators "linear.gradient" and "linear.search".
 * @p task is ignored without a group.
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
 *                        large, the members' options or data differ, or cross-validation has an
 *                        initial model or too few rows.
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
