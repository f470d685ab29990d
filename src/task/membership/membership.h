/*
 * A task's membership of one group: what it tells the driver about the group, and the waits for
 * the answers. Every function is safe beside the session's thread. Waits last the task's timeout,
 * unless they take one.
 */
#ifndef GC_TASK_MEMBERSHIP_H
#define GC_TASK_MEMBERSHIP_H

#include "control/door.h"
#include "task/membership/epoch_state.h"
#include "task/membership/members.h"
#include "task/membership/session.h"

typedef struct gc_membership gc_membership;

/* It has no group until it enters one, or a split gives it one. */
gc_status gc_membership_create(gc_session *session, gc_membership **out);
/* Tells the driver nothing. NULL is ignored. */
void gc_membership_free(gc_membership *membership);

/* These take no lock. The addresses never change; the members do, with each epoch adopted. */
gc_session *gc_membership_session(const gc_membership *membership);
const gc_task_config *gc_membership_config(const gc_membership *membership);
const char *gc_membership_name(const gc_membership *membership);
uint32_t gc_membership_group_id(const gc_membership *membership);
const gc_members *gc_membership_members(const gc_membership *membership);
gc_epoch_state *gc_membership_epoch_state(gc_membership *membership);
/* Whether a vote stands, from an agreement that was cut short. */
bool gc_membership_is_voting(const gc_membership *membership);

/* Sends a GC_MSG_ENTER. Any number of threads may then wait; `denied` says that it is final. */
void gc_membership_enter(gc_membership *membership, gc_message request);
gc_status gc_membership_await_entry(gc_membership *membership, bool *denied);

/* Waits for the next epoch, which the caller adopts when it has closed the last's transports. */
gc_status gc_membership_update(gc_membership *membership, uint64_t step);
gc_status gc_membership_adopt(gc_membership *membership);
bool gc_membership_joiners_wait(gc_membership *membership);
gc_status gc_membership_agree(gc_membership *membership, bool vote, bool *verdict);

/* `subgroup` is new, or NULL. The poll waits up to `wait`, and returns whether the answer is in. */
void gc_membership_begin_split(gc_membership *membership, int colour, int key,
                               gc_membership *subgroup);
bool gc_membership_poll_split(gc_membership *membership, gc_time wait);
gc_status gc_membership_end_split(gc_membership *membership, gc_membership *subgroup);

/* With `await_drain`, the end waits until the others have completed this member's collectives. */
void gc_membership_begin_leave(gc_membership *membership, bool await_drain);
gc_status gc_membership_end_leave(gc_membership *membership, gc_time timeout);

/* A GC_MSG_DECLARE or GC_MSG_FETCH. `spec` becomes the operator as the driver has it now. */
gc_status gc_membership_ask_operator(gc_membership *membership, gc_message_type type,
                                     gc_wire_operator *spec);

/* GC_OK, or the revocation. */
gc_status gc_membership_status(gc_membership *membership);
/* As gc_group_subscribe(). */
gc_status gc_membership_subscribe(gc_membership *membership, int *fd);
/* Why the epoch is not usable, for a call to return. */
gc_status gc_membership_raise(gc_membership *membership);
void gc_membership_await_revocation(gc_membership *membership, gc_time wait);
/* Each revokes the group, with gc_last_error() as the cause. A call has broken off, */
void gc_membership_fault(gc_membership *membership, gc_status status);
/* or has been rejected before it began, so that the others may complete the earlier ones, */
void gc_membership_reject(gc_membership *membership, gc_status status);
/* or the program has aborted, which also ends a wait for an update or a verdict. */
void gc_membership_abort(gc_membership *membership, const char *text);
/* `timeout` is the one that has run out, or 0. */
void gc_membership_report_stall(gc_membership *membership, int peer, gc_time timeout);
/* Nothing moves with `rank` over TCP. The driver finds out whether they are cut off. */
void gc_membership_suspect(gc_membership *membership, int rank, bool is_tcp);
/* A transport has failed with gc_last_error(). The driver finds out why, and revokes. */
void gc_membership_report_broken(gc_membership *membership);

/*
 * Has `interrupt` called, with the session's lock held, on a revocation and when an address comes.
 * It replaces the last one, which is not running on return; NULL sets none.
 */
void gc_membership_on_interrupt(gc_membership *membership, void (*interrupt)(void *context),
                                void *context);
/* The memory of such a grant, which the caller then owns; -1 if it has not come within `wait`. */
int gc_membership_take_segment(gc_membership *membership, const gc_grant *grant, gc_time wait);
void gc_membership_publish(gc_membership *membership, const void *address, size_t size);
/* A rank's address, which lives as long as the epoch, or NULL. With `ask`, the driver is asked. */
const void *gc_membership_resolve(gc_membership *membership, int rank, bool ask);

#endif
