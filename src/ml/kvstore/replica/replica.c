#include "ml/kvstore/replica/replica.h"

#include "ml/kvstore/replica/private.h"

#include <math.h>
#include <string.h>

enum {
    /* A cycle ends about here, so that an urgent op never waits long. */
    CYCLE_BYTES = 16 << 20
};

/* Rank 0's description of an op, followed by the key's label in a multiple of 8 bytes. */
typedef struct proposal {
    gc_kv_layout layout;
    int32_t kind, label_size;
} proposal;

/* A worker's vote on one proposal. The votes are reduced by their minimum. */
typedef struct vote {
    int64_t ready, matches, sparse, compressed, negated_priority;
    int64_t idle, yes, admits;
} vote;

gc_status gc_kv_replica_run(gc_kv_replica *replica, gc_collective collective)
{
    collective.struct_size = sizeof collective;
    collective.timeout = replica->node->options.timeout;
    return gc_run(replica->group, &collective);
}

static gc_status broadcast_from_leader(gc_kv_replica *replica, void *bytes, size_t size)
{
    return gc_kv_replica_run(
        replica,
        (gc_collective){.kind = GC_BROADCAST, .recv = bytes, .count = size, .type = GC_UINT8});
}

static gc_status take_ready_ops(gc_kv_replica *replica)
{
    gc_kv_node *node = replica->node;
    for (gc_kv_op *op; (op = gc_kv_engine_take(replica->engine));) {
        if (op->kind == GC_KV_PULL || op->kind == GC_KV_PULL_ROWS) {
            gc_kv_engine_finish(replica->engine, op, gc_kv_op_pull(node->context, op));
            continue;
        }
        if (op->kind == GC_KV_PUSH)
            GC_TRY(gc_kv_op_prepare(node, op));
        GC_TRY(gc_array_append(&replica->ready_keys, op->key));
        op->key->ready_op = op;
    }
    return GC_OK;
}

/* Returns their size, and with `bytes` writes them. */
static size_t write_proposals(const gc_kv_replica *replica, char *bytes)
{
    size_t size = 0;
    for (int i = 0; i < replica->ready_keys.count; i++) {
        const gc_kv_key *key = replica->ready_keys.items[i];
        proposal next = {key->layout, key->ready_op->kind,
                         (int32_t)(strlen(key->label) / 8 * 8 + 8)};
        if (bytes) {
            memcpy(bytes + size, &next, sizeof next);
            memcpy(bytes + size + sizeof next, key->label, next.label_size);
        }
        size += sizeof next + next.label_size;
    }
    return size;
}

static vote make_vote(const gc_kv_op *op, const proposal *proposed)
{
    if (!op || (int)op->kind != proposed->kind)
        return (vote){0};
    return (vote){.ready = 1,
                  .matches = gc_kv_layout_compare(op->key->label, &op->key->layout,
                                                  &proposed->layout) == GC_OK,
                  .sparse = op->inputs.count && op->inputs.items->rows,
                  .compressed = op->kind == GC_KV_PUSH && op->body,
                  .negated_priority = -(int64_t)op->priority,
                  .idle = op->number & GC_KV_IDLE,
                  .yes = op->number & GC_KV_YES,
                  .admits = op->number & GC_KV_ADMITS};
}

static gc_status vote_on_proposals(gc_kv_replica *replica, const char *proposals, size_t count,
                                   vote *votes)
{
    for (size_t i = 0; i < count; i++) {
        const proposal *next = (const proposal *)proposals;
        const char *label = proposals + sizeof *next;
        const gc_kv_key *key = gc_kv_engine_find_key(replica->engine, label);
        gc_kv_op *op = key ? key->ready_op : NULL;
        GC_TRY(gc_array_append(&replica->plan, (gc_kv_planned_op){.op = op, .index = (int)i}));
        votes[i] = make_vote(op, next);
        proposals = label + next->label_size;
    }
    gc_collective tally = {.kind = GC_ALLREDUCE,
                           .send = votes,
                           .recv = votes,
                           .count = count * sizeof *votes / sizeof(int64_t),
                           .type = GC_INT64,
                           .op = GC_MIN};
    GC_TRY(gc_kv_replica_run(replica, tally));
    replica->plan.count = 0;
    for (size_t i = 0; i < count; i++) {
        gc_kv_planned_op planned = replica->plan.items[i];
        const vote *result = &votes[i];
        planned.priority = (int)-result->negated_priority;
        planned.matches = result->matches;
        planned.sparse = result->sparse;
        planned.compressed = result->compressed;
        planned.number = result->idle | result->yes | result->admits;
        if (result->ready)
            replica->plan.items[replica->plan.count++] = planned;
    }
    return GC_OK;
}

