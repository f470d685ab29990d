#include "ml/kvstore/team.h"

#include <math.h>
#include <string.h>

enum {
    /* A cycle ends about here, so that an urgent op never waits for much. */
    CYCLE_BYTES = 16 << 20
};

/* Rank 0's account of an op, followed by the key's label in a multiple of 8 bytes. */
typedef struct proposal {
    gc_kv_form form;
    int32_t kind, label_size;
} proposal;

/* Reduced by their minimum. */
typedef struct ballot {
    int64_t ready, matches, sparse, compressed, negated_priority;
    int64_t idle, assent, admits;
} ballot;

gc_status gc_kv_team_run(gc_kv_team *team, gc_collective collective)
{
    collective.struct_size = sizeof collective;
    collective.timeout = team->store->options.timeout;
    return gc_run(team->group, &collective);
}

static gc_status hear_leader(gc_kv_team *team, void *bytes, size_t size)
{
    return gc_kv_team_run(
        team,
        (gc_collective){.kind = GC_BROADCAST, .recv = bytes, .count = size, .type = GC_UINT8});
}

static gc_status gather_offers(gc_kv_team *team)
{
    gc_kvstore *store = team->store;
    for (gc_kv_op *op; (op = gc_kv_take(store));) {
        if (op->kind == GC_KV_PULL || op->kind == GC_KV_PULL_ROWS) {
            gc_kv_finish(store, op, gc_kv_op_pull(store->context, op));
            continue;
        }
        if (op->kind == GC_KV_PUSH)
            GC_TRY(gc_kv_op_prepare(store, op));
        GC_TRY(gc_kv_append(&team->offers, op->key));
        op->key->offered = op;
    }
    return GC_OK;
}

/* Returns their size, and with `bytes` writes them. */
static size_t write_proposals(const gc_kv_team *team, char *bytes)
{
    size_t size = 0;
    for (size_t i = 0; i < team->offers.count; i++) {
        const gc_kv_key *key = team->offers.items[i];
        proposal next = {key->form, key->offered->kind, (int32_t)(strlen(key->label) / 8 * 8 + 8)};
        if (bytes) {
            memcpy(bytes + size, &next, sizeof next);
            memcpy(bytes + size + sizeof next, key->label, next.label_size);
        }
        size += sizeof next + next.label_size;
    }
    return size;
}

static ballot cast(const gc_kv_op *op, const proposal *proposed)
{
    if (!op || (int)op->kind != proposed->kind)
        return (ballot){0};
    return (ballot){
        .ready = 1,
        .matches = gc_kv_form_compare(op->key->label, &op->key->form, &proposed->form) == GC_OK,
        .sparse = op->inputs.count && op->inputs.items->rows,
        .compressed = op->kind == GC_KV_PUSH && op->body,
        .negated_priority = -(int64_t)op->priority,
        .idle = op->number & GC_KV_IDLE,
        .assent = op->number & GC_KV_ASSENT,
        .admits = op->number & GC_KV_ADMITS};
}

static gc_status vote(gc_kv_team *team, const char *proposals, size_t count, ballot *ballots)
{
    gc_kvstore *store = team->store;
    for (size_t i = 0; i < count; i++) {
        const proposal *next = (const proposal *)proposals;
        const char *label = proposals + sizeof *next;
        pthread_mutex_lock(&store->bell.lock);
        const gc_kv_key *key = *label ? gc_kv_key_find(store, label) : &store->control;
        pthread_mutex_unlock(&store->bell.lock);
        gc_kv_op *op = key ? key->offered : NULL;
        GC_TRY(gc_kv_append(&team->plan, (gc_kv_move){.op = op, .place = (int)i}));
        ballots[i] = cast(op, next);
        proposals = label + next->label_size;
    }
    gc_collective tally = {.kind = GC_ALLREDUCE,
                           .send = ballots,
                           .recv = ballots,
                           .count = count * sizeof *ballots / sizeof(int64_t),
                           .type = GC_INT64,
                           .op = GC_MIN};
    GC_TRY(gc_kv_team_run(team, tally));
    team->plan.count = 0;
    for (size_t i = 0; i < count; i++) {
        gc_kv_move move = team->plan.items[i];
        const ballot *result = &ballots[i];
        move.priority = (int)-result->negated_priority;
        move.matches = result->matches;
        move.sparse = result->sparse;
        move.compressed = result->compressed;
        move.number = result->idle | result->assent | result->admits;
        if (result->ready)
            team->plan.items[team->plan.count++] = move;
    }
    return GC_OK;
}

