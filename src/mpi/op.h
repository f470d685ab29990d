/* Reduce operations, and how each reaches the core. */
#ifndef GC_MPI_OP_H
#define GC_MPI_OP_H

#include "datatype.h"

#include <gc/op.h>

typedef struct mpi_builtin {
    MPI_Op handle;
    unsigned native_families; /* For which the core's operation does the same. */
    const gc_op *native;
    const char *name;
} mpi_builtin;

extern const mpi_builtin builtin_ops[ABI_OP_SLOTS];

/* The core's own operation for a predefined type, or NULL if it has none. */
static inline const gc_op *op_native(MPI_Op op, const mpi_type *type)
{
    const mpi_builtin *builtin = &builtin_ops[ABI_OP_SLOT(op)];
    return builtin->handle == op && builtin->native_families & type->family ? builtin->native
                                                                            : NULL;
}

/* An operation on packed data of one datatype. It must not move while it is open. */
typedef struct mpi_reducer {
    const gc_op *op;
    gc_type element;
    const char *type_name; /* Where `element` does not tell. */
    gc_op *made;
    MPI_User_function *function;
    mpi_type *type; /* Held, for a user's function. */
} mpi_reducer;

/* Close it even if this fails. */
int reducer_open(mpi_reducer *reducer, MPI_Op op, mpi_type *type);
void reducer_close(mpi_reducer *reducer);

/* For a predefined type and operation that the core lacks; NULL if they make no sense. */
gc_reduce_fn *kernel_find(MPI_Op op, const mpi_type *type);

#endif
