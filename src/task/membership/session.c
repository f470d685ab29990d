/* The state machine's inputs and outputs: the connection, the door, the clock and the thread. */
#include "task/membership/session_private.h"

#include "base/fork.h"
#include "base/log.h"
#include "driver/embedded.h"

#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

/* The program may exit as soon as it has an error, and take the driver with it. */
static void let_driver_relay(gc_session *session)
{
    if (session->hosted_driver)
        gc_driver_catch_up(session->hosted_driver);
}

static void wake_thread(gc_session *session)
{
    if (session->wake >= 0)
        gc_event_raise(session->wake);
}

static bool on_send(void *self, const gc_message *message)
{
    gc_session *session = self;
    if (gc_connection_queue(&session->connection, message) != GC_OK)
        return false;
    if (gc_connection_flush(&session->connection))
        wake_thread(session);
    if (message->type == GC_MSG_ERROR)
        let_driver_relay(session);
    return true;
}

static void on_failure(void *self, const gc_failure *failure, bool tell_driver)
{
    gc_session *session = self;
    if (tell_driver)
        gc_connection_send_last(&session->connection, (gc_message){.type = GC_MSG_ERROR},
                                failure->text);
    shutdown(session->connection.fd, SHUT_RDWR);
    let_driver_relay(session);
    pthread_cond_broadcast(&session->changed);
    wake_thread(session);
    if (session->event_fd >= 0)
        gc_event_raise(session->event_fd);
}

void gc_session_tell_subscriber(const gc_interrupter *group)
{
    if (group->event_fd < 0)
        return;
    if (group->view->state.revoked || group->view->joiners_wait)
        gc_event_raise(group->event_fd);
    else
        gc_event_clear(group->event_fd);
}

static void on_interrupt(void *self)
{
    const gc_interrupter *group = self;
    gc_session_tell_subscriber(group);
    if (group->interrupt)
        group->interrupt(group->context);
    pthread_cond_broadcast(&group->session->changed);
}

gc_status gc_session_create(const gc_task_config *config, gc_connection *connection,
                            gc_driver *hosted_driver, gc_session **out)
{
    gc_session *session = malloc(sizeof *session);
    if (!session)
        return gc_fail_memory();
    *session = (gc_session){.config = config,
                            .hosted_driver = hosted_driver,
                            .wake = -1,
                            .door.poller = -1,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER,
                            .connection = *connection,
                            .event_fd = -1};
    *connection = (gc_connection){.fd = -1};
    memcpy(session->host, config->host, sizeof session->host);
    gc_job_view_init(&session->job, config->id,
                     &(gc_view_outputs){on_send, on_failure, on_interrupt, session});
    *out = session;
    return GC_OK;
}

int gc_session_take_segment(gc_session *session, const gc_grant *grant)
{
    for (int i = 0; i < session->segments.count; i++) {
        gc_early_segment segment = session->segments.items[i];
        if (memcmp(&segment.grant, grant, sizeof *grant) == 0) {
            gc_array_drop(&session->segments, i);
            return segment.memory;
        }
    }
    return -1;
}

void gc_session_drop_segments(gc_session *session, uint32_t group, uint64_t last_epoch)
{
    for (int i = session->segments.count - 1; i >= 0; i--) {
        gc_early_segment *segment = &session->segments.items[i];
        if (segment->grant.group == group && segment->grant.epoch <= last_epoch) {
            gc_fd_close(&segment->memory);
            gc_array_drop(&session->segments, i);
        }
    }
}

static gc_status keep_segment(gc_session *session, gc_early_segment segment)
{
    gc_session_lock(session);
    if (!gc_array_push(&session->segments, segment)) {
        gc_fd_close(&segment.memory);
        return gc_session_unlock(session, gc_fail_memory());
    }
    pthread_cond_broadcast(&session->changed);
    return gc_session_unlock(session, GC_OK);
}

static gc_status serve_door(gc_session *session)
{
    for (;;) {
        gc_grant grant;
        int memory;
        GC_TRY(gc_door_take(&session->door, &grant, &memory));
        if (memory < 0)
            return GC_OK;
        GC_TRY(grant.group == GC_NO_GROUP
                   ? gc_messenger_accept(session->messenger, &grant, memory)
                   : keep_segment(session, (gc_early_segment){grant, memory}));
    }
}

