/* Datatypes, as trees that are no larger than their descriptions. */
#ifndef GC_MPI_DATATYPE_H
#define GC_MPI_DATATYPE_H

#include "attribute.h"
#include "error.h"
#include "handle.h"

#include <gc/type.h>

/* What decides which operations take a predefined type. One that none takes has no family. */
enum {
    FAMILY_INTEGER = 1,
    FAMILY_FLOAT = 2,
    FAMILY_LONG_DOUBLE = 4,
    FAMILY_COMPLEX = 8,
    FAMILY_BOOL = 16,    /* One byte that is 0 or 1. */
    FAMILY_LOGICAL = 32, /* Fortran's. */
    FAMILY_BYTE = 64,
    FAMILY_PAIR = 128
};

typedef struct mpi_type mpi_type;

/* `length` elements of `type`, each its extent after the last. */
typedef struct mpi_block {
    MPI_Aint displacement;
    int length;
    mpi_type *type;
} mpi_block;

/* The constructor's arguments, for MPI_Type_get_contents. */
typedef struct mpi_recipe {
    int combiner;
    int integer_count, address_count, type_count;
    int *integers;
    MPI_Aint *addresses;
    mpi_type **types;
} mpi_recipe;

struct mpi_type {
    mpi_object object;
    size_t size;
    MPI_Aint lb, extent, true_lb, true_extent;
    bool committed;
    bool dense;      /* An element's data is one run of bytes, in order. */
    bool contiguous; /* So is that of any number of elements. */
    bool resized;    /* Its bounds were set, and count for more than others' in what contains it. */
    unsigned family;
    gc_type native; /* The core's type for it, or for the parts of a complex number; or 0. */

    /* The blocks, `repeats` times and `stride` bytes apart. A basic type has none. */
    int repeats, block_count;
    MPI_Aint stride;
    mpi_block *blocks;

    size_t basic_count; /* Of basic elements. */
    mpi_type *uniform;  /* The predefined type that all its data has, or NULL. */
    int alignment, depth;

    atomic_int handles; /* The references that are the program's. Attributes end with the last. */
    mpi_recipe recipe;
    mpi_attribute *attributes;
    char name[MPI_MAX_OBJECT_NAME];
};

extern mpi_type predefined_types[ABI_TYPE_SLOTS];

/* NULL for any other handle. */
static inline mpi_type *type_predefined(MPI_Datatype handle)
{
    mpi_type *type = &predefined_types[ABI_TYPE_SLOT(handle)];
    return type->object.handle == handle && handle ? type : NULL;
}

static inline int type_find(MPI_Datatype handle, mpi_type **type)
{
    *type = type_predefined(handle);
    if (!*type)
        *type = handle_find(KIND_TYPE, sizeof **type, handle);
    return *type ? MPI_SUCCESS : FAIL(MPI_ERR_TYPE, "%#x is no datatype", handle);
}

/*
 * A type of these blocks, which it copies. With `pads`, its extent is rounded up as a struct's is.
 * Its recipe is left to the caller.
 */
int type_make(const mpi_block *blocks, int block_count, int repeats, MPI_Aint stride, bool pads,
              mpi_type **type);
void type_resize(mpi_type *type, MPI_Aint lb, MPI_Aint extent);
void type_destroy(mpi_type *type);

static inline void type_release(mpi_type *type)
{
    if (type && object_drop(&type->object))
        type_destroy(type);
}

#endif
