/*
 * One process's part in running the driver, as docs/failover.md describes it. The first driver's
 * node only leads, and without failover it is the only one. A task's node follows a leader, and may
 * stand by and take over. A node does no I/O and reads no clock, so tests run many through any
 * schedule.
 *
 * The caller serialises every call, sets `now` before each, and ticks before it waits. Once
 * `failure` is set, it closes all links and the process's ports, and calls only gc_node_release().
 */
#ifndef GC_DRIVER_NODE_H
#define GC_DRIVER_NODE_H

#include "driver/node/replica.h"

typedef struct gc_instant {
    gc_time running;   /* For silence, which a process that was stopped has not witnessed. */
    gc_time monotonic; /* For leases, which run out all the same. */
} gc_instant;

typedef enum gc_link_role {
    GC_LINK_NEW, /* Accepted, and its first message has yet to be taken. */
    GC_LINK_TO_TASK,
    GC_LINK_TO_LAUNCHER, /* Its `peer` is the number of its booking, or -1. */
    GC_LINK_TO_LEADER,
    GC_LINK_PROBE
} gc_link_role;

/* An authenticated connection. The caller makes it, zeroed but for `reached_at`. */
typedef struct gc_link {
    gc_link_role role;
    gc_task_id peer;
    char reached_at[GC_NUMERIC_HOST_SIZE]; /* This end's address; empty over loopback. */
} gc_link;

/* None of these may call back into the node. A shortage goes to gc_node_check(). */
typedef struct gc_node_io {
    /* Connects, and sends `claim`. NULL if that fails at once; `refused` then says how. */
    gc_link *(*call)(void *context, const gc_contact *callee, const gc_message *claim,
                     bool *refused);
    void (*send)(void *context, gc_link *link, const gc_message *message);
    /* What was sent still goes. The node hears no more of the link. */
    void (*close)(void *context, gc_link *link);
    bool (*has_input)(void *context, gc_link *link);
    void (*deliver)(void *context, const gc_message *message);          /* To a task's session. */
    void (*event)(void *context, gc_task_id task, gc_task_state state); /* The first driver's. */
    void *context;
} gc_node_io;

typedef struct gc_node {
    gc_node_io io;
    gc_task_id self; /* Or GC_FIRST_DRIVER. */
    gc_time timeout; /* The heartbeat timeout. */
    gc_instant now;
    gc_failure failure;

    gc_replica *replica;          /* NULL in a task that has never stood by. */
    struct gc_leader *leader;     /* NULL unless it leads. */
    struct gc_follower *follower; /* NULL in the first driver. */
} gc_node;

/* These two need `io`, `timeout` and `now`, in a node that is otherwise zeroed. */
gc_status gc_node_start_driver(gc_node *node, const gc_job_config *config, bool failover);
/* `link` has just brought `welcome` from the leader at `contact`. */
gc_status gc_node_start_task(gc_node *node, gc_link *link, const gc_contact *contact,
                             const gc_message *welcome);
/* Closes no link. */
void gc_node_release(gc_node *node);

/* After a failure other than GC_ERR_NOMEM, the caller tells the other end, and closes the link. */
gc_status gc_node_receive(gc_node *node, gc_link *link, const gc_message *message);
/* The link has ended, or the call has failed; `refused` if nothing listens at the callee's port. */
void gc_node_closed(gc_node *node, gc_link *link, bool refused);
/* Takes a message of the task's session, for the driver. */
void gc_node_submit(gc_node *node, const gc_message *message);
/* Applies one of the first driver's own entries, as gc_replica_apply() does. */
gc_status gc_node_command(gc_node *node, const gc_message *message, gc_task_id *id);
/* Acts on the time and on all the calls since the last. Returns the running time of the next. */
gc_time gc_node_tick(gc_node *node);

/* Ends the node if `status` is a failure. */
void gc_node_check(gc_node *node, gc_status status);
/* Whether it has nothing that waits to be released. */
bool gc_node_is_idle(const gc_node *node);
/* The term in which it leads, or 0. */
uint64_t gc_node_term(const gc_node *node);
/* In a task: the highest term that it has followed or claimed. */
uint64_t gc_node_followed_term(const gc_node *node);
/* In a task: whether that is a successor's. */
bool gc_node_has_failed_over(const gc_node *node);

#endif
