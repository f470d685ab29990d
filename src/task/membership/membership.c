#include "task/membership/membership.h"

#include "base/fork.h"
#include "task/membership/session_private.h"

struct gc_membership {
    gc_session *session;
    /* The session's lock guards the rest. */
    gc_interrupter interrupter;
    unsigned aborts;
    bool leaving, awaits_drain;
    gc_group_view view;
};

static void lock(const gc_membership *membership)
{
    gc_session_lock(membership->session);
}

static gc_status unlock(const gc_membership *membership, gc_status status)
{
    return gc_session_unlock(membership->session, status);
}

gc_status gc_membership_create(gc_session *session, gc_membership **out)
{
    gc_membership *membership = calloc(1, sizeof *membership);
    if (!membership)
        return gc_fail_memory();
    membership->session = session;
    membership->interrupter =
        (gc_interrupter){.session = session, .view = &membership->view, .event_fd = -1};
    lock(membership);
    gc_group_view_init(&membership->view, &session->job, &membership->interrupter);
    *out = membership;
    return unlock(membership, GC_OK);
}

void gc_membership_free(gc_membership *membership)
{
    if (!membership)
        return;
    lock(membership);
    gc_session_drop_segments(membership->session, membership->view.id, UINT64_MAX);
    gc_group_view_release(&membership->view);
    unlock(membership, GC_OK);
    gc_fd_close(&membership->interrupter.event_fd);
    free(membership);
}

gc_session *gc_membership_session(const gc_membership *membership)
{
    return membership->session;
}

const gc_task_config *gc_membership_config(const gc_membership *membership)
{
    return membership->session->config;
}

const char *gc_membership_name(const gc_membership *membership)
{
    return membership->view.name;
}

uint32_t gc_membership_group_id(const gc_membership *membership)
{
    return membership->view.id;
}

const gc_members *gc_membership_members(const gc_membership *membership)
{
    return &membership->view.members;
}

gc_epoch_state *gc_membership_epoch_state(gc_membership *membership)
{
    return &membership->view.state;
}

bool gc_membership_is_voting(const gc_membership *membership)
{
    return membership->view.voting;
}

void gc_membership_enter(gc_membership *membership, gc_message request)
{
    lock(membership);
    gc_group_view_enter(&membership->view, request);
    unlock(membership, GC_OK);
}

static gc_status await_entry(gc_session *session, gc_group_view *view)
{
    gc_time timeout = session->config->timeout, deadline = gc_now() + timeout;
    while (view->members.roster.size == 0) {
        if (view->next_epoch.body)
            return gc_group_view_adopt(view);
        GC_TRY(gc_failure_raise(&view->denial));
        GC_TRY(gc_failure_raise(&session->job.failure));
        if (!gc_session_await_change(session, deadline))
            return gc_fail(GC_ERR_TIMEOUT,
                           "task %d waited %g s for group \"%s\" to admit it in gc_group_update()",
                           session->job.self, gc_seconds(timeout), view->name);
    }
    return GC_OK;
}

gc_status gc_membership_await_entry(gc_membership *membership, bool *denied)
{
    lock(membership);
    gc_status status = await_entry(membership->session, &membership->view);
    *denied = status != GC_OK && membership->view.denial.status;
    return unlock(membership, status);
}

/* A revocation does not end this wait; a loss only shortens it. */
static gc_status await_members(gc_membership *membership, gc_sync_point point)
{
    gc_session *session = membership->session;
    const gc_group_view *view = &membership->view;
    const char *call = point == GC_SYNC_UPDATE ? "gc_group_update" : "gc_group_agree";
    unsigned aborts = membership->aborts;
    gc_time timeout = session->config->timeout, deadline = gc_now() + timeout;
    gc_rpc absent = {0};
    while (point == GC_SYNC_UPDATE ? !view->next_epoch.body : !view->has_verdict) {
        GC_TRY(gc_failure_raise(&session->job.failure));
        if (membership->aborts != aborts)
            return gc_fail(GC_ERR_ABORTED, "%s() on group \"%s\" was aborted", call, view->name);
        if (absent.call)
            return gc_fail(GC_ERR_TIMEOUT, "%s() on group \"%s\" waited %g s: %s did not arrive",
                           call, view->name, gc_seconds(timeout), absent.body);
        if (!gc_session_await_change(session, deadline))
            gc_session_ask_absent(
                session, gc_group_view_address(view, (gc_message){.value = point}), &absent);
    }
    return GC_OK;
}

