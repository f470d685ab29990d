/* The calls between samples, for every contender that MPI starts. */
#include "untimed_mpi.h"

#include <err.h>
#include <mpi.h>
#include <stdlib.h>

void contender_barrier(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

void contender_maximum(double *values, int count)
{
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
}

void *contender_allocate(size_t bytes)
{
    void *buffer = malloc(bytes);
    if (!buffer)
        errx(1, "out of memory");
    return buffer;
}

void contender_free(void *buffer)
{
    free(buffer);
}

place place_in_mpi(void)
{
    place self;
    MPI_Comm host;
    MPI_Comm_rank(MPI_COMM_WORLD, &self.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &self.ranks);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, self.rank, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &self.local_rank);
    MPI_Comm_size(host, &self.local_ranks);
    MPI_Comm_free(&host);
    return self;
}
