#include "ml/kvstore/client/routes.h"

gc_status gc_kv_routes_open(gc_kv_routes *routes, gc_kv_cluster *cluster, gc_kv_endpoint *endpoint)
{
    *routes = (gc_kv_routes){.cluster = cluster, .endpoint = endpoint};
    for (int rank = 0; rank < gc_kv_cluster_job(cluster)->servers; rank++)
        GC_TRY(gc_array_append(&routes->servers, gc_kv_cluster_server(cluster, rank)));
    return GC_OK;
}

void gc_kv_routes_release(gc_kv_routes *routes)
{
    free(routes->servers.items);
    free(routes->lost.items);
    free(routes->workers.items);
}

static gc_status send_workers(const gc_kv_routes *routes, gc_task_id server)
{
    gc_kv_record list = {.kind = GC_KV_WORKER_LIST,
                         .bytes = routes->workers.count * sizeof(gc_task_id)};
    return server < 0
               ? GC_OK
               : gc_kv_endpoint_put(routes->endpoint, server, list, NULL, routes->workers.items);
}

bool gc_kv_routes_is_lost(const gc_kv_routes *routes, gc_task_id server)
{
    return gc_kv_tasks_find(&routes->lost, server) >= 0;
}

gc_status gc_kv_routes_lose(gc_kv_routes *routes, gc_task_id server)
{
    if (gc_kv_routes_is_lost(routes, server))
        return GC_OK;
    int rank = gc_kv_tasks_find(&routes->servers, server);
    if (!gc_kv_cluster_job(routes->cluster)->has_backups)
        return gc_kv_cluster_fail_share(routes->cluster, rank);
    if (rank >= 0)
        routes->servers.items[rank] = -1;
    gc_kv_endpoint_cancel(routes->endpoint, server);
    return gc_array_append(&routes->lost, server);
}

gc_status gc_kv_routes_update(gc_kv_routes *routes)
{
    for (int rank = 0; rank < routes->servers.count; rank++) {
        gc_task_id before = routes->servers.items[rank];
        gc_task_id now = gc_kv_cluster_server(routes->cluster, rank);
        if (now == before || gc_kv_routes_is_lost(routes, now))
            continue;
        if (before >= 0)
            GC_TRY(gc_kv_routes_lose(routes, before));
        routes->servers.items[rank] = now;
        GC_TRY(send_workers(routes, now));
    }
    return GC_OK;
}

gc_task_id gc_kv_routes_primary(const gc_kv_routes *routes, int share)
{
    const gc_kv_job *job = gc_kv_cluster_job(routes->cluster);
    gc_task_id own = routes->servers.items[share];
    return own >= 0 || !job->has_backups ? own
                                         : routes->servers.items[gc_kv_backup_rank(job, share)];
}

gc_status gc_kv_routes_set_workers(gc_kv_routes *routes, const gc_kv_tasks *workers, bool has_new)
{
    routes->workers.count = 0;
    for (int i = 0; i < workers->count; i++)
        GC_TRY(gc_array_append(&routes->workers, workers->items[i]));
    for (int rank = 0; has_new && rank < routes->servers.count; rank++)
        GC_TRY(send_workers(routes, routes->servers.items[rank]));
    return GC_OK;
}