gc_status gc_membership_update(gc_membership *membership, uint64_t step)
{
    lock(membership);
    gc_group_view_update(&membership->view, step);
    return unlock(membership, await_members(membership, GC_SYNC_UPDATE));
}

gc_status gc_membership_adopt(gc_membership *membership)
{
    lock(membership);
    gc_status status = gc_failure_raise(&membership->session->job.failure);
    if (status == GC_OK)
        status = gc_group_view_adopt(&membership->view);
    if (status == GC_OK)
        gc_session_drop_segments(membership->session, membership->view.id,
                                 membership->view.epoch - 1);
    gc_session_tell_subscriber(&membership->interrupter);
    return unlock(membership, status);
}

bool gc_membership_joiners_wait(gc_membership *membership)
{
    lock(membership);
    bool waiting = membership->view.joiners_wait;
    unlock(membership, GC_OK);
    return waiting;
}

static gc_status agree(gc_membership *membership, bool vote, bool *verdict)
{
    gc_group_view *view = &membership->view;
    if (view->state.updating)
        GC_TRY(gc_failure_raise(&view->job->failure));
    GC_TRY(gc_group_view_check_not_updating(view));
    gc_group_view_vote(view, vote);
    GC_TRY(await_members(membership, GC_SYNC_VOTE));
    *verdict = gc_group_view_take_verdict(view);
    return GC_OK;
}

gc_status gc_membership_agree(gc_membership *membership, bool vote, bool *verdict)
{
    lock(membership);
    return unlock(membership, agree(membership, vote, verdict));
}

void gc_membership_begin_split(gc_membership *membership, int colour, int key,
                               gc_membership *subgroup)
{
    lock(membership);
    gc_group_view_split(&membership->view, colour, key, subgroup ? &subgroup->view : NULL);
    unlock(membership, GC_OK);
}

/* One step of a collective's wait, which a revocation ends. */
static void await_change(gc_membership *membership, gc_time wait)
{
    if (!membership->view.state.revoked)
        gc_session_await_change(membership->session, gc_now() + wait + GC_MILLISECOND);
}

bool gc_membership_poll_split(gc_membership *membership, gc_time wait)
{
    lock(membership);
    if (!membership->view.rpc.answered)
        await_change(membership, wait);
    bool answered = membership->view.rpc.answered;
    unlock(membership, GC_OK);
    return answered;
}

/* Even if the epoch has ended here, the driver may have said yes first. */
gc_status gc_membership_end_split(gc_membership *membership, gc_membership *subgroup)
{
    gc_session *session = membership->session;
    gc_rpc *rpc = &membership->view.rpc;
    lock(membership);
    gc_status status = gc_session_await_reply(session, rpc, session->config->timeout);
    if (!rpc->answered)
        gc_job_view_fail(&session->job, GC_ERR_DRIVER, gc_last_error());
    if (status == GC_OK && subgroup)
        status = gc_group_view_adopt(&subgroup->view);
    return unlock(membership, status);
}

void gc_membership_begin_leave(gc_membership *membership, bool await_drain)
{
    lock(membership);
    membership->leaving = membership->view.id != 0;
    membership->awaits_drain = await_drain;
    if (membership->leaving)
        gc_group_view_leave(&membership->view, await_drain);
    unlock(membership, GC_OK);
}

static gc_status await_leave(gc_membership *membership, gc_time timeout)
{
    gc_group_view *view = &membership->view;
    gc_status status = gc_session_await_reply(membership->session, &view->rpc, timeout);
    /* Nothing is lost, and gc_task_leave() reports what the driver would have said, or its loss. */
    if (!view->rpc.answered && !membership->awaits_drain)
        return GC_OK;
    if (status == GC_ERR_TIMEOUT)
        return gc_fail(status, "members of group \"%s\" were still behind this task after %g s",
                       view->name, gc_seconds(timeout));
    return status;
}

gc_status gc_membership_end_leave(gc_membership *membership, gc_time timeout)
{
    lock(membership);
    return unlock(membership, membership->leaving ? await_leave(membership, timeout) : GC_OK);
}

gc_status gc_membership_ask_operator(gc_membership *membership, gc_message_type type,
                                     gc_wire_operator *spec)
{
    gc_rpc rpc;
    gc_message request = {.type = type, .body = spec, .body_size = sizeof *spec};
    GC_TRY(gc_group_view_check_not_updating(&membership->view));
    lock(membership);
    request = gc_group_view_address(&membership->view, request);
    GC_TRY(unlock(membership, gc_session_call(membership->session, request, &rpc)));
    memcpy(spec, rpc.body, sizeof *spec);
    return GC_OK;
}

