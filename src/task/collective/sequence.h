/*
 * A group's calls as a sequence: their signatures, their transports, and what a failure of one
 * does to the rest. One thread at a time uses it, which queue.h sees to.
 */
#ifndef GC_TASK_SEQUENCE_H
#define GC_TASK_SEQUENCE_H

#include "operators/executor.h"
#include "task/collective/plan.h"
#include "task/membership/membership.h"
#include "transport/wait.h"

typedef struct gc_sequence gc_sequence;

/* It borrows `membership`, and is usable after gc_sequence_begin_epoch(). */
gc_status gc_sequence_create(gc_membership *membership, gc_sequence **out);
/* Its epoch must have ended. NULL is ignored. */
void gc_sequence_free(gc_sequence *sequence);
gc_membership *gc_sequence_membership(const gc_sequence *sequence);

/* Follows each epoch that the membership adopts. */
void gc_sequence_begin_epoch(gc_sequence *sequence);
/* Closes the epoch's transports. Afterwards no buffer is touched. */
void gc_sequence_end_epoch(gc_sequence *sequence);
/* Loads what the first collective would, so that its wait does not include that. Thread-safe. */
void gc_sequence_preload(const gc_sequence *sequence);
/* Whether ending the epoch now could drop bytes that other members still need. */
bool gc_sequence_needs_drain(const gc_sequence *sequence);

/* gc_plan_make() for this epoch. It may run beside a collective. */
gc_status gc_sequence_plan(const gc_sequence *sequence, const gc_collective *given, gc_plan *plan);
/* Begins, runs and ends a call. */
gc_status gc_sequence_perform(gc_sequence *sequence, gc_plan *plan);
/* Plans and performs. The signature gives `as` for the kind. */
gc_status gc_sequence_run(gc_sequence *sequence, const gc_collective *collective, int as);
/* Likewise for a shorthand call, whose plan it keeps for a repeat. */
gc_status gc_sequence_run_cached(gc_sequence *sequence, gc_kind kind, const void *send, void *recv,
                                 size_t count, gc_type type, const gc_op *op, int root);
/* `subgroup` is new, or NULL for a negative colour. */
gc_status gc_sequence_split(gc_sequence *sequence, int colour, int key, gc_membership *subgroup);
gc_status gc_sequence_agree(gc_sequence *sequence, bool vote, bool *verdict);
/* Ends this rank's part in the epoch, for a call that never began. Returns `status`. */
gc_status gc_sequence_reject(gc_sequence *sequence, gc_status status);

/* A call that runs in its own way takes its place between these two. A failure revokes. */
gc_status gc_sequence_begin(gc_sequence *sequence, gc_signature *signature, double timeout);
/* `mutual` says that the call heard from every rank. */
gc_status gc_sequence_end(gc_sequence *sequence, gc_status status, bool mutual);
/* Between them, it may run collectives on host memory, run single schedules, and wait. */
gc_status gc_sequence_run_nested(gc_sequence *sequence, const gc_collective *collective);
gc_status gc_sequence_run_schedule(gc_sequence *sequence, gc_call *call, gc_build_fn *build);
gc_wait_policy *gc_sequence_wait_policy(gc_sequence *sequence);

typedef struct gc_device_ops {
    /* Begins, runs and ends a plan that has GC_SIGNATURE_GPU. */
    gc_status (*perform)(void *device, gc_plan *plan);
    /* The epoch's transports are about to close. */
    void (*end_epoch)(void *device);
} gc_device_ops;

void gc_sequence_attach_device(gc_sequence *sequence, const gc_device_ops *ops, void *device);

#endif
