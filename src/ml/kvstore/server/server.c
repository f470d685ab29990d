/* A server's loop: taking requests in, answering them, and following who the workers are. */
#include "ml/kvstore/server/server.h"

#include "ml/kvstore/server/private.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static gc_status find_pool(gc_kv_server *server, gc_kv_shard *shard)
{
    const gc_tensor *value = shard->param.value;
    char kind[sizeof(gc_label) + 16];
    snprintf(kind, sizeof kind, "%s %s", gc_type_name(value->type),
             gc_shape_label(value->ndim, value->shape).text);
    json_t *owner = json_object_get(server->pools, kind);
    if (!owner) {
        owner = json_object_get(server->indices, shard->label);
        if (json_object_set(server->pools, kind, owner) != 0)
            return gc_fail_memory();
    }
    shard->pool = &server->shards.items[json_integer_value(owner)]->own_pool;
    return GC_OK;
}

gc_status gc_kv_shard_borrow(gc_kv_server *server, gc_kv_shard *shard, gc_tensor **buffer)
{
    if (!shard->pool)
        GC_TRY(find_pool(server, shard));
    if (!shard->pool->count)
        return gc_kv_allocate_like(server->node->context, shard->param.value, buffer);
    *buffer = shard->pool->items[--shard->pool->count];
    return GC_OK;
}

static void free_request(gc_kv_request *request)
{
    if (request->pooled && gc_array_push(request->shard->pool, request->value.dense))
        request->value.dense = NULL;
    gc_kv_value_release(&request->value);
    LIST_REMOVE(request, entry);
    free(request);
}

gc_status gc_kv_reply(gc_kv_server *server, gc_kv_request *request, gc_status status,
                      const gc_tensor *payload)
{
    gc_tensor nothing = {.type = GC_UINT8, .device = GC_DEVICE_CPU, .ndim = 1};
    if (status != GC_OK || !payload)
        payload = &nothing;
    gc_kv_record reply = request->record;
    reply.kind = GC_KV_REPLY;
    reply.flags = reply.flags & GC_KV_REPLY_RENDEZVOUS ? GC_KV_RENDEZVOUS : 0;
    reply.status = status;
    reply.text_size = status == GC_OK ? 0 : (uint32_t)strlen(gc_last_error()) + 1;
    reply.bytes = gc_tensor_bytes(payload);
    GC_TRY(gc_kv_endpoint_put(server->endpoint, request->worker, reply, gc_last_error(),
                              payload->data));
    if (reply.flags)
        return gc_kv_endpoint_transfer(server->endpoint, GC_SEND, request->worker, reply.key_index,
                                       payload, request);
    free_request(request);
    return GC_OK;
}

static gc_status find_shard(gc_kv_server *server, const char *label, gc_kv_shard **shard)
{
    json_t *index = json_object_get(server->indices, label);
    if (index) {
        *shard = server->shards.items[json_integer_value(index)];
        return GC_OK;
    }
    int count = server->shards.count;
    if (!gc_array_reserve(&server->shards, count + 1))
        return gc_fail_memory();
    *shard = calloc(1, sizeof **shard);
    if (!*shard)
        return gc_fail_memory();
    server->shards.items[server->shards.count++] = *shard;
    snprintf((*shard)->label, sizeof(gc_kv_label), "%s", label);
    return json_object_set_new(server->indices, label, json_integer(count)) ? gc_fail_memory()
                                                                            : GC_OK;
}

static gc_status add_worker(gc_kv_server *server, gc_task_id worker)
{
    gc_kv_cluster *cluster = server->node->cluster;
    gc_kv_cluster_admit(cluster, worker);
    if (gc_kv_tasks_find(&server->workers, worker) >= 0 ||
        gc_kv_cluster_state(cluster, worker) >= GC_KV_DONE)
        return GC_OK;
    return gc_array_append(&server->workers, worker);
}

static gc_status accept_request(gc_kv_server *server, gc_kv_request *request)
{
    if (gc_kv_tasks_find(&server->workers, request->worker) >= 0)
        return gc_kv_server_handle(server, request);
    free_request(request);
    return GC_OK;
}

