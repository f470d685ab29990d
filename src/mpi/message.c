/* Sends and receives, in all their forms. */
#include "job.h"
#include "request.h"
#include "ulfm.h"

enum {
    LONGEST_SHORT = 64 << 10
};

/* The program's buffer for buffered sends. It only bounds a message, whose copy is on the heap. */
static struct {
    void *address;
    atomic_int size;
} attached;

typedef struct mpi_message {
    const char *call;
    mpi_mode mode;
    const void *buf;
    int count;
    MPI_Datatype datatype;
    int peer, tag;
    MPI_Comm comm;
} mpi_message;

/* The request starts zeroed, and holds nothing if this fails. */
static inline int describe(const mpi_message *given, mpi_request *request)
{
    mpi_comm *comm;
    mpi_buffer buffer;
    TRY(comm_find(given->comm, &comm));
    TRY(comm_check_envelope(comm, given->peer, given->tag, given->mode == MODE_RECEIVE));
    TRY(buffer_describe(given->buf, given->count, given->datatype, &buffer));
    object_hold(&comm->object);
    object_hold(&buffer.type->object);
    request->call = given->call;
    request->comm = comm;
    request->mode = given->mode;
    request->copies = given->mode == MODE_BUFFERED;
    request->peer = given->peer;
    request->tag = given->tag;
    request->buffer = buffer;
    return MPI_SUCCESS;
}

static int start(mpi_request *request)
{
    if (request->mode == MODE_BUFFERED && request->peer != MPI_PROC_NULL &&
        request->buffer.bytes > (size_t)attached.size)
        return FAIL(MPI_ERR_BUFFER, "a message of %zu bytes exceeds the attached buffer of %d",
                    request->buffer.bytes, attached.size);
    return request_start(request);
}

static int run(mpi_message given, MPI_Status *status)
{
    mpi_request request = {0};
    int error = describe(&given, &request);
    if (error)
        return error_raise(given.call, given.comm, error);
    error = start(&request);
    if (!error) {
        request_wait(&request);
        error = request_report(&request, status);
    }
    request_release(&request);
    return error_result(given.call, given.comm, error);
}

static int make_request(const mpi_message *given, bool persistent, MPI_Request *handle)
{
    mpi_request *request;
    TRY(request_new(given->call, handle, &request));
    request->persistent = persistent;
    int error = describe(given, request);
    if (!error && !persistent)
        error = start(request);
    if (error) {
        request_release(request);
        *handle = MPI_REQUEST_NULL;
    }
    return error;
}

static int post(mpi_message given, MPI_Request *request)
{
    return error_result(given.call, given.comm, make_request(&given, false, request));
}

static int prepare(mpi_message given, MPI_Request *request)
{
    return error_result(given.call, given.comm, make_request(&given, true, request));
}

/* From the parameters that all these calls have. */
#define MESSAGE(mode, peer) ((mpi_message){__func__, mode, buf, count, datatype, peer, tag, comm})

/*
 * A short run of a predefined type, for a named rank of a healthy communicator, needs no request.
 * Returns NULL for any other message.
 */
static inline mpi_comm *find_for_short(MPI_Comm handle, size_t bytes, int peer, int tag)
{
    mpi_comm *comm = comm_lookup(handle);
    return comm && bytes > 0 && bytes <= LONGEST_SHORT && peer >= 0 && peer < comm->size &&
                   tag >= 0 && ulfm_is_healthy(comm)
               ? comm
               : NULL;
}

int MPI_Send(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm)
{
    size_t bytes = plain_bytes(buf, count, datatype);
    mpi_comm *self = find_for_short(comm, bytes, dest, tag);
    if (!self)
        return run(MESSAGE(MODE_STANDARD, dest), MPI_STATUS_IGNORE);
    gc_collective send = job_message(GC_SEND, comm_task(self, dest), tag, (void *)buf, bytes);
    send.timeout = WAIT_SLICE;
    gc_status status = gc_run(self->native, &send);
    if (status == GC_ERR_TIMEOUT) /* It was withdrawn. The long way looks out for a revocation. */
        return run(MESSAGE(MODE_STANDARD, dest), MPI_STATUS_IGNORE);
    if (status == GC_OK || ulfm_has_left(self, dest, status))
        return MPI_SUCCESS;
    return RESULT(comm, ulfm_failure(self, status));
}

int MPI_Isend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
              MPI_Request *request)
{
    return post(MESSAGE(MODE_STANDARD, dest), request);
}

int MPI_Send_init(const void *buf, int count, MPI_Datatype datatype, int dest, int tag,
                  MPI_Comm comm, MPI_Request *request)
{
    return prepare(MESSAGE(MODE_STANDARD, dest), request);
}

int MPI_Rsend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm)
{
    return run(MESSAGE(MODE_STANDARD, dest), MPI_STATUS_IGNORE);
}

int MPI_Irsend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
               MPI_Request *request)
{
    return post(MESSAGE(MODE_STANDARD, dest), request);
}

int MPI_Rsend_init(const void *buf, int count, MPI_Datatype datatype, int dest, int tag,
                   MPI_Comm comm, MPI_Request *request)
{
    return prepare(MESSAGE(MODE_STANDARD, dest), request);
}

int MPI_Ssend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm)
{
    return run(MESSAGE(MODE_SYNCHRONOUS, dest), MPI_STATUS_IGNORE);
}

int MPI_Issend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
               MPI_Request *request)
{
    return post(MESSAGE(MODE_SYNCHRONOUS, dest), request);
}

