/*
 * The layers' part of the device interface; see context/device.h. Linear layers and attention are
 * put together above it, from products, softmax and dropout.
 */
#ifndef GC_ML_NN_OPS_H
#define GC_ML_NN_OPS_H

#include "ml/context/device.h"

#include <gc/ml/rnn.h>

typedef struct gc_dropout_source {
    double probability;
    void *state; /* All of the random state: overwriting these bytes must restore it. */
    size_t state_bytes;
    void *descriptor; /* The back end's own. It serves every session on the device. */
} gc_dropout_source;

typedef struct gc_dropout_ops {
    gc_status (*state_size)(gc_session *, size_t *bytes);
    gc_status (*open)(gc_session *, gc_dropout_source *, uint64_t seed); /* Fills in the state. */
    void (*close)(gc_dropout_source *);
    gc_status (*mask_size)(gc_session *, gc_type, size_t count, size_t *bytes);
} gc_dropout_ops;

/* Which scores of [batch, heads, queries, keys] count. */
typedef struct gc_attention_mask {
    size_t batch, heads, queries, keys;
    const int32_t *query_lengths, *key_lengths; /* Either may be NULL. */
    /* Query i, at step s = first_query + i, sees the keys from s - before to s + after. */
    int64_t first_query, before, after;
} gc_attention_mask;

typedef struct gc_rnn_problem {
    gc_rnn_spec spec;       /* With its layers filled in; use `dropout` below, not its own. */
    size_t batch, steps;    /* Neither is 0, and their product fits an int. */
    const int32_t *lengths; /* Host memory, never NULL. A length may be 0. */
    const gc_dropout_source *dropout; /* NULL for none. */
    bool training;
    /* Sized by rnn_sizes(). The reserve lasts from a training forward call to the backward one. */
    size_t reserve_bytes, workspace_bytes;
    void *reserve, *workspace;
} gc_rnn_problem;

/* The data of a gc_rnn_tensors, NULL where it is. rnn_layout.h gives the order of the weights. */
typedef struct gc_rnn_arrays {
    void *weights, *x, *y, *hx, *hy, *cx, *cy;
} gc_rnn_arrays;

/* Apart from those of an RNN, an output may be the very array of an input. */
typedef struct gc_nn_ops {
    gc_status (*activation)(gc_session *, gc_activation, double coefficient, size_t count,
                            const void *x, void *y);
    gc_status (*activation_backward)(gc_session *, gc_activation, double coefficient, size_t count,
                                     const void *x, const void *dy, void *dx);

    gc_status (*softmax)(gc_session *, gc_softmax, size_t rows, size_t width, const void *x,
                         void *y);
    gc_status (*softmax_backward)(gc_session *, gc_softmax, size_t rows, size_t width,
                                  const void *y, const void *dy, void *dx);
    /* In place. Scores that do not count become 0, as does all of a row in which none does. */
    gc_status (*masked_softmax)(gc_session *, const gc_attention_mask *, void *scores);
    /* `dlogits` may be NULL. */
    gc_status (*cross_entropy)(gc_session *, size_t rows, size_t classes, const void *logits,
                               const int64_t *labels, void *loss, void *dlogits);

    gc_status (*dropout)(gc_session *, const gc_dropout_source *, size_t count, const void *x,
                         void *y, void *mask);
    gc_status (*dropout_backward)(gc_session *, const gc_dropout_source *, size_t count,
                                  const void *dy, void *dx, void *mask);

    /* Copies [batch, steps, width], with zeros past each sequence's length. */
    gc_status (*clear_padding)(gc_session *, size_t batch, size_t steps, size_t width,
                               const int32_t *lengths, const void *from, void *to);

    gc_status (*rnn_sizes)(gc_session *, gc_rnn_problem *);
    gc_status (*rnn_forward)(gc_session *, const gc_rnn_problem *, const gc_rnn_arrays *values);
    gc_status (*rnn_backward)(gc_session *, const gc_rnn_problem *, const gc_rnn_arrays *values,
                              const gc_rnn_arrays *gradients);
} gc_nn_ops;

extern const gc_dropout_ops gc_cpu_dropout;
extern const gc_nn_ops gc_cpu_nn_float32, gc_cpu_nn_float64;

#endif
