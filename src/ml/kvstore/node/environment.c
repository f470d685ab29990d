#include "ml/kvstore/node/environment.h"

#include "base/error.h"
#include "ml/data/number.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* Leaves `value` alone if the variable is unset. */
static gc_status read_count(const char *name, long long low, long long high, size_t *value)
{
    const char *text = variable(name);
    if (!text)
        return GC_OK;
    char *end;
    errno = 0;
    long long number = strtoll(text, &end, 10);
    if (errno || *end || number < low || number > high)
        return gc_fail_invalid("%s is \"%s\", but must be a whole number from %lld to %lld", name,
                               text, low, high);
    *value = number;
    return GC_OK;
}

static gc_status read_timeout(double *seconds)
{
    const char *text = variable("GC_TIMEOUT");
    char *end = "";
    *seconds = text ? strtod_l(text, &end, gc_plain_locale()) : 600;
    if (*end || !(*seconds > 0))
        return gc_fail_invalid("GC_TIMEOUT is \"%s\", but must be a positive number of seconds",
                               text);
    return GC_OK;
}

static gc_status read_role(gc_kv_role *role)
{
    const char *text = variable("DMLC_ROLE");
    *role = !text || strcmp(text, "worker") == 0 ? GC_KV_WORKER
            : strcmp(text, "server") == 0        ? GC_KV_SERVER
                                                 : GC_KV_SCHEDULER;
    if (*role == GC_KV_SCHEDULER && strcmp(text, "scheduler") != 0)
        return gc_fail_invalid("DMLC_ROLE is \"%s\", but must be worker, server or scheduler",
                               text);
    return GC_OK;
}

gc_status gc_kv_complete_options(gc_kvstore_options *options)
{
    if (!options->role)
        GC_TRY(read_role(&options->role));
    if (options->role != GC_KV_WORKER && options->role != GC_KV_SERVER &&
        options->role != GC_KV_SCHEDULER)
        return gc_fail_invalid("%d is not a gc_kv_role", options->role);
    if (!options->task != !options->group)
        return gc_fail_invalid("a kvstore takes a task and a group together, or neither");
    if (!options->shard_bound) {
        options->shard_bound = 1000000;
        GC_TRY(read_count("MXNET_KVSTORE_BIGARRAY_BOUND", 1, INT64_MAX, &options->shard_bound));
    }
    if (!options->copies) {
        options->copies = 1;
        GC_TRY(read_count("GC_KVSTORE_COPIES", 1, 2, &options->copies));
    }
    if (options->copies > 2)
        return gc_fail_invalid("a kvstore keeps 1 or 2 copies, not %zu", options->copies);
    if (options->timeout == 0)
        GC_TRY(read_timeout(&options->timeout));
    if (!(options->timeout > 0))
        return gc_fail_invalid("the timeout must be a positive number of seconds");
    return GC_OK;
}

static gc_status read_root(gc_kv_address address)
{
    const char *host = variable("DMLC_PS_ROOT_URI");
    size_t port = 0;
    GC_TRY(read_count("DMLC_PS_ROOT_PORT", 1, 65535, &port));
    if (!host || !port)
        return gc_fail_invalid(
            "set DMLC_PS_ROOT_URI and DMLC_PS_ROOT_PORT to the scheduler's place");
    if (!variable("GC_TOKEN"))
        return gc_fail_invalid("set GC_TOKEN to a secret that all the job's nodes share");
    snprintf(address, sizeof(gc_kv_address), strchr(host, ':') ? "[%s]:%zu" : "%s:%zu", host, port);
    return GC_OK;
}

gc_status gc_kv_read_server_count(const gc_kvstore_options *options, size_t *servers)
{
    *servers = 0;
    return options->task ? GC_OK : read_count("DMLC_NUM_SERVER", 0, 65536, servers);
}

gc_status gc_kv_read_driver(gc_kv_address address, const char **driver)
{
    bool uses_dmlc = !variable("GC_DRIVER") && variable("DMLC_PS_ROOT_URI");
    *driver = uses_dmlc ? address : NULL;
    return uses_dmlc ? read_root(address) : GC_OK;
}

gc_status gc_kv_read_scheduler(gc_kv_address address, const char **token, size_t *workers)
{
    *workers = 0;
    GC_TRY(read_root(address));
    *token = variable("GC_TOKEN");
    GC_TRY(read_count("DMLC_NUM_WORKER", 1, 65536, workers));
    return *workers ? GC_OK : gc_fail_invalid("the scheduler needs DMLC_NUM_WORKER");
}
