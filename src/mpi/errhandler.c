/* Error handlers. */
#include "comm.h"
#include "job.h"

#include <stdio.h>

typedef struct mpi_errhandler {
    mpi_object object;
    MPI_Comm_errhandler_function *function;
} mpi_errhandler;

static mpi_errhandler *find_users(MPI_Errhandler handle)
{
    return handle_find(KIND_ERRHANDLER, sizeof(mpi_errhandler), handle);
}

static int check_handler(MPI_Errhandler handle)
{
    if (handle == MPI_ERRORS_RETURN || handle == MPI_ERRORS_ARE_FATAL ||
        handle == MPI_ERRORS_ABORT || find_users(handle))
        return MPI_SUCCESS;
    return FAIL(MPI_ERR_ERRHANDLER, "%#x is no error handler", handle);
}

void errhandler_hold(MPI_Errhandler handle)
{
    mpi_errhandler *handler = find_users(handle);
    if (handler)
        object_hold(&handler->object);
}

void errhandler_release(MPI_Errhandler handle)
{
    mpi_errhandler *handler = find_users(handle);
    if (handler && object_drop(&handler->object))
        handle_free(KIND_ERRHANDLER, &handler->object);
}

/* For a call without a communicator, MPI 3 takes the world's handler and MPI 4 that of self. */
static mpi_comm *owner_of(MPI_Comm handle)
{
    mpi_comm *comm = comm_lookup(handle);
    if (comm)
        return comm;
    return comm_self.errhandler != MPI_ERRORS_ARE_FATAL ? &comm_self : &comm_world;
}

static void run_handler(const mpi_comm *comm, int code)
{
    MPI_Errhandler handle = comm->errhandler;
    const mpi_errhandler *handler = find_users(handle);
    if (handler) {
        handler->function(&(MPI_Comm){comm->object.handle}, &code);
    } else if (handle != MPI_ERRORS_RETURN) {
        char text[MPI_MAX_ERROR_STRING];
        error_text(code, text);
        fprintf(stderr, "groupcomm: %s\n", text);
        job_abort(1);
    }
}

int error_raise(const char *call, MPI_Comm comm, int error)
{
    int code = error_code(call, error);
    run_handler(owner_of(comm), code);
    return code;
}

int MPI_Comm_create_errhandler(MPI_Comm_errhandler_function *function, MPI_Errhandler *errhandler)
{
    CHECK(NO_COMM, GIVEN(function));
    CHECK(NO_COMM, GIVEN(errhandler));
    mpi_errhandler *handler = handle_new(KIND_ERRHANDLER, sizeof *handler);
    if (!handler)
        return RESULT(NO_COMM, FAIL_MEMORY());
    handler->function = function;
    *errhandler = handler->object.handle;
    return MPI_SUCCESS;
}

int MPI_Errhandler_free(MPI_Errhandler *errhandler)
{
    CHECK(NO_COMM, GIVEN(errhandler));
    CHECK(NO_COMM, check_handler(*errhandler));
    errhandler_release(*errhandler);
    *errhandler = MPI_ERRHANDLER_NULL;
    return MPI_SUCCESS;
}

int MPI_Comm_set_errhandler(MPI_Comm comm, MPI_Errhandler errhandler)
{
    mpi_comm *self;
    CHECK(comm, comm_find(comm, &self));
    CHECK(comm, check_handler(errhandler));
    errhandler_hold(errhandler);
    errhandler_release(atomic_exchange(&self->errhandler, errhandler));
    return MPI_SUCCESS;
}

int MPI_Comm_get_errhandler(MPI_Comm comm, MPI_Errhandler *errhandler)
{
    mpi_comm *self;
    CHECK(comm, comm_find(comm, &self));
    CHECK(comm, GIVEN(errhandler));
    *errhandler = self->errhandler;
    errhandler_hold(*errhandler);
    return MPI_SUCCESS;
}

int MPI_Comm_call_errhandler(MPI_Comm comm, int errorcode)
{
    mpi_comm *self;
    CHECK(comm, comm_find(comm, &self));
    run_handler(self, errorcode);
    return MPI_SUCCESS;
}
