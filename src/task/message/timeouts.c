/* An operation times out only after that long without movement, its own or of the sends ahead. */
#include "task/message/mailbox.h"

#include <inttypes.h>
#include <stdio.h>

/* Between two passes over the operations, for each of them. It bounds the passes' share of time. */
#define REST_PER_OPERATION (GC_MICROSECOND / 4)

/* Sampling from here keeps the clock off the messages' path. */
static void sample(gc_activity *activity, const gc_transfer *current, gc_time now)
{
    uint64_t count = activity->ended + (current && !current->done ? current->moved : 0);
    if (count != activity->seen)
        *activity = (gc_activity){activity->ended, count, now};
}

static void time_out(gc_mailbox *mailbox, gc_operation *operation)
{
    char peer[32] = "any task", text[128];
    if (operation->peer)
        snprintf(peer, sizeof peer, "task %d", operation->peer->id);
    snprintf(text, sizeof text, "a %s %s with tag %" PRId64 " waited %g s",
             operation->sending || operation->synchronous ? "send to" : "receive from", peer,
             operation->entry.key.tag, gc_seconds(operation->timeout));
    gc_mailbox_withdraw(mailbox, operation, operation->found ? GC_OK : GC_ERR_TIMEOUT, text);
}

static bool is_late(gc_operation *operation, gc_time now)
{
    gc_time moved_at = operation->sending  ? operation->peer->sent.seen_at
                       : operation->source ? operation->source->received.seen_at
                                           : 0;
    if (moved_at && operation->deadline < moved_at + operation->timeout)
        operation->deadline = moved_at + operation->timeout;
    return operation->deadline <= now;
}

/* Returns how many there were. */
static int expire_all(gc_mailbox *mailbox, struct gc_operations *operations, gc_time now)
{
    int count = 0;
    for (gc_operation *each = TAILQ_FIRST(operations), *next; each; each = next, count++) {
        next = TAILQ_NEXT(each, link);
        if (!is_late(each, now)) {
            mailbox->due = each->deadline < mailbox->due ? each->deadline : mailbox->due;
            continue;
        }
        bool frees_message = each->source != NULL;
        time_out(mailbox, each);
        if (frees_message) /* Which may have ended other receives. */
            next = TAILQ_FIRST(operations);
    }
    return count;
}

gc_time gc_mailbox_expire(gc_mailbox *mailbox, gc_time now)
{
    bool is_due = now >= mailbox->due;
    if (!is_due && now < mailbox->next_sample)
        return mailbox->due;
    mailbox->next_sample = now + GC_CLOCK_TICK / 2;
    for (int i = 0; i < mailbox->peers.all.count; i++) {
        gc_peer *peer = mailbox->peers.all.items[i];
        const gc_operation *send = TAILQ_FIRST(&peer->sends);
        sample(&peer->sent, send ? &send->transfer : NULL, now);
        sample(&peer->received, &peer->incoming, now);
    }
    if (!is_due)
        return mailbox->due;

    mailbox->due = GC_FOREVER;
    gc_time count = expire_all(mailbox, &mailbox->receives, now);
    for (int i = 0; i < mailbox->peers.all.count; i++)
        count += expire_all(mailbox, &((gc_peer *)mailbox->peers.all.items[i])->sends, now);
    if (mailbox->due < now + count * REST_PER_OPERATION)
        mailbox->due = now + count * REST_PER_OPERATION;
    return mailbox->due;
}