static int compare_moves(const void *left, const void *right)
{
    const gc_kv_move *a = left, *b = right;
    return a->priority != b->priority ? (a->priority < b->priority ? 1 : -1) : a->place - b->place;
}

static void order_plan(gc_kv_team *team)
{
    qsort(team->plan.items, team->plan.count, sizeof *team->plan.items, compare_moves);
    size_t kept = 0;
    for (size_t bytes = 0; kept < team->plan.count && bytes < CYCLE_BYTES; kept++) {
        const gc_kv_move *move = &team->plan.items[kept];
        const gc_kv_form *form = &move->op->key->form;
        if (move->matches && !move->sparse)
            bytes += gc_kv_form_count(form) * gc_type_size(form->type);
    }
    team->plan.count = kept;
}

static gc_status negotiate(gc_kv_team *team)
{
    bool leads = gc_group_rank(team->group) == 0;
    uint64_t sizes[2] = {team->offers.count, leads ? write_proposals(team, NULL) : 0};
    GC_TRY(hear_leader(team, sizes, sizeof sizes));
    ballot *ballots = malloc(sizes[0] * sizeof *ballots + sizes[1]);
    if (!ballots)
        return gc_fail_memory();
    char *proposals = (char *)(ballots + sizes[0]);
    if (leads)
        write_proposals(team, proposals);
    gc_status status = hear_leader(team, proposals, sizes[1]);
    if (status == GC_OK)
        status = vote(team, proposals, sizes[0], ballots);
    free(ballots);
    if (status == GC_OK)
        order_plan(team);
    return status;
}

static gc_status apply(gc_kvstore *store, gc_kv_move *move)
{
    gc_kv_op *op = move->op;
    gc_kv_key *key = op->key;
    op->number = move->number;
    if (!move->matches)
        return gc_fail(GC_ERR_MISMATCH,
                       "workers give key %s different shapes, types or compression", key->label);
    if (op->kind == GC_KV_INIT) {
        GC_TRY(gc_tensor_share(move->sum.dense, &key->slot.value));
    } else if (op->kind == GC_KV_PUSH) {
        bool in_spare = !move->sum.dense && !move->sum.rows;
        gc_kv_value spare = {.dense = key->spare};
        gc_status status = gc_kv_slot_apply(store->context, &store->rule, key->label, &key->form,
                                            in_spare ? &spare : &move->sum, in_spare, &key->slot);
        key->spare = spare.dense;
        GC_TRY(status);
    }
    return move->delivered ? GC_OK : gc_kv_op_pull(store->context, op);
}

static gc_status commit(gc_kv_team *team)
{
    team->cycles++;
    team->stalled_since = 0;
    for (size_t i = 0; i < team->plan.count; i++) {
        gc_kv_op *op = team->plan.items[i].op;
        if (op->kind == GC_KV_BARRIER && team->joiners.count)
            GC_TRY(gc_kv_team_admit(team, op->step));
    }
    gc_status status = GC_OK;
    for (size_t i = 0; i < team->plan.count; i++)
        team->plan.items[i].op->key->offered = NULL;
    for (size_t i = 0; i < team->plan.count; i++) {
        status = apply(team->store, &team->plan.items[i]);
        /* These would leave this worker's values behind the others'. */
        if (status == GC_ERR_NOMEM || status == GC_ERR_DEVICE)
            return status;
        gc_kv_finish(team->store, team->plan.items[i].op, status);
    }
    size_t kept = 0;
    for (size_t i = 0; i < team->offers.count; i++)
        if (team->offers.items[i]->offered)
            team->offers.items[kept++] = team->offers.items[i];
    team->offers.count = kept;
    return GC_OK;
}

