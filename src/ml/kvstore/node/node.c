#include "ml/kvstore/node/node.h"

#include "ml/kvstore/node/environment.h"

#include <strings.h>

static const gc_kv_type types[] = {
    {.name = "local"},
    {.name = "device", .on_gpu = true},
    {.name = "nccl", .on_gpu = true, .uses_nccl = true},
    {.name = "dist_sync", .distributed = true},
    {.name = "dist_device_sync", .distributed = true, .on_gpu = true},
    {.name = "dist_async", .distributed = true, .asynchronous = true}};

gc_status gc_kv_find_type(const char *name, const gc_kv_type **type)
{
    for (*type = types; *type < types + sizeof types / sizeof *types; ++*type)
        if (strcasecmp(name, (*type)->name) == 0)
            return GC_OK;
    return gc_fail_invalid("\"%s\" is no kvstore type: there are local, device, nccl, dist_sync, "
                           "dist_device_sync and dist_async",
                           name);
}

static gc_status use_gpu(gc_kv_node *node)
{
    node->device = gc_context_device(node->options.context);
    if (gc_context_set_device(node->context, node->device) != GC_OK ||
        gc_context_set_mode(node->context, GC_MODE_GPU) != GC_OK)
        return gc_fail(GC_ERR_DEVICE, "a kvstore of type %s needs a GPU: %s", node->type->name,
                       gc_last_error());
    return GC_OK;
}

static gc_status join_job(gc_kv_node *node)
{
    const gc_kvstore_options *options = &node->options;
    size_t servers;
    GC_TRY(gc_kv_read_server_count(options, &servers));
    gc_kv_address address;
    gc_task_options joining = {.struct_size = sizeof joining, .timeout = options->timeout};
    if (!options->task)
        GC_TRY(gc_kv_read_driver(address, &joining.driver));
    GC_TRY(gc_kv_cluster_open(options, &joining, (int)(node->type - types), &node->wakeup,
                              &node->cluster));
    const gc_kv_job *job = gc_kv_cluster_job(node->cluster);
    if (job->servers < (int)servers)
        return gc_fail(GC_ERR_MEMBERSHIP, "DMLC_NUM_SERVER is %zu, but the job has %d servers",
                       servers, job->servers);
    if (node->type->asynchronous && !job->servers)
        return gc_fail_invalid("dist_async needs a server: start the job with gcrun --servers");
    if (job->has_backups && job->servers < 2)
        return gc_fail_invalid("two copies (GC_KVSTORE_COPIES) need two servers or more, but the "
                               "job has one");
    if (options->role == GC_KV_SERVER)
        node->position = (gc_kv_position){job->server_rank, job->initial_workers.count};
    return GC_OK;
}

gc_status gc_kv_node_open(gc_kv_node *node, const gc_kv_type *type, gc_kvstore_options options)
{
    if (!type->distributed)
        options.role = GC_KV_WORKER;
    *node = (gc_kv_node){.type = type,
                         .options = options,
                         .device = GC_DEVICE_CPU,
                         .wakeup = GC_KV_WAKEUP_INITIALIZER};
    GC_TRY(gc_kv_complete_options(&node->options));
    GC_TRY(gc_context_create(&node->context));
    if (type->on_gpu && node->options.role == GC_KV_WORKER)
        GC_TRY(use_gpu(node));
    return type->distributed && node->options.role != GC_KV_SCHEDULER ? join_job(node) : GC_OK;
}

gc_status gc_kv_node_close(gc_kv_node *node)
{
    gc_status status = gc_kv_cluster_close(node->cluster);
    gc_context_free(node->context);
    return status;
}
