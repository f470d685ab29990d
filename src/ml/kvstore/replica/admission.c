/* Late workers without servers: the workers make a larger group, and broadcast their state. */
#include "ml/kvstore/replica/private.h"

#include <stdio.h>
#include <string.h>

enum {
    ADMISSION_TAG = 0
};

/* The members' ids follow it. */
typedef struct admission {
    uint64_t step;
    uint32_t generation, count;
} admission;

typedef struct key_record {
    gc_kv_label label;
    gc_kv_layout layout;
    int64_t steps, parts; /* No parts: the key has no value. */
} key_record;

static gc_status make_group(gc_kv_replica *replica, const gc_task_id *members, size_t count)
{
    const gc_kv_job *job = gc_kv_cluster_job(replica->node->cluster);
    char name[GC_NAME_MAX + 1];
    /* A job has one store that late workers can join, so only the others need telling apart. */
    snprintf(name, sizeof name, "kvstore %d.%u.%u", job->owns_task ? 0 : members[0],
             job->owns_task ? 0 : job->serial, replica->generation);
    gc_group_spec spec = {
        .struct_size = sizeof spec, .name = name, .members = members, .member_count = (int)count};
    return gc_task_create_group(job->task, &spec, &replica->group);
}

static gc_status inherit(gc_kv_replica *replica, const key_record *record, gc_kv_state *state)
{
    gc_kv_key *key;
    GC_TRY(gc_kv_engine_fresh_key(replica->engine, record->label, &key));
    key->layout = record->layout;
    key->inherited = true;
    state->steps = record->steps;
    gc_kv_param_import(&key->param, &replica->node->rule, state);
    return GC_OK;
}

static gc_status share_key(gc_kv_replica *replica, int index, int source, gc_kv_state *state)
{
    gc_kv_node *node = replica->node;
    key_record record = {0};
    const gc_kv_key *key =
        gc_group_rank(replica->group) == source ? gc_kv_engine_key(replica->engine, index) : NULL;
    if (key && key->param.value) {
        GC_TRY(gc_kv_param_export(&key->param, &node->rule, state));
        record = (key_record){"", key->layout, state->steps, gc_kv_state_parts(state)};
        memcpy(record.label, key->label, sizeof record.label);
    }
    GC_TRY(gc_broadcast(replica->group, &record, sizeof record, GC_UINT8, source));
    if (!record.parts)
        return GC_OK;
    gc_tensor prototype = gc_kv_layout_prototype(
        &record.layout, (gc_kv_range){0, gc_kv_layout_count(&record.layout)}, node->device);
    GC_TRY(gc_kv_state_create(node->context, &prototype, (int)record.parts, state));
    for (int part = 0; part < record.parts; part++)
        GC_TRY(gc_kv_replica_broadcast(replica, state->parts[part], state->parts[part], source));
    return replica->cycles ? GC_OK : inherit(replica, &record, state);
}

static gc_status share_keys(gc_kv_replica *replica, int source)
{
    uint64_t count = gc_kv_engine_key_count(replica->engine);
    gc_status status = gc_broadcast(replica->group, &count, 1, GC_UINT64, source);
    for (size_t i = 0; status == GC_OK && i < count; i++) {
        gc_kv_state state = {0};
        status = share_key(replica, (int)i, source, &state);
        gc_kv_state_release(&state);
    }
    return status == GC_OK ? gc_context_synchronize(replica->node->context) : status;
}

/* The older workers' callers are in the barrier throughout, so their keys do not change. */
static gc_status share_state(gc_kv_replica *replica)
{
    gc_group_change change = {.struct_size = sizeof change};
    for (bool shared = false;;) {
        gc_status status = share_keys(replica, change.source);
        if (status == GC_OK)
            status = gc_group_agree(replica->group, true, &shared);
        if (shared)
            return GC_OK;
        if (status != GC_OK && status != GC_ERR_MEMBERSHIP)
            return status;
        gc_group_set_step(replica->group, replica->cycles);
        GC_TRY(gc_group_update(replica->group, &change));
        if (change.step == 0)
            return gc_fail(GC_ERR_MEMBERSHIP, "every worker that held the store is lost");
    }
}

static void start_cycles(gc_kv_replica *replica)
{
    replica->cycles = 1;
    gc_kv_engine_set_position(replica->engine, gc_group_rank(replica->group),
                              gc_group_size(replica->group));
}

static gc_status join_group(gc_kv_replica *replica, const admission *admitted)
{
    const gc_task_id *members = (const gc_task_id *)(admitted + 1);
    replica->generation = admitted->generation;
    for (size_t i = 0; i < admitted->count; i++)
        gc_kv_cluster_admit(replica->node->cluster, members[i]);
    GC_TRY(make_group(replica, members, admitted->count));
    GC_TRY(share_state(replica));
    start_cycles(replica);
    return GC_OK;
}

gc_status gc_kv_replica_enter(gc_kv_replica *replica)
{
    gc_kv_node *node = replica->node;
    const gc_kv_job *job = gc_kv_cluster_job(node->cluster);
    if (!job->late) {
        GC_TRY(make_group(replica, job->initial_workers.items, job->initial_workers.count));
        start_cycles(replica);
        return GC_OK;
    }
    gc_tensor *message;
    GC_TRY(gc_kv_cluster_await_admission(node->cluster, ADMISSION_TAG, node->options.timeout,
                                         &message));
    node->step = ((const admission *)message->data)->step;
    gc_status status = join_group(replica, message->data);
    gc_tensor_free(message);
    return status;
}

void gc_kv_replica_decline(gc_kv_node *node)
{
    const gc_kv_job *job = gc_kv_cluster_job(node->cluster);
    gc_kv_replica replica = {.node = node};
    if (!job->late && !job->servers && job->initial_workers.count &&
        make_group(&replica, job->initial_workers.items, job->initial_workers.count) == GC_OK)
        gc_group_free(replica.group);
}

gc_status gc_kv_replica_list_joiners(gc_kv_replica *replica)
{
    gc_kv_tasks *joiners = &replica->joiners;
    if (gc_group_rank(replica->group) == 0)
        GC_TRY(gc_kv_cluster_list(replica->node->cluster, GC_KV_WAITING, joiners));
    uint64_t count = joiners->count;
    GC_TRY(gc_broadcast(replica->group, &count, 1, GC_UINT64, 0));
    while (joiners->count < (int)count)
        GC_TRY(gc_array_append(joiners, 0));
    return count ? gc_broadcast(replica->group, joiners->items, count, GC_INT32, 0) : GC_OK;
}

gc_status gc_kv_replica_admit(gc_kv_replica *replica, uint64_t step)
{
    size_t older = gc_group_size(replica->group), count = older + replica->joiners.count;
    size_t bytes = sizeof(admission) + count * sizeof(gc_task_id);
    admission *admitted = malloc(bytes);
    if (!admitted)
        return gc_fail_memory();
    *admitted = (admission){step, replica->generation + 1, (uint32_t)count};
    gc_task_id *members = (gc_task_id *)(admitted + 1);
    for (size_t i = 0; i < count; i++)
        members[i] =
            i < older ? gc_group_member(replica->group, (int)i) : replica->joiners.items[i - older];
    /* Every worker sends it, since any may die. The new group reveals a joiner that is lost. */
    for (size_t i = older; i < count; i++)
        gc_send(gc_kv_cluster_group(replica->node->cluster), members[i], ADMISSION_TAG, admitted,
                bytes);
    gc_group_free(replica->group);
    replica->group = NULL;
    gc_status status = join_group(replica, admitted);
    free(admitted);
    return status;
}
