/* Collectives for a group with several ranks on several hosts. They block. */
#ifndef GC_OPERATORS_STAGED_ALGORITHMS_H
#define GC_OPERATORS_STAGED_ALGORITHMS_H

#include "operators/kind.h"

/* Barrier, broadcast, reduce and allreduce. Each lane takes a slice of every chunk. */
gc_host_fn gc_staged_whole;

/* Reduce-scatter and allgather in one lane, with the blocks packed host by host. */
gc_host_fn gc_staged_packed;

/* The same two on hosts of equal size. Every rank is in a lane, which takes its ranks' blocks. */
gc_host_fn gc_staged_blocks;

/* On hosts of equal size, if all the blocks' sizes fit the shared buffers. */
gc_host_fn gc_staged_alltoall;
bool gc_staged_alltoall_suits(const gc_layout *layout);

#endif
