/* A share's shards, and their values. */
#include "ml/kvstore/server/private.h"

#include <stdio.h>

gc_status gc_kv_share_open(gc_kv_server *server, int index, gc_kv_share *share)
{
    *share = (gc_kv_share){.server = server,
                           .index = index,
                           .is_own = index == server->job->server_rank,
                           .is_complete = !server->job->late,
                           .partner = -1,
                           .rule = server->node->rule,
                           .indices = json_object()};
    STAILQ_INIT(&share->log.entries);
    return share->indices ? gc_kv_shard_find(share, "", &(gc_kv_shard *){NULL}) : gc_fail_memory();
}

static void free_shard(gc_kv_shard *shard)
{
    gc_kv_param_release(&shard->param);
    for (int i = 0; i < shard->receipts.count; i++)
        free(shard->receipts.items[i].error);
    free(shard->receipts.items);
    free(shard->round.items);
    free(shard);
}

void gc_kv_share_release(gc_kv_share *share)
{
    for (int i = 0; i < share->shards.count; i++)
        free_shard(share->shards.items[i]);
    for (int i = 0; i < share->commands.count; i++)
        gc_tensor_free(share->commands.items[i].body);
    free(share->shards.items);
    free(share->commands.items);
    json_decref(share->indices);
}

gc_kv_share *gc_kv_share_find(gc_kv_server *server, int index)
{
    for (int i = 0; i < server->share_count; i++)
        if (server->shares[i].index == index)
            return &server->shares[i];
    return NULL;
}

gc_status gc_kv_shard_find(gc_kv_share *share, const char *label, gc_kv_shard **shard)
{
    json_t *index = json_object_get(share->indices, label);
    if (index) {
        *shard = share->shards.items[json_integer_value(index)];
        return GC_OK;
    }
    int count = share->shards.count;
    if (!gc_array_reserve(&share->shards, count + 1))
        return gc_fail_memory();
    gc_kv_shard *made = calloc(1, sizeof *made);
    if (!made)
        return gc_fail_memory();
    *shard = share->shards.items[share->shards.count++] = made;
    made->share = share;
    snprintf(made->label, sizeof made->label, "%s", label);
    STAILQ_INIT(&made->unanswered);
    STAILQ_INIT(&made->deferred);
    return json_object_set_new(share->indices, label, json_integer(count)) ? gc_fail_memory()
                                                                           : GC_OK;
}

static gc_status take_like(const gc_kv_server *server, const gc_tensor *prototype,
                           gc_tensor **buffer)
{
    GC_TRY(
        gc_kv_pool_take(gc_kv_endpoint_pool(server->endpoint), gc_tensor_bytes(prototype), buffer));
    gc_kv_reinterpret(*buffer, prototype);
    return GC_OK;
}

gc_status gc_kv_shard_allocate(gc_kv_shard *shard, const gc_kv_layout *layout)
{
    const gc_kv_server *server = shard->share->server;
    gc_kv_range range;
    shard->layout = *layout;
    gc_kv_layout_shard(layout, shard->label, shard->share->index, server->job->servers, &range);
    shard->param.offset = range.offset;
    gc_tensor prototype = gc_kv_layout_prototype(layout, range, GC_DEVICE_CPU);
    GC_TRY(gc_shape_count(prototype.type, prototype.ndim, prototype.shape, &prototype.count));
    return take_like(server, &prototype, &shard->param.value);
}

gc_status gc_kv_shard_pack(const gc_kv_shard *shard, int *parts, int64_t *steps, gc_tensor **packed)
{
    gc_kv_state state = {0};
    gc_status status = gc_kv_param_export(&shard->param, &shard->share->rule, &state);
    if (status == GC_OK)
        status = gc_kv_state_pack(shard->share->server->node->context, &state,
                                  (gc_kv_range){0, shard->param.value->count}, packed);
    *parts = gc_kv_state_parts(&state);
    *steps = state.steps;
    gc_kv_state_release(&state);
    return status;
}

gc_status gc_kv_shard_unpack(gc_kv_shard *shard, int parts, int64_t steps, const gc_tensor *packed)
{
    gc_context *context = shard->share->server->node->context;
    gc_kv_param *param = &shard->param;
    gc_kv_state state = {.steps = steps};
    gc_status status = gc_kv_shard_borrow(shard, &state.parts[GC_KV_VALUE]);
    if (status == GC_OK)
        status = gc_kv_state_create(context, param->value, parts, &state);
    if (status == GC_OK)
        status = gc_kv_state_unpack(context, packed->data, parts,
                                    (gc_kv_range){0, param->value->count}, &state);
    if (status == GC_OK)
        gc_kv_param_import(param, &shard->share->rule, &state);
    gc_kv_state_release(&state);
    return status;
}

gc_status gc_kv_shard_borrow(gc_kv_shard *shard, gc_tensor **buffer)
{
    return take_like(shard->share->server, shard->param.value, buffer);
}
