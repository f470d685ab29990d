/* Saving and loading. Each value is stored under its key, as the type that the store keeps. */
#include "ml/kvstore/api/store.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#define STEP_ENTRY "kvstore.step"

enum {
    BATCH_KEYS = 2048,
    BATCH_ELEMENTS = 1 << 20
};

typedef struct entry_name {
    char text[sizeof GC_KV_STATE_PREFIX + sizeof(gc_kv_label) + 8];
} entry_name;

/* Part number GC_KV_PARTS is the optimiser's count of steps. */
static entry_name name_part(const gc_kv_key *key, int part)
{
    static const char *const suffixes[] = {"", ".m", ".v", ".step"};
    entry_name name;
    snprintf(name.text, sizeof name.text, "%s%s%s", part ? GC_KV_STATE_PREFIX : "", key->label,
             suffixes[part]);
    return name;
}

/* Fetches or restores the keys from `first` to `end`. They are queued at once, to share frames. */
static gc_status ask_servers(gc_kvstore *store, gc_kv_kind kind, int first, int end,
                             gc_kv_state *states)
{
    gc_kv_op *ops[BATCH_KEYS];
    int count = 0;
    gc_status status = GC_OK;
    for (int i = first; status == GC_OK && i < end; i++) {
        gc_kv_key *key = gc_kv_engine_key(store->worker.engine, i);
        if (key->declared && (status = gc_kv_op_create(kind, key, &ops[count])) == GC_OK)
            ops[count++]->state = &states[i];
    }
    if (status == GC_OK)
        status = gc_kv_engine_submit(store->worker.engine, ops, count, false);
    for (int i = 0; i < count; i++)
        if (ops[i])
            gc_kv_op_free(ops[i]);
    return status == GC_OK ? gc_kvstore_wait(store) : status;
}

/* A state in transit is held twice at each end, so large keys go a few at a time. */
static gc_status ask_next_batch(gc_kvstore *store, gc_kv_kind kind, int *next, gc_kv_state *states)
{
    int keys = gc_kv_engine_key_count(store->worker.engine), first = *next;
    for (size_t size = 0; *next < keys && *next - first < BATCH_KEYS && size < BATCH_ELEMENTS;)
        size += gc_kv_layout_count(&gc_kv_engine_key(store->worker.engine, (*next)++)->layout);
    return ask_servers(store, kind, first, *next, states);
}

static gc_status ask_in_batches(gc_kvstore *store, gc_kv_kind kind, gc_kv_state *states)
{
    for (int next = 0; next < gc_kv_engine_key_count(store->worker.engine);)
        GC_TRY(ask_next_batch(store, kind, &next, states));
    return GC_OK;
}

/* Calls `use` with an empty state for each key, and releases what it leaves in them. */
static gc_status with_states(gc_kvstore *store, const char *path,
                             gc_status (*use)(gc_kvstore *, const char *, gc_kv_state *))
{
    int keys = gc_kv_engine_key_count(store->worker.engine);
    gc_kv_state *states = calloc(keys + 1, sizeof *states);
    if (!states)
        return gc_fail_memory();
    gc_status status = use(store, path, states);
    for (int i = 0; i < keys; i++)
        gc_kv_state_release(&states[i]);
    free(states);
    return status;
}

static gc_status put_state(const gc_kv_key *key, const gc_kv_state *state, gc_checkpoint *file)
{
    for (int part = 0; part < gc_kv_state_parts(state); part++)
        GC_TRY(gc_checkpoint_put(file, name_part(key, part).text, state->parts[part]));
    if (!state->steps)
        return GC_OK;
    gc_tensor *steps;
    GC_TRY(gc_tensor_allocate(NULL, GC_DEVICE_CPU, GC_INT64, 0, NULL, &steps));
    *gc_ids(steps) = state->steps;
    gc_status status = gc_checkpoint_put(file, name_part(key, GC_KV_PARTS).text, steps);
    gc_tensor_free(steps);
    return status;
}

static gc_status fill_file(gc_kvstore *store, gc_kv_state *states, gc_checkpoint *file)
{
    if (store->worker.has_servers)
        GC_TRY(ask_in_batches(store, GC_KV_FETCH, states));
    for (int i = 0; i < gc_kv_engine_key_count(store->worker.engine); i++) {
        gc_kv_key *key = gc_kv_engine_key(store->worker.engine, i);
        if (!key->declared && !key->inherited)
            continue;
        if (!store->worker.has_servers)
            GC_TRY(gc_kv_param_export(&key->param, &store->node.rule, &states[i]));
        GC_TRY(put_state(key, &states[i], file));
        gc_kv_state_release(&states[i]);
    }
    char step[24];
    snprintf(step, sizeof step, "%" PRIu64, store->node.step);
    return gc_checkpoint_put_metadata(file, STEP_ENTRY, step);
}

static gc_status save(gc_kvstore *store, const char *path, gc_kv_state *states)
{
    gc_checkpoint *file;
    GC_TRY(gc_checkpoint_create(&file));
    gc_status status = fill_file(store, states, file);
    if (status == GC_OK)
        status = gc_checkpoint_save(store->node.options.context, file, path);
    gc_checkpoint_free(file);
    return status;
}

gc_status gc_kvstore_save(gc_kvstore *store, const char *path)
{
    GC_REQUIRE(path);
    GC_TRY(gc_kvstore_wait(store));
    return with_states(store, path, save);
}