int MPI_Ssend_init(const void *buf, int count, MPI_Datatype datatype, int dest, int tag,
                   MPI_Comm comm, MPI_Request *request)
{
    return prepare(MESSAGE(MODE_SYNCHRONOUS, dest), request);
}

int MPI_Bsend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm)
{
    return run(MESSAGE(MODE_BUFFERED, dest), MPI_STATUS_IGNORE);
}

int MPI_Ibsend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
               MPI_Request *request)
{
    return post(MESSAGE(MODE_BUFFERED, dest), request);
}

int MPI_Bsend_init(const void *buf, int count, MPI_Datatype datatype, int dest, int tag,
                   MPI_Comm comm, MPI_Request *request)
{
    return prepare(MESSAGE(MODE_BUFFERED, dest), request);
}

/* What a short try leaves, the long way finds again: a late message, a long one, or a failure. */
int MPI_Recv(void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
             MPI_Status *status)
{
    size_t bytes = plain_bytes(buf, count, datatype);
    mpi_comm *self = find_for_short(comm, bytes, source, tag);
    if (self) {
        gc_envelope envelope = {.struct_size = sizeof envelope};
        gc_collective receive = job_message(GC_RECEIVE, comm_task(self, source), tag, buf, bytes);
        receive.envelope = &envelope;
        receive.timeout = WAIT_SLICE;
        if (gc_run(self->native, &receive) == GC_OK) {
            status_give(status, source, tag, envelope.bytes);
            return MPI_SUCCESS;
        }
    }
    return run(MESSAGE(MODE_RECEIVE, source), status);
}

int MPI_Irecv(void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
              MPI_Request *request)
{
    return post(MESSAGE(MODE_RECEIVE, source), request);
}

int MPI_Recv_init(void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
                  MPI_Request *request)
{
    return prepare(MESSAGE(MODE_RECEIVE, source), request);
}

static int restart(const char *call, const MPI_Request *handle)
{
    mpi_request *request;
    int error = GIVEN(handle);
    if (error || (error = request_find(*handle, &request)))
        return error_raise(call, NO_COMM, error);
    if (!request->persistent || request->state != STATE_INACTIVE)
        return error_raise(call, NO_COMM,
                           FAIL(MPI_ERR_REQUEST, "the request of %s is active", request->call));
    return error_result(call, request->comm->object.handle, start(request));
}

int MPI_Start(MPI_Request *request)
{
    return restart(__func__, request);
}

int MPI_Startall(int count, MPI_Request requests[])
{
    for (int i = 0; i < count; i++)
        TRY(restart(__func__, requests ? &requests[i] : NULL));
    return RESULT(NO_COMM, count >= 0 ? MPI_SUCCESS : FAIL(MPI_ERR_COUNT, "a count is %d", count));
}

/* A send from the receive's own buffer must have made its copy before anything arrives. */
static int run_both(mpi_request *send, mpi_request *receive, MPI_Status *status)
{
    mpi_request *first = send->copies ? send : receive, *second = send->copies ? receive : send;
    TRY(start(first));
    int error = start(second);
    if (error) {
        request_give_up(first, error);
        return error;
    }
    request_wait(send);
    if (send->error && receive->state != STATE_ENDED)
        request_give_up(receive, send->error);
    request_wait(receive);
    error = request_report(receive, status);
    return send->error ? send->error : error;
}

static int exchange(mpi_message out, mpi_message in, bool replaces, MPI_Status *status)
{
    mpi_request send = {0}, receive = {0};
    TRY(describe(&out, &send));
    send.copies = replaces;
    int error = describe(&in, &receive);
    if (!error) {
        error = run_both(&send, &receive, status);
        request_release(&receive);
    }
    request_release(&send);
    return error;
}

int MPI_Sendrecv(const void *sendbuf, int sendcount, MPI_Datatype sendtype, int dest, int sendtag,
                 void *recvbuf, int recvcount, MPI_Datatype recvtype, int source, int recvtag,
                 MPI_Comm comm, MPI_Status *status)
{
    mpi_message out = {__func__, MODE_STANDARD, sendbuf, sendcount, sendtype, dest, sendtag, comm};
    mpi_message in = {__func__, MODE_RECEIVE, recvbuf, recvcount, recvtype, source, recvtag, comm};
    return RESULT(comm, exchange(out, in, false, status));
}

int MPI_Sendrecv_replace(void *buf, int count, MPI_Datatype datatype, int dest, int sendtag,
                         int source, int recvtag, MPI_Comm comm, MPI_Status *status)
{
    mpi_message out = {__func__, MODE_STANDARD, buf, count, datatype, dest, sendtag, comm};
    mpi_message in = {__func__, MODE_RECEIVE, buf, count, datatype, source, recvtag, comm};
    return RESULT(comm, exchange(out, in, true, status));
}

int MPI_Buffer_attach(void *buffer, int size)
{
    if (size < 0 || attached.address)
        return RESULT(NO_COMM,
                      FAIL(MPI_ERR_BUFFER, "%s",
                           size < 0 ? "the size is negative" : "a buffer is attached already"));
    attached.address = buffer;
    attached.size = size;
    return MPI_SUCCESS;
}

int MPI_Buffer_detach(void *buffer_addr, int *size)
{
    CHECK(NO_COMM, GIVEN(buffer_addr));
    CHECK(NO_COMM, GIVEN(size));
    *(void **)buffer_addr = attached.address;
    *size = atomic_exchange(&attached.size, 0);
    attached.address = NULL;
    return MPI_SUCCESS;
}
