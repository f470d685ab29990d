/* The changes to a share that are on their way to its backup, which applies them in order. */
#include "ml/kvstore/server/private.h"

#include <string.h>

enum {
    /* Entries wait past this much, so a whole share is never packed at once. */
    WINDOW_BYTES = 32 << 20
};

static gc_status send_record(gc_kv_share *share, gc_kv_entry *entry, gc_kv_record record,
                             const gc_tensor *payload)
{
    gc_kv_endpoint *endpoint = share->server->endpoint;
    const char *label = entry->shard->label;
    record.share = share->index;
    record.text_size = (uint32_t)strlen(label) + 1;
    record.bytes = gc_tensor_bytes(payload);
    record.number = entry->change;
    if (record.bytes > GC_KV_INLINE_BYTES)
        record.flags |= GC_KV_APART;
    entry->bytes += record.bytes;
    share->log.bytes += record.bytes;
    GC_TRY(gc_kv_endpoint_put(endpoint, share->partner, record, label, payload->data));
    return record.flags & GC_KV_APART
               ? gc_kv_endpoint_send(endpoint, share->partner, &record, payload, NULL)
               : GC_OK;
}

static gc_status send_entry(gc_kv_share *share, gc_kv_entry *entry)
{
    gc_tensor *data = NULL, *description = NULL;
    bool is_dense = false;
    gc_status status = gc_kv_entry_encode(entry, &data, &is_dense, &description);
    gc_kv_record first = {.kind = GC_KV_ENTRY_DATA, .flags = is_dense ? GC_KV_AS_DENSE : 0};
    if (status == GC_OK)
        status = send_record(share, entry, first, data);
    if (status == GC_OK)
        status = send_record(share, entry, (gc_kv_record){.kind = GC_KV_ENTRY}, description);
    gc_tensor_free(data);
    gc_tensor_free(description);
    return status;
}

static gc_status send_entries(gc_kv_share *share)
{
    gc_kv_log *log = &share->log;
    while (log->unsent && log->bytes < WINDOW_BYTES) {
        gc_kv_entry *entry = log->unsent;
        log->unsent = STAILQ_NEXT(entry, next);
        GC_TRY(send_entry(share, entry));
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

/* Returns the shard that the entry was about. */
static gc_kv_shard *remove_first(gc_kv_log *log)
{
    gc_kv_entry *entry = STAILQ_FIRST(&log->entries);
    gc_kv_shard *shard = entry->shard;
    STAILQ_REMOVE_HEAD(&log->entries, next);
    log->bytes -= entry->bytes;
    shard->unacknowledged--;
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
    log->unsent = NULL;
}
