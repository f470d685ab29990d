#ifndef GC_DRIVER_NODE_PRIVATE_H
#define GC_DRIVER_NODE_PRIVATE_H

#include "driver/node/node.h"

typedef GC_ARRAY(gc_task_id) gc_id_list;

/* What a leader knows of a process, beyond what is replicated. */
typedef struct gc_peer {
    gc_link *link;
    bool follows;     /* Otherwise `link` is a call that has had no answer. */
    gc_time heard;    /* Last. */
    gc_time due;      /* To call again, or to give up a call. */
    gc_time pause;    /* Before the call after that. */
    gc_time patience; /* For the next call's answer. */
    bool refused;     /* Its port. */
    bool bars;        /* This leader. */
    bool condemned;   /* For good. */
    uint64_t ballot;

    uint64_t sent; /* Of its outbox. */
    bool waits;    /* It is in the leader's `waiting`. */

    /* Of a standby. */
    bool has_snapshot;
    uint64_t stored;
    gc_time promise; /* It begins no ballot against this leader before this monotonic time. */
} gc_peer;

typedef struct gc_held_event {
    uint64_t entry;
    gc_task_id task;
    gc_task_state state;
} gc_held_event;

/* What a launcher is told once its booking is released. It owns the message's body. */
typedef struct gc_held_answer {
    uint64_t entry;
    gc_link *link;
    gc_message message;
} gc_held_answer;

typedef struct gc_leader {
    uint64_t term;
    bool established; /* It has released something, and so never gives way. */
    bool unopposed;   /* Every replica has followed it in this term, so no older ballot is open. */
    gc_time job_time_offset;
    GC_ARRAY(gc_peer) peers; /* Beside the replica's processes. */
    gc_time next_watch;

    uint64_t released;
    gc_id_list waiting; /* Tasks whose outboxes have more to send. */
    GC_ARRAY(gc_held_event) events;
    GC_ARRAY(gc_held_answer) answers;
    GC_ARRAY(char) frame;

    uint64_t ballot;
    bool balloting, recount;
} gc_leader;

typedef struct gc_follower {
    gc_link *link;
    bool resumed; /* The leader has said what it has had. */
    gc_task_id leader;
    gc_contact leader_contact, first_driver;
    uint64_t term; /* The highest that it has followed or claimed. */
    gc_id_list barred;
    gc_time heard;
    gc_time next_heartbeat, lease; /* Monotonic. */

    gc_backlog sent;
    uint64_t received;

    /* Of a standby. */
    gc_archive snapshot; /* The pieces so far. */
    bool stands_by;      /* Its replica is this leader's. */
    uint64_t timestamp;  /* The leader's latest, or 0 once it is returned. */
    gc_link *probe;
    gc_time next_probe, probe_pause, probe_patience;
    gc_time refused_at; /* By the leader's port, or GC_FOREVER. */
} gc_follower;

/* The rest of the timeout allows for clocks that run at different rates. */
static inline gc_time gc_lease_length(const gc_node *node)
{
    return node->timeout / 10 * 9;
}

/* Returns `pause`, which then grows. The first retry comes at once. */
static inline gc_time gc_back_off(const gc_node *node, gc_time *pause)
{
    gc_time now = *pause;
    *pause = gc_earlier(now + now / 2 + GC_MILLISECOND / 2, node->timeout / 20);
    return now;
}

/*
 * Returns how long to wait for a call's answer, which then grows. A port that is closing, as in a
 * process that dies, may swallow a call, and the kernel would notice after a second or never.
 */
static inline gc_time gc_be_patient(const gc_node *node, gc_time *patience)
{
    gc_time least = 20 * GC_MILLISECOND + gc_job_size(node->replica->job) * GC_MILLISECOND;
    *patience = *patience ? gc_earlier(2 * *patience, node->timeout / 4)
                          : gc_earlier(least, node->timeout / 10);
    return *patience;
}

static inline gc_peer *gc_peer_of(const gc_node *node, gc_task_id id)
{
    return &node->leader->peers.items[id + 1];
}

/* node.c */
void gc_node_send(gc_node *node, gc_link *link, gc_message message);
/* False for NULL. */
bool gc_node_has_input(const gc_node *node, gc_link *link);
/* Closes `*link` unless it is NULL, and sets it to that. */
void gc_node_hang_up(gc_node *node, gc_link **link);
/* With a `term` of 0 it only asks whether `callee` is there. */
gc_link *gc_node_call(gc_node *node, gc_task_id callee, const gc_contact *contact, uint64_t term,
                      bool *refused);
/* A term of this node's own, above `term`. */
uint64_t gc_node_next_term(const gc_node *node, uint64_t term);

/* leader.c: the tasks' connections. */
gc_status gc_leader_begin(gc_node *node, uint64_t term, gc_time lease);
void gc_leader_resign(gc_node *node);
void gc_leader_free(gc_node *node);
gc_status gc_leader_admit(gc_node *node, gc_link *link, const gc_message *hello);
gc_status gc_leader_receive(gc_node *node, gc_link *link, const gc_message *message);
void gc_leader_closed(gc_node *node, gc_task_id id, bool refused);
void gc_leader_call(gc_node *node, gc_task_id id);
gc_time gc_leader_tick(gc_node *node);

/* launchers.c: their connections. Only an established leader has any, and it never resigns. */
gc_status gc_launchers_book(gc_node *node, gc_link *link, uint64_t count);
void gc_launchers_answer(gc_node *node);
void gc_launchers_closed(gc_node *node, const gc_link *link);
void gc_launchers_release(gc_leader *leader);

/* replication.c: entries, views, and releasing what they cause. */
gc_replica_hooks gc_replication_hooks(gc_node *node);
gc_status gc_replication_append(gc_node *node, gc_task_id sender, const gc_message *message,
                                gc_task_id *id);
/* For an entry of the leader's own, which only a shortage can fail. */
void gc_replication_record(gc_node *node, gc_message message);
/* Sends a task what is released of its outbox. */
void gc_replication_send(gc_node *node, gc_task_id id);
void gc_replication_advance(gc_node *node);

/* standbys.c */
gc_view gc_standbys_choose(const gc_node *node);

/* exclusion.c: deaths, silence, the lease and ballots. */
gc_time gc_exclusion_lease(const gc_node *node);
/* The replicas that are condemned, or those that are not. Returns how many. */
int gc_exclusion_list(const gc_node *node, bool condemned, gc_task_id ids[2 * GC_MAX_REPLICAS]);
void gc_exclusion_send_ballot(gc_node *node, gc_task_id id);
gc_time gc_exclusion_tick(gc_node *node);

/* follower.c: a task's connection. */
void gc_follower_attach(gc_node *node, gc_link *link, gc_task_id leader, uint64_t term);
bool gc_follower_bars(const gc_node *node, gc_task_id id);
gc_status gc_follower_receive(gc_node *node, const gc_message *message);
gc_time gc_follower_tick(gc_node *node);

/* standby.c: keeping a replica, and taking over. */
gc_status gc_standby_receive(gc_node *node, const gc_message *message);
void gc_standby_end_probe(gc_node *node, bool refused);
gc_time gc_standby_tick(gc_node *node);

#endif
