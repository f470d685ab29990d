/* What members settle through the driver: the next epoch, a verdict, an abort. */
#include "task/group.h"

#include "base/fork.h"
#include "base/sized.h"

gc_status gc_group_adopt_news(gc_group *group)
{
    gc_members next;
    gc_status status = gc_members_advance(&group->members, &group->news, group->task->id, &next);
    if (status != GC_OK) {
        /* The other members have the epoch, and would wait in it for this one. */
        gc_session_fail_locked(group->task, status, gc_last_error());
        return status;
    }
    gc_members_release(&group->members);
    group->members = next;
    free((void *)group->news.body);
    group->news.body = NULL;
    group->entered = true;
    group->updating = group->voting = false;
    /* An epoch in which this task ran no collective has left its segment at the door. */
    int stale = next.change.epoch
                    ? gc_session_take_delivery(group->task, group->id, next.change.epoch - 1)
                    : -1;
    gc_fd_close(&stale);
    gc_sequence_init(group);
    gc_operators_follow_epoch(group);
    return GC_OK;
}

static bool is_gathered(const gc_group *group, gc_sync_point what)
{
    return what == GC_SYNC_UPDATE ? group->news.body != NULL : group->standing.has_verdict;
}

/* With the task's lock held. A revocation does not end this wait; a loss only shortens it. */
static gc_status await_members(gc_group *group, gc_sync_point what)
{
    gc_task *task = group->task;
    const char *call = what == GC_SYNC_UPDATE ? "gc_group_update" : "gc_group_agree";
    unsigned aborts = group->aborts;
    gc_time deadline = gc_now() + task->timeout;
    gc_question absent = {0};
    while (!is_gathered(group, what)) {
        GC_TRY(gc_failure_raise(&task->failure));
        if (group->aborts != aborts)
            return gc_fail(GC_ERR_ABORTED, "%s() on group \"%s\" was aborted", call, group->name);
        if (absent.call)
            return gc_fail(GC_ERR_TIMEOUT, "%s() on group \"%s\" waited %g s: %s did not arrive",
                           call, group->name, gc_seconds(task->timeout), absent.body);
        if (!gc_cond_wait_until(&task->changed, &task->lock, deadline))
            gc_session_ask_absent(task, gc_standing_address(group, (gc_message){.value = what}),
                                  &absent);
    }
    return GC_OK;
}

gc_status gc_group_update(gc_group *group, gc_group_change *change)
{
    GC_TRY(gc_group_check(group));
    GC_TRY(gc_sized_check(change, "gc_group_change"));
    gc_task *task = group->task;
    gc_queue_drain(&group->queue);

    pthread_mutex_lock(&task->lock);
    if (!group->updating)
        gc_standing_send_history(group, gc_standing_stop(group, GC_MSG_UPDATE), NULL);
    group->updating = true;
    gc_status status = await_members(group, GC_SYNC_UPDATE);
    pthread_mutex_unlock(&task->lock);
    GC_TRY(status);

    /* Only now is every member done with the old epoch's transports. */
    gc_channel_close(group);
    pthread_mutex_lock(&task->lock);
    status = gc_failure_raise(&task->failure);
    if (status == GC_OK)
        status = gc_group_adopt_news(group);
    pthread_mutex_unlock(&task->lock);
    return status == GC_OK && change ? gc_group_last_change(group, change) : status;
}

gc_status gc_group_last_change(const gc_group *group, gc_group_change *change)
{
    GC_TRY(gc_group_check(group));
    if (!change)
        return gc_fail(GC_ERR_INVALID, "gc_group_last_change needs a place for the change");
    GC_TRY(gc_sized_check(change, "gc_group_change"));
    gc_sized_write(change, &group->members.change, sizeof *change);
    return GC_OK;
}

void gc_group_set_step(gc_group *group, uint64_t step)
{
    if (group)
        group->step = step;
}

gc_status gc_group_poll(gc_group *group, bool *waiting)
{
    GC_TRY(gc_group_check(group));
    if (!waiting)
        return gc_queue_refuse(group, gc_fail(GC_ERR_INVALID, "there is no place for the answer"));
    pthread_mutex_lock(&group->task->lock);
    uint8_t heard = group->standing.joiners_wait;
    pthread_mutex_unlock(&group->task->lock);
    gc_collective any = {.kind = GC_ALLREDUCE,
                         .send = &heard,
                         .recv = &heard,
                         .count = 1,
                         .type = GC_UINT8,
                         .op = GC_OR};
    GC_TRY(gc_run_as(group, &any, GC_KIND_POLL));
    *waiting = heard;
    return GC_OK;
}

/* With the task's lock held. */
static gc_status await_verdict(gc_group *group, bool vote)
{
    if (group->updating) {
        GC_TRY(gc_failure_raise(&group->task->failure));
        return gc_group_fail_updating(group);
    }
    if (!group->voting) {
        gc_sequence_mark(group, GC_KIND_AGREE);
        group->standing.has_verdict = false;
        gc_standing_send_history(group, (gc_message){.type = GC_MSG_VOTE, .value = vote}, NULL);
    }
    gc_status status = await_members(group, GC_SYNC_VOTE);
    group->voting = status != GC_OK;
    return status;
}

gc_status gc_group_agree(gc_group *group, bool vote, bool *verdict)
{
    GC_TRY(gc_group_check(group));
    if (!verdict)
        return gc_queue_refuse(group, gc_fail(GC_ERR_INVALID, "there is no place for the verdict"));
    gc_task *task = group->task;
    gc_queue_drain(&group->queue);

    pthread_mutex_lock(&task->lock);
    gc_status status = await_verdict(group, vote);
    if (status == GC_OK)
        *verdict = group->standing.verdict;
    pthread_mutex_unlock(&task->lock);
    return status;
}

gc_status gc_group_abort(gc_group *group, const char *reason)
{
    GC_TRY(gc_group_check(group));
    char text[GC_ERROR_TEXT_SIZE] = "gc_group_abort() was called";
    if (reason)
        gc_text_append(text, sizeof text, ": %s", reason);
    pthread_mutex_lock(&group->task->lock);
    group->aborts++;
    gc_standing_break(group, GC_MSG_FAULT, GC_ERR_ABORTED, text);
    pthread_cond_broadcast(&group->task->changed);
    pthread_mutex_unlock(&group->task->lock);
    return GC_OK;
}
