/* A node's life, who may lead it, and which of its parts a link belongs to. */
#include "driver/node/private.h"

enum {
    TERM_ID_BITS = 21 /* A term ends with its leader's id, so no two leaders have the same. */
};

_Static_assert(GC_MAX_TASK_ID + 1 < 1 << TERM_ID_BITS, "an id fits a term");

uint64_t gc_node_next_term(const gc_node *node, uint64_t term)
{
    return ((term >> TERM_ID_BITS) + 1) << TERM_ID_BITS | (uint64_t)(node->self + 1);
}

void gc_node_check(gc_node *node, gc_status status)
{
    if (status == GC_OK || node->failure.status)
        return;
    if (node->self == GC_FIRST_DRIVER)
        status = gc_fail(GC_ERR_DRIVER, "the driver failed: %s", gc_last_error());
    gc_failure_set(&node->failure, status, gc_last_error());
}

void gc_node_send(gc_node *node, gc_link *link, gc_message message)
{
    if (!node->failure.status)
        node->io.send(node->io.context, link, &message);
}

bool gc_node_has_input(const gc_node *node, gc_link *link)
{
    return link && node->io.has_input(node->io.context, link);
}

void gc_node_hang_up(gc_node *node, gc_link **link)
{
    if (*link)
        node->io.close(node->io.context, *link);
    *link = NULL;
}

gc_link *gc_node_call(gc_node *node, gc_task_id callee, const gc_contact *contact, uint64_t term,
                      bool *refused)
{
    gc_hello hello = {.contact = gc_replica_process(node->replica, node->self)->contact};
    gc_message claim = {.type = GC_MSG_CLAIM,
                        .task = callee,
                        .value = node->self,
                        .epoch = term,
                        .body = &hello,
                        .body_size = sizeof hello};
    *refused = false;
    gc_link *link = node->io.call(node->io.context, contact, &claim, refused);
    if (link) {
        link->role = term ? GC_LINK_TO_TASK : GC_LINK_PROBE;
        link->peer = callee;
    }
    return link;
}

gc_status gc_node_start_driver(gc_node *node, const gc_job_config *config, bool failover)
{
    node->self = GC_FIRST_DRIVER;
    GC_TRY(gc_replica_create(config, failover, &node->replica));
    node->replica->time = node->now.running;
    GC_TRY(gc_leader_begin(node, gc_node_next_term(node, 0), 0));
    node->leader->established = true;
    return GC_OK;
}

gc_status gc_node_start_task(gc_node *node, gc_link *link, const gc_contact *contact,
                             const gc_message *welcome)
{
    node->self = welcome->task;
    gc_follower *follower = node->follower = calloc(1, sizeof *follower);
    if (!follower)
        return gc_fail_memory();
    gc_follower_attach(node, link, welcome->value, welcome->epoch);
    /* The first driver is gone before another admits a task. */
    follower->leader_contact = follower->first_driver = *contact;
    follower->resumed = true;
    follower->received = 1;
    return GC_OK;
}

void gc_node_release(gc_node *node)
{
    gc_leader_free(node);
    gc_replica_free(node->replica);
    if (node->follower) {
        gc_backlog_release(&node->follower->sent);
        free(node->follower->barred.items);
        free(node->follower->snapshot.bytes.items);
        free(node->follower);
    }
    node->replica = NULL;
    node->follower = NULL;
}

static gc_answer judge_claim(const gc_node *node, const gc_message *claim)
{
    const gc_follower *follower = node->follower;
    const gc_leader *leader = node->leader;
    gc_task_id caller = claim->value;
    if (claim->task != node->self)
        return GC_ANSWER_ABSENT;
    if (claim->epoch == 0)
        return GC_ANSWER_BUSY;
    if (caller == node->self)
        return leader && leader->term == claim->epoch ? GC_ANSWER_FOLLOWS : GC_ANSWER_BUSY;
    if (node->replica && gc_replica_standing(node->replica, caller) > GC_STANDING_PRESENT)
        return GC_ANSWER_BARRED;
    if (follower && gc_follower_bars(node, caller))
        return GC_ANSWER_BARRED;
    /* A claimant that holds a ballot sees it through, since its voters may bar the caller. */
    if (!follower || (leader && (leader->established || leader->balloting)))
        return GC_ANSWER_BUSY;
    if (leader)
        return claim->epoch < leader->term ? GC_ANSWER_RIVAL : GC_ANSWER_FOLLOWS;
    if (follower->link && follower->leader != caller &&
        node->now.running - follower->heard < node->timeout / 2)
        return GC_ANSWER_BUSY;
    return claim->epoch < follower->term ? GC_ANSWER_STALE : GC_ANSWER_FOLLOWS;
}

