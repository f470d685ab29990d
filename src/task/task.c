/* Joining and leaving. */
#include "task/task.h"

#include "base/fork.h"
#include "base/log.h"
#include "base/sized.h"
#include "base/spelling.h"
#include "base/trace.h"
#include "task/group.h"
#include "task/message/messenger.h"

static void release(gc_task *task)
{
    gc_session_stop(task);
    gc_messenger_free(task->messenger);
    while (!LIST_EMPTY(&task->groups))
        gc_group_destroy(LIST_FIRST(&task->groups));
    for (int i = 0; i < task->deliveries.count; i++)
        gc_fd_close(&task->deliveries.items[i].memory);
    gc_connection_close(&task->connection);
    gc_door_close(&task->door);
    gc_fd_close(&task->wake);
    gc_fd_close(&task->event_fd);
    gc_driver_free(task->hosted_driver);
    free(task->deliveries.items);
    free(task->registrations.items);
}

static gc_status await_start(gc_task *task)
{
    gc_time deadline = gc_now() + task->timeout;
    while (!task->started && !task->failure.status) {
        if (gc_cond_wait_until(&task->changed, &task->lock, deadline))
            continue;
        gc_question absent;
        gc_session_ask_absent(task, (gc_message){.value = GC_SYNC_START}, &absent);
        if (!task->started && !task->failure.status)
            return gc_fail(GC_ERR_TIMEOUT,
                           "task %d waited %g s for the job to start: %s did not arrive", task->id,
                           gc_seconds(task->timeout), absent.body);
    }
    return task->started ? GC_OK : gc_failure_raise(&task->failure);
}

static gc_status join(gc_task *task, gc_launch *launch)
{
    GC_TRY(gc_hosting_arrange(task, launch));
    GC_TRY(gc_handshake_run(task, launch));
    GC_TRY(gc_messenger_create(task, &task->messenger));
    GC_TRY(gc_session_start(task));
    pthread_mutex_lock(&task->lock);
    gc_status status = await_start(task);
    pthread_mutex_unlock(&task->lock);
    return status == GC_OK ? gc_trace_task_joined(task->id) : status;
}

/* Otherwise the others would wait for this task, and then say only that it did not arrive. */
static gc_status give_up(gc_task *task, const gc_launch *launch, gc_status status)
{
    gc_failure failure;
    gc_failure_set(&failure, status, gc_last_error());
    if (gc_hosting_falls_to(task, launch)) {
        if (status != GC_ERR_TIMEOUT && status != GC_ERR_INVALID)
            gc_hosting_abandon(task, launch, failure.text);
    } else if (gc_is_shortage(status) && launch->driver) {
        if (!task->connection.trusted) {
            gc_connection_close(&task->connection);
            gc_handshake_run(task, launch);
        }
        gc_session_fail(task, status, failure.text);
    }
    release(task);
    return gc_failure_raise(&failure);
}

gc_status gc_task_join(const gc_task_options *options, gc_task **out)
{
    if (!out)
        return gc_fail(GC_ERR_INVALID, "gc_task_join needs a place for the task");
    gc_launch launch;
    GC_TRY(gc_log_configure());
    char misspelt[GC_ERROR_TEXT_SIZE];
    if (gc_find_misspelt_settings(misspelt, sizeof misspelt))
        gc_log(GC_LOG_WARNING, "%s", misspelt);
    GC_TRY(gc_launch_read(options, &launch));
    GC_TRY(gc_auth_init());
    gc_task blank = {.generation = gc_fork_generation,
                     .timeout = gc_duration(launch.timeout),
                     .forced_algorithm = launch.algorithm,
                     .wake = -1,
                     .event_fd = -1,
                     .door.poller = -1,
                     .connection.fd = -1,
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .changed = PTHREAD_COND_INITIALIZER};
    gc_task *task = malloc(sizeof *task);
    if (!task)
        return give_up(&blank, &launch, gc_fail_memory());
    *task = blank;
    gc_status status = join(task, &launch);
    if (status != GC_OK) {
        status = give_up(task, &launch, status);
        free(task);
        return status;
    }
    gc_log(GC_LOG_INFO, "task %d has joined", task->id);
    *out = task;
    return GC_OK;
}

