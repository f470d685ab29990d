#include "ml/linear/model.h"

#include "base/error.h"
#include "base/sized.h"
#include "ml/linear/vector.h"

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
    for (size_t k = 0; k < shape->class_count; k++)
        made->classes[k] = shape->classes[k];
    made->info = *shape;
    made->info.struct_size = sizeof made->info;
    made->info.classes = made->classes;
    made->info.weights = made->weights = weights;
    *model = made;
    return GC_OK;
}

void gc_linear_model_free(gc_linear_model *model)
{
    if (model)
        free(model->weights);
    free(model);
}

gc_status gc_linear_model_describe(const gc_linear_model *model, gc_linear_model_info *info)
{
    if (!model)
        return gc_fail_invalid("gc_linear_model_describe needs a model");
    return gc_sized_give(info, &model->info, sizeof model->info, "gc_linear_model_info");
}

static size_t find_class(const gc_linear_model_info *model, double label)
{
    size_t place = 0;
    while (place < model->class_count && model->classes[place] != label)
        place++;
    return place;
}

size_t gc_model_class_of(const gc_linear_model_info *model, double label)
{
    if (model->one_against_rest)
        label = label == model->positive_class ? 1 : -1;
    return find_class(model, label);
}

/* With two classes, a single score s stands for the pair of scores s/2 and -s/2. */
static double class_weight(const gc_linear_model_info *model, size_t row, size_t place)
{
    if (model->outputs == 1)
        return model->weights[row] * (place == 0 ? 0.5 : -0.5);
    return model->weights[row * model->outputs + place];
}

gc_status gc_model_start_from(gc_linear_model *model, const gc_linear_model *initial)
{
    const gc_linear_model_info *to = &model->info, *from = &initial->info;
    if (from->class_count != to->class_count)
        return gc_fail_invalid("the initial model has %zu classes, but this loss and data have %zu",
                               from->class_count, to->class_count);
    size_t places[GC_DATASET_MAX_CLASSES] = {0};
    for (size_t k = 0; k < to->class_count; k++) {
        places[k] = find_class(from, to->classes[k]);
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
            /* Centring does not change the probabilities, and training keeps the sum at zero. */
            gc_vector_centre(weights, to->outputs);
        }
    }
    return GC_OK;
}
