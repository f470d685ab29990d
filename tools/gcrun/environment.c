#include "environment.h"

#include "addresses.h"
#include "base/cpu_quota.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

/* NULL removes the variable. */
static bool set(const char *name, const char *text)
{
    return (text ? setenv(name, text, 1) : unsetenv(name)) == 0;
}

/* So does a negative number. */
static bool set_number(const char *name, int value)
{
    char text[16];
    snprintf(text, sizeof text, "%d", value);
    return set(name, value >= 0 ? text : NULL);
}

static bool set_default(const char *name, const char *text)
{
    return setenv(name, text, 0) == 0;
}

static bool set_library(const options *given, const job_contact *contact, const task_place *place)
{
    return set("GC_DRIVER", contact->driver) && set("GC_TOKEN", contact->token) &&
           set_number("GC_TASK_ID", place->id) &&
           set_number("GC_SIZE", given->join ? -1 : given->size) && set("GC_HOST_DRIVER", NULL) &&
           /* gcrun may itself run under srun or in a Job, and it sets torchrun's variables. */
           set("GC_LAUNCHER", "none") &&
           /* libfabric's tcp: 15 MB less for each group, and safe from deaths before 2.2. */
           set_default("FI_TCP_MAX_RX_SIZE", "1024") && set_default("FI_TCP_MAX_SAVED", "0");
}

static bool set_role(const char *name, int rank, int size)
{
    return set("ROLE_NAME", name) && set_number("ROLE_RANK", rank) &&
           set_number("ROLE_WORLD_SIZE", size);
}

static bool set_kvstore_role(const options *given, int slot)
{
    int workers = given->tasks - given->servers;
    bool serves = options_is_server(given, slot);
    const char *role = serves ? "server" : "worker";
    return set("DMLC_ROLE", role) && set_number("DMLC_NUM_WORKER", workers) &&
           set_number("DMLC_NUM_SERVER", given->servers) &&
           set_role(role, serves ? slot - workers : slot, serves ? given->servers : workers);
}

static bool set_ranks(const options *given, const job_ranks *ranks, int slot)
{
    task_rank own = ranks_of_slot(ranks, given, slot);
    bool has_all = ranks->job.count == given->tasks && ranks->job.size == given->tasks;
    /* A preference leaves a fresh id to a replacement, or to a second program of one task. */
    return set_number("GC_PREFERRED_ID", given->join && own.starts_job ? own.rank : -1) &&
           set_number("RANK", own.rank) && set_number("WORLD_SIZE", own.world_size) &&
           set_number("LOCAL_RANK", slot) && set_number("LOCAL_WORLD_SIZE", given->tasks) &&
           set_number("GROUP_RANK", ranks->job.number) &&
           /* Otherwise nobody knows how many gcruns are to come. */
           set_number("GROUP_WORLD_SIZE", has_all ? 1 : -1) &&
           (given->servers ? set_kvstore_role(given, slot)
                           : set_role("default", own.rank, own.world_size));
}

static bool set_run(const options *given, const job_contact *contact, int restarts)
{
    address_parts driver = {0};
    addresses_split_first(contact->driver, &driver);
    /* The library and the Python package know gcrun by this prefix. */
    char run[sizeof "gcrun--" + sizeof driver];
    snprintf(run, sizeof run, "gcrun-%s-%s", driver.host, driver.port);
    return set("MASTER_ADDR", driver.host) && set_number("MASTER_PORT", contact->master_port) &&
           set("TORCHELASTIC_RUN_ID", run) && set_number("TORCHELASTIC_RESTART_COUNT", restarts) &&
           set_number("TORCHELASTIC_MAX_RESTARTS", given->restarts) &&
           set_default("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1") &&
           /* An outer torchrun's store is not at this port, and its file is for one process. */
           set("TORCHELASTIC_USE_AGENT_STORE", NULL) && set("TORCHELASTIC_ERROR_FILE", NULL);
}

/* OpenMP, OpenBLAS and PyTorch start a thread for each core that they see, whatever the quota. */
static bool set_thread_count(const options *given)
{
    gc_cpu_quotas quotas = gc_cpu_quotas_of(0);
    cpu_set_t own;
    if (!quotas.count || getenv("OMP_NUM_THREADS") || sched_getaffinity(0, sizeof own, &own) != 0)
        return true;
    int64_t share = quotas.items[0].cpus / given->tasks;
    return share >= CPU_COUNT(&own) || set_number("OMP_NUM_THREADS", share ? (int)share : 1);
}

bool environment_set(const options *given, const job_contact *contact, const job_ranks *ranks,
                     const task_place *place)
{
    return set_library(given, contact, place) && set_ranks(given, ranks, place->slot) &&
           set_run(given, contact, place->restarts) && set_thread_count(given);
}