static void keep_first(gc_failure *first, gc_status status)
{
    if (status != GC_OK && first->status == GC_OK)
        gc_failure_set(first, status, gc_last_error());
}

gc_status gc_task_leave(gc_task *task)
{
    if (!task)
        return GC_OK;
    GC_TRY(gc_task_check(task));
    gc_failure failure = {0};
    gc_group *group;
    LIST_FOREACH (group, &task->groups, link) {
        gc_queue_drain(&group->queue);
        gc_staged_messages_close(group->staged_messages);
    }
    keep_first(&failure, gc_messenger_flush(task->messenger));
    /* Every group hears before any is waited for, since a peer may be stuck in another. */
    LIST_FOREACH (group, &task->groups, link)
        gc_group_announce_leave(group);
    /* Only an endpoint has to linger: the answer to the goodbye tells of any mismatch. */
    LIST_FOREACH (group, &task->groups, link)
        keep_first(&failure,
                   gc_group_finish_leave(group, group->channel.endpoint ? task->timeout : 0));

    keep_first(&failure, gc_trace_task_left());

    gc_question goodbye;
    pthread_mutex_lock(&task->lock);
    keep_first(&failure, gc_session_ask(task, (gc_message){.type = GC_MSG_GOODBYE}, &goodbye));
    pthread_mutex_unlock(&task->lock);
    if (task->hosted_driver && goodbye.answered)
        keep_first(&failure, gc_driver_wait(task->hosted_driver, gc_seconds(task->timeout)));
    release(task);
    free(task);
    return gc_failure_raise(&failure);
}

gc_task_id gc_task_self(const gc_task *task)
{
    return task ? task->id : -1;
}

gc_status gc_task_peer_state(gc_task *task, gc_task_id peer, gc_task_state *state)
{
    GC_TRY(gc_task_check(task));
    if (!state)
        return gc_fail(GC_ERR_INVALID, "gc_task_peer_state needs a place for the state");
    gc_question question;
    pthread_mutex_lock(&task->lock);
    gc_status status =
        gc_session_ask(task, (gc_message){.type = GC_MSG_ASK_STATE, .task = peer}, &question);
    pthread_mutex_unlock(&task->lock);
    if (status == GC_OK)
        *state = question.value;
    return status;
}

gc_status gc_task_subscribe(gc_task *task, int *fd)
{
    GC_TRY(gc_task_check(task));
    pthread_mutex_lock(&task->lock);
    bool is_first = task->event_fd < 0;
    gc_status status = is_first ? gc_event_open(&task->event_fd) : GC_OK;
    /* A later caller only waits until the driver has had the first one's request. */
    gc_message request = {.type = is_first ? GC_MSG_SUBSCRIBE : GC_MSG_ASK_STATE};
    if (status == GC_OK)
        status = gc_session_ask(task, request, &(gc_question){0});
    if (status == GC_OK && fd)
        *fd = task->event_fd;
    pthread_mutex_unlock(&task->lock);
    return status;
}

static gc_status take_event(gc_task *task, gc_time deadline, gc_task_event *event)
{
    if (task->event_fd < 0)
        return gc_fail(GC_ERR_INVALID, "events need gc_task_subscribe() first");
    while (task->events_taken == task->event_count) {
        GC_TRY(gc_failure_raise(&task->failure));
        if (!gc_cond_wait_until(&task->changed, &task->lock, deadline))
            return gc_fail(GC_ERR_TIMEOUT, "the task has no event");
    }
    gc_wire_event next = task->events[task->events_taken++];
    gc_sized_write(event, &(gc_task_event){.task = next.task, .state = next.state}, sizeof *event);
    if (task->events_taken == task->event_count && !task->failure.status) {
        gc_event_clear(task->event_fd);
        gc_session_send(task, (gc_message){.type = GC_MSG_SUBSCRIBE});
    }
    return GC_OK;
}

gc_status gc_task_next_event(gc_task *task, double wait, gc_task_event *event)
{
    GC_TRY(gc_task_check(task));
    GC_TRY(gc_sized_require(event, "gc_task_event"));
    pthread_mutex_lock(&task->lock);
    gc_status status = take_event(task, gc_now() + gc_duration(wait), event);
    pthread_mutex_unlock(&task->lock);
    return status;
}
