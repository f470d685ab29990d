/*
 * Inside the layer a function returns an error class, and leaves the reason in gc_last_error().
 * Only the call that the program made raises it: that makes a code, and runs the error handler.
 */
#ifndef GC_MPI_ERROR_H
#define GC_MPI_ERROR_H

#include "abi.h"

#include <gc/status.h>

#define FAIL(class, ...) (gc_set_error(GC_ERR_INVALID, __VA_ARGS__), (class))
#define FAIL_MEMORY() FAIL(MPI_ERR_NO_MEM, "out of memory")
#define GIVEN(pointer) ((pointer) ? MPI_SUCCESS : FAIL(MPI_ERR_ARG, "%s is NULL", #pointer))

#define TRY(call)                                                                                  \
    do {                                                                                           \
        int tried = (call);                                                                        \
        if (tried != MPI_SUCCESS)                                                                  \
            return tried;                                                                          \
    } while (0)

/* For the program's calls. NO_COMM stands for the communicator of one that has none. */
#define NO_COMM MPI_COMM_NULL
#define RESULT(comm, call) error_result(__func__, (comm), (call))
#define CHECK(comm, call)                                                                          \
    do {                                                                                           \
        int checked = (call);                                                                      \
        if (checked != MPI_SUCCESS)                                                                \
            return error_raise(__func__, (comm), checked);                                         \
    } while (0)

/* The class for a status of the core. */
int error_of_status(gc_status status);

/* A code whose text has the call, the rank and the reason. What is a code already stays so. */
int error_code(const char *call, int error);

/* Also for codes that the program added. -1 for no code. */
int error_class(int code);
/* `text` has room for MPI_MAX_ERROR_STRING bytes. */
void error_text(int code, char *text);
int *error_last_used_code(void);

/* Returns the code, if the handler returns. */
__attribute__((cold)) int error_raise(const char *call, MPI_Comm comm, int error);

static inline int error_result(const char *call, MPI_Comm comm, int error)
{
    return error == MPI_SUCCESS ? MPI_SUCCESS : error_raise(call, comm, error);
}

void errhandler_hold(MPI_Errhandler handle);
void errhandler_release(MPI_Errhandler handle);

#endif
