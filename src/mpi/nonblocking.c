/* The non-blocking collectives. */
#include "request.h"

static int start(const char *call, MPI_Comm handle, const mpi_arguments *given,
                 MPI_Request *request)
{
    mpi_comm *comm;
    int error = comm_find(handle, &comm);
    return error_result(call, handle,
                        error ? error : request_start_collective(call, comm, given, request));
}

int MPI_Ibarrier(MPI_Comm comm, MPI_Request *request)
{
    mpi_arguments given = {.kind = GC_BARRIER};
    return start(__func__, comm, &given, request);
}

int MPI_Ibcast(void *buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm,
               MPI_Request *request)
{
    mpi_arguments given = {GC_BROADCAST, EQUAL(buffer, count, datatype),
                           EQUAL(buffer, count, datatype), MPI_OP_NULL, root};
    return start(__func__, comm, &given, request);
}

int MPI_Ireduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                int root, MPI_Comm comm, MPI_Request *request)
{
    mpi_arguments given = {GC_REDUCE, EQUAL(sendbuf, count, datatype),
                           EQUAL(recvbuf, count, datatype), op, root};
    return start(__func__, comm, &given, request);
}

int MPI_Iallreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                   MPI_Comm comm, MPI_Request *request)
{
    mpi_arguments given = {GC_ALLREDUCE, EQUAL(sendbuf, count, datatype),
                           EQUAL(recvbuf, count, datatype), op, 0};
    return start(__func__, comm, &given, request);
}

int MPI_Ireduce_scatter_block(const void *sendbuf, void *recvbuf, int recvcount,
                              MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Request *request)
{
    mpi_arguments given = {GC_REDUCE_SCATTER, EQUAL(sendbuf, recvcount, datatype),
                           EQUAL(recvbuf, recvcount, datatype), op, 0};
    return start(__func__, comm, &given, request);
}

int MPI_Ireduce_scatter(const void *sendbuf, void *recvbuf, const int recvcounts[],
                        MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Request *request)
{
    mpi_arguments given = {GC_REDUCE_SCATTER, LISTED(sendbuf, recvcounts, datatype),
                           LISTED(recvbuf, recvcounts, datatype), op, 0};
    return start(__func__, comm, &given, request);
}

int MPI_Iscan(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
              MPI_Comm comm, MPI_Request *request)
{
    mpi_arguments given = {GC_SCAN, EQUAL(sendbuf, count, datatype),
                           EQUAL(recvbuf, count, datatype), op, 0};
    return start(__func__, comm, &given, request);
}

int MPI_Iexscan(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                MPI_Comm comm, MPI_Request *request)
{
    mpi_arguments given = {GC_EXCLUSIVE_SCAN, EQUAL(sendbuf, count, datatype),
                           EQUAL(recvbuf, count, datatype), op, 0};
    return start(__func__, comm, &given, request);
}

int MPI_Iallgather(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                   int recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request)
{
    mpi_arguments given = {GC_ALLGATHER, EQUAL(sendbuf, sendcount, sendtype),
                           EQUAL(recvbuf, recvcount, recvtype), MPI_OP_NULL, 0};
    return start(__func__, comm, &given, request);
}

int MPI_Iallgatherv(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                    const int recvcounts[], const int displs[], MPI_Datatype recvtype,
                    MPI_Comm comm, MPI_Request *request)
{
    mpi_arguments given = {GC_ALLGATHER, EQUAL(sendbuf, sendcount, sendtype),
                           UNEQUAL(recvbuf, recvcounts, displs, recvtype), MPI_OP_NULL, 0};
    return start(__func__, comm, &given, request);
}

int MPI_Igather(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Request *request)
{
    mpi_arguments given = {GC_GATHER, EQUAL(sendbuf, sendcount, sendtype),
                           EQUAL(recvbuf, recvcount, recvtype), MPI_OP_NULL, root};
    return start(__func__, comm, &given, request);
}

int MPI_Igatherv(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                 const int recvcounts[], const int displs[], MPI_Datatype recvtype, int root,
                 MPI_Comm comm, MPI_Request *request)
{
    mpi_arguments given = {GC_GATHER, EQUAL(sendbuf, sendcount, sendtype),
                           UNEQUAL(recvbuf, recvcounts, displs, recvtype), MPI_OP_NULL, root};
    return start(__func__, comm, &given, request);
}

int MPI_Iscatter(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                 int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm,
                 MPI_Request *request)
{
    mpi_arguments given = {GC_SCATTER, EQUAL(sendbuf, sendcount, sendtype),
                           EQUAL(recvbuf, recvcount, recvtype), MPI_OP_NULL, root};
    return start(__func__, comm, &given, request);
}

int MPI_Iscatterv(const void *sendbuf, const int sendcounts[], const int displs[],
                  MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype,
                  int root, MPI_Comm comm, MPI_Request *request)
{
    mpi_arguments given = {GC_SCATTER, UNEQUAL(sendbuf, sendcounts, displs, sendtype),
                           EQUAL(recvbuf, recvcount, recvtype), MPI_OP_NULL, root};
    return start(__func__, comm, &given, request);
}

int MPI_Ialltoall(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                  int recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request)
{
    mpi_arguments given = {GC_ALLTOALL, EQUAL(sendbuf, sendcount, sendtype),
                           EQUAL(recvbuf, recvcount, recvtype), MPI_OP_NULL, 0};
    return start(__func__, comm, &given, request);
}

int MPI_Ialltoallv(const void *sendbuf, const int sendcounts[], const int sdispls[],
                   MPI_Datatype sendtype, void *recvbuf, const int recvcounts[],
                   const int rdispls[], MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request)
{
    mpi_arguments given = {GC_ALLTOALL, UNEQUAL(sendbuf, sendcounts, sdispls, sendtype),
                           UNEQUAL(recvbuf, recvcounts, rdispls, recvtype), MPI_OP_NULL, 0};
    return start(__func__, comm, &given, request);
}

int MPI_Ialltoallw(const void *sendbuf, const int sendcounts[], const int sdispls[],
                   const MPI_Datatype sendtypes[], void *recvbuf, const int recvcounts[],
                   const int rdispls[], const MPI_Datatype recvtypes[], MPI_Comm comm,
                   MPI_Request *request)
{
    mpi_arguments given = {GC_ALLTOALL, MIXED(sendbuf, sendcounts, sdispls, sendtypes),
                           MIXED(recvbuf, recvcounts, rdispls, recvtypes), MPI_OP_NULL, 0};
    return start(__func__, comm, &given, request);
}