static bool ends_peer(const gc_message *message)
{
    return message->type == GC_MSG_GONE || message->type == GC_MSG_CUT_OFF;
}

static bool is_for_messenger(const gc_message *message)
{
    return message->type == GC_MSG_WANTED || ends_peer(message) ||
           (message->type == GC_MSG_ADDRESS && message->group == GC_NO_GROUP);
}

static void check_path(gc_session *session, const gc_message *request)
{
    gc_network network;
    bool is_located = gc_session_locate(session, request->value, &network) == GC_OK;
    gc_checker_receive(&session->checker, request, is_located ? network.host : "", gc_session_send,
                       session);
}

static gc_status take_part_in_trial(gc_session *session, const gc_message *order)
{
    gc_tester_options options = {session->config->id,       session->config->timeout,
                                 &session->config->network, gc_session_send,
                                 gc_session_locate,         session};
    return gc_tester_receive(&session->tester, &options, order);
}

static gc_status change_network(gc_session *session, const gc_message *message)
{
    const gc_network_settings *settings = &session->config->network;
    const char *refusal = message->body;
    if (settings->preferred[0] && refusal[0])
        gc_log(GC_LOG_WARNING, "the job uses TCP, and not the provider %s: %s", settings->preferred,
               refusal);
    else if (!settings->preferred[0] && strcmp(settings->provider, GC_TCP_PROVIDER) == 0)
        gc_log(GC_LOG_INFO, "the job uses TCP: %s", settings->reason);
    gc_session_lock(session);
    session->place = (int)(message->step & INT32_MAX);
    gc_session_unlock(session, GC_OK);
    return gc_messenger_receive(session->messenger, message);
}

static gc_status handle(gc_session *session, const gc_message *message)
{
    /* An evicted task may yet hear what the others are told, which must not hide why it failed. */
    if (session->dismissed)
        return GC_OK;
    session->dismissed = message->type == GC_MSG_FATAL;
    if (message->type == GC_MSG_CHECK) {
        check_path(session, message);
        return GC_OK;
    }
    if (message->type == GC_MSG_TRIAL)
        return take_part_in_trial(session, message);
    if (message->type == GC_MSG_NETWORK)
        return change_network(session, message);
    if (ends_peer(message))
        GC_TRY(serve_door(session)); /* Its last messages may be waiting there. */
    if (is_for_messenger(message))
        return gc_messenger_receive(session->messenger, message);

    gc_session_lock(session);
    if (message->type == GC_MSG_EXTERNAL_HOST)
        snprintf(session->host, sizeof session->host, "%s", (const char *)message->body);
    if (message->type == GC_MSG_EVENTS)
        gc_event_raise(session->event_fd);
    gc_status status =
        gc_session_unlock(session, gc_job_view_receive(&session->job, message, gc_now()));
    pthread_cond_broadcast(&session->changed);
    return status;
}

static gc_status read_messages(gc_session *session)
{
    for (;;) {
        gc_message message;
        gc_status status = gc_connection_read(&session->connection, &message);
        if (status == GC_ERR_NOMEM)
            return status;
        if (status != GC_OK) {
            gc_set_error(GC_ERR_DRIVER, "the driver is lost: %s", gc_last_error());
            gc_session_lock(session);
            gc_job_view_explain(&session->job, GC_ERR_DRIVER, gc_last_error(), gc_now());
            return gc_session_unlock(session, GC_ERR_DRIVER);
        }
        if (message.type == 0)
            return GC_OK;
        GC_TRY(handle(session, &message));
    }
}

/* Returns when the timers are next due, or 0 once the session is over. */
static gc_time run_timers(gc_session *session, gc_time *next_heartbeat, bool *unsent)
{
    /* Heartbeats go by the system's clock: the driver's runs on while this task is stopped. */
    gc_time now = gc_now(), monotonic = gc_monotonic();
    gc_session_lock(session);
    if (monotonic >= *next_heartbeat) {
        gc_job_view_send(&session->job, (gc_message){.type = GC_MSG_HEARTBEAT});
        *next_heartbeat = monotonic + session->config->heartbeat_period;
    }
    gc_time due = gc_job_view_tick(&session->job, now);
    gc_time heartbeat_due = now + (*next_heartbeat - monotonic);
    *unsent = gc_connection_flush(&session->connection);
    bool is_over = session->stopping || session->job.failure.status;
    gc_session_unlock(session, GC_OK);
    return is_over ? 0 : due < heartbeat_due ? due : heartbeat_due;
}

