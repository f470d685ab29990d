/* Connections as the node's links, once both ends have proved the token. */
#include "driver/server_private.h"

#include "base/fork.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

static gc_link *on_call(void *self, const gc_contact *callee, const gc_message *claim,
                        bool *refused)
{
    gc_server *server = self;
    int fd = -1;
    const gc_contact *caller = &((const gc_hello *)claim->body)->contact;
    gc_status status = gc_socket_call(callee, caller, &fd);
    if (status != GC_OK && !TAILQ_EMPTY(&server->strangers)) {
        gc_client_disconnect(server, TAILQ_FIRST(&server->strangers));
        status = gc_socket_call(callee, caller, &fd);
    }
    *refused = status == GC_OK && fd < 0 && errno == ECONNREFUSED;
    gc_client *client = fd < 0 ? NULL : gc_client_add(server, fd, GC_CLIENT_CALLING);
    if (fd >= 0 && !client)
        status = gc_fail_errno("the driver cannot call a task");
    gc_node_check(&server->node, status);
    if (!client) {
        gc_fd_close(&fd);
        return NULL;
    }
    client->claim = *claim;
    client->caller = *caller;
    return &client->link;
}

/* The first answer to a caller carries this end's proof. */
static void on_send(void *self, gc_link *link, const gc_message *message)
{
    gc_server *server = self;
    gc_client *client = (gc_client *)link;
    gc_message own = *message;
    gc_welcome welcome = {0};
    if (own.type == GC_MSG_WELCOME || own.type == GC_MSG_ANSWER || own.type == GC_MSG_REDIRECT) {
        if (own.body_size)
            welcome = *(const gc_welcome *)own.body;
        memcpy(welcome.job_nonce, server->job_nonce, GC_NONCE_SIZE);
        gc_prove(client->key, GC_PURPOSE_DRIVER, &client->handshake, sizeof client->handshake,
                 welcome.proof);
        own.body = &welcome;
        own.body_size = sizeof welcome;
    }
    gc_client_queue(server, client, &own);
}

static void on_close(void *self, gc_link *link)
{
    gc_client_disconnect(self, (gc_client *)link);
}

static bool on_has_input(void *self, gc_link *link)
{
    (void)self;
    return gc_socket_await(((gc_client *)link)->connection.fd, POLLIN, 0);
}

static void on_deliver(void *self, const gc_message *message)
{
    gc_server *server = self;
    gc_client_queue(server, server->session, message);
}

static void on_event(void *self, gc_task_id task, gc_task_state state)
{
    const gc_server *server = self;
    server->event(server->context, task, state);
}

gc_node_io gc_links_io(gc_server *server)
{
    return (gc_node_io){on_call, on_send, on_close, on_has_input, on_deliver, on_event, server};
}

/* A claim is proved with the job's key, so that a later job at the same port is a stranger. */
static gc_status authenticate(gc_server *server, gc_client *client, const gc_message *message)
{
    bool is_claim = message->type == GC_MSG_CLAIM && server->flags & GC_CHALLENGE_FAILOVER;
    if (message->type != GC_MSG_HELLO && !is_claim)
        return gc_fail(GC_ERR_FORMAT, "a task must prove the job's token first");
    const gc_hello *hello = message->body;
    client->key = is_claim ? &server->job_key : &server->key;
    memcpy(client->handshake.task_nonce, hello->nonce, GC_NONCE_SIZE);
    if (!gc_verify(client->key, GC_PURPOSE_TASK, &client->handshake, sizeof client->handshake,
                   hello->proof))
        return gc_fail(GC_ERR_FORMAT, "the token is wrong");
    gc_client_set_state(server, client, GC_CLIENT_TRUSTED);
    server->answered += !is_claim;
    char host[GC_HOST_TEXT_SIZE];
    if (!is_claim && gc_socket_local_host(client->connection.fd, host))
        gc_text_append(client->link.reached_at, sizeof client->link.reached_at, "%s", host);
    /* A launcher sends no heartbeats, and a lost host must not keep its ids. */
    if (gc_message_is_booking(message))
        gc_socket_keep_alive(client->connection.fd, server->node.timeout + GC_SECOND);
    return gc_node_receive(&server->node, &client->link, message);
}

static gc_status continue_call(gc_server *server, gc_client *client, const gc_message *message)
{
    if (client->state == GC_CLIENT_CALLING && message->type == GC_MSG_CHALLENGE) {
        gc_hello hello = {.contact = client->caller};
        gc_answer_challenge(&server->job_key, message, &client->handshake, &hello);
        client->claim.body = &hello;
        gc_client_queue(server, client, &client->claim);
        client->claim.body = NULL;
        gc_client_set_state(server, client, GC_CLIENT_CHALLENGED);
        return GC_OK;
    }
    if (client->state == GC_CLIENT_CALLING || message->type != GC_MSG_ANSWER ||
        !gc_verify(&server->job_key, GC_PURPOSE_DRIVER, &client->handshake,
                   sizeof client->handshake, ((const gc_welcome *)message->body)->proof))
        return gc_fail(GC_ERR_FORMAT, "a stranger answers at a task's port");
    gc_client_set_state(server, client, GC_CLIENT_TRUSTED);
    return gc_node_receive(&server->node, &client->link, message);
}

gc_status gc_links_receive(gc_server *server, gc_client *client, const gc_message *message)
{
    if (client == server->session) {
        gc_node_submit(&server->node, message);
        return GC_OK;
    }
    if (client->state == GC_CLIENT_TRUSTED)
        return gc_node_receive(&server->node, &client->link, message);
    return client->state == GC_CLIENT_STRANGER ? authenticate(server, client, message)
                                               : continue_call(server, client, message);
}
