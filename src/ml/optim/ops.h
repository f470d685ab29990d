/* The optimisers' part of the device interface; see context/device.h. */
#ifndef GC_ML_OPTIM_OPS_H
#define GC_ML_OPTIM_OPS_H

#include "ml/context/device.h"

#include <gc/ml/optimiser.h>

/* One step, as <gc/ml/optimiser.h> defines it. */
typedef struct gc_update {
    /* With its defaults filled in, infinity for no clip, and Adam's correction in the rate. */
    gc_optimiser_spec spec;
    size_t rows, width;
    void *weights, *m, *v; /* Plain SGD has no m, and only Adam has v. */
    const void *gradient;
    bool sparse; /* The gradient holds only `stored` rows, maybe none, at rising `indices`. */
    size_t stored;
    const int64_t *indices;
} gc_update;

typedef struct gc_optim_ops {
    gc_status (*update)(gc_session *, const gc_update *);
} gc_optim_ops;

extern const gc_optim_ops gc_cpu_optim_float32, gc_cpu_optim_float64;

#endif
