/* Entering, making and leaving groups. */
#include "task/group.h"

#include "driver/spec.h"

gc_group *gc_group_hold(gc_group *group)
{
    group->holders++;
    return group;
}

void gc_group_release(gc_group *group)
{
    if (--group->holders == 0)
        free(group);
}

void gc_group_destroy(gc_group *group)
{
    gc_operators_free(group->operators);
    if (group->sequence)
        gc_sequence_end_epoch(group->sequence);
    gc_device_group_free(group->device);
    gc_queue_free(group->queue);
    gc_sequence_free(group->sequence);
    gc_membership_free(group->membership);
    group->destroyed = true;
    gc_group_release(group);
}

static gc_status create_parts(gc_task *task, gc_group *group)
{
    GC_TRY(gc_membership_create(task->session, &group->membership));
    group->members = gc_membership_members(group->membership);
    GC_TRY(gc_sequence_create(group->membership, &group->sequence));
    GC_TRY(gc_queue_create(group->sequence, &group->queue));
    return gc_device_group_create(group->queue, task->messenger, &group->device);
}

/* The group has no epoch yet, and is not listed. */
static gc_status create(gc_task *task, gc_group **out)
{
    gc_group *group = malloc(sizeof *group);
    if (!group)
        return gc_fail_memory();
    *group = (gc_group){.generation = task->generation, .task = task, .holders = 1};
    gc_status status = create_parts(task, group);
    if (status == GC_OK)
        *out = group;
    else
        gc_group_destroy(group);
    return status;
}

static void begin_first_epoch(gc_group *group)
{
    group->entered = true;
    group->id = gc_membership_group_id(group->membership);
    gc_sequence_begin_epoch(group->sequence);
}

/* With the task's lock held: finds the group, or lists a new one and asks the driver for it. */
static gc_status begin_entry(gc_task *task, const gc_message *request, gc_group **out)
{
    const char *name = ((const gc_wire_group *)request->body)->name;
    gc_group *group;
    LIST_FOREACH (group, &task->groups, link)
        if (strcmp(gc_membership_name(group->membership), name) == 0)
            break;
    if (group && request->value)
        return gc_fail(GC_ERR_INVALID, "this task has a group \"%s\" already", name);
    if (!group) {
        GC_TRY(create(task, &group));
        group->declared = !request->value;
        gc_membership_enter(group->membership, *request);
        LIST_INSERT_HEAD(&task->groups, group, link);
    }
    group->entering++;
    *out = group;
    return GC_OK;
}

/* After a timeout the group stays listed, since the driver may yet admit the task. */
static gc_status finish_entry(gc_task *task, gc_group *group)
{
    bool denied;
    gc_status status = gc_membership_await_entry(group->membership, &denied);
    pthread_mutex_lock(&task->lock);
    bool is_unwanted = --group->entering == 0 && denied,
         is_new = status == GC_OK && !group->entered;
    if (is_new)
        begin_first_epoch(group);
    bool uses_fabric = is_new && group->members->uses_fabric;
    if (is_unwanted)
        LIST_REMOVE(group, link);
    pthread_mutex_unlock(&task->lock);
    if (uses_fabric)
        gc_sequence_preload(group->sequence);
    if (is_unwanted)
        gc_group_destroy(group);
    return status;
}

static gc_status enter(gc_task *task, const gc_message *request, gc_group **out)
{
    GC_TRY(gc_task_check(task));
    if (!out)
        return gc_fail(GC_ERR_INVALID, "there is no place for the group");
    gc_group *group = NULL;
    pthread_mutex_lock(&task->lock);
    gc_status status = begin_entry(task, request, &group);
    pthread_mutex_unlock(&task->lock);
    if (status == GC_OK)
        status = finish_entry(task, group);
    if (status == GC_OK)
        *out = group;
    return gc_session_fail_if_short(task->session, status);
}

gc_status gc_task_group(gc_task *task, const char *name, gc_group **group)
{
    gc_wire_group wire = {0};
    GC_TRY(gc_name_copy(wire.name, name, "a group"));
    return enter(task, &(gc_message){.type = GC_MSG_ENTER, .body = &wire, .body_size = sizeof wire},
                 group);
}

gc_status gc_task_create_group(gc_task *task, const gc_group_spec *spec, gc_group **group)
{
    gc_wire_group wire;
    const gc_task_id *members;
    int count;
    GC_TRY(gc_task_check(task));
    GC_TRY(gc_group_spec_pack(spec, &wire, &members, &count));
    if (!members)
        return gc_fail(GC_ERR_INVALID, "group \"%s\" needs a member list", wire.name);
    gc_message request = {.type = GC_MSG_ENTER,
                          .value = true,
                          .body_size = (uint32_t)(sizeof wire + count * sizeof *members)};
    gc_wire_group *body = malloc(request.body_size);
    if (!body)
        return gc_session_fail_if_short(task->session, gc_fail_memory());
    *body = wire;
    memcpy(body + 1, members, count * sizeof *members);
    request.body = body;
    gc_status status = enter(task, &request, group);
    free(body);
    return status;
}

gc_status gc_group_split_by_key(gc_group *group, int colour, int key, gc_group **subgroup)
{
    GC_TRY(gc_group_check(group));
    if (!subgroup)
        return gc_queue_reject(group->queue,
                               gc_fail(GC_ERR_INVALID, "there is no place for the subgroup"));
    gc_queue_drain(group->queue);
    gc_task *task = group->task;
    gc_group *made = NULL;
    gc_status status = colour < 0 ? GC_OK : create(task, &made);
    if (status != GC_OK)
        return gc_sequence_reject(group->sequence, status);
    status = gc_sequence_split(group->sequence, colour, key, made ? made->membership : NULL);
    if (made && status != GC_OK) {
        gc_group_destroy(made);
    } else if (made) {
        begin_first_epoch(made);
        pthread_mutex_lock(&task->lock);
        LIST_INSERT_HEAD(&task->groups, made, link);
        pthread_mutex_unlock(&task->lock);
    }
    if (status == GC_OK)
        *subgroup = made;
    return status;
}

gc_status gc_group_split(gc_group *group, int colour, gc_group **subgroup)
{
    return gc_group_split_by_key(group, colour, 0, subgroup);
}

void gc_group_quiesce(gc_group *group)
{
    gc_queue_drain(group->queue);
    gc_device_close_messages(group->device);
}

void gc_group_begin_leave(gc_group *group)
{
    gc_membership_begin_leave(group->membership, gc_sequence_needs_drain(group->sequence));
}

gc_status gc_group_free(gc_group *group)
{
    if (!group)
        return GC_OK;
    GC_TRY(gc_group_check(group));
    gc_task *task = group->task;
    gc_group_quiesce(group);
    gc_messenger_forget(task->messenger, group->id, !group->declared);
    gc_group_begin_leave(group);
    gc_status status = gc_membership_end_leave(group->membership, task->config.timeout);
    pthread_mutex_lock(&task->lock);
    LIST_REMOVE(group, link);
    pthread_mutex_unlock(&task->lock);
    gc_group_destroy(group);
    return status;
}
