/* Entering, describing and leaving groups. */
#include "task/group.h"

#include "base/fork.h"
#include "driver/spec.h"
#include "task/message/messenger.h"
#include "transport/fabric/library.h"

#include <string.h>

gc_status gc_group_check(const gc_group *group)
{
    if (group && group->generation == gc_fork_generation)
        return GC_OK;
    return group ? gc_check_generation(group->generation)
                 : gc_fail(GC_ERR_INVALID, "the group is NULL");
}

static gc_group *find(const gc_task *task, const char *name)
{
    gc_group *group;
    LIST_FOREACH (group, &task->groups, link)
        if (strcmp(group->name, name) == 0)
            return group;
    return NULL;
}

gc_group *gc_group_new(gc_task *task, const gc_name name)
{
    gc_group *group = calloc(1, sizeof *group);
    if (!group)
        return NULL;
    group->task = task;
    group->generation = task->generation;
    memcpy(group->name, name, sizeof group->name);
    gc_queue_init(&group->queue);
    LIST_INSERT_HEAD(&task->groups, group, link);
    return group;
}

static gc_status ask_to_enter(gc_task *task, const gc_message *request, gc_group **out)
{
    gc_group *group = gc_group_new(task, request->body);
    if (!group)
        return gc_fail_memory();
    group->declared = !request->value;

    gc_message message = *request;
    message.call = group->entry_call = ++task->last_call;
    gc_session_send(task, message);
    *out = group;
    return GC_OK;
}

/* After a timeout the group stays listed, since the driver may yet admit the task. */
static gc_status await_entry(gc_group *group)
{
    gc_task *task = group->task;
    gc_time deadline = gc_now() + task->timeout;
    while (!group->entered) {
        if (group->news.body)
            return gc_group_adopt_news(group);
        GC_TRY(gc_failure_raise(&group->denial));
        GC_TRY(gc_failure_raise(&task->failure));
        if (!gc_cond_wait_until(&task->changed, &task->lock, deadline))
            return gc_fail(GC_ERR_TIMEOUT,
                           "task %d waited %g s for group \"%s\" to admit it in gc_group_update()",
                           task->id, gc_seconds(task->timeout), group->name);
    }
    return GC_OK;
}

static gc_status enter_locked(gc_task *task, const gc_message *request, gc_group **out,
                              bool *needs_fabric)
{
    gc_group *group = find(task, request->body);
    if (group && request->value)
        return gc_fail(GC_ERR_INVALID, "this task has a group \"%s\" already", group->name);
    if (!group)
        GC_TRY(ask_to_enter(task, request, &group));
    bool is_new = !group->entered;
    group->entrants++;
    gc_status status = await_entry(group);
    group->entrants--;
    if (status == GC_OK) {
        *out = group;
        *needs_fabric = is_new && group->members.uses_fabric;
    } else if (group->denial.status && group->entrants == 0) {
        LIST_REMOVE(group, link);
        free(group);
    }
    return status;
}

static gc_status enter(gc_task *task, const gc_message *request, gc_group **group)
{
    GC_TRY(gc_task_check(task));
    if (!group)
        return gc_fail(GC_ERR_INVALID, "there is no place for the group");
    bool needs_fabric = false;
    pthread_mutex_lock(&task->lock);
    gc_status status = enter_locked(task, request, group, &needs_fabric);
    pthread_mutex_unlock(&task->lock);
    if (needs_fabric) {
        /* Loading is slow, and no part of a collective's wait. A failure recurs at the first one.
         */
        char host[GC_HOST_TEXT_SIZE];
        gc_session_copy_host(task, host);
        gc_fabric_find(host, &(struct fi_info *){NULL});
    }
    return gc_session_fail_if_short(task, status);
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
        return gc_session_fail_if_short(task, gc_fail_memory());
    *body = wire;
    memcpy(body + 1, members, count * sizeof *members);
    request.body = body;
    gc_status status = enter(task, &request, group);
    free(body);
    return status;
}

gc_status gc_group_fail_updating(const gc_group *group)
{
    return gc_fail(GC_ERR_MEMBERSHIP, "group \"%s\" has an update to finish", group->name);
}

