/* A backup applies its primary's log, an entry at a time. */
#include "ml/kvstore/server/private.h"

gc_status gc_kv_backup_receive(gc_kv_request *record)
{
    gc_kv_share *share = record->shard->share;
    if (record->record.kind == GC_KV_ENTRY_DATA) {
        share->entry_data = record;
        return GC_OK;
    }
    gc_status status = gc_kv_entry_apply(share->entry_data, record);
    gc_kv_backup_discard(share);
    gc_kv_request_free(record);
    GC_TRY(status);
    gc_kv_record acknowledgement = {.kind = GC_KV_ACKNOWLEDGEMENT, .share = share->index};
    return gc_kv_endpoint_put(share->server->endpoint, share->partner, acknowledgement, NULL, NULL);
}

void gc_kv_backup_discard(gc_kv_share *share)
{
    if (share->entry_data)
        gc_kv_request_free(share->entry_data);
    share->entry_data = NULL;
}
