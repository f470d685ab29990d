/* Probes. A matched probe receives its message at once, so that no other receive can. */
#include "job.h"
#include "request.h"
#include "ulfm.h"

#include <sched.h>
#include <stdlib.h>

typedef struct mpi_matched {
    mpi_object object;
    MPI_Comm comm;
    int source, tag;
    size_t bytes;
    char *data;
} mpi_matched;

typedef struct search {
    int source, tag;
    bool waits, takes;
    bool found;
    gc_envelope envelope;
    char *data; /* What it took. */
} search;

/*
 * Another thread may have had the message since the probe, and its sender may be gone. The search
 * then goes on. The tag is the one sought, so that no later message overtakes one that matches.
 */
static gc_status take(const mpi_comm *comm, search *self)
{
    gc_envelope *envelope = &self->envelope;
    self->data = malloc(envelope->bytes + 1);
    if (!self->data)
        return gc_set_error(GC_ERR_NOMEM, "out of memory");
    gc_collective receive =
        job_message(GC_RECEIVE, envelope->source, self->tag, self->data, envelope->bytes);
    receive.envelope = envelope;
    /* A stall for this long ends the try, and a slow link moves a long message in large pieces. */
    receive.timeout = envelope->bytes < 1000000 ? 1e-3 + 1e-6 * (double)envelope->bytes : 1;
    gc_status status = gc_run(comm->native, &receive);
    self->found = status == GC_OK;
    if (!self->found) {
        free(self->data);
        self->data = NULL;
    }
    return status == GC_ERR_TIMEOUT || status == GC_ERR_TRUNCATED || status == GC_ERR_MEMBERSHIP
               ? GC_OK
               : status;
}

static int look(mpi_comm *comm, search *self)
{
    TRY(ulfm_check_message(comm));
    self->envelope.struct_size = sizeof self->envelope;
    gc_status status = gc_probe(comm->native, comm_task(comm, self->source), self->tag,
                                self->waits ? WAIT_SLICE : 0, &self->found, &self->envelope);
    if (status == GC_OK && self->found && self->takes)
        status = take(comm, self);
    if (ulfm_has_left(comm, self->source, status))
        return self->waits ? ulfm_refuse_leaver(self->source) : MPI_SUCCESS;
    return ulfm_result(comm, status);
}

