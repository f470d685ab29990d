/* A task's state, and its session with the driver. */
#ifndef GC_TASK_TASK_H
#define GC_TASK_TASK_H

#include "base/error.h"
#include "base/thread.h"
#include "control/connection.h"
#include "control/door.h"
#include "control/socket.h"
#include "operators/call.h"

#include <gc/codec.h>
#include <gc/driver.h>
#include <sys/queue.h>

/* A question to the driver, on the asker's stack or in its group. */
typedef struct gc_question {
    LIST_ENTRY(gc_question) link;
    uint64_t call;
    bool answered;
    gc_status status;
    int value;
    _Alignas(8) char body[GC_ERROR_TEXT_SIZE + 1];
} gc_question;

/* A segment that has come before its first collective. */
typedef struct gc_delivery {
    gc_parcel parcel;
    int memory;
} gc_delivery;

/* A function or codec that named operators may ask for. Exactly one of the three is set. */
typedef struct gc_registration {
    gc_name name;
    const gc_op *op;
    gc_codec codec;
    gc_merge_fn *merge;
    void *merge_context;
    unsigned merge_flags;
} gc_registration;

struct gc_task {
    /* Fixed once it has joined. */
    unsigned generation;
    gc_task_id id;
    gc_time timeout, heartbeat_period;
    gc_algorithm forced_algorithm;
    gc_key job_key;
    uint64_t tag_seed; /* Secret, so that a stranger cannot guess a fabric tag. */
    gc_driver *hosted_driver;
    struct gc_messenger *messenger;

    /* The session's thread. It never runs user code, so the heartbeat outlasts any computation. */
    gc_thread thread;
    int wake;
    gc_door door;
    char peer_error[GC_ERROR_TEXT_SIZE]; /* The latest that any task has reported, or empty. */
    gc_time peer_error_time;

    /* It guards the rest, and what the session's thread shares of each group. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    gc_connection connection;
    bool started, stopping;
    gc_failure failure;           /* Final. */
    char host[GC_HOST_TEXT_SIZE]; /* The address that peers can reach. */
    uint64_t last_call;
    int event_fd; /* -1 until the task subscribes. */
    gc_wire_event events[GC_EVENT_BATCH];
    int event_count, events_taken;
    LIST_HEAD(, gc_question) questions;
    LIST_HEAD(, gc_group) groups;
    GC_ARRAY(gc_delivery) deliveries;
    GC_ARRAY(gc_registration) registrations;
};

/* Fails for NULL, and in a forked child. */
gc_status gc_task_check(const gc_task *task);

/* Whether a resource has run out. */
static inline bool gc_is_shortage(gc_status status)
{
    return status == GC_ERR_NOMEM || status == GC_ERR_SYSTEM;
}

/* launch.c: the options with every setting filled in. `id` is -1 if the driver is to pick. */
typedef struct gc_launch {
    const char *driver, *token, *host;
    gc_task_id id;
    int size;
    double timeout;
    bool fabric_only, host_driver;
    gc_algorithm algorithm;
    bool through_pmix;                /* The launcher is to carry the driver's address and token, */
    char contact[GC_ERROR_TEXT_SIZE]; /* which are then kept here. */
} gc_launch;

gc_status gc_launch_read(const gc_task_options *options, gc_launch *launch);
void gc_launch_place(const gc_launch *launch, gc_placement *placement);

/* hosting.c: starts the driver if that falls to this task, and completes `launch`. */
gc_status gc_hosting_arrange(gc_task *task, gc_launch *launch);
bool gc_hosting_falls_to(const gc_task *task, const gc_launch *launch);
/* After a failure to join, which ends the driver too: tells the other tasks `why`. */
void gc_hosting_abandon(gc_task *task, const gc_launch *launch, const char *why);

/* handshake.c: connects, unless the task has a connection, and proves the token. */
gc_status gc_handshake_run(gc_task *task, const gc_launch *launch);

/* session.c */
gc_status gc_session_start(gc_task *task);
void gc_session_stop(gc_task *task);
/* On its thread: fails with `text`, followed by the peer's error that may have led to it. */
gc_status gc_session_explain(const gc_task *task, gc_status status, const char *text);
/* These take the lock. A failure is final: the other tasks see a death, and get `text` with it. */
void gc_session_fail(gc_task *task, gc_status status, const char *text);
/* Returns `status`. A shortage fails the task, since others may wait for what it could not do. */
gc_status gc_session_fail_if_short(gc_task *task, gc_status status);
void gc_session_tell(gc_task *task, gc_message message);
void gc_session_copy_host(gc_task *task, char host[GC_HOST_TEXT_SIZE]);

/* The rest are called with the lock held. A message that cannot be sent fails the task. */
void gc_session_send(gc_task *task, gc_message message);
void gc_session_fail_locked(gc_task *task, gc_status status, const char *text);
/* Tells every task of an error that this one survives. */
void gc_session_report_error(gc_task *task, const char *text);
void gc_session_pose(gc_task *task, gc_message message, gc_question *question);
gc_status gc_session_await_answer(gc_task *task, gc_question *question, gc_time patience);
gc_status gc_session_ask(gc_task *task, gc_message message, gc_question *question);
/* Asks whom a wait that has run out was for; `question` gets the names, or an empty string. */
void gc_session_ask_absent(gc_task *task, gc_message about, gc_question *question);
/* The segment of one epoch, or -1. It drops the group's older ones. */
int gc_session_take_delivery(gc_task *task, uint32_t group, uint64_t epoch);

#endif
