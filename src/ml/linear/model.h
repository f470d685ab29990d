#ifndef GC_ML_LINEAR_MODEL_H
#define GC_ML_LINEAR_MODEL_H

#include <gc/ml/linear.h>

struct gc_linear_model {
    gc_linear_model_info info; /* Its pointers are to what follows. */
    double *weights;
    double classes[GC_DATASET_MAX_CLASSES];
    char *names[GC_DATASET_MAX_CLASSES], *positive_name;
};

static inline size_t gc_model_size(const gc_linear_model_info *info)
{
    return (info->features + info->intercept) * info->outputs;
}

/* A model of zeros, with `shape`'s classes. */
gc_status gc_model_create(const gc_linear_model_info *shape, gc_linear_model **model);

/* Sets the weights of a new `model` to give the scores of `initial`, as far as it can. */
gc_status gc_model_start_from(gc_linear_model *model, const gc_linear_model *initial, bool centred);

/* The place of a row's `label` among the model's classes, or class_count. */
size_t gc_model_class_of(const gc_linear_model_info *model, const gc_dataset_info *data,
                         double label);

/* The place of the class that a row's scores choose. */
size_t gc_model_choose(const gc_linear_model_info *model, const double *scores);

/* Fails with `status` unless the labels, and the names if there are any, are valid and distinct. */
gc_status gc_model_check_classes(gc_status status, const gc_linear_model_info *model);

/* The scores of this rank's rows. The caller frees them, on failure too. */
gc_status gc_model_score(const gc_linear_model_info *model, const gc_dataset_info *data,
                         double **scores);

#endif
