/*
 * How an epoch ends. A loss, or a collective that breaks off, revokes it at once. A member that
 * stops between collectives only sets a limit: the others complete what it took part in, and the
 * revocation follows when all have.
 */
#include "driver/state.h"

#include "base/log.h"

#include <stdio.h>

/* This is a member's last chance to hear of a mismatch. */
static void answer_leaver(gc_job_member *member)
{
    gc_job_group *group = member->group;
    gc_job *job = group->job;
    if (!member->leave_call)
        return;
    if (group->mismatch.status && !member->saw_mismatch) {
        gc_job_refuse(job, member->task, member->leave_call, gc_failure_raise(&group->mismatch));
        gc_job_task_of(job, member->task)->left_in_mismatch = true;
        if (!job->mismatch.status)
            job->mismatch = group->mismatch;
    } else {
        gc_job_send(job, member->task,
                    (gc_message){.type = GC_MSG_REPLY, .call = member->leave_call});
    }
    member->leave_call = 0;
    gc_member_detach(member);
}

static void revoke_for_cause(gc_job_group *group)
{
    group->revoked = true;
    gc_message revoke = {.type = GC_MSG_REVOKE, .value = group->cause.status};
    gc_epoch_broadcast(group, gc_message_with_text(revoke, group->cause.text));
    for (int rank = 0; rank < group->members.count; rank++) {
        gc_subgroups_refuse(group->members.items[rank]);
        answer_leaver(group->members.items[rank]);
    }
}

void gc_closing_revoke(gc_job_group *group, gc_status status, const char *text)
{
    if (group->revoked)
        return;
    gc_failure_set(&group->cause, status, text);
    gc_log(GC_LOG_WARNING, "group \"%s\" is revoked: %s", group->spec.name, text);
    revoke_for_cause(group);
}

static const char *blame(const gc_job_member *member, const char *what, const char *detail)
{
    gc_set_error(GC_ERR_MEMBERSHIP, "rank %d (task %d) of group \"%s\" %s%s", member->rank,
                 member->task, member->group->spec.name, what, detail);
    return gc_last_error();
}

void gc_closing_blame(const gc_job_member *member, const char *what)
{
    if (member->rank >= 0 && !member->marks[GC_MARK_GONE])
        gc_closing_revoke(member->group, GC_ERR_MEMBERSHIP, blame(member, what, ""));
}

/* Only the lowest limit matters, so a whole group that leaves together is told once. */
static void stop_at(gc_job_member *member, uint64_t completed, gc_status status, const char *what,
                    const char *detail)
{
    gc_job_group *group = member->group;
    gc_epoch_mark(member, GC_MARK_DRAINED);
    if (group->revoked || completed >= group->limit)
        return;
    group->limit = completed;
    gc_failure_set(&group->cause, status, blame(member, what, detail));
    if (completed == 0)
        revoke_for_cause(group);
    else
        gc_epoch_broadcast(group, (gc_message){.type = GC_MSG_LIMIT, .sequence = completed});
}

static void give_verdict(gc_job_group *group)
{
    bool verdict = true;
    for (int rank = 0; rank < group->members.count; rank++) {
        const gc_job_member *member = group->members.items[rank];
        verdict &=
            member->marks[GC_MARK_GONE] || (member->vote && !member->marks[GC_MARK_UPDATING]);
    }
    /* A member met the mismatch and voted no, so every member now knows of a failure. */
    if (!verdict && group->mismatch_seen)
        group->mismatch.status = GC_OK;
    gc_epoch_broadcast(group, (gc_message){.type = GC_MSG_VERDICT, .value = verdict});
    gc_epoch_unmark(group, GC_MARK_VOTED, GC_MARK_UPDATING);
    group->voters = 0;
}

static void finish(gc_job_group *group)
{
    while (group->joiners.count) {
        gc_job_member *member = group->joiners.items[--group->joiners.count];
        gc_job_task_of(group->job, member->task)->found_finished = true;
        gc_job_refuse(group->job, member->task, member->entry_call,
                      gc_fail(GC_ERR_MEMBERSHIP, "group \"%s\" has finished: no member is left",
                              group->spec.name));
        gc_member_free(member);
    }
    if (!group->declared)
        gc_groups_remove(group);
}

static gc_status begin_next_epoch(gc_job_group *group)
{
    GC_TRY(gc_epoch_begin_next(group));
    if (group->mismatch_seen)
        group->mismatch.status = GC_OK;
    group->mismatch_seen = false;
    if (group->mismatch.status) {
        gc_set_error(GC_ERR_MISMATCH, "before gc_group_update(), %s", group->mismatch.text);
        gc_closing_revoke(group, GC_ERR_MISMATCH, gc_last_error());
    }
    return GC_OK;
}

