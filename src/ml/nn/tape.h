#ifndef GC_ML_NN_TAPE_H
#define GC_ML_NN_TAPE_H

#include "ml/nn/ops.h"
#include "ml/tensor/operands.h"

typedef enum gc_tape_layer {
    GC_TAPE_BLANK = 0,
    GC_TAPE_DROPOUT,
    GC_TAPE_RNN,
    GC_TAPE_ATTENTION
} gc_tape_layer;

struct gc_tape {
    gc_tape_layer layer;
    gc_type type;
    gc_buffer reserve;
    void *saved; /* The layer's own, in host memory. */
    size_t saved_size;
};

/* A forward call begins, which clears the tape; then reserves; and on success sets `layer`. */
gc_status gc_tape_begin(gc_tape *tape, size_t saved_size);
gc_status gc_tape_reserve(gc_tape *tape, const gc_call *call, size_t bytes);

/* Checks that the tape holds a forward call of this layer. */
gc_status gc_tape_expect(const gc_tape *tape, gc_tape_layer layer);

/* Checks that the backward call has that one's type and device, and marks the tape as used. */
gc_status gc_tape_consume(gc_tape *tape, const gc_call *call);

/* Checks the lengths of a batch of sequences, which may be NULL. */
gc_status gc_expect_lengths(const char *name, const int32_t *lengths, size_t batch, size_t steps);

#endif
