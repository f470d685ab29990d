#include "task/membership/view_private.h"

#define LONGEST_LIMIT_POLL (50 * GC_MILLISECOND)

void gc_group_view_init(gc_group_view *group, gc_job_view *job, void *context)
{
    *group = (gc_group_view){.job = job, .context = context};
    LIST_INSERT_HEAD(&job->groups, group, link);
}

static void forget_addresses(gc_group_view *group)
{
    while (group->addresses.count)
        free(group->addresses.items[--group->addresses.count]);
}

void gc_group_view_release(gc_group_view *group)
{
    LIST_REMOVE(group, link);
    forget_addresses(group);
    free(group->addresses.items);
    free((void *)group->next_epoch.body);
    gc_members_release(&group->members);
}

gc_message gc_group_view_address(const gc_group_view *group, gc_message message)
{
    message.group = group->id;
    message.epoch = group->epoch;
    return message;
}

static void send(gc_group_view *group, gc_message message)
{
    gc_job_view_send(group->job, gc_group_view_address(group, message));
}

/* The history is a ring, and the next call may be overwriting its oldest entry. */
static uint64_t oldest_intact(uint64_t started)
{
    return started < GC_HISTORY ? 0 : started - (GC_HISTORY - 1);
}

/* Sends `message` with the signatures that the driver has not had; as an `rpc`, unless NULL. */
static void send_with_history(gc_group_view *group, gc_message message, gc_rpc *rpc)
{
    const gc_epoch_state *state = &group->state;
    message.sequence = state->completed;
    uint64_t end = state->started, first = oldest_intact(end);
    first = first > group->reported ? first : group->reported;
    uint64_t copies[GC_HISTORY][GC_SIGNATURE_WORDS];
    for (uint64_t place = first; place < end; place++)
        for (int word = 0; word < GC_SIGNATURE_WORDS; word++)
            copies[place - first][word] = state->history[place % GC_HISTORY][word];

    uint64_t intact = oldest_intact(state->started);
    intact = intact < first ? first : intact > end ? end : intact;
    /* The driver may pass over a call that is under way, so that one goes again next time. */
    group->reported = message.sequence;
    message.body = copies + (intact - first);
    message.body_size = (uint32_t)((end - intact) * sizeof(gc_signature));
    if (rpc)
        gc_job_view_call(group->job, gc_group_view_address(group, message), rpc);
    else
        send(group, message);
}

static void report(gc_group_view *group, uint64_t probe)
{
    gc_message message = {.type = GC_MSG_REPORT, .call = probe, .step = group->state.started};
    send_with_history(group, message, NULL);
}

void gc_group_view_report_stall(gc_group_view *group, int peer, gc_time timeout)
{
    report(group, 0);
    send(group, (gc_message){.type = GC_MSG_STALLED,
                             .sequence = group->state.completed,
                             .task = peer,
                             .step = timeout});
}

void gc_group_view_report_broken(gc_group_view *group, const char *text)
{
    gc_message message = {.type = GC_MSG_BROKEN, .sequence = group->state.completed};
    if (!group->state.revoked)
        send(group, gc_message_with_text(message, text));
}

void gc_group_view_revoke(gc_group_view *group, gc_status status, const char *text)
{
    if (group->state.revoked && !group->job->failure.status)
        return;
    gc_failure_set(&group->cause, status, text);
    group->state.revoked = status;
    group->job->outputs.interrupt(group->context);
}

void gc_group_view_break(gc_group_view *group, gc_message_type type, gc_status status,
                         const char *text)
{
    if (group->state.revoked)
        return;
    gc_group_view_revoke(group, status, text);
    text = group->cause.text;
    /* Tasks outside the group may suffer from these too, so the driver tells them all. */
    if (gc_is_shortage(status) || status == GC_ERR_TRANSPORT)
        gc_job_view_send(group->job,
                         gc_message_with_text((gc_message){.type = GC_MSG_ERROR}, text));
    gc_message message = {.type = type, .value = status, .sequence = group->state.completed};
    send(group, gc_message_with_text(message, text));
}

gc_status gc_group_view_check_not_updating(const gc_group_view *group)
{
    if (!group->state.updating)
        return GC_OK;
    return gc_fail(GC_ERR_MEMBERSHIP, "group \"%s\" has an update to finish", group->name);
}

gc_status gc_group_view_raise(gc_group_view *group)
{
    if (!group->state.revoked)
        return gc_group_view_check_not_updating(group);
    group->saw_mismatch |= group->cause.status == GC_ERR_MISMATCH;
    return gc_failure_raise(&group->cause);
}

void gc_group_view_enter(gc_group_view *group, gc_message request)
{
    memcpy(group->name, ((const gc_wire_group *)request.body)->name, sizeof group->name);
    request.call = group->entry_call = ++group->job->last_call;
    gc_job_view_send(group->job, request);
}

static int stop_flags(const gc_group_view *group)
{
    return group->saw_mismatch ? GC_STOP_SAW_MISMATCH : 0;
}

void gc_group_view_update(gc_group_view *group, uint64_t step)
{
    if (group->state.updating)
        return;
    group->state.updating = true;
    send_with_history(
        group, (gc_message){.type = GC_MSG_UPDATE, .step = step, .value = stop_flags(group)}, NULL);
}

