/* Making groups, and tasks' places in them. */
#include "driver/state.h"

#include <string.h>

gc_job_member *gc_member_find(const gc_job *job, gc_task_id task, uint32_t group)
{
    const gc_member_list *own = &gc_job_task_of(job, task)->memberships;
    for (int i = own->count - 1; i >= 0; i--)
        if (own->items[i]->group->id == group)
            return own->items[i];
    return NULL;
}

void gc_member_detach(gc_job_member *member)
{
    gc_member_list *own = &gc_job_task_of(member->group->job, member->task)->memberships;
    for (int i = own->count - 1; i >= 0; i--) {
        if (own->items[i] == member) {
            gc_array_drop(own, i);
            return;
        }
    }
}

void gc_member_free(gc_job_member *member)
{
    gc_member_detach(member);
    gc_address_entry_release(&member->endpoint);
    free(member);
}

static gc_status add_member(gc_job_group *group, gc_member_list *list, gc_task_id task)
{
    gc_member_list *own = &gc_job_task_of(group->job, task)->memberships;
    if (!gc_array_reserve(list, list->count + 1) || !gc_array_reserve(own, own->count + 1))
        return gc_fail_memory();
    gc_job_member *member = calloc(1, sizeof *member);
    if (!member)
        return gc_fail_memory();
    *member = (gc_job_member){.group = group, .task = task, .rank = -1};
    list->items[list->count++] = own->items[own->count++] = member;
    return GC_OK;
}

static int compare_ids(const void *left, const void *right)
{
    gc_task_id a = *(const gc_task_id *)left, b = *(const gc_task_id *)right;
    return (a > b) - (a < b);
}

static gc_status check_list(const char *name, const gc_task_id *members, int count, int id_limit)
{
    gc_task_id *sorted = malloc(count * sizeof *sorted);
    if (!sorted)
        return gc_fail_memory();
    memcpy(sorted, members, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, compare_ids);
    gc_status status = GC_OK;
    for (int i = 0; i < count && status == GC_OK; i++) {
        if (sorted[i] < 0 || sorted[i] >= id_limit)
            status = gc_fail(GC_ERR_INVALID, "group \"%s\" lists task %d, which the job lacks",
                             name, sorted[i]);
        else if (i > 0 && sorted[i] == sorted[i - 1])
            status = gc_fail(GC_ERR_INVALID, "group \"%s\" lists task %d twice", name, sorted[i]);
    }
    free(sorted);
    return status;
}

static gc_job_group *add_group(gc_job *job, const gc_wire_group *spec, const gc_task_id *members,
                               int count)
{
    gc_job_group *group = calloc(1, sizeof *group);
    if (!group || !gc_array_reserve(&group->listed, count)) {
        if (group)
            free(group->listed.items);
        free(group);
        return NULL;
    }
    group->job = job;
    group->id = ++job->last_group_id;
    group->spec = *spec;
    for (; group->listed.count < count; group->listed.count++)
        group->listed.items[group->listed.count] = members[group->listed.count];
    LIST_INSERT_HEAD(&job->groups, group, link);
    return group;
}

void gc_groups_remove(gc_job_group *group)
{
    LIST_REMOVE(group, link);
    for (int i = 0; i < group->members.count; i++)
        gc_member_free(group->members.items[i]);
    for (int i = 0; i < group->joiners.count; i++)
        gc_member_free(group->joiners.items[i]);
    gc_diagnosis_reset(&group->diagnosis);
    free(group->members.items);
    free(group->joiners.items);
    free(group->listed.items);
    free(group->operators.items);
    free(group->runs.items);
    free(group);
}

gc_job_group *gc_groups_find_declared(const gc_job *job, const char *name)
{
    gc_job_group *group;
    LIST_FOREACH (group, &job->groups, link)
        if (group->declared && strcmp(group->spec.name, name) == 0)
            return group;
    return NULL;
}

gc_status gc_job_add_group(gc_job *job, const gc_wire_group *spec, const gc_task_id *members,
                           int member_count)
{
    gc_job_group *group = gc_groups_find_declared(job, spec->name);
    if (group && strcmp(spec->name, "world") == 0) {
        if (members)
            return gc_fail(GC_ERR_INVALID, "group \"world\" holds every task, and takes no list");
        group->spec = *spec;
        return GC_OK;
    }
    if (group)
        return gc_fail(GC_ERR_INVALID, "group \"%s\" is declared already", spec->name);
    if (members)
        GC_TRY(check_list(spec->name, members, member_count,
                          job->config.elastic ? GC_MAX_TASK_ID + 1 : job->config.size));
    group = add_group(job, spec, members, member_count);
    if (!group)
        return gc_fail_memory();
    group->declared = true;
    return GC_OK;
}

gc_status gc_groups_start(gc_job *job)
{
    gc_job_group *group;
    LIST_FOREACH (group, &job->groups, link) {
        int candidates = group->listed.count ? group->listed.count : job->tasks.count;
        for (int i = 0; i < candidates; i++) {
            gc_task_id task = group->listed.count ? group->listed.items[i] : i;
            if (gc_job_task_state(job, task) == GC_TASK_RUNNING)
                GC_TRY(add_member(group, &group->members, task));
        }
        if (group->members.count)
            GC_TRY(gc_epoch_begin_first(group));
    }
    return GC_OK;
}

static bool is_listed(const gc_task_id *members, int count, gc_task_id task)
{
    for (int i = 0; i < count; i++)
        if (members[i] == task)
            return true;
    return false;
}

