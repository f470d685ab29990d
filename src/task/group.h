/* A task's handle on a group. */
#ifndef GC_TASK_GROUP_H
#define GC_TASK_GROUP_H

#include "operators/executor.h"
#include "operators/host/steps.h"
#include "task/collective/plan.h"
#include "task/membership/members.h"
#include "task/task.h"
#include "transport/fabric/endpoint.h"

enum {
    GC_SIGNATURE_WORDS = sizeof(gc_signature) / sizeof(uint64_t)
};

/*
 * How the current epoch stands: what the session's thread and the thread that runs collectives
 * share. The task's lock guards all but the atomics, which keep it off the collectives' path.
 */
typedef struct gc_standing {
    atomic_int revoked; /* A status. */
    _Atomic uint64_t limit;
    _Atomic uint64_t started, completed;
    _Atomic uint64_t history[GC_HISTORY][GC_SIGNATURE_WORDS];

    uint64_t epoch;
    gc_failure cause;
    uint64_t reported;   /* The driver has compared the signatures before this one. */
    gc_time limit_since; /* 0 unless the driver waits to hear that the limit is reached. */
    bool saw_mismatch;   /* A call has returned GC_ERR_MISMATCH. */
    bool joiners_wait;
    bool has_verdict, verdict;
    GC_ARRAY(void *) addresses; /* By rank; NULL where unknown. */
} gc_standing;

/* An epoch's transports, opened by its first collective. */
typedef struct gc_channel {
    bool open;
    /* These two change under the task's lock, which lets a revocation wake their sleeper. */
    gc_segment segment;
    gc_endpoint *endpoint;
    gc_host host;
    gc_routes routes;
    gc_executor executor;
} gc_channel;

/* Started collectives, which one thread at a time runs in order. */
typedef struct gc_queue {
    atomic_int outstanding; /* While it is 0, the issuing thread has the group to itself. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    STAILQ_HEAD(, gc_queued) waiting;
    bool running, stopping;
    pthread_t runner;
    gc_failure refusal; /* Of a call that came after those waiting. */
    gc_thread thread;
} gc_queue;

/* The last shorthand call of one kind. An iterative program repeats it, and so skips its checks. */
typedef struct gc_cached_plan {
    bool valid;
    gc_collective collective;
    gc_plan plan;
} gc_cached_plan;

struct gc_group {
    gc_task *task;
    unsigned generation;
    gc_name name;
    bool declared; /* By the driver, so that a task that has freed it may enter it again. */

    /* The issuing thread's. */
    gc_members members;
    uint64_t step;
    bool voting;
    LIST_HEAD(, gc_operator) operators;
    gc_question farewell;
    gc_cached_plan plan_cache[GC_PUBLIC_KIND_LIMIT];

    /* Of whichever thread runs collectives. */
    uint64_t digest;
    int one_way_calls; /* Since every rank last had to hear from every other. */
    gc_wait_policy wait_policy;
    gc_channel channel;
    gc_queue queue;

    /* NULL until a collective, or a message, on device memory. */
    struct gc_gpu *gpu;
    struct gc_staged_messages *_Atomic staged_messages;

    /* Under the task's lock. */
    LIST_ENTRY(gc_group) link;
    uint32_t id; /* 0 until the driver has given the first epoch. */
    uint64_t entry_call;
    gc_failure denial;
    int entrants; /* Threads that wait for the first epoch. */
    bool entered;
    gc_message news; /* An epoch that the issuing thread has yet to take up, if it has a body. */
    bool updating;   /* From asking for an epoch until taking it up; written by the issuer only. */
    unsigned aborts;
    gc_standing standing;
};

/* group.c */
gc_status gc_group_check(const gc_group *group);
/* With the task's lock held: lists a handle that has no epoch yet. NULL if there is no memory. */
gc_group *gc_group_new(gc_task *task, const gc_name name);
gc_status gc_group_fail_updating(const gc_group *group);
void gc_group_announce_leave(gc_group *group);
gc_status gc_group_finish_leave(gc_group *group, gc_time patience);
void gc_group_destroy(gc_group *group);

/* update.c. With the task's lock held: takes up `news`. A failure is final. */
gc_status gc_group_adopt_news(gc_group *group);

