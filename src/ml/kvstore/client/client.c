#include "ml/kvstore/client/client.h"

#include "ml/kvstore/protocol/endpoint.h"

#include <string.h>

enum {
    /* Past this much unsent, ops stay queued, where a more urgent one can overtake them. */
    WINDOW_BYTES = 8 << 20
};

/* One server's part of a request. */
typedef struct request_part {
    gc_kv_range range;
    gc_tensor *payload;
    gc_tensor *target; /* Of the reply's payload. */
    int state_parts;   /* Of a fetched state. */
} request_part;

/* An op that has been sent. */
typedef struct client_request {
    gc_kv_op *op;
    size_t unfinished; /* Replies and transfers. */
    gc_tensor *pulled; /* On the host. */
    gc_failure failure;
    request_part parts[]; /* One for each server. */
} client_request;

typedef struct client {
    gc_kv_node *node;
    gc_kv_engine *engine;
    gc_kv_endpoint *endpoint;
    const gc_kv_tasks *servers;
    GC_ARRAY(client_request *) requests; /* By key index. */
    int in_flight;
    size_t withheld; /* The bytes of payloads that are not yet clear to send. */
    uint64_t membership_version;
    gc_time last_heard;
} client;

static void free_request(const client *self, client_request *request)
{
    for (int i = 0; request && i < self->servers->count; i++) {
        gc_tensor_free(request->parts[i].payload);
        gc_tensor_free(request->parts[i].target);
    }
    if (request)
        gc_tensor_free(request->pulled);
    free(request);
}

static gc_status make_payload(gc_context *context, const gc_kv_op *op, request_part *part,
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
    }
    gc_tensor slice = gc_kv_slice(op->body ? op->body : sum->dense, range.offset, range.count);
    return gc_tensor_mirror(context, &slice, GC_DEVICE_CPU, &part->payload);
}

static gc_status make_target(const client_request *request, request_part *part)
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

static gc_status send_request(client *self, client_request *request, int server)
{
    const gc_kv_op *op = request->op;
    const gc_kv_key *key = op->key;
    request_part *part = &request->parts[server];
    gc_task_id peer = self->servers->items[server];
    gc_kv_record record = {
        .kind = op->kind, .key_index = key->index, .number = op->number, .step = op->step};
    GC_TRY(make_payload(self->node->context, op, part, &record));
    GC_TRY(make_target(request, part));
    record.bytes = gc_tensor_bytes(part->payload);
    if (record.bytes > GC_KV_INLINE_BYTES) {
        record.flags |= GC_KV_RENDEZVOUS;
        self->withheld += record.bytes;
    }
    record.flags |= part->target ? GC_KV_WANTS_VALUE : 0;
    if (part->target && gc_tensor_bytes(part->target) > GC_KV_INLINE_BYTES) {
        record.flags |= GC_KV_REPLY_RENDEZVOUS;
        GC_TRY(gc_kv_endpoint_transfer(self->endpoint, GC_RECEIVE, peer, key->index, part->target,
                                       request));
        request->unfinished++;
    }
    char text[sizeof key->layout + sizeof key->label];
    size_t skipped = op->kind == GC_KV_INIT ? 0 : sizeof key->layout;
    memcpy(text, &key->layout, sizeof key->layout);
    memcpy(text + sizeof key->layout, key->label, sizeof key->label);
    record.text_size = (uint32_t)(sizeof key->layout - skipped + strlen(key->label) + 1);
    request->unfinished++;
    return gc_kv_endpoint_put(self->endpoint, peer, record, text + skipped, part->payload->data);
}

/* Replies go straight into the first output, if it is laid out as they are. */
static gc_status make_pulled(gc_context *context, client_request *request)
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

static gc_status unpack_state(const client *self, const client_request *request)
{
    gc_context *context = self->node->context;
    gc_tensor prototype = gc_kv_key_prototype(request->op->key, GC_DEVICE_CPU);
    for (const request_part *part = request->parts; part < request->parts + self->servers->count;
         part++) {
        if (!part->target)
            continue;
        GC_TRY(gc_kv_state_create(context, &prototype, part->state_parts, request->op->state));
        GC_TRY(gc_kv_state_unpack(context, part->target->data, part->state_parts, part->range,
                                  request->op->state));
    }
    return GC_OK;
}

/* Counts one reply or transfer as done, and after the last finishes the op. */
static gc_status advance(client *self, client_request *request)
{
    if (--request->unfinished)
        return GC_OK;
    gc_kv_op *op = request->op;
    gc_status status = gc_failure_raise(&request->failure);
    if (status == GC_OK)
        status = op->kind == GC_KV_FETCH
                     ? unpack_state(self, request)
                     : gc_kv_op_deliver(self->node->context, op, request->pulled);
    self->requests.items[op->key->index] = NULL;
    self->in_flight--;
    free_request(self, request);
    gc_kv_engine_finish(self->engine, op, status);
    return GC_OK;
}

static gc_status launch(client *self, gc_kv_op *op)
{
    const gc_kv_key *key = op->key;
    int servers = self->servers->count;
    while (self->requests.count <= key->index)
        GC_TRY(gc_array_append(&self->requests, NULL));
    client_request *request = self->requests.items[key->index] =
        calloc(1, sizeof *request + servers * sizeof(request_part));
    if (!request)
        return gc_fail_memory();
    request->op = op;
    request->unfinished = 1;
    self->in_flight++;
    if (op->kind == GC_KV_PUSH)
        GC_TRY(gc_kv_op_prepare(self->node, op));
    if (op->outputs.count)
        GC_TRY(make_pulled(self->node->context, request));
    for (int server = 0; server < servers; server++) {
        /* Every server gets an init, and so notices if workers shard the key differently. */
        bool involved = op->kind >= GC_KV_BARRIER
                            ? op->kind != GC_KV_BARRIER || server == 0
                            : gc_kv_layout_shard(&key->layout, key->label, server, servers,
                                                 &request->parts[server].range) ||
                                  op->kind == GC_KV_INIT;
        if (involved)
            GC_TRY(send_request(self, request, server));
    }
    return advance(self, request);
}

