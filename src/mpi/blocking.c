/*
 * The blocking collectives. A call on predefined types that needs no second look goes straight to
 * the core, whose shorthands keep their plans. Any other call, right or wrong, takes the long way.
 */
#include "collective.h"
#include "ulfm.h"

static int run(const char *call, MPI_Comm handle, const mpi_arguments *given)
{
    mpi_comm *comm;
    mpi_collective collective;
    int error = comm_find(handle, &comm);
    if (error)
        return error_raise(call, handle, error);
    if (!(error = collective_open(&collective, comm, given)) &&
        !(error = ulfm_check_collective(comm)) &&
        !(error = ulfm_result(comm, gc_run(comm->native, &collective.native))))
        collective_unpack(&collective);
    collective_close(&collective);
    return error_result(call, handle, error);
}

#define FINISH(status) RESULT(comm, ulfm_result(self, status))

static inline mpi_comm *unspoilt(MPI_Comm handle)
{
    mpi_comm *comm = comm_lookup(handle);
    return comm && !comm->spoilt ? comm : NULL;
}

static inline bool has_rank(const mpi_comm *comm, int rank)
{
    return comm && rank >= 0 && rank < comm->size;
}

/* NULL unless the core can reduce the buffer as it is. */
static inline const gc_op *plain_op(const void *buffer, int count, const mpi_type *type, MPI_Op op)
{
    return type && count > 0 && is_address(buffer) ? op_native(op, type) : NULL;
}

/*
 * The bytes of this rank's block, or 0 unless the blocks are one run of a predefined type from the
 * buffer's start. `counts` gets those of unequal blocks.
 */
static inline size_t plain_blocks(const mpi_comm *comm, const mpi_layout *layout, size_t *counts)
{
    if (layout->form == FORM_EQUAL)
        return plain_bytes(layout->base, layout->count, layout->type);
    size_t unit = plain_bytes(layout->base, 1, layout->type);
    if (!layout->counts || !layout->displacements)
        return 0;
    for (int64_t rank = 0, end = 0; rank < comm->size; end += layout->counts[rank++]) {
        if (layout->counts[rank] < 0 || layout->displacements[rank] != end)
            return 0;
        counts[rank] = layout->counts[rank] * unit;
    }
    return counts[comm->rank];
}

/* Inlined, it knows its call's kind and forms. */
__attribute__((always_inline)) static inline int run_unequal(const char *call, MPI_Comm handle,
                                                             const mpi_arguments *given)
{
    enum {
        MOST_RANKS = 64
    };
    mpi_comm *comm = unspoilt(handle);
    if (!has_rank(comm, given->root) || comm->size > MOST_RANKS)
        return run(call, handle, given);
    size_t send_counts[MOST_RANKS], recv_counts[MOST_RANKS];
    bool sends = given->kind != GC_SCATTER || comm->rank == given->root;
    bool receives = given->kind != GC_GATHER || comm->rank == given->root;
    size_t sent = sends ? plain_blocks(comm, &given->send, send_counts) : 0;
    size_t received = receives ? plain_blocks(comm, &given->recv, recv_counts) : sent;
    if (received == 0 || (sends && sent != received))
        return run(call, handle, given);
    gc_collective plain = {.struct_size = sizeof plain,
                           .kind = given->kind,
                           .root = given->root,
                           .send = given->send.base,
                           .recv = (void *)given->recv.base,
                           .count = received,
                           .type = GC_UINT8,
                           .send_counts = sends && given->send.counts ? send_counts : NULL,
                           .recv_counts = receives && given->recv.counts ? recv_counts : NULL};
    return error_result(call, handle, ulfm_result(comm, gc_run(comm->native, &plain)));
}

int MPI_Barrier(MPI_Comm comm)
{
    mpi_comm *self = unspoilt(comm);
    if (self)
        return FINISH(gc_barrier(self->native));
    mpi_arguments given = {.kind = GC_BARRIER};
    return run(__func__, comm, &given);
}

int MPI_Bcast(void *buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm)
{
    mpi_comm *self = unspoilt(comm);
    size_t bytes = plain_bytes(buffer, count, datatype);
    if (has_rank(self, root) && bytes)
        return FINISH(gc_broadcast(self->native, buffer, bytes, GC_UINT8, root));
    mpi_arguments given = {GC_BROADCAST, EQUAL(buffer, count, datatype),
                           EQUAL(buffer, count, datatype), MPI_OP_NULL, root};
    return run(__func__, comm, &given);
}

