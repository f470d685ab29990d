/* Making, describing, serving and freeing a store. */
#include "ml/kvstore/store.h"

#include "base/sized.h"
#include "ml/kvstore/team.h"

#include <math.h>
#include <strings.h>

static const gc_kv_type types[] = {
    {.name = "local"},
    {.name = "device", .on_gpu = true},
    {.name = "nccl", .on_gpu = true, .dense_only = true},
    {.name = "dist_sync", .distributed = true},
    {.name = "dist_device_sync", .distributed = true, .on_gpu = true},
    {.name = "dist_async", .distributed = true, .asynchronous = true}};

static gc_status find_type(const char *name, const gc_kv_type **type)
{
    for (*type = types; *type < types + sizeof types / sizeof *types; ++*type)
        if (strcasecmp(name, (*type)->name) == 0)
            return GC_OK;
    return gc_fail_invalid("\"%s\" is no kvstore type: there are local, device, nccl, dist_sync, "
                           "dist_device_sync and dist_async",
                           name);
}

static gc_status destroy(gc_kvstore *store)
{
    gc_kv_cluster_withdraw(&store->cluster);
    if (store->link)
        store->backend->close(store);
    gc_status status = gc_kv_cluster_close(&store->cluster);
    gc_driver_free(store->driver);
    for (size_t i = 0; i < store->keys.count; i++)
        gc_kv_key_free(store->keys.items[i]);
    free(store->keys.items);
    free(store->ready.items);
    json_decref(store->places);
    gc_context_free(store->context);
    free(store);
    return status;
}

static gc_status open_store(gc_kvstore *store)
{
    GC_TRY(gc_kv_complete_options(store));
    GC_TRY(gc_context_create(&store->context));
    if (!store->places)
        return gc_fail_memory();
    gc_kv_role role = store->cluster.self.role = store->options.role;
    if (store->type->on_gpu && role == GC_KV_WORKER) {
        store->device = gc_context_device(store->options.context);
        if (gc_context_set_device(store->context, store->device) != GC_OK ||
            gc_context_set_mode(store->context, GC_MODE_GPU) != GC_OK)
            return gc_fail(GC_ERR_DEVICE, "a kvstore of type %s needs a GPU: %s", store->type->name,
                           gc_last_error());
    }
    const gc_kv_cluster *cluster = &store->cluster;
    if (store->type->distributed)
        GC_TRY(gc_kv_enter_job(store));
    if (role == GC_KV_SERVER)
        store->place = store->latest = (gc_kv_place){
            gc_kv_tasks_find(&cluster->servers, cluster->self.task), (int)cluster->founders.count};
    if (role != GC_KV_WORKER)
        return GC_OK;
    store->backend = !store->type->distributed ? &gc_kv_local
                     : cluster->servers.count  ? &gc_kv_client
                                               : &gc_kv_collective;
    return gc_kv_engine_start(store);
}

gc_status gc_kvstore_create(const char *type, const gc_kvstore_options *options, gc_kvstore **store)
{
    GC_REQUIRE(type);
    GC_REQUIRE(store);
    const gc_kv_type *found;
    gc_kvstore_options ours = {0};
    GC_TRY(find_type(type, &found));
    if (options)
        GC_TRY(gc_sized_read(&ours, sizeof ours, options, "gc_kvstore_options"));
    gc_kvstore *made = malloc(sizeof *made);
    if (!made)
        return gc_fail_memory();
    *made = (gc_kvstore){.type = found,
                         .options = ours,
                         .device = GC_DEVICE_CPU,
                         .cluster = {.bell = &made->bell,
                                     .changed = PTHREAD_COND_INITIALIZER,
                                     .self.type = (int)(found - types)},
                         .control.declared = true,
                         .bell = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, false},
                         .finished = PTHREAD_COND_INITIALIZER,
                         .places = json_object()};
    STAILQ_INIT(&made->control.ops);
    gc_failure failure = {0};
    gc_failure_keep_first(&failure, open_store(made));
    if (failure.status && !made->link)
        gc_kv_team_decline(made);
    if (failure.status)
        destroy(made);
    else
        *store = made;
    return gc_failure_raise(&failure);
}

gc_status gc_kvstore_free(gc_kvstore *store)
{
    if (!store)
        return GC_OK;
    gc_failure failure = {0};
    if (store->engine.running)
        gc_failure_keep_first(&failure, gc_kvstore_wait(store));
    gc_kv_engine_stop(store);
    if (store->link && !store->leaves_at_once) {
        if (store->backend == &gc_kv_collective)
            store->backend->close(store);
        gc_kv_cluster_announce(&store->cluster, GC_KV_DONE);
        gc_failure_keep_first(&failure,
                              gc_kv_cluster_await_done(&store->cluster, store->options.timeout));
    }
    gc_failure_keep_first(&failure, destroy(store));
    return gc_failure_raise(&failure);
}

void gc_kvstore_set_barrier_before_exit(gc_kvstore *store, bool barrier)
{
    if (store)
        store->leaves_at_once = !barrier;
}

const char *gc_kvstore_type(const gc_kvstore *store)
{
    return store ? store->type->name : NULL;
}

gc_kv_role gc_kvstore_role(const gc_kvstore *store)
{
    return store ? store->options.role : 0;
}

int gc_kvstore_rank(const gc_kvstore *store)
{
    return store ? store->place.rank : -1;
}

int gc_kvstore_size(const gc_kvstore *store)
{
    return store ? store->place.size : -1;
}

bool gc_kvstore_joined_late(const gc_kvstore *store)
{
    return store && store->cluster.late;
}

void gc_kvstore_set_step(gc_kvstore *store, uint64_t step)
{
    if (store)
        store->step = step;
}

uint64_t gc_kvstore_step(const gc_kvstore *store)
{
    return store ? store->step : 0;
}

gc_status gc_kvstore_dead_nodes(gc_kvstore *store, int nodes, int *count)
{
    GC_REQUIRE(store);
    GC_REQUIRE(count);
    if (nodes < 1)
        return gc_fail_invalid("%d names no nodes", nodes);
    if (store->driver)
        return gc_fail_invalid("the scheduler does not know its nodes' roles; ask on another node");
    if (store->type->distributed)
        return gc_kv_cluster_count_dead(&store->cluster, nodes, count);
    *count = 0;
    return GC_OK;
}

static gc_status schedule(gc_kvstore *store)
{
    gc_driver_event event = {.struct_size = sizeof event};
    if (gc_driver_next_event(store->driver, store->options.timeout, &event) != GC_OK)
        return gc_fail(GC_ERR_TIMEOUT, "no node reached the scheduler at %s within %g s",
                       gc_driver_address(store->driver), store->options.timeout);
    return gc_driver_wait(store->driver, INFINITY);
}

gc_status gc_kvstore_run_server(gc_kvstore *store, gc_kv_controller_fn *controller, void *context)
{
    GC_REQUIRE(store);
    if (store->driver)
        return schedule(store);
    if (store->options.role != GC_KV_SERVER)
        return gc_fail_invalid("this node is a worker, and cannot serve");
    if (!store->cluster.group)
        return gc_fail_invalid("this server has finished");
    return gc_kv_serve(store, controller, context);
}