/* standing.c. All are called with the task's lock held. */
gc_status gc_standing_receive(gc_task *task, const gc_message *message);
/* Only here; the driver is not told. The first cause stands, unless the task itself has failed. */
void gc_standing_revoke(gc_group *group, gc_status status, const char *text);
/* Revokes here, and has the driver revoke elsewhere. `type` is GC_MSG_FAULT or GC_MSG_REJECTED. */
void gc_standing_break(gc_group *group, gc_message_type type, gc_status status, const char *text);
/* Tells the driver when the limit is reached, and returns when to look again. */
gc_time gc_standing_watch_limit(gc_group *group, gc_time now);
void gc_standing_report(gc_group *group, uint64_t probe);
/* Sends `message` with the signatures that the driver has not had; as a `question`, unless NULL. */
void gc_standing_send_history(gc_group *group, gc_message message, gc_question *question);
/* A GC_MSG_UPDATE or GC_MSG_LEAVE that says where this member stops. */
gc_message gc_standing_stop(const gc_group *group, gc_message_type type);
/* `message` with the group's id and epoch. */
gc_message gc_standing_address(const gc_group *group, gc_message message);
void gc_standing_release(gc_standing *standing);

/* sequence.c: every call takes the next place in the epoch's sequence, between these two. */
gc_status gc_sequence_begin(gc_group *group, gc_signature *signature, double timeout);
/* `mutual` says that the call heard from every rank. A failure revokes the group. */
gc_status gc_sequence_end(gc_group *group, gc_status status, bool mutual);
/* Takes a place for a call that moves no data. */
void gc_sequence_mark(gc_group *group, int kind);
/* Ends this rank's part in the epoch, for a call that never began. Returns what to tell the user.
 */
gc_status gc_sequence_refuse(gc_group *group, gc_status status);
/* Begins, runs and ends. */
gc_status gc_sequence_perform(gc_group *group, gc_plan *plan);
/* For a call that begins, runs and ends in its own way. The profiler sees it as any other. */
gc_status gc_sequence_perform_with(gc_group *group, gc_plan *plan,
                                   gc_status (*perform)(gc_group *, gc_plan *));
/* Waits, as any wait of a collective does, until `ready` holds under the task's lock. */
gc_status gc_sequence_await(gc_group *group, int peer, bool (*ready)(gc_group *, void *),
                            void *context);
void gc_sequence_init(gc_group *group);

/* channel.c */
gc_status gc_channel_open(gc_group *group);
gc_status gc_channel_run(gc_group *group, gc_call *call);
/* Runs the single schedule that `build` describes. */
gc_status gc_channel_run_custom(gc_group *group, gc_call *call, gc_build_fn *build);
/* Afterwards no buffer is touched. Not with the task's lock held. */
void gc_channel_close(gc_group *group);
/* With the task's lock held. */
void gc_channel_interrupt(gc_channel *channel);

/* queue.c */
void gc_queue_init(gc_queue *queue);
/* Takes over the plan's tables. `request` is NULL if nobody will wait. */
gc_status gc_queue_add(gc_group *group, const gc_plan *plan, const gc_collective *collective,
                       gc_request **request);
/* Like gc_sequence_refuse(), but after the collectives already started. */
gc_status gc_queue_refuse(gc_group *group, gc_status status);
/* Whether this thread is running one of them, and so is in a callback. */
bool gc_queue_runs_here(gc_queue *queue);
void gc_queue_drain(gc_queue *queue);
void gc_queue_stop(gc_queue *queue);

/* collective.c: gc_run() for the library's own collectives, whose signatures give `as` instead. */
gc_status gc_run_as(gc_group *group, const gc_collective *collective, int as);

/* gpu*.c: collectives on device memory. The first is gc_queue_add() for them. */
gc_status gc_gpu_start(gc_group *group, gc_plan *plan, const gc_collective *collective,
                       gc_request **request);
gc_status gc_gpu_perform(gc_group *group, gc_plan *plan);
/* Ends the epoch: frees every stream that waits, and aborts the communicator. */
void gc_gpu_halt(struct gc_gpu *gpu);
void gc_gpu_free(struct gc_gpu *gpu);

/* device/messages.c: messages on device memory. NULL is ignored. */
gc_status gc_staged_messages_start(gc_group *group, const gc_collective *given,
                                   gc_request **request);
/* Waits until the messenger has every send. Receives that it does not have by then fail. */
void gc_staged_messages_close(struct gc_staged_messages *staging);
/* After the messenger has ended the group's requests. */
void gc_staged_messages_free(struct gc_staged_messages *staging);

/* named.c */
void gc_operators_follow_epoch(gc_group *group);
void gc_operators_free(gc_group *group);

#endif
