/* An attention call, checked and measured. A tape keeps this for the backward call. */
#ifndef GC_ML_NN_ATTENTION_PLAN_H
#define GC_ML_NN_ATTENTION_PLAN_H

#include "ml/nn/dropout.h"

#include <gc/ml/attention.h>

/* The four projections: of the three inputs, and of the output. */
typedef enum gc_attention_path {
    GC_PATH_Q,
    GC_PATH_K,
    GC_PATH_V,
    GC_PATH_Y,
    GC_PATH_COUNT
} gc_attention_path;

/* A gc_attention_tensors, by path. */
typedef struct gc_attention_operands {
    gc_tensor *data[GC_PATH_COUNT], *weights[GC_PATH_COUNT], *bias[GC_PATH_COUNT];
} gc_attention_operands;

typedef struct gc_projection {
    size_t steps, in, out; /* Without weights, `out` is `in`. */
    bool weighted, biased;
    bool padded; /* The call has lengths for these steps. */
} gc_projection;

typedef struct gc_attention_plan {
    gc_attention_mask mask; /* Without its lengths. */
    double scale;
    gc_projection paths[GC_PATH_COUNT];
    size_t scores;
    const gc_dropout_source *score_dropout, *output_dropout; /* NULL for none. */
    size_t score_mask_bytes, output_mask_bytes;
} gc_attention_plan;

gc_status gc_attention_take(const gc_attention_tensors *theirs, gc_attention_operands *operands);

/* `lengths` are those of the queries and of the keys. */
gc_status gc_attention_check_forward(gc_context *context, const gc_attention_spec *spec,
                                     const gc_attention_operands *values,
                                     const int32_t *const lengths[2], bool training, gc_call *call,
                                     gc_attention_plan *plan);

gc_status gc_attention_check_backward(gc_context *context, const gc_attention_plan *plan,
                                      const gc_attention_operands *values,
                                      const gc_attention_operands *gradients, gc_call *call);

#endif