static int compare_planned(const void *left, const void *right)
{
    const gc_kv_planned_op *a = left, *b = right;
    return a->priority != b->priority ? (a->priority < b->priority ? 1 : -1) : a->index - b->index;
}

static void order_plan(gc_kv_replica *replica)
{
    qsort(replica->plan.items, replica->plan.count, sizeof *replica->plan.items, compare_planned);
    int kept = 0;
    for (size_t bytes = 0; kept < replica->plan.count && bytes < CYCLE_BYTES; kept++) {
        const gc_kv_planned_op *planned = &replica->plan.items[kept];
        const gc_kv_layout *layout = &planned->op->key->layout;
        if (planned->matches && !planned->sparse)
            bytes += gc_kv_layout_count(layout) * gc_type_size(layout->type);
    }
    replica->plan.count = kept;
}

static gc_status negotiate(gc_kv_replica *replica)
{
    bool leads = gc_group_rank(replica->group) == 0;
    uint64_t sizes[2] = {replica->ready_keys.count, leads ? write_proposals(replica, NULL) : 0};
    GC_TRY(broadcast_from_leader(replica, sizes, sizeof sizes));
    vote *votes = malloc(sizes[0] * sizeof *votes + sizes[1]);
    if (!votes)
        return gc_fail_memory();
    char *proposals = (char *)(votes + sizes[0]);
    if (leads)
        write_proposals(replica, proposals);
    gc_status status = broadcast_from_leader(replica, proposals, sizes[1]);
    if (status == GC_OK)
        status = vote_on_proposals(replica, proposals, sizes[0], votes);
    free(votes);
    if (status == GC_OK)
        order_plan(replica);
    return status;
}

static gc_status apply(gc_kv_node *node, gc_kv_planned_op *planned)
{
    gc_kv_op *op = planned->op;
    gc_kv_key *key = op->key;
    op->number = planned->number;
    if (!planned->matches)
        return gc_fail(GC_ERR_MISMATCH,
                       "workers give key %s different shapes, types or compression", key->label);
    if (op->kind == GC_KV_INIT) {
        GC_TRY(gc_tensor_share(planned->sum.dense, &key->param.value));
    } else if (op->kind == GC_KV_PUSH) {
        bool in_buffer = !planned->sum.dense && !planned->sum.rows;
        gc_kv_value buffer = {.dense = key->sum_buffer};
        gc_status status =
            gc_kv_param_apply(node->context, &node->rule, key->label, &key->layout,
                              in_buffer ? &buffer : &planned->sum, in_buffer, &key->param);
        key->sum_buffer = buffer.dense;
        GC_TRY(status);
    }
    return planned->delivered ? GC_OK : gc_kv_op_pull(node->context, op);
}

static gc_status commit(gc_kv_replica *replica)
{
    replica->cycles++;
    replica->stalled_since = 0;
    for (int i = 0; i < replica->plan.count; i++) {
        gc_kv_op *op = replica->plan.items[i].op;
        if (op->kind == GC_KV_BARRIER && replica->joiners.count)
            GC_TRY(gc_kv_replica_admit(replica, op->step));
    }
    gc_status status = GC_OK;
    for (int i = 0; i < replica->plan.count; i++)
        replica->plan.items[i].op->key->ready_op = NULL;
    for (int i = 0; i < replica->plan.count; i++) {
        status = apply(replica->node, &replica->plan.items[i]);
        /* These would leave this worker's values behind the others'. */
        if (status == GC_ERR_NOMEM || status == GC_ERR_DEVICE)
            return status;
        gc_kv_engine_finish(replica->engine, replica->plan.items[i].op, status);
    }
    int kept = 0;
    for (int i = 0; i < replica->ready_keys.count; i++)
        if (replica->ready_keys.items[i]->ready_op)
            replica->ready_keys.items[kept++] = replica->ready_keys.items[i];
    replica->ready_keys.count = kept;
    return GC_OK;
}

