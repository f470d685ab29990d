/* Binds an operation to a type. */
#include "reduce/reducer.h"

#include "base/error.h"
#include "reduce/kernels.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

/* Made once, so that binding a built-in operation is a copy. */
static struct {
    gc_reducer reducers[GC_FLOAT64 + 1][GC_BUILTIN_END]; /* Zero where the pair makes no sense. */
    gc_kernels kernels[GC_FLOAT64 + 1][GC_BUILTIN_END];
    const char *set_name;
    gc_failure failure;
    atomic_bool ready;
} builtins = {.set_name = "none"};

static void bind_builtin(const gc_kernel_set *set, gc_type type, gc_builtin builtin)
{
    gc_kernels *kernels = &builtins.kernels[type][builtin];
    *kernels = gc_kernel_set_bind(set, type, builtin);
    if (!kernels->fold)
        return;
    const gc_op *op = (const gc_op *)(uintptr_t)builtin;
    builtins.reducers[type][builtin] =
        (gc_reducer){.element_size = gc_type_size(type),
                     .partial_size = kernels->widen ? sizeof(float) : gc_type_size(type),
                     .commutative = true,
                     .finishes = kernels->widen || kernels->averages,
                     .name = gc_op_name(op),
                     .name_hash = gc_op_hash_name(gc_op_name(op)),
                     .op = op,
                     .kernels = kernels};
}

static void bind_builtins(void)
{
    const gc_kernel_set *set;
    gc_status status = gc_kernel_set_choose(&set, &builtins.set_name);
    if (status != GC_OK) {
        gc_failure_set(&builtins.failure, status, gc_last_error());
        return;
    }
    for (gc_type type = GC_INT8; type <= GC_FLOAT64; type++)
        for (gc_builtin builtin = GC_BUILTIN_SUM; builtin < GC_BUILTIN_END; builtin++)
            bind_builtin(set, type, builtin);
    atomic_store_explicit(&builtins.ready, true, memory_order_release);
}

static gc_status prepare_builtins(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (atomic_load_explicit(&builtins.ready, memory_order_acquire))
        return GC_OK;
    pthread_once(&once, bind_builtins);
    return gc_failure_raise(&builtins.failure);
}

const char *gc_kernels_name(void)
{
    (void)prepare_builtins();
    return builtins.set_name;
}

__attribute__((cold)) static gc_status refuse(const gc_op *op, gc_type type)
{
    const char *type_name = gc_type_name(type), *op_name = gc_op_name(op);
    if (!type_name)
        return gc_fail(GC_ERR_INVALID, "%#llx is not an element type", (unsigned long long)type);
    if (!op)
        return gc_fail(GC_ERR_INVALID, "a reduction needs an operation, such as GC_SUM");
    if (!op_name)
        return gc_fail(GC_ERR_INVALID, "%p is not an operation", (const void *)op);
    return gc_fail(GC_ERR_INVALID, "\"%s\" cannot reduce %s elements: %s", op_name, type_name,
                   type > GC_FLOAT64 ? "they need a function made with gc_op_create()"
                   : op == GC_AVG    ? "it is for floating-point types"
                                     : "it is for integer types");
}

gc_status gc_reducer_init(gc_reducer *reducer, const gc_op *op, gc_type type)
{
    GC_TRY(prepare_builtins());
    if ((uintptr_t)op < GC_BUILTIN_END && type <= GC_FLOAT64) {
        const gc_reducer *bound = &builtins.reducers[type][(uintptr_t)op];
        if (!bound->kernels)
            return refuse(op, type);
        *reducer = *bound;
        return GC_OK;
    }
    size_t size = gc_type_size(type);
    if (!size || !gc_op_is_users(op))
        return refuse(op, type);
    *reducer = (gc_reducer){.element_size = size,
                            .partial_size = size,
                            .commutative = op->commutative,
                            .name = op->name,
                            .name_hash = op->name_hash,
                            .op = op};
    return GC_OK;
}

gc_status gc_op_apply(const gc_op *op, gc_type type, const void *left, const void *right, void *out,
                      size_t count)
{
    gc_reducer reducer;
    GC_TRY(gc_reducer_init(&reducer, op, type));
    if (count == 0)
        return GC_OK;
    if (!left || !right || !out)
        return gc_fail(GC_ERR_INVALID, "gc_op_apply needs three buffers");
    size_t bytes = gc_reducer_fold_scratch(&reducer, 2);
    void *scratch = bytes ? malloc(bytes) : NULL;
    if (bytes && !scratch)
        return gc_fail_memory();
    gc_status status =
        gc_reducer_fold(&reducer, (const void *[]){left, right}, 2, out, NULL, count, scratch);
    free(scratch);
    return status;
}
