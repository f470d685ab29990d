/* Messages and collectives that are under way. A blocking call keeps its request on the stack. */
#ifndef GC_MPI_REQUEST_H
#define GC_MPI_REQUEST_H

#include "collective.h"

typedef enum mpi_mode {
    MODE_RECEIVE,
    MODE_STANDARD, /* It serves for the ready mode too. */
    MODE_SYNCHRONOUS,
    MODE_BUFFERED,
    MODE_COLLECTIVE
} mpi_mode;

typedef enum mpi_state {
    STATE_INACTIVE,
    STATE_PENDING,
    STATE_STRANDED, /* A receive whose sender has finalised. The program may yet cancel it. */
    STATE_ENDED
} mpi_state;

typedef struct mpi_request {
    mpi_object object;
    const char *call; /* That made it. */
    mpi_comm *comm;
    mpi_mode mode;
    mpi_state state;
    bool persistent;
    bool copies; /* It sends from a copy, even if the data lies packed. */
    atomic_bool cancelled;
    int error; /* A code. While it is pending, a warning that the program has yet to be given. */
    gc_request *native;
    MPI_Status status;

    int peer, tag;
    mpi_buffer buffer;
    char *packed;
    gc_envelope envelope;
    mpi_collective *collective;
    struct mpi_request *next_orphan;
} mpi_request;

static inline int request_find(MPI_Request handle, mpi_request **request)
{
    TRY(comm_find(MPI_COMM_WORLD, &(mpi_comm *){NULL}));
    *request = handle_find(KIND_REQUEST, sizeof **request, handle);
    return *request ? MPI_SUCCESS : FAIL(MPI_ERR_REQUEST, "%#x is no request", handle);
}

/* Sets all but MPI_ERROR, which only the calls that end several requests may write. */
static inline void status_give(MPI_Status *status, int source, int tag, size_t bytes)
{
    if (!status || status == MPI_STATUS_IGNORE)
        return;
    status->MPI_SOURCE = source;
    status->MPI_TAG = tag;
    abi_status_set(status, bytes, false);
}

/* An inactive one that holds nothing yet. */
int request_new(const char *call, MPI_Request *handle, mpi_request **request);
/* Lets go of what it holds. Unless it is on the stack, it is then gone. */
void request_release(mpi_request *request);

/* Starts an inactive message. What other ranks are to blame for is left for its wait. */
int request_start(mpi_request *request);
int request_start_collective(const char *call, mpi_comm *comm, const mpi_arguments *given,
                             MPI_Request *handle);

/* Whether an active request has something to report: its end, or a warning. */
bool request_test(mpi_request *request);
/* The place of one that has. Some entries may be NULL, but not all. `natives` is room to work in.
 */
int request_wait_any(mpi_request *const *requests, gc_request **natives, int count);
void request_wait(mpi_request *request);
/* Ends a message that is under way. It fails with `error`, unless it succeeds first. */
void request_give_up(mpi_request *request, int error);

/* Returns the code of what there is to report, and leaves the request as it is. */
int request_report(const mpi_request *request, MPI_Status *status);

/* Those that the program has freed while they were under way. */
void request_finish_orphans(void);

#endif
