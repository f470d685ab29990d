/* A request's life. The core never times a message out: only a wait for it has a limit. */
#include "request.h"

#include "job.h"
#include "ulfm.h"

#include <stdlib.h>
#include <unistd.h>

static struct {
    mpi_request *first, **end;
} orphans = {.end = &orphans.first};

int request_new(const char *call, MPI_Request *handle, mpi_request **request)
{
    TRY(GIVEN(handle));
    *request = handle_new(KIND_REQUEST, sizeof **request);
    if (!*request)
        return FAIL_MEMORY();
    (*request)->call = call;
    *handle = (*request)->object.handle;
    return MPI_SUCCESS;
}

void request_release(mpi_request *request)
{
    if (request->collective) {
        collective_close(request->collective);
        free(request->collective);
    }
    type_release(request->buffer.type);
    if (request->comm)
        comm_release(request->comm);
    if (request->object.handle)
        handle_free(KIND_REQUEST, &request->object);
}

static void end(mpi_request *request, int error)
{
    request->state = STATE_ENDED;
    request->error = error ? error_code(request->call, error) : MPI_SUCCESS;
    if (request->packed)
        free(request->packed);
    request->packed = NULL;
}

static gc_status start_native(mpi_request *request)
{
    const mpi_buffer *buffer = &request->buffer;
    bool receives = request->mode == MODE_RECEIVE;
    gc_collective message = job_message(
        receives ? GC_RECEIVE : GC_SEND, comm_task(request->comm, request->peer), request->tag,
        request->packed ? request->packed : buffer_start(buffer), buffer->bytes);
    if (request->mode == MODE_BUFFERED) {
        request->packed = NULL;
        return job_send_detached(request->comm->native, message.peer, message.tag, message.recv,
                                 message.count);
    }
    request->envelope.struct_size = sizeof request->envelope;
    message.envelope = &request->envelope;
    message.flags = receives                            ? GC_DISCARD_TRUNCATED
                    : request->mode == MODE_SYNCHRONOUS ? GC_SYNCHRONOUS
                                                        : 0;
    return gc_start(request->comm->native, &message, &request->native);
}

int request_start(mpi_request *request)
{
    const mpi_buffer *buffer = &request->buffer;
    bool is_real = request->peer != MPI_PROC_NULL;
    if (is_real && (request->copies || !buffer_is_packed(buffer))) {
        request->packed = malloc(buffer->bytes + 1);
        if (!request->packed)
            return FAIL_MEMORY();
        if (request->mode != MODE_RECEIVE)
            buffer_pack(buffer, request->packed);
    }
    atomic_store_explicit(&request->cancelled, false, memory_order_relaxed);
    status_give(&request->status, is_real ? MPI_ANY_SOURCE : MPI_PROC_NULL, MPI_ANY_TAG, 0);
    int error = ulfm_check_message(request->comm);
    if (is_real && !error)
        error = ulfm_result(request->comm, start_native(request));
    if (request->native)
        request->state = STATE_PENDING;
    else
        end(request, error);
    return MPI_SUCCESS;
}

