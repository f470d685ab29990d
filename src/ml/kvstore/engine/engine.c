#include "ml/kvstore/engine/engine.h"

#include "base/thread.h"

#include <jansson.h>
#include <stdio.h>

struct gc_kv_engine {
    gc_kv_node *node;
    const gc_kv_backend *backend;
    void *state; /* The back end's, or NULL once it is closed. */
    gc_thread thread;

    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t finished;
    gc_kv_key control;
    GC_ARRAY(gc_kv_key *) keys;
    json_t *indices;            /* From a label to its index in `keys`. */
    GC_ARRAY(gc_kv_op *) ready; /* A heap of the first ops, with room for every key's. */
    size_t pending;
    uint64_t sequence;
    const gc_kv_key *awaited;
    bool stopping;
    gc_kv_position position;
    int64_t control_result;
    gc_failure ended, unreported, control_failure;
};

static gc_kv_key *find_key(const gc_kv_engine *engine, const char *label)
{
    json_t *index = json_object_get(engine->indices, label);
    return index ? engine->keys.items[json_integer_value(index)] : NULL;
}

static gc_status add_key(gc_kv_engine *engine, const char *label, gc_kv_key **key)
{
    int count = engine->keys.count;
    if (!gc_array_reserve(&engine->keys, count + 1) || !gc_array_reserve(&engine->ready, count + 2))
        return gc_fail_memory();
    gc_kv_key *made = calloc(1, sizeof *made);
    if (!made)
        return gc_fail_memory();
    if (json_object_set_new(engine->indices, label, json_integer(count)) != 0) {
        free(made);
        return gc_fail_invalid("a string key is not UTF-8 (or memory ran out)");
    }
    snprintf(made->label, sizeof made->label, "%s", label);
    made->index = count + 1;
    STAILQ_INIT(&made->ops);
    *key = engine->keys.items[engine->keys.count++] = made;
    return GC_OK;
}

gc_kv_key *gc_kv_engine_find_key(gc_kv_engine *engine, const char *label)
{
    pthread_mutex_lock(&engine->lock);
    gc_kv_key *key = *label ? find_key(engine, label) : &engine->control;
    pthread_mutex_unlock(&engine->lock);
    return key;
}

gc_status gc_kv_engine_initialised_key(gc_kv_engine *engine, const char *label, gc_kv_key **key)
{
    pthread_mutex_lock(&engine->lock);
    *key = find_key(engine, label);
    bool declared = *key && (*key)->declared;
    pthread_mutex_unlock(&engine->lock);
    return declared ? GC_OK : gc_fail(GC_ERR_NOT_FOUND, "key %s is not initialised", label);
}

gc_status gc_kv_engine_fresh_key(gc_kv_engine *engine, const char *label, gc_kv_key **key)
{
    gc_status status = GC_OK;
    pthread_mutex_lock(&engine->lock);
    *key = find_key(engine, label);
    if (!*key)
        status = add_key(engine, label, key);
    else if ((*key)->declared || !STAILQ_EMPTY(&(*key)->ops))
        status = gc_fail_invalid("key %s is initialised already", label);
    pthread_mutex_unlock(&engine->lock);
    return status;
}

int gc_kv_engine_key_count(const gc_kv_engine *engine)
{
    return engine->keys.count;
}

gc_kv_key *gc_kv_engine_key(const gc_kv_engine *engine, int index)
{
    return engine->keys.items[index];
}

static bool precedes(const gc_kv_op *a, const gc_kv_op *b)
{
    return a->priority != b->priority ? a->priority > b->priority : a->sequence < b->sequence;
}

