/* A server's loop: taking requests in, answering them, and following who the workers are. */
#include "ml/kvstore/server.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static gc_status find_pool(gc_kv_server *server, gc_kv_shard *shard)
{
    const gc_tensor *value = shard->slot.value;
    char kind[sizeof(gc_label) + 16];
    snprintf(kind, sizeof kind, "%s %s", gc_type_name(value->type),
             gc_shape_label(value->ndim, value->shape).text);
    json_t *owner = json_object_get(server->pools, kind);
    if (!owner) {
        owner = json_object_get(server->places, shard->label);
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
        return gc_kv_allocate_like(server->store->context, shard->slot.value, buffer);
    *buffer = shard->pool->items[--shard->pool->count];
    return GC_OK;
}

static void free_request(gc_kv_request *request)
{
    if (request->pooled && gc_kv_append(request->shard->pool, request->value.dense) == GC_OK)
        request->value.dense = NULL;
    gc_kv_value_release(&request->value);
    LIST_REMOVE(request, link);
    free(request);
}

gc_status gc_kv_answer(gc_kv_server *server, gc_kv_request *request, gc_status status,
                       const gc_tensor *payload)
{
    gc_tensor nothing = {.type = GC_UINT8, .device = GC_DEVICE_CPU, .ndim = 1};
    if (status != GC_OK || !payload)
        payload = &nothing;
    gc_kv_record reply = request->record;
    reply.kind = GC_KV_REPLY;
    reply.flags = reply.flags & GC_KV_REPLY_APART ? GC_KV_APART : 0;
    reply.status = status;
    reply.note_size = status == GC_OK ? 0 : (uint32_t)strlen(gc_last_error()) + 1;
    reply.bytes = gc_tensor_bytes(payload);
    GC_TRY(gc_kv_link_put(&server->link, request->worker, reply, gc_last_error(), payload->data));
    if (reply.flags)
        return gc_kv_link_transfer(&server->link, GC_SEND, request->worker, reply.ticket, payload,
                                   request);
    free_request(request);
    return GC_OK;
}

static gc_status find_shard(gc_kv_server *server, const char *label, gc_kv_shard **shard)
{
    json_t *place = json_object_get(server->places, label);
    if (place) {
        *shard = server->shards.items[json_integer_value(place)];
        return GC_OK;
    }
    size_t count = server->shards.count;
    GC_TRY(gc_kv_grow(&server->shards.items, count, &server->shards.capacity, sizeof *shard));
    *shard = calloc(1, sizeof **shard);
    if (!*shard)
        return gc_fail_memory();
    server->shards.items[server->shards.count++] = *shard;
    snprintf((*shard)->label, sizeof(gc_kv_label), "%s", label);
    return json_object_set_new(server->places, label, json_integer(count)) ? gc_fail_memory()
                                                                           : GC_OK;
}

static gc_status add_worker(gc_kv_server *server, gc_task_id worker)
{
    gc_kv_cluster *cluster = &server->store->cluster;
    gc_kv_cluster_admit(cluster, worker);
    if (gc_kv_tasks_find(&server->workers, worker) >= 0 ||
        gc_kv_cluster_standing(cluster, worker) >= GC_KV_DONE)
        return GC_OK;
    return gc_kv_append(&server->workers, worker);
}

static gc_status take_in(gc_kv_server *server, gc_kv_request *request)
{
    if (gc_kv_tasks_find(&server->workers, request->worker) >= 0)
        return gc_kv_server_handle(server, request);
    free_request(request);
    return GC_OK;
}

static gc_status on_record(void *self, gc_task_id source, const gc_kv_record *record,
                           const char *note, const void *payload)
{
    gc_kv_server *server = self;
    if (record->kind == GC_KV_ROSTER) {
        for (size_t i = 0; i < record->bytes / sizeof source; i++)
            GC_TRY(add_worker(server, ((const gc_task_id *)payload)[i]));
        return GC_OK;
    }
    gc_kv_request *request = malloc(sizeof *request);
    if (!request)
        return gc_fail_memory();
    *request = (gc_kv_request){.worker = source, .record = *record};
    LIST_INSERT_HEAD(&server->requests, request, link);
    if (record->kind == GC_KV_INIT) {
        memcpy(&request->form, note, sizeof request->form);
        note += sizeof request->form;
    }
    GC_TRY(find_shard(server, note, &request->shard));
    bool dense = record->kind == GC_KV_PUSH && !(record->flags & (GC_KV_AS_ROWS | GC_KV_AS_CODES));
    GC_TRY(dense ? gc_kv_shard_borrow(server, request->shard, &request->value.dense)
                 : gc_kv_bytes_create(record->bytes, &request->value.dense));
    request->pooled = dense;
    if (!(record->flags & GC_KV_APART)) {
        memcpy(request->value.dense->data, payload, record->bytes);
        return take_in(server, request);
    }
    GC_TRY(gc_kv_link_transfer(&server->link, GC_RECEIVE, source, record->ticket,
                               request->value.dense, request));
    return gc_kv_link_put(&server->link, source,
                          (gc_kv_record){.kind = GC_KV_GO, .ticket = record->ticket}, NULL, NULL);
}

/*
 * One worker must not end the store for all. The cluster reports one that is lost, and one that
 * takes no reply in time misses it, and so times out itself.
 */
static gc_status on_transfer(void *self, const gc_kv_event *event)
{
    if (event->kind == GC_RECEIVE && event->status == GC_OK)
        return take_in(self, event->owner);
    if (event->owner)
        free_request(event->owner);
    return event->status == GC_ERR_MEMBERSHIP || event->status == GC_ERR_TIMEOUT ? GC_OK
                                                                                 : event->status;
}

/* The first `older` workers hear by a record, and the rest by a welcome. */
static gc_status tell_roster(gc_kv_server *server, size_t older)
{
    const gc_kv_tasks *workers = &server->workers;
    gc_kv_record roster = {.kind = GC_KV_ROSTER,
                           .bytes = workers->count * sizeof(gc_task_id),
                           .number = older < workers->count};
    for (size_t i = 0; i < older; i++)
        GC_TRY(gc_kv_link_put(&server->link, workers->items[i], roster, NULL, workers->items));
    uint64_t *welcome = malloc(sizeof *welcome + roster.bytes);
    if (!welcome)
        return gc_fail_memory();
    *welcome = server->step;
    memcpy(welcome + 1, workers->items, roster.bytes);
    for (size_t i = older; i < workers->count; i++)
        gc_send(server->store->cluster.group, workers->items[i], GC_KV_WELCOME_TAG, welcome,
                sizeof *welcome + roster.bytes);
    free(welcome);
    return GC_OK;
}

gc_status gc_kv_server_admit(gc_kv_server *server)
{
    gc_kv_tasks waiting = {0};
    size_t older = server->workers.count;
    gc_status status = gc_kv_cluster_list(&server->store->cluster, GC_KV_WAITING, &waiting);
    for (size_t i = 0; status == GC_OK && i < waiting.count; i++)
        status = add_worker(server, waiting.items[i]);
    free(waiting.items);
    return status == GC_OK && server->workers.count > older ? tell_roster(server, older) : status;
}

/* What a lost worker put into an open round is dropped, so the round is the survivors' alone. */
static gc_status review_round(gc_kv_server *server, gc_kv_shard *shard)
{
    size_t kept = 0;
    for (size_t i = 0; i < shard->round.count; i++) {
        gc_kv_request *request = shard->round.items[i];
        if (gc_kv_tasks_find(&server->workers, request->worker) >= 0)
            shard->round.items[kept++] = request;
        else
            free_request(request);
    }
    shard->round.count = kept;
    return kept && kept == server->workers.count ? gc_kv_server_close_round(server, shard) : GC_OK;
}

static gc_status heed_news(gc_kv_server *server)
{
    gc_kvstore *store = server->store;
    gc_kv_tasks *workers = &server->workers;
    bool news, leads = store->place.rank == 0;
    GC_TRY(gc_kv_cluster_check(&store->cluster, &server->news, &news));
    if (!news)
        return GC_OK;
    size_t kept = 0, before = workers->count;
    for (size_t i = 0; i < before; i++)
        if (gc_kv_cluster_standing(&store->cluster, workers->items[i]) < GC_KV_DONE)
            workers->items[kept++] = workers->items[i];
    workers->count = kept;
    if (leads && kept && kept < before)
        GC_TRY(tell_roster(server, kept));
    for (size_t i = 0; kept < before && i < server->shards.count; i++)
        GC_TRY(review_round(server, server->shards.items[i]));
    return leads && kept && store->type->asynchronous ? gc_kv_server_admit(server) : GC_OK;
}

static gc_task_id find_absent(const gc_kv_server *server, const gc_kv_shard *shard)
{
    for (size_t rank = 0;; rank++) {
        size_t i = 0;
        while (i < shard->round.count &&
               shard->round.items[i]->worker != server->workers.items[rank])
            i++;
        if (i == shard->round.count)
            return server->workers.items[rank];
    }
}

static gc_status expire_rounds(gc_kv_server *server, double now)
{
    double timeout = server->store->options.timeout;
    for (size_t i = 0; i < server->shards.count; i++) {
        gc_kv_shard *shard = server->shards.items[i];
        if (!shard->round.count || now < shard->opened + timeout)
            continue;
        gc_set_error(GC_ERR_TIMEOUT, "%s%s waited %g s for %zu of the workers, first task %d",
                     *shard->label ? "key " : "the barrier", shard->label, timeout,
                     server->workers.count - shard->round.count, find_absent(server, shard));
        while (shard->round.count)
            GC_TRY(gc_kv_answer(server, shard->round.items[--shard->round.count], GC_ERR_TIMEOUT,
                                NULL));
    }
    return GC_OK;
}

static gc_status serve(gc_kv_server *server)
{
    static const gc_kv_listener listener = {on_record, on_transfer};
    gc_kvstore *store = server->store;
    for (size_t i = 0; i < store->cluster.founders.count; i++)
        GC_TRY(gc_kv_append(&server->workers, store->cluster.founders.items[i]));
    GC_TRY(gc_kv_link_open(&server->link, &store->cluster, store->options.timeout));
    for (double due = 0; server->workers.count;) {
        gc_kv_bell_await(&store->bell, due);
        GC_TRY(gc_kv_link_dispatch(&server->link, &listener, server, &(bool){false}));
        GC_TRY(heed_news(server));
        double now = gc_running_time();
        if (now >= due) {
            GC_TRY(expire_rounds(server, now));
            due = now + fmin(1, store->options.timeout / 4);
        }
        GC_TRY(gc_kv_link_flush(&server->link));
    }
    return GC_OK;
}

static void free_shard(gc_kv_shard *shard)
{
    gc_kv_slot_release(&shard->slot);
    for (size_t i = 0; i < shard->own_pool.count; i++)
        gc_tensor_free(shard->own_pool.items[i]);
    free(shard->own_pool.items);
    free(shard->round.items);
    free(shard);
}

gc_status gc_kv_serve(gc_kvstore *store, gc_kv_controller_fn *controller, void *context)
{
    gc_kv_server server = {.store = store,
                           .controller = controller,
                           .context = context,
                           .places = json_object(),
                           .pools = json_object()};
    gc_failure failure = {0};
    gc_failure_keep_first(&failure,
                          server.places && server.pools ? serve(&server) : gc_fail_memory());
    gc_kv_cluster_withdraw(&store->cluster);
    gc_kv_link_close(&server.link);
    for (gc_kv_request *request = LIST_FIRST(&server.requests), *next; request; request = next) {
        next = LIST_NEXT(request, link);
        free_request(request);
    }
    for (size_t i = 0; i < server.shards.count; i++)
        free_shard(server.shards.items[i]);
    free(server.shards.items);
    free(server.workers.items);
    json_decref(server.places);
    json_decref(server.pools);
    return gc_failure_raise(&failure);
}
