/* The thread that serves the connection to the driver, and the door. */
#include "task/task.h"

#include "base/fork.h"
#include "driver/embedded.h"
#include "task/group.h"
#include "task/message/messenger.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#define ROLL_CALL_PATIENCE GC_SECOND

gc_status gc_task_check(const gc_task *task)
{
    return task ? gc_check_generation(task->generation)
                : gc_fail(GC_ERR_INVALID, "the task is NULL");
}

/* The program may exit as soon as it has an error, and take the driver with it. */
static void let_driver_relay(gc_task *task)
{
    if (task->hosted_driver)
        gc_driver_catch_up(task->hosted_driver);
}

static void end_session(gc_task *task, gc_status status, const char *text)
{
    if (task->failure.status)
        return;
    gc_failure_set(&task->failure, status, text);
    shutdown(task->connection.fd, SHUT_RDWR);
    let_driver_relay(task);
    gc_group *group;
    LIST_FOREACH (group, &task->groups, link)
        gc_standing_revoke(group, status, text);
    pthread_cond_broadcast(&task->changed);
    gc_event_raise(task->wake);
    if (task->event_fd >= 0)
        gc_event_raise(task->event_fd);
}

void gc_session_fail_locked(gc_task *task, gc_status status, const char *text)
{
    if (!task->failure.status && task->connection.trusted && status != GC_ERR_DRIVER)
        gc_connection_send_last(&task->connection, (gc_message){.type = GC_MSG_ERROR}, text);
    end_session(task, status, text);
}

void gc_session_report_error(gc_task *task, const char *text)
{
    gc_session_send(task, gc_message_with_text((gc_message){.type = GC_MSG_ERROR}, text));
    let_driver_relay(task);
}

gc_status gc_session_explain(const gc_task *task, gc_status status, const char *text)
{
    if (!task->peer_error[0])
        return gc_fail(status, "%s", text);
    return gc_fail(status, "%s; %.1f s earlier, %s", text,
                   gc_seconds(gc_now() - task->peer_error_time), task->peer_error);
}

static void note_peer_error(gc_task *task, const gc_message *message)
{
    snprintf(task->peer_error, sizeof task->peer_error, "task %d failed: %s", message->task,
             (const char *)message->body);
    task->peer_error_time = gc_now();
}

void gc_session_send(gc_task *task, gc_message message)
{
    if (task->failure.status)
        return;
    if (gc_connection_queue(&task->connection, &message) != GC_OK)
        gc_session_fail_locked(task, GC_ERR_NOMEM, "out of memory for a message to the driver");
    else if (gc_connection_flush(&task->connection))
        gc_event_raise(task->wake);
}

void gc_session_tell(gc_task *task, gc_message message)
{
    pthread_mutex_lock(&task->lock);
    gc_session_send(task, message);
    pthread_mutex_unlock(&task->lock);
}

void gc_session_fail(gc_task *task, gc_status status, const char *text)
{
    pthread_mutex_lock(&task->lock);
    gc_session_fail_locked(task, status, text);
    pthread_mutex_unlock(&task->lock);
}

gc_status gc_session_fail_if_short(gc_task *task, gc_status status)
{
    if (gc_is_shortage(status))
        gc_session_fail(task, status, gc_last_error());
    return status;
}

void gc_session_copy_host(gc_task *task, char host[GC_HOST_TEXT_SIZE])
{
    pthread_mutex_lock(&task->lock);
    memcpy(host, task->host, GC_HOST_TEXT_SIZE);
    pthread_mutex_unlock(&task->lock);
}

void gc_session_pose(gc_task *task, gc_message message, gc_question *question)
{
    *question = (gc_question){.call = ++task->last_call};
    LIST_INSERT_HEAD(&task->questions, question, link);
    message.call = question->call;
    gc_session_send(task, message);
}

