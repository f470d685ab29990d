/* --mpi. */
#ifndef GCRUN_LIBMPI_H
#define GCRUN_LIBMPI_H

#include <gc/status.h>

/* Has every program that is started from now on use groupcomm's libmpi. */
gc_status libmpi_select(void);

#endif
