/* An operation bound to a type: what the algorithms reduce with. Buffers may be unaligned. */
#ifndef GC_REDUCE_REDUCER_H
#define GC_REDUCE_REDUCER_H

#include <gc/op.h>
#include <gc/type.h>

struct gc_kernels;

typedef struct gc_reducer {
    size_t element_size;
    size_t partial_size; /* Of a partial result: 4 for built-in operations on fp16 and bf16. */
    bool commutative;
    bool finishes;      /* A partial result needs gc_reducer_finish(): narrowing, or AVG. */
    const char *name;   /* GC_NAME_MAX + 1 readable bytes, padded with zeros. */
    uint64_t name_hash; /* The same in every process. */
    const gc_op *op;
    const struct gc_kernels *kernels; /* NULL for a user's function. */
} gc_reducer;

/* Refuses a pair that makes no sense. A few nanoseconds: it is on every call's path. */
gc_status gc_reducer_init(gc_reducer *reducer, const gc_op *op, gc_type type);

/* Bytes of malloc-aligned scratch that gc_reducer_fold() needs, whatever the count; often 0. */
size_t gc_reducer_fold_scratch(const gc_reducer *reducer, int input_count);

/*
 * The finished result of the canonical expression over the inputs: pairwise, split at the largest
 * power of two below their number. `out` may be any one of them, exactly. `copy`, unless NULL,
 * gets the result too in the same pass. One input is copied unchanged.
 */
gc_status gc_reducer_fold(const gc_reducer *reducer, const void *const *inputs, int input_count,
                          void *out, void *copy, size_t count, void *scratch);

/* The same expression in stages, with the same bits. Widening is needed only if sizes differ. */
gc_status gc_reducer_fold_partial(const gc_reducer *reducer, const void *const *inputs,
                                  int input_count, void *partial, size_t count, void *scratch);
void gc_reducer_widen(const gc_reducer *reducer, const void *elements, void *partial, size_t count);
gc_status gc_reducer_combine(const gc_reducer *reducer, const void *left, const void *right,
                             void *out, size_t count);
/* Only if `finishes`. `out` may be `partial` where the sizes are equal. */
void gc_reducer_finish(const gc_reducer *reducer, const void *partial, void *out, size_t count,
                       int ranks);

/* The built-in operation called `name`, or NULL. */
const gc_op *gc_op_builtin(const char *name);

/* "avx512", "avx2" or "portable": the kernels in use. */
const char *gc_kernels_name(void);

#endif
