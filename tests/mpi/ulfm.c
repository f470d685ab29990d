/* Revoking, agreeing and shrinking, on 4 ranks of which the last two are killed in turn. */
#include "expect.h"

#include <signal.h>
#include <unistd.h>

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

/* By then, `call` is usually waiting for rank 0. */
static void revoke_during(int (*call)(MPI_Comm))
{
    MPI_Comm comm, revived;
    MPI_Comm_dup(WORLD, &comm);
    if (rank == 0) {
        usleep(300000);
        MPIX_Comm_revoke(comm);
    } else {
        expect(fails(call(comm), MPIX_ERR_REVOKED, "revoked"));
    }
    expect(MPIX_Comm_shrink(comm, &revived) == MPI_SUCCESS);
    MPI_Comm_free(&comm);
    MPI_Comm_free(&revived);
}

static int flood_with_short_messages(MPI_Comm comm)
{
    static char bytes[60000];
    int code = rank == 1 ? MPI_SUCCESS : MPI_Barrier(comm);
    while (code == MPI_SUCCESS)
        code = MPI_Send(bytes, sizeof bytes, MPI_BYTE, 0, 0, comm);
    return code;
}

static int start_a_duplicate(MPI_Comm comm)
{
    MPI_Comm made;
    MPI_Request request;
    int code = MPI_Comm_idup(comm, &made, &request);
    return code ? code : MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static int create_from_group(MPI_Comm comm)
{
    MPI_Comm made;
    MPI_Group everyone;
    MPI_Comm_group(comm, &everyone);
    return MPI_Comm_create_group(comm, everyone, 0, &made);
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

/* Rank 0 has a route to rank 1 alone, so it dies before it has told rank 2. */
static int a_revocation_outlives_its_caller(void)
{
    MPI_Comm two;
    int data = 0;
    if (rank < 2)
        MPI_Sendrecv_replace(&data, 1, MPI_INT, 1 - rank, 0, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    lose(WORLD, 3);
    if (rank == 0) {
        expect(fails(MPI_Barrier(WORLD), MPIX_ERR_PROC_FAILED, "rank 3"));
        MPIX_Comm_revoke(WORLD);
        raise(SIGKILL);
    }
    expect(fails(MPI_Recv(&data, 1, MPI_INT, 3 - rank, 0, WORLD, MPI_STATUS_IGNORE),
                 MPIX_ERR_REVOKED, "revoked"));
    expect(MPIX_Comm_shrink(WORLD, &two) == MPI_SUCCESS && count_ranks(two) == 2);
    puts("survived");
    return MPI_Finalize();
}

int main(int argc, char **argv)
{
    start(MPI_THREAD_SINGLE);
    expect(size == 4);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (argc > 1 && strcmp(argv[1], "revoker") == 0)
        return a_revocation_outlives_its_caller();
    a_revocation_ends_every_wait();
    revoke_during(flood_with_short_messages);
    revoke_during(start_a_duplicate);
    revoke_during(create_from_group);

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
