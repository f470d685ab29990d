/* For every contender that MPI starts. */
#ifndef GC_BENCH_UNTIMED_MPI_H
#define GC_BENCH_UNTIMED_MPI_H

#include "contender.h"

place place_in_mpi(void);

#endif