void gc_group_announce_leave(gc_group *group)
{
    pthread_mutex_lock(&group->task->lock);
    gc_message leave = gc_standing_stop(group, GC_MSG_LEAVE);
    /* Shared memory outlives its writer, but a closed endpoint may take undelivered bytes along. */
    if (group->channel.endpoint)
        leave.value |= GC_STOP_AWAITS_DRAIN;
    if (group->id)
        gc_standing_send_history(group, leave, &group->farewell);
    pthread_mutex_unlock(&group->task->lock);
}

gc_status gc_group_finish_leave(gc_group *group, gc_time patience)
{
    gc_task *task = group->task;
    if (!group->farewell.call)
        return GC_OK;
    pthread_mutex_lock(&task->lock);
    gc_status status = gc_session_await_answer(task, &group->farewell, patience);
    pthread_mutex_unlock(&task->lock);
    /* Nothing is lost, and gc_task_leave() reports what the driver would have said, or its loss. */
    if (!group->farewell.answered && !group->channel.endpoint)
        return GC_OK;
    if (status == GC_ERR_TIMEOUT)
        return gc_fail(status, "members of group \"%s\" were still behind this task after %g s",
                       group->name, gc_seconds(patience));
    return status;
}

void gc_group_destroy(gc_group *group)
{
    gc_task *task = group->task;
    gc_queue_stop(&group->queue);
    gc_channel_close(group);
    gc_staged_messages_free(group->staged_messages);
    gc_gpu_free(group->gpu);
    pthread_mutex_lock(&task->lock);
    LIST_REMOVE(group, link);
    gc_session_take_delivery(task, group->id, UINT64_MAX);
    pthread_mutex_unlock(&task->lock);

    gc_operators_free(group);
    gc_standing_release(&group->standing);
    gc_members_release(&group->members);
    free((void *)group->news.body);
    free(group);
}

gc_status gc_group_free(gc_group *group)
{
    if (!group)
        return GC_OK;
    GC_TRY(gc_group_check(group));
    gc_queue_drain(&group->queue);
    gc_staged_messages_close(group->staged_messages);
    gc_messenger_forget(group->task->messenger, group->id, !group->declared);
    gc_group_announce_leave(group);
    gc_status status = gc_group_finish_leave(group, group->task->timeout);
    gc_group_destroy(group);
    return status;
}

int gc_group_rank(const gc_group *group)
{
    return group ? group->members.rank : -1;
}

int gc_group_size(const gc_group *group)
{
    return group ? group->members.roster.size : -1;
}

int gc_group_local_rank(const gc_group *group)
{
    return group ? group->members.layout.index_of[group->members.rank] : -1;
}

int gc_group_local_size(const gc_group *group)
{
    if (!group)
        return -1;
    const gc_layout *layout = &group->members.layout;
    return gc_layout_host_size(layout, layout->host_of[group->members.rank]);
}

gc_status gc_group_status(const gc_group *group)
{
    GC_TRY(gc_group_check(group));
    if (!group->standing.revoked)
        return GC_OK;
    pthread_mutex_lock(&group->task->lock);
    gc_status status = group->standing.revoked ? gc_failure_raise(&group->standing.cause) : GC_OK;
    pthread_mutex_unlock(&group->task->lock);
    return status;
}

static bool has_rank(const gc_group *group, int rank)
{
    return rank >= 0 && rank < gc_group_size(group);
}

gc_task_id gc_group_member(const gc_group *group, int rank)
{
    return has_rank(group, rank) ? group->members.roster.tasks[rank] : -1;
}

int gc_group_parent(const gc_group *group, int rank)
{
    return has_rank(group, rank) ? gc_tree_parent(group->members.tree, rank) : -1;
}

int gc_group_children(const gc_group *group, int rank, int *children, int capacity)
{
    int count = 0;
    for (int child;
         has_rank(group, rank) && (child = gc_tree_child(group->members.tree, rank, count)) >= 0;
         count++)
        if (children && count < capacity)
            children[count] = child;
    return count;
}
