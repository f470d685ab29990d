#include "ml/kvstore/client/client.h"

#include "ml/kvstore/client/request.h"
#include "ml/kvstore/client/routes.h"

enum {
    /* Past this much unsent, ops stay queued, where a more urgent one can overtake them. */
    WINDOW_BYTES = 8 << 20
};

/* The wait before parts are sent again. It doubles while a replacement takes its copy. */
#define SHORTEST_BACKOFF (2 * GC_MILLISECOND)
#define LONGEST_BACKOFF (64 * GC_MILLISECOND)

typedef struct client {
    gc_kv_node *node;
    gc_kv_engine *engine;
    gc_kv_endpoint *endpoint;
    gc_kv_routes routes;
    GC_ARRAY(gc_kv_client_request *) requests; /* By key index. */
    int in_flight;
    uint64_t membership_version;
    uint64_t term; /* Of the latest list of workers. */
    gc_time last_heard, retry_at, backoff;
} client;

/* A server reports absent workers after one timeout, so silence for two is its own fault. */
static double patience(const client *self)
{
    return 2 * self->node->options.timeout + 1;
}

static void retry_later(client *self, gc_kv_client_request *request)
{
    gc_time now = gc_now();
    if (!request->first_failed)
        request->first_failed = now;
    if (self->retry_at == GC_FOREVER)
        self->retry_at = now + self->backoff;
}

static gc_status send_part(client *self, gc_kv_request_part *part)
{
    const gc_kv_record *record = &part->record;
    gc_task_id server = gc_kv_routes_primary(&self->routes, record->share);
    if (server < 0) {
        retry_later(self, part->request);
        return GC_OK;
    }
    bool expects = record->flags & GC_KV_REPLY_APART, sends = record->flags & GC_KV_APART;
    part->attempt = (gc_kv_attempt){.server = server, .transfers = expects + sends};
    if (expects)
        GC_TRY(gc_kv_endpoint_expect(self->endpoint, server, record, part->target, part));
    GC_TRY(gc_kv_request_part_put(part, self->endpoint, server));
    return sends ? gc_kv_endpoint_send(self->endpoint, server, record, part->payload, part) : GC_OK;
}

static void finish(client *self, gc_kv_client_request *request)
{
    gc_kv_op *op = request->op;
    gc_status status = gc_kv_client_request_deliver(self->node->context, request);
    self->requests.items[op->key->index] = NULL;
    self->in_flight--;
    gc_kv_client_request_free(request);
    gc_kv_engine_finish(self->engine, op, status);
}

/* An attempt is over only when its transfers are, since until then they use the part's buffers. */
static void settle(client *self, gc_kv_request_part *part)
{
    gc_kv_client_request *request = part->request;
    if (part->attempt.transfers)
        return;
    if (part->attempt.has_failed) {
        part->attempt = (gc_kv_attempt){.server = -1};
        retry_later(self, request);
    } else if (part->attempt.is_answered) {
        part->request = NULL;
        if (--request->unfinished == 0)
            finish(self, request);
    }
}

/* Sends the parts that are unsent, and gives up on those that wait for a lost server. */
static gc_status send_parts(client *self, gc_kv_client_request *request)
{
    for (int share = 0; share < request->shares; share++) {
        gc_kv_request_part *part = &request->parts[share];
        if (!part->request || part->attempt.is_answered)
            continue;
        if (gc_kv_routes_is_lost(&self->routes, part->attempt.server)) {
            part->attempt.has_failed = true;
            settle(self, part);
        }
        if (part->attempt.server >= 0)
            continue;
        if (request->first_failed && gc_now() > request->first_failed + gc_duration(patience(self)))
            return gc_fail(GC_ERR_TIMEOUT, "nobody has taken over from server %d for %g s", share,
                           patience(self));
        GC_TRY(send_part(self, part));
    }
    return GC_OK;
}

static gc_status retry(client *self, gc_time backoff)
{
    self->retry_at = GC_FOREVER;
    self->backoff = backoff < LONGEST_BACKOFF ? backoff : LONGEST_BACKOFF;
    for (int i = 0; i < self->requests.count; i++)
        if (self->requests.items[i])
            GC_TRY(send_parts(self, self->requests.items[i]));
    return GC_OK;
}

static gc_status launch(client *self, gc_kv_op *op)
{
    while (self->requests.count <= op->key->index)
        GC_TRY(gc_array_append(&self->requests, NULL));
    gc_kv_client_request **request = &self->requests.items[op->key->index];
    GC_TRY(gc_kv_client_request_create(self->node, op, request));
    self->in_flight++;
    return send_parts(self, *request);
}

