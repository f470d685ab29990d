/* Communicators. Each has a group of the core to itself. */
#ifndef GC_MPI_COMM_H
#define GC_MPI_COMM_H

#include "attribute.h"
#include "error.h"
#include "group.h"

#include <gc/message.h>

typedef struct mpi_axis {
    int length;
    bool periodic;
} mpi_axis;

typedef struct mpi_grid {
    int dimensions;
    mpi_axis axes[];
} mpi_grid;

typedef struct mpi_comm {
    mpi_object object;
    gc_group *native;
    int rank, size;
    /* The class with which its collectives fail for good, where `native` may not know of that. */
    atomic_int spoilt;
    _Atomic MPI_Errhandler errhandler;
    mpi_group *group; /* The members that it was made with, which `native` loses in a shrink. */

    uint64_t id;       /* The same on its members, and on no other communicator. */
    uint64_t children; /* Calls in which all members made a communicator from it. */
    void *subsets;     /* How often each subset of them has, in a tree of <search.h>. */

    /* What ulfm.c keeps. The list, under the layer's lock, is in the order of discovery. */
    gc_task_id *failed;
    int failed_count, acknowledged;
    _Atomic double next_look;
    atomic_bool lacked_attribute; /* Since its last duplicate or reported loss. */

    mpi_grid *grid; /* NULL without a topology. */
    mpi_attribute *attributes;
    char name[MPI_MAX_OBJECT_NAME];
} mpi_comm;

extern mpi_comm comm_world, comm_self;

/* NULL if it is no communicator, or MPI is not initialised. */
static inline mpi_comm *comm_lookup(MPI_Comm handle)
{
    if (!comm_world.native)
        return NULL;
    return handle == MPI_COMM_WORLD  ? &comm_world
           : handle == MPI_COMM_SELF ? &comm_self
                                     : handle_find(KIND_COMM, sizeof(mpi_comm), handle);
}

static inline int comm_find(MPI_Comm handle, mpi_comm **comm)
{
    *comm = comm_lookup(handle);
    if (*comm)
        return MPI_SUCCESS;
    return comm_world.native ? FAIL(MPI_ERR_COMM, "%#x is no communicator", handle)
                             : FAIL(MPI_ERR_OTHER, "it is not between MPI_Init and MPI_Finalize");
}

/* GC_ANY_TASK for MPI_ANY_SOURCE. */
static inline gc_task_id comm_task(const mpi_comm *comm, int rank)
{
    return rank == MPI_ANY_SOURCE ? GC_ANY_TASK : comm->group->tasks[rank];
}

/* Tags go to the core as they are: MPI_ANY_TAG is GC_ANY_TAG. */
static inline int comm_check_envelope(const mpi_comm *comm, int peer, int tag, bool receives)
{
    if ((peer < 0 || peer >= comm->size) && peer != MPI_PROC_NULL &&
        !(receives && peer == MPI_ANY_SOURCE))
        return FAIL(MPI_ERR_RANK, "%d is not one of the %d ranks", peer, comm->size);
    if (tag < 0 && !(receives && tag == MPI_ANY_TAG))
        return FAIL(MPI_ERR_TAG, "the tag is %d", tag);
    return MPI_SUCCESS;
}

uint64_t comm_derive_id(uint64_t id, uint64_t number);

int comm_open(mpi_comm *comm, gc_group *native, uint64_t id);
/* A new communicator with the parent's error handler. It owns `native`, even if this fails. */
int comm_adopt(const mpi_comm *parent, gc_group *native, uint64_t id, mpi_comm **made);
/* Fails only if it was the last reference, and leaving the group brings a mismatch to light. */
int comm_release(mpi_comm *comm);

/* A collective. `made` is NULL for the colour MPI_UNDEFINED. */
int comm_split(mpi_comm *comm, int colour, int key, mpi_comm **made);

/* NULL if there is no memory. Without `axes`, they are left to the caller. */
mpi_grid *grid_new(int dimensions, const mpi_axis *axes);

#endif
