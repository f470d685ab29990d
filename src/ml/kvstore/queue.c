/* The keys, their queues, the engine's thread, and the back end of a single process. */
#include "ml/kvstore/store.h"

#include <math.h>
#include <stdio.h>

gc_kv_key *gc_kv_key_find(const gc_kvstore *store, const char *label)
{
    json_t *place = json_object_get(store->places, label);
    return place ? store->keys.items[json_integer_value(place)] : NULL;
}

gc_status gc_kv_key_add(gc_kvstore *store, const char *label, gc_kv_key **key)
{
    size_t count = store->keys.count;
    GC_TRY(gc_kv_grow(&store->keys.items, count, &store->keys.capacity, sizeof *key));
    GC_TRY(gc_kv_grow(&store->ready.items, count + 1, &store->ready.capacity, sizeof *key));
    gc_kv_key *made = calloc(1, sizeof *made);
    if (!made)
        return gc_fail_memory();
    if (json_object_set_new(store->places, label, json_integer(count)) != 0) {
        free(made);
        return gc_fail_invalid("a string key is not UTF-8 (or memory ran out)");
    }
    snprintf(made->label, sizeof made->label, "%s", label);
    made->index = count + 1;
    STAILQ_INIT(&made->ops);
    *key = store->keys.items[store->keys.count++] = made;
    return GC_OK;
}

void gc_kv_key_free(gc_kv_key *key)
{
    gc_kv_slot_release(&key->slot);
    gc_tensor_free(key->spare);
    for (size_t i = 0; i < key->residuals.count; i++)
        gc_tensor_free(key->residuals.items[i]);
    free(key->residuals.items);
    free(key);
}

static bool precedes(const gc_kv_op *a, const gc_kv_op *b)
{
    return a->priority != b->priority ? a->priority > b->priority : a->sequence < b->sequence;
}

static void make_ready(gc_kvstore *store, gc_kv_op *op)
{
    gc_kv_op **heap = store->ready.items;
    size_t place = store->ready.count++;
    for (; place && precedes(op, heap[(place - 1) / 2]); place = (place - 1) / 2)
        heap[place] = heap[(place - 1) / 2];
    heap[place] = op;
    gc_kv_bell_ring(&store->bell);
}

static gc_kv_op *pop_ready(gc_kvstore *store)
{
    gc_kv_op **heap = store->ready.items;
    size_t count = --store->ready.count, place = 0;
    gc_kv_op *first = heap[0], *last = heap[count];
    for (size_t child; (child = 2 * place + 1) < count; place = child) {
        child += child + 1 < count && precedes(heap[child + 1], heap[child]);
        if (!precedes(heap[child], last))
            break;
        heap[place] = heap[child];
    }
    heap[place] = last;
    return first;
}

void gc_kv_enqueue(gc_kvstore *store, gc_kv_op *op)
{
    op->sequence = store->sequence++;
    store->pending++;
    if (STAILQ_EMPTY(&op->key->ops))
        make_ready(store, op);
    STAILQ_INSERT_TAIL(&op->key->ops, op, link);
}

gc_kv_op *gc_kv_take(gc_kvstore *store)
{
    for (;;) {
        pthread_mutex_lock(&store->bell.lock);
        gc_kv_op *op = store->ready.count ? pop_ready(store) : NULL;
        bool orphaned = op && !op->key->declared;
        pthread_mutex_unlock(&store->bell.lock);
        if (op)
            op->begun = gc_trace_begin();
        if (!orphaned)
            return op;
        gc_kv_finish(store, op,
                     gc_fail(GC_ERR_NOT_FOUND, "the init of key %s failed", op->key->label));
    }
}

static void trace(const gc_kv_op *op)
{
    static const char *const names[] = {"init",    "push",    "pull",    "pull rows", "fetch",
                                        "restore", "barrier", "command", "optimiser", "profile"};
    const gc_kv_form *form = &op->key->form;
    size_t count = op->ids ? op->ids->count * gc_kv_form_width(form) : gc_kv_form_count(form);
    if (op->inputs.count && op->inputs.items->rows)
        count = op->inputs.items->rows->values->count;
    bool both = op->kind == GC_KV_PUSH && op->outputs.count;
    gc_trace_end(op->begun, "kvstore", both ? "push-pull" : names[op->kind],
                 op->key->index ? op->key->label : NULL, count * gc_type_size(form->type));
}

