/* What the driver tells a group, and what the group tells the driver about its progress. */
#include "task/group.h"

#include <string.h>

gc_message gc_standing_address(const gc_group *group, gc_message message)
{
    message.group = group->id;
    message.epoch = group->standing.epoch;
    return message;
}

static void tell(gc_group *group, gc_message message)
{
    gc_session_send(group->task, gc_standing_address(group, message));
}

void gc_standing_revoke(gc_group *group, gc_status status, const char *text)
{
    gc_standing *standing = &group->standing;
    if (standing->revoked && !group->task->failure.status)
        return;
    gc_failure_set(&standing->cause, status, text);
    standing->revoked = status;
    gc_channel_interrupt(&group->channel);
    pthread_cond_broadcast(&group->task->changed);
}

void gc_standing_break(gc_group *group, gc_message_type type, gc_status status, const char *text)
{
    if (group->standing.revoked)
        return;
    gc_standing_revoke(group, status, text);
    if (gc_is_shortage(status) || status == GC_ERR_TRANSPORT)
        gc_session_report_error(group->task, group->standing.cause.text);
    gc_message message = {.type = type, .value = status, .sequence = group->standing.completed};
    tell(group, gc_message_with_text(message, group->standing.cause.text));
}

/* Polling from here, and only while a limit is pending, costs the collectives nothing. */
gc_time gc_standing_watch_limit(gc_group *group, gc_time now)
{
    gc_standing *standing = &group->standing;
    if (!standing->limit_since || standing->revoked)
        return GC_FOREVER;
    if (standing->completed >= standing->limit) {
        standing->limit_since = 0;
        gc_standing_send_history(group, (gc_message){.type = GC_MSG_DRAINED}, NULL);
        return GC_FOREVER;
    }
    gc_time pause = (now - standing->limit_since) / 8;
    return now + (pause < 50 * GC_MILLISECOND ? pause + 1 : 50 * GC_MILLISECOND);
}

/* The oldest signature that cannot be under the pen of a rank that has started `started` calls. */
static uint64_t oldest_intact(uint64_t started)
{
    return started < GC_HISTORY ? 0 : started - (GC_HISTORY - 1);
}

void gc_standing_send_history(gc_group *group, gc_message message, gc_question *question)
{
    gc_standing *standing = &group->standing;
    message.sequence = standing->completed;
    uint64_t end = standing->started, first = oldest_intact(end);
    first = first > standing->reported ? first : standing->reported;
    uint64_t copies[GC_HISTORY][GC_SIGNATURE_WORDS];
    for (uint64_t place = first; place < end; place++)
        for (int word = 0; word < GC_SIGNATURE_WORDS; word++)
            copies[place - first][word] = standing->history[place % GC_HISTORY][word];

    uint64_t intact = oldest_intact(standing->started);
    intact = intact < first ? first : intact > end ? end : intact;
    /* The driver may pass over a call that is under way, so that one goes again next time. */
    standing->reported = message.sequence;
    message.body = copies + (intact - first);
    message.body_size = (uint32_t)((end - intact) * sizeof(gc_signature));
    if (question)
        gc_session_pose(group->task, gc_standing_address(group, message), question);
    else
        tell(group, message);
}

void gc_standing_report(gc_group *group, uint64_t probe)
{
    gc_message report = {.type = GC_MSG_REPORT, .call = probe, .step = group->standing.started};
    gc_standing_send_history(group, report, NULL);
}

gc_message gc_standing_stop(const gc_group *group, gc_message_type type)
{
    return (gc_message){.type = type,
                        .step = group->step,
                        .value = group->standing.saw_mismatch ? GC_STOP_SAW_MISMATCH : 0};
}

static void forget_addresses(gc_standing *standing)
{
    while (standing->addresses.count)
        free(standing->addresses.items[--standing->addresses.count]);
}

void gc_standing_release(gc_standing *standing)
{
    forget_addresses(standing);
    free(standing->addresses.items);
}

static void *copy_body(const gc_message *message)
{
    void *copy = malloc(message->body_size + 1);
    return copy ? memcpy(copy, message->body, message->body_size) : NULL;
}

/* No collective runs now: the group is new, or its issuing thread has asked for this epoch. */
static gc_status begin_epoch(gc_group *group, const gc_message *message)
{
    if (group->news.body || (group->id && !group->updating))
        return gc_fail(GC_ERR_DRIVER, "the driver sent an epoch unasked");
    group->news = *message;
    group->news.body = copy_body(message);
    if (!group->news.body)
        return gc_fail_memory();
    /* Only once: threads that send messages read it without the lock. */
    if (!group->id)
        group->id = message->group;

    gc_standing *standing = &group->standing;
    standing->epoch = message->epoch;
    standing->revoked = group->task->failure.status;
    standing->limit = UINT64_MAX;
    standing->started = standing->completed = standing->reported = 0;
    standing->limit_since = 0;
    standing->saw_mismatch = standing->joiners_wait = standing->has_verdict = false;
    forget_addresses(standing);
    return GC_OK;
}

static gc_status store_address(gc_group *group, const gc_message *message)
{
    gc_standing *standing = &group->standing;
    int rank = message->value;
    if (rank < 0 || rank >= GC_MAX_GROUP_SIZE)
        return gc_fail(GC_ERR_DRIVER, "the driver sent the address of rank %d", rank);
    while (standing->addresses.count <= rank)
        if (!gc_array_push(&standing->addresses, NULL))
            return gc_fail_memory();
    if (!standing->addresses.items[rank])
        standing->addresses.items[rank] = copy_body(message);
    gc_channel_interrupt(&group->channel);
    return standing->addresses.items[rank] ? GC_OK : gc_fail_memory();
}

static void take_revocation(gc_group *group, gc_status status, const char *text)
{
    /* These say only that a member is missing. */
    if (status == GC_ERR_MEMBERSHIP || status == GC_ERR_TIMEOUT) {
        gc_session_explain(group->task, status, text);
        text = gc_last_error();
    }
    gc_standing_revoke(group, status, text);
}

static gc_group *find_addressee(gc_task *task, const gc_message *message)
{
    bool by_call = message->type == GC_MSG_EPOCH || message->type == GC_MSG_REFUSAL;
    gc_group *group;
    LIST_FOREACH (group, &task->groups, link)
        if (by_call ? group->entry_call == message->call
                    : group->id == message->group && group->standing.epoch == message->epoch)
            return group;
    return NULL;
}

gc_status gc_standing_receive(gc_task *task, const gc_message *message)
{
    gc_group *group = find_addressee(task, message);
    if (!group)
        return GC_OK;
    gc_standing *standing = &group->standing;
    switch (message->type) {
    case GC_MSG_EPOCH:
        return begin_epoch(group, message);
    case GC_MSG_ADDRESS:
        return store_address(group, message);
    case GC_MSG_REFUSAL:
        gc_failure_set(&group->denial, message->value, message->body);
        break;
    case GC_MSG_LIMIT:
        standing->limit = message->sequence;
        standing->limit_since = gc_now();
        break;
    case GC_MSG_REVOKE:
        take_revocation(group, message->value, message->body);
        break;
    case GC_MSG_PROBE:
        gc_standing_report(group, message->call);
        break;
    case GC_MSG_VERDICT:
        standing->has_verdict = true;
        standing->verdict = message->value;
        break;
    case GC_MSG_JOINERS:
        standing->joiners_wait = message->value;
        break;
    default:
        break;
    }
    return GC_OK;
}
