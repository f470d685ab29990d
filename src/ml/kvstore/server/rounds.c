/* What a server does for each kind of request. */
#include "ml/kvstore/server/private.h"

#include <string.h>

/* Under dist_async the value may change while it is being sent, so the reply carries a copy. */
static gc_status reply_with_value(gc_kv_server *server, gc_kv_request *request, gc_status status)
{
    gc_kv_shard *shard = request->shard;
    const gc_tensor *value = request->record.flags & GC_KV_WANTS_VALUE ? shard->param.value : NULL;
    if (status != GC_OK || !value || !server->node->type->asynchronous ||
        !(request->record.flags & GC_KV_REPLY_RENDEZVOUS))
        return gc_kv_reply(server, request, status, value);
    if (!request->pooled) {
        gc_kv_value_release(&request->value);
        GC_TRY(gc_kv_shard_borrow(server, shard, &request->value.dense));
        request->pooled = true;
    }
    GC_TRY(gc_tensor_copy(server->node->context, value, request->value.dense));
    return gc_kv_reply(server, request, GC_OK, request->value.dense);
}

static gc_status initialise(gc_kv_server *server, gc_kv_request **requests, size_t count)
{
    gc_kv_node *node = server->node;
    gc_kv_shard *shard = requests[0]->shard;
    for (size_t i = 1; i < count; i++)
        GC_TRY(gc_kv_layout_compare(shard->label, &requests[0]->layout, &requests[i]->layout));
    gc_kv_range range;
    shard->layout = requests[0]->layout;
    gc_kv_layout_shard(&shard->layout, shard->label, node->position.rank,
                       server->job->servers.count, &range);
    gc_tensor prototype = gc_kv_layout_prototype(&shard->layout, range, GC_DEVICE_CPU);
    GC_TRY(gc_kv_allocate_like(node->context, &prototype, &shard->param.value));
    shard->param.offset = range.offset;
    return gc_tensor_write(node->context, requests[0]->value.dense->data, requests[0]->record.bytes,
                           shard->param.value);
}

/* Turns the bytes of a push of rows or codes into a value. */
static gc_status decode(gc_kv_server *server, gc_kv_request *request)
{
    gc_context *context = server->node->context;
    gc_kv_shard *shard = request->shard;
    gc_tensor *bytes = request->value.dense;
    request->value.dense = NULL;
    gc_status status;
    if (request->record.flags & GC_KV_AS_ROWS) {
        status = gc_kv_rows_unpack(context, shard->param.value, bytes->data, bytes->count,
                                   &request->value.rows);
    } else {
        status = gc_kv_shard_borrow(server, shard, &request->value.dense);
        request->pooled = status == GC_OK;
        if (request->pooled)
            status = gc_kv_decompress(context, shard->layout.quantiser, bytes, false,
                                      request->value.dense);
    }
    gc_tensor_free(bytes);
    return status;
}

static gc_status update(gc_kv_server *server, gc_kv_request **requests, size_t count)
{
    gc_kv_node *node = server->node;
    gc_kv_shard *shard = requests[0]->shard;
    if (node->type->asynchronous && gc_kv_rule_replaces(&node->rule))
        return gc_fail_invalid("dist_async needs an updater or an optimiser on its servers");
    if (count == 0)
        return GC_OK;
    for (size_t i = 0; i < count; i++)
        if (!requests[i]->pooled)
            GC_TRY(decode(server, requests[i]));
    gc_kv_value *parts = malloc(count * sizeof *parts);
    if (!parts)
        return gc_fail_memory();
    for (size_t i = 0; i < count; i++)
        parts[i] = requests[i]->value;
    gc_status status = gc_kv_sum(node->context, shard->param.value, parts, count, true);
    if (status == GC_OK)
        status = gc_kv_param_apply(node->context, &node->rule, shard->label, &shard->layout, parts,
                                   true, &shard->param);
    for (size_t i = 0; i < count; i++)
        requests[i]->value = parts[i];
    free(parts);
    return status;
}

static gc_status pass_barrier(gc_kv_server *server, gc_kv_request **requests, size_t count)
{
    int64_t bits = -1;
    for (size_t i = 0; i < count; i++)
        bits &= requests[i]->record.number;
    for (size_t i = 0; i < count; i++)
        requests[i]->record.number = bits;
    server->step = requests[0]->record.step;
    return (bits & GC_KV_ADMISSION) == GC_KV_ADMISSION ? gc_kv_server_admit(server) : GC_OK;
}

static int compare_workers(const void *left, const void *right)
{
    return (*(gc_kv_request *const *)left)->worker - (*(gc_kv_request *const *)right)->worker;
}

