/*
 * Workers without servers. Each holds every key, and they work in cycles:
 *
 *   1. Rank 0 lists its ready ops, and all vote on them. Those that everyone has make the plan.
 *   2. Collectives bring each the sums, in memory that nothing else reads yet.
 *   3. After a barrier, each applies them.
 *
 * Whoever passes that barrier knows that all hold the sums. So after a loss the survivors apply
 * the plan if any of them has, or if all of them hold the sums, since a worker that has gone may
 * have passed. Otherwise they forget it and start again.
 */
#ifndef GC_ML_KVSTORE_TEAM_H
#define GC_ML_KVSTORE_TEAM_H

#include "ml/kvstore/store.h"

#include <gc/collective.h>

/* An op that every worker has ready. */
typedef struct gc_kv_move {
    gc_kv_op *op;
    int priority, place;
    bool matches; /* They agree on what it is. */
    bool sparse, compressed, delivered;
    int64_t number;
    gc_kv_value sum; /* Unless it is in the key's spare. */
} gc_kv_move;

typedef struct gc_kv_team {
    gc_kvstore *store;
    gc_group *group;
    unsigned generation; /* Of the group, which each admission replaces. */
    uint64_t cycles;     /* Applied; from 1, so that 0 marks a worker without the state. */
    uint64_t news;
    GC_KV_LIST(gc_kv_key *) offers;
    GC_KV_LIST(gc_kv_move) plan;
    gc_kv_tasks joiners; /* Whom the plan admits. */
    gc_tensor *arena;    /* Where small keys are fused. */
    gc_tensor *codes;    /* Every worker's, of the compressed keys. */
    double stalled_since;
} gc_kv_team;

/* Runs a collective that waits as long as a round may, whatever the task's timeout is. */
gc_status gc_kv_team_run(gc_kv_team *team, gc_collective collective);

/* sums.c: step 2. */
gc_status gc_kv_team_exchange(gc_kv_team *team);

/* Broadcasts a tensor on any device; the root sends `from`. */
gc_status gc_kv_team_broadcast(gc_kv_team *team, const gc_tensor *from, gc_tensor *to, int root);

/* admission.c */
gc_status gc_kv_team_enter(gc_kv_team *team);
/* For a store that fails before it has a team: the other founders would wait for it in theirs. */
void gc_kv_team_decline(gc_kvstore *store);
gc_status gc_kv_team_name_joiners(gc_kv_team *team);
gc_status gc_kv_team_admit(gc_kv_team *team, uint64_t step);

#endif
