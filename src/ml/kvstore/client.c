/* A worker that has servers: each op becomes a request to every server that holds part of it. */
#include "ml/kvstore/link.h"

#include <math.h>
#include <string.h>

enum {
    /* Past this much unsent, ops stay queued, where a more urgent one can overtake them. */
    WINDOW_BYTES = 8 << 20
};

typedef struct leg {
    gc_kv_range range;
    gc_tensor *payload;
    gc_tensor *target; /* Of the reply's payload. */
    int parts;         /* Of a fetched state. */
} leg;

typedef struct flight {
    gc_kv_op *op;
    size_t unfinished; /* Replies and transfers. */
    gc_tensor *pulled; /* On the host. */
    gc_failure failure;
    leg legs[]; /* One for each server. */
} flight;

typedef struct client {
    gc_kvstore *store;
    gc_kv_link link;
    const gc_kv_tasks *servers;
    GC_KV_LIST(flight *) flights; /* By key index. */
    size_t flying, withheld;      /* The bytes of payloads that wait for a GO. */
    uint64_t news;
    double heard;
} client;

static void free_flight(const client *self, flight *trip)
{
    for (size_t i = 0; trip && i < self->servers->count; i++) {
        gc_tensor_free(trip->legs[i].payload);
        gc_tensor_free(trip->legs[i].target);
    }
    if (trip)
        gc_tensor_free(trip->pulled);
    free(trip);
}

static gc_status make_payload(gc_context *context, const gc_kv_op *op, leg *part,
                              gc_kv_record *record)
{
    const gc_kv_form *form = &op->key->form;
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
        return gc_kv_rows_pack(context, op->ids, NULL, gc_kv_form_width(form), range,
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
        range = (gc_kv_range){gc_quantiser_words(form->quantiser, range.offset),
                              gc_quantiser_words(form->quantiser, range.count)};
    }
    gc_tensor window = gc_kv_window(op->body ? op->body : sum->dense, range.offset, range.count);
    return gc_tensor_mirror(context, &window, GC_DEVICE_CPU, &part->payload);
}

static gc_status make_target(const flight *trip, leg *part)
{
    const gc_kv_op *op = trip->op;
    gc_kv_range range = part->range;
    if (op->kind == GC_KV_FETCH)
        return gc_kv_bytes_create(GC_KV_PARTS * range.count *
                                      gc_type_size(gc_kv_form_held(&op->key->form)),
                                  &part->target);
    if (!trip->pulled)
        return GC_OK;
    if (op->ids) {
        size_t width = gc_kv_form_width(&op->key->form), first;
        range.count = width * gc_kv_rows_locate(op->ids, width, range, &first);
        range.offset = width * first;
    }
    return gc_tensor_view(trip->pulled, range.offset, 1, &range.count, &part->target);
}

static gc_status send_request(client *self, flight *trip, int server)
{
    const gc_kv_op *op = trip->op;
    const gc_kv_key *key = op->key;
    leg *part = &trip->legs[server];
    gc_task_id peer = self->servers->items[server];
    gc_kv_record record = {
        .kind = op->kind, .ticket = key->index, .number = op->number, .step = op->step};
    GC_TRY(make_payload(self->store->context, op, part, &record));
    GC_TRY(make_target(trip, part));
    record.bytes = gc_tensor_bytes(part->payload);
    if (record.bytes > GC_KV_INLINE_BYTES) {
        record.flags |= GC_KV_APART;
        self->withheld += record.bytes;
    }
    record.flags |= part->target ? GC_KV_WANTS_VALUE : 0;
    if (part->target && gc_tensor_bytes(part->target) > GC_KV_INLINE_BYTES) {
        record.flags |= GC_KV_REPLY_APART;
        GC_TRY(gc_kv_link_transfer(&self->link, GC_RECEIVE, peer, key->index, part->target, trip));
        trip->unfinished++;
    }
    char note[sizeof key->form + sizeof key->label];
    size_t skipped = op->kind == GC_KV_INIT ? 0 : sizeof key->form;
    memcpy(note, &key->form, sizeof key->form);
    memcpy(note + sizeof key->form, key->label, sizeof key->label);
    record.note_size = (uint32_t)(sizeof key->form - skipped + strlen(key->label) + 1);
    trip->unfinished++;
    return gc_kv_link_put(&self->link, peer, record, note + skipped, part->payload->data);
}

