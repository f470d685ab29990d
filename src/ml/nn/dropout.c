#include "ml/nn/dropout.h"

#include <stdlib.h>

struct gc_dropout {
    const gc_dropout_ops *ops; /* Set once the source is open. */
    gc_tensor *state;
    gc_dropout_source source;
};

typedef struct saved_call {
    const gc_dropout_source *source;
    gc_tensor shape;
} saved_call;

static gc_status open_dropout(gc_context *context, uint64_t seed, gc_dropout *dropout)
{
    gc_session *session;
    GC_TRY(gc_context_session(context, gc_context_default_device(context), &session));
    const gc_dropout_ops *ops = session->ops->dropout;
    GC_TRY(ops->state_size(session, &dropout->source.state_bytes));
    GC_TRY(gc_tensor_create(context, GC_UINT8, 1, &dropout->source.state_bytes, &dropout->state));
    dropout->source.state = dropout->state->data;
    GC_TRY(ops->open(session, &dropout->source, seed));
    dropout->ops = ops;
    return GC_OK;
}

gc_status gc_dropout_create(gc_context *context, double probability, uint64_t seed,
                            gc_dropout **dropout)
{
    GC_REQUIRE(dropout);
    if (!(probability >= 0 && probability <= 1))
        return gc_fail_invalid("%g is not a probability", probability);
    gc_dropout *made = malloc(sizeof *made);
    if (!made)
        return gc_fail_memory();
    *made = (gc_dropout){.source.probability = probability};
    gc_status status = open_dropout(context, seed, made);
    if (status == GC_OK)
        *dropout = made;
    else
        gc_dropout_free(made);
    return status;
}

void gc_dropout_free(gc_dropout *dropout)
{
    if (!dropout)
        return;
    if (dropout->ops)
        dropout->ops->close(&dropout->source);
    gc_tensor_free(dropout->state);
    free(dropout);
}

gc_tensor *gc_dropout_state(const gc_dropout *dropout)
{
    return dropout ? dropout->state : NULL;
}

gc_status gc_dropout_source_of(const gc_dropout *dropout, const gc_call *call, bool training,
                               const gc_dropout_source **source)
{
    if (dropout && dropout->state->device != call->session->device)
        return gc_fail_invalid("the dropout is on %s, but the tensors are on %s",
                               gc_device_label(dropout->state->device).text,
                               gc_device_label(call->session->device).text);
    *source = dropout && training && dropout->source.probability > 0 ? &dropout->source : NULL;
    return GC_OK;
}

gc_status gc_dropout_mask_size(const gc_dropout_source *source, const gc_call *call, size_t count,
                               size_t *bytes)
{
    *bytes = 0;
    if (!source || !count)
        return GC_OK;
    return call->session->ops->dropout->mask_size(call->session, call->type, count, bytes);
}

gc_status gc_dropout_forward(gc_context *context, gc_dropout *dropout, const gc_tensor *x,
                             gc_tensor *y, gc_tape *tape)
{
    GC_REQUIRE(dropout);
    gc_call call;
    GC_TRY(gc_call_element_wise(context, "x", x, "y", y, &call));
    const gc_dropout_source *source;
    GC_TRY(gc_dropout_source_of(dropout, &call, tape && x->count, &source));
    if (!tape)
        return gc_tensor_copy(context, x, y);

    size_t mask_bytes;
    GC_TRY(gc_dropout_mask_size(source, &call, x->count, &mask_bytes));
    GC_TRY(gc_tape_begin(tape, sizeof(saved_call)));
    GC_TRY(gc_tape_reserve(tape, &call, mask_bytes));
    GC_TRY(source ? call.kernels->nn->dropout(call.session, source, x->count, x->data, y->data,
                                              tape->reserve.data)
                  : gc_tensor_copy(context, x, y));
    *(saved_call *)tape->saved = (saved_call){source, *x};
    tape->layer = GC_TAPE_DROPOUT;
    return GC_OK;
}

gc_status gc_dropout_backward(gc_context *context, gc_tape *tape, const gc_tensor *dy,
                              gc_tensor *dx)
{
    GC_TRY(gc_tape_expect(tape, GC_TAPE_DROPOUT));
    const saved_call *forward = tape->saved;
    gc_call call;
    GC_TRY(gc_call_element_wise(context, "dy", dy, "dx", dx, &call));
    GC_TRY(gc_expect_like("dy", dy, &forward->shape));
    GC_TRY(gc_tape_consume(tape, &call));
    if (!forward->source)
        return gc_tensor_copy(context, dy, dx);
    return call.kernels->nn->dropout_backward(call.session, forward->source, dy->count, dy->data,
                                              dx->data, tape->reserve.data);
}
