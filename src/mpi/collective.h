/* From the arguments of one of MPI's collectives to a descriptor of the core. */
#ifndef GC_MPI_COLLECTIVE_H
#define GC_MPI_COLLECTIVE_H

#include "buffer.h"
#include "comm.h"
#include "op.h"

#include <gc/collective.h>

typedef enum mpi_form {
    FORM_EQUAL,
    FORM_LISTED,  /* Counts, for blocks that follow each other. */
    FORM_UNEQUAL, /* The v forms, with displacements in extents. */
    FORM_MIXED    /* The w form, with displacements in bytes. */
} mpi_form;

/* What the program says of its send or its receive buffer. */
typedef struct mpi_layout {
    mpi_form form;
    const void *base;
    int count;
    MPI_Datatype type;
    const int *counts, *displacements;
    const MPI_Datatype *types;
} mpi_layout;

/* clang-format off */
#define EQUAL(base, count, type) {FORM_EQUAL, base, count, type, NULL, NULL, NULL}
#define LISTED(base, counts, type) {FORM_LISTED, base, 0, type, counts, NULL, NULL}
#define UNEQUAL(base, counts, displs, type) {FORM_UNEQUAL, base, 0, type, counts, displs, NULL}
#define MIXED(base, counts, displs, types) {FORM_MIXED, base, 0, 0, counts, displs, types}
/* clang-format on */

typedef struct mpi_arguments {
    gc_kind kind;
    mpi_layout send, recv;
    MPI_Op op;
    int root;
} mpi_arguments;

enum {
    FEW_RANKS = 8
};

/* One of those buffers, as the core gets it. */
typedef struct mpi_side {
    int block_count; /* Equal blocks count as one. */
    mpi_buffer *blocks;
    size_t *counts;  /* NULL for equal blocks. */
    size_t *offsets; /* NULL for blocks that follow each other. */
    size_t own;      /* The bytes of this rank's block. */
    char *data;
    bool is_copy; /* The blocks do not lie packed. Their types are then held. */
    mpi_buffer few_blocks[FEW_RANKS];
    size_t few_numbers[2 * FEW_RANKS];
} mpi_side;

/* It must not move while it is open. */
typedef struct mpi_collective {
    gc_collective native;
    mpi_side send, recv;
    mpi_reducer reducer;
} mpi_collective;

/*
 * Checks the arguments and packs the input. Close it even if this fails. The core would revoke the
 * group over a bad argument, which MPI must not.
 */
int collective_open(mpi_collective *collective, const mpi_comm *comm, const mpi_arguments *given);
/* Once it has succeeded. */
void collective_unpack(const mpi_collective *collective);
void collective_close(mpi_collective *collective);

#endif
