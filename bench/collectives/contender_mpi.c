/* MPI's default error handler aborts the job, so no status needs a look. */
#include "untimed_mpi.h"

#include <mpi.h>
#include <stdbool.h>

static int ranks, peer;
static bool sends_first;
static int *routed_counts, *routed_offsets;

place contender_start(void)
{
    MPI_Init(NULL, NULL);
    place self = place_in_mpi();
    ranks = self.ranks;
    sends_first = self.rank == 0;
    peer = (self.rank + 1) % ranks;
    routed_counts = contender_allocate(ranks * sizeof(int));
    routed_offsets = contender_allocate(ranks * sizeof(int));
    return self;
}

void contender_end(void)
{
    contender_free(routed_counts);
    contender_free(routed_offsets);
    MPI_Finalize();
}

static void allreduce(const call *given)
{
    MPI_Allreduce(given->send.data, given->recv.data, given->recv.count, MPI_FLOAT, MPI_SUM,
                  MPI_COMM_WORLD);
}

static void broadcast(const call *given)
{
    MPI_Bcast(given->recv.data, given->recv.count, MPI_FLOAT, 0, MPI_COMM_WORLD);
}

static void reduce(const call *given)
{
    MPI_Reduce(given->send.data, given->recv.data, given->recv.count, MPI_FLOAT, MPI_SUM, 0,
               MPI_COMM_WORLD);
}

static void reduce_scatter(const call *given)
{
    MPI_Reduce_scatter_block(given->send.data, given->recv.data, given->recv.count, MPI_FLOAT,
                             MPI_SUM, MPI_COMM_WORLD);
}

static void allgather(const call *given)
{
    int count = given->send.count;
    MPI_Allgather(given->send.data, count, MPI_FLOAT, given->recv.data, count, MPI_FLOAT,
                  MPI_COMM_WORLD);
}

static void alltoall(const call *given)
{
    int count = given->send.counts[0];
    MPI_Alltoall(given->send.data, count, MPI_FLOAT, given->recv.data, count, MPI_FLOAT,
                 MPI_COMM_WORLD);
}

static void gather(const call *given)
{
    int count = given->send.count;
    MPI_Gather(given->send.data, count, MPI_FLOAT, given->recv.data, count, MPI_FLOAT, 0,
               MPI_COMM_WORLD);
}

static void scatter(const call *given)
{
    int count = given->recv.count;
    MPI_Scatter(given->send.data, count, MPI_FLOAT, given->recv.data, count, MPI_FLOAT, 0,
                MPI_COMM_WORLD);
}

static void allgatherv(const call *given)
{
    MPI_Allgatherv(given->send.data, given->send.count, MPI_FLOAT, given->recv.data,
                   given->recv.counts, given->recv.offsets, MPI_FLOAT, MPI_COMM_WORLD);
}

static void alltoallv(const call *given)
{
    MPI_Alltoallv(given->send.data, given->send.counts, given->send.offsets, MPI_FLOAT,
                  given->recv.data, given->recv.counts, given->recv.offsets, MPI_FLOAT,
                  MPI_COMM_WORLD);
}

static void gatherv(const call *given)
{
    MPI_Gatherv(given->send.data, given->send.count, MPI_FLOAT, given->recv.data,
                given->recv.counts, given->recv.offsets, MPI_FLOAT, 0, MPI_COMM_WORLD);
}

static void scatterv(const call *given)
{
    MPI_Scatterv(given->send.data, given->send.counts, given->send.offsets, MPI_FLOAT,
                 given->recv.data, given->recv.count, MPI_FLOAT, 0, MPI_COMM_WORLD);
}

static void barrier(const call *given)
{
    (void)given;
    MPI_Barrier(MPI_COMM_WORLD);
}

static void scan(const call *given)
{
    MPI_Scan(given->send.data, given->recv.data, given->recv.count, MPI_FLOAT, MPI_SUM,
             MPI_COMM_WORLD);
}

static void exclusive_scan(const call *given)
{
    MPI_Exscan(given->send.data, given->recv.data, given->recv.count, MPI_FLOAT, MPI_SUM,
               MPI_COMM_WORLD);
}

static void routing(const call *given)
{
    MPI_Alltoall(given->send.counts, 1, MPI_INT, routed_counts, 1, MPI_INT, MPI_COMM_WORLD);
    for (int from = 0, offset = 0; from < ranks; offset += routed_counts[from++]) {
        routed_offsets[from] = offset;
        given->learned_counts[from] = routed_counts[from];
    }
    MPI_Alltoallv(given->send.data, given->send.counts, given->send.offsets, MPI_FLOAT,
                  given->recv.data, routed_counts, routed_offsets, MPI_FLOAT, MPI_COMM_WORLD);
}

static void ping_pong(const call *given)
{
    if (sends_first)
        MPI_Send(given->send.data, given->send.count, MPI_FLOAT, peer, 0, MPI_COMM_WORLD);
    MPI_Recv(given->recv.data, given->recv.count, MPI_FLOAT, peer, 0, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
    if (!sends_first)
        MPI_Send(given->send.data, given->send.count, MPI_FLOAT, peer, 0, MPI_COMM_WORLD);
}

static void exchange(const call *given)
{
    MPI_Request requests[2];
    MPI_Irecv(given->recv.data, given->recv.count, MPI_FLOAT, peer, 0, MPI_COMM_WORLD,
              &requests[0]);
    MPI_Isend(given->send.data, given->send.count, MPI_FLOAT, peer, 0, MPI_COMM_WORLD,
              &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

const timed_call contender_calls[] = {
    {"allreduce", allreduce},
    {"broadcast", broadcast},
    {"reduce", reduce},
    {"reduce-scatter", reduce_scatter},
    {"allgather", allgather},
    {"alltoall", alltoall},
    {"gather", gather},
    {"scatter", scatter},
    {"allgatherv", allgatherv},
    {"alltoallv", alltoallv},
    {"gatherv", gatherv},
    {"scatterv", scatterv},
    {"barrier", barrier},
    {"scan", scan},
    {"exclusive-scan", exclusive_scan},
    {"routing", routing},
    {"ping-pong", ping_pong},
    {"exchange", exchange},
    {0},
};
