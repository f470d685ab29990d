/* The server's connections: their lists, their output and their end. */
#include "driver/server_private.h"

#include "base/fork.h"

#include <sys/epoll.h>

int gc_server_watch(const gc_server *server, int operation, int fd, uint32_t events, void *what)
{
    struct epoll_event event = {.events = events, .data.ptr = what};
    return epoll_ctl(server->poller, operation, fd, &event);
}

void gc_client_queue(gc_server *server, gc_client *client, const gc_message *message)
{
    gc_node_check(&server->node, gc_connection_queue(&client->connection, message));
    if (!client->unflushed)
        TAILQ_INSERT_TAIL(&server->unflushed, client, unflushed_link);
    client->unflushed = true;
}

void gc_client_flush(gc_server *server, gc_client *client)
{
    if (client->unflushed)
        TAILQ_REMOVE(&server->unflushed, client, unflushed_link);
    client->unflushed = false;
    bool blocked = gc_connection_flush(&client->connection);
    if (blocked != client->blocked)
        gc_server_watch(server, EPOLL_CTL_MOD, client->connection.fd,
                        EPOLLIN | (blocked ? EPOLLOUT : 0), client);
    client->blocked = blocked;
}

static struct gc_client_list *list_of(gc_server *server, const gc_client *client)
{
    if (client->state == GC_CLIENT_STRANGER)
        return &server->strangers;
    return client->state == GC_CLIENT_CLOSED ? &server->closed : &server->others;
}

void gc_client_set_state(gc_server *server, gc_client *client, gc_client_state state)
{
    TAILQ_REMOVE(list_of(server, client), client, list_link);
    server->stranger_count -= client->state == GC_CLIENT_STRANGER;
    client->state = state;
    client->connection.trusted = state == GC_CLIENT_TRUSTED;
    TAILQ_INSERT_TAIL(list_of(server, client), client, list_link);
}

gc_client *gc_client_add(gc_server *server, int fd, gc_client_state state)
{
    gc_client *client = malloc(sizeof *client);
    if (!client || gc_server_watch(server, EPOLL_CTL_ADD, fd, EPOLLIN, client)) {
        free(client);
        return NULL;
    }
    *client = (gc_client){.state = state,
                          .connection = {.fd = fd, .trusted = state == GC_CLIENT_TRUSTED},
                          .accepted = gc_now()};
    TAILQ_INSERT_TAIL(list_of(server, client), client, list_link);
    server->stranger_count += state == GC_CLIENT_STRANGER;
    return client;
}

void gc_client_disconnect(gc_server *server, gc_client *client)
{
    gc_client_flush(server, client);
    gc_server_watch(server, EPOLL_CTL_DEL, client->connection.fd, 0, NULL);
    gc_fd_close(&client->connection.fd);
    gc_client_set_state(server, client, GC_CLIENT_CLOSED);
    if (client == server->session)
        server->session = NULL;
}

void gc_clients_free_closed(gc_server *server)
{
    for (gc_client *client = TAILQ_FIRST(&server->closed), *next; client; client = next) {
        next = TAILQ_NEXT(client, list_link);
        gc_connection_close(&client->connection);
        free(client);
    }
    TAILQ_INIT(&server->closed);
}

void gc_client_send_last(gc_server *server, gc_client *client, gc_status status, const char *text)
{
    gc_connection_send_last(&client->connection,
                            (gc_message){.type = GC_MSG_FATAL, .value = status}, text);
    server->answered += client->state == GC_CLIENT_STRANGER;
}