static void make_ready(gc_kv_engine *engine, gc_kv_op *op)
{
    gc_kv_op **heap = engine->ready.items;
    int at = engine->ready.count++;
    for (; at && precedes(op, heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = op;
}

static gc_kv_op *pop_ready(gc_kv_engine *engine)
{
    gc_kv_op **heap = engine->ready.items;
    int count = --engine->ready.count, at = 0;
    gc_kv_op *first = heap[0], *last = heap[count];
    for (int child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && precedes(heap[child + 1], heap[child]);
        if (!precedes(heap[child], last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

static void enqueue(gc_kv_engine *engine, gc_kv_op *op)
{
    op->sequence = engine->sequence++;
    engine->pending++;
    if (STAILQ_EMPTY(&op->key->ops))
        make_ready(engine, op);
    STAILQ_INSERT_TAIL(&op->key->ops, op, next);
}

/* Whether a pull can read the key's value at once, with no op before it. */
static bool is_idle_pull(const gc_kv_op *op)
{
    return (op->kind == GC_KV_PULL || op->kind == GC_KV_PULL_ROWS) && op->key->declared &&
           STAILQ_EMPTY(&op->key->ops);
}

gc_status gc_kv_engine_submit(gc_kv_engine *engine, gc_kv_op **ops, int count, bool declares)
{
    pthread_mutex_lock(&engine->lock);
    gc_status status = gc_failure_raise(&engine->ended);
    int ready_before = engine->ready.count;
    for (int i = 0; status == GC_OK && i < count; i++) {
        ops[i]->key->declared |= declares;
        if (engine->backend->blocks && is_idle_pull(ops[i]))
            continue;
        enqueue(engine, ops[i]);
        ops[i] = NULL;
    }
    bool wakes = engine->ready.count > ready_before;
    pthread_mutex_unlock(&engine->lock);
    if (wakes)
        gc_kv_wakeup_signal(&engine->node->wakeup);
    return status;
}

gc_status gc_kv_engine_run_control(gc_kv_engine *engine, gc_kv_op *op, int64_t *result)
{
    op->key = &engine->control;
    pthread_mutex_lock(&engine->lock);
    gc_status status = gc_failure_raise(&engine->ended);
    if (op->kind == GC_KV_BARRIER && !engine->pending)
        op->number |= GC_KV_IDLE;
    engine->control_failure.status = GC_OK;
    if (status == GC_OK)
        enqueue(engine, op);
    pthread_mutex_unlock(&engine->lock);
    if (status != GC_OK) {
        gc_kv_op_free(op);
        return status;
    }
    gc_kv_wakeup_signal(&engine->node->wakeup);
    GC_TRY(gc_kv_engine_drain(engine, &engine->control));
    *result = engine->control_result;
    return gc_failure_raise(&engine->control_failure);
}

gc_kv_op *gc_kv_engine_take(gc_kv_engine *engine)
{
    for (;;) {
        pthread_mutex_lock(&engine->lock);
        gc_kv_op *op = engine->ready.count ? pop_ready(engine) : NULL;
        bool init_failed = op && !op->key->declared;
        pthread_mutex_unlock(&engine->lock);
        if (op)
            op->begun = gc_trace_begin();
        if (!init_failed)
            return op;
        gc_kv_engine_finish(engine, op,
                            gc_fail(GC_ERR_NOT_FOUND, "the init of key %s failed", op->key->label));
    }
}

static void trace(const gc_kv_op *op)
{
    static const char *const names[] = {"init",    "push",    "pull",    "pull rows", "fetch",
                                        "restore", "barrier", "command", "optimiser", "profile"};
    const gc_kv_layout *layout = &op->key->layout;
    size_t count =
        op->ids ? op->ids->count * gc_kv_layout_width(layout) : gc_kv_layout_count(layout);
    if (op->inputs.count && op->inputs.items->rows)
        count = op->inputs.items->rows->values->count;
    bool both = op->kind == GC_KV_PUSH && op->outputs.count;
    gc_trace_end(op->begun, "kvstore", both ? "push-pull" : names[op->kind],
                 op->key->index ? op->key->label : NULL, count * gc_type_size(layout->type));
}

void gc_kv_engine_finish(gc_kv_engine *engine, gc_kv_op *op, gc_status status)
{
    gc_kv_key *key = op->key;
    gc_failure failure;
    failure.status = GC_OK;
    gc_failure_keep_first(&failure, status);
    gc_failure_keep_first(&failure, gc_context_synchronize(engine->node->context));
    if (op->begun)
        trace(op);
    /* Not under the lock, since it may wait for a GPU. */
    gc_kv_op_release(op);
    status = gc_failure_raise(&failure);
    pthread_mutex_lock(&engine->lock);
    if (key == &engine->control)
        engine->control_result = op->number;
    gc_failure_keep_first(key == &engine->control ? &engine->control_failure : &engine->unreported,
                          status);
    if (op->kind == GC_KV_INIT && status != GC_OK)
        key->declared = false;
    STAILQ_REMOVE_HEAD(&key->ops, next);
    free(op);
    engine->pending--;
    if (!STAILQ_EMPTY(&key->ops)) {
        make_ready(engine, STAILQ_FIRST(&key->ops));
        gc_kv_wakeup_signal(&engine->node->wakeup); /* The back end may be about to sleep. */
    } else if (!engine->pending || key == engine->awaited) {
        pthread_cond_signal(&engine->finished);
    }
    pthread_mutex_unlock(&engine->lock);
}

void gc_kv_engine_set_position(gc_kv_engine *engine, int rank, int size)
{
    pthread_mutex_lock(&engine->lock);
    engine->position = (gc_kv_position){rank, size};
    pthread_mutex_unlock(&engine->lock);
}

gc_status gc_kv_engine_drain(gc_kv_engine *engine, const gc_kv_key *key)
{
    pthread_mutex_lock(&engine->lock);
    engine->awaited = key;
    while (key ? !STAILQ_EMPTY(&key->ops) : engine->pending != 0)
        pthread_cond_wait(&engine->finished, &engine->lock);
    engine->awaited = NULL;
    engine->node->position = engine->position;
    gc_status status = gc_failure_raise(&engine->ended);
    pthread_mutex_unlock(&engine->lock);
    return status;
}

gc_status gc_kv_engine_take_failure(gc_kv_engine *engine)
{
    pthread_mutex_lock(&engine->lock);
    gc_status status = gc_failure_raise(&engine->unreported);
    engine->unreported.status = GC_OK;
    pthread_mutex_unlock(&engine->lock);
    return status;
}

static void discard_ops(gc_kv_key *key)
{
    for (gc_kv_op *op; (op = STAILQ_FIRST(&key->ops));) {
        STAILQ_REMOVE_HEAD(&key->ops, next);
        gc_kv_op_free(op);
    }
}

static bool is_stopping(gc_kv_engine *engine)
{
    pthread_mutex_lock(&engine->lock);
    bool stopping = engine->stopping;
    pthread_mutex_unlock(&engine->lock);
    return stopping;
}

static void *run_engine(void *self)
{
    gc_kv_engine *engine = self;
    gc_failure failure = {0};
    while (!failure.status && !is_stopping(engine))
        gc_failure_keep_first(&failure, engine->backend->progress(engine->state));
    if (!failure.status)
        return NULL;
    /* Leaving ends the receives into callers' memory, and lets the others carry on. */
    gc_kv_cluster_withdraw(engine->node->cluster);
    engine->backend->close(engine->state);
    engine->state = NULL;
    gc_context_synchronize(engine->node->context);
    pthread_mutex_lock(&engine->lock);
    engine->ended = failure;
    discard_ops(&engine->control);
    for (int i = 0; i < engine->keys.count; i++)
        discard_ops(engine->keys.items[i]);
    engine->pending = engine->ready.count = 0;
    pthread_cond_signal(&engine->finished);
    pthread_mutex_unlock(&engine->lock);
    return NULL;
}

gc_status gc_kv_engine_start(gc_kv_node *node, const gc_kv_backend *backend, gc_kv_engine **engine)
{
    gc_kv_engine *made = *engine = malloc(sizeof *made);
    if (!made)
        return gc_fail_memory();
    *made = (gc_kv_engine){.node = node,
                           .backend = backend,
                           .lock = PTHREAD_MUTEX_INITIALIZER,
                           .finished = PTHREAD_COND_INITIALIZER,
                           .control.declared = true,
                           .indices = json_object()};
    STAILQ_INIT(&made->control.ops);
    if (!made->indices || !gc_array_reserve(&made->ready, 1))
        return gc_fail_memory();
    GC_TRY(backend->open(node, made, &made->state));
    node->position = made->position;
    return gc_thread_start(&made->thread, "gc-kvstore", run_engine, made);
}

void gc_kv_engine_stop(gc_kv_engine *engine)
{
    pthread_mutex_lock(&engine->lock);
    engine->stopping = true;
    pthread_mutex_unlock(&engine->lock);
    gc_kv_wakeup_signal(&engine->node->wakeup);
    gc_thread_join(&engine->thread);
}

bool gc_kv_engine_leave(gc_kv_engine *engine)
{
    if (engine->state && engine->backend->leave)
        engine->backend->leave(engine->state);
    return engine->state != NULL;
}

void gc_kv_engine_free(gc_kv_engine *engine)
{
    if (!engine)
        return;
    if (engine->state)
        engine->backend->close(engine->state);
    for (int i = 0; i < engine->keys.count; i++)
        gc_kv_key_free(engine->keys.items[i]);
    free(engine->keys.items);
    free(engine->ready.items);
    json_decref(engine->indices);
    free(engine);
}
