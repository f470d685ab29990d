/* The waits and tests. */
#include "request.h"

#include <sched.h>
#include <stdlib.h>

enum {
    FEW_REQUESTS = 16
};

/* The first failure among several requests. */
typedef struct failure {
    int code;
    MPI_Comm comm;
} failure;

/* NULL for a null or inactive request. */
static mpi_request *active(MPI_Request handle)
{
    mpi_request *request = handle_find(KIND_REQUEST, sizeof *request, handle);
    return request && request->state != STATE_INACTIVE ? request : NULL;
}

static int check_requests(int count, const MPI_Request *requests)
{
    if (count < 0 || (count > 0 && !requests))
        return FAIL(count < 0 ? MPI_ERR_COUNT : MPI_ERR_ARG, "there are no %d requests", count);
    for (int i = 0; i < count; i++)
        if (requests[i] != MPI_REQUEST_NULL)
            TRY(request_find(requests[i], &(mpi_request *){NULL}));
    return MPI_SUCCESS;
}

static void set_error(MPI_Status *status, int error)
{
    if (status && status != MPI_STATUS_IGNORE)
        status->MPI_ERROR = error;
}

static int give_empty(MPI_Status *status)
{
    status_give(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    set_error(status, MPI_SUCCESS);
    return MPI_SUCCESS;
}

static MPI_Status *status_at(MPI_Status *statuses, int index)
{
    return statuses && statuses != MPI_STATUSES_IGNORE ? &statuses[index] : MPI_STATUS_IGNORE;
}

/* A rank that is bound to one core shares it with the threads that do the work. */
static int found_nothing(void)
{
    sched_yield();
    return MPI_SUCCESS;
}

/* For a request that has something to report. After a mere warning it goes on. */
static int complete(MPI_Request *handle, MPI_Status *status, failure *first)
{
    mpi_request *request = active(*handle);
    int error = request_report(request, status);
    if (error && !first->code)
        *first = (failure){error, request->comm ? request->comm->object.handle : NO_COMM};
    request->error = MPI_SUCCESS;
    if (request->state != STATE_ENDED)
        return error;
    request->state = STATE_INACTIVE;
    if (!request->persistent) {
        request_release(request);
        *handle = MPI_REQUEST_NULL;
    }
    return error;
}

/* `flag` says whether it has ended. */
static int complete_one(MPI_Request *handle, int *flag, MPI_Status *status)
{
    failure first = {0};
    complete(handle, status, &first);
    *flag = !active(*handle);
    return error_result(NULL, first.comm, first.code);
}

static int conclude(const char *call, failure first)
{
    if (!first.code)
        return MPI_SUCCESS;
    char text[MPI_MAX_ERROR_STRING];
    error_text(first.code, text);
    return error_raise(call, first.comm, FAIL(MPI_ERR_IN_STATUS, "%s", text));
}

int MPI_Wait(MPI_Request *request, MPI_Status *status)
{
    CHECK(NO_COMM, check_requests(1, request));
    mpi_request *self = active(*request);
    if (!self)
        return give_empty(status);
    request_wait(self);
    return complete_one(request, &(int){0}, status);
}

static int test_any(const char *call, int count, MPI_Request *requests, int *index, int *flag,
                    MPI_Status *status)
{
    int error = check_requests(count, requests);
    if (error || (error = GIVEN(index)) || (error = GIVEN(flag)))
        return error_raise(call, NO_COMM, error);
    *flag = 1;
    for (*index = 0; *index < count; ++*index) {
        mpi_request *request = active(requests[*index]);
        if (request && request_test(request))
            return complete_one(&requests[*index], flag, status);
        *flag &= !request;
    }
    *index = MPI_UNDEFINED;
    return *flag ? give_empty(status) : found_nothing();
}

int MPI_Test(MPI_Request *request, int *flag, MPI_Status *status)
{
    return test_any(__func__, 1, request, &(int){0}, flag, status);
}

int MPI_Testany(int count, MPI_Request requests[], int *index, int *flag, MPI_Status *status)
{
    return test_any(__func__, count, requests, index, flag, status);
}

int MPI_Request_get_status(MPI_Request request, int *flag, MPI_Status *status)
{
    CHECK(NO_COMM, check_requests(1, &request));
    CHECK(NO_COMM, GIVEN(flag));
    mpi_request *self = active(request);
    *flag = !self;
    if (!self)
        return give_empty(status);
    if (!request_test(self))
        return found_nothing();
    *flag = self->state == STATE_ENDED;
    return RESULT(self->comm ? self->comm->object.handle : NO_COMM, request_report(self, status));
}

/* `index` gets MPI_UNDEFINED if none is active. */
static int wait_any(int count, const MPI_Request *handles, int *index)
{
    TRY(check_requests(count, handles));
    mpi_request *few_requests[FEW_REQUESTS], **requests = few_requests;
    gc_request *few_natives[FEW_REQUESTS], **natives = few_natives;
    if (count > FEW_REQUESTS) {
        requests = malloc(count * (sizeof *requests + sizeof *natives));
        if (!requests)
            return FAIL_MEMORY();
        natives = (gc_request **)(requests + count);
    }
    bool is_any_active = false;
    for (int i = 0; i < count; i++)
        is_any_active |= (requests[i] = active(handles[i])) != NULL;
    *index = is_any_active ? request_wait_any(requests, natives, count) : MPI_UNDEFINED;
    if (requests != few_requests)
        free(requests);
    return MPI_SUCCESS;
}

int MPI_Waitany(int count, MPI_Request requests[], int *index, MPI_Status *status)
{
    CHECK(NO_COMM, GIVEN(index));
    CHECK(NO_COMM, wait_any(count, requests, index));
    return *index == MPI_UNDEFINED ? give_empty(status)
                                   : complete_one(&requests[*index], &(int){0}, status);
}

static bool has_report(mpi_request *request)
{
    return request->error || request_test(request);
}

/* After a failure it waits no more, and the requests that go on have MPI_ERR_PENDING. */
static int complete_all(const char *call, int count, MPI_Request *requests, bool waits,
                        MPI_Status *statuses)
{
    failure first = {0};
    for (int i = 0; i < count; i++) {
        mpi_request *request = active(requests[i]);
        MPI_Status *status = status_at(statuses, i);
        if (!request) {
            give_empty(status);
        } else if (waits && !first.code) {
            request_wait(request);
            set_error(status, complete(&requests[i], status, &first));
        } else {
            set_error(status, has_report(request) ? complete(&requests[i], status, &first)
                                                  : MPI_ERR_PENDING);
        }
    }
    return conclude(call, first);
}

int MPI_Waitall(int count, MPI_Request requests[], MPI_Status *statuses)
{
    CHECK(NO_COMM, check_requests(count, requests));
    return complete_all(__func__, count, requests, true, statuses);
}

int MPI_Testall(int count, MPI_Request requests[], int *flag, MPI_Status *statuses)
{
    CHECK(NO_COMM, check_requests(count, requests));
    CHECK(NO_COMM, GIVEN(flag));
    bool has_failure = false;
    *flag = 1;
    for (int i = 0; i < count; i++) {
        mpi_request *request = active(requests[i]);
        has_failure |= request && request_test(request) && request->error;
        *flag &= !request || request->state == STATE_ENDED;
    }
    return *flag || has_failure ? complete_all(__func__, count, requests, false, statuses)
                                : found_nothing();
}

static int complete_some(const char *call, int count, MPI_Request *requests, int *outcount,
                         int *indices, MPI_Status *statuses)
{
    int error = GIVEN(outcount);
    if (error || (count > 0 && (error = GIVEN(indices))))
        return error_raise(call, NO_COMM, error);
    failure first = {0};
    bool is_any_active = false;
    int done = 0;
    for (int i = 0; i < count; i++) {
        mpi_request *request = active(requests[i]);
        is_any_active |= request != NULL;
        if (!request || !has_report(request))
            continue;
        MPI_Status *status = status_at(statuses, done);
        set_error(status, complete(&requests[i], status, &first));
        indices[done++] = i;
    }
    *outcount = is_any_active ? done : MPI_UNDEFINED;
    return *outcount == 0 ? found_nothing() : conclude(call, first);
}

int MPI_Waitsome(int incount, MPI_Request requests[], int *outcount, int indices[],
                 MPI_Status *statuses)
{
    CHECK(NO_COMM, wait_any(incount, requests, &(int){0}));
    return complete_some(__func__, incount, requests, outcount, indices, statuses);
}

int MPI_Testsome(int incount, MPI_Request requests[], int *outcount, int indices[],
                 MPI_Status *statuses)
{
    CHECK(NO_COMM, check_requests(incount, requests));
    return complete_some(__func__, incount, requests, outcount, indices, statuses);
}
