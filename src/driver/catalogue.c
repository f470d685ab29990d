/* Named operators. The driver knows their functions and codecs by name only. */
#include "driver/state.h"

#include "operators/kind.h"

#include <string.h>

static gc_job_operator *find(const gc_job_group *group, const char *name)
{
    for (int i = 0; i < group->operators.count; i++)
        if (strcmp(group->operators.items[i].declared.name, name) == 0)
            return &group->operators.items[i];
    return NULL;
}

static bool is_member(const gc_job_group *group, gc_task_id task)
{
    for (int rank = 0; rank < group->members.count; rank++)
        if (group->members.items[rank]->task == task)
            return true;
    return false;
}

/* Tasks apply the same rule to the operators that they have fetched. */
void gc_catalogue_replace_lost_roots(gc_job_group *group)
{
    for (int i = 0; group->members.count && i < group->operators.count; i++) {
        gc_job_operator *stored = &group->operators.items[i];
        if (stored->root >= 0 && !is_member(group, stored->root))
            stored->root = group->members.items[group->source]->task;
    }
}

static bool could_be_member(const gc_job_group *group, gc_task_id task)
{
    for (int i = 0; i < group->listed.count; i++)
        if (group->listed.items[i] == task)
            return true;
    return group->listed.count == 0 && gc_job_task_state(group->job, task) != GC_TASK_UNKNOWN;
}

static gc_status declare(gc_job_group *group, const gc_wire_operator *spec)
{
    const gc_job_operator *stored = find(group, spec->name);
    if (stored && memcmp(&stored->declared, spec, sizeof *spec) != 0)
        return gc_fail(GC_ERR_MISMATCH, "group \"%s\" has another operator \"%s\" already",
                       group->spec.name, spec->name);
    if (stored)
        return GC_OK;
    if (gc_kind_has_root(spec->kind) && !could_be_member(group, spec->root))
        return gc_fail(GC_ERR_INVALID, "operator \"%s\": its root, task %d, is not in group \"%s\"",
                       spec->name, spec->root, group->spec.name);
    if (!gc_array_push(&group->operators, (gc_job_operator){*spec, spec->root}))
        return gc_fail_memory();
    gc_catalogue_replace_lost_roots(group);
    return GC_OK;
}

gc_status gc_job_add_operator(gc_job *job, const char *name, const gc_wire_operator *spec)
{
    gc_job_group *group = gc_groups_find_declared(job, name);
    if (!group)
        return gc_fail(GC_ERR_NOT_FOUND, "the driver has declared no group \"%s\"", name);
    return declare(group, spec);
}

gc_status gc_catalogue_receive(gc_job_member *member, const gc_message *message)
{
    gc_job_group *group = member->group;
    const gc_wire_operator *spec = message->body;
    gc_status status = message->type == GC_MSG_DECLARE ? declare(group, spec) : GC_OK;
    if (status == GC_ERR_NOMEM)
        return status;
    const gc_job_operator *stored = status == GC_OK ? find(group, spec->name) : NULL;
    if (status == GC_OK && !stored)
        status = gc_fail(GC_ERR_NOT_FOUND, "group \"%s\" has no operator \"%s\"", group->spec.name,
                         spec->name);
    if (status != GC_OK) {
        gc_job_refuse(group->job, member->task, message->call, status);
        return GC_OK;
    }
    gc_wire_operator current = stored->declared;
    current.root = stored->root;
    gc_job_send(group->job, member->task,
                (gc_message){.type = GC_MSG_REPLY,
                             .call = message->call,
                             .body = &current,
                             .body_size = sizeof current});
    return GC_OK;
}
