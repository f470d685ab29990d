/* MPI's default error handler aborts the job, so no status needs a look. */
#include "contender.h"

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

static int ranks, peer;
static bool sends_first;

void contender_start(int *rank, int *size)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, rank);
    MPI_Comm_size(MPI_COMM_WORLD, size);
    ranks = *size;
    sends_first = *rank == 0;
    peer = (*rank + 1) % *size;
}

void contender_end(void)
{
    MPI_Finalize();
}

void contender_allreduce(const float *send, float *recv, int recv_count)
{
    MPI_Allreduce(send, recv, recv_count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

void contender_broadcast(const float *send, float *recv, int recv_count)
{
    (void)send;
    MPI_Bcast(recv, recv_count, MPI_FLOAT, 0, MPI_COMM_WORLD);
}

void contender_reduce(const float *send, float *recv, int recv_count)
{
    MPI_Reduce(send, recv, recv_count, MPI_FLOAT, MPI_SUM, 0, MPI_COMM_WORLD);
}

void contender_reduce_scatter(const float *send, float *recv, int recv_count)
{
    MPI_Reduce_scatter_block(send, recv, recv_count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

void contender_allgather(const float *send, float *recv, int recv_count)
{
    int count = recv_count / ranks;
    MPI_Allgather(send, count, MPI_FLOAT, recv, count, MPI_FLOAT, MPI_COMM_WORLD);
}

void contender_ping_pong(const float *send, float *recv, int recv_count)
{
    if (sends_first)
        MPI_Send(send, recv_count, MPI_FLOAT, peer, 0, MPI_COMM_WORLD);
    MPI_Recv(recv, recv_count, MPI_FLOAT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (!sends_first)
        MPI_Send(send, recv_count, MPI_FLOAT, peer, 0, MPI_COMM_WORLD);
}

void contender_exchange(const float *send, float *recv, int recv_count)
{
    MPI_Request requests[2];
    MPI_Irecv(recv, recv_count, MPI_FLOAT, peer, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(send, recv_count, MPI_FLOAT, peer, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}
