/* Reaching the driver, and proving the token to each other. */
#include "task/task.h"

#include "base/hash.h"

#include <poll.h>
#include <stdatomic.h>
#include <string.h>

/* For a driver that should be up already; one that task 0 runs may take as long as any task. */
#define CONNECT_PATIENCE (10 * GC_SECOND)

/* `dropped` says that the driver hung up without a word, as it may on a crowded doorstep. */
static gc_status expect(gc_task *task, gc_message_type type, gc_time deadline, gc_message *message,
                        bool *dropped)
{
    gc_connection *connection = &task->connection;
    do {
        bool unsent = gc_connection_flush(connection);
        gc_status status = gc_connection_read(connection, message);
        if (status == GC_ERR_NOMEM)
            return status;
        if (status != GC_OK) {
            *dropped = status == GC_ERR_DRIVER;
            return gc_fail(GC_ERR_DRIVER, "cannot greet the driver: %s", gc_last_error());
        }
        if (message->type == 0 &&
            !gc_socket_await(connection->fd, POLLIN | (unsent ? POLLOUT : 0), deadline))
            return gc_fail(GC_ERR_DRIVER, "the driver did not answer within %g s",
                           gc_seconds(task->timeout));
    } while (message->type == 0);

    if (message->type == GC_MSG_FATAL)
        return gc_fail(message->value == GC_ERR_MEMBERSHIP ? GC_ERR_MEMBERSHIP : GC_ERR_DRIVER,
                       "%s", (const char *)message->body);
    if (message->type != type)
        return gc_fail(GC_ERR_DRIVER, "the driver's greeting is out of order");
    return GC_OK;
}

static gc_status greet(gc_task *task, const gc_launch *launch, gc_time deadline, bool *dropped)
{
    gc_message message;
    gc_handshake handshake;
    gc_hello hello;
    gc_key key;
    gc_key_from_token(&key, launch->token);
    gc_launch_place(launch, &hello.placement);
    GC_TRY(expect(task, GC_MSG_CHALLENGE, deadline, &message, dropped));
    memcpy(handshake.driver_nonce, message.body, GC_NONCE_SIZE);
    gc_random_nonce(handshake.task_nonce);
    memcpy(hello.nonce, handshake.task_nonce, GC_NONCE_SIZE);
    gc_prove(&key, GC_PURPOSE_TASK, &handshake, sizeof handshake, hello.proof);
    GC_TRY(gc_connection_queue(&task->connection, &(gc_message){.type = GC_MSG_HELLO,
                                                                .task = launch->id,
                                                                .value = launch->size,
                                                                .body = &hello,
                                                                .body_size = sizeof hello}));

    GC_TRY(expect(task, GC_MSG_WELCOME, deadline, &message, dropped));
    const gc_welcome *welcome = message.body;
    if (!gc_verify(&key, GC_PURPOSE_DRIVER, &handshake, sizeof handshake, welcome->proof))
        return gc_fail(GC_ERR_DRIVER, "the driver does not know the job's token");
    task->connection.trusted = true;
    task->id = message.task;
    gc_time heartbeat_timeout = (gc_time)message.step;
    task->heartbeat_period = heartbeat_timeout / 5;
    /* A paused driver's host still acknowledges, so only a partition trips this. */
    gc_socket_set_timeout(task->connection.fd, heartbeat_timeout + GC_SECOND);
    gc_socket_local_host(task->connection.fd, task->host);

    uint8_t seed[GC_NONCE_SIZE];
    gc_prove(&key, GC_PURPOSE_JOB, welcome->job_nonce, GC_NONCE_SIZE, task->job_key.bytes);
    gc_prove(&task->job_key, GC_PURPOSE_TAG, "", 0, seed);
    memcpy(&task->tag_seed, seed, sizeof task->tag_seed);
    return GC_OK;
}

gc_status gc_handshake_run(gc_task *task, const gc_launch *launch)
{
    gc_time start = gc_now(), deadline = start + task->timeout;
    bool retry = false;
    if (task->connection.fd >= 0)
        return greet(task, launch, deadline, &retry);

    /* Back for another job at the same address, a task may yet be refused by task 0's old driver.
     */
    static _Atomic uint64_t last_seat;
    uint64_t seat = gc_hash(launch->driver, strlen(launch->driver), launch->id);
    bool returning = launch->host_driver && last_seat == seat;

    gc_time last_try = launch->host_driver || task->timeout < CONNECT_PATIENCE
                           ? deadline
                           : start + CONNECT_PATIENCE;
    for (gc_time pause = GC_MILLISECOND;; pause += pause < 100 * GC_MILLISECOND ? pause : 0) {
        gc_status status = gc_socket_connect(launch->driver, last_try, &task->connection.fd);
        retry = status == GC_ERR_DRIVER;
        if (status == GC_OK)
            status = greet(task, launch, deadline, &retry);
        if (status == GC_OK)
            last_seat = seat;
        retry |= returning && status == GC_ERR_DRIVER;
        if (!retry || gc_now() + pause >= last_try)
            return status;
        gc_connection_close(&task->connection);
        poll(NULL, 0, gc_milliseconds(pause));
    }
}
