/*
 * The task's side of membership, as a state machine: a view of the job, and one of each group.
 * Messages, time and the program's calls go in; messages and notifications come out. It does no
 * I/O, reads no clock and never waits, so tests run it against the driver's through any schedule.
 *
 * The caller serialises every call. It may read the fields, and changes them only through these
 * functions and those of epoch_state.h.
 */
#ifndef GC_TASK_VIEW_PRIVATE_H
#define GC_TASK_VIEW_PRIVATE_H

#include "base/array.h"
#include "base/clock.h"
#include "base/error.h"
#include "task/membership/epoch_state.h"
#include "task/membership/members.h"

#include <sys/queue.h>

typedef struct gc_group_view gc_group_view;

/* None of these may call back into the state machine. */
typedef struct gc_view_outputs {
    bool (*send)(void *context, const gc_message *message); /* False if memory ran out. */
    /* The task has failed, for good. With `tell_driver`, the driver cannot know why. */
    void (*failed)(void *context, const gc_failure *failure, bool tell_driver);
    /* What a collective may be waiting for has come: a revocation, or an address. */
    void (*interrupt)(void *group_context);
    void *context;
} gc_view_outputs;

/* A request to the driver, and then its reply. */
typedef struct gc_rpc {
    LIST_ENTRY(gc_rpc) link;
    uint64_t call;
    bool answered;
    gc_status status;
    int value;
    _Alignas(8) char body[GC_ERROR_TEXT_SIZE + 1];
} gc_rpc;

typedef struct gc_job_view {
    gc_task_id self;
    gc_view_outputs outputs;
    bool started;
    gc_failure failure; /* Final. */
    uint64_t last_call;
    LIST_HEAD(, gc_rpc) rpcs;
    LIST_HEAD(, gc_group_view) groups;
    char peer_error[GC_ERROR_TEXT_SIZE]; /* The latest that any task has reported, or empty. */
    gc_time peer_error_time;
    gc_wire_event events[GC_EVENT_BATCH];
    int event_count, events_taken;
} gc_job_view;

struct gc_group_view {
    LIST_ENTRY(gc_group_view) link;
    gc_job_view *job;
    void *context;
    gc_name name;
    uint32_t id; /* 0 until the first epoch comes, and then fixed. */
    uint64_t entry_call;
    gc_failure denial;     /* Of entry. */
    gc_members members;    /* Of the epoch last adopted; empty before the first. */
    gc_message next_epoch; /* Received and not yet adopted, if it has a body. */
    gc_rpc rpc;            /* Of a split or of leaving. */
    bool voting;           /* The program has not had the verdict on its vote. */

    /* Of the epoch last received. */
    uint64_t epoch;
    gc_epoch_state state;
    gc_failure cause;    /* Of the revocation. */
    uint64_t reported;   /* The driver has compared the signatures before this one. */
    gc_time limit_since; /* 0 unless the driver waits to hear that the limit is reached. */
    bool saw_mismatch;   /* A call has returned GC_ERR_MISMATCH. */
    bool joiners_wait;
    bool has_verdict, verdict;
    GC_ARRAY(void *) addresses; /* By rank; NULL where unknown. */
};

/* The job's view holds nothing once its groups' views are released. */
void gc_job_view_init(gc_job_view *job, gc_task_id self, const gc_view_outputs *outputs);

/* Handles a parsed message of the driver. After a failure, the caller fails the task. */
gc_status gc_job_view_receive(gc_job_view *job, const gc_message *message, gc_time now);
/* Runs the timers, and returns when they next need it. */
gc_time gc_job_view_tick(gc_job_view *job, gc_time now);

/* A message that cannot be sent fails the task. */
void gc_job_view_send(gc_job_view *job, gc_message message);
/* `rpc` gets the reply, if it comes before gc_job_view_end_call(). */
void gc_job_view_call(gc_job_view *job, gc_message message, gc_rpc *rpc);
/* Returns the driver's refusal, or GC_OK even if no reply has come. */
gc_status gc_job_view_end_call(gc_rpc *rpc);

/* Final. The other tasks see a death, and get `text` with it. */
void gc_job_view_fail(gc_job_view *job, gc_status status, const char *text);
/* Revokes every group, only here. */
void gc_job_view_revoke_all(gc_job_view *job, gc_status status, const char *text);
/* Sets the error text to `text`, followed by the peer's error that may have led to it. */
void gc_job_view_explain(const gc_job_view *job, gc_status status, const char *text, gc_time now);
/* False if there is none. Taking a batch's last asks for the next batch. */
bool gc_job_view_take_event(gc_job_view *job, gc_wire_event *event);

void gc_group_view_init(gc_group_view *group, gc_job_view *job, void *context);
void gc_group_view_release(gc_group_view *group);

/* These three are for the job's view. The first cause stands, unless the task has failed. */
void gc_group_view_revoke(gc_group_view *group, gc_status status, const char *text);
gc_status gc_group_view_receive(gc_group_view *group, const gc_message *message, gc_time now);
gc_time gc_group_view_tick(gc_group_view *group, gc_time now);

/* `message` with the group's id and epoch. */
gc_message gc_group_view_address(const gc_group_view *group, gc_message message);

/* Sends a GC_MSG_ENTER. The outcome is `next_epoch` or `denial`. */
void gc_group_view_enter(gc_group_view *group, gc_message request);
/* Asks for `next_epoch`, unless it has asked already. */
void gc_group_view_update(gc_group_view *group, uint64_t step);
/* Makes `next_epoch` the current one. A failure is the task's. */
gc_status gc_group_view_adopt(gc_group_view *group);
/* Asks for a verdict, unless an earlier vote still stands. */
void gc_group_view_vote(gc_group_view *group, bool vote);
bool gc_group_view_take_verdict(gc_group_view *group);
/* The outcome is in `rpc`; with a yes, `subgroup` has its `next_epoch`, unless it is NULL. */
void gc_group_view_split(gc_group_view *group, int colour, int key, gc_group_view *subgroup);
/* The outcome is in `rpc`. With `await_drain` it comes when the others have caught up. */
void gc_group_view_leave(gc_group_view *group, bool await_drain);

/* Revokes here, and has the driver revoke elsewhere. `type` is GC_MSG_FAULT or GC_MSG_REJECTED. */
void gc_group_view_break(gc_group_view *group, gc_message_type type, gc_status status,
                         const char *text);
/* `timeout` is the one that has run out, or 0. */
void gc_group_view_report_stall(gc_group_view *group, int peer, gc_time timeout);
void gc_group_view_report_broken(gc_group_view *group, const char *text);
/* Why the epoch is not usable, for a call to return. */
gc_status gc_group_view_raise(gc_group_view *group);
/* Fails between asking for an epoch and adopting it. */
gc_status gc_group_view_check_not_updating(const gc_group_view *group);

#endif
