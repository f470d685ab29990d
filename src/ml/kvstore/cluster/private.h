/* A cluster's state. */
#ifndef GC_ML_KVSTORE_CLUSTER_PRIVATE_H
#define GC_ML_KVSTORE_CLUSTER_PRIVATE_H

#include "base/thread.h"
#include "ml/kvstore/cluster/cluster.h"

/* What each member tells the others. */
typedef struct gc_kv_member {
    gc_task_id task;
    gc_kv_role role;
    int type, copies;
    gc_kv_member_state state;
    unsigned serial;
    int servers;     /* As many as the store began with; 0 until this member knows. */
    int rank;        /* Of a server, or -1. */
    int is_complete; /* A server holds its shares in full. */
} gc_kv_member;

struct gc_kv_cluster {
    gc_kv_job job;
    gc_group *group;
    gc_kv_wakeup *wakeup;
    gc_thread watcher;
    /* It sleeps on these: the group's descriptor, and one that is raised for this member's news. */
    int group_fd, news_fd;

    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t changed;
    gc_kv_member self, told;        /* As it is, and as it was in the last exchange. */
    GC_ARRAY(gc_kv_member) members; /* All that there ever were, in order of arrival. */
    uint64_t version;               /* Counts changes to them. */
    GC_ARRAY(gc_kv_member) servers; /* The latest at each rank; its task is -1 if none is known. */
    gc_kv_tasks unseen;             /* Admitted workers that are not among the members yet. */
    bool is_answered;               /* This late worker's receive of its admission has ended. */
    bool stopping;
    gc_failure failure;
};

/* servers.c, all with the lock held. `gathered` is the result of an exchange. */

/* Gives the founding servers their ranks. */
void gc_kv_servers_found(gc_kv_cluster *cluster, gc_kv_member *gathered, int count);

/* Gives this member a vacant rank, if it is a late server and there is one for it. */
void gc_kv_servers_claim(gc_kv_cluster *cluster, const gc_kv_member *gathered, int count);

/* Brings `servers` into line with `members`. */
gc_status gc_kv_servers_update(gc_kv_cluster *cluster);

/* Fails if a share has no server left. */
gc_status gc_kv_servers_check(const gc_kv_cluster *cluster);

#endif
