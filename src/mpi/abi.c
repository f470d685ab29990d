/* The symbols that MPICH's header names, beside the calls. */
#include "abi.h"

static int unweighted, weights_empty;
int *const MPI_UNWEIGHTED = &unweighted;
int *const MPI_WEIGHTS_EMPTY = &weights_empty;

int MPIR_Dup_fn(int handle, int keyval, void *extra_state, void *value, void *copy, int *flag)
{
    (void)handle, (void)keyval, (void)extra_state;
    *(void **)copy = value;
    *flag = 1;
    return MPI_SUCCESS;
}
