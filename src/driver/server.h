/* The sockets around the state machine: admission by token, heartbeats, and strangers.
 * The caller serialises every call but gc_server_await(). */
#ifndef GC_DRIVER_SERVER_H
#define GC_DRIVER_SERVER_H

#include "base/array.h"
#include "base/error.h"
#include "control/auth.h"
#include "control/connection.h"
#include "control/socket.h"
#include "driver/job.h"

#include <sys/queue.h>

typedef struct gc_client {
    TAILQ_ENTRY(gc_client) link, unflushed_link;
    gc_connection connection;
    gc_task_id task; /* -1 for a stranger: one that has not proved the token. */
    bool local;      /* It came over loopback. */
    bool unflushed, blocked;
    gc_time heard;
    gc_handshake handshake;
} gc_client;

TAILQ_HEAD(gc_client_list, gc_client);

typedef struct gc_server {
    gc_job *job;
    gc_key key;
    uint8_t job_nonce[GC_NONCE_SIZE];
    gc_time heartbeat_timeout;
    int stranger_limit;

    int poller, listener, wake;
    int spare; /* Given up to tell a task that the driver is out of descriptors. */
    /* In each, the one that has been silent longest comes first. */
    struct gc_client_list strangers, tasks;
    struct gc_client_list unflushed;
    int stranger_count;
    int answered; /* Clients that were admitted, or told why not. */
    GC_ARRAY(gc_client *) by_task;
    char external_host[GC_HOST_TEXT_SIZE];
    gc_failure failure; /* Ends the job. */
} gc_server;

/* Leaves the server safe to close, whatever else fails. */
void gc_server_init(gc_server *server);
/* With a NULL address it serves only adopted connections. */
gc_status gc_server_open(gc_server *server, const char *address, char bound[GC_ADDRESS_TEXT_SIZE]);
void gc_server_close(gc_server *server);

/* Takes over a connected socket, as if it had been accepted; a failure closes it. */
gc_status gc_server_adopt(gc_server *server, int fd);

/* The job's `send`, with the server as its context. */
void gc_server_send(gc_server *server, gc_task_id task, const gc_message *message);

/* Ends the job if `status` is a failure. */
void gc_server_check(gc_server *server, gc_status status);

/* Does what is ready, and returns when the next turn is due. */
gc_time gc_server_turn(gc_server *server);
void gc_server_await(const gc_server *server, gc_time deadline);

#endif