/* Server 0 admits workers. The others must know of them before this worker's next push. */
static gc_status set_workers(client *self, const gc_kv_record *record, const gc_task_id *workers)
{
    gc_kv_tasks list = {(gc_task_id *)workers, (int)(record->bytes / sizeof *workers), 0};
    gc_kv_engine_set_position(self->engine,
                              gc_kv_tasks_find(&list, gc_kv_cluster_job(self->node->cluster)->self),
                              list.count);
    for (int server = 1; record->number && server < self->servers->count; server++)
        GC_TRY(gc_kv_endpoint_put(self->endpoint, self->servers->items[server], *record, NULL,
                                  workers));
    return GC_OK;
}

static gc_status on_record(void *context, gc_task_id source, const gc_kv_record *record,
                           const char *text, const void *payload)
{
    client *self = context;
    if (record->kind == GC_KV_WORKER_LIST)
        return set_workers(self, record, payload);
    client_request *request = self->requests.items[record->key_index];
    request_part *part = &request->parts[gc_kv_tasks_find(self->servers, source)];
    if (record->kind == GC_KV_CLEAR_TO_SEND) {
        self->withheld -= gc_tensor_bytes(part->payload);
        request->unfinished++;
        return gc_kv_endpoint_transfer(self->endpoint, GC_SEND, source, record->key_index,
                                       part->payload, request);
    }
    if (record->status == GC_ERR_TIMEOUT)
        return gc_fail(GC_ERR_TIMEOUT, "%s", text);
    if (record->status != GC_OK)
        gc_failure_keep_first(&request->failure, gc_set_error(record->status, "%s", text));
    if (!(record->flags & GC_KV_RENDEZVOUS) && record->bytes)
        memcpy(part->target->data, payload, record->bytes);
    if (request->op->kind == GC_KV_BARRIER)
        request->op->number = record->number;
    if (request->op->kind == GC_KV_FETCH) {
        part->state_parts = (int)record->number;
        request->op->state->steps = (int64_t)record->step;
    }
    return advance(self, request);
}

static gc_status on_transfer(void *context, const gc_kv_completion *completion)
{
    client *self = context;
    if (completion->status == GC_ERR_MEMBERSHIP)
        return gc_fail(GC_ERR_MEMBERSHIP, GC_KV_LOST_SERVER,
                       gc_kv_tasks_find(self->servers, completion->peer), completion->peer);
    return completion->status == GC_OK ? advance(self, completion->owner) : completion->status;
}

static gc_status progress(void *state)
{
    static const gc_kv_handlers handlers = {on_record, on_transfer};
    client *self = state;
    gc_kv_node *node = self->node;
    bool changed, busy = !self->in_flight;
    GC_TRY(gc_kv_endpoint_dispatch(self->endpoint, &handlers, self, &busy));
    GC_TRY(gc_kv_cluster_check(node->cluster, &self->membership_version, &changed));
    for (gc_kv_op *op; gc_kv_endpoint_unsent(self->endpoint) + self->withheld < WINDOW_BYTES &&
                       (op = gc_kv_engine_take(self->engine));)
        GC_TRY(launch(self, op));
    GC_TRY(gc_kv_endpoint_flush(self->endpoint));
    /* A server reports absent workers after one timeout, so silence for two is its own fault. */
    gc_time now = gc_now();
    double limit = 2 * node->options.timeout + 1;
    if (busy)
        self->last_heard = now;
    gc_time deadline = self->last_heard + gc_duration(limit);
    if (now > deadline)
        return gc_fail(GC_ERR_TIMEOUT, "the servers have not answered for %g s", limit);
    gc_kv_wakeup_wait(&node->wakeup, self->in_flight ? deadline : GC_FOREVER);
    return GC_OK;
}

static gc_status open_client(gc_kv_node *node, gc_kv_engine *engine, void **state)
{
    client *self = *state = malloc(sizeof *self);
    if (!self)
        return gc_fail_memory();
    const gc_kv_job *job = gc_kv_cluster_job(node->cluster);
    *self = (client){.node = node, .engine = engine, .servers = &job->servers};
    GC_TRY(gc_kv_endpoint_open(node, &self->endpoint));
    gc_kv_record workers_record = {.kind = GC_KV_WORKER_LIST,
                                   .bytes = job->initial_workers.count * sizeof(gc_task_id)};
    if (!job->late)
        return set_workers(self, &workers_record, job->initial_workers.items);

    /* It holds the step, and then the workers' ids. */
    gc_tensor *admission;
    GC_TRY(gc_kv_cluster_await_admission(node->cluster, GC_KV_ADMISSION_TAG, node->options.timeout,
                                         &admission));
    const uint64_t *step = admission->data;
    node->step = *step;
    workers_record.bytes = admission->count - sizeof *step;
    workers_record.number = true;
    gc_status status = set_workers(self, &workers_record, (const gc_task_id *)(step + 1));
    gc_tensor_free(admission);
    return status;
}

static void close_client(void *state)
{
    client *self = state;
    gc_kv_endpoint_close(self->endpoint);
    for (int i = 0; i < self->requests.count; i++)
        free_request(self, self->requests.items[i]);
    free(self->requests.items);
    free(self);
}

const gc_kv_backend gc_kv_client_backend = {
    .has_servers = true, .open = open_client, .progress = progress, .close = close_client};
