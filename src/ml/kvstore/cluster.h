/*
 * The nodes of a distributed store. A thread on each exchanges a card with the others a few times
 * a second: that finds who is lost, finished or waiting, and lets late workers into the group.
 */
#ifndef GC_ML_KVSTORE_CLUSTER_H
#define GC_ML_KVSTORE_CLUSTER_H

#include "ml/kvstore/bell.h"

#include <gc/ml/kvstore.h>

#define GC_KV_LOST_SERVER                                                                          \
    "server %d (task %d) is lost, with its part of the store; restart from a checkpoint"

typedef enum gc_kv_standing {
    GC_KV_NEW,     /* It has seen no exchange yet. */
    GC_KV_WAITING, /* It came late, and is not admitted. */
    GC_KV_ACTIVE,
    GC_KV_DONE, /* It takes no more part, and waits for the others. */
    GC_KV_GONE
} gc_kv_standing;

typedef struct gc_kv_card {
    gc_task_id task;
    gc_kv_role role;
    int type; /* Of its store. */
    gc_kv_standing standing;
    unsigned serial; /* Tells this store from its process's others. */
} gc_kv_card;

typedef GC_KV_LIST(gc_task_id) gc_kv_tasks;

typedef struct gc_kv_cluster {
    gc_kv_bell *bell; /* Rung for news; its lock guards the second part. */
    gc_task *task;
    gc_group *group; /* For messages. Its collectives are the watcher's. */
    bool owns_task, late;
    gc_kv_tasks servers, founders; /* The founders are the first workers. */
    unsigned serial;               /* The first node's. */
    gc_thread watcher;

    pthread_cond_t changed;
    gc_kv_card self;
    GC_KV_LIST(gc_kv_card) nodes; /* All that there ever were, in order of arrival. */
    uint64_t news;                /* Counts changes to them. */
    bool stopping;
    gc_failure failure;
} gc_kv_cluster;

/* `bell` and the role and type of `self` are set. After a failure, it is still to be closed. */
gc_status gc_kv_cluster_open(gc_kv_cluster *cluster, gc_task *task, gc_group *group,
                             const gc_task_options *joining);

/* Leaves the group, which ends its receives. The task stays until gc_kv_cluster_close(). */
void gc_kv_cluster_withdraw(gc_kv_cluster *cluster);
gc_status gc_kv_cluster_close(gc_kv_cluster *cluster);

void gc_kv_cluster_announce(gc_kv_cluster *cluster, gc_kv_standing standing);

/* Whether there is news since `*seen`. Fails once the job or a server is lost. */
gc_status gc_kv_cluster_check(gc_kv_cluster *cluster, uint64_t *seen, bool *news);

/* GC_KV_NEW for a task that this node has not heard of yet. */
gc_kv_standing gc_kv_cluster_standing(gc_kv_cluster *cluster, gc_task_id task);

/* Appends the workers with that standing. */
gc_status gc_kv_cluster_list(gc_kv_cluster *cluster, gc_kv_standing standing, gc_kv_tasks *workers);

/* Notes that a worker waits no longer, before its own card says so. */
void gc_kv_cluster_admit(gc_kv_cluster *cluster, gc_task_id worker);

/* Waits for a message with `tag` to a late worker, while anyone is left to send it. */
gc_status gc_kv_cluster_await_welcome(gc_kv_cluster *cluster, int64_t tag, double timeout,
                                      gc_tensor **message);

/* Waits until no worker is active. */
gc_status gc_kv_cluster_await_done(gc_kv_cluster *cluster, double timeout);

gc_status gc_kv_cluster_count_dead(gc_kv_cluster *cluster, int nodes, int *count);

/* The place of `task` in `tasks`, or -1. */
int gc_kv_tasks_find(const gc_kv_tasks *tasks, gc_task_id task);

#endif
