/* Messages round a ring of at least two ranks. */
#include "expect.h"

#include <pthread.h>
#include <unistd.h>

enum {
    LONG_COUNT = 300000,
    THREADS = 3,
    ROUNDS = 100
};

static int next, previous;
static int sent[LONG_COUNT], got[2 * LONG_COUNT];

typedef int send_fn(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int start_fn(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static void expect_message(const MPI_Status *status, int tag, int count, int step)
{
    expect(status->MPI_SOURCE == previous && status->MPI_TAG == tag);
    expect(count_of(status, MPI_INT) == count);
    for (int i = 0; i < count; i++) {
        expect(got[i * step] == i + previous);
        got[i * step] = -1;
    }
}

/* The barriers are for the ready mode, whose receive must have been posted. */
static void every_mode(int count)
{
    send_fn *const sends[] = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    start_fn *const starts[] = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend};
    start_fn *const inits[] = {MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init};
    MPI_Datatype spaced = spaced_int();
    MPI_Request pair[2];
    MPI_Status statuses[2];
    for (int mode = 0; mode < 4; mode++) {
        MPI_Irecv(got, LONG_COUNT, spaced, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &pair[0]);
        MPI_Barrier(WORLD);
        sends[mode](sent, count, MPI_INT, next, mode, WORLD);
        MPI_Wait(&pair[0], statuses);
        expect_message(statuses, mode, count, 2);

        MPI_Irecv(got, count, MPI_INT, previous, mode, WORLD, &pair[0]);
        MPI_Barrier(WORLD);
        starts[mode](sent, count, MPI_INT, next, mode, WORLD, &pair[1]);
        MPI_Waitall(2, pair, statuses);
        expect_message(statuses, mode, count, 1);
        expect(pair[0] == MPI_REQUEST_NULL && pair[1] == MPI_REQUEST_NULL);

        MPI_Recv_init(got, count, MPI_INT, previous, mode, WORLD, &pair[0]);
        inits[mode](sent, count, MPI_INT, next, mode, WORLD, &pair[1]);
        for (int turn = 0; turn < 2; turn++) {
            MPI_Start(&pair[0]);
            MPI_Barrier(WORLD);
            MPI_Startall(1, &pair[1]);
            for (int ended = 0; !ended;)
                MPI_Testall(2, pair, &ended, statuses);
            expect_message(statuses, mode, count, 1);
        }
        MPI_Request_free(&pair[0]);
        MPI_Request_free(&pair[1]);
    }
    MPI_Type_free(&spaced);
}

static void a_synchronous_send_awaits_its_receive(void)
{
    MPI_Request request;
    MPI_Status status;
    int ended;
    MPI_Issend(sent, 2, MPI_INT, next, 7, WORLD, &request);
    MPI_Probe(previous, MPI_ANY_TAG, WORLD, &status);
    expect(status.MPI_TAG == 7 && count_of(&status, MPI_INT) == 2);
    MPI_Barrier(WORLD);
    MPI_Request_get_status(request, &ended, MPI_STATUS_IGNORE);
    expect(!ended);
    MPI_Barrier(WORLD);
    MPI_Recv(got, 9, MPI_INT, previous, 7, WORLD, &status);
    expect_message(&status, 7, 2, 1);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void a_matched_message_is_nobody_elses(void)
{
    MPI_Request sends[2], receive;
    MPI_Message first, second;
    MPI_Status status;
    MPI_Isend(sent, LONG_COUNT, MPI_INT, next, 1, WORLD, &sends[0]);
    MPI_Isend(sent, 1, MPI_INT, next, 1, WORLD, &sends[1]);
    MPI_Mprobe(MPI_ANY_SOURCE, 1, WORLD, &first, &status);
    expect(count_of(&status, MPI_INT) == LONG_COUNT);
    int found = 0;
    while (!found)
        MPI_Improbe(previous, 1, WORLD, &found, &second, &status);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, &status);
    expect(!found);
    MPI_Mrecv(got, 5, MPI_INT, &second, &status);
    expect_message(&status, 1, 1, 1);
    MPI_Imrecv(got, LONG_COUNT, MPI_INT, &first, &receive);
    MPI_Wait(&receive, &status);
    expect_message(&status, 1, LONG_COUNT, 1);
    expect(first == MPI_MESSAGE_NULL && second == MPI_MESSAGE_NULL);
    MPI_Waitall(2, sends, MPI_STATUSES_IGNORE);
}

static void waits_for_any_and_some(void)
{
    enum {
        MANY = 40
    };
    MPI_Request requests[MANY];
    MPI_Status statuses[MANY];
    int index, flag, count, indices[MANY];
    for (int tag = 0; tag < MANY; tag++)
        MPI_Irecv(&got[tag], 1, MPI_INT, previous, tag, WORLD, &requests[tag]);
    MPI_Testany(MANY, requests, &index, &flag, statuses);
    MPI_Testsome(MANY, requests, &count, indices, statuses);
    expect(!flag && index == MPI_UNDEFINED && count == 0);
    MPI_Barrier(WORLD);
    MPI_Send(&sent[MANY - 1], 1, MPI_INT, next, MANY - 1, WORLD);
    MPI_Waitany(MANY, requests, &index, statuses);
    expect(index == MANY - 1 && statuses[0].MPI_TAG == index && got[index] == index + previous);

    MPI_Cancel(&requests[0]);
    MPI_Wait(&requests[0], statuses);
    MPI_Test_cancelled(statuses, &flag);
    expect(flag);
    MPI_Barrier(WORLD);
    for (int tag = 1; tag < MANY - 1; tag++) {
        MPI_Request freed;
        MPI_Issend(&sent[tag], 1, MPI_INT, next, tag, WORLD, &freed);
        MPI_Request_free(&freed);
    }
    for (int left = MANY - 2; left > 0; left -= count) {
        MPI_Waitsome(MANY, requests, &count, indices, statuses);
        expect(count > 0);
        for (int i = 0; i < count; i++)
            expect(statuses[i].MPI_TAG == indices[i] && got[indices[i]] == indices[i] + previous);
    }
    MPI_Waitsome(MANY, requests, &count, indices, statuses);
    MPI_Waitany(MANY, requests, &index, statuses);
    expect(count == MPI_UNDEFINED && index == MPI_UNDEFINED);
}

static void exchanges(void)
{
    MPI_Status status;
    memcpy(got, sent, sizeof sent);
    MPI_Sendrecv_replace(got, LONG_COUNT, MPI_INT, next, 3, previous, 3, WORLD, &status);
    expect_message(&status, 3, LONG_COUNT, 1);
    MPI_Sendrecv(sent, 1, MPI_INT, MPI_PROC_NULL, 0, got, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD,
                 &status);
    expect(status.MPI_SOURCE == MPI_PROC_NULL && count_of(&status, MPI_INT) == 0 && got[0] == -1);
    MPI_Sendrecv(sent, 1, MPI_INT, 0, 0, got, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_SELF,
                 &status);
    expect(status.MPI_SOURCE == 0 && got[0] == rank);
}

static void a_truncated_message_is_consumed(void)
{
    MPI_Request send;
    MPI_Status status;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int count = 2; count <= LONG_COUNT; count += LONG_COUNT - 2) {
        MPI_Issend(sent, count, MPI_INT, next, 4, WORLD, &send);
        expect(class_of(MPI_Recv(got, 1, MPI_INT, previous, 4, WORLD, &status)) ==
               MPI_ERR_TRUNCATE);
        expect(MPI_Wait(&send, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Sendrecv(sent, 1, MPI_INT, next, 4, got, 1, MPI_INT, previous, 4, WORLD, &status);
    expect_message(&status, 4, 1, 1);
}

/* The threads compete for messages, whose lengths differ, and each reduces on its own. */
static void *compete(void *comm)
{
    intptr_t total = 0;
    for (int round = 0; round < ROUNDS; round++) {
        int data[ROUNDS], one = 1;
        MPI_Request send;
        MPI_Message message;
        MPI_Status status;
        MPI_Isend(sent, round, MPI_INT, next, 5, WORLD, &send);
        MPI_Mprobe(MPI_ANY_SOURCE, 5, WORLD, &message, &status);
        total += count_of(&status, MPI_INT);
        MPI_Mrecv(data, count_of(&status, MPI_INT), MPI_INT, &message, &status);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        if (round % 20 == 0)
            MPI_Allreduce(MPI_IN_PLACE, &one, 1, MPI_INT, MPI_SUM, *(MPI_Comm *)comm);
        expect(one == (round % 20 ? 1 : size));
    }
    return (void *)total;
}

/* By then its sender has usually finalised. */
static void *cancel(void *request)
{
    usleep(rank == 0 ? 50000 : 0);
    MPI_Cancel(request);
    return NULL;
}

static void threads_call_at_once(void)
{
    pthread_t threads[THREADS];
    MPI_Comm comms[THREADS];
    intptr_t total = 0;
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_dup(WORLD, &comms[i]);
        expect(pthread_create(&threads[i], NULL, compete, &comms[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++) {
        void *part;
        pthread_join(threads[i], &part);
        total += (intptr_t)part;
        MPI_Comm_free(&comms[i]);
    }
    expect(total == THREADS * ROUNDS * (ROUNDS - 1) / 2);

    MPI_Request request;
    MPI_Status status;
    int cancelled;
    MPI_Irecv(got, 1, MPI_INT, previous, 6, WORLD, &request);
    MPI_Request copy = request;
    expect(pthread_create(threads, NULL, cancel, &copy) == 0);
    MPI_Wait(&request, &status);
    pthread_join(threads[0], NULL);
    MPI_Test_cancelled(&status, &cancelled);
    expect(cancelled);
}

int main(void)
{
    start(MPI_THREAD_MULTIPLE);
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (int i = 0; i < LONG_COUNT; i++)
        sent[i] = i + rank;
    static char room[4 * (sizeof sent + MPI_BSEND_OVERHEAD)];
    MPI_Buffer_attach(room, sizeof room);
    for (const int *count = (int[]){0, 5, LONG_COUNT, -1}; *count >= 0; count++)
        every_mode(*count);
    void *detached;
    MPI_Buffer_detach(&detached, &(int){0});
    expect(detached == room);

    void (*const tests[])(void) = {a_synchronous_send_awaits_its_receive,
                                   a_matched_message_is_nobody_elses,
                                   waits_for_any_and_some,
                                   exchanges,
                                   a_truncated_message_is_consumed,
                                   threads_call_at_once};
    for (int i = 0; i < LENGTH(tests); i++) {
        MPI_Barrier(WORLD);
        tests[i]();
    }
    return MPI_Finalize();
}