gc_status gc_group_view_adopt(gc_group_view *group)
{
    gc_members next;
    gc_status status =
        gc_members_advance(&group->members, &group->next_epoch, group->job->self, &next);
    if (status != GC_OK) {
        /* The other members have the epoch, and would wait in it for this one. */
        gc_job_view_fail(group->job, status, gc_last_error());
        return status;
    }
    gc_members_release(&group->members);
    group->members = next;
    free((void *)group->next_epoch.body);
    group->next_epoch.body = NULL;
    group->state.updating = group->voting = false;
    return GC_OK;
}

void gc_group_view_vote(gc_group_view *group, bool vote)
{
    if (group->voting)
        return;
    group->voting = true;
    group->has_verdict = false;
    send_with_history(group, (gc_message){.type = GC_MSG_VOTE, .value = vote}, NULL);
}

bool gc_group_view_take_verdict(gc_group_view *group)
{
    group->voting = false;
    return group->verdict;
}

void gc_group_view_split(gc_group_view *group, int colour, int key, gc_group_view *subgroup)
{
    gc_message split = {
        .type = GC_MSG_SPLIT, .sequence = group->state.completed, .task = key, .value = colour};
    split = gc_group_view_address(group, split);
    send_with_history(group, split, &group->rpc);
    if (subgroup) {
        gc_split_name(subgroup->name, &split);
        subgroup->entry_call = group->rpc.call;
    }
}

void gc_group_view_leave(gc_group_view *group, bool await_drain)
{
    int flags = stop_flags(group) | (await_drain ? GC_STOP_AWAITS_DRAIN : 0);
    send_with_history(group, (gc_message){.type = GC_MSG_LEAVE, .value = flags}, &group->rpc);
}

/* Polling from here, and only while a limit is pending, costs the collectives nothing. */
gc_time gc_group_view_tick(gc_group_view *group, gc_time now)
{
    if (!group->limit_since || group->state.revoked)
        return GC_FOREVER;
    if (group->state.completed >= group->state.limit) {
        group->limit_since = 0;
        send_with_history(group, (gc_message){.type = GC_MSG_DRAINED}, NULL);
        return GC_FOREVER;
    }
    gc_time pause = (now - group->limit_since) / 8;
    return now + (pause < LONGEST_LIMIT_POLL ? pause + 1 : LONGEST_LIMIT_POLL);
}

static void *copy_body(const gc_message *message)
{
    void *copy = malloc(message->body_size + 1);
    return copy ? memcpy(copy, message->body, message->body_size) : NULL;
}

/* No collective runs now: the group is new, or the program has asked for this epoch. */
static gc_status receive_epoch(gc_group_view *group, const gc_message *message)
{
    gc_epoch_state *state = &group->state;
    if (group->next_epoch.body || (group->id && !state->updating))
        return gc_fail(GC_ERR_DRIVER, "the driver sent an epoch unasked");
    group->next_epoch = *message;
    group->next_epoch.body = copy_body(message);
    if (!group->next_epoch.body)
        return gc_fail_memory();
    /* Only once: threads that send messages read it without a lock. */
    if (!group->id)
        group->id = message->group;

    group->epoch = message->epoch;
    state->revoked = group->job->failure.status;
    state->limit = UINT64_MAX;
    state->started = state->completed = group->reported = 0;
    group->limit_since = 0;
    group->saw_mismatch = group->joiners_wait = group->has_verdict = false;
    forget_addresses(group);
    return GC_OK;
}

static gc_status receive_address(gc_group_view *group, const gc_message *message)
{
    int rank = message->value;
    if (rank < 0 || rank >= GC_MAX_GROUP_SIZE)
        return gc_fail(GC_ERR_DRIVER, "the driver sent the address of rank %d", rank);
    while (group->addresses.count <= rank)
        if (!gc_array_push(&group->addresses, NULL))
            return gc_fail_memory();
    if (!group->addresses.items[rank])
        group->addresses.items[rank] = copy_body(message);
    group->job->outputs.interrupt(group->context);
    return group->addresses.items[rank] ? GC_OK : gc_fail_memory();
}

static void receive_revocation(gc_group_view *group, gc_status status, const char *text,
                               gc_time now)
{
    /* These say only that a member is missing. */
    if (status == GC_ERR_MEMBERSHIP || status == GC_ERR_TIMEOUT) {
        gc_job_view_explain(group->job, status, text, now);
        text = gc_last_error();
    }
    gc_group_view_revoke(group, status, text);
}

gc_status gc_group_view_receive(gc_group_view *group, const gc_message *message, gc_time now)
{
    switch (message->type) {
    case GC_MSG_EPOCH:
        return receive_epoch(group, message);
    case GC_MSG_ADDRESS:
        return receive_address(group, message);
    case GC_MSG_REFUSAL:
        gc_failure_set(&group->denial, message->value, message->body);
        break;
    case GC_MSG_LIMIT:
        group->state.limit = message->sequence;
        group->limit_since = now;
        break;
    case GC_MSG_REVOKE:
        receive_revocation(group, message->value, message->body, now);
        break;
    case GC_MSG_PROBE:
        report(group, message->call);
        break;
    case GC_MSG_VERDICT:
        group->has_verdict = true;
        group->verdict = message->value;
        break;
    case GC_MSG_JOINERS:
        group->joiners_wait = message->value;
        group->job->outputs.interrupt(group->context);
        break;
    default:
        break;
    }
    return GC_OK;
}
