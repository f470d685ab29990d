/* Late workers without servers: the workers make a larger group, and broadcast their state. */
#include "ml/kvstore/team.h"

#include <stdio.h>
#include <string.h>

enum {
    WELCOME_TAG = 0
};

/* The members' ids follow it. */
typedef struct welcome {
    uint64_t step;
    uint32_t generation, count;
} welcome;

typedef struct key_record {
    gc_kv_label label;
    gc_kv_form form;
    int64_t steps, parts; /* No parts: the key has no value. */
} key_record;

static gc_status make_group(gc_kv_team *team, const gc_task_id *members, size_t count)
{
    const gc_kv_cluster *cluster = &team->store->cluster;
    char name[GC_NAME_MAX + 1];
    /* A job has one store that late workers can join, so only the others need telling apart. */
    snprintf(name, sizeof name, "kvstore %d.%u.%u", cluster->owns_task ? 0 : members[0],
             cluster->owns_task ? 0 : cluster->serial, team->generation);
    gc_group_spec spec = {
        .struct_size = sizeof spec, .name = name, .members = members, .member_count = (int)count};
    return gc_task_create_group(cluster->task, &spec, &team->group);
}

static gc_status inherit(gc_kvstore *store, const key_record *record, gc_kv_state *state)
{
    gc_kv_key *key = gc_kv_key_find(store, record->label);
    if (!key)
        GC_TRY(gc_kv_key_add(store, record->label, &key));
    key->form = record->form;
    key->inherited = true;
    state->steps = record->steps;
    gc_kv_slot_import(&key->slot, &store->rule, state);
    return GC_OK;
}

static gc_status share_key(gc_kv_team *team, size_t index, int source, gc_kv_state *state)
{
    gc_kvstore *store = team->store;
    key_record record = {0};
    const gc_kv_key *key = gc_group_rank(team->group) == source ? store->keys.items[index] : NULL;
    if (key && key->slot.value) {
        GC_TRY(gc_kv_slot_export(&key->slot, &store->rule, state));
        record = (key_record){"", key->form, state->steps, gc_kv_state_parts(state)};
        memcpy(record.label, key->label, sizeof record.label);
    }
    GC_TRY(gc_broadcast(team->group, &record, sizeof record, GC_UINT8, source));
    if (!record.parts)
        return GC_OK;
    gc_tensor model = gc_kv_form_model(
        &record.form, (gc_kv_range){0, gc_kv_form_count(&record.form)}, store->device);
    GC_TRY(gc_kv_state_create(store->context, &model, (int)record.parts, state));
    for (int part = 0; part < record.parts; part++)
        GC_TRY(gc_kv_team_broadcast(team, state->parts[part], state->parts[part], source));
    return team->cycles ? GC_OK : inherit(store, &record, state);
}

static gc_status share_keys(gc_kv_team *team, int source)
{
    uint64_t count = team->store->keys.count;
    gc_status status = gc_broadcast(team->group, &count, 1, GC_UINT64, source);
    for (size_t i = 0; status == GC_OK && i < count; i++) {
        gc_kv_state state = {0};
        status = share_key(team, i, source, &state);
        gc_kv_state_release(&state);
    }
    return status == GC_OK ? gc_context_synchronize(team->store->context) : status;
}

/* The older workers' callers are in the barrier throughout, so their keys stand still. */
static gc_status share_state(gc_kv_team *team)
{
    gc_group_change change = {.struct_size = sizeof change};
    for (bool shared = false;;) {
        gc_status status = share_keys(team, change.source);
        if (status == GC_OK)
            status = gc_group_agree(team->group, true, &shared);
        if (shared)
            return GC_OK;
        if (status != GC_OK && status != GC_ERR_MEMBERSHIP)
            return status;
        gc_group_set_step(team->group, team->cycles);
        GC_TRY(gc_group_update(team->group, &change));
        if (change.step == 0)
            return gc_fail(GC_ERR_MEMBERSHIP, "every worker that held the store is lost");
    }
}

static gc_status settle(gc_kv_team *team)
{
    team->cycles = 1;
    gc_kv_set_place(team->store, gc_group_rank(team->group), gc_group_size(team->group));
    return GC_OK;
}

static gc_status follow(gc_kv_team *team, const welcome *note)
{
    const gc_task_id *members = (const gc_task_id *)(note + 1);
    team->generation = note->generation;
    for (size_t i = 0; i < note->count; i++)
        gc_kv_cluster_admit(&team->store->cluster, members[i]);
    GC_TRY(make_group(team, members, note->count));
    GC_TRY(share_state(team));
    return settle(team);
}

gc_status gc_kv_team_enter(gc_kv_team *team)
{
    gc_kvstore *store = team->store;
    gc_kv_cluster *cluster = &store->cluster;
    if (!cluster->late) {
        GC_TRY(make_group(team, cluster->founders.items, cluster->founders.count));
        return settle(team);
    }
    gc_tensor *message;
    GC_TRY(gc_kv_cluster_await_welcome(cluster, WELCOME_TAG, store->options.timeout, &message));
    store->step = ((const welcome *)message->data)->step;
    gc_status status = follow(team, message->data);
    gc_tensor_free(message);
    return status;
}

void gc_kv_team_decline(gc_kvstore *store)
{
    const gc_kv_cluster *cluster = &store->cluster;
    gc_kv_team team = {.store = store};
    if (!cluster->late && !cluster->servers.count && cluster->founders.count &&
        make_group(&team, cluster->founders.items, cluster->founders.count) == GC_OK)
        gc_group_free(team.group);
}

gc_status gc_kv_team_name_joiners(gc_kv_team *team)
{
    gc_kv_tasks *joiners = &team->joiners;
    if (gc_group_rank(team->group) == 0)
        GC_TRY(gc_kv_cluster_list(&team->store->cluster, GC_KV_WAITING, joiners));
    uint64_t count = joiners->count;
    GC_TRY(gc_broadcast(team->group, &count, 1, GC_UINT64, 0));
    while (joiners->count < count)
        GC_TRY(gc_kv_append(joiners, 0));
    return count ? gc_broadcast(team->group, joiners->items, count, GC_INT32, 0) : GC_OK;
}

gc_status gc_kv_team_admit(gc_kv_team *team, uint64_t step)
{
    size_t older = gc_group_size(team->group), count = older + team->joiners.count;
    size_t bytes = sizeof(welcome) + count * sizeof(gc_task_id);
    welcome *note = malloc(bytes);
    if (!note)
        return gc_fail_memory();
    *note = (welcome){step, team->generation + 1, (uint32_t)count};
    gc_task_id *members = (gc_task_id *)(note + 1);
    for (size_t i = 0; i < count; i++)
        members[i] =
            i < older ? gc_group_member(team->group, (int)i) : team->joiners.items[i - older];
    /* Everyone writes, since anyone may die. A joiner that is lost is found so in the group. */
    for (size_t i = older; i < count; i++)
        gc_send(team->store->cluster.group, members[i], WELCOME_TAG, note, bytes);
    gc_group_free(team->group);
    team->group = NULL;
    gc_status status = follow(team, note);
    free(note);
    return status;
}
