#include "ml/nn/tape.h"

#include <stdlib.h>

gc_status gc_tape_create(gc_tape **tape)
{
    GC_REQUIRE(tape);
    gc_tape *made = calloc(1, sizeof *made);
    if (!made)
        return gc_fail_memory();
    *tape = made;
    return GC_OK;
}

void gc_tape_free(gc_tape *tape)
{
    if (!tape)
        return;
    gc_buffer_release(&tape->reserve);
    free(tape->saved);
    free(tape);
}

gc_status gc_tape_begin(gc_tape *tape, size_t saved_size)
{
    tape->layer = GC_TAPE_BLANK;
    if (saved_size > tape->saved_size) {
        void *saved = realloc(tape->saved, saved_size);
        if (!saved)
            return gc_fail_memory();
        tape->saved = saved;
        tape->saved_size = saved_size;
    }
    return GC_OK;
}

gc_status gc_tape_reserve(gc_tape *tape, const gc_call *call, size_t bytes)
{
    tape->type = call->type;
    return gc_buffer_reserve(&tape->reserve, call->session, bytes);
}

gc_status gc_tape_expect(const gc_tape *tape, gc_tape_layer layer)
{
    if (!tape)
        return gc_fail_invalid("the tape is NULL");
    if (tape->layer == GC_TAPE_BLANK)
        return gc_fail_invalid(
            "the tape is blank: each backward call needs a forward call of its own");
    if (tape->layer != layer)
        return gc_fail_invalid("the tape was recorded by another kind of layer");
    return GC_OK;
}

gc_status gc_tape_consume(gc_tape *tape, const gc_call *call)
{
    if (tape->type != call->type || tape->reserve.device != call->session->device)
        return gc_fail_invalid("the tape was recorded with %s on %s", gc_type_name(tape->type),
                               gc_device_label(tape->reserve.device).text);
    tape->layer = GC_TAPE_BLANK;
    return GC_OK;
}

gc_status gc_expect_lengths(const char *name, const int32_t *lengths, size_t batch, size_t steps)
{
    if (!steps)
        return gc_fail_invalid("sequences need room for at least one step");
    GC_TRY(gc_expect_blas_size(batch * steps));
    for (size_t i = 0; lengths && i < batch; i++)
        if (lengths[i] < 0 || (size_t)lengths[i] > steps)
            return gc_fail_invalid("%s[%zu] is %d, but the sequences have %zu steps", name, i,
                                   lengths[i], steps);
    return GC_OK;
}
