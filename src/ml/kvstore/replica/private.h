/*
 * A replica's state. The workers proceed in cycles:
 *
 *   1. Rank 0 lists its ready ops, and all vote on them. Those that everyone has make the plan.
 *   2. Collectives give each worker the sums, in memory that nothing else reads yet.
 *   3. After a barrier, each applies them.
 *
 * Whoever passes that barrier knows that all hold the sums. So after a loss the survivors apply
 * the plan if any of them has, or if all of them hold the sums, since a worker that has gone may
 * have passed. Otherwise they forget it and start again.
 */
#ifndef GC_ML_KVSTORE_REPLICA_PRIVATE_H
#define GC_ML_KVSTORE_REPLICA_PRIVATE_H

#include "ml/kvstore/replica/replica.h"

#include <gc/collective.h>

/* An op that every worker has ready. */
typedef struct gc_kv_planned_op {
    gc_kv_op *op;
    int priority, index;
    bool matches; /* They agree on what it is. */
    bool sparse, compressed;
    bool delivered; /* The output is filled already. */
    int64_t number;
    gc_kv_value sum; /* Unless it is in the key's sum buffer. */
} gc_kv_planned_op;

typedef struct gc_kv_replica {
    gc_kv_node *node;
    gc_kv_engine *engine;
    gc_group *group;
    unsigned generation; /* Of the group, which each admission replaces. */
    uint64_t cycles;     /* Applied; from 1, so that 0 marks a worker without the state. */
    uint64_t membership_version;
    GC_ARRAY(gc_kv_key *) ready_keys;
    GC_ARRAY(gc_kv_planned_op) plan;
    gc_kv_tasks joiners;      /* The late workers that the plan admits. */
    gc_tensor *fusion_buffer; /* Where small keys are fused. */
    gc_tensor *codes;         /* Every worker's, of the compressed keys. */
    gc_time stalled_since;
} gc_kv_replica;

/* Runs a collective that waits as long as a round may, whatever the task's timeout is. */
gc_status gc_kv_replica_run(gc_kv_replica *replica, gc_collective collective);

/* sums.c: step 2. */
gc_status gc_kv_replica_exchange(gc_kv_replica *replica);

/* Broadcasts a tensor on any device; the root sends `from`. */
gc_status gc_kv_replica_broadcast(gc_kv_replica *replica, const gc_tensor *from, gc_tensor *to,
                                  int root);

/* admission.c */
gc_status gc_kv_replica_enter(gc_kv_replica *replica);
gc_status gc_kv_replica_list_joiners(gc_kv_replica *replica);
gc_status gc_kv_replica_admit(gc_kv_replica *replica, uint64_t step);

#endif
