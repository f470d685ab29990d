#ifndef GC_TASK_SESSION_PRIVATE_H
#define GC_TASK_SESSION_PRIVATE_H

#include "base/thread.h"
#include "control/door.h"
#include "task/membership/checker.h"
#include "task/membership/session.h"
#include "task/membership/tester.h"
#include "task/membership/view_private.h"

/* An epoch's shared memory, which has come before a collective of this task needs it. */
typedef struct gc_early_segment {
    gc_grant grant;
    int memory;
} gc_early_segment;

struct gc_session {
    const gc_task_config *config;
    gc_messenger *messenger;
    gc_thread thread;
    int wake;
    gc_door door;
    gc_checker *checker; /* The thread's, as are the next two. */
    gc_tester *tester;
    bool dismissed; /* By the driver. */

    /* It guards the rest, and every group's view. task/task.h has the lock order. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    gc_connection connection; /* Its output; only the thread reads. */
    gc_driver *hosted_driver;
    bool stopping;
    char host[GC_HOST_TEXT_SIZE];
    int place;    /* Among its host's tasks. */
    int event_fd; /* -1 until the task subscribes. */
    gc_job_view job;
    GC_ARRAY(gc_early_segment) segments;
};

/* What a group's view has as its context. */
typedef struct gc_interrupter {
    gc_session *session;
    void (*interrupt)(void *context); /* May be NULL. */
    void *context;
    const gc_group_view *view;
    int event_fd; /* -1 until the task subscribes to the group. */
} gc_interrupter;

static inline void gc_session_lock(gc_session *session)
{
    pthread_mutex_lock(&session->lock);
}

/* Returns `status`. */
static inline gc_status gc_session_unlock(gc_session *session, gc_status status)
{
    pthread_mutex_unlock(&session->lock);
    return status;
}

/* Sends to the driver, for the session that is `self`. It takes the lock. */
void gc_session_send(void *self, const gc_message *message);

/* The rest are called with the lock held. This one is false if `deadline` has passed. */
static inline bool gc_session_await_change(gc_session *session, gc_time deadline)
{
    return gc_cond_wait_until(&session->changed, &session->lock, deadline);
}

/* Makes the group's descriptor say whether an update is due. */
void gc_session_tell_subscriber(const gc_interrupter *group);
/* Ends the call, whatever it returns. */
gc_status gc_session_await_reply(gc_session *session, gc_rpc *rpc, gc_time timeout);
gc_status gc_session_call(gc_session *session, gc_message message, gc_rpc *rpc);
/* Asks whom a wait that has run out was for. The body of `rpc` gets words for what is missing. */
void gc_session_ask_absent(gc_session *session, gc_message about, gc_rpc *rpc);
/* The memory that came with such a grant, or -1. */
int gc_session_take_segment(gc_session *session, const gc_grant *grant);
/* Closes what a group has left untaken. */
void gc_session_drop_segments(gc_session *session, uint32_t group, uint64_t last_epoch);

#endif
