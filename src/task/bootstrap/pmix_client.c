#include "task/bootstrap/pmix_client.h"

#include "base/error.h"

#ifdef GROUPCOMM_HAS_PMIX

#include "base/thread.h"

#include <dlfcn.h>
#include <pmix.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* PMIx's macros call into the library in some versions, so only these and its types are used. */
static struct {
    __typeof__(PMIx_Initialized) *initialized;
    __typeof__(PMIx_Init) *init;
    __typeof__(PMIx_Finalize) *finalize;
    __typeof__(PMIx_Put) *put;
    __typeof__(PMIx_Commit) *commit;
    __typeof__(PMIx_Fence_nb) *fence;
    __typeof__(PMIx_Get) *get;
    __typeof__(PMIx_Error_string) *error_string;
} calls;

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static pmix_proc_t self;
static pid_t owner; /* The process that started PMIx, unless its MPI did. */
static unsigned shares;

/* Static, since a fence may end after its wait has. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool pending;
    pmix_status_t result;
} fence = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, false, PMIX_SUCCESS};

static gc_status check(pmix_status_t result, const char *action)
{
    if (result == PMIX_SUCCESS)
        return GC_OK;
    return gc_fail(GC_ERR_DRIVER, "PMIx cannot %s: %s", action, calls.error_string(result));
}

static gc_status load(void)
{
    if (calls.error_string)
        return GC_OK;
    void *library = dlopen("libpmix.so.2", RTLD_NOW | RTLD_LOCAL);
    if (!library || !(calls.initialized = dlsym(library, "PMIx_Initialized")) ||
        !(calls.init = dlsym(library, "PMIx_Init")) ||
        !(calls.finalize = dlsym(library, "PMIx_Finalize")) ||
        !(calls.put = dlsym(library, "PMIx_Put")) ||
        !(calls.commit = dlsym(library, "PMIx_Commit")) ||
        !(calls.fence = dlsym(library, "PMIx_Fence_nb")) ||
        !(calls.get = dlsym(library, "PMIx_Get")) ||
        !(calls.error_string = dlsym(library, "PMIx_Error_string")))
        return gc_fail(GC_ERR_UNSUPPORTED, "cannot load PMIx: %s", dlerror());
    return GC_OK;
}

/* mpirun fails a process that exits without this; any sooner, a later MPI_Init() would fail. */
static void finish(void)
{
    if (owner == getpid())
        calls.finalize(NULL, 0);
}

/* PMIx counts its starts, so beside an MPI that has started it this only takes a reference. */
static gc_status start(void)
{
    GC_TRY(load());
    if (owner)
        return owner == getpid() ? GC_OK : gc_fail(GC_ERR_INVALID, "a forked child has no PMIx");
    bool borrowed = calls.initialized();
    GC_TRY(check(calls.init(&self, NULL, 0), "reach the launcher"));
    if (borrowed)
        return GC_OK;
    owner = getpid();
    return atexit(finish) ? gc_fail_memory() : GC_OK;
}

static void release(void)
{
    if (!owner)
        calls.finalize(NULL, 0);
}

static gc_status get(pmix_rank_t rank, const char *key, pmix_data_type_t type, pmix_value_t *out)
{
    pmix_proc_t process = self;
    process.rank = rank;
    pmix_key_t padded = "";
    snprintf(padded, sizeof padded, "%s", key);
    pmix_value_t *value;
    pmix_status_t result = calls.get(&process, padded, NULL, 0, &value);
    if (result != PMIX_SUCCESS)
        return gc_fail(GC_ERR_DRIVER, "PMIx cannot read %s: %s", key, calls.error_string(result));
    *out = *value;
    free(value);
    return out->type == type ? GC_OK : gc_fail(GC_ERR_DRIVER, "PMIx's %s has a wrong type", key);
}

static gc_status read_place(gc_pmix_place *place)
{
    pmix_value_t size, local_size;
    GC_TRY(get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, PMIX_UINT32, &size));
    GC_TRY(get(PMIX_RANK_WILDCARD, PMIX_LOCAL_SIZE, PMIX_UINT32, &local_size));
    *place = (gc_pmix_place){(int)self.rank, (int)size.data.uint32,
                             local_size.data.uint32 < size.data.uint32};
    return GC_OK;
}

gc_status gc_pmix_open(gc_pmix_place *place)
{
    pthread_mutex_lock(&turn);
    gc_status status = start();
    if (status == GC_OK) {
        status = read_place(place);
        if (status == GC_OK)
            return GC_OK;
        release();
    }
    pthread_mutex_unlock(&turn);
    return status;
}

void gc_pmix_close(void)
{
    release();
    pthread_mutex_unlock(&turn);
}

static void end_fence(pmix_status_t result, void *unused)
{
    (void)unused;
    pthread_mutex_lock(&fence.lock);
    fence.pending = false;
    fence.result = result;
    pthread_cond_signal(&fence.changed);
    pthread_mutex_unlock(&fence.lock);
}

/* Launchers may ignore PMIX_TIMEOUT, so the wait is timed here. */
static gc_status await_ranks(gc_time timeout)
{
    static const pmix_info_t collect = {.key = PMIX_COLLECT_DATA,
                                        .value = {.type = PMIX_BOOL, .data.flag = true}};
    gc_time deadline = gc_now() + timeout;
    pthread_mutex_lock(&fence.lock);
    bool abandoned = fence.pending;
    fence.pending = true;
    pthread_mutex_unlock(&fence.lock);
    if (abandoned)
        return gc_fail(GC_ERR_DRIVER, "PMIx is still waiting for the tasks of an earlier join");

    pmix_status_t result = calls.fence(NULL, 0, &collect, 1, end_fence, NULL);
    if (result != PMIX_SUCCESS)
        end_fence(result == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : result, NULL);

    pthread_mutex_lock(&fence.lock);
    while (fence.pending && gc_cond_wait_until(&fence.changed, &fence.lock, deadline))
        continue;
    result = fence.pending ? PMIX_ERR_TIMEOUT : fence.result;
    pthread_mutex_unlock(&fence.lock);
    if (result == PMIX_ERR_TIMEOUT)
        return gc_fail(GC_ERR_TIMEOUT,
                       "task %u waited %g s for the job to start: not every process of the "
                       "launcher called gc_task_join",
                       self.rank, gc_seconds(timeout));
    return check(result, "gather the job's tasks");
}

gc_status gc_pmix_share(char *text, size_t size, gc_time timeout)
{
    /* A key for each join, since PMIx caches what it has read. */
    pmix_key_t key = "";
    snprintf(key, sizeof key, "groupcomm.driver.%u", shares++);
    pmix_value_t value = {.type = PMIX_STRING, .data.string = text};
    if (self.rank == 0)
        GC_TRY(check(calls.put(PMIX_GLOBAL, key, &value), "take the driver's address"));
    GC_TRY(check(calls.commit(), "pass on the driver's address"));
    GC_TRY(await_ranks(timeout));
    if (self.rank == 0)
        return GC_OK;
    GC_TRY(get(0, key, PMIX_STRING, &value));
    snprintf(text, size, "%s", value.data.string);
    free(value.data.string);
    return GC_OK;
}

#else

gc_status gc_pmix_open(gc_pmix_place *place)
{
    (void)place;
    return gc_fail(GC_ERR_UNSUPPORTED, "groupcomm was built without PMIx");
}

void gc_pmix_close(void)
{
}

gc_status gc_pmix_share(char *text, size_t size, gc_time timeout)
{
    (void)text, (void)size, (void)timeout;
    return gc_pmix_open(NULL);
}

#endif
