/* What a server does for each kind of request. */
#include "ml/kvstore/server/private.h"

static gc_status initialise(gc_kv_shard *shard, gc_kv_request **requests, size_t count)
{
    for (size_t i = 1; i < count; i++)
        GC_TRY(gc_kv_layout_compare(shard->label, &requests[0]->layout, &requests[i]->layout));
    GC_TRY(gc_kv_shard_allocate(shard, &requests[0]->layout));
    return gc_tensor_write(shard->share->server->node->context, requests[0]->value.dense->data,
                           requests[0]->record.bytes, shard->param.value);
}

/* Turns the bytes of a push of rows or codes into a value. */
static gc_status decode(gc_context *context, gc_kv_request *request)
{
    gc_kv_shard *shard = request->shard;
    gc_tensor *bytes = request->value.dense;
    request->value.dense = NULL;
    gc_status status;
    if (request->record.flags & GC_KV_AS_ROWS) {
        status = gc_kv_rows_unpack(context, shard->param.value, bytes->data, bytes->count,
                                   &request->value.rows);
    } else {
        status = gc_kv_shard_borrow(shard, &request->value.dense);
        request->pooled = status == GC_OK;
        if (request->pooled)
            status = gc_kv_decompress(context, shard->layout.quantiser, bytes, false,
                                      request->value.dense);
    }
    gc_tensor_free(bytes);
    return status;
}

static gc_status update(gc_kv_shard *shard, gc_kv_request **requests, size_t count)
{
    const gc_kv_node *node = shard->share->server->node;
    const gc_kv_rule *rule = &shard->share->rule;
    if (node->type->asynchronous && gc_kv_rule_replaces(rule))
        return gc_fail_invalid("dist_async needs an updater or an optimiser on its servers");
    if (count == 0)
        return GC_OK;
    for (size_t i = 0; i < count; i++)
        if (!requests[i]->pooled)
            GC_TRY(decode(node->context, requests[i]));
    gc_kv_value *parts = malloc(count * sizeof *parts);
    if (!parts)
        return gc_fail_memory();
    for (size_t i = 0; i < count; i++)
        parts[i] = requests[i]->value;
    gc_status status = gc_kv_sum(node->context, shard->param.value, parts, count, true);
    if (status == GC_OK)
        status = gc_kv_param_apply(node->context, rule, shard->label, &shard->layout, parts, true,
                                   &shard->param);
    for (size_t i = 0; i < count; i++)
        requests[i]->value = parts[i];
    free(parts);
    return status;
}

/* A failure may have changed anything. A dense sum that replaced the value has become it. */
static gc_status push(gc_kv_shard *shard, gc_kv_request **requests, size_t count)
{
    const gc_kv_rule *rule = &shard->share->rule;
    gc_status status = update(shard, requests, count);
    bool sends_sum = rule->optimises || (!rule->updater && requests[0]->value.rows);
    gc_kv_change change = status != GC_OK ? GC_KV_CHANGE_STATE
                          : sends_sum     ? GC_KV_CHANGE_SUM
                                          : GC_KV_CHANGE_VALUE;
    return gc_kv_primary_commit(shard, change, requests, count, status);
}

static gc_status pass_barrier(gc_kv_share *share, gc_kv_request **requests, size_t count)
{
    int64_t bits = -1;
    for (size_t i = 0; i < count; i++)
        bits &= requests[i]->record.number;
    for (size_t i = 0; i < count; i++)
        requests[i]->record.number = bits;
    share->step = requests[0]->record.step;
    return (bits & GC_KV_ADMISSION) == GC_KV_ADMISSION
               ? gc_kv_workers_admit(share->server, &(bool){false})
               : GC_OK;
}

static int compare_workers(const void *left, const void *right)
{
    return (*(gc_kv_request *const *)left)->source - (*(gc_kv_request *const *)right)->source;
}

