/* A task's end of its connection, which goes on from one leader to the next. */
#include "driver/node/private.h"

enum {
    HEARTBEATS_PER_TIMEOUT = 8
};

void gc_follower_attach(gc_node *node, gc_link *link, gc_task_id leader, uint64_t term)
{
    gc_follower *follower = node->follower;
    gc_node_hang_up(node, &follower->link);
    gc_node_hang_up(node, &follower->probe);
    if (link)
        link->role = GC_LINK_TO_LEADER;
    follower->link = link;
    follower->leader = leader;
    follower->term = term;
    follower->heard = node->now.running;
    follower->resumed = follower->stands_by = false;
    follower->next_heartbeat = follower->next_probe = follower->probe_pause =
        follower->probe_patience = 0;
    follower->timestamp = 0;
    follower->refused_at = GC_FOREVER;
    follower->snapshot.bytes.count = 0;
}

bool gc_follower_bars(const gc_node *node, gc_task_id id)
{
    const gc_id_list *barred = &node->follower->barred;
    for (int i = 0; i < barred->count; i++)
        if (barred->items[i] == id)
            return true;
    return false;
}

static void bar(gc_node *node, gc_task_id id)
{
    if (!gc_follower_bars(node, id))
        gc_node_check(node, gc_array_append(&node->follower->barred, id));
}

void gc_node_submit(gc_node *node, const gc_message *message)
{
    gc_follower *follower = node->follower;
    if (message->type == GC_MSG_HEARTBEAT)
        return;
    gc_node_check(node, gc_backlog_push(&follower->sent, message, 0));
    if (follower->link && follower->resumed)
        gc_node_send(node, follower->link, *message);
}

static void resume(gc_node *node, uint64_t taken)
{
    gc_follower *follower = node->follower;
    /* Only a replica that has been excluded can lack what was released. */
    if (!gc_backlog_covers(&follower->sent, taken)) {
        bar(node, follower->leader);
        gc_node_hang_up(node, &follower->link);
        return;
    }
    follower->resumed = true;
    for (uint64_t number = taken; number < gc_backlog_end(&follower->sent); number++)
        gc_node_send(node, follower->link, gc_backlog_at(&follower->sent, number)->message);
}

static void renew_lease(gc_follower *follower, const gc_message *message)
{
    gc_time lease = (gc_time)(message->step + message->epoch);
    if (message->epoch && lease > follower->lease)
        follower->lease = lease;
    gc_backlog_trim(&follower->sent, message->sequence);
    if (follower->stands_by)
        follower->timestamp = message->call;
    /* Any ballot against these has been lost. */
    const gc_task_id *replicas = message->body;
    for (size_t i = 0; i < message->body_size / sizeof *replicas; i++)
        for (int place = follower->barred.count - 1; place >= 0; place--)
            if (follower->barred.items[place] == replicas[i])
                gc_array_drop(&follower->barred, place);
}

static void cast_vote(gc_node *node, const gc_message *ballot)
{
    const gc_task_id *condemned = ballot->body;
    for (size_t i = 0; i < ballot->body_size / sizeof *condemned; i++)
        bar(node, condemned[i]);
    gc_node_send(node, node->follower->link,
                 (gc_message){.type = GC_MSG_CAST, .sequence = ballot->sequence});
}

gc_status gc_follower_receive(gc_node *node, const gc_message *message)
{
    gc_follower *follower = node->follower;
    follower->heard = node->now.running;
    switch (message->type) {
    case GC_MSG_RESUME:
        resume(node, message->sequence);
        break;
    case GC_MSG_LEASE:
        renew_lease(follower, message);
        break;
    case GC_MSG_BALLOT:
        cast_vote(node, message);
        break;
    case GC_MSG_SNAPSHOT:
    case GC_MSG_ENTRY:
        gc_node_check(node, gc_standby_receive(node, message));
        break;
    case GC_MSG_FATAL:
        gc_failure_set(&node->failure, message->value ? message->value : GC_ERR_DRIVER,
                       message->body);
        break;
    default:
        follower->received++;
        node->io.deliver(node->io.context, message);
    }
    return GC_OK;
}

gc_time gc_follower_tick(gc_node *node)
{
    gc_follower *follower = node->follower;
    gc_time due = node->leader ? GC_FOREVER : follower->heard + 2 * node->timeout;
    if (node->now.running >= due && !gc_node_has_input(node, follower->link))
        gc_node_check(node, gc_fail(GC_ERR_DRIVER,
                                    "the driver is lost, and no other has called for %g s: task %d "
                                    "is cut off from the majority, or every standby is lost too",
                                    gc_seconds(2 * node->timeout), node->self));
    if (!follower->link)
        return due;

    if (follower->timestamp)
        gc_node_send(node, follower->link,
                     (gc_message){.type = GC_MSG_STORED,
                                  .sequence = node->replica->entries,
                                  .step = follower->timestamp});
    follower->timestamp = 0;
    /* Heartbeats go by the system's clock: the leader's runs on while this task is stopped. */
    if (node->now.monotonic >= follower->next_heartbeat) {
        gc_node_send(node, follower->link,
                     (gc_message){.type = GC_MSG_HEARTBEAT,
                                  .step = node->now.monotonic,
                                  .sequence = follower->received});
        follower->next_heartbeat = node->now.monotonic + node->timeout / HEARTBEATS_PER_TIMEOUT;
    }
    return gc_earlier(due, node->now.running + follower->next_heartbeat - node->now.monotonic);
}
