/* What the task's other threads ask of the session, about the job as a whole. */
#include "task/membership/session_private.h"

#include "base/fork.h"

#include <stdio.h>

#define ASK_ABSENT_TIMEOUT GC_SECOND

void gc_session_fail(gc_session *session, gc_status status, const char *text)
{
    gc_session_lock(session);
    gc_job_view_fail(&session->job, status, text);
    gc_session_unlock(session, GC_OK);
}

gc_status gc_session_fail_if_short(gc_session *session, gc_status status)
{
    if (gc_is_shortage(status))
        gc_session_fail(session, status, gc_last_error());
    return status;
}

gc_status gc_session_locate(void *self, gc_network_choice choice, gc_network *network)
{
    gc_session *session = self;
    char route[GC_HOST_TEXT_SIZE];
    gc_session_lock(session);
    memcpy(route, session->host, sizeof route);
    int place = session->place;
    gc_session_unlock(session, GC_OK);
    return gc_network_locate(&session->config->network, route, choice, place, network);
}

void gc_session_send(void *self, const gc_message *message)
{
    gc_session *session = self;
    gc_session_lock(session);
    gc_job_view_send(&session->job, *message);
    gc_session_unlock(session, GC_OK);
}

static void fail_for_messenger(void *self, gc_status status, const char *text)
{
    gc_session_fail(self, status, text);
}

static void explain_for_messenger(void *self, gc_status status, const char *text)
{
    gc_session *session = self;
    gc_session_lock(session);
    gc_job_view_explain(&session->job, status, text, gc_now());
    gc_session_unlock(session, GC_OK);
}

gc_messenger_options gc_session_messenger_options(gc_session *session)
{
    const gc_task_config *config = session->config;
    return (gc_messenger_options){.self = config->id,
                                  .timeout = config->timeout,
                                  .job_key = config->job_key,
                                  .tag_seed = config->tag_seed,
                                  .send = gc_session_send,
                                  .fail = fail_for_messenger,
                                  .explain = explain_for_messenger,
                                  .locate = gc_session_locate,
                                  .context = session};
}

gc_status gc_session_await_reply(gc_session *session, gc_rpc *rpc, gc_time timeout)
{
    gc_time deadline = gc_now() + timeout;
    while (!rpc->answered && !session->job.failure.status)
        if (!gc_session_await_change(session, deadline))
            break;
    GC_TRY(gc_job_view_end_call(rpc));
    if (rpc->answered)
        return GC_OK;
    GC_TRY(gc_failure_raise(&session->job.failure));
    return gc_fail(GC_ERR_TIMEOUT, "the driver did not answer within %g s", gc_seconds(timeout));
}

gc_status gc_session_call(gc_session *session, gc_message message, gc_rpc *rpc)
{
    gc_job_view_call(&session->job, message, rpc);
    return gc_session_await_reply(session, rpc, session->config->timeout);
}

void gc_session_ask_absent(gc_session *session, gc_message about, gc_rpc *rpc)
{
    about.type = GC_MSG_ASK_ABSENT;
    about.step = session->config->timeout;
    gc_job_view_call(&session->job, about, rpc);
    if (gc_session_await_reply(session, rpc, ASK_ABSENT_TIMEOUT) != GC_OK)
        snprintf(rpc->body, sizeof rpc->body, "the driver's answer");
}

gc_status gc_session_peer_state(gc_session *session, gc_task_id peer, gc_task_state *state)
{
    gc_rpc rpc;
    gc_message request = {.type = GC_MSG_ASK_STATE, .task = peer};
    gc_session_lock(session);
    GC_TRY(gc_session_unlock(session, gc_session_call(session, request, &rpc)));
    *state = rpc.value;
    return GC_OK;
}

gc_status gc_session_subscribe(gc_session *session, int *fd)
{
    gc_rpc rpc;
    gc_session_lock(session);
    bool is_first = session->event_fd < 0;
    gc_status status = is_first ? gc_event_open(&session->event_fd) : GC_OK;
    /* A later caller only makes a round trip, by which the driver has had the first request. */
    gc_message request = {.type = is_first ? GC_MSG_SUBSCRIBE : GC_MSG_ASK_STATE};
    if (status == GC_OK)
        status = gc_session_call(session, request, &rpc);
    if (status == GC_OK && fd)
        *fd = session->event_fd;
    return gc_session_unlock(session, status);
}

static gc_status await_event(gc_session *session, gc_time deadline, gc_wire_event *event)
{
    gc_job_view *job = &session->job;
    if (session->event_fd < 0)
        return gc_fail(GC_ERR_INVALID, "events need gc_task_subscribe() first");
    while (!gc_job_view_take_event(job, event)) {
        GC_TRY(gc_failure_raise(&job->failure));
        if (!gc_session_await_change(session, deadline))
            return gc_fail(GC_ERR_TIMEOUT, "the task has no event");
    }
    if (job->events_taken == job->event_count && !job->failure.status)
        gc_event_clear(session->event_fd);
    return GC_OK;
}

gc_status gc_session_next_event(gc_session *session, gc_time wait, gc_wire_event *event)
{
    gc_session_lock(session);
    return gc_session_unlock(session, await_event(session, gc_now() + wait, event));
}

gc_status gc_session_goodbye(gc_session *session, bool *heard)
{
    gc_rpc rpc;
    gc_session_lock(session);
    gc_status status = gc_session_call(session, (gc_message){.type = GC_MSG_GOODBYE}, &rpc);
    *heard = rpc.answered;
    return gc_session_unlock(session, status);
}