/* Replies go straight into the first output, if it is laid out as they are. */
static gc_status make_pulled(gc_context *context, flight *trip)
{
    const gc_kv_op *op = trip->op;
    gc_tensor model = gc_kv_key_model(op->key, GC_DEVICE_CPU), *out = op->outputs.items->dense;
    if (out && !op->ids && out->device == GC_DEVICE_CPU && out->type == model.type)
        return gc_tensor_share(out, &trip->pulled);
    if (op->ids)
        model.shape[0] = op->ids->count;
    return gc_kv_allocate_like(context, &model, &trip->pulled);
}

static gc_status unpack_state(const client *self, const flight *trip)
{
    gc_context *context = self->store->context;
    gc_tensor model = gc_kv_key_model(trip->op->key, GC_DEVICE_CPU);
    for (const leg *part = trip->legs; part < trip->legs + self->servers->count; part++) {
        if (!part->target)
            continue;
        GC_TRY(gc_kv_state_create(context, &model, part->parts, trip->op->state));
        GC_TRY(gc_kv_state_unpack(context, part->target->data, part->parts, part->range,
                                  trip->op->state));
    }
    return GC_OK;
}

static gc_status advance(client *self, flight *trip)
{
    if (--trip->unfinished)
        return GC_OK;
    gc_kv_op *op = trip->op;
    gc_status status = gc_failure_raise(&trip->failure);
    if (status == GC_OK)
        status = op->kind == GC_KV_FETCH ? unpack_state(self, trip)
                                         : gc_kv_op_deliver(self->store->context, op, trip->pulled);
    self->flights.items[op->key->index] = NULL;
    self->flying--;
    free_flight(self, trip);
    gc_kv_finish(self->store, op, status);
    return GC_OK;
}

static gc_status launch(client *self, gc_kv_op *op)
{
    const gc_kv_key *key = op->key;
    int servers = (int)self->servers->count;
    while (self->flights.count <= key->index)
        GC_TRY(gc_kv_append(&self->flights, NULL));
    flight *trip = self->flights.items[key->index] =
        calloc(1, sizeof *trip + servers * sizeof(leg));
    if (!trip)
        return gc_fail_memory();
    trip->op = op;
    trip->unfinished = 1;
    self->flying++;
    if (op->kind == GC_KV_PUSH)
        GC_TRY(gc_kv_op_prepare(self->store, op));
    if (op->outputs.count)
        GC_TRY(make_pulled(self->store->context, trip));
    for (int server = 0; server < servers; server++) {
        /* Every server hears of an init, so that all find it if workers place the key apart. */
        bool involved = op->kind >= GC_KV_BARRIER
                            ? op->kind != GC_KV_BARRIER || server == 0
                            : gc_kv_form_shard(&key->form, key->label, server, servers,
                                               &trip->legs[server].range) ||
                                  op->kind == GC_KV_INIT;
        if (involved)
            GC_TRY(send_request(self, trip, server));
    }
    return advance(self, trip);
}

/* Server 0 admits workers. The others must know of them before this worker's next push. */
static gc_status take_roster(client *self, const gc_kv_record *record, const gc_task_id *workers)
{
    gc_kv_tasks roster = {(gc_task_id *)workers, record->bytes / sizeof *workers, 0};
    gc_kv_set_place(self->store, gc_kv_tasks_find(&roster, self->store->cluster.self.task),
                    (int)roster.count);
    for (size_t server = 1; record->number && server < self->servers->count; server++)
        GC_TRY(gc_kv_link_put(&self->link, self->servers->items[server], *record, NULL, workers));
    return GC_OK;
}

