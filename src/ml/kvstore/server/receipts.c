/* A worker has one request out for each key, so a shard needs one receipt for each worker. */
#include "ml/kvstore/server/private.h"

#include <string.h>

static gc_kv_receipt *find_latest(const gc_kv_shard *shard, gc_task_id worker)
{
    for (int i = 0; i < shard->receipts.count; i++)
        if (shard->receipts.items[i].worker == worker)
            return &shard->receipts.items[i];
    return NULL;
}

const gc_kv_receipt *gc_kv_receipt_find(const gc_kv_request *request)
{
    if (!gc_kv_writes(request->record.kind))
        return NULL;
    const gc_kv_receipt *latest = find_latest(request->shard, request->source);
    return latest && latest->sequence == request->record.sequence ? latest : NULL;
}

gc_status gc_kv_receipt_keep(gc_kv_shard *shard, gc_kv_receipt receipt, const char *error)
{
    gc_kv_receipt *latest = find_latest(shard, receipt.worker);
    if (!latest) {
        GC_TRY(gc_array_append(&shard->receipts, (gc_kv_receipt){0}));
        latest = &shard->receipts.items[shard->receipts.count - 1];
    }
    free(latest->error);
    *latest = receipt;
    latest->error = receipt.status == GC_OK ? NULL : strdup(error);
    return receipt.status == GC_OK || latest->error ? GC_OK : gc_fail_memory();
}
