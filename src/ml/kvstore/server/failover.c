/*
 * Which of a share's two servers is its primary: its own, whenever that has all of it. The other
 * takes over when that one is lost, and gives way to a replacement once it has copied the share.
 */
#include "ml/kvstore/server/private.h"

static int partner_rank(const gc_kv_share *share)
{
    return share->is_own ? gc_kv_backup_rank(share->server->job, share->index) : share->index;
}

static gc_task_id find_partner(const gc_kv_share *share)
{
    return gc_kv_cluster_server(share->server->node->cluster, partner_rank(share));
}

static gc_status take_over(gc_kv_share *share)
{
    share->is_primary = true;
    return share->index == 0 ? gc_kv_workers_announce_again(share) : GC_OK;
}

/* A replacement's updater may need the commands, which it is given with its own share. */
static gc_status stand_in_if_due(gc_kv_share *share)
{
    bool is_ready = share->is_complete && share->server->shares[0].is_complete;
    if (share->is_primary || share->partner >= 0 || !is_ready)
        return GC_OK;
    share->term++;
    return take_over(share);
}

/* Only open rounds are left by now. Their workers will repeat them to the new primary. */
static gc_status give_way(gc_kv_share *share)
{
    share->is_primary = false;
    share->term++;
    for (int i = 0; i < share->shards.count; i++) {
        gc_kv_shard *shard = share->shards.items[i];
        while (shard->round.count)
            GC_TRY(gc_kv_reply_not_primary(shard->round.items[--shard->round.count]));
    }
    return GC_OK;
}

static gc_status copy_to_partner(gc_kv_share *share)
{
    gc_kv_shard *control = share->shards.items[0];
    GC_TRY(gc_kv_log_append(control, GC_KV_CHANGE_CONTROL, 0));
    for (int i = 0; i < share->commands.count; i++)
        GC_TRY(gc_kv_log_append(control, GC_KV_CHANGE_COMMAND, i));
    for (int i = 1; i < share->shards.count; i++)
        GC_TRY(gc_kv_log_append(share->shards.items[i], GC_KV_CHANGE_STATE, 0));
    return gc_kv_log_append(control, GC_KV_CHANGE_COMPLETE, 0);
}

/* What was waiting for the lost partner now stands on this copy alone. */
static gc_status carry_on_alone(gc_kv_share *share)
{
    share->partner = -1;
    gc_kv_log_discard(&share->log);
    gc_kv_backup_discard(share);
    GC_TRY(stand_in_if_due(share));
    for (int i = 0; i < share->shards.count; i++)
        GC_TRY(gc_kv_primary_resume(share->shards.items[i]));
    return GC_OK;
}

/*
 * A founder's partner may be lost already, and even replaced, so it begins with the founder of that
 * rank. A replacement chooses before it is announced, so that no two wait for each other's copy.
 */
gc_status gc_kv_failover_start(gc_kv_share *share)
{
    const gc_kv_job *job = share->server->job;
    if (job->late) {
        share->partner = find_partner(share);
        return GC_OK;
    }
    share->is_primary = share->is_own;
    if (!job->has_backups)
        return GC_OK;
    share->partner = job->initial_servers.items[partner_rank(share)];
    /* Each server's program sets the first rule, and the primary's is the one that counts. */
    return share->is_own ? gc_kv_log_append(share->shards.items[0], GC_KV_CHANGE_CONTROL, 0)
                         : GC_OK;
}

gc_status gc_kv_failover_follow(gc_kv_share *share)
{
    gc_task_id partner = find_partner(share);
    if (!share->is_complete && (partner < 0 || partner != share->partner))
        return gc_kv_cluster_fail_share(share->server->node->cluster, share->index);
    if (partner == share->partner)
        return GC_OK;
    GC_TRY(carry_on_alone(share));
    share->partner = partner;
    if (partner < 0)
        return GC_OK;
    if (!share->is_own)
        GC_TRY(give_way(share));
    return copy_to_partner(share);
}

gc_status gc_kv_failover_complete(gc_kv_share *share)
{
    gc_kv_server *server = share->server;
    share->is_complete = true;
    if (server->shares[0].is_complete && server->shares[1].is_complete)
        gc_kv_cluster_announce_complete(server->node->cluster);
    if (!share->is_own)
        return GC_OK;
    gc_kv_commands_replay(share);
    GC_TRY(take_over(share));
    return stand_in_if_due(&server->shares[1]);
}
