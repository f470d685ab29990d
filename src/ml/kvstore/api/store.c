/* Making, describing, serving and freeing a store. */
#include "ml/kvstore/api/store.h"

#include "base/sized.h"
#include "ml/kvstore/client/client.h"
#include "ml/kvstore/local/local.h"
#include "ml/kvstore/replica/replica.h"
#include "ml/kvstore/scheduler/scheduler.h"
#include "ml/kvstore/server/server.h"

static gc_status destroy(gc_kvstore *store)
{
    gc_kv_cluster_withdraw(store->node.cluster);
    gc_kv_engine_free(store->worker.engine);
    gc_driver_free(store->scheduler);
    gc_status status = gc_kv_node_close(&store->node);
    free(store);
    return status;
}

static const gc_kv_backend *choose_backend(const gc_kv_node *node)
{
    if (!node->cluster)
        return &gc_kv_local_backend;
    return gc_kv_cluster_job(node->cluster)->servers ? &gc_kv_client_backend
                                                     : &gc_kv_replica_backend;
}

static gc_status open_store(gc_kvstore *store, const gc_kv_type *type, gc_kvstore_options options)
{
    gc_kv_node *node = &store->node;
    GC_TRY(gc_kv_node_open(node, type, options));
    if (node->options.role == GC_KV_SCHEDULER)
        return gc_kv_scheduler_start(node, &store->scheduler);
    if (node->options.role == GC_KV_SERVER)
        return GC_OK;
    const gc_kv_backend *backend = choose_backend(node);
    store->worker.has_servers = backend->has_servers;
    return gc_kv_engine_start(node, backend, &store->worker.engine);
}

gc_status gc_kvstore_create(const char *type, const gc_kvstore_options *options, gc_kvstore **store)
{
    GC_REQUIRE(type);
    GC_REQUIRE(store);
    const gc_kv_type *found;
    gc_kvstore_options ours = {0};
    GC_TRY(gc_kv_find_type(type, &found));
    if (options)
        GC_TRY(gc_sized_read(&ours, sizeof ours, options, "gc_kvstore_options"));
    gc_kvstore *made = calloc(1, sizeof *made);
    if (!made)
        return gc_fail_memory();
    gc_failure failure = {0};
    gc_failure_keep_first(&failure, open_store(made, found, ours));
    if (failure.status && made->node.cluster && !made->worker.engine)
        gc_kv_replica_decline(&made->node);
    if (failure.status)
        destroy(made);
    else
        *store = made;
    return gc_failure_raise(&failure);
}

static void stop_worker(gc_kvstore *store, gc_failure *failure)
{
    const gc_kv_worker *worker = &store->worker;
    gc_kv_cluster *cluster = store->node.cluster;
    gc_failure_keep_first(failure, gc_kvstore_wait(store));
    gc_kv_engine_stop(worker->engine);
    if (!cluster || worker->skips_exit_barrier || !gc_kv_engine_leave(worker->engine))
        return;
    gc_kv_cluster_announce(cluster, GC_KV_DONE);
    gc_failure_keep_first(failure, gc_kv_cluster_await_done(cluster, store->node.options.timeout));
}

gc_status gc_kvstore_free(gc_kvstore *store)
{
    if (!store)
        return GC_OK;
    gc_failure failure = {0};
    if (store->worker.engine)
        stop_worker(store, &failure);
    gc_failure_keep_first(&failure, destroy(store));
    return gc_failure_raise(&failure);
}

void gc_kvstore_set_barrier_before_exit(gc_kvstore *store, bool barrier)
{
    if (store)
        store->worker.skips_exit_barrier = !barrier;
}

const char *gc_kvstore_type(const gc_kvstore *store)
{
    return store ? store->node.type->name : NULL;
}

gc_kv_role gc_kvstore_role(const gc_kvstore *store)
{
    return store ? store->node.options.role : 0;
}

int gc_kvstore_rank(const gc_kvstore *store)
{
    return store ? store->node.position.rank : -1;
}

int gc_kvstore_size(const gc_kvstore *store)
{
    return store ? store->node.position.size : -1;
}

bool gc_kvstore_joined_late(const gc_kvstore *store)
{
    return store && store->node.cluster && gc_kv_cluster_job(store->node.cluster)->late;
}

void gc_kvstore_set_step(gc_kvstore *store, uint64_t step)
{
    if (store)
        store->node.step = step;
}

uint64_t gc_kvstore_step(const gc_kvstore *store)
{
    return store ? store->node.step : 0;
}

static gc_status check_knows_roles(const gc_kvstore *store)
{
    if (store->scheduler)
        return gc_fail_invalid("the scheduler does not know its nodes' roles; ask on another node");
    return GC_OK;
}

gc_status gc_kvstore_dead_nodes(gc_kvstore *store, int nodes, int *count)
{
    GC_REQUIRE(store);
    GC_REQUIRE(count);
    if (nodes < 1)
        return gc_fail_invalid("%d names no nodes", nodes);
    GC_TRY(check_knows_roles(store));
    if (store->node.type->distributed)
        return gc_kv_cluster_count_dead(store->node.cluster, nodes, count);
    *count = 0;
    return GC_OK;
}

gc_status gc_kvstore_missing_servers(gc_kvstore *store, int *count)
{
    GC_REQUIRE(store);
    GC_REQUIRE(count);
    GC_TRY(check_knows_roles(store));
    if (store->node.type->distributed)
        return gc_kv_cluster_count_missing(store->node.cluster, count);
    *count = 0;
    return GC_OK;
}

gc_status gc_kvstore_run_server(gc_kvstore *store, gc_kv_controller_fn *controller, void *context)
{
    GC_REQUIRE(store);
    if (store->scheduler)
        return gc_kv_scheduler_run(&store->node, store->scheduler);
    if (store->node.options.role != GC_KV_SERVER)
        return gc_fail_invalid("this node is a worker, and cannot serve");
    if (!gc_kv_cluster_group(store->node.cluster))
        return gc_fail_invalid("this server has finished");
    return gc_kv_serve(&store->node, controller, context);
}
