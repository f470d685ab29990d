/* The changes to a share that are on their way to its backup, which applies them in order. */
#include "ml/kvstore/server/private.h"

#include <string.h>

enum {
    /* Entries wait past this much, so a whole share is never packed at once. */
    WINDOW_BYTES = 32 << 20
};

/* Keeps `payload` if it has to wait until it is clear to send, and else frees it. */
static gc_status send_record(gc_kv_share *share, gc_kv_entry *entry, int16_t kind,
                             gc_tensor **payload)
{
    const char *label = entry->shard->label;
    gc_kv_record record = {.kind = kind,
                           .share = share->index,
                           .text_size = (uint32_t)strlen(label) + 1,
                           .bytes = gc_tensor_bytes(*payload),
                           .number = entry->change};
    if (record.bytes > GC_KV_INLINE_BYTES)
        record.flags = GC_KV_RENDEZVOUS;
    entry->bytes += record.bytes;
    share->log.bytes += record.bytes;
    GC_TRY(gc_kv_endpoint_put(share->server->endpoint, share->partner, record, label,
                              (*payload)->data));
    if (!record.flags) {
        gc_tensor_free(*payload);
        *payload = NULL;
    } else if (!share->log.uncleared) {
        share->log.uncleared = entry;
    }
    return GC_OK;
}

static gc_status send_entries(gc_kv_share *share)
{
    gc_kv_log *log = &share->log;
    while (log->unsent && log->bytes < WINDOW_BYTES) {
        gc_kv_entry *entry = log->unsent;
        gc_tensor **data = &entry->withheld[0], **description = &entry->withheld[1];
        bool is_dense;
        log->unsent = STAILQ_NEXT(entry, next);
        GC_TRY(gc_kv_entry_encode(entry, data, &is_dense, description));
        GC_TRY(send_record(share, entry, is_dense ? GC_KV_ENTRY_DENSE : GC_KV_ENTRY_BYTES, data));
        GC_TRY(send_record(share, entry, GC_KV_ENTRY, description));
    }
    return GC_OK;
}

gc_status gc_kv_log_append(gc_kv_shard *shard, gc_kv_change change, int command)
{
    gc_kv_log *log = &shard->share->log;
    gc_kv_entry *entry = malloc(sizeof *entry);
    if (!entry)
        return gc_fail_memory();
    *entry = (gc_kv_entry){.change = change, .shard = shard, .command = command};
    STAILQ_INSERT_TAIL(&log->entries, entry, next);
    if (!log->unsent)
        log->unsent = entry;
    shard->unacknowledged++;
    return send_entries(shard->share);
}

gc_status gc_kv_log_on_clear_to_send(gc_kv_share *share)
{
    gc_kv_entry *entry = share->log.uncleared;
    gc_tensor **payload = &entry->withheld[!entry->withheld[0]];
    gc_status status =
        gc_kv_endpoint_transfer(share->server->endpoint, GC_SEND, share->partner,
                                &(gc_kv_record){.share = share->index}, *payload, NULL);
    gc_tensor_free(*payload);
    *payload = NULL;
    while (entry != share->log.unsent && !entry->withheld[0] && !entry->withheld[1])
        entry = STAILQ_NEXT(entry, next);
    share->log.uncleared = entry == share->log.unsent ? NULL : entry;
    return status;
}

/* Returns the shard that the entry was about. */
static gc_kv_shard *remove_first(gc_kv_log *log)
{
    gc_kv_entry *entry = STAILQ_FIRST(&log->entries);
    gc_kv_shard *shard = entry->shard;
    STAILQ_REMOVE_HEAD(&log->entries, next);
    log->bytes -= entry->bytes;
    shard->unacknowledged--;
    gc_tensor_free(entry->withheld[0]);
    gc_tensor_free(entry->withheld[1]);
    free(entry);
    return shard;
}

gc_status gc_kv_log_on_acknowledgement(gc_kv_share *share)
{
    GC_TRY(gc_kv_primary_resume(remove_first(&share->log)));
    return send_entries(share);
}

void gc_kv_log_discard(gc_kv_log *log)
{
    while (!STAILQ_EMPTY(&log->entries))
        remove_first(log);
    log->unsent = log->uncleared = NULL;
}
