/* Prepared operations. A run performs the kept plan; a start makes one that its request owns. */
#include "task/group.h"

#include "base/hash.h"
#include "task/descriptor.h"

#include <gc/prepared.h>

struct gc_prepared {
    gc_group *group;          /* Held. */
    gc_collective collective; /* It owns its counts, offsets and type_name. */

    /* The rest is unused by a message. */
    gc_plan plan;
    uint64_t epoch; /* Of the plan. */
    /* The members that the description is for. */
    int size;
    gc_task_id root;
    uint64_t roster_hash;
};

static uint64_t hash_roster(const gc_roster *roster)
{
    return gc_hash(roster->tasks, roster->size * sizeof *roster->tasks, 0);
}

static bool copy_table(const size_t *given, int size, const size_t **own)
{
    if (!given)
        return true;
    size_t *table = malloc(size * sizeof *table);
    if (table)
        *own = memcpy(table, given, size * sizeof *table);
    return table;
}

/* A field that this rank's call ignores may point anywhere. */
static gc_status copy_fields(gc_prepared *self, const gc_collective *given)
{
    const gc_call *call = &self->plan.call;
    gc_collective *own = &self->collective;
    bool copied = true;
    if (gc_kind_sends_per_rank(call->kind) && gc_call_sends(call, call->rank))
        copied = copy_table(given->send_counts, call->size, &own->send_counts) &&
                 copy_table(given->send_offsets, call->size, &own->send_offsets);
    if (copied && gc_kind_receives_per_rank(call->kind) && gc_call_receives(call, call->rank))
        copied = copy_table(given->recv_counts, call->size, &own->recv_counts) &&
                 copy_table(given->recv_offsets, call->size, &own->recv_offsets);
    if (copied && gc_kind_has_data(call->kind) && given->type_name) {
        own->type_name = strdup(given->type_name);
        copied = own->type_name;
    }
    return copied ? GC_OK : gc_fail_memory();
}

static gc_status plan_for_epoch(gc_prepared *self, const gc_collective *collective)
{
    gc_plan plan;
    GC_TRY(gc_sequence_plan(self->group->sequence, collective, &plan));
    free(self->plan.tables);
    self->plan = plan;
    self->epoch = self->group->members->change.epoch;
    return GC_OK;
}

static gc_status prepare_collective(gc_prepared *self, const gc_collective *given)
{
    GC_TRY(plan_for_epoch(self, given));
    const gc_roster *roster = &self->group->members->roster;
    self->size = roster->size;
    self->root = roster->tasks[self->plan.call.root];
    self->roster_hash = hash_roster(roster);
    return copy_fields(self, given);
}

/* Device memory ends up as a message in host memory, so the same rules hold. */
static gc_status check_message(const gc_group *group, gc_collective message)
{
    if (message.memory == GC_MEMORY_CUDA)
        message.memory = GC_MEMORY_HOST;
    return gc_messenger_check(group->task->messenger, &message);
}

gc_status gc_prepare(gc_group *group, const gc_collective *collective, gc_prepared **prepared)
{
    gc_collective given;
    GC_TRY(gc_group_check(group));
    GC_TRY(gc_descriptor_read(collective, &given));
    if (!prepared)
        return gc_fail(GC_ERR_INVALID, "gc_prepare needs a place for the prepared operation");
    gc_prepared *self = calloc(1, sizeof *self);
    if (!self)
        return gc_fail_memory();
    self->group = gc_group_hold(group);
    gc_collective *own = &self->collective;
    *own = given;
    own->struct_size = sizeof *own;
    own->send_counts = own->send_offsets = own->recv_counts = own->recv_offsets = NULL;
    own->type_name = NULL;
    gc_status status = gc_descriptor_is_message(own) ? check_message(group, given)
                                                     : prepare_collective(self, &given);
    if (status == GC_OK)
        *prepared = self;
    else
        gc_prepared_free(self);
    return status;
}

static gc_status check_members(const gc_prepared *self)
{
    const gc_roster *roster = &self->group->members->roster;
    const gc_collective *own = &self->collective;
    const char *name = gc_kind_name(own->kind);
    if ((gc_kind_sends_per_rank(own->kind) || gc_kind_receives_per_rank(own->kind)) &&
        roster->size != self->size)
        return gc_fail(GC_ERR_INVALID,
                       "%s: it was prepared with blocks for %d ranks, but the group now has %d",
                       name, self->size, roster->size);
    if ((own->send_counts || own->recv_counts) && hash_roster(roster) != self->roster_hash)
        return gc_fail(GC_ERR_INVALID,
                       "%s: it was prepared with counts for other members than the group now has",
                       name);
    if (!gc_kind_has_root(own->kind))
        return GC_OK;
    int root = gc_roster_find(roster, self->root);
    if (root < 0)
        return gc_fail(GC_ERR_INVALID, "%s: it was prepared with root %d, task %d, which is gone",
                       name, own->root, self->root);
    if (root != own->root)
        return gc_fail(GC_ERR_INVALID,
                       "%s: it was prepared with root %d, task %d, which is now rank %d", name,
                       own->root, self->root, root);
    return GC_OK;
}

static gc_status follow_update(gc_prepared *self)
{
    gc_status status = check_members(self);
    if (status == GC_OK)
        status = plan_for_epoch(self, &self->collective);
    return status == GC_OK ? GC_OK : gc_queue_reject(self->group->queue, status);
}

static inline gc_status make_ready(gc_prepared *self)
{
    if (!self)
        return gc_fail(GC_ERR_INVALID, "the prepared operation is NULL");
    const gc_group *group = self->group;
    GC_TRY(gc_group_check(group));
    if (group->destroyed)
        return gc_fail(GC_ERR_INVALID,
                       "the prepared operation's group was freed, or its task has left");
    /* A message may be issued beside an update, so it must not look at the members. */
    if (gc_descriptor_is_message(&self->collective) || self->epoch == group->members->change.epoch)
        return GC_OK;
    return follow_update(self);
}

gc_status gc_prepared_run(gc_prepared *prepared)
{
    GC_TRY(make_ready(prepared));
    gc_group *group = prepared->group;
    if (gc_descriptor_needs_request(&prepared->collective))
        return gc_run(group, &prepared->collective);
    gc_queue_drain(group->queue);
    return gc_sequence_perform(group->sequence, &prepared->plan);
}

gc_status gc_prepared_start(gc_prepared *prepared, gc_request **request)
{
    GC_TRY(make_ready(prepared));
    return gc_start(prepared->group, &prepared->collective, request);
}

void gc_prepared_free(gc_prepared *prepared)
{
    if (!prepared)
        return;
    const gc_collective *own = &prepared->collective;
    free((void *)own->send_counts);
    free((void *)own->send_offsets);
    free((void *)own->recv_counts);
    free((void *)own->recv_offsets);
    free((void *)own->type_name);
    free(prepared->plan.tables);
    gc_group_release(prepared->group);
    free(prepared);
}
