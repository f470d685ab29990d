/* A server's loop: taking records in, and following membership. */
#include "ml/kvstore/server/server.h"

#include "ml/kvstore/server/private.h"

#include <math.h>
#include <string.h>

static gc_status take_payload(gc_kv_request *request, gc_kv_arrival *arrival)
{
    const gc_kv_record *record = &request->record;
    gc_tensor **payload = &request->value.dense;
    if (arrival->apart) {
        *payload = arrival->apart;
        arrival->apart = NULL;
    } else {
        GC_TRY(gc_kv_payload_create(gc_kv_endpoint_pool(request->shard->share->server->endpoint),
                                    record, payload));
        if (record->bytes)
            memcpy((*payload)->data, arrival->payload, record->bytes);
    }
    request->pooled = record->flags & GC_KV_AS_DENSE;
    if (request->pooled)
        gc_kv_reinterpret(*payload, request->shard->param.value);
    return GC_OK;
}

static gc_status take_request(gc_kv_share *share, gc_kv_arrival *arrival)
{
    gc_kv_request *request = malloc(sizeof *request);
    if (!request)
        return gc_fail_memory();
    *request = (gc_kv_request){.source = arrival->source, .record = *arrival->record};
    LIST_INSERT_HEAD(&share->server->requests, request, entry);
    const char *label = arrival->text;
    if (request->record.kind == GC_KV_INIT) {
        memcpy(&request->layout, label, sizeof request->layout);
        label += sizeof request->layout;
    }
    GC_TRY(gc_kv_shard_find(share, label, &request->shard));
    bool is_of_log = request->record.kind >= GC_KV_ENTRY_DATA;
    if (!is_of_log && !share->is_primary)
        return gc_kv_reply_not_primary(request);
    GC_TRY(take_payload(request, arrival));
    return is_of_log ? gc_kv_backup_receive(request) : gc_kv_primary_accept(request);
}

static gc_status take_record(gc_kv_server *server, gc_kv_arrival *arrival)
{
    const gc_kv_record *record = arrival->record;
    if (record->kind == GC_KV_WORKER_LIST)
        return gc_kv_workers_add(server, arrival->payload, record->bytes / sizeof(gc_task_id));
    gc_kv_share *share = gc_kv_share_find(server, record->share);
    /* Only servers send the other kinds, and a former partner's last records count no more. */
    if (record->kind >= GC_KV_REPLY && arrival->source != share->partner)
        return GC_OK;
    if (record->kind == GC_KV_ACKNOWLEDGEMENT)
        return gc_kv_log_on_acknowledgement(share);
    return take_request(share, arrival);
}

/* Replies leave after each frame, and do not wait for the updates of the next. */
static gc_status on_record(void *self, gc_kv_arrival *arrival)
{
    gc_kv_server *server = self;
    GC_TRY(take_record(server, arrival));
    return arrival->ends_frame ? gc_kv_endpoint_flush(server->endpoint) : GC_OK;
}

static bool is_partner(const gc_kv_server *server, gc_task_id task)
{
    for (int i = 0; i < server->share_count; i++)
        if (server->shares[i].partner == task)
            return true;
    return false;
}

/*
 * A failed transfer with one worker must not end the store for all. The cluster reports a lost
 * node, and a worker that does not take its reply in time will time out by itself. A log cannot go
 * on with a gap.
 */
static gc_status on_transfer(void *self, const gc_kv_completion *completion)
{
    gc_kv_request *request = completion->owner;
    bool is_harmless =
        completion->status == GC_ERR_MEMBERSHIP ||
        (completion->status == GC_ERR_TIMEOUT && !is_partner(self, completion->peer));
    GC_TRY(is_harmless ? GC_OK : completion->status);
    if (request)
        gc_kv_request_free(request);
    return GC_OK;
}

/* A replacement learns who the workers are only when they first write to it. */
static bool has_work(gc_kv_server *server)
{
    return server->workers.count ||
           (server->job->late && gc_kv_cluster_has_workers(server->node->cluster));
}

static gc_status follow_membership(gc_kv_server *server)
{
    bool changed;
    GC_TRY(gc_kv_cluster_check(server->node->cluster, &server->membership_version, &changed));
    if (!changed)
        return GC_OK;
    GC_TRY(gc_kv_workers_follow(server));
    gc_status status = GC_OK;
    for (int i = 0; server->job->has_backups && status == GC_OK && i < server->share_count; i++)
        status = gc_kv_failover_follow(&server->shares[i]);
    /* The other servers leave when the workers have, which is no loss. */
    return status == GC_ERR_MEMBERSHIP && !gc_kv_cluster_has_workers(server->node->cluster)
               ? GC_OK
               : status;
}

static gc_status start(gc_kv_server *server)
{
    const gc_kv_job *job = server->job;
    for (int i = 0; !job->late && i < job->initial_workers.count; i++)
        GC_TRY(gc_array_append(&server->workers, job->initial_workers.items[i]));
    server->announced = server->workers.count;
    GC_TRY(gc_kv_endpoint_open(server->node, &server->endpoint));
    while (server->share_count < 1 + job->has_backups) {
        int index = (job->server_rank + job->servers - server->share_count) % job->servers;
        gc_kv_share *share = &server->shares[server->share_count++];
        GC_TRY(gc_kv_share_open(server, index, share));
        GC_TRY(gc_kv_failover_start(share));
    }
    gc_kv_cluster_announce(server->node->cluster, GC_KV_ACTIVE);
    return GC_OK;
}

static gc_status serve(gc_kv_server *server)
{
    static const gc_kv_handlers handlers = {on_record, on_transfer};
    gc_kv_node *node = server->node;
    GC_TRY(start(server));
    gc_kv_wakeup_signal(&node->wakeup);
    for (gc_time due = 0; has_work(server);) {
        gc_kv_wakeup_wait(&node->wakeup, LIST_EMPTY(&server->requests) ? GC_FOREVER : due);
        GC_TRY(gc_kv_endpoint_dispatch(server->endpoint, &handlers, server, &(bool){false}));
        GC_TRY(follow_membership(server));
        gc_time now = gc_now();
        if (now >= due) {
            for (int i = 0; i < server->share_count; i++)
                GC_TRY(gc_kv_workers_expire_rounds(&server->shares[i], now));
            due = now + gc_duration(fmin(1, node->options.timeout / 4));
        }
        GC_TRY(gc_kv_endpoint_flush(server->endpoint));
    }
    return GC_OK;
}

gc_status gc_kv_serve(gc_kv_node *node, gc_kv_controller_fn *controller, void *context)
{
    gc_kv_server server = {.node = node,
                           .job = gc_kv_cluster_job(node->cluster),
                           .controller = controller,
                           .context = context};
    gc_failure failure = {0};
    /* A spare that was never needed has no rank. */
    if (server.job->server_rank >= 0)
        gc_failure_keep_first(&failure, serve(&server));
    gc_kv_cluster_withdraw(node->cluster);
    for (gc_kv_request *request = LIST_FIRST(&server.requests), *next; request; request = next) {
        next = LIST_NEXT(request, entry);
        gc_kv_request_free(request);
    }
    for (int i = 0; i < server.share_count; i++) {
        gc_kv_log_discard(&server.shares[i].log);
        gc_kv_share_release(&server.shares[i]);
    }
    gc_kv_endpoint_close(server.endpoint);
    free(server.workers.items);
    return gc_failure_raise(&failure);
}
