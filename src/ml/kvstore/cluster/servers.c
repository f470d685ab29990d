/* Which task is the server of each rank. */
#include "ml/kvstore/cluster/private.h"

#include <stdio.h>

void gc_kv_servers_found(gc_kv_cluster *cluster, gc_kv_member *gathered, int count)
{
    gc_kv_member *self = &cluster->self;
    for (gc_kv_member *member = gathered; member < gathered + count; member++) {
        if (member->role != GC_KV_SERVER)
            continue;
        member->rank = self->servers++;
        member->is_complete = true;
        if (member->task == self->task) {
            self->rank = member->rank;
            self->is_complete = true;
        }
    }
}

static bool is_taken(const gc_kv_member *gathered, int count, int rank)
{
    for (int i = 0; i < count; i++)
        if (gathered[i].rank == rank)
            return true;
    return false;
}

/*
 * The n-th spare takes the n-th vacant rank. An exchange may succeed on some members only, so each
 * spare decides for itself alone, and its claim is in every later exchange.
 */
void gc_kv_servers_claim(gc_kv_cluster *cluster, const gc_kv_member *gathered, int count)
{
    gc_kv_member *self = &cluster->self;
    for (int i = 0; !self->servers && i < count; i++)
        self->servers = gathered[i].servers;
    if (self->role != GC_KV_SERVER || self->rank >= 0 || self->copies == 1)
        return;
    int ahead = 0;
    for (const gc_kv_member *member = gathered; member->task != self->task; member++)
        ahead += member->role == GC_KV_SERVER && member->rank < 0;
    for (int rank = 0; rank < self->servers && self->rank < 0; rank++)
        if (!is_taken(gathered, count, rank) && ahead-- == 0)
            self->rank = rank;
    pthread_cond_broadcast(&cluster->changed);
}

gc_status gc_kv_servers_update(gc_kv_cluster *cluster)
{
    while (cluster->servers.count < cluster->self.servers)
        GC_TRY(gc_array_append(&cluster->servers, (gc_kv_member){.task = -1, .state = GC_KV_GONE}));
    for (int i = 0; i < cluster->members.count; i++) {
        const gc_kv_member *member = &cluster->members.items[i];
        if (member->rank < 0)
            continue;
        gc_kv_member *server = &cluster->servers.items[member->rank];
        if (member->state == GC_KV_ACTIVE || member->task == server->task)
            *server = *member;
    }
    return GC_OK;
}

static bool serves(const gc_kv_cluster *cluster, int rank)
{
    return cluster->servers.items[rank].state == GC_KV_ACTIVE;
}

typedef struct server_name {
    char text[48];
} server_name;

static server_name name_server(const gc_kv_cluster *cluster, int rank)
{
    server_name name;
    gc_task_id task = cluster->servers.items[rank].task;
    if (task < 0 || task == cluster->self.task)
        snprintf(name.text, sizeof name.text, "server %d", rank);
    else
        snprintf(name.text, sizeof name.text, "server %d (task %d)", rank, task);
    return name;
}

static gc_status fail_share(const gc_kv_cluster *cluster, int share)
{
    if (!cluster->job.has_backups)
        return gc_fail(GC_ERR_MEMBERSHIP,
                       "%s is lost, with its part of the store; restart from a checkpoint",
                       name_server(cluster, share).text);
    return gc_fail(GC_ERR_MEMBERSHIP,
                   "%s and %s are lost, with both copies of server %d's part of the store; "
                   "restart from a checkpoint",
                   name_server(cluster, share).text,
                   name_server(cluster, gc_kv_backup_rank(&cluster->job, share)).text, share);
}

gc_status gc_kv_servers_check(const gc_kv_cluster *cluster)
{
    const gc_kv_job *job = &cluster->job;
    for (int share = 0; share < job->servers; share++)
        if (!serves(cluster, share) &&
            !(job->has_backups && serves(cluster, gc_kv_backup_rank(job, share))))
            return fail_share(cluster, share);
    return GC_OK;
}

gc_status gc_kv_cluster_fail_share(gc_kv_cluster *cluster, int share)
{
    pthread_mutex_lock(&cluster->lock);
    gc_status status = fail_share(cluster, share);
    pthread_mutex_unlock(&cluster->lock);
    return status;
}

static gc_kv_member read_server(gc_kv_cluster *cluster, int rank)
{
    pthread_mutex_lock(&cluster->lock);
    gc_kv_member server = cluster->servers.items[rank];
    pthread_mutex_unlock(&cluster->lock);
    return server;
}

gc_task_id gc_kv_cluster_server(gc_kv_cluster *cluster, int rank)
{
    gc_kv_member server = read_server(cluster, rank);
    return server.state == GC_KV_ACTIVE ? server.task : -1;
}

/* The driver hears of a loss before the next exchange does. */
gc_status gc_kv_cluster_count_missing(gc_kv_cluster *cluster, int *count)
{
    int missing = 0;
    for (int rank = 0; rank < cluster->job.servers; rank++) {
        gc_kv_member server = read_server(cluster, rank);
        gc_task_state state = GC_TASK_DEAD;
        if (server.state == GC_KV_ACTIVE && server.is_complete)
            GC_TRY(gc_task_peer_state(cluster->job.task, server.task, &state));
        missing += state != GC_TASK_RUNNING;
    }
    *count = missing;
    return GC_OK;
}