/* A fast task may have made, freed and remade a name; each task takes the oldest first. */
static gc_job_member *find_unentered(const gc_job *job, gc_task_id task, const char *name,
                                     bool declared)
{
    gc_job_member *oldest = NULL;
    const gc_member_list *own = &gc_job_task_of(job, task)->memberships;
    for (int i = 0; i < own->count; i++) {
        gc_job_member *member = own->items[i];
        if (!member->entered && member->group->declared == declared &&
            strcmp(member->group->spec.name, name) == 0 &&
            (!oldest || member->group->id < oldest->group->id))
            oldest = member;
    }
    return oldest;
}

gc_status gc_groups_add(gc_job *job, const gc_wire_group *spec, const gc_task_id *members,
                        int count, gc_job_group **out)
{
    gc_job_group *group = *out = add_group(job, spec, members, count);
    if (!group)
        return gc_fail_memory();
    for (int i = 0; i < count; i++)
        GC_TRY(add_member(group, &group->members, members[i]));
    return gc_epoch_begin_first(group);
}

static gc_status create(gc_job *job, gc_task_id task, const gc_wire_group *spec,
                        const gc_task_id *members, int count)
{
    if (gc_groups_find_declared(job, spec->name))
        return gc_fail(GC_ERR_INVALID, "the driver has declared a group \"%s\"", spec->name);
    if (!is_listed(members, count, task))
        return gc_fail(GC_ERR_INVALID, "group \"%s\" does not list task %d, which makes it",
                       spec->name, task);
    GC_TRY(check_list(spec->name, members, count, job->tasks.count));
    for (int i = 0; i < count; i++)
        if (gc_job_task_state(job, members[i]) == GC_TASK_EXPECTED)
            return gc_fail(GC_ERR_INVALID, "group \"%s\" lists task %d, which has not joined",
                           spec->name, members[i]);

    gc_job_group *group;
    GC_TRY(gc_groups_add(job, spec, members, count, &group));
    /* Every member must see the same first epoch, so tasks that have ended are in it, as lost. */
    for (int i = 0; i < count; i++)
        if (gc_job_has_ended(gc_job_task_state(job, members[i])))
            GC_TRY(gc_closing_depart(group->members.items[i], gc_job_task_state(job, members[i])));
    return GC_OK;
}

static gc_status find_created(gc_job *job, gc_task_id task, const gc_message *message,
                              gc_job_member **member)
{
    const gc_wire_group *spec = message->body;
    const gc_task_id *members = (const gc_task_id *)(spec + 1);
    int count = (int)((message->body_size - sizeof *spec) / sizeof *members);
    *member = find_unentered(job, task, spec->name, false);
    if (!*member) {
        GC_TRY(create(job, task, spec, members, count));
        *member = gc_member_find(job, task, job->last_group_id);
        return GC_OK;
    }
    gc_job_group *group = (*member)->group;
    bool same_members = count == group->listed.count &&
                        memcmp(members, group->listed.items, count * sizeof *members) == 0;
    if (same_members && spec->topology == group->spec.topology &&
        spec->fanout == group->spec.fanout)
        return GC_OK;

    gc_failure mismatch;
    gc_set_error(GC_ERR_MISMATCH, "task %d gives group \"%s\" other %s than an earlier task did",
                 task, spec->name, same_members ? "links" : "members");
    gc_failure_set(&mismatch, GC_ERR_MISMATCH, gc_last_error());
    gc_closing_revoke(group, GC_ERR_MISMATCH, mismatch.text);
    GC_TRY(gc_closing_depart(*member, GC_TASK_LEFT));
    return gc_failure_raise(&mismatch);
}

static gc_status find_declared(gc_job *job, gc_task_id task, const char *name,
                               gc_job_member **member)
{
    *member = find_unentered(job, task, name, true);
    if (*member)
        return GC_OK;
    gc_job_group *group = gc_groups_find_declared(job, name);
    if (!group)
        return gc_fail(GC_ERR_NOT_FOUND, "the driver has declared no group \"%s\"", name);
    if (group->listed.count && !is_listed(group->listed.items, group->listed.count, task))
        return gc_fail(GC_ERR_NOT_FOUND, "group \"%s\" does not list task %d", name, task);
    if (gc_member_find(job, task, group->id))
        return gc_fail(GC_ERR_INVALID, "task %d is in group \"%s\" already", task, name);
    if (group->members.count && group->missing[GC_MARK_GONE] == 0) {
        gc_job_task_of(job, task)->found_finished = true;
        return gc_fail(GC_ERR_MEMBERSHIP, "group \"%s\" has finished: no member is left", name);
    }
    if (group->missing[GC_MARK_GONE] + group->joiners.count >= GC_MAX_GROUP_SIZE)
        return gc_fail(GC_ERR_MEMBERSHIP, "group \"%s\" is full", name);

    bool first = group->members.count == 0;
    GC_TRY(add_member(group, first ? &group->members : &group->joiners, task));
    *member = gc_member_find(job, task, group->id);
    if (first)
        return gc_epoch_begin_first(group);
    if (group->joiners.count == 1)
        gc_epoch_broadcast(group, (gc_message){.type = GC_MSG_JOINERS, .value = true});
    return GC_OK;
}

gc_status gc_groups_enter(gc_job *job, gc_task_id task, const gc_message *message)
{
    const gc_wire_group *spec = message->body;
    gc_job_member *member = NULL;
    gc_status status = message->value ? find_created(job, task, message, &member)
                                      : find_declared(job, task, spec->name, &member);
    if (status == GC_ERR_NOMEM)
        return status;
    if (status != GC_OK) {
        gc_job_refuse(job, task, message->call, status);
        return GC_OK;
    }
    return gc_epoch_introduce(member, message->call);
}