/* Acts on whatever has now been gathered from every member. */
static gc_status settle(gc_job_group *group)
{
    if (!group->revoked && group->limit != GC_NO_LIMIT && group->missing[GC_MARK_DRAINED] == 0)
        revoke_for_cause(group);
    if (group->voters && group->missing[GC_MARK_VOTED] == 0)
        give_verdict(group);
    if (group->missing[GC_MARK_GONE] == 0)
        finish(group);
    else if (group->missing[GC_MARK_UPDATING] == 0)
        return begin_next_epoch(group);
    return GC_OK;
}

static void mark_gone(gc_job_member *member)
{
    for (int mark = 0; mark < GC_MARK_COUNT; mark++)
        gc_epoch_mark(member, mark);
    member->split_call = 0;
}

static gc_status leave(gc_job_member *member, uint64_t completed, uint64_t call, int flags)
{
    char detail[64];
    snprintf(detail, sizeof detail, " after %llu collective%s", (unsigned long long)completed,
             completed == 1 ? "" : "s");
    mark_gone(member);
    /* A probe that has timed out may have been waiting only for this member. */
    member->group->job->diagnosing |= member->group->diagnosis.probing_for_break;
    stop_at(member, completed, GC_ERR_MEMBERSHIP, "left", detail);
    member->leave_call = call;
    member->saw_mismatch = flags & GC_STOP_SAW_MISMATCH;
    if (!call)
        gc_member_detach(member);
    else if (member->group->revoked || !(flags & GC_STOP_AWAITS_DRAIN))
        answer_leaver(member);
    return settle(member->group);
}

static void withdraw_joiner(gc_job_member *member)
{
    gc_job_group *group = member->group;
    int kept = 0;
    for (int i = 0; i < group->joiners.count; i++)
        if (group->joiners.items[i] != member)
            group->joiners.items[kept++] = group->joiners.items[i];
    group->joiners.count = kept;
    gc_member_free(member);
    if (kept == 0)
        gc_epoch_broadcast(group, (gc_message){.type = GC_MSG_JOINERS, .value = false});
}

gc_status gc_closing_depart(gc_job_member *member, gc_task_state state)
{
    if (member->rank < 0) {
        withdraw_joiner(member);
        return GC_OK;
    }
    if (state == GC_TASK_LEFT && !member->marks[GC_MARK_GONE])
        return leave(member, 0, 0, 0);

    /* A leaver that was waiting for the others is lost too: what it sent may not have arrived. */
    mark_gone(member);
    member->leave_call = 0;
    gc_member_detach(member);
    const char *what = state == GC_TASK_DEAD      ? "died"
                       : state == GC_TASK_EVICTED ? "was evicted: it is frozen or cut off"
                                                  : "left";
    gc_closing_revoke(member->group, GC_ERR_MEMBERSHIP, blame(member, what, ""));
    return settle(member->group);
}

gc_status gc_closing_receive(gc_job_member *member, const gc_message *message)
{
    gc_job_group *group = member->group;
    bool failure = message->type == GC_MSG_REJECTED || message->type == GC_MSG_FAULT;
    if ((failure && message->value <= GC_OK) || message->sequence == GC_NO_LIMIT)
        return gc_fail(GC_ERR_FORMAT, "task %d sent a malformed message", member->task);

    switch (message->type) {
    case GC_MSG_LEAVE:
        return leave(member, message->sequence, message->call, message->value);
    case GC_MSG_UPDATE:
        member->step = message->step;
        member->completed = message->sequence;
        group->mismatch_seen |= group->mismatch.status && message->value & GC_STOP_SAW_MISMATCH;
        gc_epoch_mark(member, GC_MARK_UPDATING);
        gc_epoch_mark(member, GC_MARK_VOTED);
        stop_at(member, message->sequence, GC_ERR_MEMBERSHIP, "is in gc_group_update()", "");
        break;
    case GC_MSG_REJECTED:
        stop_at(member, message->sequence, message->value, "failed: ", message->body);
        break;
    case GC_MSG_FAULT:
        gc_closing_revoke(group, message->value, blame(member, "failed: ", message->body));
        break;
    case GC_MSG_DRAINED:
        gc_epoch_mark(member, GC_MARK_DRAINED);
        break;
    case GC_MSG_VOTE:
        member->vote = message->value;
        group->voters++;
        gc_epoch_mark(member, GC_MARK_VOTED);
        break;
    default:
        return gc_fail(GC_ERR_FORMAT, "task %d sent a message of no use to a group", member->task);
    }
    return settle(group);
}

void gc_closing_name_absent(const gc_job_group *group, gc_mark mark, gc_name_list *names)
{
    for (int rank = 0; rank < group->members.count; rank++)
        if (!group->members.items[rank]->marks[mark])
            gc_name_list_add(names, rank, group->members.items[rank]->task, "");
}
