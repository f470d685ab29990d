/* What MPI forbids or groupcomm lacks, on 3 ranks. */
#include "expect.h"

static int data[4 * MOST_RANKS], more[4 * MOST_RANKS];

static void expect_usable(MPI_Comm comm)
{
    int total = 1;
    expect(MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS);
    expect(total == size);
}

static void a_bad_argument_spoils_nothing(void)
{
    MPI_Request request;
    MPI_Datatype raw;
    MPI_Type_contiguous(2, MPI_INT, &raw);
    if (rank == 1) {
        expect(fails(MPI_Bcast(data, 1, MPI_INT, size, WORLD), MPI_ERR_ROOT,
                     "MPI_Bcast on rank 1: root 3"));
        expect(fails(MPI_Bcast(data, -1, MPI_INT, 0, WORLD), MPI_ERR_COUNT, "-1"));
        expect(fails(MPI_Bcast(data, 1, raw, 0, WORLD), MPI_ERR_TYPE, "not committed"));
        expect(fails(MPI_Ibcast(NULL, 1, MPI_INT, 0, WORLD, &request), MPI_ERR_BUFFER, "NULL"));
        expect(fails(MPI_Allreduce(data, more, 1, MPI_FLOAT, MPI_BAND, WORLD), MPI_ERR_OP,
                     "MPI_BAND cannot reduce MPI_FLOAT"));
        expect(fails(MPI_Reduce(MPI_IN_PLACE, data, 1, MPI_INT, MPI_SUM, 0, WORLD), MPI_ERR_BUFFER,
                     "MPI_IN_PLACE"));
        expect(fails(MPI_Allgather(data, 2, MPI_INT, more, 1, MPI_INT, WORLD), MPI_ERR_TRUNCATE,
                     "sends itself 8 bytes"));
        expect(fails(MPI_Allgatherv(data, 1, MPI_INT, more, NULL, NULL, MPI_INT, WORLD),
                     MPI_ERR_ARG, "NULL"));
        expect(fails(MPI_Barrier(MPI_COMM_NULL), MPI_ERR_COMM, "no communicator"));
        expect(fails(MPI_Send(data, 1, MPI_INT, size, 0, WORLD), MPI_ERR_RANK, "3 ranks"));
        expect(fails(MPI_Send(data, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD), MPI_ERR_TAG, "-1"));
        expect(fails(MPI_Bsend(data, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER, "attached"));
        expect(fails(MPI_Test(&(MPI_Request){WORLD}, data, MPI_STATUS_IGNORE), MPI_ERR_REQUEST,
                     "no request"));
    }
    MPI_Type_free(&raw);
    expect_usable(WORLD);
}

static void different_calls_name_the_ranks(void)
{
    for (int way = 0; way < 3; way++) {
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        bool odd = rank == 2;
        int code = way == 0 ? MPI_Allreduce(data, more, odd ? 4 : 3, MPI_INT, MPI_SUM, comm)
                   : way == 1
                       ? MPI_Allreduce(data, more, 3, odd ? MPI_FLOAT : MPI_INT, MPI_SUM, comm)
                   : odd ? MPI_Barrier(comm)
                         : MPI_Allgather(data, 1, MPI_INT, more, 1, MPI_INT, comm);
        expect(fails(code, MPI_ERR_NOT_SAME, "rank 2"));
        MPI_Comm_free(&comm);
    }
    expect_usable(WORLD);
}

static int handled;

static void note_error(MPI_Comm *comm, int *code, ...)
{
    expect(*comm != WORLD);
    handled = *code;
}

static void unsupported_calls_say_their_names(void)
{
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Win window;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    int code = MPI_Win_create(data, sizeof data, 1, MPI_INFO_NULL, comm, &window);
    expect(fails(code, MPI_ERR_UNSUPPORTED_OPERATION, "MPI_Win_create") && handled == code);
    expect(fails(MPI_File_sync(MPI_FILE_NULL), MPI_ERR_UNSUPPORTED_OPERATION, "MPI_File_sync"));
    MPI_Comm_free(&comm);
}

static void a_failure_among_several_is_in_its_status(void)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(more, 1, MPI_INT, rank, 1, WORLD, &requests[0]);
    MPI_Irecv(more + 1, 1, MPI_INT, rank, 2, WORLD, &requests[1]);
    MPI_Send(data, 2, MPI_INT, rank, 1, WORLD);
    expect(fails(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS, "does not fit"));
    expect(fails(statuses[0].MPI_ERROR, MPI_ERR_TRUNCATE, "8 bytes"));
    expect(statuses[1].MPI_ERROR == MPI_ERR_PENDING);
    MPI_Send(data, 1, MPI_INT, rank, 2, WORLD);
    expect(MPI_Waitall(2, requests, statuses) == MPI_SUCCESS && statuses[1].MPI_TAG == 2);
}

/* Only a wait for it is an error, since nothing could end that. */
static void a_rank_may_finalise_early(void)
{
    MPI_Request requests[2];
    MPI_Status status;
    int flag, index;
    if (rank == 1) {
        MPI_Recv(data, 1, MPI_INT, 0, 0, WORLD, &status);
        MPI_Send(data, 1, MPI_INT, 0, 0, WORLD);
    }
    if (rank != 0)
        return;
    MPI_Irecv(more, 1, MPI_INT, 2, 0, WORLD, &requests[0]);
    MPI_Irecv(more + 1, 1, MPI_INT, 1, 0, WORLD, &requests[1]);
    expect(fails(MPI_Recv(data, 1, MPI_INT, 2, 1, WORLD, &status), MPIX_ERR_PROC_FAILED,
                 "rank 2 has called MPI_Finalize"));
    expect(MPI_Iprobe(2, 0, WORLD, &flag, &status) == MPI_SUCCESS && !flag);
    expect(MPI_Test(&requests[0], &flag, &status) == MPI_SUCCESS && !flag);
    expect(MPI_Send(data, 1, MPI_INT, 2, 0, WORLD) == MPI_SUCCESS);
    MPI_Send(data, 1, MPI_INT, 1, 0, WORLD);
    expect(MPI_Waitany(2, requests, &index, &status) == MPI_SUCCESS && index == 1);
    MPI_Cancel(&requests[0]);
    expect(MPI_Waitall(2, requests, (MPI_Status[2]){0}) == MPI_SUCCESS);
}

int main(void)
{
    start(MPI_THREAD_SERIALIZED);
    expect(size == 3);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    a_bad_argument_spoils_nothing();
    different_calls_name_the_ranks();
    unsupported_calls_say_their_names();
    a_failure_among_several_is_in_its_status();
    a_rank_may_finalise_early();
    MPI_Finalize();
    return 0;
}
