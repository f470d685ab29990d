#include "driver/server.h"

#include "base/fork.h"
#include "base/log.h"
#include "driver/embedded.h"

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

void gc_server_init(gc_server *server)
{
    *server = (gc_server){.poller = -1, .listener = -1, .wake = -1, .spare = -1};
    TAILQ_INIT(&server->strangers);
    TAILQ_INIT(&server->tasks);
    TAILQ_INIT(&server->unflushed);
}

static int watch(const gc_server *server, int operation, int fd, uint32_t events, void *what)
{
    struct epoll_event event = {.events = events, .data.ptr = what};
    return epoll_ctl(server->poller, operation, fd, &event);
}

gc_status gc_server_open(gc_server *server, const char *address, char bound[GC_ADDRESS_TEXT_SIZE])
{
    GC_TRY(gc_event_open(&server->wake));
    GC_TRY(gc_event_open(&server->spare));
    if (address)
        GC_TRY(gc_socket_listen(address, &server->listener, bound));
    server->poller = gc_fd_own(epoll_create1(EPOLL_CLOEXEC));
    if (server->poller < 0 || watch(server, EPOLL_CTL_ADD, server->wake, EPOLLIN, &server->wake) ||
        (address && watch(server, EPOLL_CTL_ADD, server->listener, EPOLLIN, &server->listener)))
        return gc_fail_errno("cannot watch the driver's sockets");
    return GC_OK;
}

void gc_server_check(gc_server *server, gc_status status)
{
    if (status == GC_OK || server->failure.status)
        return;
    gc_set_error(GC_ERR_DRIVER, "the driver failed: %s", gc_last_error());
    gc_failure_set(&server->failure, GC_ERR_DRIVER, gc_last_error());
}

static void queue(gc_server *server, gc_client *client, const gc_message *message)
{
    gc_server_check(server, gc_connection_queue(&client->connection, message));
    if (!client->unflushed)
        TAILQ_INSERT_TAIL(&server->unflushed, client, unflushed_link);
    client->unflushed = true;
}

void gc_server_send(gc_server *server, gc_task_id task, const gc_message *message)
{
    if (task < server->by_task.count && server->by_task.items[task])
        queue(server, server->by_task.items[task], message);
}

static void flush(gc_server *server, gc_client *client)
{
    if (client->unflushed)
        TAILQ_REMOVE(&server->unflushed, client, unflushed_link);
    client->unflushed = false;
    bool blocked = gc_connection_flush(&client->connection);
    if (blocked != client->blocked)
        watch(server, EPOLL_CTL_MOD, client->connection.fd, EPOLLIN | (blocked ? EPOLLOUT : 0),
              client);
    client->blocked = blocked;
}

static void disconnect(gc_server *server, gc_client *client)
{
    flush(server, client);
    if (client->task < 0) {
        TAILQ_REMOVE(&server->strangers, client, link);
        server->stranger_count--;
    } else {
        TAILQ_REMOVE(&server->tasks, client, link);
        server->by_task.items[client->task] = NULL;
    }
    watch(server, EPOLL_CTL_DEL, client->connection.fd, 0, NULL);
    gc_connection_close(&client->connection);
    free(client);
}

/* Closes the connection, after sending `status` and `text` unless that is GC_OK. */
static void dismiss(gc_server *server, gc_client *client, gc_status status, const char *text)
{
    gc_task_id task = client->task;
    if (status != GC_OK) {
        gc_connection_send_last(&client->connection,
                                (gc_message){.type = GC_MSG_FATAL, .value = status}, text);
        server->answered += task < 0;
    }
    disconnect(server, client);
    if (task >= 0 && !server->failure.status)
        gc_server_check(server,
                        gc_job_lose(server->job, task,
                                    status == GC_ERR_EVICTED ? GC_TASK_EVICTED : GC_TASK_DEAD));
}

static void disconnect_all(gc_server *server, struct gc_client_list *list)
{
    for (gc_client *client = TAILQ_FIRST(list), *next; client; client = next) {
        next = TAILQ_NEXT(client, link);
        if (server->failure.status)
            dismiss(server, client, server->failure.status, server->failure.text);
        else
            disconnect(server, client);
    }
}

