/* The data calls: checking their items, and queueing them as ops. */
#include "ml/kvstore/store.h"

#include "base/sized.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* What a call does with its items. */
enum {
    INITS = 1,
    PUSHES = 2,
    PULLS = 4,
    FILLS_SPARSE = 8,
    BY_ROWS = 16
};

typedef struct entry {
    gc_kv_item item;
    size_t place;
} entry;

typedef struct batch {
    gc_kvstore *store;
    unsigned does;
    entry *entries;
    GC_KV_LIST(gc_kv_op *) ops;
} batch;

static gc_status read_item(const gc_kv_item *items, size_t index, gc_kv_item *item)
{
    const char *theirs = (const char *)items + index * items->struct_size;
    GC_TRY(gc_sized_read(item, sizeof *item, theirs, "gc_kv_item"));
    const char *name = item->name;
    if (!name && item->key < 0)
        return gc_fail_invalid("an integer key is 0 or more, not %" PRId64, item->key);
    if (name && (!*name || strnlen(name, sizeof(gc_kv_label)) > GC_KV_NAME_MAX))
        return gc_fail_invalid("a string key has 1 to %d bytes", GC_KV_NAME_MAX);
    if (name && (strcmp(name, "__metadata__") == 0 ||
                 strncmp(name, GC_KV_STATE_PREFIX, sizeof GC_KV_STATE_PREFIX - 1) == 0))
        return gc_fail_invalid("checkpoints reserve the name %s", name);
    return GC_OK;
}

static int compare_keys(const gc_kv_item *a, const gc_kv_item *b)
{
    return a->name ? strcmp(a->name, b->name) : (a->key > b->key) - (a->key < b->key);
}

static int compare_entries(const void *left, const void *right)
{
    const entry *a = left, *b = right;
    int order = compare_keys(&a->item, &b->item);
    return order ? order : (a->place > b->place) - (a->place < b->place);
}

static gc_status mixed_kinds(void)
{
    return gc_fail_invalid("a kvstore has integer keys or string keys, not both");
}

static gc_status find_locked(gc_kvstore *store, const gc_kv_item *item, bool declaring,
                             gc_kv_key **key)
{
    char number[24];
    snprintf(number, sizeof number, "%" PRId64, item->key);
    const char *label = item->name ? item->name : number;
    if (store->has_keys && store->has_names != (item->name != NULL))
        return mixed_kinds();
    *key = gc_kv_key_find(store, label);
    bool declared = *key && (*key)->declared;
    if (!declaring)
        return declared ? GC_OK : gc_fail(GC_ERR_NOT_FOUND, "key %s is not initialised", label);
    if (*key && (declared || !STAILQ_EMPTY(&(*key)->ops)))
        return gc_fail_invalid("key %s is initialised already", label);
    return *key ? GC_OK : gc_kv_key_add(store, label, key);
}

static gc_status find_key(gc_kvstore *store, const gc_kv_item *item, bool declaring,
                          gc_kv_key **key)
{
    pthread_mutex_lock(&store->bell.lock);
    gc_status status = find_locked(store, item, declaring, key);
    pthread_mutex_unlock(&store->bell.lock);
    return status;
}

static gc_status check_operand(const gc_kv_key *key, const char *what, const gc_tensor *operand)
{
    const gc_kv_form *form = &key->form;
    if (operand->type != form->type)
        return gc_fail_invalid("key %s is %s, but its %s is %s", key->label,
                               gc_type_name(form->type), what, gc_type_name(operand->type));
    if (operand->ndim != form->ndim ||
        memcmp(operand->shape, form->shape, form->ndim * sizeof *form->shape) != 0)
        return gc_fail_invalid("key %s has the shape %s, but its %s has %s", key->label,
                               gc_shape_label(form->ndim, form->shape).text, what,
                               gc_shape_label(operand->ndim, operand->shape).text);
    return GC_OK;
}

static gc_status check_sparse(const gc_kvstore *store, const gc_kv_key *key)
{
    const gc_kv_form *form = &key->form;
    if (store->type->dense_only)
        return gc_fail(GC_ERR_UNSUPPORTED, "a kvstore of type nccl takes only dense tensors");
    if (!gc_kv_is_real(form->type) || !form->ndim || !gc_kv_form_count(form))
        return gc_fail_invalid("key %s has no rows of floating-point numbers", key->label);
    return GC_OK;
}

/* A late worker without servers already holds the job's value, which the init must match. */
static gc_status declare(const gc_kvstore *store, const gc_kv_item *item, const gc_tensor *model,
                         gc_kv_key *key)
{
    gc_kv_form form = {.key = item->name ? -1 : item->key,
                       .type = model->type,
                       .shard_bound = store->options.shard_bound,
                       .ndim = model->ndim,
                       .row_sparse = item->sparse_value != NULL};
    memcpy(form.shape, model->shape, model->ndim * sizeof *form.shape);
    if (form.type == GC_FLOAT32 && !form.row_sparse)
        form.quantiser = store->quantiser;
    if (key->inherited)
        return gc_kv_form_compare(key->label, &form, &key->form);
    key->form = form;
    return GC_OK;
}

