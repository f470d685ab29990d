/* Collectives for a group whose ranks all share one segment. They block. */
#ifndef GC_OPERATORS_HOST_ALGORITHMS_H
#define GC_OPERATORS_HOST_ALGORITHMS_H

#include "operators/host/steps.h"

/* Every rank reads what it needs straight from the others: one step for each chunk. */
gc_status gc_shared_barrier(gc_host *host, const gc_call *call);
gc_status gc_shared_broadcast(gc_host *host, const gc_call *call);
gc_status gc_shared_reduce(gc_host *host, const gc_call *call);
gc_status gc_shared_allreduce(gc_host *host, const gc_call *call);
gc_status gc_shared_reduce_scatter(gc_host *host, const gc_call *call);
/* A gather too, if every rank knows the largest count. */
gc_status gc_shared_allgather(gc_host *host, const gc_call *call);
/* Inclusive or exclusive. */
gc_status gc_shared_scan(gc_host *host, const gc_call *call);

/* Gather, scatter and alltoall. It needs a buffer that holds the table of so many ranks' blocks. */
gc_status gc_shared_exchange(gc_host *host, const gc_call *call);
size_t gc_exchange_table_size(int ranks);

/* Allreduce and reduce in which each rank reduces one slice of each chunk. */
gc_status gc_sliced_reduce(gc_host *host, const gc_call *call);

#endif