/* The requests are sorted, so that the sum has the same bits in any order of arrival. */
gc_status gc_kv_round_close_if_full(gc_kv_shard *shard)
{
    gc_kv_request **requests = shard->round.items;
    int count = shard->round.count;
    if (!count || count != shard->share->server->workers.count || shard->unacknowledged)
        return GC_OK;
    shard->round.count = 0;
    qsort(requests, count, sizeof *requests, compare_workers);
    if (requests[0]->record.kind == GC_KV_PUSH)
        return push(shard, requests, count);
    if (requests[0]->record.kind == GC_KV_INIT)
        return gc_kv_primary_commit(shard, GC_KV_CHANGE_STATE, requests, count,
                                    initialise(shard, requests, count));
    return gc_kv_primary_commit(shard, GC_KV_CHANGE_CONTROL, requests, count,
                                pass_barrier(shard->share, requests, count));
}

static gc_status join_round(gc_kv_request *request)
{
    gc_kv_shard *shard = request->shard;
    if (!shard->round.count)
        shard->opened = gc_now();
    GC_TRY(gc_array_append(&shard->round, request));
    return gc_kv_round_close_if_full(shard);
}

static gc_status gather_rows(const gc_kv_request *request, gc_tensor **rows)
{
    gc_tensor ids = *request->value.dense;
    ids.type = GC_INT64;
    ids.count = ids.shape[0] = request->record.bytes / sizeof(int64_t);
    const gc_kv_shard *shard = request->shard;
    return gc_kv_param_gather(shard->share->server->node->context, &shard->param, &ids, rows);
}

static gc_status fetch(gc_kv_request *request, gc_tensor **packed)
{
    int parts;
    int64_t steps;
    gc_status status = gc_kv_shard_pack(request->shard, &parts, &steps, packed);
    request->record.number = parts;
    request->record.step = steps;
    return status;
}

/* A request that reads something other than the whole value. */
static gc_status read_alone(gc_kv_request *request)
{
    gc_tensor *payload = NULL;
    gc_status status = request->record.kind == GC_KV_FETCH ? fetch(request, &payload)
                                                           : gather_rows(request, &payload);
    status = gc_kv_reply(request, status, payload);
    gc_tensor_free(payload);
    return status;
}

/* A request that writes, in no round. */
static gc_status write_alone(gc_kv_request *request)
{
    gc_kv_shard *shard = request->shard;
    const gc_kv_record *record = &request->record;
    gc_tensor *body = request->value.dense;
    gc_kv_change change = GC_KV_CHANGE_CONTROL;
    gc_status status = GC_OK;
    if (record->kind == GC_KV_RESTORE) {
        change = GC_KV_CHANGE_STATE;
        status = gc_kv_shard_unpack(shard, (int)record->number, (int64_t)record->step, body);
    } else if (record->kind == GC_KV_OPTIMISER) {
        gc_kv_rule_set_optimiser(&shard->share->rule, body->count ? body->data : NULL);
    } else {
        status =
            gc_kv_command_run(shard->share, (gc_kv_command){record->kind, record->number, body});
        change = status == GC_OK ? GC_KV_CHANGE_COMMAND : GC_KV_CHANGE_CONTROL;
    }
    return gc_kv_primary_commit(shard, change, &request, 1, status);
}

gc_status gc_kv_request_run(gc_kv_request *request)
{
    gc_kv_shard *shard = request->shard;
    int kind = request->record.kind;
    if (kind == GC_KV_INIT && shard->param.value)
        return gc_kv_reply_with_value(
            request, gc_kv_layout_compare(shard->label, &request->layout, &shard->layout));
    if (kind == GC_KV_PUSH && shard->share->server->node->type->asynchronous)
        return push(shard, &request, 1);
    if (kind == GC_KV_INIT || kind == GC_KV_PUSH || kind == GC_KV_BARRIER)
        return join_round(request);
    if (kind == GC_KV_PULL)
        return gc_kv_reply_with_value(request, GC_OK);
    return gc_kv_writes(kind) ? write_alone(request) : read_alone(request);
}