/* The requests are sorted, so that the sum has the same bits in any order of arrival. */
gc_status gc_kv_server_close_round(gc_kv_server *server, gc_kv_shard *shard)
{
    gc_kv_request **requests = shard->round.items;
    size_t count = shard->round.count;
    shard->round.count = 0;
    qsort(requests, count, sizeof *requests, compare_workers);
    int kind = requests[0]->record.kind;
    gc_status status = kind == GC_KV_INIT   ? initialise(server, requests, count)
                       : kind == GC_KV_PUSH ? update(server, requests, count)
                                            : pass_barrier(server, requests, count);
    for (size_t i = 0; i < count; i++)
        GC_TRY(reply_with_value(server, requests[i], status));
    return GC_OK;
}

static gc_status join_round(gc_kv_server *server, gc_kv_request *request)
{
    gc_kv_shard *shard = request->shard;
    if (!shard->round.count)
        shard->opened = gc_now();
    GC_TRY(gc_array_append(&shard->round, request));
    return shard->round.count == server->workers.count ? gc_kv_server_close_round(server, shard)
                                                       : GC_OK;
}

static gc_status gather_rows(gc_kv_server *server, const gc_kv_request *request, gc_tensor **rows)
{
    gc_tensor ids = *request->value.dense;
    ids.type = GC_INT64;
    ids.count = ids.shape[0] = request->record.bytes / sizeof(int64_t);
    return gc_kv_param_gather(server->node->context, &request->shard->param, &ids, rows);
}

static gc_status fetch(gc_kv_server *server, gc_kv_request *request, gc_tensor **packed)
{
    const gc_kv_param *param = &request->shard->param;
    gc_kv_state state = {0};
    gc_status status = gc_kv_param_export(param, &server->node->rule, &state);
    if (status == GC_OK)
        status = gc_kv_state_pack(server->node->context, &state,
                                  (gc_kv_range){0, param->value->count}, packed);
    request->record.number = gc_kv_state_parts(&state);
    request->record.step = state.steps;
    gc_kv_state_release(&state);
    return status;
}

static gc_status restore(gc_kv_server *server, const gc_kv_request *request)
{
    gc_context *context = server->node->context;
    gc_kv_param *param = &request->shard->param;
    int parts = (int)request->record.number;
    gc_kv_state state = {.steps = (int64_t)request->record.step};
    gc_status status = gc_kv_state_create(context, param->value, parts, &state);
    if (status == GC_OK)
        status = gc_kv_state_unpack(context, request->value.dense->data, parts,
                                    (gc_kv_range){0, param->value->count}, &state);
    if (status == GC_OK)
        gc_kv_param_import(param, &server->node->rule, &state);
    gc_kv_state_release(&state);
    return status;
}

static gc_status command(gc_kv_server *server, const gc_kv_request *request)
{
    int rank = server->node->position.rank, head = (int)request->record.number;
    const gc_tensor *body = request->value.dense;
    if (!server->controller)
        return gc_fail_invalid("server %d has no controller for command %d", rank, head);
    if (server->controller(head, body->data, body->count, server->context) != GC_OK)
        return gc_fail(GC_ERR_CALLBACK, "server %d failed on command %d: %s", rank, head,
                       gc_last_error());
    return GC_OK;
}

/* A request that is in no round, and does not pull the value. */
static gc_status execute(gc_kv_server *server, gc_kv_request *request, gc_tensor **payload)
{
    const gc_tensor *body = request->value.dense;
    switch (request->record.kind) {
    case GC_KV_PULL_ROWS:
        return gather_rows(server, request, payload);
    case GC_KV_FETCH:
        return fetch(server, request, payload);
    case GC_KV_RESTORE:
        return restore(server, request);
    case GC_KV_COMMAND:
        return command(server, request);
    case GC_KV_OPTIMISER:
        gc_kv_rule_set_optimiser(&server->node->rule, body->count ? body->data : NULL);
        return GC_OK;
    default:
        return gc_kv_profile_execute(server->node->position.rank, request->record.number, body);
    }
}

gc_status gc_kv_server_handle(gc_kv_server *server, gc_kv_request *request)
{
    gc_kv_shard *shard = request->shard;
    int kind = request->record.kind;
    if (kind == GC_KV_INIT && shard->param.value)
        return reply_with_value(
            server, request, gc_kv_layout_compare(shard->label, &request->layout, &shard->layout));
    if (kind == GC_KV_PUSH && server->node->type->asynchronous)
        return reply_with_value(server, request, update(server, &request, 1));
    if (kind == GC_KV_INIT || kind == GC_KV_PUSH || kind == GC_KV_BARRIER)
        return join_round(server, request);
    if (kind == GC_KV_PULL)
        return reply_with_value(server, request, GC_OK);
    gc_tensor *payload = NULL;
    gc_status status = execute(server, request, &payload);
    status = gc_kv_reply(server, request, status, payload);
    gc_tensor_free(payload);
    return status;
}