static gc_status read_steps(const gc_kvstore *store, const gc_checkpoint *file,
                            const gc_kv_key *key, gc_kv_state *state)
{
    gc_tensor *steps;
    entry_name name = name_part(key, GC_KV_PARTS);
    int parts = gc_kv_state_parts(state);
    if (gc_checkpoint_get(file, name.text, &steps) != GC_OK)
        return parts == 1 ? GC_OK : GC_ERR_NOT_FOUND;
    if (steps->type != GC_INT64 ||
        gc_tensor_read(store->node.options.context, steps, &state->steps, sizeof(int64_t)) !=
            GC_OK ||
        state->steps < 0 || state->steps > INT64_MAX / 2)
        return gc_fail_invalid("%s is no count of steps", name.text);
    if (store->node.rule.optimises && parts != gc_kv_rule_parts(&store->node.rule))
        return gc_fail_invalid("key %s has the state of another kind of optimiser", key->label);
    return GC_OK;
}

static gc_status read_state(const gc_kvstore *store, const gc_checkpoint *file,
                            const gc_kv_key *key, gc_kv_state *state)
{
    gc_context *context = store->node.options.context;
    gc_tensor prototype = gc_kv_key_prototype(key, store->node.device), *saved;
    for (int part = 0; part < GC_KV_PARTS; part++) {
        entry_name name = name_part(key, part);
        gc_status status = gc_checkpoint_get(file, name.text, &saved);
        if (status != GC_OK && part > GC_KV_VALUE)
            break;
        GC_TRY(status);
        if (saved->type != prototype.type && saved->type != key->layout.type)
            return gc_fail_invalid("%s is %s, but the key is %s", name.text,
                                   gc_type_name(saved->type), gc_type_name(key->layout.type));
        GC_TRY(gc_expect_like(name.text, saved, &prototype));
        gc_kv_value value = {0};
        GC_TRY(gc_tensor_share(saved, &value.dense));
        status = gc_kv_value_densify(context, &prototype, false, &value);
        state->parts[part] = value.dense;
        GC_TRY(status);
    }
    return read_steps(store, file, key, state);
}

static gc_status read_step(const gc_checkpoint *file, uint64_t *step)
{
    const char *text;
    char *end;
    if (gc_checkpoint_get_metadata(file, STEP_ENTRY, &text) != GC_OK)
        return GC_OK;
    errno = 0;
    *step = strtoull(text, &end, 10);
    if (errno || *text < '0' || *text > '9' || *end)
        return gc_fail(GC_ERR_FORMAT, STEP_ENTRY " is \"%s\", which is no step", text);
    return GC_OK;
}

static gc_status read_file(gc_kvstore *store, const char *path, gc_kv_state *states, uint64_t *step)
{
    gc_checkpoint *file;
    GC_TRY(gc_checkpoint_load(store->node.options.context, path, &file));
    gc_status status = read_step(file, step);
    for (int i = 0; status == GC_OK && i < gc_kv_engine_key_count(store->worker.engine); i++) {
        const gc_kv_key *key = gc_kv_engine_key(store->worker.engine, i);
        if (key->declared)
            status = read_state(store, file, key, &states[i]);
    }
    gc_checkpoint_free(file);
    if (status != GC_OK)
        return gc_fail(status, "%s: %s", path, gc_last_error());
    return gc_context_synchronize(store->node.options.context);
}

/* One worker restores them, or all if it is lost or fails. None may push before it is done. */
static gc_status restore_servers(gc_kvstore *store, gc_kv_state *states)
{
    /* A late worker may not have every key. */
    bool goes_first = gc_kvstore_rank(store) == 0 && !gc_kvstore_joined_late(store), nobody_did;
    /* All meet after each batch, or a long restore would time out those that wait for it. */
    int next = 0, keys = gc_kv_engine_key_count(store->worker.engine);
    for (bool is_over = false; !is_over;) {
        goes_first = goes_first && ask_next_batch(store, GC_KV_RESTORE, &next, states) == GC_OK;
        GC_TRY(gc_kv_vote(store, !goes_first || next == keys, &is_over));
    }
    GC_TRY(gc_kv_vote(store, !goes_first, &nobody_did));
    if (!nobody_did)
        return GC_OK;
    GC_TRY(ask_in_batches(store, GC_KV_RESTORE, states));
    return gc_kv_vote(store, true, &(bool){false});
}

static gc_status restore(gc_kvstore *store, gc_kv_state *states)
{
    if (store->worker.has_servers)
        return restore_servers(store, states);
    for (int i = 0; i < gc_kv_engine_key_count(store->worker.engine); i++) {
        gc_kv_key *key = gc_kv_engine_key(store->worker.engine, i);
        if (key->declared)
            gc_kv_param_import(&key->param, &store->node.rule, &states[i]);
    }
    return gc_kv_vote(store, true, &(bool){false});
}

static gc_status load(gc_kvstore *store, const char *path, gc_kv_state *states)
{
    uint64_t step = 0;
    bool unanimous;
    gc_failure failure = {0};
    gc_failure_keep_first(&failure, gc_kvstore_wait(store));
    if (!failure.status)
        gc_failure_keep_first(&failure, read_file(store, path, states, &step));
    GC_TRY(gc_kv_vote(store, !failure.status, &unanimous));
    GC_TRY(gc_failure_raise(&failure));
    if (!unanimous)
        return gc_fail(GC_ERR_MISMATCH, "another worker could not load its checkpoint");
    store->node.step = step;
    return restore(store, states);
}

gc_status gc_kvstore_load(gc_kvstore *store, const char *path)
{
    GC_TRY(gc_kv_check_worker(store));
    GC_REQUIRE(path);
    if (gc_kvstore_joined_late(store) && !store->worker.has_pushed)
        return GC_OK;
    return with_states(store, path, load);
}
