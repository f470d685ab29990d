/* The leader's end of each task's connection: admitting, calling, resuming and listening. */
#include "driver/node/private.h"

#include "base/log.h"
#include "control/address.h"

static gc_status add_peers(gc_node *node, gc_time promise)
{
    gc_peer peer = {.heard = node->now.running, .promise = promise};
    while (node->leader->peers.count < node->replica->processes.count)
        GC_TRY(gc_array_append(&node->leader->peers, peer));
    return GC_OK;
}

gc_status gc_leader_begin(gc_node *node, uint64_t term, gc_time lease)
{
    gc_leader *leader = node->leader = calloc(1, sizeof *leader);
    if (!leader)
        return gc_fail_memory();
    leader->term = term;
    leader->job_time_offset = node->replica->time - node->now.running;
    node->replica->hooks = gc_replication_hooks(node);
    return add_peers(node, lease);
}

static void forget_link(gc_node *node, gc_peer *peer)
{
    peer->link = NULL;
    peer->follows = peer->has_snapshot = false;
    peer->stored = 0;
    peer->due = node->now.running + gc_back_off(node, &peer->pause);
    node->leader->next_watch = gc_earlier(node->leader->next_watch, peer->due);
}

static void hang_up(gc_node *node, gc_peer *peer)
{
    gc_node_hang_up(node, &peer->link);
    forget_link(node, peer);
}

static void hang_up_all(gc_node *node)
{
    for (int i = 0; i < node->leader->peers.count; i++)
        hang_up(node, &node->leader->peers.items[i]);
}

void gc_leader_free(gc_node *node)
{
    gc_leader *leader = node->leader;
    if (!leader)
        return;
    node->replica->hooks = (gc_replica_hooks){0};
    gc_launchers_release(leader);
    free(leader->peers.items);
    free(leader->waiting.items);
    free(leader->events.items);
    free(leader->frame.items);
    free(leader);
    node->leader = NULL;
}

void gc_leader_resign(gc_node *node)
{
    gc_log(GC_LOG_INFO, "task %d gives way to another driver", node->self);
    hang_up_all(node);
    gc_leader_free(node);
}

/* Whether `host` is the first driver's, and the first in its family at which a task has come. */
static bool is_new_external_host(const gc_node *node, const char *host)
{
    const gc_replica *replica = node->replica;
    if (!host[0] || !replica->external_host[0])
        return host[0];
    return !replica->other_external_host[0] && gc_replica_process(replica, node->self)->is_local &&
           gc_numeric_host_is_ipv6(host) != gc_numeric_host_is_ipv6(replica->external_host);
}

gc_status gc_leader_admit(gc_node *node, gc_link *link, const gc_message *hello)
{
    if (is_new_external_host(node, link->reached_at))
        gc_replication_record(node, gc_message_with_text((gc_message){.type = GC_MSG_EXTERNAL_HOST},
                                                         link->reached_at));
    gc_message entry = *hello;
    entry.call = !link->reached_at[0];
    gc_task_id id = -1;
    GC_TRY(gc_replication_append(node, -1, &entry, &id));
    GC_TRY(add_peers(node, 0));
    *gc_peer_of(node, id) = (gc_peer){.link = link, .follows = true, .heard = node->now.running};
    link->role = GC_LINK_TO_TASK;
    link->peer = id;
    node->leader->next_watch =
        gc_earlier(node->leader->next_watch, node->now.running + node->timeout);
    gc_replication_send(node, id);
    return GC_OK;
}

void gc_leader_closed(gc_node *node, gc_task_id id, bool refused)
{
    gc_peer *peer = gc_peer_of(node, id);
    forget_link(node, peer);
    peer->refused |= refused;
    if (refused)
        node->leader->next_watch = 0;
    if (!node->replica->failover)
        gc_replication_record(node,
                              (gc_message){.type = GC_MSG_GONE, .task = id, .value = GC_TASK_DEAD});
}

void gc_leader_call(gc_node *node, gc_task_id id)
{
    gc_peer *peer = gc_peer_of(node, id);
    bool refused;
    gc_node_hang_up(node, &peer->link);
    const gc_contact *contact = id == GC_FIRST_DRIVER
                                    ? &node->follower->first_driver
                                    : &gc_replica_process(node->replica, id)->contact;
    peer->link = gc_node_call(node, id, contact, node->leader->term, &refused);
    peer->due = node->now.running + gc_be_patient(node, &peer->patience);
    if (!peer->link)
        gc_leader_closed(node, id, refused);
}

