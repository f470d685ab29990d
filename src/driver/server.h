/* A node's sockets: listening, calling, proofs of the token, and strangers.
 * The caller serialises every call but gc_server_await(). */
#ifndef GC_DRIVER_SERVER_H
#define GC_DRIVER_SERVER_H

#include "control/acceptor.h"
#include "control/auth.h"
#include "control/connection.h"
#include "driver/embedded.h"
#include "driver/node/node.h"

#include <sys/queue.h>

typedef enum gc_client_state {
    GC_CLIENT_STRANGER,   /* Accepted, and has not proved the token. */
    GC_CLIENT_CALLING,    /* Its challenge is awaited, */
    GC_CLIENT_CHALLENGED, /* and then its proof. */
    GC_CLIENT_TRUSTED,
    GC_CLIENT_CLOSED /* It is freed at the end of the turn. */
} gc_client_state;

typedef struct gc_client {
    gc_link link; /* First, so that each points to the other. */
    TAILQ_ENTRY(gc_client) list_link, unflushed_link;
    gc_client_state state;
    gc_connection connection;
    bool unflushed, blocked;
    gc_time accepted;
    gc_handshake handshake;
    const gc_key *key; /* Of the handshake. */
    gc_message claim;  /* Of a call, until it is sent. */
    gc_contact caller;
} gc_client;

TAILQ_HEAD(gc_client_list, gc_client);

typedef struct gc_server {
    gc_node node;
    gc_key key, job_key;
    uint8_t job_nonce[GC_NONCE_SIZE];
    gc_challenge_flags flags;
    bool failure_ends_job; /* Otherwise the tasks are left to a successor. */
    int stranger_limit;
    void (*event)(void *context, gc_task_id task, gc_task_state state);
    void *context;

    int poller, wake;
    int spare; /* Given up to tell a task that the driver is out of descriptors. */
    gc_acceptor listener;
    gc_acceptor joiners_listener;    /* A task's second, at an address that joiners know. */
    struct gc_client_list strangers; /* The oldest first. */
    struct gc_client_list others, closed, unflushed;
    int stranger_count;
    int answered;       /* Clients that were admitted, or told why not. */
    gc_client *session; /* Of the task whose node this is. */
} gc_server;

/* Leaves the server safe to close, whatever else fails. Its node is ready to be started. */
void gc_server_init(gc_server *server);
/* Takes over `listener`. With a closed one it serves only adopted connections. */
gc_status gc_server_open(gc_server *server, gc_acceptor *listener, const gc_key *key,
                         const uint8_t job_nonce[GC_NONCE_SIZE]);
/* Releases the node too. */
void gc_server_close(gc_server *server);

/* Takes over a connected socket, as if it had been accepted; a failure closes it. */
gc_status gc_server_adopt(gc_server *server, int fd);
/* Starts a task's node. It takes over the connection of `admission`, and `session`. */
gc_status gc_server_follow(gc_server *server, gc_admission *admission, int session);
/* Listens for joiners too, if it does not yet, and those of `addresses` that are here are free. */
void gc_server_listen_for_joiners(gc_server *server, const gc_sockaddrs *addresses);

/* gc_node_command(), from outside a turn. */
gc_status gc_server_command(gc_server *server, gc_message message, gc_task_id *id);

/* Does what is ready, and returns when the next turn is due. */
gc_time gc_server_turn(gc_server *server);
void gc_server_await(const gc_server *server, gc_time deadline);

#endif
