#include "ml/linear/model.h"

#include "base/error.h"
#include "base/sized.h"
#include "ml/data/dataset.h"
#include "ml/linear/vector.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

gc_status gc_model_create(const gc_linear_model_info *shape, gc_linear_model **model)
{
    gc_linear_model *made = calloc(1, sizeof *made);
    double *weights = calloc(gc_model_size(shape) + 1, sizeof *weights);
    if (!made || !weights) {
        free(made);
        free(weights);
        return gc_fail_memory();
    }
    made->info = *shape;
    made->info.struct_size = sizeof made->info;
    made->info.classes = made->classes;
    made->info.weights = made->weights = weights;
    made->info.class_names = shape->class_names ? (const char *const *)made->names : NULL;
    made->positive_name = shape->positive_name ? strdup(shape->positive_name) : NULL;
    made->info.positive_name = made->positive_name;
    bool copied = made->positive_name || !shape->positive_name;
    for (size_t k = 0; k < shape->class_count; k++) {
        made->classes[k] = shape->classes[k];
        made->names[k] = shape->class_names ? strdup(shape->class_names[k]) : NULL;
        copied &= made->names[k] || !shape->class_names;
    }
    if (!copied) {
        gc_linear_model_free(made);
        return gc_fail_memory();
    }
    *model = made;
    return GC_OK;
}

static bool is_label(double value)
{
    return fabs(value) <= INT32_MAX && value == floor(value);
}

static gc_status check_name(gc_status status, const char *name)
{
    return name ? gc_name_check(status, name, strchr(name, '\0'))
                : gc_fail(status, "some classes have names and others none");
}

gc_status gc_model_check_classes(gc_status status, const gc_linear_model_info *model)
{
    const char *const *names = model->class_names;
    for (size_t k = 0; k < model->class_count; k++) {
        bool repeated = false;
        if (names)
            GC_TRY(check_name(status, names[k]));
        for (size_t other = 0; other < k; other++) {
            repeated |= model->classes[other] == model->classes[k];
            if (names && strcmp(names[other], names[k]) == 0)
                return gc_fail(status, "the name \"%s\" is repeated", names[k]);
        }
        if (repeated || !is_label(model->classes[k]))
            return gc_fail(status, "the label %g is repeated, or no whole number",
                           model->classes[k]);
    }
    if (model->one_against_rest && !is_label(model->positive_class))
        return gc_fail(status, "positive_class must be a whole number within 32 bits");
    return model->positive_name ? check_name(status, model->positive_name) : GC_OK;
}

static gc_status check_given(const gc_linear_model_info *given)
{
    size_t count = given->class_count, outputs = given->outputs;
    if (count == 1 || count > GC_DATASET_MAX_CLASSES || (count > 0 && !given->classes))
        return gc_fail_invalid("a model has no classes, or 2 to %d", GC_DATASET_MAX_CLASSES);
    if (outputs == 1 ? count > 2 : outputs == 0 || outputs != count)
        return gc_fail_invalid("%zu outputs do not suit %zu classes", outputs, count);
    if (given->features > GC_DATASET_MAX_FEATURES || gc_model_size(given) > GC_LINEAR_MAX_WEIGHTS)
        return gc_fail_invalid("the model is past the limit of %d features or %d weights",
                               GC_DATASET_MAX_FEATURES, GC_LINEAR_MAX_WEIGHTS);
    if ((given->flags & ~(uint64_t)GC_LINEAR_MARGINS) ||
        (unsigned)given->index_base > GC_INDEX_FROM_ONE)
        return gc_fail_invalid("gc_linear_model_info has an unknown flag or index base");
    if (given->one_against_rest ? count != 2 || given->class_names : given->positive_name != NULL)
        return gc_fail_invalid("a positive class needs one_against_rest, and two unnamed classes");
    for (size_t i = 0; i < gc_model_size(given); i++)
        if (!given->weights || !isfinite(given->weights[i]))
            return gc_fail_invalid("weight %zu is missing, or not a finite number", i);
    return gc_model_check_classes(GC_ERR_INVALID, given);
}