static gc_status regroup(gc_kv_team *team, bool has_sums)
{
    gc_group_change change = {.struct_size = sizeof change};
    gc_group_set_step(team->group, team->cycles);
    GC_TRY(gc_group_update(team->group, &change));
    bool all_have_sums;
    GC_TRY(gc_group_agree(team->group, has_sums, &all_have_sums));
    gc_kv_set_place(team->store, gc_group_rank(team->group), gc_group_size(team->group));
    return all_have_sums || change.step > team->cycles ? commit(team) : GC_OK;
}

/* An admission ends the group, so no survivor could learn of it later: it needs a verdict. */
static gc_status conclude(gc_kv_team *team)
{
    bool verdict = true;
    GC_TRY(team->joiners.count ? gc_group_agree(team->group, true, &verdict)
                               : gc_barrier(team->group));
    return verdict ? GC_OK : GC_ERR_MEMBERSHIP;
}

/* Workers have different ops ready. One with nothing new tries again, ever more seldom. */
static gc_status stall(gc_kv_team *team)
{
    double now = gc_running_time(), timeout = team->store->options.timeout;
    if (team->stalled_since == 0)
        team->stalled_since = now;
    double stalled = now - team->stalled_since;
    const gc_kv_key *key = team->offers.items[0];
    if (stalled > timeout)
        return gc_fail(GC_ERR_TIMEOUT, "for %g s, some worker queued other calls but not %s%s",
                       timeout, key->index ? "this one on key " : "the barrier", key->label);
    gc_kv_bell_await(&team->store->bell, now + fmin(50e-6 + stalled / 8, 0.02));
    return GC_OK;
}

static gc_status run_cycle(gc_kv_team *team)
{
    gc_status status = negotiate(team);
    if (status == GC_OK && !team->plan.count)
        return stall(team);
    if (status == GC_OK)
        status = gc_kv_team_exchange(team);
    bool has_sums = status == GC_OK && !team->joiners.count;
    if (status == GC_OK)
        status = conclude(team);
    if (status == GC_ERR_MEMBERSHIP)
        return regroup(team, has_sums);
    return status == GC_OK ? commit(team) : status;
}

static void forget_plan(gc_kv_team *team)
{
    for (size_t i = 0; i < team->plan.count; i++)
        gc_kv_value_release(&team->plan.items[i].sum);
    team->plan.count = team->joiners.count = 0;
}

/* An idle worker must regroup too, since a busy one may be waiting to hear how far it got. */
static gc_status heed_news(gc_kv_team *team)
{
    gc_kv_cluster *cluster = &team->store->cluster;
    bool news;
    GC_TRY(gc_kv_cluster_check(cluster, &team->news, &news));
    for (int rank = 0; news && rank < gc_group_size(team->group); rank++)
        if (gc_kv_cluster_standing(cluster, gc_group_member(team->group, rank)) >= GC_KV_DONE)
            return regroup(team, false);
    return GC_OK;
}

static gc_status take_turn(gc_kvstore *store)
{
    gc_kv_team *team = store->link;
    GC_TRY(heed_news(team));
    GC_TRY(gather_offers(team));
    if (!team->offers.count) {
        gc_kv_bell_await(&store->bell, INFINITY);
        return GC_OK;
    }
    gc_status status = run_cycle(team);
    forget_plan(team);
    return status;
}

static gc_status open_team(gc_kvstore *store)
{
    gc_kv_team *team = store->link = calloc(1, sizeof *team);
    if (!team)
        return gc_fail_memory();
    team->store = store;
    return gc_kv_team_enter(team);
}

static void close_team(gc_kvstore *store)
{
    gc_kv_team *team = store->link;
    gc_group_free(team->group);
    gc_tensor_free(team->arena);
    gc_tensor_free(team->codes);
    free(team->offers.items);
    free(team->plan.items);
    free(team->joiners.items);
    free(team);
    store->link = NULL;
}

const gc_kv_backend gc_kv_collective = {open_team, take_turn, close_team};