static gc_status add_input(const batch *call, const gc_kv_item *item, gc_kv_op *op)
{
    gc_kvstore *store = call->store;
    gc_kv_key *key = op->key;
    const gc_sparse *rows = item->sparse_value;
    if (rows && item->value)
        return gc_fail_invalid("an item of key %s has two values", key->label);
    if (call->does & INITS && op->inputs.count)
        return gc_fail_invalid("key %s is initialised twice in one call", key->label);
    gc_tensor model = rows ? gc_sparse_model(rows) : *item->value;
    if (rows)
        GC_TRY(gc_expect_format("a kvstore's sparse value", rows, GC_SPARSE_ROWS));
    if (call->does & INITS)
        GC_TRY(declare(store, item, &model, key));
    GC_TRY(check_operand(key, "value", &model));
    if (rows)
        GC_TRY(check_sparse(store, key));
    if (rows && !key->form.row_sparse && store->backend == &gc_kv_client)
        return gc_fail_invalid("servers take rows only for a row-sparse key, and %s is dense",
                               key->label);
    GC_TRY(gc_kv_append(&op->inputs, (gc_kv_value){0}));
    gc_kv_value *input = &op->inputs.items[op->inputs.count - 1];
    gc_context *context = store->options.context;
    GC_TRY(rows ? gc_sparse_create_rows(context, rows->shape[0], rows->indices, rows->values,
                                        &input->rows)
                : gc_tensor_share(item->value, &input->dense));
    model = gc_kv_key_model(key, store->device);
    return call->does & INITS ? gc_kv_value_densify(context, &model, true, input) : GC_OK;
}

static gc_status add_output(const batch *call, const gc_kv_item *item, gc_kv_op *op)
{
    if (item->out && item->sparse_out)
        return gc_fail_invalid("an item of key %s has two outputs", op->key->label);
    if (!item->out && !(call->does & FILLS_SPARSE))
        return GC_OK;
    GC_TRY(item->out ? check_operand(op->key, "output", item->out)
                     : check_sparse(call->store, op->key));
    gc_device device =
        item->out ? item->out->device : gc_context_home(call->store->options.context);
    GC_TRY(gc_kv_append(&op->outputs, (gc_kv_output){NULL, item->sparse_out, device}));
    return item->out ? gc_tensor_share(item->out, &op->outputs.items[op->outputs.count - 1].dense)
                     : GC_OK;
}

static gc_status add_ids(gc_context *context, const gc_tensor *given, gc_kv_op *op)
{
    if (!op->key->form.row_sparse)
        return gc_fail_invalid("key %s was not initialised row-sparse", op->key->label);
    if (!given)
        return gc_fail_invalid("an item of key %s has no row_ids", op->key->label);
    return gc_ids_distinct_of_any(context, given, op->key->form.shape[0], &op->ids);
}

/* Makes one op of entries that name one key. Values come first, since an init defines the key. */
static gc_status add_op(batch *call, const entry *first, const entry *end)
{
    gc_kv_key *key;
    gc_kv_op *op;
    GC_TRY(find_key(call->store, &first->item, call->does & INITS, &key));
    GC_TRY(gc_kv_grow(&call->ops.items, call->ops.count, &call->ops.capacity, sizeof op));
    GC_TRY(gc_kv_op_create(GC_KV_PULL, key, &op));
    call->ops.items[call->ops.count++] = op;
    op->priority = first->item.priority;
    for (const entry *next = first; next < end; next++) {
        const gc_kv_item *item = &next->item;
        op->priority = item->priority > op->priority ? item->priority : op->priority;
        if (call->does & (INITS | PUSHES) && (item->value || item->sparse_value))
            GC_TRY(add_input(call, item, op));
        else if (!(call->does & PULLS) || !(item->out || item->sparse_out))
            return gc_fail_invalid("an item of key %s has no %s", key->label,
                                   call->does & (INITS | PUSHES) ? "value" : "output");
    }
    if (call->does & INITS && !op->inputs.count)
        return gc_fail_invalid("key %s has no value to start from", key->label);
    for (const entry *next = first; call->does & PULLS && next < end; next++)
        if (next->item.out || next->item.sparse_out)
            GC_TRY(add_output(call, &next->item, op));
    if (op->inputs.count && !(call->does & INITS && key->inherited))
        op->kind = call->does & INITS ? GC_KV_INIT : GC_KV_PUSH;
    if (!(call->does & BY_ROWS))
        return GC_OK;
    op->kind = GC_KV_PULL_ROWS;
    return add_ids(call->store->options.context, first->item.row_ids, op);
}

