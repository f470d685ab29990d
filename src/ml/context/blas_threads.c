#include "ml/context/blas_threads.h"

#include "base/cpu_quota.h"

#include <cblas.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/*
 * OpenBLAS has no public way to end its threads. This is what it calls before a fork, and the size
 * at which it starts the pool again when that is next needed. Some builds have neither.
 */
extern int blas_thread_shutdown_(void) __attribute__((weak));
extern int blas_num_threads __attribute__((weak));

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

static bool user_has_chosen(void)
{
    static const char *const names[] = {"OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS",
                                        "OMP_NUM_THREADS", NULL};
    return first_count(names);
}

/* How many ranks a launcher has started on this host, or 0. */
static int count_launched(void)
{
    static const char *const names[] = {"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE",
                                        "MPI_LOCALNRANKS", "SLURM_STEP_TASKS_PER_NODE", NULL};
    return first_count(names);
}

static int count_sharers(int ranks)
{
    int launched = count_launched(), size = first_count((const char *const[]){"GC_SIZE", NULL});
    return launched ? launched : size ? size : ranks;
}

static int share_of_cores(int ranks)
{
    int sharers = count_sharers(ranks);
    if (sharers == 1)
        return INT_MAX;
    /* A bound rank's affinity has only its own cores; its launcher's has those of all ranks. */
    int own = cores_of(0), launcher = cores_of(getppid());
    int share = (launcher > own ? launcher : own) / sharers;
    return share < own ? share : own;
}

static bool includes(const gc_cpu_quotas *quotas, uint64_t cgroup)
{
    for (int i = 0; i < quotas->count; i++)
        if (quotas->items[i].cgroup == cgroup)
            return true;
    return false;
}

/* Ranks share a quota that their launcher is under too. A pod with no launcher has one rank. */
static int share_of_quotas(int ranks)
{
    gc_cpu_quotas own = gc_cpu_quotas_of(0), shared = {0};
    pid_t launcher = getppid();
    if (own.count && launcher && (count_launched() || !getenv("KUBERNETES_SERVICE_HOST")))
        shared = gc_cpu_quotas_of(launcher);
    int share = INT_MAX;
    for (const gc_cpu_quota *quota = own.items; quota < own.items + own.count; quota++) {
        int64_t cpus = quota->cpus / (includes(&shared, quota->cgroup) ? count_sharers(ranks) : 1);
        share = cpus < share ? (int)cpus : share;
    }
    return share;
}

/* Returns whether there were more. */
static bool limit_threads(int most)
{
    most = most < 1 ? 1 : most;
    if (user_has_chosen() || most >= openblas_get_num_threads())
        return false;
    openblas_set_num_threads(most);
    return true;
}

static long count_own_threads(void)
{
    struct stat threads;
    return stat("/proc/self/task", &threads) == 0 ? (long)threads.st_nlink - 2 : 0;
}

/*
 * As it loads, OpenBLAS starts a thread for each core, and each spins for about 0.1 s. On a large
 * machine that is many seconds' worth of a small quota, so they are ended at once.
 */
__attribute__((constructor)) static void end_idle_threads(void)
{
    int pool = openblas_get_num_threads();
    /* After a dlopen(), another thread might be using them. */
    if (pool == 1 || openblas_get_parallel() != OPENBLAS_THREAD || !blas_thread_shutdown_ ||
        count_own_threads() != pool || !limit_threads(share_of_quotas(1)))
        return;
    limit_threads(share_of_cores(1));
    blas_thread_shutdown_();
    if (&blas_num_threads)
        blas_num_threads = openblas_get_num_threads();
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
        limit_threads(share_of_cores(ranks));
        limit_threads(share_of_quotas(ranks));
        atomic_store(&most_ranks, ranks);
    }
    pthread_mutex_unlock(&lock);
}