static void answer_claim(gc_node *node, gc_link *link, const gc_message *claim)
{
    gc_follower *follower = node->follower;
    gc_message answer = {.type = GC_MSG_ANSWER,
                         .value = judge_claim(node, claim),
                         .epoch = node->leader ? node->leader->term : follower->term,
                         .sequence = follower ? follower->received : 0};
    gc_node_send(node, link, answer);
    /* It may be back in a higher term at once, and should not meet a ballot half way. */
    if (answer.value == GC_ANSWER_RIVAL && gc_replica_standing(node->replica, claim->value))
        gc_peer_of(node, claim->value)->heard = node->now.running;
    if (answer.value != GC_ANSWER_FOLLOWS || !follower) {
        gc_node_hang_up(node, &link);
        return;
    }
    if (node->leader && claim->value != node->self)
        gc_leader_resign(node);
    gc_follower_attach(node, link, claim->value, claim->epoch);
    follower->leader_contact = claim->value == GC_FIRST_DRIVER
                                   ? follower->first_driver
                                   : ((const gc_hello *)claim->body)->contact;
}

/* A joiner that hears nothing tries again. */
static gc_status greet_joiner(gc_node *node, gc_link *link, const gc_message *hello)
{
    if (node->leader && node->leader->established)
        return gc_message_is_booking(hello) ? gc_launchers_book(node, link, hello->step)
                                            : gc_leader_admit(node, link, hello);
    if (!node->leader && node->follower->link) {
        gc_welcome way = {.leader = node->follower->leader_contact};
        gc_node_send(node, link,
                     (gc_message){.type = GC_MSG_REDIRECT, .body = &way, .body_size = sizeof way});
    }
    gc_node_hang_up(node, &link);
    return GC_OK;
}

gc_status gc_node_receive(gc_node *node, gc_link *link, const gc_message *message)
{
    switch (link->role) {
    case GC_LINK_TO_TASK:
        return gc_leader_receive(node, link, message);
    case GC_LINK_TO_LAUNCHER:
        return gc_fail(GC_ERR_FORMAT, "a launcher has spoken out of turn");
    case GC_LINK_TO_LEADER:
        return gc_follower_receive(node, message);
    case GC_LINK_PROBE:
        gc_node_hang_up(node, &node->follower->probe);
        gc_standby_end_probe(node, message->value == GC_ANSWER_ABSENT);
        return GC_OK;
    default:
        if (message->type == GC_MSG_HELLO)
            return greet_joiner(node, link, message);
        answer_claim(node, link, message);
        return GC_OK;
    }
}

void gc_node_closed(gc_node *node, gc_link *link, bool refused)
{
    if (link->role == GC_LINK_TO_TASK)
        gc_leader_closed(node, link->peer, refused);
    else if (link->role == GC_LINK_TO_LAUNCHER)
        gc_launchers_closed(node, link);
    else if (link->role == GC_LINK_TO_LEADER)
        node->follower->link = NULL;
    else if (link->role == GC_LINK_PROBE)
        gc_standby_end_probe(node, refused);
}

gc_status gc_node_command(gc_node *node, const gc_message *message, gc_task_id *id)
{
    return gc_replication_append(node, -1, message, id);
}

gc_time gc_node_tick(gc_node *node)
{
    gc_time due = GC_FOREVER;
    if (node->follower && !node->leader)
        due = gc_standby_tick(node);
    if (node->follower && !node->failure.status)
        due = gc_earlier(due, gc_follower_tick(node));
    if (node->leader && !node->failure.status)
        due = gc_earlier(due, gc_leader_tick(node));
    return due;
}

bool gc_node_is_idle(const gc_node *node)
{
    return !node->leader || (node->leader->waiting.count == 0 && node->leader->events.count == 0);
}

uint64_t gc_node_term(const gc_node *node)
{
    return node->leader ? node->leader->term : 0;
}

bool gc_node_has_failed_over(const gc_node *node)
{
    return node->follower->leader != GC_FIRST_DRIVER;
}

uint64_t gc_node_followed_term(const gc_node *node)
{
    return node->follower->term;
}
