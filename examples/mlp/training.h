/* Data-parallel training of an image classifier, for the mlp and sequence examples. */
#ifndef GC_EXAMPLES_TRAINING_H
#define GC_EXAMPLES_TRAINING_H

#include "options.h"

#include <gc/ml.h>

enum {
    SIDE = 28,
    PIXELS = SIDE * SIDE,
    CLASSES = 10
};

typedef struct parameter {
    char name[32];
    gc_tensor *value, *gradient;
    float *residual; /* With --quantise: what rounding has held back so far. */
    gc_optimiser *optimiser;
    gc_request *reduction;
} parameter;

typedef struct model {
    const char *summary;
    double epochs, rate; /* The defaults. */
    /* `rows` is this rank's share of a batch, and `seed` is this rank's own. */
    void (*create)(size_t rows, uint64_t seed);
    void (*forward)(const gc_tensor *images, bool training, gc_tensor *logits);
    /* Calls share_gradient() once for every parameter. */
    void (*backward)(const gc_tensor *images, const gc_tensor *dlogits);
    void (*destroy)(void);
} model;

/* Exits with the library's error. */
void require(gc_status status);

/* Both last until training ends. A parameter starts uniform within 1 / sqrt(inputs). */
gc_tensor *new_tensor(int ndim, const size_t *shape);
parameter *new_parameter(const char *name, size_t inputs, int ndim, const size_t *shape);

/* Starts summing a finished gradient over the ranks, while the backward pass goes on. */
void share_gradient(parameter *finished);

/* The whole program. */
int train(int argc, char **argv, const model *network);

#endif
