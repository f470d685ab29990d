/* How a leader loses a process: to a death while its lease holds, or to silence and a ballot. */
#include "driver/node/private.h"

gc_time gc_exclusion_lease(const gc_node *node)
{
    gc_time lease = GC_FOREVER;
    gc_task_id ids[2 * GC_MAX_REPLICAS];
    for (int i = gc_replica_list(node->replica, ids) - 1; i >= 0; i--)
        if (ids[i] != node->self)
            lease = gc_earlier(lease, gc_peer_of(node, ids[i])->promise);
    return lease;
}

int gc_exclusion_list(const gc_node *node, bool condemned, gc_task_id ids[2 * GC_MAX_REPLICAS])
{
    int count = 0;
    for (int i = 0, listed = gc_replica_list(node->replica, ids); i < listed; i++)
        if (gc_peer_of(node, ids[i])->condemned == condemned)
            ids[count++] = ids[i];
    return count;
}

void gc_exclusion_send_ballot(gc_node *node, gc_task_id id)
{
    const gc_peer *peer = gc_peer_of(node, id);
    /* One that has not been welcomed is no voter. */
    if (!node->leader->balloting || !peer->follows || peer->condemned || !peer->sent)
        return;
    gc_task_id ids[2 * GC_MAX_REPLICAS];
    int count = gc_exclusion_list(node, true, ids);
    gc_node_send(node, peer->link,
                 (gc_message){.type = GC_MSG_BALLOT,
                              .sequence = node->leader->ballot,
                              .body = ids,
                              .body_size = count * sizeof *ids});
}

static void remove_peer(gc_node *node, gc_task_id id, gc_message_type how)
{
    gc_peer *peer = gc_peer_of(node, id);
    if (peer->follows) {
        gc_set_error(GC_ERR_EVICTED, "task %d was evicted after %g s without a heartbeat", id,
                     gc_seconds(node->timeout));
        gc_message notice = {.type = GC_MSG_FATAL, .value = GC_ERR_EVICTED};
        gc_node_send(node, peer->link, gc_message_with_text(notice, gc_last_error()));
    }
    gc_node_hang_up(node, &peer->link);
    peer->follows = peer->has_snapshot = false;
    gc_task_state state = peer->refused ? GC_TASK_DEAD : GC_TASK_EVICTED;
    gc_replication_record(node, (gc_message){.type = how, .task = id, .value = state});
    node->leader->recount = true;
}

typedef struct tally {
    int voters, cast, possible;
} tally;

static tally count_votes(const gc_node *node, const gc_view *view)
{
    tally votes = {0};
    for (gc_task_id id = 0; id < gc_replica_end(node->replica); id++) {
        const gc_process *process = gc_replica_process(node->replica, id);
        const gc_peer *peer = gc_peer_of(node, id);
        if (!gc_view_has_voter(view, process) || process->standing == GC_STANDING_DEAD)
            continue;
        bool counts = process->standing == GC_STANDING_PRESENT && !peer->condemned;
        votes.voters++;
        votes.cast += counts && peer->ballot == node->leader->ballot;
        votes.possible += counts && !peer->bars;
    }
    return votes;
}

static bool is_majority(const gc_node *node, int count, int voters)
{
    return 2 * count + node->leader->established > voters;
}

static void give_up(gc_node *node, tally votes)
{
    bool replaced = false;
    for (int i = 0; i < node->leader->peers.count; i++)
        replaced |= node->leader->peers.items[i].bars;
    gc_set_error(
        GC_ERR_DRIVER,
        "the driver has stopped: it has at most %d of the job's %d tasks, which is no majority; %s",
        votes.possible, votes.voters,
        replaced ? "the others have gone on without it"
                 : "the others are frozen or cut off, and may go on without these");
    gc_message notice = {.type = GC_MSG_FATAL, .value = GC_ERR_DRIVER};
    gc_failure failure;
    gc_failure_set(&failure, GC_ERR_DRIVER, gc_last_error());
    /* A claimant that is barred knows nothing of whether its tasks are. */
    bool are_lost = node->leader->established || !replaced;
    for (gc_task_id id = 0; are_lost && id < gc_replica_end(node->replica); id++)
        if (gc_peer_of(node, id)->follows && !gc_peer_of(node, id)->condemned)
            gc_node_send(node, gc_peer_of(node, id)->link,
                         gc_message_with_text(notice, failure.text));
    node->failure = failure;
    if (replaced && node->self == GC_FIRST_DRIVER)
        node->failure.status = GC_ERR_EVICTED;
}

