/* Listening, accepting, and the turn. */
#include "driver/server_private.h"

#include "base/fork.h"
#include "base/log.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>

#define HANDSHAKE_TIMEOUT (10 * GC_SECOND)
#define CANNOT_ACCEPT "the driver cannot accept another task"

/* Bounds on one turn's work for one socket, so that none can starve the rest. */
enum {
    EVENT_BATCH = 256,
    ACCEPT_BATCH = 64,
    MESSAGE_BATCH = 256
};

static void read_clocks(gc_server *server)
{
    server->node.now = (gc_instant){gc_now(), gc_monotonic()};
}

void gc_server_init(gc_server *server)
{
    *server = (gc_server){.node.io = gc_links_io(server), .poller = -1, .wake = -1, .spare = -1};
    TAILQ_INIT(&server->strangers);
    TAILQ_INIT(&server->others);
    TAILQ_INIT(&server->closed);
    TAILQ_INIT(&server->unflushed);
    read_clocks(server);
}

static bool watch_listener(gc_server *server, gc_acceptor *listener)
{
    for (int i = 0; i < listener->count; i++)
        if (gc_server_watch(server, EPOLL_CTL_ADD, listener->fds[i], EPOLLIN, listener))
            return false;
    return true;
}

gc_status gc_server_open(gc_server *server, gc_acceptor *listener, const gc_key *key,
                         const uint8_t job_nonce[GC_NONCE_SIZE])
{
    server->listener = *listener;
    *listener = (gc_acceptor){0};
    server->key = *key;
    memcpy(server->job_nonce, job_nonce, GC_NONCE_SIZE);
    gc_key_for_job(&server->job_key, key, job_nonce);
    server->flags |= gc_acceptor_flags(&server->listener);

    GC_TRY(gc_event_open(&server->wake));
    GC_TRY(gc_event_open(&server->spare));
    server->poller = gc_fd_own(epoll_create1(EPOLL_CLOEXEC));
    if (server->poller < 0 ||
        gc_server_watch(server, EPOLL_CTL_ADD, server->wake, EPOLLIN, &server->wake) ||
        !watch_listener(server, &server->listener))
        return gc_fail_errno("cannot watch the driver's sockets");
    return GC_OK;
}

void gc_server_listen_for_joiners(gc_server *server, const gc_sockaddrs *addresses)
{
    gc_acceptor *listener = &server->joiners_listener;
    if (!listener->count && !server->node.failure.status &&
        gc_acceptor_open_at(listener, addresses) == GC_OK && !watch_listener(server, listener))
        gc_acceptor_close(listener);
}

/* Ports close first, so that whoever calls back is refused. */
static void close_ports(gc_server *server)
{
    gc_acceptor_close(&server->listener);
    gc_acceptor_close(&server->joiners_listener);
}

static void disconnect_all(gc_server *server, struct gc_client_list *list)
{
    const gc_failure *failure = &server->node.failure;
    for (gc_client *client = TAILQ_FIRST(list), *next; client; client = next) {
        next = TAILQ_NEXT(client, list_link);
        if (failure->status && (server->failure_ends_job || client == server->session))
            gc_client_send_last(server, client, failure->status, failure->text);
        gc_client_disconnect(server, client);
    }
}

void gc_server_close(gc_server *server)
{
    close_ports(server);
    disconnect_all(server, &server->strangers);
    disconnect_all(server, &server->others);
    gc_clients_free_closed(server);
    gc_node_release(&server->node);
    gc_fd_close(&server->poller);
    gc_fd_close(&server->wake);
    gc_fd_close(&server->spare);
}

gc_status gc_server_command(gc_server *server, gc_message message, gc_task_id *id)
{
    read_clocks(server);
    gc_event_raise(server->wake);
    return gc_node_command(&server->node, &message, id);
}

void gc_driver_reject(int fd, const char *text)
{
    gc_connection refused = {.fd = fd};
    gc_connection_send_last(&refused, (gc_message){.type = GC_MSG_FATAL, .value = GC_ERR_DRIVER},
                            text);
    gc_connection_close(&refused);
}

/* This thread's last error is the reason. */
static void reject(gc_server *server, int fd)
{
    gc_failure reason;
    gc_failure_set(&reason, GC_ERR_DRIVER, gc_last_error());
    server->answered++;
    gc_driver_reject(fd, reason.text);
    if (server->node.leader)
        gc_server_command(
            server, gc_message_with_text((gc_message){.type = GC_MSG_CANNOT_ACCEPT}, reason.text),
            NULL);
}

gc_status gc_server_adopt(gc_server *server, int fd)
{
    gc_client *client = gc_client_add(server, fd, GC_CLIENT_STRANGER);
    if (!client) {
        gc_status status = gc_fail_errno(CANNOT_ACCEPT);
        reject(server, fd);
        return status;
    }
    gc_random_nonce(client->handshake.driver_nonce);
    gc_client_queue(server, client,
                    &(gc_message){.type = GC_MSG_CHALLENGE,
                                  .step = server->node.timeout,
                                  .value = server->flags,
                                  .body = client->handshake.driver_nonce,
                                  .body_size = GC_NONCE_SIZE});
    return GC_OK;
}

/* With no descriptor left, it drops an unauthenticated client, or else rejects the new one. */
static void handle_exhaustion(gc_server *server, const gc_acceptor *listener)
{
    gc_explain_errno(CANNOT_ACCEPT);
    if (!TAILQ_EMPTY(&server->strangers)) {
        gc_client_disconnect(server, TAILQ_FIRST(&server->strangers));
        return;
    }
    gc_fd_close(&server->spare);
    int fd = gc_acceptor_accept(listener);
    if (fd >= 0)
        reject(server, fd);
    gc_node_check(&server->node, gc_event_open(&server->spare));
}