static gc_status regroup(gc_kv_replica *replica, bool has_sums)
{
    gc_group_change change = {.struct_size = sizeof change};
    gc_group_set_step(replica->group, replica->cycles);
    GC_TRY(gc_group_update(replica->group, &change));
    bool all_have_sums;
    GC_TRY(gc_group_agree(replica->group, has_sums, &all_have_sums));
    gc_kv_engine_set_position(replica->engine, gc_group_rank(replica->group),
                              gc_group_size(replica->group));
    return all_have_sums || change.step > replica->cycles ? commit(replica) : GC_OK;
}

/* An admission replaces the group, so a survivor could not ask later: all must agree now. */
static gc_status confirm_plan(gc_kv_replica *replica)
{
    bool agreed = true;
    GC_TRY(replica->joiners.count ? gc_group_agree(replica->group, true, &agreed)
                                  : gc_barrier(replica->group));
    return agreed ? GC_OK : GC_ERR_MEMBERSHIP;
}

/* No op is ready on every worker. Tries again when one is queued, or after a growing pause. */
static gc_status back_off(gc_kv_replica *replica)
{
    gc_time now = gc_now();
    double timeout = replica->node->options.timeout;
    if (replica->stalled_since == 0)
        replica->stalled_since = now;
    double stalled = gc_seconds(now - replica->stalled_since);
    const gc_kv_key *key = replica->ready_keys.items[0];
    if (stalled > timeout)
        return gc_fail(GC_ERR_TIMEOUT, "for %g s, some worker queued other calls but not %s%s",
                       timeout, key->index ? "this one on key " : "the barrier", key->label);
    gc_kv_wakeup_wait(&replica->node->wakeup, now + gc_duration(fmin(50e-6 + stalled / 8, 0.02)));
    return GC_OK;
}

static gc_status run_cycle(gc_kv_replica *replica)
{
    gc_status status = negotiate(replica);
    if (status == GC_OK && !replica->plan.count)
        return back_off(replica);
    if (status == GC_OK)
        status = gc_kv_replica_exchange(replica);
    bool has_sums = status == GC_OK && !replica->joiners.count;
    if (status == GC_OK)
        status = confirm_plan(replica);
    if (status == GC_ERR_MEMBERSHIP)
        return regroup(replica, has_sums);
    return status == GC_OK ? commit(replica) : status;
}

static void forget_plan(gc_kv_replica *replica)
{
    for (int i = 0; i < replica->plan.count; i++)
        gc_kv_value_release(&replica->plan.items[i].sum);
    replica->plan.count = replica->joiners.count = 0;
}

/* An idle worker must regroup too, since a busy one may be waiting to hear how far it got. */
static gc_status check_membership(gc_kv_replica *replica)
{
    gc_kv_cluster *cluster = replica->node->cluster;
    bool changed;
    GC_TRY(gc_kv_cluster_check(cluster, &replica->membership_version, &changed));
    for (int rank = 0; changed && rank < gc_group_size(replica->group); rank++)
        if (gc_kv_cluster_state(cluster, gc_group_member(replica->group, rank)) >= GC_KV_DONE)
            return regroup(replica, false);
    return GC_OK;
}

static gc_status progress(void *state)
{
    gc_kv_replica *replica = state;
    GC_TRY(check_membership(replica));
    GC_TRY(take_ready_ops(replica));
    if (!replica->ready_keys.count) {
        gc_kv_wakeup_wait(&replica->node->wakeup, GC_FOREVER);
        return GC_OK;
    }
    gc_status status = run_cycle(replica);
    forget_plan(replica);
    return status;
}

static gc_status open_replica(gc_kv_node *node, gc_kv_engine *engine, void **state)
{
    gc_kv_replica *replica = *state = calloc(1, sizeof *replica);
    if (!replica)
        return gc_fail_memory();
    replica->node = node;
    replica->engine = engine;
    return gc_kv_replica_enter(replica);
}

static void leave(void *state)
{
    gc_kv_replica *replica = state;
    gc_group_free(replica->group);
    replica->group = NULL;
}

static void close_replica(void *state)
{
    gc_kv_replica *replica = state;
    leave(replica);
    gc_tensor_free(replica->fusion_buffer);
    gc_tensor_free(replica->codes);
    free(replica->ready_keys.items);
    free(replica->plan.items);
    free(replica->joiners.items);
    free(replica);
}

const gc_kv_backend gc_kv_replica_backend = {.blocks = true,
                                             .open = open_replica,
                                             .progress = progress,
                                             .leave = leave,
                                             .close = close_replica};
