/* The data calls: checking their items, and queueing them as ops. */
#include "ml/kvstore/api/store.h"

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
    size_t index;
} entry;

typedef struct batch {
    gc_kvstore *store;
    unsigned actions;
    entry *entries;
    GC_ARRAY(gc_kv_op *) ops;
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
    return order ? order : (a->index > b->index) - (a->index < b->index);
}

static gc_status mixed_kinds(void)
{
    return gc_fail_invalid("a kvstore has integer keys or string keys, not both");
}

static gc_status find_key(gc_kvstore *store, const gc_kv_item *item, bool declaring,
                          gc_kv_key **key)
{
    char number[24];
    snprintf(number, sizeof number, "%" PRId64, item->key);
    const char *label = item->name ? item->name : number;
    if (store->worker.has_keys && store->worker.has_names != (item->name != NULL))
        return mixed_kinds();
    return declaring ? gc_kv_engine_fresh_key(store->worker.engine, label, key)
                     : gc_kv_engine_initialised_key(store->worker.engine, label, key);
}

static gc_status check_operand(const gc_kv_key *key, const char *what, const gc_tensor *operand)
{
    const gc_kv_layout *layout = &key->layout;
    if (operand->type != layout->type)
        return gc_fail_invalid("key %s is %s, but its %s is %s", key->label,
                               gc_type_name(layout->type), what, gc_type_name(operand->type));
    if (operand->ndim != layout->ndim ||
        memcmp(operand->shape, layout->shape, layout->ndim * sizeof *layout->shape) != 0)
        return gc_fail_invalid("key %s has the shape %s, but its %s has %s", key->label,
                               gc_shape_label(layout->ndim, layout->shape).text, what,
                               gc_shape_label(operand->ndim, operand->shape).text);
    return GC_OK;
}

static gc_status check_sparse(const gc_kvstore *store, const gc_kv_key *key)
{
    const gc_kv_layout *layout = &key->layout;
    if (store->node.type->uses_nccl)
        return gc_fail(GC_ERR_UNSUPPORTED, "a kvstore of type nccl takes only dense tensors");
    if (!gc_kv_is_real(layout->type) || !layout->ndim || !gc_kv_layout_count(layout))
        return gc_fail_invalid("key %s has no rows of floating-point numbers", key->label);
    return GC_OK;
}

/* A late worker without servers already holds the job's value, which the init must match. */
static gc_status declare(const gc_kvstore *store, const gc_kv_item *item,
                         const gc_tensor *prototype, gc_kv_key *key)
{
    gc_kv_layout layout = {.key = item->name ? -1 : item->key,
                           .type = prototype->type,
                           .shard_bound = store->node.options.shard_bound,
                           .ndim = prototype->ndim,
                           .row_sparse = item->sparse_value != NULL};
    memcpy(layout.shape, prototype->shape, prototype->ndim * sizeof *layout.shape);
    if (layout.type == GC_FLOAT32 && !layout.row_sparse)
        layout.quantiser = store->worker.quantiser;
    if (key->inherited)
        return gc_kv_layout_compare(key->label, &layout, &key->layout);
    key->layout = layout;
    return GC_OK;
}

static gc_status add_input(const batch *call, const gc_kv_item *item, gc_kv_op *op)
{
    gc_kvstore *store = call->store;
    gc_kv_key *key = op->key;
    const gc_sparse *rows = item->sparse_value;
    if (rows && item->value)
        return gc_fail_invalid("an item of key %s has two values", key->label);
    if (call->actions & INITS && op->inputs.count)
        return gc_fail_invalid("key %s is initialised twice in one call", key->label);
    gc_tensor prototype = rows ? gc_sparse_prototype(rows) : *item->value;
    if (rows)
        GC_TRY(gc_expect_format("a kvstore's sparse value", rows, GC_SPARSE_ROWS));
    if (call->actions & INITS)
        GC_TRY(declare(store, item, &prototype, key));
    GC_TRY(check_operand(key, "value", &prototype));
    if (rows)
        GC_TRY(check_sparse(store, key));
    if (rows && !key->layout.row_sparse && store->worker.has_servers)
        return gc_fail_invalid("servers take rows only for a row-sparse key, and %s is dense",
                               key->label);
    GC_TRY(gc_array_append(&op->inputs, (gc_kv_value){0}));
    gc_kv_value *input = &op->inputs.items[op->inputs.count - 1];
    gc_context *context = store->node.options.context;
    GC_TRY(rows ? gc_sparse_create_rows(context, rows->shape[0], rows->indices, rows->values,
                                        &input->rows)
                : gc_tensor_share(item->value, &input->dense));
    prototype = gc_kv_key_prototype(key, store->node.device);
    return call->actions & INITS ? gc_kv_value_densify(context, &prototype, true, input) : GC_OK;
}

static gc_status add_output(const batch *call, const gc_kv_item *item, gc_kv_op *op)
{
    if (item->out && item->sparse_out)
        return gc_fail_invalid("an item of key %s has two outputs", op->key->label);
    if (!item->out && !(call->actions & FILLS_SPARSE))
        return GC_OK;
    GC_TRY(item->out ? check_operand(op->key, "output", item->out)
                     : check_sparse(call->store, op->key));
    gc_device device = item->out ? item->out->device
                                 : gc_context_default_device(call->store->node.options.context);
    GC_TRY(gc_array_append(&op->outputs, (gc_kv_output){NULL, item->sparse_out, device}));
    return item->out ? gc_tensor_share(item->out, &op->outputs.items[op->outputs.count - 1].dense)
                     : GC_OK;
}