int request_start_collective(const char *call, mpi_comm *comm, const mpi_arguments *given,
                             MPI_Request *handle)
{
    mpi_request *request;
    TRY(request_new(call, handle, &request));
    object_hold(&comm->object);
    request->comm = comm;
    request->mode = MODE_COLLECTIVE;
    request->collective = malloc(sizeof *request->collective);
    int error =
        request->collective ? collective_open(request->collective, comm, given) : FAIL_MEMORY();
    if (error) {
        request_release(request);
        *handle = MPI_REQUEST_NULL;
        return error;
    }
    status_give(&request->status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    request->state = STATE_PENDING;
    if ((error = ulfm_check_collective(comm)) ||
        (error = ulfm_result(
             comm, gc_start(comm->native, &request->collective->native, &request->native))))
        end(request, error);
    return MPI_SUCCESS;
}

/* MPI_Cancel may be using the core's request, on another thread. */
static gc_status free_native(mpi_request *request)
{
    gc_request *native = request->native;
    layer_lock();
    request->native = NULL;
    layer_unlock();
    return gc_wait(native);
}

static void take_message(mpi_request *request, bool is_whole)
{
    const gc_envelope *envelope = &request->envelope;
    int source = request->peer != MPI_ANY_SOURCE
                     ? request->peer
                     : group_rank_of(request->comm->group, envelope->source);
    status_give(&request->status, source, (int)envelope->tag, is_whole ? envelope->bytes : 0);
    if (is_whole && request->packed)
        buffer_unpack(&request->buffer, request->packed, envelope->bytes);
}

static void end_cancelled(mpi_request *request)
{
    abi_status_set(&request->status, 0, true);
    end(request, MPI_SUCCESS);
}

static void settle(mpi_request *request, gc_status status)
{
    bool receives = request->mode == MODE_RECEIVE;
    if (request->mode == MODE_COLLECTIVE && status == GC_OK)
        collective_unpack(request->collective);
    if (receives && (status == GC_OK || status == GC_ERR_TRUNCATED))
        take_message(request, status == GC_OK);

    /* A moment before its receiver finalised, a standard send would have succeeded. */
    bool has_left = status != GC_OK && request->mode != MODE_COLLECTIVE &&
                    ulfm_has_left(request->comm, request->peer, status);
    if (status == GC_OK || (has_left && request->mode == MODE_STANDARD))
        end(request, MPI_SUCCESS);
    else if (receives && request->cancelled && status != GC_ERR_TRUNCATED)
        end_cancelled(request);
    else if (receives && has_left)
        request->state = STATE_STRANDED;
    else
        end(request, ulfm_failure(request->comm, status));
}

void request_give_up(mpi_request *request, int error)
{
    int code = error_code(request->call, error);
    gc_status status = GC_ERR_ABORTED;
    if (request->native) {
        gc_cancel(request->native);
        status = free_native(request);
    }
    if (status == GC_OK || status == GC_ERR_TRUNCATED)
        settle(request, status);
    else
        end(request, code);
}

/* For one that the core has not ended. Returns whether there is something to report. */
static bool review(mpi_request *request, double waited)
{
    if (request->mode == MODE_COLLECTIVE)
        return false;
    if (request->state == STATE_STRANDED && request->cancelled) {
        end_cancelled(request);
        return true;
    }
    int error = ulfm_check_wait(request->comm, request->peer, request->tag, waited);
    if (error == MPIX_ERR_PROC_FAILED_PENDING && request->object.handle)
        request->error = error_code(request->call, error);
    else if (error)
        request_give_up(request, ulfm_final(error));
    return error;
}

bool request_test(mpi_request *request)
{
    int ended = -1;
    if (request->state == STATE_PENDING)
        gc_wait_any(&request->native, 1, 0, &ended);
    if (ended == 0)
        settle(request, free_native(request));
    return request->state == STATE_ENDED || review(request, 0);
}

/* Returns the place of one that has ended, or -1. */
static int list_natives(mpi_request *const *requests, gc_request **natives, int count,
                        bool *is_any_pending)
{
    for (int i = 0; i < count; i++) {
        natives[i] = requests[i] ? requests[i]->native : NULL;
        *is_any_pending |= natives[i] != NULL;
        if (requests[i] && !natives[i] &&
            (requests[i]->state == STATE_ENDED || review(requests[i], 0)))
            return i;
    }
    return -1;
}

/* All are stranded, so only a cancellation by another thread could end one well. */
static int await_cancellation(mpi_request *const *requests, double waited)
{
    int first = 0;
    while (!requests[first])
        first++;
    if (!layer_is_serial && requests[first]->object.handle && waited + WAIT_SLICE < job.timeout) {
        usleep((useconds_t)(WAIT_SLICE * 1e6));
        return -1;
    }
    end(requests[first], ulfm_refuse_leaver(requests[first]->peer));
    return first;
}

int request_wait_any(mpi_request *const *requests, gc_request **natives, int count)
{
    for (double waited = 0;;) {
        bool is_any_pending = false;
        int index = list_natives(requests, natives, count, &is_any_pending);
        if (index < 0 && !is_any_pending)
            index = await_cancellation(requests, waited);
        if (index >= 0)
            return index;
        if (gc_wait_any(natives, count, WAIT_SLICE, &index) != GC_OK) /* As in a forked child. */
            for (index = 0; !natives[index];)
                index++;
        if (index >= 0) {
            settle(requests[index], free_native(requests[index]));
            if (requests[index]->state == STATE_ENDED)
                return index;
            continue;
        }
        waited += WAIT_SLICE;
        for (int i = 0; i < count; i++)
            if (requests[i] && review(requests[i], waited))
                return i;
    }
}

/* A collective has its own limit, and gc_wait() runs it here if its thread has not begun. */
void request_wait(mpi_request *request)
{
    if (request->native && request->mode == MODE_COLLECTIVE)
        settle(request, free_native(request));
    if (request->state != STATE_ENDED)
        request_wait_any(&request, &(gc_request *){NULL}, 1);
}

int request_report(const mpi_request *request, MPI_Status *status)
{
    if (status && status != MPI_STATUS_IGNORE) {
        int kept = status->MPI_ERROR;
        *status = request->status;
        status->MPI_ERROR = kept;
    }
    return request->error;
}

/* A send is never cancelled, which MPI allows. */
int MPI_Cancel(MPI_Request *request)
{
    mpi_request *self;
    CHECK(NO_COMM, GIVEN(request));
    CHECK(NO_COMM, request_find(*request, &self));
    if (self->mode == MODE_COLLECTIVE)
        return RESULT(self->comm->object.handle,
                      FAIL(MPI_ERR_REQUEST, "a collective cannot be cancelled"));
    layer_lock();
    if (self->mode == MODE_RECEIVE) {
        self->cancelled = true;
        if (self->native)
            gc_cancel(self->native);
    }
    layer_unlock();
    return MPI_SUCCESS;
}

static mpi_request *take_orphan(void)
{
    layer_lock();
    mpi_request *oldest = orphans.first;
    if (oldest && !(orphans.first = oldest->next_orphan))
        orphans.end = &orphans.first;
    layer_unlock();
    return oldest;
}

static void release_when_ended(mpi_request *request)
{
    if (request->state != STATE_INACTIVE)
        request_test(request);
    if (request->state == STATE_STRANDED)
        end_cancelled(request);
    if (request->state != STATE_PENDING) {
        request_release(request);
        return;
    }
    request->next_orphan = NULL;
    layer_lock();
    *orphans.end = request;
    orphans.end = &request->next_orphan;
    layer_unlock();
}

/* Each call looks at two earlier orphans, so those that have ended do not pile up. */
int MPI_Request_free(MPI_Request *request)
{
    mpi_request *self, *older;
    CHECK(NO_COMM, GIVEN(request));
    CHECK(NO_COMM, request_find(*request, &self));
    for (int i = 0; i < 2 && (older = take_orphan()); i++)
        release_when_ended(older);
    release_when_ended(self);
    *request = MPI_REQUEST_NULL;
    return MPI_SUCCESS;
}

void request_finish_orphans(void)
{
    for (mpi_request *orphan; (orphan = take_orphan()); request_release(orphan)) {
        if (orphan->mode == MODE_RECEIVE)
            request_give_up(orphan, FAIL(MPI_ERR_PENDING, "no message came"));
        else
            request_wait(orphan);
    }
}
