/* What a communicator knows of lost ranks and of its revocation. */
#ifndef GC_MPI_ULFM_H
#define GC_MPI_ULFM_H

#include "comm.h"

/* Seconds between a waiter's looks at ulfm_check_wait(). */
#define WAIT_SLICE 0.1

/* The class for a failure of the core on `comm`, which the program is about to be given. */
__attribute__((cold)) int ulfm_failure(mpi_comm *comm, gc_status status);
int ulfm_refuse(mpi_comm *comm);
bool ulfm_is_revoked(mpi_comm *comm);

static inline int ulfm_result(mpi_comm *comm, gc_status status)
{
    return status == GC_OK ? MPI_SUCCESS : ulfm_failure(comm, status);
}

static inline int ulfm_check_collective(mpi_comm *comm)
{
    return comm->spoilt ? ulfm_refuse(comm) : MPI_SUCCESS;
}

/* Every revocation, and every loss, first shows in one of these. */
static inline bool ulfm_is_healthy(const mpi_comm *comm)
{
    return !comm->spoilt && gc_group_status(comm->native) == GC_OK;
}

/* Messages between live ranks go on after a loss, until a revocation. */
static inline int ulfm_check_message(mpi_comm *comm)
{
    return !ulfm_is_healthy(comm) && ulfm_is_revoked(comm) ? ulfm_refuse(comm) : MPI_SUCCESS;
}

/* Whether a wait for a message of `peer`, or MPI_ANY_SOURCE, must end after `waited` seconds. */
int ulfm_check_wait(mpi_comm *comm, int peer, int tag, double waited);

/* Whether `status` says no more than that `peer` has finalised, which MPI does not hold against it.
 */
bool ulfm_has_left(const mpi_comm *comm, int peer, gc_status status);
/* For a wait for such a peer. */
int ulfm_refuse_leaver(int peer);

/* A blocking call leaves nothing pending. */
static inline int ulfm_final(int error)
{
    return error == MPIX_ERR_PROC_FAILED_PENDING ? MPIX_ERR_PROC_FAILED : error;
}

int ulfm_shrink(mpi_comm *comm, MPI_Comm *newcomm);

/*
 * mpi4py's wheel calls no function of ULFM, and its Shrink() is MPI_Comm_dup. So for a program that
 * has called none, and has been told of a loss, a duplicate that could only fail is a shrink.
 * If this is one, the communicator is revoked on return.
 */
bool ulfm_dup_shrinks(mpi_comm *comm);

#endif