gc_status gc_membership_status(gc_membership *membership)
{
    const gc_group_view *view = &membership->view;
    if (!view->state.revoked)
        return GC_OK;
    lock(membership);
    return unlock(membership, view->state.revoked ? gc_failure_raise(&view->cause) : GC_OK);
}

gc_status gc_membership_subscribe(gc_membership *membership, int *fd)
{
    gc_interrupter *group = &membership->interrupter;
    lock(membership);
    gc_status status = group->event_fd < 0 ? gc_event_open(&group->event_fd) : GC_OK;
    gc_session_tell_subscriber(group);
    if (status == GC_OK)
        *fd = group->event_fd;
    return unlock(membership, status);
}

gc_status gc_membership_raise(gc_membership *membership)
{
    lock(membership);
    return unlock(membership, gc_group_view_raise(&membership->view));
}

void gc_membership_await_revocation(gc_membership *membership, gc_time wait)
{
    gc_time deadline = gc_now() + wait;
    lock(membership);
    while (!membership->view.state.revoked &&
           gc_session_await_change(membership->session, deadline))
        continue;
    unlock(membership, GC_OK);
}

void gc_membership_fault(gc_membership *membership, gc_status status)
{
    lock(membership);
    gc_group_view_break(&membership->view, GC_MSG_FAULT, status, gc_last_error());
    unlock(membership, GC_OK);
}

void gc_membership_reject(gc_membership *membership, gc_status status)
{
    lock(membership);
    gc_group_view_break(&membership->view, GC_MSG_REJECTED, status, gc_last_error());
    unlock(membership, GC_OK);
}

void gc_membership_abort(gc_membership *membership, const char *text)
{
    lock(membership);
    membership->aborts++;
    gc_group_view_break(&membership->view, GC_MSG_FAULT, GC_ERR_ABORTED, text);
    pthread_cond_broadcast(&membership->session->changed);
    unlock(membership, GC_OK);
}

void gc_membership_report_stall(gc_membership *membership, int peer, gc_time timeout)
{
    lock(membership);
    gc_group_view_report_stall(&membership->view, peer, timeout);
    unlock(membership, GC_OK);
}

void gc_membership_suspect(gc_membership *membership, int rank, bool is_tcp)
{
    gc_group_view *view = &membership->view;
    gc_message message = {
        .type = GC_MSG_SUSPECT, .task = view->members.roster.tasks[rank], .value = !is_tcp};
    lock(membership);
    gc_job_view_send(view->job, gc_group_view_address(view, message));
    unlock(membership, GC_OK);
}

void gc_membership_report_broken(gc_membership *membership)
{
    lock(membership);
    gc_group_view_report_broken(&membership->view, gc_last_error());
    unlock(membership, GC_OK);
}

void gc_membership_on_interrupt(gc_membership *membership, void (*interrupt)(void *context),
                                void *context)
{
    lock(membership);
    membership->interrupter.interrupt = interrupt;
    membership->interrupter.context = context;
    unlock(membership, GC_OK);
}

int gc_membership_take_segment(gc_membership *membership, const gc_grant *grant, gc_time wait)
{
    lock(membership);
    int memory = gc_session_take_segment(membership->session, grant);
    if (memory < 0) {
        await_change(membership, wait);
        memory = gc_session_take_segment(membership->session, grant);
    }
    unlock(membership, GC_OK);
    return memory;
}

void gc_membership_publish(gc_membership *membership, const void *address, size_t size)
{
    gc_group_view *view = &membership->view;
    gc_message message = {.type = GC_MSG_PUBLISH,
                          .value = view->members.network,
                          .body = address,
                          .body_size = (uint32_t)size};
    lock(membership);
    gc_job_view_send(view->job, gc_group_view_address(view, message));
    unlock(membership, GC_OK);
}

const void *gc_membership_resolve(gc_membership *membership, int rank, bool ask)
{
    gc_group_view *view = &membership->view;
    gc_message request = {.type = GC_MSG_RESOLVE, .value = rank};
    lock(membership);
    if (ask)
        gc_job_view_send(view->job, gc_group_view_address(view, request));
    const void *address = rank < view->addresses.count ? view->addresses.items[rank] : NULL;
    unlock(membership, GC_OK);
    return address;
}
