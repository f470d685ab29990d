/* Reduce operations. */
#ifndef GROUPCOMM_OP_H
#define GROUPCOMM_OP_H

#include <gc/status.h>
#include <gc/type.h>

GC_BEGIN_DECLS

/** The longest name of an operation, codec, operator or group, in bytes. */
#define GC_NAME_MAX 63

typedef struct gc_op gc_op;

/* Every number type. Integers wrap. MIN and MAX give NaN if any input is, and order -0 below +0. */
#define GC_SUM ((const gc_op *)1)
#define GC_PROD ((const gc_op *)2)
#define GC_MIN ((const gc_op *)3)
#define GC_MAX ((const gc_op *)4)
/* Floating-point types only: the sum, divided once by the group's size. */
#define GC_AVG ((const gc_op *)5)
/* Integer types only: bitwise. */
#define GC_AND ((const gc_op *)6)
#define GC_OR ((const gc_op *)7)
#define GC_XOR ((const gc_op *)8)

/** The function only ever gets adjacent ranges of ranks, the lower range on the left. */
#define GC_OP_NONCOMMUTATIVE 1u

/**
 * Sets out[i] = left[i] op right[i] for @p count elements. It must be associative, and @p out may
 * be either input. In the library's own buffers, elements lie as in an array from malloc(). It runs
 * on the calling thread or the group's progress thread. Any status but GC_OK revokes the group with
 * GC_ERR_CALLBACK; gc_set_error() gives the reason.
 */
typedef gc_status gc_reduce_fn(const void *left, const void *right, void *out, size_t count,
                               void *context);

/**
 * Makes an operation, which the caller frees. Ranks match operations by @p name, which is copied.
 * Thread-safe, and an operation may serve several groups at once.
 *
 * @retval GC_ERR_INVALID The name is empty, too long or a built-in's, or a flag is unknown.
 */
GC_EXPORT gc_status gc_op_create(const char *name, unsigned flags, void *context,
                                 gc_reduce_fn *reduce, gc_op **op);

/** Frees @p op, which no request or task may still use. NULL is ignored. */
GC_EXPORT void gc_op_free(gc_op *op);

/** "sum", "avg" and so on, or the name given; NULL for no operation. Lives as long as @p op. */
GC_EXPORT const char *gc_op_name(const gc_op *op);

/**
 * Sets out[i] = left[i] op right[i] in host memory, to the bits that a reduction over two ranks
 * gives. @p out may be either input, and must not overlap one otherwise. It needs no task, and is
 * thread-safe.
 *
 * @retval GC_ERR_INVALID  A buffer is NULL, or @p op cannot reduce @p type.
 * @retval GC_ERR_CALLBACK A user's function failed.
 */
GC_EXPORT gc_status gc_op_apply(const gc_op *op, gc_type type, const void *left, const void *right,
                                void *out, size_t count);

GC_END_DECLS

#endif