static gc_status on_record(void *self, gc_task_id source, const gc_kv_record *record,
                           const char *text, const void *payload)
{
    gc_kv_server *server = self;
    if (record->kind == GC_KV_WORKER_LIST) {
        for (size_t i = 0; i < record->bytes / sizeof source; i++)
            GC_TRY(add_worker(server, ((const gc_task_id *)payload)[i]));
        return GC_OK;
    }
    gc_kv_request *request = malloc(sizeof *request);
    if (!request)
        return gc_fail_memory();
    *request = (gc_kv_request){.worker = source, .record = *record};
    LIST_INSERT_HEAD(&server->requests, request, entry);
    if (record->kind == GC_KV_INIT) {
        memcpy(&request->layout, text, sizeof request->layout);
        text += sizeof request->layout;
    }
    GC_TRY(find_shard(server, text, &request->shard));
    bool dense = record->kind == GC_KV_PUSH && !(record->flags & (GC_KV_AS_ROWS | GC_KV_AS_CODES));
    GC_TRY(dense ? gc_kv_shard_borrow(server, request->shard, &request->value.dense)
                 : gc_kv_bytes_create(record->bytes, &request->value.dense));
    request->pooled = dense;
    if (!(record->flags & GC_KV_RENDEZVOUS)) {
        memcpy(request->value.dense->data, payload, record->bytes);
        return accept_request(server, request);
    }
    GC_TRY(gc_kv_endpoint_transfer(server->endpoint, GC_RECEIVE, source, record->key_index,
                                   request->value.dense, request));
    return gc_kv_endpoint_put(
        server->endpoint, source,
        (gc_kv_record){.kind = GC_KV_CLEAR_TO_SEND, .key_index = record->key_index}, NULL, NULL);
}

/*
 * A failed transfer with one worker must not end the store for all. The cluster reports a lost
 * worker, and one that does not take its reply in time will time out by itself.
 */
static gc_status on_transfer(void *self, const gc_kv_completion *completion)
{
    if (completion->kind == GC_RECEIVE && completion->status == GC_OK)
        return accept_request(self, completion->owner);
    if (completion->owner)
        free_request(completion->owner);
    return completion->status == GC_ERR_MEMBERSHIP || completion->status == GC_ERR_TIMEOUT
               ? GC_OK
               : completion->status;
}

/* The first `older` workers get a record. The rest are new, and get an admission message. */
static gc_status send_worker_list(gc_kv_server *server, int older)
{
    const gc_kv_tasks *workers = &server->workers;
    gc_kv_record list = {.kind = GC_KV_WORKER_LIST,
                         .bytes = workers->count * sizeof(gc_task_id),
                         .number = older < workers->count};
    for (int i = 0; i < older; i++)
        GC_TRY(gc_kv_endpoint_put(server->endpoint, workers->items[i], list, NULL, workers->items));
    uint64_t *admission = malloc(sizeof *admission + list.bytes);
    if (!admission)
        return gc_fail_memory();
    *admission = server->step;
    memcpy(admission + 1, workers->items, list.bytes);
    for (int i = older; i < workers->count; i++)
        gc_send(gc_kv_cluster_group(server->node->cluster), workers->items[i], GC_KV_ADMISSION_TAG,
                admission, sizeof *admission + list.bytes);
    free(admission);
    return GC_OK;
}

gc_status gc_kv_server_admit(gc_kv_server *server)
{
    gc_kv_tasks waiting = {0};
    int older = server->workers.count;
    gc_status status = gc_kv_cluster_list(server->node->cluster, GC_KV_WAITING, &waiting);
    for (int i = 0; status == GC_OK && i < waiting.count; i++)
        status = add_worker(server, waiting.items[i]);
    free(waiting.items);
    return status == GC_OK && server->workers.count > older ? send_worker_list(server, older)
                                                            : status;
}

/* What a lost worker put into an open round is dropped, so the round is the survivors' alone. */
static gc_status drop_lost_from_round(gc_kv_server *server, gc_kv_shard *shard)
{
    int kept = 0;
    for (int i = 0; i < shard->round.count; i++) {
        gc_kv_request *request = shard->round.items[i];
        if (gc_kv_tasks_find(&server->workers, request->worker) >= 0)
            shard->round.items[kept++] = request;
        else
            free_request(request);
    }
    shard->round.count = kept;
    return kept && kept == server->workers.count ? gc_kv_server_close_round(server, shard) : GC_OK;
}

