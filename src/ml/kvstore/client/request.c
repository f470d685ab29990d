#include "ml/kvstore/client/request.h"

#include <string.h>

static gc_status make_payload(gc_context *context, const gc_kv_op *op, gc_kv_request_part *part,
                              gc_kv_record *record)
{
    const gc_kv_layout *layout = &op->key->layout;
    const gc_kv_value *sum = op->inputs.items;
    gc_kv_range range = part->range;
    if (op->kind >= GC_KV_BARRIER)
        return gc_tensor_share(op->body, &part->payload);
    if (op->kind == GC_KV_RESTORE) {
        record->step = op->state->steps;
        record->number = gc_kv_state_parts(op->state);
        return gc_kv_state_pack(context, op->state, range, &part->payload);
    }
    if (op->ids)
        return gc_kv_rows_pack(context, op->ids, NULL, gc_kv_layout_width(layout), range,
                               &part->payload);
    if (!sum)
        return gc_kv_bytes_create(0, &part->payload);
    if (sum->rows) {
        record->flags |= GC_KV_AS_ROWS;
        return gc_kv_rows_pack(context, sum->rows->host_indices, sum->rows->values,
                               sum->rows->width, range, &part->payload);
    }
    if (op->body) {
        record->flags |= GC_KV_AS_CODES;
        range = (gc_kv_range){gc_quantiser_words(layout->quantiser, range.offset),
                              gc_quantiser_words(layout->quantiser, range.count)};
    } else if (op->kind == GC_KV_PUSH) {
        record->flags |= GC_KV_AS_DENSE;
    }
    gc_tensor slice = gc_kv_slice(op->body ? op->body : sum->dense, range.offset, range.count);
    return gc_tensor_mirror(context, &slice, GC_DEVICE_CPU, &part->payload);
}

static gc_status make_target(const gc_kv_client_request *request, gc_kv_request_part *part)
{
    const gc_kv_op *op = request->op;
    gc_kv_range range = part->range;
    if (op->kind == GC_KV_FETCH)
        return gc_kv_bytes_create(GC_KV_PARTS * range.count *
                                      gc_type_size(gc_kv_layout_stored_type(&op->key->layout)),
                                  &part->target);
    if (!request->pulled)
        return GC_OK;
    if (op->ids) {
        size_t width = gc_kv_layout_width(&op->key->layout), first;
        range.count = width * gc_kv_rows_locate(op->ids, width, range, &first);
        range.offset = width * first;
    }
    return gc_tensor_view(request->pulled, range.offset, 1, &range.count, &part->target);
}

/* Replies go straight into the first output, if it is laid out as they are. */
static gc_status make_pulled(gc_context *context, gc_kv_client_request *request)
{
    const gc_kv_op *op = request->op;
    gc_tensor prototype = gc_kv_key_prototype(op->key, GC_DEVICE_CPU);
    gc_tensor *out = op->outputs.items->dense;
    if (out && !op->ids && out->device == GC_DEVICE_CPU && out->type == prototype.type)
        return gc_tensor_share(out, &request->pulled);
    if (op->ids)
        prototype.shape[0] = op->ids->count;
    return gc_kv_allocate_like(context, &prototype, &request->pulled);
}

static gc_status make_part(gc_context *context, gc_kv_client_request *request, int share)
{
    const gc_kv_op *op = request->op;
    gc_kv_request_part *part = &request->parts[share];
    gc_kv_record *record = &part->record;
    *record = (gc_kv_record){.kind = (int16_t)op->kind,
                             .share = share,
                             .key_index = op->key->index,
                             .sequence = op->key->writes,
                             .number = op->number,
                             .step = op->step};
    GC_TRY(make_payload(context, op, part, record));
    GC_TRY(make_target(request, part));
    record->bytes = gc_tensor_bytes(part->payload);
    if (record->bytes > GC_KV_INLINE_BYTES)
        record->flags |= GC_KV_APART;
    if (part->target)
        record->flags |= GC_KV_WANTS_VALUE;
    if (part->target && gc_tensor_bytes(part->target) > GC_KV_INLINE_BYTES)
        record->flags |= GC_KV_REPLY_APART;
    part->request = request;
    part->attempt.server = -1;
    request->unfinished++;
    return GC_OK;
}

