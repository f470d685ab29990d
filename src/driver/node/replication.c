/* The leader's entries: applying and streaming them, changing views, and releasing their outputs.
 */
#include "driver/node/private.h"

#include "base/log.h"

enum {
    SNAPSHOT_PIECE = GC_MAX_BODY / 2
};

static void on_output(void *self, gc_task_id id)
{
    gc_node *node = self;
    /* A joiner has no peer yet. */
    if (id + 1 >= node->leader->peers.count || gc_peer_of(node, id)->waits)
        return;
    gc_peer_of(node, id)->waits = true;
    gc_node_check(node, gc_array_append(&node->leader->waiting, id));
}

static void on_event(void *self, gc_task_id task, gc_task_state state)
{
    gc_node *node = self;
    gc_held_event event = {node->replica->entries, task, state};
    if (node->self == GC_FIRST_DRIVER)
        gc_node_check(node, gc_array_append(&node->leader->events, event));
}

gc_replica_hooks gc_replication_hooks(gc_node *node)
{
    return (gc_replica_hooks){on_output, on_event, node};
}

static gc_status stream(gc_node *node, gc_task_id sender, const gc_message *message, gc_time time)
{
    gc_leader *leader = node->leader;
    int size = gc_message_frame_size(message);
    if (!gc_array_reserve(&leader->frame, size))
        return gc_fail_memory();
    gc_message_write(message, leader->frame.items);
    gc_task_id ids[2 * GC_MAX_REPLICAS];
    for (int i = gc_replica_list(node->replica, ids) - 1; i >= 0; i--)
        if (gc_peer_of(node, ids[i])->has_snapshot)
            gc_node_send(node, gc_peer_of(node, ids[i])->link,
                         (gc_message){.type = GC_MSG_ENTRY,
                                      .task = sender,
                                      .step = time,
                                      .call = node->now.monotonic,
                                      .body = leader->frame.items,
                                      .body_size = size});
    return GC_OK;
}

gc_status gc_replication_append(gc_node *node, gc_task_id sender, const gc_message *message,
                                gc_task_id *id)
{
    GC_TRY(gc_failure_raise(&node->failure));
    gc_time time = node->now.running + node->leader->job_time_offset;
    gc_status status = node->replica->failover ? stream(node, sender, message, time) : GC_OK;
    if (status == GC_OK)
        status = gc_replica_apply(node->replica, sender, message, time, id);
    if (status == GC_ERR_NOMEM)
        gc_node_check(node, status);
    return status;
}

void gc_replication_record(gc_node *node, gc_message message)
{
    gc_node_check(node, gc_replication_append(node, -1, &message, NULL));
}

void gc_replication_send(gc_node *node, gc_task_id id)
{
    gc_peer *peer = gc_peer_of(node, id);
    gc_backlog *outbox = &gc_replica_process(node->replica, id)->outbox;
    for (; peer->follows && peer->sent < gc_backlog_end(outbox); peer->sent++) {
        if (gc_backlog_at(outbox, peer->sent)->entry > node->leader->released) {
            on_output(node, id);
            break;
        }
        gc_message message = gc_backlog_at(outbox, peer->sent)->message;
        if (message.type == GC_MSG_WELCOME) {
            message.value = node->self;
            message.epoch = node->leader->term;
            peer->heard = node->now.running;
        }
        gc_node_send(node, peer->link, message);
    }
    if (!node->replica->failover)
        gc_backlog_trim(outbox, peer->sent);
}

static void release(gc_node *node, uint64_t entries)
{
    gc_leader *leader = node->leader;
    if (!leader->established)
        gc_log(GC_LOG_INFO, "task %d takes over as the driver in term %llu", node->self,
               (unsigned long long)leader->term);
    leader->established = leader->unopposed = true;
    if (entries <= leader->released)
        return;
    leader->released = entries;
    gc_launchers_answer(node);

    /* Those that still wait are listed again, no further on than they were. */
    int count = leader->waiting.count;
    leader->waiting.count = 0;
    for (int i = 0; i < count; i++) {
        gc_task_id id = leader->waiting.items[i];
        gc_peer_of(node, id)->waits = false;
        gc_replication_send(node, id);
    }
    count = leader->events.count;
    leader->events.count = 0;
    for (int i = 0; i < count; i++) {
        gc_held_event event = leader->events.items[i];
        if (event.entry <= entries)
            node->io.event(node->io.context, event.task, event.state);
        else
            leader->events.items[leader->events.count++] = event;
    }
}

static void send_snapshot(gc_node *node, gc_peer *peer, const gc_archive *snapshot)
{
    for (int sent = 0, size; sent < snapshot->bytes.count; sent += size) {
        int rest = snapshot->bytes.count - sent;
        size = rest < SNAPSHOT_PIECE ? rest : SNAPSHOT_PIECE;
        gc_node_send(node, peer->link,
                     (gc_message){.type = GC_MSG_SNAPSHOT,
                                  .value = size == rest,
                                  .call = node->now.monotonic,
                                  .body = snapshot->bytes.items + sent,
                                  .body_size = size});
    }
    peer->has_snapshot = true;
}

/* Returns how many entries every replica has, and sends a snapshot to those that need one. */
static uint64_t synchronise(gc_node *node)
{
    uint64_t stored = node->replica->entries;
    gc_archive snapshot = {0};
    gc_task_id ids[2 * GC_MAX_REPLICAS];
    for (int i = gc_replica_list(node->replica, ids) - 1; i >= 0; i--) {
        gc_peer *peer = gc_peer_of(node, ids[i]);
        if (ids[i] == node->self)
            continue;
        if (peer->follows && !peer->has_snapshot) {
            if (!snapshot.bytes.count)
                gc_node_check(node, gc_replica_save(node->replica, &snapshot));
            send_snapshot(node, peer, &snapshot);
        }
        stored = peer->stored < stored ? peer->stored : stored;
    }
    free(snapshot.bytes.items);
    return stored;
}

static void begin_view(gc_node *node)
{
    gc_view next = gc_standbys_choose(node);
    for (int i = 0; i < next.count; i++) {
        if (gc_view_find(&node->replica->view, next.replicas[i]) >= 0)
            continue;
        gc_peer *peer = gc_peer_of(node, next.replicas[i]);
        peer->has_snapshot = false;
        peer->stored = 0;
        /* It cannot claim before it has the snapshot. */
        peer->promise = node->now.monotonic + gc_lease_length(node);
    }
    gc_replication_record(node, (gc_message){.type = GC_MSG_VIEW,
                                             .body = next.replicas,
                                             .body_size = next.count * sizeof *next.replicas});
}

void gc_replication_advance(gc_node *node)
{
    const gc_replica *replica = node->replica;
    if (!replica->failover) {
        release(node, replica->entries);
        return;
    }
    for (;;) {
        uint64_t stored = synchronise(node);
        if (node->failure.status || stored < replica->fence)
            return;
        if (replica->settled.number != replica->view.number) {
            gc_replication_record(node, (gc_message){.type = GC_MSG_SETTLE});
        } else if (replica->outdated) {
            release(node, replica->view_entry);
            begin_view(node);
        } else {
            release(node, stored);
            return;
        }
    }
}
