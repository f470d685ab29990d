/* A task that keeps a replica, and takes over when its leader is lost. */
#include "driver/node/private.h"

#include "base/log.h"

/* Between one standby's claim and the next's, which the first usually makes needless. */
#define STAGGER (3 * GC_MILLISECOND)

static gc_status take_piece(gc_node *node, const gc_message *message)
{
    gc_follower *follower = node->follower;
    gc_archive *snapshot = &follower->snapshot;
    follower->stands_by = false;
    follower->timestamp = 0;
    gc_archive_bytes(snapshot, (void *)message->body, message->body_size);
    if (!message->value || snapshot->status != GC_OK)
        return snapshot->status;

    gc_replica *replica;
    GC_TRY(gc_replica_load(snapshot, &replica));
    free(snapshot->bytes.items);
    *snapshot = (gc_archive){0};
    gc_replica_free(node->replica);
    node->replica = replica;
    follower->stands_by = true;
    return GC_OK;
}

static gc_status take_entry(gc_node *node, const gc_message *entry)
{
    gc_message message;
    size_t used;
    GC_TRY(gc_message_parse(entry->body, entry->body_size, GC_MAX_BODY, &message, &used));
    if (!used || !node->follower->stands_by)
        return gc_fail(GC_ERR_DRIVER, "the driver sent a malformed entry");
    /* The leader logs what happens. */
    gc_log_mute(true);
    gc_status status = gc_replica_apply(node->replica, entry->task, &message, (gc_time)entry->step,
                                        &(gc_task_id){0});
    gc_log_mute(false);
    /* Every replica has just renewed the leader's lease, and the next loss may come soon. */
    if (entry->task < 0 && message.type == GC_MSG_SETTLE)
        node->follower->next_heartbeat = 0;
    return status == GC_ERR_NOMEM ? status : GC_OK;
}

gc_status gc_standby_receive(gc_node *node, const gc_message *message)
{
    if (node->leader)
        return gc_fail(GC_ERR_DRIVER, "the driver sent its state to itself");
    GC_TRY(message->type == GC_MSG_ENTRY ? take_entry(node, message) : take_piece(node, message));
    if (node->follower->stands_by)
        node->follower->timestamp = message->call;
    return GC_OK;
}

void gc_standby_end_probe(gc_node *node, bool refused)
{
    gc_follower *follower = node->follower;
    follower->probe = NULL;
    follower->next_probe = node->now.running + gc_back_off(node, &follower->probe_pause);
    if (refused)
        follower->refused_at = node->now.running;
}

/* How many standbys come before this one, or -1 if it may not lead. */
static int place_in_succession(const gc_node *node)
{
    const gc_replica *replica = node->replica;
    if (!replica || gc_view_find(&replica->settled, node->self) < 0 ||
        gc_replica_standing(replica, node->self) != GC_STANDING_PRESENT)
        return -1;
    int place = gc_view_find(&replica->view, node->self);
    for (int i = place - 1; i >= 0; i--) {
        gc_task_id other = replica->view.replicas[i];
        place -= other == node->follower->leader ||
                 gc_replica_standing(replica, other) != GC_STANDING_PRESENT;
    }
    return place;
}

/* A closed connection is not a death, so it asks at the leader's port. */
static gc_time probe(gc_node *node)
{
    gc_follower *follower = node->follower;
    if (follower->link || follower->refused_at != GC_FOREVER)
        return GC_FOREVER;
    if (node->now.running >= follower->next_probe && !gc_node_has_input(node, follower->probe)) {
        bool refused;
        gc_node_hang_up(node, &follower->probe);
        follower->probe =
            gc_node_call(node, follower->leader, &follower->leader_contact, 0, &refused);
        follower->next_probe = node->now.running + gc_be_patient(node, &follower->probe_patience);
        if (!follower->probe)
            gc_standby_end_probe(node, refused);
    }
    return follower->next_probe;
}

static void claim(gc_node *node)
{
    gc_follower *follower = node->follower;
    gc_log(GC_LOG_INFO, "task %d has lost the driver, and claims its place", node->self);
    gc_follower_attach(node, NULL, node->self, gc_node_next_term(node, follower->term));
    gc_node_check(node, gc_leader_begin(node, follower->term, follower->lease));
}

gc_time gc_standby_tick(gc_node *node)
{
    gc_follower *follower = node->follower;
    int place = place_in_succession(node);
    if (place < 0)
        return GC_FOREVER;
    gc_time next_probe = probe(node);
    gc_time due = gc_earlier(follower->refused_at, follower->heard + node->timeout / 2) +
                  place * gc_earlier(STAGGER, node->timeout / 20);
    if (node->now.running < due || gc_node_has_input(node, follower->link))
        return gc_earlier(due, next_probe);
    claim(node);
    return GC_FOREVER;
}