static void accept_clients(gc_server *server, const gc_acceptor *listener)
{
    for (int i = 0; i < ACCEPT_BATCH; i++) {
        int fd = gc_acceptor_accept(listener);
        if (fd < 0) {
            /* Those accepted in this turn get a turn to prove themselves first. */
            if (i == 0 && (errno == EMFILE || errno == ENFILE))
                handle_exhaustion(server, listener);
            else if (errno == ENOMEM || errno == ENOBUFS)
                gc_node_check(&server->node, gc_fail_errno("cannot accept another task"));
            return;
        }
        gc_server_adopt(server, fd);
    }
}

static void drop_strangers(gc_server *server)
{
    gc_client *oldest;
    while ((oldest = TAILQ_FIRST(&server->strangers)) &&
           (server->stranger_count > server->stranger_limit ||
            oldest->accepted < server->node.now.running - HANDSHAKE_TIMEOUT))
        gc_client_disconnect(server, oldest);
}

static void lose(gc_server *server, gc_client *client, bool refused)
{
    if (client == server->session)
        gc_node_check(&server->node, gc_fail(GC_ERR_DRIVER, "the task has failed"));
    gc_client_disconnect(server, client);
    gc_node_closed(&server->node, &client->link, refused);
}

static void dismiss(gc_server *server, gc_client *client, gc_status status)
{
    gc_log(GC_LOG_WARNING, "the driver refused a connection: %s", gc_last_error());
    /* With a timeout, the task is to ask again. */
    if (status != GC_ERR_MEMBERSHIP)
        status = gc_fail(status == GC_ERR_TIMEOUT ? status : GC_ERR_DRIVER,
                         "the driver refused this task: %s", gc_last_error());
    gc_client_send_last(server, client, status, gc_last_error());
    lose(server, client, false);
}

static void serve(gc_server *server, gc_client *client)
{
    const gc_connection *connection = &client->connection;
    for (int i = 0; i < MESSAGE_BATCH || connection->parsed < connection->in.count; i++) {
        if (client->state == GC_CLIENT_CLOSED || server->node.failure.status)
            return;
        gc_message message;
        gc_status status = gc_connection_read(&client->connection, &message);
        if (status == GC_OK && message.type == 0)
            return;
        read_clocks(server);
        if (status == GC_ERR_DRIVER) {
            lose(server, client, false);
            return;
        }
        if (status == GC_OK)
            status = gc_links_receive(server, client, &message);
        if (status == GC_ERR_NOMEM)
            gc_node_check(&server->node, status);
        else if (status != GC_OK && !server->node.failure.status)
            dismiss(server, client, status);
    }
}

gc_status gc_server_follow(gc_server *server, gc_admission *admission, int session)
{
    server->session = gc_client_add(server, session, GC_CLIENT_TRUSTED);
    gc_client *leader =
        server->session ? gc_client_add(server, admission->connection.fd, GC_CLIENT_TRUSTED) : NULL;
    if (!leader) {
        gc_status status = gc_fail_errno("cannot watch the connection to the driver");
        if (!server->session)
            gc_fd_close(&session);
        return status;
    }
    leader->connection = admission->connection;
    admission->connection = (gc_connection){.fd = -1};
    GC_TRY(
        gc_node_start_task(&server->node, &leader->link, &admission->leader, &admission->welcome));
    /* More than the welcome may have been read. */
    serve(server, leader);
    return GC_OK;
}

static void serve_event(gc_server *server, gc_client *client, uint32_t events)
{
    if (client->state == GC_CLIENT_CLOSED || server->node.failure.status)
        return;
    if (client->state == GC_CLIENT_CALLING && events & EPOLLERR) {
        read_clocks(server);
        lose(server, client, gc_socket_error(client->connection.fd) == ECONNREFUSED);
        return;
    }
    if (events & EPOLLOUT)
        gc_client_flush(server, client);
    serve(server, client);
}

static void serve_ready(gc_server *server)
{
    struct epoll_event events[EVENT_BATCH];
    int count = epoll_wait(server->poller, events, EVENT_BATCH, 0);
    bool has_callers = false, has_joiners = false;
    for (int i = 0; i < count; i++) {
        void *what = events[i].data.ptr;
        if (what == &server->listener)
            has_callers = true;
        else if (what == &server->joiners_listener)
            has_joiners = true;
        else if (what == &server->wake)
            gc_event_clear(server->wake);
        else
            serve_event(server, what, events[i].events);
    }
    /* Last, so that strangers have had their say before any is dropped. */
    if (has_callers)
        accept_clients(server, &server->listener);
    if (has_joiners)
        accept_clients(server, &server->joiners_listener);
}

gc_time gc_server_turn(gc_server *server)
{
    serve_ready(server);
    read_clocks(server);
    drop_strangers(server);
    gc_time due = server->node.failure.status ? GC_FOREVER : gc_node_tick(&server->node);
    if (server->node.failure.status) {
        /* Without failover latecomers are told why too, which can take the spare descriptor. */
        if (server->spare < 0 || server->flags & GC_CHALLENGE_FAILOVER)
            close_ports(server);
        disconnect_all(server, &server->strangers);
        disconnect_all(server, &server->others);
        due = GC_FOREVER;
    }
    while (!TAILQ_EMPTY(&server->unflushed))
        gc_client_flush(server, TAILQ_FIRST(&server->unflushed));
    gc_clients_free_closed(server);
    return gc_earlier(due, server->node.now.running + GC_SECOND);
}

void gc_server_await(const gc_server *server, gc_time deadline)
{
    gc_socket_await(server->poller, POLLIN, deadline);
}