void gc_server_close(gc_server *server)
{
    disconnect_all(server, &server->strangers);
    disconnect_all(server, &server->tasks);
    free(server->by_task.items);
    gc_fd_close(&server->poller);
    gc_fd_close(&server->listener);
    gc_fd_close(&server->wake);
    gc_fd_close(&server->spare);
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
    server->answered++;
    gc_driver_reject(fd, gc_last_error());
    gc_job_cannot_accept(server->job);
}

gc_status gc_server_adopt(gc_server *server, int fd)
{
    gc_client *client = calloc(1, sizeof *client);
    if (!client || watch(server, EPOLL_CTL_ADD, fd, EPOLLIN, client)) {
        gc_status status = gc_fail_errno(CANNOT_ACCEPT);
        free(client);
        reject(server, fd);
        return status;
    }
    *client = (gc_client){.connection.fd = fd, .task = -1, .heard = gc_now()};
    TAILQ_INSERT_TAIL(&server->strangers, client, link);
    server->stranger_count++;
    gc_random_nonce(client->handshake.driver_nonce);
    queue(server, client,
          &(gc_message){.type = GC_MSG_CHALLENGE,
                        .body = client->handshake.driver_nonce,
                        .body_size = GC_NONCE_SIZE});
    return GC_OK;
}

/* With no descriptor left, it drops an unauthenticated client, or else rejects the new one. */
static void handle_exhaustion(gc_server *server)
{
    gc_explain_errno(CANNOT_ACCEPT);
    if (!TAILQ_EMPTY(&server->strangers)) {
        disconnect(server, TAILQ_FIRST(&server->strangers));
        return;
    }
    gc_fd_close(&server->spare);
    int fd = gc_socket_accept(server->listener);
    if (fd >= 0)
        reject(server, fd);
    gc_server_check(server, gc_event_open(&server->spare));
}

static void accept_clients(gc_server *server)
{
    for (int i = 0; i < ACCEPT_BATCH; i++) {
        int fd = gc_socket_accept(server->listener);
        if (fd < 0) {
            /* Those accepted in this turn get a turn to prove themselves first. */
            if (i == 0 && (errno == EMFILE || errno == ENFILE))
                handle_exhaustion(server);
            else if (errno == ENOMEM || errno == ENOBUFS)
                gc_server_check(server, gc_fail_errno("cannot accept another task"));
            return;
        }
        gc_server_adopt(server, fd);
    }
}

static void drop_oldest_strangers(gc_server *server)
{
    for (gc_client *client = TAILQ_FIRST(&server->strangers), *next;
         client && server->stranger_count > server->stranger_limit; client = next) {
        next = TAILQ_NEXT(client, link);
        disconnect(server, client);
    }
}

/* A task that came over loopback learns which of its addresses other hosts can reach. */
static void share_external_address(gc_server *server, gc_client *newcomer)
{
    char host[GC_HOST_TEXT_SIZE];
    newcomer->local = !gc_socket_local_host(newcomer->connection.fd, host);
    bool learnt = !newcomer->local && !server->external_host[0];
    if (learnt)
        memcpy(server->external_host, host, sizeof host);
    gc_message message = {.type = GC_MSG_EXTERNAL_HOST};
    message = gc_message_with_text(message, server->external_host);
    if (newcomer->local && server->external_host[0])
        queue(server, newcomer, &message);
    gc_client *client;
    if (learnt)
        TAILQ_FOREACH (client, &server->tasks, link)
            if (client->local)
                queue(server, client, &message);
}

static gc_status authenticate(gc_server *server, gc_client *client, const gc_message *message)
{
    if (message->type != GC_MSG_HELLO)
        return gc_fail(GC_ERR_FORMAT, "a task must prove the job's token first");
    const gc_hello *hello = message->body;
    memcpy(client->handshake.task_nonce, hello->nonce, GC_NONCE_SIZE);
    if (!gc_verify(&server->key, GC_PURPOSE_TASK, &client->handshake, sizeof client->handshake,
                   hello->proof))
        return gc_fail(GC_ERR_FORMAT, "the token is wrong");

    gc_task_id task = message->task;
    GC_TRY(gc_job_admit(server->job, &hello->placement, message->value, &task));
    while (server->by_task.count <= task)
        if (!gc_array_push(&server->by_task, NULL))
            return gc_fail_memory();
    server->by_task.items[task] = client;
    TAILQ_REMOVE(&server->strangers, client, link);
    server->stranger_count--;
    TAILQ_INSERT_TAIL(&server->tasks, client, link);
    server->answered++;
    client->task = task;
    client->connection.trusted = true;

    gc_welcome welcome;
    memcpy(welcome.job_nonce, server->job_nonce, GC_NONCE_SIZE);
    gc_prove(&server->key, GC_PURPOSE_DRIVER, &client->handshake, sizeof client->handshake,
             welcome.proof);
    queue(server, client,
          &(gc_message){.type = GC_MSG_WELCOME,
                        .task = task,
                        .step = server->heartbeat_timeout,
                        .body = &welcome,
                        .body_size = sizeof welcome});
    share_external_address(server, client);
    return GC_OK;
}