gc_status gc_linear_model_create(const gc_linear_model_info *info, gc_linear_model **model)
{
    GC_REQUIRE(model);
    gc_linear_model_info given;
    GC_TRY(gc_sized_read(&given, sizeof given, info, "gc_linear_model_info"));
    GC_TRY(check_given(&given));
    GC_TRY(gc_model_create(&given, model));
    if (given.weights)
        memcpy((*model)->weights, given.weights, gc_model_size(&given) * sizeof(double));
    return GC_OK;
}

void gc_linear_model_free(gc_linear_model *model)
{
    if (!model)
        return;
    for (size_t k = 0; k < model->info.class_count; k++)
        free(model->names[k]);
    free(model->positive_name);
    free(model->weights);
    free(model);
}

gc_status gc_linear_model_describe(const gc_linear_model *model, gc_linear_model_info *info)
{
    if (!model)
        return gc_fail_invalid("gc_linear_model_describe needs a model");
    return gc_sized_give(info, &model->info, sizeof model->info, "gc_linear_model_info");
}

/* By `name` if there is one. A name never matches a number. */
static size_t find_class(const gc_linear_model_info *model, double label, const char *name)
{
    size_t place = !name == !model->class_names ? 0 : model->class_count;
    while (place < model->class_count &&
           (name ? strcmp(model->class_names[place], name) != 0 : model->classes[place] != label))
        place++;
    return place;
}

size_t gc_model_class_of(const gc_linear_model_info *model, const gc_dataset_info *data,
                         double label)
{
    const char *name = data->class_names ? gc_name_of(data, label) : NULL;
    if (!model->one_against_rest)
        return find_class(model, label, name);
    if (!name != !model->positive_name)
        return model->class_count;
    bool positive = name ? strcmp(name, model->positive_name) == 0 : label == model->positive_class;
    return find_class(model, positive ? 1 : -1, NULL);
}

/* Ties are broken as LIBLINEAR does on the saved model, where two classes have one score. */
size_t gc_model_choose(const gc_linear_model_info *model, const double *scores)
{
    if (model->class_count == 2)
        return scores[0] > (model->outputs == 2 ? scores[1] : 0) ? 0 : 1;
    size_t best = 0;
    for (size_t k = 1; k < model->outputs; k++)
        best = scores[k] > scores[best] ? k : best;
    return best;
}

/* With two classes, a single score s stands for the pair of scores s/2 and -s/2. */
static double class_weight(const gc_linear_model_info *model, size_t row, size_t place)
{
    if (model->outputs == 1)
        return model->weights[row] * (place == 0 ? 0.5 : -0.5);
    return model->weights[row * model->outputs + place];
}

gc_status gc_model_start_from(gc_linear_model *model, const gc_linear_model *initial, bool centred)
{
    const gc_linear_model_info *to = &model->info, *from = &initial->info;
    if (from->class_count != to->class_count)
        return gc_fail_invalid("the initial model has %zu classes, but this loss and data have %zu",
                               from->class_count, to->class_count);
    size_t places[GC_DATASET_MAX_CLASSES] = {0};
    for (size_t k = 0; k < to->class_count; k++) {
        const char *name = to->class_names ? to->class_names[k] : NULL;
        places[k] = find_class(from, to->classes[k], name);
        if (places[k] == from->class_count && name)
            return gc_fail_invalid("the initial model lacks the class \"%s\"", name);
        if (places[k] == from->class_count)
            return gc_fail_invalid("the initial model lacks the class %.0f", to->classes[k]);
    }
    for (size_t row = 0; row < to->features + to->intercept; row++) {
        if (row < to->features ? row >= from->features : !from->intercept)
            continue;
        size_t source = row < to->features ? row : from->features;
        double *weights = model->weights + row * to->outputs;
        if (to->class_count == 0) {
            *weights = from->weights[source];
        } else if (to->outputs == 1) {
            *weights =
                class_weight(from, source, places[0]) - class_weight(from, source, places[1]);
        } else {
            for (size_t k = 0; k < to->outputs; k++)
                weights[k] = class_weight(from, source, places[k]);
            if (centred)
                gc_vector_centre(weights, to->outputs);
        }
    }
    return GC_OK;
}
