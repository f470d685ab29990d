/* A server's loop: taking records in, and following membership. */
#include "ml/kvstore/server/server.h"

#include "ml/kvstore/server/private.h"

#include <math.h>
#include <string.h>

static bool is_of_log(const gc_kv_record *record)
{
    return record->kind >= GC_KV_ENTRY_DENSE;
}

static gc_status on_payload(gc_kv_request *request)
{
    return is_of_log(&request->record) ? gc_kv_backup_receive(request, true)
                                       : gc_kv_primary_accept(request);
}

static gc_status take_payload(gc_kv_server *server, gc_kv_request *request, const void *payload)
{
    const gc_kv_record *record = &request->record;
    bool dense =
        record->kind == GC_KV_ENTRY_DENSE ||
        (record->kind == GC_KV_PUSH && !(record->flags & (GC_KV_AS_ROWS | GC_KV_AS_CODES)));
    GC_TRY(dense ? gc_kv_shard_borrow(request->shard, &request->value.dense)
                 : gc_kv_bytes_create(record->bytes, &request->value.dense));
    request->pooled = dense;
    if (!(record->flags & GC_KV_RENDEZVOUS)) {
        memcpy(request->value.dense->data, payload, record->bytes);
        return on_payload(request);
    }
    request->is_arriving = true;
    GC_TRY(gc_kv_endpoint_transfer(server->endpoint, GC_RECEIVE, request->source, record,
                                   request->value.dense, request));
    gc_kv_record clear = {
        .kind = GC_KV_CLEAR_TO_SEND, .share = record->share, .key_index = record->key_index};
    return gc_kv_endpoint_put(server->endpoint, request->source, clear, NULL, NULL);
}

static gc_status take_request(gc_kv_share *share, gc_task_id source, const gc_kv_record *record,
                              const char *text, const void *payload)
{
    gc_kv_request *request = malloc(sizeof *request);
    if (!request)
        return gc_fail_memory();
    *request = (gc_kv_request){.source = source, .record = *record};
    LIST_INSERT_HEAD(&share->server->requests, request, entry);
    if (record->kind == GC_KV_INIT) {
        memcpy(&request->layout, text, sizeof request->layout);
        text += sizeof request->layout;
    }
    GC_TRY(gc_kv_shard_find(share, text, &request->shard));
    if (is_of_log(record))
        STAILQ_INSERT_TAIL(&share->unapplied, request, next);
    else if (!share->is_primary)
        return gc_kv_reply_not_primary(request);
    return take_payload(share->server, request, payload);
}

static gc_status on_record(void *self, gc_task_id source, const gc_kv_record *record,
                           const char *text, const void *payload)
{
    gc_kv_server *server = self;
    if (record->kind == GC_KV_WORKER_LIST)
        return gc_kv_workers_add(server, payload, record->bytes / sizeof source);
    gc_kv_share *share = gc_kv_share_find(server, record->share);
    /* Only servers send the other kinds, and a former partner's last records count no more. */
    if (record->kind >= GC_KV_REPLY && source != share->partner)
        return GC_OK;
    if (record->kind == GC_KV_CLEAR_TO_SEND)
        return gc_kv_log_on_clear_to_send(share);
    if (record->kind == GC_KV_ACKNOWLEDGEMENT)
        return gc_kv_log_on_acknowledgement(share);
    return take_request(share, source, record, text, payload);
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
    if (completion->kind == GC_RECEIVE && completion->status == GC_OK)
        return on_payload(request);
    bool is_harmless =
        completion->status == GC_ERR_MEMBERSHIP ||
        (completion->status == GC_ERR_TIMEOUT && !is_partner(self, completion->peer));
    GC_TRY(is_harmless ? GC_OK : completion->status);
    if (request && is_of_log(&request->record))
        return gc_kv_backup_receive(request, false);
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
    for (gc_time due = 0; has_work(server);) {
        gc_kv_wakeup_wait(&node->wakeup, due);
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
                           .context = context,
                           .pool_indices = json_object()};
    gc_failure failure = {0};
    /* A spare that was never needed has no rank. */
    if (server.job->server_rank >= 0)
        gc_failure_keep_first(&failure, server.pool_indices ? serve(&server) : gc_fail_memory());
    gc_kv_cluster_withdraw(node->cluster);
    gc_kv_endpoint_close(server.endpoint);
    for (gc_kv_request *request = LIST_FIRST(&server.requests), *next; request; request = next) {
        next = LIST_NEXT(request, entry);
        gc_kv_request_free(request);
    }
    for (int i = 0; i < server.share_count; i++) {
        gc_kv_log_discard(&server.shares[i].log);
        gc_kv_share_release(&server.shares[i]);
    }
    gc_kv_pools_release(&server);
    free(server.workers.items);
    return gc_failure_raise(&failure);
}
