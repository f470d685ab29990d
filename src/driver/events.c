/*
 * Membership events. The driver keeps one log, and a subscriber asks for its next batch when its
 * program has taken the last. So a burst travels in few messages, and unread events in none.
 */
#include "driver/state.h"

static void send_batch(gc_job *job, gc_task_id id)
{
    gc_job_task *task = gc_job_task_of(job, id);
    int count = job->events.count - task->next_event;
    count = count < GC_EVENT_BATCH ? count : GC_EVENT_BATCH;
    gc_job_send(job, id,
                (gc_message){.type = GC_MSG_EVENTS,
                             .body = job->events.items + task->next_event,
                             .body_size = (uint32_t)(count * sizeof(gc_wire_event))});
    task->next_event += count;
    task->awaits_events = false;
}

gc_status gc_events_subscribe(gc_job *job, gc_task_id id, const gc_message *message)
{
    gc_job_task *task = gc_job_task_of(job, id);
    if (!task->subscribed)
        task->next_event = job->events.count;
    task->subscribed = true;
    if (message->call)
        gc_job_send(job, id, (gc_message){.type = GC_MSG_REPLY, .call = message->call});
    if (task->next_event < job->events.count) {
        send_batch(job, id);
    } else if (!task->awaits_events) {
        task->awaits_events = true;
        if (!gc_array_push(&job->event_waiters, id))
            return gc_fail_memory();
    }
    return GC_OK;
}

gc_status gc_events_publish(gc_job *job, gc_task_id id)
{
    if (!gc_array_push(&job->events, (gc_wire_event){id, gc_job_task_state(job, id)}))
        return gc_fail_memory();
    while (job->event_waiters.count) {
        gc_task_id waiter = job->event_waiters.items[--job->event_waiters.count];
        if (gc_job_task_state(job, waiter) == GC_TASK_RUNNING)
            send_batch(job, waiter);
    }
    return GC_OK;
}