/* It leaves the message's own source and tag in `self`. */
static int probe(MPI_Comm handle, search *self, int *flag, MPI_Status *status)
{
    mpi_comm *comm;
    TRY(comm_find(handle, &comm));
    TRY(comm_check_envelope(comm, self->source, self->tag, true));
    TRY(GIVEN(flag));
    *flag = self->source == MPI_PROC_NULL;
    if (*flag) {
        status_give(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
        return MPI_SUCCESS;
    }
    for (double waited = 0;;) {
        TRY(look(comm, self));
        if (self->found)
            break;
        waited += self->waits ? WAIT_SLICE : 0;
        TRY(ulfm_final(ulfm_check_wait(comm, self->source, self->tag, waited)));
        if (!self->waits) {
            sched_yield(); /* The sender may share this core. */
            return MPI_SUCCESS;
        }
    }
    *flag = 1;
    self->source = group_rank_of(comm->group, self->envelope.source);
    self->tag = (int)self->envelope.tag;
    status_give(status, self->source, self->tag, self->envelope.bytes);
    return MPI_SUCCESS;
}

int MPI_Probe(int source, int tag, MPI_Comm comm, MPI_Status *status)
{
    search self = {.source = source, .tag = tag, .waits = true};
    return RESULT(comm, probe(comm, &self, &(int){0}, status));
}

int MPI_Iprobe(int source, int tag, MPI_Comm comm, int *flag, MPI_Status *status)
{
    search self = {.source = source, .tag = tag};
    return RESULT(comm, probe(comm, &self, flag, status));
}

/* The handle comes first, so that no message is lost for want of one. */
static int match(MPI_Comm comm, search *self, int *flag, MPI_Message *message, MPI_Status *status)
{
    TRY(GIVEN(message));
    mpi_matched *matched = handle_new(KIND_MESSAGE, sizeof *matched);
    if (!matched)
        return FAIL_MEMORY();
    int error = probe(comm, self, flag, status);
    if (!self->data) {
        handle_free(KIND_MESSAGE, &matched->object);
        *message = !error && *flag ? MPI_MESSAGE_NO_PROC : MPI_MESSAGE_NULL;
        return error;
    }
    matched->comm = comm;
    matched->source = self->source;
    matched->tag = self->tag;
    matched->bytes = self->envelope.bytes;
    matched->data = self->data;
    *message = matched->object.handle;
    return MPI_SUCCESS;
}

int MPI_Mprobe(int source, int tag, MPI_Comm comm, MPI_Message *message, MPI_Status *status)
{
    search self = {.source = source, .tag = tag, .waits = true, .takes = true};
    return RESULT(comm, match(comm, &self, &(int){0}, message, status));
}

int MPI_Improbe(int source, int tag, MPI_Comm comm, int *flag, MPI_Message *message,
                MPI_Status *status)
{
    search self = {.source = source, .tag = tag, .takes = true};
    return RESULT(comm, match(comm, &self, flag, message, status));
}

/* `matched` is NULL for MPI_MESSAGE_NO_PROC. */
static int find_matched(const MPI_Message *message, mpi_matched **matched)
{
    TRY(GIVEN(message));
    *matched = handle_find(KIND_MESSAGE, sizeof **matched, *message);
    return *matched || *message == MPI_MESSAGE_NO_PROC
               ? MPI_SUCCESS
               : FAIL(MPI_ERR_REQUEST, "%#x is no matched message", *message);
}

/* The message is gone even if it does not fit. */
static int deliver(mpi_matched *matched, const mpi_buffer *buffer, MPI_Status *status)
{
    if (!matched) {
        status_give(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
        return MPI_SUCCESS;
    }
    int error = MPI_SUCCESS;
    if (matched->bytes <= buffer->bytes)
        buffer_unpack(buffer, matched->data, matched->bytes);
    else
        error = FAIL(MPI_ERR_TRUNCATE, "a message of %zu bytes from rank %d does not fit in %zu",
                     matched->bytes, matched->source, buffer->bytes);
    status_give(status, matched->source, matched->tag, error ? 0 : matched->bytes);
    free(matched->data);
    handle_free(KIND_MESSAGE, &matched->object);
    return error;
}

int MPI_Mrecv(void *buf, int count, MPI_Datatype datatype, MPI_Message *message, MPI_Status *status)
{
    mpi_matched *matched;
    mpi_buffer buffer;
    CHECK(NO_COMM, find_matched(message, &matched));
    MPI_Comm comm = matched ? matched->comm : NO_COMM;
    CHECK(comm, buffer_describe(buf, count, datatype, &buffer));
    *message = MPI_MESSAGE_NULL;
    return RESULT(comm, deliver(matched, &buffer, status));
}

int MPI_Imrecv(void *buf, int count, MPI_Datatype datatype, MPI_Message *message,
               MPI_Request *request)
{
    mpi_matched *matched;
    mpi_buffer buffer;
    CHECK(NO_COMM, find_matched(message, &matched));
    MPI_Comm comm = matched ? matched->comm : NO_COMM;
    CHECK(comm, buffer_describe(buf, count, datatype, &buffer));
    mpi_request *made;
    CHECK(comm, request_new(__func__, request, &made));
    made->state = STATE_ENDED;
    made->comm = comm_lookup(comm);
    if (made->comm)
        object_hold(&made->comm->object);
    *message = MPI_MESSAGE_NULL;
    int error = deliver(matched, &buffer, &made->status);
    made->error = error ? error_code(__func__, error) : MPI_SUCCESS;
    return MPI_SUCCESS;
}
