/* A backup applies whole entries, in the order of their records, whenever the payloads come. */
#include "ml/kvstore/server/private.h"

static bool is_ready(const gc_kv_request *data)
{
    const gc_kv_request *description = data ? STAILQ_NEXT(data, next) : NULL;
    return description && data->has_arrived && description->has_arrived;
}

static gc_status apply_first(gc_kv_share *share)
{
    gc_kv_request *data = gc_kv_queue_take(&share->unapplied);
    gc_kv_request *description = gc_kv_queue_take(&share->unapplied);
    gc_status status = gc_kv_entry_apply(data, description);
    gc_kv_request_free(data);
    gc_kv_request_free(description);
    GC_TRY(status);
    gc_kv_record acknowledgement = {.kind = GC_KV_ACKNOWLEDGEMENT, .share = share->index};
    return gc_kv_endpoint_put(share->server->endpoint, share->partner, acknowledgement, NULL, NULL);
}

gc_status gc_kv_backup_receive(gc_kv_request *record, bool has_arrived)
{
    gc_kv_share *share = record->shard->share;
    if (record->source != share->partner) {
        gc_kv_request_free(record);
        return GC_OK;
    }
    record->is_arriving = false;
    record->has_arrived = has_arrived;
    while (is_ready(STAILQ_FIRST(&share->unapplied)))
        GC_TRY(apply_first(share));
    return GC_OK;
}

/* No worker has heard of these changes. A record that is arriving is freed when that ends. */
void gc_kv_backup_discard(gc_kv_share *share)
{
    for (gc_kv_request *record; (record = gc_kv_queue_take(&share->unapplied));)
        if (!record->is_arriving)
            gc_kv_request_free(record);
}
