/* Evaluates the canonical expression, with kernels or with a user's function. */
#include "reduce/reducer.h"

#include "base/bits.h"
#include "base/error.h"
#include "reduce/float_mode.h"
#include "reduce/kernels.h"

#include <stdalign.h>
#include <string.h>

enum {
    SHORT_BYTES = 256,
    KERNEL_BLOCK_BYTES = 2048,  /* Eight of these stay in the first-level cache. */
    USER_BLOCK_BYTES = 32 << 10 /* Larger, since a call may cost much, as from Python. */
};

/* Elements `first` to `first + count` of every input. */
typedef struct block {
    const gc_reducer *reducer;
    size_t first, count;
} block;

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static const void *block_of(const block *part, const void *input)
{
    return (const char *)input + part->first * part->reducer->element_size;
}

static gc_float_mode enter_mode(const gc_kernels *kernels)
{
    return kernels->floating ? gc_float_mode_enter() : GC_FLOAT_MODE_STANDARD;
}

/* Users' functions: two inputs at a time, with a slot of scratch for each level of the tree. */

static size_t user_block_count(const gc_reducer *reducer)
{
    return reducer->element_size < USER_BLOCK_BYTES ? USER_BLOCK_BYTES / reducer->element_size : 1;
}

static size_t user_slot_bytes(const gc_reducer *reducer)
{
    size_t bytes = user_block_count(reducer) * reducer->element_size;
    return (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
}

static gc_status call_user(const gc_op *op, const void *left, const void *right, void *out,
                           size_t count)
{
    unsigned begun = gc_callback_begin();
    gc_status status = op->reduce(left, right, out, count, op->context);
    return status == GC_OK ? GC_OK : gc_callback_end(begun, status, "reduce function", op->name);
}

/* Of two inputs or more. `out` may be `slots`, and is written last. */
static gc_status fold_user_block(const block *part, const void *const *inputs, int input_count,
                                 void *out, char *slots, size_t slot_bytes)
{
    int split = 1 << gc_floor_log2(input_count - 1);
    const void *left = block_of(part, inputs[0]), *right = block_of(part, inputs[split]);
    if (split > 1) {
        GC_TRY(fold_user_block(part, inputs, split, slots, slots, slot_bytes));
        left = slots;
    }
    if (input_count - split > 1) {
        char *next = slots + slot_bytes;
        GC_TRY(fold_user_block(part, inputs + split, input_count - split, next, next, slot_bytes));
        right = next;
    }
    return call_user(part->reducer->op, left, right, out, part->count);
}

__attribute__((noinline)) static gc_status fold_user(const gc_reducer *reducer,
                                                     const void *const *inputs, int input_count,
                                                     char *out, char *copy, size_t count,
                                                     char *scratch)
{
    if (input_count == 2) {
        GC_TRY(call_user(reducer->op, inputs[0], inputs[1], out, count));
        if (copy)
            memmove(copy, out, count * reducer->element_size);
        return GC_OK;
    }
    size_t step = user_block_count(reducer), slot_bytes = user_slot_bytes(reducer);
    for (size_t first = 0; first < count; first += step) {
        block part = {reducer, first, smaller(step, count - first)};
        size_t offset = first * reducer->element_size;
        GC_TRY(fold_user_block(&part, inputs, input_count, out + offset, scratch, slot_bytes));
        if (copy)
            memmove(copy + offset, out + offset, part.count * reducer->element_size);
    }
    return GC_OK;
}

/*
 * More inputs than a kernel takes. Splits fall on powers of two, so the expression over aligned
 * runs of eight, then over their results, is the same expression.
 */

static int scratch_levels(int input_count)
{
    return gc_floor_log2(input_count - 1) / gc_floor_log2(GC_KERNEL_INPUTS);
}

/* Of any number of inputs, with GC_KERNEL_INPUTS slots of scratch for each level but the last. */
static void fold_to_partial(const block *part, const void *const *inputs, int input_count,
                            void *out, void *copy, int divisor, char *slots)
{
    const gc_reducer *reducer = part->reducer;
    const gc_kernels *kernels = reducer->kernels;
    const void *terms[GC_KERNEL_INPUTS];
    if (input_count <= GC_KERNEL_INPUTS) {
        for (int i = 0; i < input_count; i++)
            terms[i] = block_of(part, inputs[i]);
        (kernels->widen ? kernels->widen : kernels->fold)(
            terms, input_count, out, copy, part->count * reducer->element_size, divisor);
        return;
    }
    int span = 1 << scratch_levels(input_count) * gc_floor_log2(GC_KERNEL_INPUTS), term_count = 0;
    for (int done = 0, taken; done < input_count; done += taken) {
        taken = input_count - done < span ? input_count - done : span;
        char *slot = slots + term_count * KERNEL_BLOCK_BYTES;
        fold_to_partial(part, inputs + done, taken, slot, NULL, 0,
                        slots + GC_KERNEL_INPUTS * KERNEL_BLOCK_BYTES);
        terms[term_count++] = slot;
    }
    kernels->combine(terms, term_count, out, copy, part->count * reducer->partial_size, divisor);
}

__attribute__((noinline)) static void fold_many(const gc_reducer *reducer,
                                                const void *const *inputs, int input_count,
                                                char *out, char *copy, size_t count, int divisor,
                                                char *scratch)
{
    gc_fold_kernel *narrow = reducer->kernels->narrow;
    size_t step = KERNEL_BLOCK_BYTES / reducer->partial_size;
    for (size_t first = 0; first < count; first += step) {
        block part = {reducer, first, smaller(step, count - first)};
        size_t offset = first * reducer->element_size;
        char *second = copy ? copy + offset : NULL;
        if (narrow) {
            const void *partial = scratch;
            fold_to_partial(&part, inputs, input_count, scratch, NULL, 0, scratch);
            narrow(&partial, 1, out + offset, second, part.count * reducer->element_size, divisor);
        } else {
            fold_to_partial(&part, inputs, input_count, out + offset, second, divisor, scratch);
        }
    }
}

size_t gc_reducer_fold_scratch(const gc_reducer *reducer, int input_count)
{
    if (!reducer->kernels)
        return input_count <= 2 ? 0 : gc_floor_log2(input_count) * user_slot_bytes(reducer);
    if (input_count <= GC_KERNEL_INPUTS)
        return 0;
    return (size_t)scratch_levels(input_count) * GC_KERNEL_INPUTS * KERNEL_BLOCK_BYTES;
}

gc_status gc_reducer_fold(const gc_reducer *reducer, const void *const *inputs, int input_count,
                          void *out, void *copy, size_t count, void *scratch)
{
    const gc_kernels *kernels = reducer->kernels;
    size_t bytes = count * reducer->element_size;
    if (count == 0)
        return GC_OK;
    if (input_count == 1) {
        if (out != inputs[0])
            memcpy(out, inputs[0], bytes);
        if (copy)
            memmove(copy, out, bytes);
        return GC_OK;
    }
    if (!kernels)
        return fold_user(reducer, inputs, input_count, out, copy, count, scratch);

    int divisor = kernels->averages ? input_count : 0;
    gc_float_mode mode = enter_mode(kernels);
    if (input_count > GC_KERNEL_INPUTS)
        fold_many(reducer, inputs, input_count, out, copy, count, divisor, scratch);
    else
        (bytes < SHORT_BYTES ? kernels->fold_short : kernels->fold)(inputs, input_count, out, copy,
                                                                    bytes, divisor);
    gc_float_mode_leave(mode);
    return GC_OK;
}

gc_status gc_reducer_fold_partial(const gc_reducer *reducer, const void *const *inputs,
                                  int input_count, void *partial, size_t count, void *scratch)
{
    if (!reducer->finishes)
        return gc_reducer_fold(reducer, inputs, input_count, partial, NULL, count, scratch);
    size_t step =
        input_count > GC_KERNEL_INPUTS ? KERNEL_BLOCK_BYTES / reducer->partial_size : count;
    gc_float_mode mode = gc_float_mode_enter();
    for (size_t first = 0; first < count; first += step)
        fold_to_partial(&(block){reducer, first, smaller(step, count - first)}, inputs, input_count,
                        (char *)partial + first * reducer->partial_size, NULL, 0, scratch);
    gc_float_mode_leave(mode);
    return GC_OK;
}

void gc_reducer_widen(const gc_reducer *reducer, const void *elements, void *partial, size_t count)
{
    if (reducer->partial_size != reducer->element_size) {
        gc_float_mode mode = gc_float_mode_enter();
        reducer->kernels->widen(&elements, 1, partial, NULL, count * reducer->element_size, 0);
        gc_float_mode_leave(mode);
    } else if (count && partial != elements) {
        memcpy(partial, elements, count * reducer->element_size);
    }
}

gc_status gc_reducer_combine(const gc_reducer *reducer, const void *left, const void *right,
                             void *out, size_t count)
{
    const gc_kernels *kernels = reducer->kernels;
    if (!kernels)
        return count ? call_user(reducer->op, left, right, out, count) : GC_OK;
    const void *const pair[] = {left, right};
    size_t bytes = count * reducer->partial_size;
    gc_float_mode mode = enter_mode(kernels);
    (bytes < SHORT_BYTES ? kernels->combine_short : kernels->combine)(pair, 2, out, NULL, bytes, 0);
    gc_float_mode_leave(mode);
    return GC_OK;
}

void gc_reducer_finish(const gc_reducer *reducer, const void *partial, void *out, size_t count,
                       int ranks)
{
    const gc_kernels *kernels = reducer->kernels;
    int divisor = kernels->averages ? ranks : 0;
    gc_float_mode mode = gc_float_mode_enter();
    (kernels->narrow ? kernels->narrow : kernels->fold)(&partial, 1, out, NULL,
                                                        count * reducer->element_size, divisor);
    gc_float_mode_leave(mode);
}
