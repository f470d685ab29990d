#include "task/membership/view_private.h"

#include <stdio.h>

void gc_job_view_init(gc_job_view *job, gc_task_id self, const gc_view_outputs *outputs)
{
    *job = (gc_job_view){.self = self, .outputs = *outputs};
}

void gc_job_view_revoke_all(gc_job_view *job, gc_status status, const char *text)
{
    gc_group_view *group;
    LIST_FOREACH (group, &job->groups, link)
        gc_group_view_revoke(group, status, text);
}

static void fail(gc_job_view *job, gc_status status, const char *text, bool tell_driver)
{
    if (job->failure.status)
        return;
    gc_failure_set(&job->failure, status, text);
    job->outputs.failed(job->outputs.context, &job->failure, tell_driver);
    gc_job_view_revoke_all(job, status, job->failure.text);
}

void gc_job_view_fail(gc_job_view *job, gc_status status, const char *text)
{
    fail(job, status, text, status != GC_ERR_DRIVER);
}

void gc_job_view_explain(const gc_job_view *job, gc_status status, const char *text, gc_time now)
{
    if (job->peer_error[0])
        gc_set_error(status, "%s; %.1f s earlier, %s", text, gc_seconds(now - job->peer_error_time),
                     job->peer_error);
    else
        gc_set_error(status, "%s", text);
}

void gc_job_view_send(gc_job_view *job, gc_message message)
{
    if (!job->failure.status && !job->outputs.send(job->outputs.context, &message))
        gc_job_view_fail(job, GC_ERR_NOMEM, "out of memory for a message to the driver");
}

void gc_job_view_call(gc_job_view *job, gc_message message, gc_rpc *rpc)
{
    *rpc = (gc_rpc){.call = ++job->last_call};
    LIST_INSERT_HEAD(&job->rpcs, rpc, link);
    message.call = rpc->call;
    gc_job_view_send(job, message);
}

gc_status gc_job_view_end_call(gc_rpc *rpc)
{
    LIST_REMOVE(rpc, link);
    return rpc->status ? gc_fail(rpc->status, "%s", rpc->body) : GC_OK;
}

bool gc_job_view_take_event(gc_job_view *job, gc_wire_event *event)
{
    if (job->events_taken == job->event_count)
        return false;
    *event = job->events[job->events_taken++];
    if (job->events_taken == job->event_count)
        gc_job_view_send(job, (gc_message){.type = GC_MSG_SUBSCRIBE});
    return true;
}

static void store_reply(gc_job_view *job, const gc_message *message)
{
    gc_rpc *rpc;
    LIST_FOREACH (rpc, &job->rpcs, link) {
        if (rpc->call == message->call) {
            rpc->answered = true;
            rpc->value = message->value;
            rpc->status = message->type == GC_MSG_REFUSAL ? message->value : GC_OK;
            if (message->body_size)
                memcpy(rpc->body, message->body, message->body_size);
        }
    }
}

static gc_status receive_for_group(gc_job_view *job, const gc_message *message, gc_time now)
{
    bool by_call = message->type == GC_MSG_EPOCH || message->type == GC_MSG_REFUSAL;
    gc_group_view *group;
    LIST_FOREACH (group, &job->groups, link)
        if (by_call ? group->entry_call == message->call
                    : group->id == message->group && group->epoch == message->epoch)
            return gc_group_view_receive(group, message, now);
    return GC_OK;
}

gc_status gc_job_view_receive(gc_job_view *job, const gc_message *message, gc_time now)
{
    switch (message->type) {
    case GC_MSG_FATAL:
        fail(job, message->value, message->body, false);
        return GC_OK;
    case GC_MSG_START:
        job->started = true;
        return GC_OK;
    case GC_MSG_PEER_ERROR:
        snprintf(job->peer_error, sizeof job->peer_error, "task %d failed: %s", message->task,
                 (const char *)message->body);
        job->peer_error_time = now;
        return GC_OK;
    case GC_MSG_EVENTS:
        memcpy(job->events, message->body, message->body_size);
        job->event_count = (int)(message->body_size / sizeof *job->events);
        job->events_taken = 0;
        return GC_OK;
    case GC_MSG_REPLY:
        store_reply(job, message);
        return GC_OK;
    case GC_MSG_REFUSAL:
        store_reply(job, message);
        return receive_for_group(job, message, now);
    default:
        return message->group == GC_NO_GROUP ? GC_OK : receive_for_group(job, message, now);
    }
}

gc_time gc_job_view_tick(gc_job_view *job, gc_time now)
{
    gc_time next = GC_FOREVER;
    gc_group_view *group;
    LIST_FOREACH (group, &job->groups, link) {
        gc_time due = gc_group_view_tick(group, now);
        next = due < next ? due : next;
    }
    return next;
}
