/* When a primary may run a request, and when it may reply. */
#include "ml/kvstore/server/private.h"

gc_status gc_kv_primary_accept(gc_kv_request *request)
{
    gc_kv_shard *shard = request->shard;
    if (!shard->share->is_primary)
        return gc_kv_reply_not_primary(request);
    if (gc_kv_tasks_find(&shard->share->server->workers, request->source) < 0) {
        gc_kv_request_free(request);
        return GC_OK;
    }
    /* Nobody may see a change that the backup lacks, and the log may still have to read it. */
    if (shard->unacknowledged) {
        STAILQ_INSERT_TAIL(&shard->deferred, request, next);
        return GC_OK;
    }
    return gc_kv_receipt_find(request) ? gc_kv_reply_from_receipt(request)
                                       : gc_kv_request_run(request);
}

/* Workers hear of an admission before the barrier that made it ends. */
static gc_status announce_if_due(gc_kv_shard *shard)
{
    return shard->share->index == 0 && !*shard->label ? gc_kv_workers_announce(shard->share)
                                                      : GC_OK;
}

gc_status gc_kv_primary_commit(gc_kv_shard *shard, gc_kv_change change, gc_kv_request **requests,
                               size_t count, gc_status status)
{
    gc_kv_share *share = shard->share;
    for (size_t i = 0; share->server->job->has_backups && i < count; i++) {
        const gc_kv_record *record = &requests[i]->record;
        gc_kv_receipt receipt = {.worker = requests[i]->source,
                                 .sequence = record->sequence,
                                 .status = status,
                                 .number = record->number};
        GC_TRY(gc_kv_receipt_keep(shard, receipt, gc_last_error()));
    }
    if (share->partner >= 0) {
        for (size_t i = 0; i < count; i++)
            STAILQ_INSERT_TAIL(&shard->unanswered, requests[i], next);
        return gc_kv_log_append(shard, change, share->commands.count - 1);
    }
    GC_TRY(announce_if_due(shard));
    for (size_t i = 0; i < count; i++)
        GC_TRY(gc_kv_reply_with_value(requests[i], status));
    return GC_OK;
}

gc_status gc_kv_primary_resume(gc_kv_shard *shard)
{
    if (!shard->share->is_primary || shard->unacknowledged)
        return GC_OK;
    GC_TRY(announce_if_due(shard));
    for (gc_kv_request *request; (request = gc_kv_queue_take(&shard->unanswered));)
        GC_TRY(gc_kv_reply_from_receipt(request));
    GC_TRY(gc_kv_round_close_if_full(shard));
    for (gc_kv_request *request;
         !shard->unacknowledged && (request = gc_kv_queue_take(&shard->deferred));)
        GC_TRY(gc_kv_primary_accept(request));
    return GC_OK;
}