static void resume(gc_node *node, gc_task_id id, uint64_t received)
{
    gc_peer *peer = gc_peer_of(node, id);
    const gc_process *process = gc_replica_process(node->replica, id);
    /* Only a replica that has been excluded can lack what a task has heard. */
    if (!gc_backlog_covers(&process->outbox, received)) {
        peer->bars = node->leader->recount = true;
        hang_up(node, peer);
        return;
    }
    peer->follows = true;
    peer->heard = node->now.running;
    peer->pause = peer->patience = 0;
    peer->sent = received;
    gc_node_send(node, peer->link,
                 (gc_message){.type = GC_MSG_RESUME, .sequence = process->inputs});
    gc_replication_send(node, id);
    gc_exclusion_send_ballot(node, id);
}

/* What standbys have acknowledged in the old term, a term between the two could undo. */
static void raise_term(gc_node *node, uint64_t above)
{
    gc_leader *leader = node->leader;
    leader->term = gc_node_next_term(node, above);
    leader->unopposed = false;
    hang_up_all(node);
    for (int i = 0; i < leader->peers.count; i++)
        leader->peers.items[i].heard = node->now.running;
}

static void take_answer(gc_node *node, gc_task_id id, const gc_message *answer)
{
    gc_leader *leader = node->leader;
    gc_peer *peer = gc_peer_of(node, id);
    if (answer->value == GC_ANSWER_FOLLOWS) {
        resume(node, id, answer->sequence);
        return;
    }
    gc_node_hang_up(node, &peer->link);
    gc_leader_closed(node, id, answer->value == GC_ANSWER_ABSENT);
    if (answer->value == GC_ANSWER_BARRED)
        peer->bars = leader->recount = true;
    /* One that has condemned tasks may be the one that was cut off, and would evict them. */
    if (leader->established ? !leader->balloting && (answer->value == GC_ANSWER_STALE ||
                                                     answer->value == GC_ANSWER_RIVAL)
                            : answer->value == GC_ANSWER_STALE)
        raise_term(node, answer->epoch);
}

static void answer_heartbeat(gc_node *node, gc_task_id id, const gc_message *heartbeat)
{
    const gc_process *process = gc_replica_process(node->replica, id);
    if (heartbeat->sequence > process->outbox.first)
        gc_replication_record(
            node,
            (gc_message){.type = GC_MSG_HEARTBEAT, .task = id, .sequence = heartbeat->sequence});
    gc_time length =
        gc_earlier(gc_exclusion_lease(node) - node->now.monotonic, gc_lease_length(node));
    gc_task_id ids[2 * GC_MAX_REPLICAS];
    int count = node->leader->unopposed ? gc_exclusion_list(node, false, ids) : 0;
    bool all_released = process->last_input <= node->leader->released;
    gc_node_send(node, gc_peer_of(node, id)->link,
                 (gc_message){.type = GC_MSG_LEASE,
                              .call = node->now.monotonic,
                              .step = heartbeat->step,
                              .epoch = length > 0 ? length : 0,
                              .sequence = all_released ? process->inputs : 0,
                              .body = ids,
                              .body_size = count * sizeof *ids});
}

static void note_stored(gc_node *node, gc_peer *peer, const gc_message *message)
{
    gc_time promise = (gc_time)message->step + gc_lease_length(node);
    if (promise > peer->promise)
        peer->promise = promise;
    if (peer->has_snapshot)
        peer->stored = message->sequence;
}

gc_status gc_leader_receive(gc_node *node, gc_link *link, const gc_message *message)
{
    gc_task_id id = link->peer;
    gc_peer *peer = gc_peer_of(node, id);
    bool failover = node->replica->failover;
    if (peer->condemned)
        return GC_OK;
    if (!peer->follows) {
        take_answer(node, id, message);
        return GC_OK;
    }
    peer->heard = node->now.running;
    if (message->type == GC_MSG_HEARTBEAT) {
        if (failover)
            answer_heartbeat(node, id, message);
    } else if (failover && message->type == GC_MSG_STORED) {
        note_stored(node, peer, message);
    } else if (failover && message->type == GC_MSG_CAST) {
        peer->ballot = message->sequence;
        node->leader->recount = true;
    } else {
        return gc_replication_append(node, id, message, NULL);
    }
    return GC_OK;
}

static gc_time run_job_timers(gc_node *node)
{
    const gc_replica *replica = node->replica;
    gc_time offset = node->leader->job_time_offset;
    if (!gc_job_has_timers(replica->job))
        return GC_FOREVER;
    if (!replica->ticked || node->now.running + offset >= replica->due)
        gc_replication_record(node, (gc_message){.type = GC_MSG_TICK});
    return replica->due - offset;
}

gc_time gc_leader_tick(gc_node *node)
{
    gc_time due = gc_exclusion_tick(node);
    due = gc_earlier(due, run_job_timers(node));
    gc_replication_advance(node);
    return due;
}
