#include "ml/context/blas_threads.h"

#include <cblas.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

/* The first of these variables that starts with a positive number, or 0. */
static int first_count(const char *const *names)
{
    for (; *names; names++) {
        const char *text = getenv(*names);
        long count = text ? strtol(text, NULL, 10) : 0;
        if (count > 0 && count <= INT_MAX)
            return (int)count;
    }
    return 0;
}

static int cores_of(pid_t process)
{
    cpu_set_t cores;
    return sched_getaffinity(process, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 0;
}

static void limit_threads(int ranks)
{
    static const char *const chosen[] = {"OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS",
                                         "OMP_NUM_THREADS", NULL};
    static const char *const launched[] = {"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE",
                                           "MPI_LOCALNRANKS",  "SLURM_STEP_TASKS_PER_NODE",
                                           "GC_SIZE",          NULL};
    if (first_count(chosen))
        return;
    int sharers = first_count(launched);
    if (!sharers)
        sharers = ranks;
    if (sharers == 1)
        return;

    /* A bound rank's affinity has only its own cores; its launcher's has those of all ranks. */
    int own = cores_of(0), launcher = cores_of(getppid());
    int share = (launcher > own ? launcher : own) / sharers;
    if (share > own)
        share = own;
    if (share < 1)
        share = 1;
    if (share < openblas_get_num_threads())
        openblas_set_num_threads(share);
}

void gc_blas_share_cores(int ranks)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static atomic_int most_ranks;

    if (ranks < 1)
        ranks = 1;
    if (ranks <= atomic_load(&most_ranks))
        return;
    pthread_mutex_lock(&lock);
    if (ranks > atomic_load(&most_ranks)) {
        limit_threads(ranks);
        atomic_store(&most_ranks, ranks);
    }
    pthread_mutex_unlock(&lock);
}