/*
 * As gc_milliseconds(), but a host's tasks all tick at the same moments. One interrupt then wakes
 * them together, at a fraction of the cost of waking a sleeping core for each.
 */
static struct timespec until_tick(gc_time due)
{
    gc_time left = due - gc_now(), tick = GC_CLOCK_TICK - gc_monotonic() % GC_CLOCK_TICK;
    return gc_timespec(gc_earlier(gc_milliseconds(left) * GC_MILLISECOND, tick));
}

static void *serve(void *self)
{
    gc_session *session = self;
    gc_time next_heartbeat = gc_monotonic() + session->config->heartbeat_period, due;
    bool unsent;
    gc_status status = read_messages(session);
    while (status == GC_OK && (due = run_timers(session, &next_heartbeat, &unsent))) {
        struct pollfd watched[] = {{session->connection.fd, POLLIN | (unsent ? POLLOUT : 0), 0},
                                   {session->door.poller, POLLIN, 0},
                                   {session->wake, POLLIN, 0}};
        struct timespec limit = until_tick(due);
        ppoll(watched, 3, &limit, NULL);
        if (watched[2].revents)
            gc_event_clear(session->wake);
        status = read_messages(session);
        if (status == GC_OK && watched[1].revents)
            status = serve_door(session);
    }

    gc_session_lock(session);
    if (status != GC_OK)
        gc_job_view_fail(&session->job, status, gc_last_error());
    gc_failure failure = session->job.failure;
    gc_session_unlock(session, GC_OK);
    if (failure.status)
        gc_messenger_fail(session->messenger, &failure);
    return NULL;
}

static gc_status await_start(gc_session *session)
{
    const gc_job_view *job = &session->job;
    gc_time timeout = session->config->timeout, deadline = gc_now() + timeout;
    gc_rpc absent = {0};
    while (!job->started) {
        GC_TRY(gc_failure_raise(&job->failure));
        if (absent.call)
            return gc_fail(GC_ERR_TIMEOUT,
                           "task %d waited %g s for the job to start: %s did not arrive", job->self,
                           gc_seconds(timeout), absent.body);
        if (!gc_session_await_change(session, deadline))
            gc_session_ask_absent(session, (gc_message){.value = GC_SYNC_START}, &absent);
    }
    return GC_OK;
}

gc_status gc_session_start(gc_session *session, gc_messenger *messenger)
{
    session->messenger = messenger;
    GC_TRY(gc_event_open(&session->wake));
    GC_TRY(gc_door_open(&session->door, &session->config->job_key, session->config->id));
    GC_TRY(gc_thread_start(&session->thread, "gc-session", serve, session));
    gc_session_lock(session);
    gc_job_view_send(&session->job, (gc_message){.type = GC_MSG_READY});
    return gc_session_unlock(session, await_start(session));
}

void gc_session_stop(gc_session *session)
{
    if (!session)
        return;
    gc_session_lock(session);
    session->stopping = true;
    session->hosted_driver = NULL;
    gc_job_view_revoke_all(&session->job, GC_ERR_ABORTED, "the task has left");
    gc_session_unlock(session, GC_OK);
    wake_thread(session);
    gc_thread_join(&session->thread);
    gc_checker_free(session->checker);
    gc_tester_free(session->tester);
    session->checker = NULL;
    session->tester = NULL;
}

void gc_session_free(gc_session *session)
{
    if (!session)
        return;
    for (int i = 0; i < session->segments.count; i++)
        gc_fd_close(&session->segments.items[i].memory);
    free(session->segments.items);
    gc_connection_close(&session->connection);
    gc_door_close(&session->door);
    gc_fd_close(&session->wake);
    gc_fd_close(&session->event_fd);
    free(session);
}