int MPI_Reduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
               int root, MPI_Comm comm)
{
    mpi_comm *self = unspoilt(comm);
    const mpi_type *type = type_predefined(datatype);
    const gc_op *native = plain_op(sendbuf, count, type, op);
    if (has_rank(self, root) && native && (self->rank != root || is_address(recvbuf)))
        return FINISH(gc_reduce(self->native, sendbuf, recvbuf, count, type->native, native, root));
    mpi_arguments given = {GC_REDUCE, EQUAL(sendbuf, count, datatype),
                           EQUAL(recvbuf, count, datatype), op, root};
    return run(__func__, comm, &given);
}

int MPI_Allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm)
{
    mpi_comm *self = unspoilt(comm);
    const void *input = sendbuf == MPI_IN_PLACE ? recvbuf : sendbuf;
    const mpi_type *type = type_predefined(datatype);
    const gc_op *native = plain_op(input, count, type, op);
    if (self && native && is_address(recvbuf))
        return FINISH(gc_allreduce(self->native, input, recvbuf, count, type->native, native));
    mpi_arguments given = {GC_ALLREDUCE, EQUAL(sendbuf, count, datatype),
                           EQUAL(recvbuf, count, datatype), op, 0};
    return run(__func__, comm, &given);
}

int MPI_Reduce_scatter_block(const void *sendbuf, void *recvbuf, int recvcount,
                             MPI_Datatype datatype, MPI_Op op, MPI_Comm comm)
{
    mpi_comm *self = unspoilt(comm);
    const mpi_type *type = type_predefined(datatype);
    const gc_op *native = plain_op(sendbuf, recvcount, type, op);
    if (self && native && is_address(recvbuf))
        return FINISH(
            gc_reduce_scatter(self->native, sendbuf, recvbuf, recvcount, type->native, native));
    mpi_arguments given = {GC_REDUCE_SCATTER, EQUAL(sendbuf, recvcount, datatype),
                           EQUAL(recvbuf, recvcount, datatype), op, 0};
    return run(__func__, comm, &given);
}

int MPI_Reduce_scatter(const void *sendbuf, void *recvbuf, const int recvcounts[],
                       MPI_Datatype datatype, MPI_Op op, MPI_Comm comm)
{
    mpi_arguments given = {GC_REDUCE_SCATTER, LISTED(sendbuf, recvcounts, datatype),
                           LISTED(recvbuf, recvcounts, datatype), op, 0};
    return run(__func__, comm, &given);
}

static int scan(const char *call, gc_kind kind, const void *sendbuf, void *recvbuf, int count,
                MPI_Datatype datatype, MPI_Op op, MPI_Comm comm)
{
    mpi_comm *self = unspoilt(comm);
    const mpi_type *type = type_predefined(datatype);
    const gc_op *native = plain_op(sendbuf, count, type, op);
    if (self && native && is_address(recvbuf)) {
        gc_collective plain = {.struct_size = sizeof plain,
                               .kind = kind,
                               .send = sendbuf,
                               .recv = recvbuf,
                               .count = count,
                               .type = type->native,
                               .op = native};
        return error_result(call, comm, ulfm_result(self, gc_run(self->native, &plain)));
    }
    mpi_arguments given = {kind, EQUAL(sendbuf, count, datatype), EQUAL(recvbuf, count, datatype),
                           op, 0};
    return run(call, comm, &given);
}

int MPI_Scan(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
             MPI_Comm comm)
{
    return scan(__func__, GC_SCAN, sendbuf, recvbuf, count, datatype, op, comm);
}

int MPI_Exscan(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
               MPI_Comm comm)
{
    return scan(__func__, GC_EXCLUSIVE_SCAN, sendbuf, recvbuf, count, datatype, op, comm);
}

int MPI_Allgather(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                  int recvcount, MPI_Datatype recvtype, MPI_Comm comm)
{
    mpi_comm *self = unspoilt(comm);
    size_t bytes = plain_bytes(recvbuf, recvcount, recvtype);
    if (self && bytes &&
        (sendbuf == MPI_IN_PLACE || plain_bytes(sendbuf, sendcount, sendtype) == bytes))
        return FINISH(gc_allgather(self->native, sendbuf == MPI_IN_PLACE ? recvbuf : sendbuf,
                                   recvbuf, bytes, GC_UINT8));
    mpi_arguments given = {GC_ALLGATHER, EQUAL(sendbuf, sendcount, sendtype),
                           EQUAL(recvbuf, recvcount, recvtype), MPI_OP_NULL, 0};
    return run(__func__, comm, &given);
}