static gc_status build_ops(batch *call, const gc_kv_item *items, size_t count)
{
    entry *entries = call->entries, *end = entries + count;
    for (size_t i = 0; i < count; i++) {
        entries[i].place = i;
        GC_TRY(read_item(items, i, &entries[i].item));
        if (!entries[i].item.name != !entries->item.name)
            return mixed_kinds();
    }
    qsort(entries, count, sizeof *entries, compare_entries);
    for (entry *first = entries, *next; first < end; first = next) {
        for (next = first + 1; next < end && !(call->does & BY_ROWS); next++)
            if (compare_keys(&first->item, &next->item) != 0)
                break;
        GC_TRY(add_op(call, first, next));
    }
    return gc_context_synchronize(call->store->options.context);
}

/*
 * Queues the ops under one lock, so that priorities hold among them. An engine that runs
 * collectives may be waiting for other workers, so pulls that wait for nothing stay behind.
 */
static gc_status queue_ops(batch *call)
{
    gc_kvstore *store = call->store;
    pthread_mutex_lock(&store->bell.lock);
    gc_status status = gc_failure_raise(&store->ended);
    for (size_t i = 0; status == GC_OK && i < call->ops.count; i++) {
        gc_kv_op *op = call->ops.items[i];
        op->key->declared |= (call->does & INITS) != 0;
        store->has_keys = true;
        store->has_names = op->key->form.key < 0;
        store->has_pushed |= op->kind == GC_KV_PUSH;
        if (store->backend == &gc_kv_collective && op->kind >= GC_KV_PULL && op->key->declared &&
            STAILQ_EMPTY(&op->key->ops))
            continue;
        gc_kv_enqueue(store, op);
        call->ops.items[i] = NULL;
    }
    pthread_mutex_unlock(&store->bell.lock);
    for (size_t i = 0; status == GC_OK && i < call->ops.count; i++)
        if (call->ops.items[i])
            status = gc_kv_op_pull(store->options.context, call->ops.items[i]);
    /* No wait will cover those pulls, and the engine's next update must not overtake them. */
    return status == GC_OK ? gc_context_synchronize(store->options.context) : status;
}

static gc_status submit(gc_kvstore *store, const gc_kv_item *items, size_t count, unsigned does)
{
    GC_TRY(gc_kv_check_worker(store));
    if (!count)
        return GC_OK;
    if (!items)
        return gc_fail_invalid("the items are NULL");
    batch call = {.store = store, .does = does, .entries = calloc(count, sizeof(entry))};
    gc_status status = call.entries ? build_ops(&call, items, count) : gc_fail_memory();
    if (status == GC_OK)
        status = queue_ops(&call);
    for (size_t i = 0; i < call.ops.count; i++)
        if (call.ops.items[i])
            gc_kv_op_free(call.ops.items[i]);
    free(call.ops.items);
    free(call.entries);
    return status;
}

gc_status gc_kvstore_init(gc_kvstore *store, const gc_kv_item *items, size_t count)
{
    return submit(store, items, count, INITS);
}

gc_status gc_kvstore_push(gc_kvstore *store, const gc_kv_item *items, size_t count)
{
    return submit(store, items, count, PUSHES);
}

gc_status gc_kvstore_pull(gc_kvstore *store, const gc_kv_item *items, size_t count)
{
    return submit(store, items, count, PULLS);
}

gc_status gc_kvstore_pull_with_sparse(gc_kvstore *store, const gc_kv_item *items, size_t count)
{
    return submit(store, items, count, PULLS | FILLS_SPARSE);
}

gc_status gc_kvstore_pull_rows(gc_kvstore *store, const gc_kv_item *items, size_t count)
{
    return submit(store, items, count, PULLS | FILLS_SPARSE | BY_ROWS);
}

gc_status gc_kvstore_push_pull(gc_kvstore *store, const gc_kv_item *items, size_t count)
{
    return submit(store, items, count, PUSHES | PULLS);
}

gc_status gc_kvstore_broadcast(gc_kvstore *store, const gc_kv_item *items, size_t count)
{
    return submit(store, items, count, INITS | PULLS);
}

static gc_status report(gc_kvstore *store)
{
    pthread_mutex_lock(&store->bell.lock);
    gc_status status = gc_failure_raise(&store->unreported);
    store->unreported.status = GC_OK;
    pthread_mutex_unlock(&store->bell.lock);
    return status;
}

gc_status gc_kvstore_wait(gc_kvstore *store)
{
    GC_TRY(gc_kv_check_worker(store));
    GC_TRY(gc_kv_drain(store, NULL));
    return report(store);
}

gc_status gc_kvstore_wait_for(gc_kvstore *store, const gc_kv_item *items, size_t count)
{
    GC_TRY(gc_kv_check_worker(store));
    if (count)
        GC_REQUIRE(items);
    gc_failure failure = {0};
    for (size_t i = 0; i < count; i++) {
        gc_kv_item item;
        gc_kv_key *key = NULL;
        gc_status status = read_item(items, i, &item);
        gc_failure_keep_first(&failure,
                              status == GC_OK ? find_key(store, &item, false, &key) : status);
        if (key)
            GC_TRY(gc_kv_drain(store, key));
    }
    GC_TRY(report(store));
    return gc_failure_raise(&failure);
}
