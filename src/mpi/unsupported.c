/* Programs and mpi4py need these symbols to load, even if they never call them. */
#include "error.h"

/* A call that has a parameter of this name raises its error there. */
static const MPI_Comm comm = NO_COMM;

#pragma GCC diagnostic ignored "-Wshadow"
#pragma GCC diagnostic ignored "-Wunused-parameter"

static int refuse(const char *call, MPI_Comm handle)
{
    return error_raise(call, handle,
                       FAIL(MPI_ERR_UNSUPPORTED_OPERATION, "groupcomm does not offer this call"));
}

#define GROUPCOMM_UNSUPPORTED(name, ...)                                                           \
    int name(__VA_ARGS__)                                                                          \
    {                                                                                              \
        return refuse(#name, comm);                                                                \
    }                                                                                              \
    int name(__VA_ARGS__)

#include <mpi_unsupported.h>
