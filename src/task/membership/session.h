/*
 * A task's session with the driver: the connection, the thread that serves it, and one lock around
 * the state machine. That thread runs no user code, so the heartbeat outlasts any computation.
 * Every function but start, stop and free is thread-safe.
 */
#ifndef GC_TASK_SESSION_H
#define GC_TASK_SESSION_H

#include "control/auth.h"
#include "control/connection.h"
#include "control/socket.h"
#include "operators/call.h"
#include "task/message/messenger.h"
#include "transport/fabric/network.h"

#include <gc/driver.h>

/* Fixed once the task has joined. */
typedef struct gc_task_config {
    gc_task_id id;
    gc_time timeout, heartbeat_period;
    gc_algorithm forced_algorithm;
    gc_key job_key;
    uint64_t tag_seed;            /* Secret, so that a stranger cannot guess a fabric tag. */
    char host[GC_HOST_TEXT_SIZE]; /* Its address on the way to the driver. */
    gc_network_settings network;
} gc_task_config;

typedef struct gc_session gc_session;

/*
 * On success it has taken over `connection`, which has passed the handshake. It borrows `config`,
 * and until it stops, the driver if that runs in this task.
 */
gc_status gc_session_create(const gc_task_config *config, gc_connection *connection,
                            gc_driver *hosted_driver, gc_session **out);
/* What a messenger needs of the session. */
gc_messenger_options gc_session_messenger_options(gc_session *session);
/* Starts the thread, which also feeds `messenger`, and waits for the job to start. */
gc_status gc_session_start(gc_session *session, gc_messenger *messenger);
/* Ends the thread, and revokes the groups. It may be repeated. These two ignore NULL. */
void gc_session_stop(gc_session *session);
/* Comes after the stop, and after every membership is freed. */
void gc_session_free(gc_session *session);

/* Final. The other tasks see a death, and get `text` with it. */
void gc_session_fail(gc_session *session, gc_status status, const char *text);
/* Returns `status`. A shortage fails the task, since others may wait for what it could not do. */
gc_status gc_session_fail_if_short(gc_session *session, gc_status status);
/* Where this task opens an endpoint, for the session that is `self`. */
gc_status gc_session_locate(void *self, gc_network_choice choice, gc_network *network);

gc_status gc_session_peer_state(gc_session *session, gc_task_id peer, gc_task_state *state);
gc_status gc_session_subscribe(gc_session *session, int *fd);
gc_status gc_session_next_event(gc_session *session, gc_time wait, gc_wire_event *event);
/* `heard` says whether the driver answered, even if with an error. */
gc_status gc_session_goodbye(gc_session *session, bool *heard);

#endif
