/* Who the workers are: admitting late ones, telling all their ranks, and not waiting for the lost.
 */
#include "ml/kvstore/server/private.h"

#include <string.h>

gc_status gc_kv_workers_add(gc_kv_server *server, const gc_task_id *workers, size_t count)
{
    gc_kv_cluster *cluster = server->node->cluster;
    for (size_t i = 0; i < count; i++) {
        /* Lists mostly agree, and then need no search. */
        if ((i < (size_t)server->workers.count && server->workers.items[i] == workers[i]) ||
            gc_kv_tasks_find(&server->workers, workers[i]) >= 0)
            continue;
        GC_TRY(gc_kv_cluster_admit(cluster, workers[i]));
        if (gc_kv_cluster_state(cluster, workers[i]) < GC_KV_DONE)
            GC_TRY(gc_array_append(&server->workers, workers[i]));
    }
    return GC_OK;
}

gc_status gc_kv_workers_admit(gc_kv_server *server, bool *any)
{
    gc_kv_tasks waiting = {0};
    int older = server->workers.count;
    gc_status status = gc_kv_cluster_list(server->node->cluster, GC_KV_WAITING, &waiting);
    if (status == GC_OK)
        status = gc_kv_workers_add(server, waiting.items, waiting.count);
    free(waiting.items);
    *any = server->workers.count > older;
    return status;
}

/* Sends the list of the announced workers to the first `count` of them. */
static gc_status send_list(const gc_kv_share *share, int count, bool has_new)
{
    const gc_kv_server *server = share->server;
    const gc_task_id *workers = server->workers.items;
    gc_kv_record list = {.kind = GC_KV_WORKER_LIST,
                         .bytes = server->announced * sizeof *workers,
                         .number = has_new,
                         .step = share->term};
    for (int i = 0; i < count; i++)
        GC_TRY(gc_kv_endpoint_put(server->endpoint, workers[i], list, NULL, workers));
    return GC_OK;
}

/* Sends the step and the list to the workers from `first` on. */
static gc_status send_admission(const gc_kv_share *share, int first)
{
    const gc_kv_tasks *workers = &share->server->workers;
    size_t bytes = workers->count * sizeof(gc_task_id);
    uint64_t *admission = malloc(sizeof *admission + bytes);
    if (!admission)
        return gc_fail_memory();
    *admission = share->step;
    memcpy(admission + 1, workers->items, bytes);
    for (int i = first; i < workers->count; i++)
        gc_send(gc_kv_cluster_group(share->server->node->cluster), workers->items[i],
                GC_KV_ADMISSION_TAG, admission, sizeof *admission + bytes);
    free(admission);
    return GC_OK;
}

gc_status gc_kv_workers_announce(gc_kv_share *share)
{
    gc_kv_server *server = share->server;
    int older = server->announced;
    if (older == server->workers.count)
        return GC_OK;
    server->announced = server->workers.count;
    GC_TRY(send_list(share, older, true));
    return send_admission(share, older);
}

/* Late workers enter an asynchronous store at once. */
static gc_status admit_if_asynchronous(gc_kv_share *share)
{
    gc_kv_server *server = share->server;
    bool any = false;
    if (server->workers.count && server->node->type->asynchronous)
        GC_TRY(gc_kv_workers_admit(server, &any));
    return any ? gc_kv_primary_commit(share->shards.items[0], GC_KV_CHANGE_CONTROL, NULL, 0, GC_OK)
               : GC_OK;
}

/* Each worker reads only the message that it waits for. */
gc_status gc_kv_workers_announce_again(gc_kv_share *share)
{
    gc_kv_server *server = share->server;
    server->announced = server->workers.count;
    if (!server->announced)
        return GC_OK;
    GC_TRY(send_list(share, server->announced, true));
    GC_TRY(send_admission(share, 0));
    return admit_if_asynchronous(share);
}

/* What a lost worker put into an open round is dropped, so the round is the survivors' alone. */
static gc_status drop_lost_from_rounds(gc_kv_share *share)
{
    for (int index = 0; index < share->shards.count; index++) {
        gc_kv_shard *shard = share->shards.items[index];
        int kept = 0;
        for (int i = 0; i < shard->round.count; i++) {
            gc_kv_request *request = shard->round.items[i];
            if (gc_kv_tasks_find(&share->server->workers, request->source) >= 0)
                shard->round.items[kept++] = request;
            else
                gc_kv_request_free(request);
        }
        shard->round.count = kept;
        GC_TRY(gc_kv_round_close_if_full(shard));
    }
    return GC_OK;
}

gc_status gc_kv_workers_follow(gc_kv_server *server)
{
    gc_kv_tasks *workers = &server->workers;
    gc_kv_share *first = gc_kv_share_find(server, 0);
    bool leads = first && first->is_primary;
    int kept = 0, before = workers->count, announced = server->announced;
    for (int i = 0; i < before; i++)
        if (gc_kv_cluster_state(server->node->cluster, workers->items[i]) < GC_KV_DONE)
            workers->items[kept++] = workers->items[i];
        else if (i < announced)
            server->announced--;
    workers->count = kept;
    if (leads && kept < before)
        GC_TRY(send_list(first, server->announced, false));
    for (int i = 0; kept < before && i < server->share_count; i++)
        GC_TRY(drop_lost_from_rounds(&server->shares[i]));
    return leads ? admit_if_asynchronous(first) : GC_OK;
}

static gc_task_id find_absent(const gc_kv_tasks *workers, const gc_kv_shard *shard)
{
    for (int rank = 0;; rank++) {
        int i = 0;
        while (i < shard->round.count && shard->round.items[i]->source != workers->items[rank])
            i++;
        if (i == shard->round.count)
            return workers->items[rank];
    }
}

gc_status gc_kv_workers_expire_rounds(gc_kv_share *share, gc_time now)
{
    const gc_kv_tasks *workers = &share->server->workers;
    double timeout = share->server->node->options.timeout;
    for (int i = 0; i < share->shards.count; i++) {
        gc_kv_shard *shard = share->shards.items[i];
        if (!shard->round.count || shard->unacknowledged ||
            now < shard->opened + gc_duration(timeout))
            continue;
        gc_set_error(GC_ERR_TIMEOUT, "%s%s waited %g s for %d of the workers, first task %d",
                     *shard->label ? "key " : "the barrier", shard->label, timeout,
                     workers->count - shard->round.count, find_absent(workers, shard));
        while (shard->round.count)
            GC_TRY(gc_kv_reply(shard->round.items[--shard->round.count], GC_ERR_TIMEOUT, NULL));
    }
    return GC_OK;
}