gc_status gc_session_await_answer(gc_task *task, gc_question *question, gc_time patience)
{
    gc_time deadline = gc_now() + patience;
    while (!question->answered && !task->failure.status)
        if (!gc_cond_wait_until(&task->changed, &task->lock, deadline))
            break;
    LIST_REMOVE(question, link);
    if (question->answered)
        return question->status ? gc_fail(question->status, "%s", question->body) : GC_OK;
    GC_TRY(gc_failure_raise(&task->failure));
    return gc_fail(GC_ERR_TIMEOUT, "the driver did not answer within %g s", gc_seconds(patience));
}

gc_status gc_session_ask(gc_task *task, gc_message message, gc_question *question)
{
    gc_session_pose(task, message, question);
    return gc_session_await_answer(task, question, task->timeout);
}

void gc_session_ask_absent(gc_task *task, gc_message about, gc_question *question)
{
    about.type = GC_MSG_ASK_ABSENT;
    about.step = task->timeout;
    gc_session_pose(task, about, question);
    if (gc_session_await_answer(task, question, ROLL_CALL_PATIENCE) != GC_OK)
        snprintf(question->body, sizeof question->body, "the driver's answer");
}

int gc_session_take_delivery(gc_task *task, uint32_t group, uint64_t epoch)
{
    int memory = -1;
    for (int i = task->deliveries.count - 1; i >= 0; i--) {
        gc_delivery delivery = task->deliveries.items[i];
        if (delivery.parcel.group != group || delivery.parcel.epoch > epoch)
            continue;
        gc_array_drop(&task->deliveries, i);
        if (delivery.parcel.epoch == epoch && memory < 0)
            memory = delivery.memory;
        else
            gc_fd_close(&delivery.memory);
    }
    return memory;
}

static gc_status answer_door(gc_task *task)
{
    for (;;) {
        gc_delivery delivery;
        int caller;
        GC_TRY(gc_door_take(&task->door, &delivery.parcel, &delivery.memory, &caller));
        if (delivery.memory < 0)
            return GC_OK;
        if (delivery.parcel.group == GC_NO_GROUP) {
            GC_TRY(gc_messenger_accept(task->messenger, delivery.parcel.sender, delivery.memory,
                                       caller));
            continue;
        }
        gc_fd_close(&caller);
        pthread_mutex_lock(&task->lock);
        bool kept = gc_array_push(&task->deliveries, delivery);
        pthread_cond_broadcast(&task->changed);
        pthread_mutex_unlock(&task->lock);
        if (!kept) {
            gc_fd_close(&delivery.memory);
            return gc_fail_memory();
        }
    }
}

static void record_answer(gc_task *task, const gc_message *message)
{
    gc_question *question;
    LIST_FOREACH (question, &task->questions, link) {
        if (question->call == message->call) {
            question->answered = true;
            question->value = message->value;
            question->status = message->type == GC_MSG_REFUSAL ? message->value : GC_OK;
            memcpy(question->body, message->body, message->body_size);
        }
    }
}

static void store_events(gc_task *task, const gc_message *message)
{
    memcpy(task->events, message->body, message->body_size);
    task->event_count = (int)(message->body_size / sizeof *task->events);
    task->events_taken = 0;
    gc_event_raise(task->event_fd);
}

static gc_status handle(gc_task *task, const gc_message *message)
{
    /* The messenger's lock comes before the task's. */
    bool for_messenger = message->type == GC_MSG_WANTED || message->type == GC_MSG_GONE ||
                         (message->type == GC_MSG_ADDRESS && message->group == GC_NO_GROUP);
    if (message->type == GC_MSG_GONE)
        GC_TRY(answer_door(task)); /* Its last messages may be waiting there. */
    if (for_messenger)
        return gc_messenger_receive(task->messenger, message);

    gc_status status = GC_OK;
    pthread_mutex_lock(&task->lock);
    if (message->type == GC_MSG_FATAL)
        end_session(task, message->value, message->body);
    else if (message->type == GC_MSG_PEER_ERROR)
        note_peer_error(task, message);
    else if (message->type == GC_MSG_EXTERNAL_HOST)
        snprintf(task->host, sizeof task->host, "%s", (const char *)message->body);
    else if (message->type == GC_MSG_EVENTS)
        store_events(task, message);
    else if (message->type == GC_MSG_START)
        task->started = true;
    else if (message->type == GC_MSG_REPLY || message->type == GC_MSG_REFUSAL)
        record_answer(task, message);
    if (message->type == GC_MSG_REFUSAL || message->group != GC_NO_GROUP)
        status = gc_standing_receive(task, message);
    pthread_mutex_unlock(&task->lock);
    pthread_cond_broadcast(&task->changed);
    return status;
}

