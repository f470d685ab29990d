/*
 * The members of a distributed store. They are those of a group, and tell each other their states
 * once in each of its epochs. A watcher thread on each sleeps until the group is due an update,
 * because a member is lost or has left, a task waits to join, or a member has a new state to tell.
 *
 * The shards that fall to the server of rank r are share r. With backups, the next server holds
 * that share too.
 */
#ifndef GC_ML_KVSTORE_CLUSTER_CLUSTER_H
#define GC_ML_KVSTORE_CLUSTER_CLUSTER_H

#include "base/array.h"
#include "ml/kvstore/cluster/wakeup.h"

#include <gc/collective.h>
#include <gc/ml/kvstore.h>

typedef enum gc_kv_member_state {
    GC_KV_NEW,     /* It has seen no exchange yet. */
    GC_KV_WAITING, /* It came late, and is not admitted. */
    GC_KV_ACTIVE,
    GC_KV_DONE, /* It takes no more part, and waits for the others. */
    GC_KV_GONE
} gc_kv_member_state;

typedef GC_ARRAY(gc_task_id) gc_kv_tasks;

/* Room for a message that lists the largest job's workers. */
#define GC_KV_LONGEST_LIST (65536 * sizeof(gc_task_id) + 1024)

/* What a member learns on joining. It never changes. */
typedef struct gc_kv_job {
    gc_task *task;
    gc_task_id self;
    bool owns_task;
    bool late; /* The store was running already. */
    bool has_backups;
    bool shares_host; /* With another member. */
    int servers;      /* How many ranks there are for them. */
    int server_rank;  /* Of this member, or -1. */
    gc_kv_tasks initial_servers, initial_workers;
    unsigned serial; /* Tells this store from the others of its first member's process. */
} gc_kv_job;

typedef struct gc_kv_cluster gc_kv_cluster;

/* The rank of the other server that holds `share`. */
static inline int gc_kv_backup_rank(const gc_kv_job *job, int share)
{
    return (share + 1) % job->servers;
}

/*
 * Joins over the task and group of `options`, or if it has none as a new task with `joining`. All
 * members must give the same `type`. `wakeup` is signalled at every change of membership.
 * `cluster` is set, and is to be closed, after a failure too.
 */
gc_status gc_kv_cluster_open(const gc_kvstore_options *options, const gc_task_options *joining,
                             int type, gc_kv_wakeup *wakeup, gc_kv_cluster **cluster);

/* Leaves the group, which ends its receives. The task stays until the close. Both accept NULL. */
void gc_kv_cluster_withdraw(gc_kv_cluster *cluster);
gc_status gc_kv_cluster_close(gc_kv_cluster *cluster);

const gc_kv_job *gc_kv_cluster_job(const gc_kv_cluster *cluster);

/* For messages only, since the watcher runs collectives on it. NULL once withdrawn. */
gc_group *gc_kv_cluster_group(const gc_kv_cluster *cluster);

/* Starts a receive that has an on_done. Any thread may, until withdrawal has begun. */
gc_status gc_kv_cluster_post(gc_kv_cluster *cluster, const gc_collective *receive);

/* Sets this member's state, and tells the others. */
void gc_kv_cluster_announce(gc_kv_cluster *cluster, gc_kv_member_state state);

/* Whether membership has changed since version `*seen`. Fails once the job or a share is lost. */
gc_status gc_kv_cluster_check(gc_kv_cluster *cluster, uint64_t *seen, bool *changed);

/* The task that serves at `rank`, or -1. */
gc_task_id gc_kv_cluster_server(gc_kv_cluster *cluster, int rank);

/* Fails, saying that the servers of `share` are lost. */
gc_status gc_kv_cluster_fail_share(gc_kv_cluster *cluster, int share);

/* Tells the others that this replacement holds its shares in full. */
void gc_kv_cluster_announce_complete(gc_kv_cluster *cluster);

/* Whether any other worker is active. */
bool gc_kv_cluster_has_workers(gc_kv_cluster *cluster);

/* Members keep their index, lost ones too. False if there are not that many yet. */
bool gc_kv_cluster_member(gc_kv_cluster *cluster, int index, gc_task_id *task, gc_kv_role *role);

/* GC_KV_NEW for a task that this node has not heard of yet. */
gc_kv_member_state gc_kv_cluster_state(gc_kv_cluster *cluster, gc_task_id task);

/* Appends the workers in that state. */
gc_status gc_kv_cluster_list(gc_kv_cluster *cluster, gc_kv_member_state state,
                             gc_kv_tasks *workers);

/* Notes that a worker waits no longer, before it says so itself. */
gc_status gc_kv_cluster_admit(gc_kv_cluster *cluster, gc_task_id worker);

/* Waits for a message with `tag` to a late worker, while anyone is left to send it. */
gc_status gc_kv_cluster_await_admission(gc_kv_cluster *cluster, int64_t tag, double timeout,
                                        gc_tensor **message);

/* Waits until no worker is active. */
gc_status gc_kv_cluster_await_done(gc_kv_cluster *cluster, double timeout);

/* As gc_kvstore_dead_nodes(). */
gc_status gc_kv_cluster_count_dead(gc_kv_cluster *cluster, int nodes, int *count);

/* As gc_kvstore_missing_servers(). */
gc_status gc_kv_cluster_count_missing(gc_kv_cluster *cluster, int *count);

/* The index of `task` in `tasks`, or -1. */
int gc_kv_tasks_find(const gc_kv_tasks *tasks, gc_task_id task);

#endif