void gc_kv_finish(gc_kvstore *store, gc_kv_op *op, gc_status status)
{
    gc_kv_key *key = op->key;
    gc_failure failure;
    failure.status = GC_OK;
    gc_failure_keep_first(&failure, status);
    gc_failure_keep_first(&failure, gc_context_synchronize(store->context));
    if (op->begun)
        trace(op);
    /* Not under the lock, which the library's threads need to end the work that a GPU awaits. */
    gc_kv_op_release(op);
    status = gc_failure_raise(&failure);
    pthread_mutex_lock(&store->bell.lock);
    if (key == &store->control)
        store->verdict = op->number;
    gc_failure_keep_first(key == &store->control ? &store->control_failure : &store->unreported,
                          status);
    if (op->kind == GC_KV_INIT && status != GC_OK)
        key->declared = false;
    STAILQ_REMOVE_HEAD(&key->ops, link);
    free(op);
    store->pending--;
    if (!STAILQ_EMPTY(&key->ops))
        make_ready(store, STAILQ_FIRST(&key->ops));
    else if (!store->pending || key == store->awaited)
        pthread_cond_signal(&store->finished);
    pthread_mutex_unlock(&store->bell.lock);
}

void gc_kv_set_place(gc_kvstore *store, int rank, int size)
{
    pthread_mutex_lock(&store->bell.lock);
    store->latest = (gc_kv_place){rank, size};
    pthread_mutex_unlock(&store->bell.lock);
}

gc_status gc_kv_drain(gc_kvstore *store, const gc_kv_key *key)
{
    pthread_mutex_lock(&store->bell.lock);
    store->awaited = key;
    while (key ? !STAILQ_EMPTY(&key->ops) : store->pending != 0)
        pthread_cond_wait(&store->finished, &store->bell.lock);
    store->awaited = NULL;
    store->place = store->latest;
    gc_status status = gc_failure_raise(&store->ended);
    pthread_mutex_unlock(&store->bell.lock);
    return status;
}

static void discard_ops(gc_kv_key *key)
{
    for (gc_kv_op *op; (op = STAILQ_FIRST(&key->ops));) {
        STAILQ_REMOVE_HEAD(&key->ops, link);
        gc_kv_op_free(op);
    }
}

static bool is_stopping(gc_kvstore *store)
{
    pthread_mutex_lock(&store->bell.lock);
    bool stopping = store->stopping;
    pthread_mutex_unlock(&store->bell.lock);
    return stopping;
}

static void *run_engine(void *self)
{
    gc_kvstore *store = self;
    gc_failure failure = {0};
    while (!failure.status && !is_stopping(store))
        gc_failure_keep_first(&failure, store->backend->turn(store));
    if (!failure.status)
        return NULL;
    /* Leaving ends the receives into callers' memory, and lets the others carry on. */
    gc_kv_cluster_withdraw(&store->cluster);
    store->backend->close(store);
    gc_context_synchronize(store->context);
    pthread_mutex_lock(&store->bell.lock);
    store->ended = failure;
    discard_ops(&store->control);
    for (size_t i = 0; i < store->keys.count; i++)
        discard_ops(store->keys.items[i]);
    store->pending = store->ready.count = 0;
    pthread_cond_signal(&store->finished);
    pthread_mutex_unlock(&store->bell.lock);
    return NULL;
}

gc_status gc_kv_engine_start(gc_kvstore *store)
{
    GC_TRY(gc_kv_grow(&store->ready.items, 0, &store->ready.capacity, sizeof(gc_kv_op *)));
    GC_TRY(store->backend->open(store));
    store->place = store->latest;
    return gc_thread_start(&store->engine, "gc-kvstore", run_engine, store);
}

void gc_kv_engine_stop(gc_kvstore *store)
{
    pthread_mutex_lock(&store->bell.lock);
    store->stopping = true;
    gc_kv_bell_ring(&store->bell);
    pthread_mutex_unlock(&store->bell.lock);
    gc_thread_join(&store->engine);
}

static gc_status run_locally(gc_kvstore *store, gc_kv_op *op)
{
    gc_kv_key *key = op->key;
    if (op->kind == GC_KV_INIT) {
        gc_kv_slot_release(&key->slot);
        GC_TRY(gc_tensor_share(op->inputs.items->dense, &key->slot.value));
    } else if (op->kind == GC_KV_PUSH) {
        GC_TRY(gc_kv_op_prepare(store, op));
        GC_TRY(gc_kv_slot_apply(store->context, &store->rule, key->label, &key->form,
                                op->inputs.items, false, &key->slot));
    }
    return gc_kv_op_pull(store->context, op);
}

static gc_status open_local(gc_kvstore *store)
{
    gc_kv_set_place(store, 0, 1);
    return GC_OK;
}

static gc_status take_local_turn(gc_kvstore *store)
{
    for (gc_kv_op *op; (op = gc_kv_take(store));)
        gc_kv_finish(store, op, run_locally(store, op));
    gc_kv_bell_await(&store->bell, INFINITY);
    return GC_OK;
}

static void close_local(gc_kvstore *store)
{
    (void)store;
}

const gc_kv_backend gc_kv_local = {open_local, take_local_turn, close_local};
