/* The ways in which a request ends. */
#include "ml/kvstore/server/private.h"

#include <string.h>

void gc_kv_request_free(gc_kv_request *request)
{
    if (request->pooled) {
        gc_kv_pool_give(gc_kv_endpoint_pool(request->shard->share->server->endpoint),
                        request->value.dense);
        request->value.dense = NULL;
    }
    gc_kv_value_release(&request->value);
    LIST_REMOVE(request, entry);
    free(request);
}

static gc_status send_reply(gc_kv_request *request, int16_t kind, gc_status status,
                            const gc_tensor *payload)
{
    gc_kv_endpoint *endpoint = request->shard->share->server->endpoint;
    gc_tensor nothing = {.type = GC_UINT8, .device = GC_DEVICE_CPU, .ndim = 1};
    if (status != GC_OK || !payload)
        payload = &nothing;
    gc_kv_record reply = request->record;
    reply.kind = kind;
    reply.flags = reply.flags & GC_KV_REPLY_APART ? GC_KV_APART : 0;
    reply.status = status;
    reply.text_size = status == GC_OK ? 0 : (uint32_t)strlen(gc_last_error()) + 1;
    reply.bytes = gc_tensor_bytes(payload);
    GC_TRY(gc_kv_endpoint_put(endpoint, request->source, reply, gc_last_error(), payload->data));
    if (reply.flags)
        return gc_kv_endpoint_send(endpoint, request->source, &reply, payload, request);
    gc_kv_request_free(request);
    return GC_OK;
}

gc_status gc_kv_reply(gc_kv_request *request, gc_status status, const gc_tensor *payload)
{
    return send_reply(request, GC_KV_REPLY, status, payload);
}

gc_status gc_kv_reply_not_primary(gc_kv_request *request)
{
    return send_reply(request, GC_KV_NOT_PRIMARY, GC_OK, NULL);
}

/* Under dist_async the value may change while it is being sent, so the reply carries a copy. */
gc_status gc_kv_reply_with_value(gc_kv_request *request, gc_status status)
{
    gc_kv_shard *shard = request->shard;
    const gc_kv_node *node = shard->share->server->node;
    const gc_tensor *value = request->record.flags & GC_KV_WANTS_VALUE ? shard->param.value : NULL;
    if (status != GC_OK || !value || !node->type->asynchronous ||
        !(request->record.flags & GC_KV_REPLY_APART))
        return gc_kv_reply(request, status, value);
    if (!request->pooled) {
        gc_kv_value_release(&request->value);
        GC_TRY(gc_kv_shard_borrow(shard, &request->value.dense));
        request->pooled = true;
    }
    GC_TRY(gc_tensor_copy(node->context, value, request->value.dense));
    return gc_kv_reply(request, GC_OK, request->value.dense);
}

/* A synchronous value is still that round's, since the next round needs this worker too. */
gc_status gc_kv_reply_from_receipt(gc_kv_request *request)
{
    const gc_kv_receipt *receipt = gc_kv_receipt_find(request);
    request->record.number = receipt->number;
    if (receipt->status != GC_OK)
        gc_set_error(receipt->status, "%s", receipt->error);
    return gc_kv_reply_with_value(request, receipt->status);
}