static gc_status on_record(void *context, gc_task_id source, const gc_kv_record *record,
                           const char *note, const void *payload)
{
    client *self = context;
    if (record->kind == GC_KV_ROSTER)
        return take_roster(self, record, payload);
    flight *trip = self->flights.items[record->ticket];
    leg *part = &trip->legs[gc_kv_tasks_find(self->servers, source)];
    if (record->kind == GC_KV_GO) {
        self->withheld -= gc_tensor_bytes(part->payload);
        trip->unfinished++;
        return gc_kv_link_transfer(&self->link, GC_SEND, source, record->ticket, part->payload,
                                   trip);
    }
    if (record->status == GC_ERR_TIMEOUT)
        return gc_fail(GC_ERR_TIMEOUT, "%s", note);
    if (record->status != GC_OK)
        gc_failure_keep_first(&trip->failure, gc_set_error(record->status, "%s", note));
    if (!(record->flags & GC_KV_APART) && record->bytes)
        memcpy(part->target->data, payload, record->bytes);
    if (trip->op->kind == GC_KV_BARRIER)
        trip->op->number = record->number;
    if (trip->op->kind == GC_KV_FETCH) {
        part->parts = (int)record->number;
        trip->op->state->steps = (int64_t)record->step;
    }
    return advance(self, trip);
}

static gc_status on_transfer(void *context, const gc_kv_event *event)
{
    client *self = context;
    if (event->status == GC_ERR_MEMBERSHIP)
        return gc_fail(GC_ERR_MEMBERSHIP, GC_KV_LOST_SERVER,
                       gc_kv_tasks_find(self->servers, event->peer), event->peer);
    return event->status == GC_OK ? advance(self, event->owner) : event->status;
}

static gc_status take_turn(gc_kvstore *store)
{
    static const gc_kv_listener listener = {on_record, on_transfer};
    client *self = store->link;
    bool news, busy = !self->flying;
    GC_TRY(gc_kv_link_dispatch(&self->link, &listener, self, &busy));
    GC_TRY(gc_kv_cluster_check(&store->cluster, &self->news, &news));
    for (gc_kv_op *op;
         self->link.unsent + self->withheld < WINDOW_BYTES && (op = gc_kv_take(store));)
        GC_TRY(launch(self, op));
    GC_TRY(gc_kv_link_flush(&self->link));
    /* A server names absent workers after one timeout, so silence for two is its own. */
    double now = gc_running_time(), patience = 2 * store->options.timeout + 1;
    if (busy)
        self->heard = now;
    if (now > self->heard + patience)
        return gc_fail(GC_ERR_TIMEOUT, "the servers have not answered for %g s", patience);
    gc_kv_bell_await(&store->bell, self->flying ? self->heard + patience : INFINITY);
    return GC_OK;
}

static gc_status open_client(gc_kvstore *store)
{
    client *self = store->link = calloc(1, sizeof *self);
    if (!self)
        return gc_fail_memory();
    gc_kv_cluster *cluster = &store->cluster;
    self->store = store;
    self->servers = &cluster->servers;
    GC_TRY(gc_kv_link_open(&self->link, cluster, store->options.timeout));
    gc_kv_record roster = {.kind = GC_KV_ROSTER,
                           .bytes = cluster->founders.count * sizeof(gc_task_id)};
    if (!cluster->late)
        return take_roster(self, &roster, cluster->founders.items);

    /* The step, and then the roster. */
    gc_tensor *welcome;
    GC_TRY(
        gc_kv_cluster_await_welcome(cluster, GC_KV_WELCOME_TAG, store->options.timeout, &welcome));
    const uint64_t *step = welcome->data;
    store->step = *step;
    roster.bytes = welcome->count - sizeof *step;
    roster.number = true;
    gc_status status = take_roster(self, &roster, (const gc_task_id *)(step + 1));
    gc_tensor_free(welcome);
    return status;
}

static void close_client(gc_kvstore *store)
{
    client *self = store->link;
    gc_kv_link_close(&self->link);
    for (size_t i = 0; i < self->flights.count; i++)
        free_flight(self, self->flights.items[i]);
    free(self->flights.items);
    free(self);
    store->link = NULL;
}

const gc_kv_backend gc_kv_client = {open_client, take_turn, close_client};