static void serve(gc_server *server, gc_client *client, gc_time now)
{
    for (int i = 0; i < MESSAGE_BATCH || client->connection.parsed < client->connection.in.count;
         i++) {
        gc_message message;
        gc_status status = gc_connection_read(&client->connection, &message);
        if (status == GC_ERR_DRIVER) {
            dismiss(server, client, GC_OK, NULL);
            return;
        }
        if (status == GC_OK && message.type == 0)
            return;
        if (status == GC_OK)
            status = client->task < 0 ? authenticate(server, client, &message)
                                      : gc_job_receive(server->job, client->task, &message, now);
        if (status == GC_ERR_NOMEM) {
            gc_server_check(server, status);
            return;
        }
        if (status != GC_OK) {
            gc_log(GC_LOG_WARNING, "the driver refused a connection: %s", gc_last_error());
            if (status != GC_ERR_MEMBERSHIP)
                status =
                    gc_fail(GC_ERR_DRIVER, "the driver refused this task: %s", gc_last_error());
            dismiss(server, client, status, gc_last_error());
            return;
        }
        client->heard = now;
        TAILQ_REMOVE(&server->tasks, client, link);
        TAILQ_INSERT_TAIL(&server->tasks, client, link);
    }
}

static void serve_ready(gc_server *server, gc_time now)
{
    struct epoll_event events[EVENT_BATCH];
    int count = epoll_wait(server->poller, events, EVENT_BATCH, 0);
    bool can_accept = false;
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr == &server->listener) {
            can_accept = true;
        } else if (events[i].data.ptr == &server->wake) {
            gc_event_clear(server->wake);
        } else if (!server->failure.status) {
            if (events[i].events & EPOLLOUT)
                flush(server, events[i].data.ptr);
            serve(server, events[i].data.ptr, now);
        }
    }
    /* Last, since it may free strangers that `events` names. */
    if (can_accept) {
        accept_clients(server);
        drop_oldest_strangers(server);
    }
}

static void expire(gc_server *server, struct gc_client_list *list, gc_time silent_since)
{
    for (gc_client *client = TAILQ_FIRST(list), *next; client && client->heard < silent_since;
         client = next) {
        next = TAILQ_NEXT(client, link);
        if (client->task < 0) {
            disconnect(server, client);
        } else if (!gc_socket_await(client->connection.fd, POLLIN, 0)) {
            gc_set_error(GC_ERR_EVICTED, "task %d was evicted after %g s without a heartbeat",
                         client->task, gc_seconds(server->heartbeat_timeout));
            dismiss(server, client, GC_ERR_EVICTED, gc_last_error());
        }
    }
}

gc_time gc_server_turn(gc_server *server)
{
    gc_time now = gc_now(), period = server->heartbeat_timeout / 8;
    period = period < GC_SECOND ? period : GC_SECOND;
    serve_ready(server, now);
    expire(server, &server->strangers, now - HANDSHAKE_TIMEOUT);
    expire(server, &server->tasks, now - server->heartbeat_timeout);
    gc_time due = GC_FOREVER;
    if (server->failure.status) {
        disconnect_all(server, &server->strangers);
        disconnect_all(server, &server->tasks);
        /* Latecomers are told why too, which can take the spare descriptor. */
        if (server->spare < 0)
            gc_fd_close(&server->listener);
    } else {
        due = gc_job_tick(server->job, now);
    }
    while (!TAILQ_EMPTY(&server->unflushed))
        flush(server, TAILQ_FIRST(&server->unflushed));
    return due < now + period ? due : now + period;
}

void gc_server_await(const gc_server *server, gc_time deadline)
{
    gc_socket_await(server->poller, POLLIN, deadline);
}
