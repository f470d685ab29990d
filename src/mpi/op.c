#include "op.h"

#include "buffer.h"

#include <stdlib.h>
#include <string.h>

#define NUMBERS (FAMILY_INTEGER | FAMILY_FLOAT)
#define BITS (FAMILY_INTEGER | FAMILY_BYTE)
#define BUILTIN(op, families, native) [ABI_OP_SLOT(op)] = {op, families, native, #op}

const mpi_builtin builtin_ops[ABI_OP_SLOTS] = {
    BUILTIN(MPI_MAX, NUMBERS, GC_MAX),    BUILTIN(MPI_MIN, NUMBERS, GC_MIN),
    BUILTIN(MPI_SUM, NUMBERS, GC_SUM),    BUILTIN(MPI_PROD, NUMBERS, GC_PROD),
    BUILTIN(MPI_BAND, BITS, GC_AND),      BUILTIN(MPI_BOR, BITS, GC_OR),
    BUILTIN(MPI_BXOR, BITS, GC_XOR),      BUILTIN(MPI_LAND, FAMILY_BOOL, GC_AND),
    BUILTIN(MPI_LOR, FAMILY_BOOL, GC_OR), BUILTIN(MPI_LXOR, FAMILY_BOOL, GC_XOR),
    BUILTIN(MPI_MINLOC, 0, NULL),         BUILTIN(MPI_MAXLOC, 0, NULL),
    BUILTIN(MPI_REPLACE, 0, NULL),        BUILTIN(MPI_NO_OP, 0, NULL)};

typedef struct mpi_op {
    mpi_object object;
    MPI_User_function *function;
    bool commutes;
} mpi_op;

enum {
    BATCH_BYTES = 64 << 10, /* Of each copy that a user's function is given. */
    ALIGNMENT = _Alignof(max_align_t)
};

/* Sets one of the two. */
static int find(MPI_Op op, const mpi_builtin **builtin, mpi_op **users)
{
    *builtin =
        op && builtin_ops[ABI_OP_SLOT(op)].handle == op ? &builtin_ops[ABI_OP_SLOT(op)] : NULL;
    *users = handle_find(KIND_OP, sizeof **users, op);
    return *builtin || *users ? MPI_SUCCESS : FAIL(MPI_ERR_OP, "%#x is no operation", op);
}

static void call_users(const mpi_reducer *reducer, uintptr_t in, uintptr_t inout, size_t count)
{
    reducer->function((void *)in, (void *)inout, &(int){(int)count},
                      &(MPI_Datatype){reducer->type->object.handle});
}

/* The function wants its elements laid out by their type, and writes over its second input. */
static gc_status reduce_in_copies(const mpi_reducer *reducer, const char *left, const char *right,
                                  char *out, size_t count)
{
    mpi_type *type = reducer->type;
    size_t batch = type->extent > 0 && type->extent < BATCH_BYTES ? BATCH_BYTES / type->extent : 1;
    batch = count < batch ? count : batch;
    size_t room = ((batch - 1) * type->extent + type->true_extent) / ALIGNMENT * ALIGNMENT +
                  2 * (size_t)ALIGNMENT;
    char *copies = malloc(2 * room);
    if (!copies)
        return gc_set_error(GC_ERR_NOMEM, "out of memory");
    uintptr_t base = (uintptr_t)copies - (type->true_lb & -(MPI_Aint)ALIGNMENT);
    for (size_t done = 0; done < count; done += batch) {
        size_t some = count - done < batch ? count - done : batch, at = done * type->size;
        mpi_buffer in = {base, some, some * type->size, type}, inout = in;
        inout.base += room;
        buffer_unpack(&in, left + at, in.bytes);
        buffer_unpack(&inout, right + at, in.bytes);
        call_users(reducer, in.base, inout.base, some);
        buffer_pack(&inout, out + at);
    }
    free(copies);
    return GC_OK;
}

static gc_status reduce_by_user(const void *left, const void *right, void *out, size_t count,
                                void *context)
{
    const mpi_reducer *reducer = context;
    const mpi_type *type = reducer->type;
    if (count == 0)
        return GC_OK;
    if (!type->contiguous || out == left || count > INT32_MAX)
        return reduce_in_copies(reducer, left, right, out, count);
    if (out != right)
        memcpy(out, right, count * type->size);
    call_users(reducer, (uintptr_t)left - type->true_lb, (uintptr_t)out - type->true_lb, count);
    return GC_OK;
}