static gc_status read_messages(gc_task *task)
{
    for (;;) {
        gc_message message;
        gc_status status = gc_connection_read(&task->connection, &message);
        if (status == GC_ERR_NOMEM)
            return status;
        if (status != GC_OK) {
            gc_set_error(GC_ERR_DRIVER, "the driver is lost: %s", gc_last_error());
            return gc_session_explain(task, GC_ERR_DRIVER, gc_last_error());
        }
        if (message.type == 0)
            return GC_OK;
        GC_TRY(handle(task, &message));
    }
}

/* Does what time has made due. Returns when that is next so, or 0 once the session is over. */
static gc_time keep_time(gc_task *task, gc_time *next_heartbeat, bool *unsent)
{
    /* Heartbeats go by the system's clock: the driver's runs on while this task is stopped. */
    gc_time now = gc_now(), monotonic = gc_monotonic();
    pthread_mutex_lock(&task->lock);
    if (monotonic >= *next_heartbeat) {
        gc_session_send(task, (gc_message){.type = GC_MSG_HEARTBEAT});
        *next_heartbeat = monotonic + task->heartbeat_period;
    }
    gc_time due = now + (*next_heartbeat - monotonic);
    gc_group *group;
    LIST_FOREACH (group, &task->groups, link) {
        gc_time next_look = gc_standing_watch_limit(group, now);
        due = next_look < due ? next_look : due;
    }
    *unsent = gc_connection_flush(&task->connection);
    if (task->stopping || task->failure.status)
        due = 0;
    pthread_mutex_unlock(&task->lock);
    return due;
}

static void *serve(void *self)
{
    gc_task *task = self;
    gc_time next_heartbeat = gc_monotonic() + task->heartbeat_period, due;
    bool unsent;
    gc_status status = read_messages(task);
    while (status == GC_OK && (due = keep_time(task, &next_heartbeat, &unsent))) {
        struct pollfd watched[] = {{task->connection.fd, POLLIN | (unsent ? POLLOUT : 0), 0},
                                   {task->door.poller, POLLIN, 0},
                                   {task->wake, POLLIN, 0}};
        poll(watched, 3, gc_milliseconds(due - gc_now()));
        if (watched[2].revents)
            gc_event_clear(task->wake);
        status = read_messages(task);
        if (status == GC_OK && watched[1].revents)
            status = answer_door(task);
    }

    if (status != GC_OK)
        gc_session_fail(task, status, gc_last_error());
    pthread_mutex_lock(&task->lock);
    gc_failure failure = task->failure;
    pthread_mutex_unlock(&task->lock);
    if (failure.status)
        gc_messenger_fail(task->messenger, &failure);
    return NULL;
}

gc_status gc_session_start(gc_task *task)
{
    GC_TRY(gc_event_open(&task->wake));
    GC_TRY(gc_door_open(&task->door, &task->job_key, task->id));
    GC_TRY(gc_thread_start(&task->thread, "gc-session", serve, task));
    gc_session_tell(task, (gc_message){.type = GC_MSG_READY});
    return GC_OK;
}

void gc_session_stop(gc_task *task)
{
    pthread_mutex_lock(&task->lock);
    task->stopping = true;
    pthread_mutex_unlock(&task->lock);
    if (task->thread.running)
        gc_event_raise(task->wake);
    gc_thread_join(&task->thread);
}