static gc_status add_ids(gc_context *context, const gc_tensor *given, gc_kv_op *op)
{
    if (!op->key->layout.row_sparse)
        return gc_fail_invalid("key %s was not initialised row-sparse", op->key->label);
    if (!given)
        return gc_fail_invalid("an item of key %s has no row_ids", op->key->label);
    return gc_ids_distinct_of_any(context, given, op->key->layout.shape[0], &op->ids);
}

/* Makes one op of entries that name one key. Values come first, since an init defines the key. */
static gc_status add_op(batch *call, const entry *first, const entry *end)
{
    gc_kv_key *key;
    gc_kv_op *op;
    GC_TRY(find_key(call->store, &first->item, call->actions & INITS, &key));
    if (!gc_array_reserve(&call->ops, call->ops.count + 1))
        return gc_fail_memory();
    GC_TRY(gc_kv_op_create(GC_KV_PULL, key, &op));
    call->ops.items[call->ops.count++] = op;
    op->priority = first->item.priority;
    for (const entry *next = first; next < end; next++) {
        const gc_kv_item *item = &next->item;
        op->priority = item->priority > op->priority ? item->priority : op->priority;
        if (call->actions & (INITS | PUSHES) && (item->value || item->sparse_value))
            GC_TRY(add_input(call, item, op));
        else if (!(call->actions & PULLS) || !(item->out || item->sparse_out))
            return gc_fail_invalid("an item of key %s has no %s", key->label,
                                   call->actions & (INITS | PUSHES) ? "value" : "output");
    }
    if (call->actions & INITS && !op->inputs.count)
        return gc_fail_invalid("key %s has no value to start from", key->label);
    for (const entry *next = first; call->actions & PULLS && next < end; next++)
        if (next->item.out || next->item.sparse_out)
            GC_TRY(add_output(call, &next->item, op));
    if (op->inputs.count && !(call->actions & INITS && key->inherited))
        op->kind = call->actions & INITS ? GC_KV_INIT : GC_KV_PUSH;
    if (!(call->actions & BY_ROWS))
        return GC_OK;
    op->kind = GC_KV_PULL_ROWS;
    return add_ids(call->store->node.options.context, first->item.row_ids, op);
}

static gc_status build_ops(batch *call, const gc_kv_item *items, size_t count)
{
    entry *entries = call->entries, *end = entries + count;
    for (size_t i = 0; i < count; i++) {
        entries[i].index = i;
        GC_TRY(read_item(items, i, &entries[i].item));
        if (!entries[i].item.name != !entries->item.name)
            return mixed_kinds();
    }
    qsort(entries, count, sizeof *entries, compare_entries);
    for (entry *first = entries, *next; first < end; first = next) {
        for (next = first + 1; next < end && !(call->actions & BY_ROWS); next++)
            if (compare_keys(&first->item, &next->item) != 0)
                break;
        GC_TRY(add_op(call, first, next));
    }
    return gc_context_synchronize(call->store->node.options.context);
}

static gc_status queue_ops(batch *call)
{
    gc_kvstore *store = call->store;
    gc_kv_op **ops = call->ops.items;
    bool pushes = false;
    for (int i = 0; i < call->ops.count; i++)
        pushes |= ops[i]->kind == GC_KV_PUSH;
    GC_TRY(gc_kv_engine_submit(store->worker.engine, ops, call->ops.count, call->actions & INITS));
    store->worker.has_keys = true;
    store->worker.has_names = call->entries->item.name != NULL;
    store->worker.has_pushed |= pushes;
    for (int i = 0; i < call->ops.count; i++)
        if (ops[i])
            GC_TRY(gc_kv_op_pull(store->node.options.context, ops[i]));
    /* No wait will cover those pulls, and the engine's next update must not overtake them. */
    return gc_context_synchronize(store->node.options.context);
}

static gc_status submit(gc_kvstore *store, const gc_kv_item *items, size_t count, unsigned actions)
{
    GC_TRY(gc_kv_check_worker(store));
    if (!count)
        return GC_OK;
    if (!items)
        return gc_fail_invalid("the items are NULL");
    batch call = {.store = store, .actions = actions, .entries = calloc(count, sizeof(entry))};
    gc_status status = call.entries ? build_ops(&call, items, count) : gc_fail_memory();
    if (status == GC_OK)
        status = queue_ops(&call);
    for (int i = 0; i < call.ops.count; i++)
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

gc_status gc_kvstore_wait(gc_kvstore *store)
{
    GC_TRY(gc_kv_check_worker(store));
    GC_TRY(gc_kv_engine_drain(store->worker.engine, NULL));
    return gc_kv_engine_take_failure(store->worker.engine);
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
            GC_TRY(gc_kv_engine_drain(store->worker.engine, key));
    }
    GC_TRY(gc_kv_engine_take_failure(store->worker.engine));
    return gc_failure_raise(&failure);
}
