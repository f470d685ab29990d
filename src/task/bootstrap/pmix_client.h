/*
 * The little that a task needs of its launcher's PMIx server. The library is loaded on first use,
 * and shared with an MPI in the same process.
 */
#ifndef GC_TASK_PMIX_CLIENT_H
#define GC_TASK_PMIX_CLIENT_H

#include "base/clock.h"

#include <gc/status.h>

typedef struct gc_pmix_place {
    int rank, size;
    bool spans_hosts;
} gc_pmix_place;

/* On success, this thread has PMIx to itself until gc_pmix_close(). */
gc_status gc_pmix_open(gc_pmix_place *place);
void gc_pmix_close(void);

/* Every rank calls it, and gets rank 0's `text`. */
gc_status gc_pmix_share(char *text, size_t size, gc_time timeout);

#endif