static gc_status check_membership(gc_kv_server *server)
{
    gc_kv_node *node = server->node;
    gc_kv_tasks *workers = &server->workers;
    bool changed, leads = node->position.rank == 0;
    GC_TRY(gc_kv_cluster_check(node->cluster, &server->membership_version, &changed));
    if (!changed)
        return GC_OK;
    int kept = 0, before = workers->count;
    for (int i = 0; i < before; i++)
        if (gc_kv_cluster_state(node->cluster, workers->items[i]) < GC_KV_DONE)
            workers->items[kept++] = workers->items[i];
    workers->count = kept;
    if (leads && kept && kept < before)
        GC_TRY(send_worker_list(server, kept));
    for (int i = 0; kept < before && i < server->shards.count; i++)
        GC_TRY(drop_lost_from_round(server, server->shards.items[i]));
    return leads && kept && node->type->asynchronous ? gc_kv_server_admit(server) : GC_OK;
}

static gc_task_id find_absent(const gc_kv_server *server, const gc_kv_shard *shard)
{
    for (int rank = 0;; rank++) {
        int i = 0;
        while (i < shard->round.count &&
               shard->round.items[i]->worker != server->workers.items[rank])
            i++;
        if (i == shard->round.count)
            return server->workers.items[rank];
    }
}

static gc_status expire_rounds(gc_kv_server *server, gc_time now)
{
    double timeout = server->node->options.timeout;
    for (int i = 0; i < server->shards.count; i++) {
        gc_kv_shard *shard = server->shards.items[i];
        if (!shard->round.count || now < shard->opened + gc_duration(timeout))
            continue;
        gc_set_error(GC_ERR_TIMEOUT, "%s%s waited %g s for %d of the workers, first task %d",
                     *shard->label ? "key " : "the barrier", shard->label, timeout,
                     server->workers.count - shard->round.count, find_absent(server, shard));
        while (shard->round.count)
            GC_TRY(gc_kv_reply(server, shard->round.items[--shard->round.count], GC_ERR_TIMEOUT,
                               NULL));
    }
    return GC_OK;
}

static gc_status serve(gc_kv_server *server)
{
    static const gc_kv_handlers handlers = {on_record, on_transfer};
    gc_kv_node *node = server->node;
    for (int i = 0; i < server->job->initial_workers.count; i++)
        GC_TRY(gc_array_append(&server->workers, server->job->initial_workers.items[i]));
    GC_TRY(gc_kv_endpoint_open(node, &server->endpoint));
    for (gc_time due = 0; server->workers.count;) {
        gc_kv_wakeup_wait(&node->wakeup, due);
        GC_TRY(gc_kv_endpoint_dispatch(server->endpoint, &handlers, server, &(bool){false}));
        GC_TRY(check_membership(server));
        gc_time now = gc_now();
        if (now >= due) {
            GC_TRY(expire_rounds(server, now));
            due = now + gc_duration(fmin(1, node->options.timeout / 4));
        }
        GC_TRY(gc_kv_endpoint_flush(server->endpoint));
    }
    return GC_OK;
}

static void free_shard(gc_kv_shard *shard)
{
    gc_kv_param_release(&shard->param);
    for (int i = 0; i < shard->own_pool.count; i++)
        gc_tensor_free(shard->own_pool.items[i]);
    free(shard->own_pool.items);
    free(shard->round.items);
    free(shard);
}

gc_status gc_kv_serve(gc_kv_node *node, gc_kv_controller_fn *controller, void *context)
{
    gc_kv_server server = {.node = node,
                           .job = gc_kv_cluster_job(node->cluster),
                           .controller = controller,
                           .context = context,
                           .indices = json_object(),
                           .pools = json_object()};
    gc_failure failure = {0};
    gc_failure_keep_first(&failure,
                          server.indices && server.pools ? serve(&server) : gc_fail_memory());
    gc_kv_cluster_withdraw(node->cluster);
    gc_kv_endpoint_close(server.endpoint);
    for (gc_kv_request *request = LIST_FIRST(&server.requests), *next; request; request = next) {
        next = LIST_NEXT(request, entry);
        free_request(request);
    }
    for (int i = 0; i < server.shards.count; i++)
        free_shard(server.shards.items[i]);
    free(server.shards.items);
    free(server.workers.items);
    json_decref(server.indices);
    json_decref(server.pools);
    return gc_failure_raise(&failure);
}
