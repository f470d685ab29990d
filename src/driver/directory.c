/* Peers' addresses and ends. Both go only to tasks that ask, which keeps the traffic linear. */
#include "driver/state.h"

#include <string.h>

void gc_address_entry_release(gc_address_entry *endpoint)
{
    free(endpoint->address);
    free(endpoint->requesters.items);
    free(endpoint->holders.items);
    *endpoint = (gc_address_entry){0};
}

/* `answer` says whose address it is. */
static void answer_requesters(gc_job *job, gc_address_entry *endpoint, gc_message answer)
{
    if (!endpoint->address)
        return;
    answer.type = GC_MSG_ADDRESS;
    answer.body = endpoint->address;
    answer.body_size = endpoint->size;
    while (endpoint->requesters.count) {
        gc_task_id requester = endpoint->requesters.items[--endpoint->requesters.count];
        gc_job_send(job, requester, answer);
        if (answer.group == GC_NO_GROUP)
            endpoint->holders.items[endpoint->holders.count++] = requester;
    }
}

static gc_status publish(gc_address_entry *endpoint, const gc_message *message)
{
    free(endpoint->address);
    endpoint->address = malloc(message->body_size);
    if (!endpoint->address)
        return gc_fail_memory();
    memcpy(endpoint->address, message->body, message->body_size);
    endpoint->size = message->body_size;
    endpoint->network = message->value;
    return GC_OK;
}

gc_status gc_directory_receive_for_group(gc_job_member *member, const gc_message *message)
{
    gc_job_group *group = member->group;
    gc_job_member *owner = member;
    if (message->type == GC_MSG_PUBLISH) {
        GC_TRY(publish(&member->endpoint, message));
    } else {
        if (message->value < 0 || message->value >= group->members.count)
            return gc_fail(GC_ERR_FORMAT, "task %d asked for a rank that is none", member->task);
        owner = group->members.items[message->value];
        if (!gc_array_push(&owner->endpoint.requesters, member->task))
            return gc_fail_memory();
    }
    answer_requesters(
        group->job, &owner->endpoint,
        (gc_message){.group = group->id, .epoch = group->epoch, .value = owner->rank});
    return GC_OK;
}

/* Serves those who wait for a route to `id`, from the `first` on; a fabric opens only on demand. */
static void route_requesters(gc_job *job, gc_task_id id, int first)
{
    gc_job_task *task = gc_job_task_of(job, id);
    gc_task_list *requesters = &task->endpoint.requesters;
    for (int i = requesters->count - 1; i >= first; i--) {
        const gc_job_task *requester = gc_job_task_of(job, requesters->items[i]);
        if (requester->host_id == task->host_id && !requester->fabric_only && !task->fabric_only) {
            gc_job_send(job, requesters->items[i],
                        (gc_message){.type = GC_MSG_ADDRESS, .task = id});
            gc_array_drop(requesters, i);
        } else {
            gc_job_send(job, id, (gc_message){.type = GC_MSG_WANTED, .task = requesters->items[i]});
        }
    }
    answer_requesters(job, &task->endpoint, (gc_message){.task = id});
}

void gc_directory_task_changed(gc_job *job, gc_task_id id)
{
    gc_job_task *task = gc_job_task_of(job, id);
    if (task->state == GC_TASK_RUNNING) {
        route_requesters(job, id, 0);
        return;
    }
    for (int i = 0; i < task->watchers.count; i++)
        gc_job_send(job, task->watchers.items[i],
                    (gc_message){.type = GC_MSG_GONE, .task = id, .value = task->state});
}

gc_status gc_directory_receive_for_task(gc_job *job, gc_task_id id, const gc_message *message)
{
    if (message->type == GC_MSG_PUBLISH) {
        gc_address_entry *endpoint = &gc_job_task_of(job, id)->endpoint;
        if (message->value != job->network.choice) /* The task is about to move it. */
            return GC_OK;
        GC_TRY(publish(endpoint, message));
        while (endpoint->holders.count)
            if (!gc_array_push(&endpoint->requesters,
                               endpoint->holders.items[--endpoint->holders.count]))
                return gc_fail_memory();
        answer_requesters(job, endpoint, (gc_message){.task = id});
        return GC_OK;
    }
    if (message->type != GC_MSG_WATCH && message->type != GC_MSG_RESOLVE)
        return gc_fail(GC_ERR_FORMAT, "task %d sent a message that needs a group", id);

    gc_task_state state = gc_job_task_state(job, message->task);
    if (state == GC_TASK_UNKNOWN || gc_job_has_ended(state)) {
        gc_job_send(job, id,
                    (gc_message){.type = GC_MSG_GONE, .task = message->task, .value = state});
        return GC_OK;
    }
    gc_job_task *peer = gc_job_task_of(job, message->task);
    gc_task_list *list =
        message->type == GC_MSG_WATCH ? &peer->watchers : &peer->endpoint.requesters;
    gc_task_list *holders = &peer->endpoint.holders;
    if (!gc_array_push(list, id) ||
        !gc_array_reserve(holders, holders->count + peer->endpoint.requesters.count + 1))
        return gc_fail_memory();
    if (message->type == GC_MSG_RESOLVE && state == GC_TASK_RUNNING)
        route_requesters(job, message->task, list->count - 1);
    return GC_OK;
}