gc_status gc_kv_client_request_create(const gc_kv_node *node, gc_kv_op *op,
                                      gc_kv_client_request **request)
{
    gc_kv_key *key = op->key;
    int shares = gc_kv_cluster_job(node->cluster)->servers;
    gc_kv_client_request *made = *request = calloc(1, sizeof *made + shares * sizeof *made->parts);
    if (!made)
        return gc_fail_memory();
    made->op = op;
    made->shares = shares;
    key->writes += gc_kv_writes(op->kind);
    if (op->kind == GC_KV_PUSH)
        GC_TRY(gc_kv_op_prepare(node, op));
    if (op->outputs.count)
        GC_TRY(make_pulled(node->context, made));
    for (int share = 0; share < shares; share++) {
        /* Every share gets an init, and so notices if workers shard the key differently. */
        bool involved = op->kind >= GC_KV_BARRIER
                            ? op->kind != GC_KV_BARRIER || share == 0
                            : gc_kv_layout_shard(&key->layout, key->label, share, shares,
                                                 &made->parts[share].range) ||
                                  op->kind == GC_KV_INIT;
        if (involved)
            GC_TRY(make_part(node->context, made, share));
    }
    return GC_OK;
}

void gc_kv_client_request_free(gc_kv_client_request *request)
{
    if (!request)
        return;
    for (int i = 0; i < request->shares; i++) {
        gc_tensor_free(request->parts[i].payload);
        gc_tensor_free(request->parts[i].target);
    }
    gc_tensor_free(request->pulled);
    free(request);
}

gc_status gc_kv_request_part_put(const gc_kv_request_part *part, gc_kv_endpoint *endpoint,
                                 gc_task_id server)
{
    const gc_kv_key *key = part->request->op->key;
    gc_kv_record record = part->record;
    char text[sizeof key->layout + sizeof key->label];
    size_t skipped = record.kind == GC_KV_INIT ? 0 : sizeof key->layout;
    memcpy(text, &key->layout, sizeof key->layout);
    memcpy(text + sizeof key->layout, key->label, sizeof key->label);
    record.text_size = (uint32_t)(sizeof key->layout - skipped + strlen(key->label) + 1);
    return gc_kv_endpoint_put(endpoint, server, record, text + skipped, part->payload->data);
}

void gc_kv_request_part_take_reply(gc_kv_request_part *part, const gc_kv_record *reply,
                                   const char *text, const void *payload)
{
    gc_kv_op *op = part->request->op;
    if (reply->status != GC_OK)
        gc_failure_keep_first(&part->request->failure, gc_set_error(reply->status, "%s", text));
    if (!(reply->flags & GC_KV_APART) && reply->bytes)
        memcpy(part->target->data, payload, reply->bytes);
    if (op->kind == GC_KV_BARRIER)
        op->number = reply->number;
    if (op->kind == GC_KV_FETCH) {
        part->state_parts = (int)reply->number;
        op->state->steps = (int64_t)reply->step;
    }
}

static gc_status unpack_state(gc_context *context, const gc_kv_client_request *request)
{
    gc_tensor prototype = gc_kv_key_prototype(request->op->key, GC_DEVICE_CPU);
    for (int share = 0; share < request->shares; share++) {
        const gc_kv_request_part *part = &request->parts[share];
        if (!part->target)
            continue;
        GC_TRY(gc_kv_state_create(context, &prototype, part->state_parts, request->op->state));
        GC_TRY(gc_kv_state_unpack(context, part->target->data, part->state_parts, part->range,
                                  request->op->state));
    }
    return GC_OK;
}

gc_status gc_kv_client_request_deliver(gc_context *context, const gc_kv_client_request *request)
{
    GC_TRY(gc_failure_raise(&request->failure));
    return request->op->kind == GC_KV_FETCH
               ? unpack_state(context, request)
               : gc_kv_op_deliver(context, request->op, request->pulled);
}