int MPI_Allgatherv(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                   const int recvcounts[], const int displs[], MPI_Datatype recvtype, MPI_Comm comm)
{
    mpi_arguments given = {GC_ALLGATHER, EQUAL(sendbuf, sendcount, sendtype),
                           UNEQUAL(recvbuf, recvcounts, displs, recvtype), MPI_OP_NULL, 0};
    return run_unequal(__func__, comm, &given);
}

int MPI_Gather(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
               int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm)
{
    mpi_comm *self = unspoilt(comm);
    size_t bytes = plain_bytes(sendbuf, sendcount, sendtype);
    if (has_rank(self, root) && bytes &&
        (self->rank != root || plain_bytes(recvbuf, recvcount, recvtype) == bytes))
        return FINISH(gc_gather(self->native, sendbuf, recvbuf, bytes, GC_UINT8, root));
    mpi_arguments given = {GC_GATHER, EQUAL(sendbuf, sendcount, sendtype),
                           EQUAL(recvbuf, recvcount, recvtype), MPI_OP_NULL, root};
    return run(__func__, comm, &given);
}

int MPI_Gatherv(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                const int recvcounts[], const int displs[], MPI_Datatype recvtype, int root,
                MPI_Comm comm)
{
    mpi_arguments given = {GC_GATHER, EQUAL(sendbuf, sendcount, sendtype),
                           UNEQUAL(recvbuf, recvcounts, displs, recvtype), MPI_OP_NULL, root};
    return run_unequal(__func__, comm, &given);
}

int MPI_Scatter(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm)
{
    mpi_comm *self = unspoilt(comm);
    size_t bytes = plain_bytes(recvbuf, recvcount, recvtype);
    if (has_rank(self, root) && bytes &&
        (self->rank != root || plain_bytes(sendbuf, sendcount, sendtype) == bytes))
        return FINISH(gc_scatter(self->native, sendbuf, recvbuf, bytes, GC_UINT8, root));
    mpi_arguments given = {GC_SCATTER, EQUAL(sendbuf, sendcount, sendtype),
                           EQUAL(recvbuf, recvcount, recvtype), MPI_OP_NULL, root};
    return run(__func__, comm, &given);
}

int MPI_Scatterv(const void *sendbuf, const int sendcounts[], const int displs[],
                 MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype,
                 int root, MPI_Comm comm)
{
    mpi_arguments given = {GC_SCATTER, UNEQUAL(sendbuf, sendcounts, displs, sendtype),
                           EQUAL(recvbuf, recvcount, recvtype), MPI_OP_NULL, root};
    return run_unequal(__func__, comm, &given);
}

int MPI_Alltoall(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                 int recvcount, MPI_Datatype recvtype, MPI_Comm comm)
{
    mpi_comm *self = unspoilt(comm);
    size_t bytes = plain_bytes(recvbuf, recvcount, recvtype);
    if (self && bytes && plain_bytes(sendbuf, sendcount, sendtype) == bytes)
        return FINISH(gc_alltoall(self->native, sendbuf, recvbuf, bytes, GC_UINT8));
    mpi_arguments given = {GC_ALLTOALL, EQUAL(sendbuf, sendcount, sendtype),
                           EQUAL(recvbuf, recvcount, recvtype), MPI_OP_NULL, 0};
    return run(__func__, comm, &given);
}

int MPI_Alltoallv(const void *sendbuf, const int sendcounts[], const int sdispls[],
                  MPI_Datatype sendtype, void *recvbuf, const int recvcounts[], const int rdispls[],
                  MPI_Datatype recvtype, MPI_Comm comm)
{
    mpi_arguments given = {GC_ALLTOALL, UNEQUAL(sendbuf, sendcounts, sdispls, sendtype),
                           UNEQUAL(recvbuf, recvcounts, rdispls, recvtype), MPI_OP_NULL, 0};
    return run_unequal(__func__, comm, &given);
}

int MPI_Alltoallw(const void *sendbuf, const int sendcounts[], const int sdispls[],
                  const MPI_Datatype sendtypes[], void *recvbuf, const int recvcounts[],
                  const int rdispls[], const MPI_Datatype recvtypes[], MPI_Comm comm)
{
    mpi_arguments given = {GC_ALLTOALL, MIXED(sendbuf, sendcounts, sdispls, sendtypes),
                           MIXED(recvbuf, recvcounts, rdispls, recvtypes), MPI_OP_NULL, 0};
    return run(__func__, comm, &given);
}