static void count_ballot(gc_node *node)
{
    gc_leader *leader = node->leader;
    leader->recount = false;
    bool won = leader->balloting;
    const gc_view *views[] = {&node->replica->settled, &node->replica->view};
    for (int i = 0; i < 2; i++) {
        tally votes = count_votes(node, views[i]);
        if (!is_majority(node, votes.possible, votes.voters) && votes.possible < votes.voters) {
            give_up(node, votes);
            return;
        }
        won &= is_majority(node, votes.cast, votes.voters);
    }
    if (!won)
        return;
    leader->balloting = false;
    for (gc_task_id id = GC_FIRST_DRIVER; id < gc_replica_end(node->replica); id++)
        if (gc_replica_standing(node->replica, id) == GC_STANDING_PRESENT &&
            gc_peer_of(node, id)->condemned)
            remove_peer(node, id, GC_MSG_EXCLUDED);
}

static bool has_been_silent(gc_node *node, gc_task_id id)
{
    gc_peer *peer = gc_peer_of(node, id);
    /* A joiner sends no heartbeat until it is welcomed. */
    if (id == node->self || (peer->follows && !peer->sent))
        peer->heard = node->now.running;
    return node->now.running - peer->heard >= node->timeout &&
           !(peer->follows && gc_node_has_input(node, peer->link));
}

/* Returns when the process next needs a look. */
static gc_time watch(gc_node *node, gc_task_id id, bool *condemned)
{
    gc_peer *peer = gc_peer_of(node, id);
    bool failover = node->replica->failover;
    if (failover && !peer->follows && !peer->refused && !peer->condemned &&
        node->now.running >= peer->due && !gc_node_has_input(node, peer->link))
        gc_leader_call(node, id);
    if (peer->refused && node->now.monotonic < gc_exclusion_lease(node)) {
        remove_peer(node, id, GC_MSG_GONE);
        return GC_FOREVER;
    }
    if (peer->condemned)
        return GC_FOREVER;
    if (has_been_silent(node, id)) {
        if (failover)
            *condemned = peer->condemned = true;
        else
            remove_peer(node, id, GC_MSG_EXCLUDED);
        return GC_FOREVER;
    }
    /* The lease may be renewed. */
    gc_time due = peer->refused ? node->now.running + node->timeout / 20 : peer->due;
    return gc_earlier(peer->heard + node->timeout, peer->follows ? GC_FOREVER : due);
}

static void watch_all(gc_node *node)
{
    gc_leader *leader = node->leader;
    gc_time next = GC_FOREVER;
    bool condemned = false;
    gc_task_id first = node->self == GC_FIRST_DRIVER ? 0 : GC_FIRST_DRIVER;
    for (gc_task_id id = first; id < gc_replica_end(node->replica); id++)
        if (gc_replica_standing(node->replica, id) == GC_STANDING_PRESENT)
            next = gc_earlier(next, watch(node, id, &condemned));
    leader->next_watch = next;
    if (!condemned)
        return;
    leader->ballot++;
    leader->balloting = leader->recount = true;
    for (gc_task_id id = 0; id < gc_replica_end(node->replica); id++)
        gc_exclusion_send_ballot(node, id);
}

gc_time gc_exclusion_tick(gc_node *node)
{
    gc_leader *leader = node->leader;
    if (node->now.running >= leader->next_watch)
        watch_all(node);
    if (leader->recount && node->replica->failover && !node->failure.status)
        count_ballot(node);
    return leader->next_watch;
}