static int make_op(mpi_reducer *reducer, const char *name, unsigned flags, gc_reduce_fn *reduce,
                   size_t size)
{
    reducer->element = GC_OPAQUE(size ? size : 1);
    TRY(error_of_status(gc_op_create(name, flags, reducer, reduce, &reducer->made)));
    reducer->op = reducer->made;
    return MPI_SUCCESS;
}

static int open_builtin(mpi_reducer *reducer, const mpi_builtin *builtin, const mpi_type *type)
{
    const mpi_type *part = type->size ? type->uniform : type_predefined(MPI_INT);
    if (!part)
        return FAIL(MPI_ERR_OP, "%s cannot reduce a datatype of mixed elements", builtin->name);
    bool by_parts = builtin->handle == MPI_SUM && part->family == FAMILY_COMPLEX && part->native;
    reducer->op = by_parts ? GC_SUM : op_native(builtin->handle, part);
    reducer->element = part->native;
    if (reducer->op)
        return MPI_SUCCESS;
    gc_reduce_fn *kernel = kernel_find(builtin->handle, part);
    if (!kernel)
        return FAIL(MPI_ERR_OP, "%s cannot reduce %s", builtin->name, part->name);
    reducer->type_name = part->family == FAMILY_PAIR ? part->name : NULL;
    return make_op(reducer, builtin->name, 0, kernel, part->size);
}

int reducer_open(mpi_reducer *reducer, MPI_Op op, mpi_type *type)
{
    const mpi_builtin *builtin;
    mpi_op *users;
    *reducer = (mpi_reducer){0};
    TRY(find(op, &builtin, &users));
    if (builtin)
        return open_builtin(reducer, builtin, type);
    reducer->function = users->function;
    reducer->type = type;
    object_hold(&type->object);
    return make_op(reducer, "the program's", users->commutes ? 0 : GC_OP_NONCOMMUTATIVE,
                   reduce_by_user, type->size);
}

void reducer_close(mpi_reducer *reducer)
{
    if (reducer->made)
        gc_op_free(reducer->made);
    type_release(reducer->type);
}

int MPI_Op_create(MPI_User_function *function, int commute, MPI_Op *op)
{
    CHECK(NO_COMM, GIVEN(function));
    CHECK(NO_COMM, GIVEN(op));
    mpi_op *made = handle_new(KIND_OP, sizeof *made);
    if (!made)
        return RESULT(NO_COMM, FAIL_MEMORY());
    made->function = function;
    made->commutes = commute;
    *op = made->object.handle;
    return MPI_SUCCESS;
}

int MPI_Op_free(MPI_Op *op)
{
    const mpi_builtin *builtin;
    mpi_op *users;
    CHECK(NO_COMM, GIVEN(op));
    CHECK(NO_COMM, find(*op, &builtin, &users));
    if (builtin)
        return RESULT(NO_COMM, FAIL(MPI_ERR_OP, "%s cannot be freed", builtin->name));
    handle_free(KIND_OP, &users->object);
    *op = MPI_OP_NULL;
    return MPI_SUCCESS;
}

int MPI_Op_commutative(MPI_Op op, int *commute)
{
    const mpi_builtin *builtin;
    mpi_op *users;
    CHECK(NO_COMM, find(op, &builtin, &users));
    CHECK(NO_COMM, GIVEN(commute));
    *commute = builtin ? op != MPI_REPLACE && op != MPI_NO_OP : users->commutes;
    return MPI_SUCCESS;
}

static int apply(const mpi_reducer *reducer, const mpi_buffer *in, const mpi_buffer *inout)
{
    char *left = buffer_start(in), *right = buffer_start(inout), *packed = NULL;
    if (!buffer_is_packed(in)) {
        left = packed = malloc(2 * in->bytes);
        if (!packed)
            return FAIL_MEMORY();
        right = packed + in->bytes;
        buffer_pack(in, left);
        buffer_pack(inout, right);
    }
    gc_status status = gc_op_apply(reducer->op, reducer->element, left, right, right,
                                   in->bytes / gc_type_size(reducer->element));
    if (packed && status == GC_OK)
        buffer_unpack(inout, right, inout->bytes);
    free(packed);
    return error_of_status(status);
}

int MPI_Reduce_local(const void *inbuf, void *inoutbuf, int count, MPI_Datatype datatype, MPI_Op op)
{
    mpi_buffer in, inout;
    CHECK(NO_COMM, buffer_describe(inbuf, count, datatype, &in));
    CHECK(NO_COMM, buffer_describe(inoutbuf, count, datatype, &inout));
    mpi_reducer reducer;
    int error = reducer_open(&reducer, op, in.type);
    if (!error)
        error = apply(&reducer, &in, &inout);
    reducer_close(&reducer);
    return RESULT(NO_COMM, error);
}