/* The primary of share 0 admits workers. A list from one that it has succeeded may come late. */
static gc_status set_workers(client *self, const gc_kv_record *record, const gc_task_id *workers)
{
    if (record->step < self->term)
        return GC_OK;
    self->term = record->step;
    gc_kv_tasks list = {(gc_task_id *)workers, (int)(record->bytes / sizeof *workers), 0};
    gc_kv_engine_set_position(self->engine,
                              gc_kv_tasks_find(&list, gc_kv_cluster_job(self->node->cluster)->self),
                              list.count);
    return gc_kv_routes_set_workers(&self->routes, &list, record->number);
}

static gc_status on_record(void *context, gc_kv_arrival *arrival)
{
    client *self = context;
    const gc_kv_record *record = arrival->record;
    if (record->kind == GC_KV_WORKER_LIST)
        return set_workers(self, record, arrival->payload);
    if (gc_kv_routes_is_lost(&self->routes, arrival->source))
        return GC_OK;
    gc_kv_request_part *part = &self->requests.items[record->key_index]->parts[record->share];
    if (record->status == GC_ERR_TIMEOUT)
        return gc_fail(GC_ERR_TIMEOUT, "%s", arrival->text);
    if (record->kind == GC_KV_NOT_PRIMARY) {
        part->attempt.has_failed = true;
    } else {
        part->attempt.is_answered = true;
        gc_kv_request_part_take_reply(part, record, arrival->text, arrival->payload);
    }
    settle(self, part);
    return GC_OK;
}

static gc_status on_transfer(void *context, const gc_kv_completion *completion)
{
    client *self = context;
    gc_kv_request_part *part = completion->owner;
    bool is_lost = completion->status == GC_ERR_MEMBERSHIP ||
                   (completion->status && gc_kv_routes_is_lost(&self->routes, completion->peer));
    GC_TRY(is_lost ? gc_kv_routes_lose(&self->routes, completion->peer) : completion->status);
    if (part) {
        part->attempt.transfers--;
        part->attempt.has_failed |= is_lost;
        settle(self, part);
    }
    return GC_OK;
}

static gc_status follow_servers(client *self)
{
    gc_kv_cluster *cluster = self->node->cluster;
    bool changed;
    GC_TRY(gc_kv_cluster_check(cluster, &self->membership_version, &changed));
    if (changed && gc_kv_cluster_job(cluster)->has_backups) {
        GC_TRY(gc_kv_routes_update(&self->routes));
        return retry(self, SHORTEST_BACKOFF);
    }
    bool is_due = self->retry_at != GC_FOREVER && gc_now() >= self->retry_at;
    return is_due ? retry(self, 2 * self->backoff) : GC_OK;
}

static gc_status progress(void *state)
{
    static const gc_kv_handlers handlers = {on_record, on_transfer};
    client *self = state;
    bool busy = !self->in_flight;
    GC_TRY(gc_kv_endpoint_dispatch(self->endpoint, &handlers, self, &busy));
    GC_TRY(follow_servers(self));
    for (gc_kv_op *op; gc_kv_endpoint_unsent(self->endpoint) < WINDOW_BYTES &&
                       (op = gc_kv_engine_take(self->engine));)
        GC_TRY(launch(self, op));
    GC_TRY(gc_kv_endpoint_flush(self->endpoint));
    gc_time now = gc_now();
    if (busy)
        self->last_heard = now;
    gc_time deadline = self->last_heard + gc_duration(patience(self));
    if (now > deadline)
        return gc_fail(GC_ERR_TIMEOUT, "the servers have not answered for %g s", patience(self));
    if (self->retry_at < deadline)
        deadline = self->retry_at;
    gc_kv_wakeup_wait(&self->node->wakeup, self->in_flight ? deadline : GC_FOREVER);
    return GC_OK;
}

static gc_status open_client(gc_kv_node *node, gc_kv_engine *engine, void **state)
{
    client *self = *state = malloc(sizeof *self);
    if (!self)
        return gc_fail_memory();
    const gc_kv_job *job = gc_kv_cluster_job(node->cluster);
    *self = (client){
        .node = node, .engine = engine, .retry_at = GC_FOREVER, .backoff = SHORTEST_BACKOFF};
    GC_TRY(gc_kv_endpoint_open(node, &self->endpoint));
    GC_TRY(gc_kv_routes_open(&self->routes, node->cluster, self->endpoint));
    /* A server that is here already may be a replacement, which knows no worker yet. */
    gc_kv_record workers_record = {.kind = GC_KV_WORKER_LIST,
                                   .bytes = job->initial_workers.count * sizeof(gc_task_id),
                                   .number = job->has_backups};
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
        gc_kv_client_request_free(self->requests.items[i]);
    free(self->requests.items);
    gc_kv_routes_release(&self->routes);
    free(self);
}

const gc_kv_backend gc_kv_client_backend = {
    .has_servers = true, .open = open_client, .progress = progress, .close = close_client};
