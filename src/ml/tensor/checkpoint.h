/* A checkpoint's representation, and the names that safetensors uses. */
#ifndef GC_ML_TENSOR_CHECKPOINT_H
#define GC_ML_TENSOR_CHECKPOINT_H

#include "base/array.h"
#include "ml/tensor/tensor.h"

#include <gc/ml/checkpoint.h>
#include <jansson.h>

#define GC_SAFETENSORS_METADATA "__metadata__"

enum {
    GC_SAFETENSORS_LARGEST_HEADER = 100000000
};

/* By gc_type. */
extern const char *const gc_safetensors_types[GC_FLOAT64 + 1];

struct gc_checkpoint {
    json_t *indices; /* From a name to its index in `tensors`, in the order added. */
    json_t *metadata;
    GC_ARRAY(gc_tensor *) tensors;
};

#endif
