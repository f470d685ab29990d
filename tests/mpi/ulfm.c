/* Revoking, agreeing and shrinking, on 4 ranks of which the last two are killed in turn. */
#include "expect.h"

#include <signal.h>

static int count_ranks(MPI_Comm comm)
{
    int total = 1;
    expect(MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS);
    return total;
}

static void a_revocation_ends_every_wait(void)
{
    enum {
        TOO_LONG_TO_HOLD = 65 << 20
    };
    MPI_Comm comm, revived;
    int data = 0, flag = 0x70 | 1 << rank;
    MPI_Comm_dup(WORLD, &comm);
    expect(MPIX_Comm_agree(comm, &flag) == MPI_SUCCESS && flag == 0x70 && count_ranks(comm) == 4);
    MPI_Barrier(WORLD);
    char *bytes = calloc(1, rank == 3 ? TOO_LONG_TO_HOLD : 1);
    if (rank == 0)
        expect(MPIX_Comm_revoke(comm) == MPI_SUCCESS);
    int code = rank == 1   ? MPI_Recv(&data, 1, MPI_INT, 2, 0, comm, MPI_STATUS_IGNORE)
               : rank == 3 ? MPI_Send(bytes, TOO_LONG_TO_HOLD, MPI_BYTE, 2, 0, comm)
                           : MPI_Barrier(comm);
    free(bytes);
    expect(fails(code, MPIX_ERR_REVOKED, "revoked"));
    expect(MPIX_Comm_shrink(comm, &revived) == MPI_SUCCESS && count_ranks(revived) == 4);
    expect(fails(MPI_Barrier(comm), MPIX_ERR_REVOKED, "revoked"));
    MPI_Comm_free(&comm);
    MPI_Comm_free(&revived);
}

/* The driver has then seen every survivor through its earlier calls. */
static void lose(MPI_Comm comm, int victim)
{
    expect(MPIX_Comm_agree(comm, &(int){1}) == MPI_SUCCESS || rank != victim);
    if (rank == victim)
        raise(SIGKILL);
}

static void survivors_still_exchange_messages(void)
{
    int data = 0, acknowledged, lost, flag = 1;
    MPI_Request request;
    expect(fails(MPI_Recv(&data, 1, MPI_INT, 3, 0, WORLD, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED,
                 "3"));
    expect(fails(MPI_Barrier(WORLD), MPIX_ERR_PROC_FAILED, "rank 3"));
    MPI_Irecv(&data, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request);
    expect(fails(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING, "rank 3"));
    expect(fails(MPIX_Comm_agree(WORLD, &flag), MPIX_ERR_PROC_FAILED, "rank 3") && flag == 1);

    MPI_Group failed, everyone;
    MPIX_Comm_get_failed(WORLD, &failed);
    MPI_Comm_group(WORLD, &everyone);
    MPI_Group_translate_ranks(failed, 1, (int[]){0}, everyone, &lost);
    MPIX_Comm_ack_failed(WORLD, size, &acknowledged);
    expect(lost == 3 && acknowledged == 1 && MPIX_Comm_agree(WORLD, &flag) == MPI_SUCCESS);
    expect(MPI_Send(&rank, 1, MPI_INT, (rank + 1) % 3, 0, WORLD) == MPI_SUCCESS);
    expect(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS && data == (rank + 2) % 3);
}

int main(void)
{
    start(MPI_THREAD_SINGLE);
    expect(size == 4);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    a_revocation_ends_every_wait();

    MPI_Comm three, two;
    lose(WORLD, 3);
    survivors_still_exchange_messages();
    expect(MPIX_Comm_shrink(WORLD, &three) == MPI_SUCCESS && count_ranks(three) == 3);
    expect(fails(MPI_Barrier(WORLD), MPIX_ERR_PROC_FAILED, "rank 3"));

    /* Rank 1 waits for a survivor, and only the revocation can tell it. */
    lose(three, 2);
    int code = MPI_Probe(rank == 0 ? 2 : 0, 0, three, MPI_STATUS_IGNORE);
    expect(fails(code, rank == 0 ? MPIX_ERR_PROC_FAILED : MPIX_ERR_REVOKED, "2"));
    MPIX_Comm_revoke(three);
    expect(MPIX_Comm_shrink(three, &two) == MPI_SUCCESS && count_ranks(two) == 2);
    MPI_Comm_free(&three);
    MPI_Comm_free(&two);
    puts("survived");
    return MPI_Finalize();
}
