#include "task/bootstrap/handshake.h"

#include "base/hash.h"

#include <poll.h>
#include <stdatomic.h>
#include <string.h>

/* For a driver that should be up already; one that task 0 runs may take as long as any task. */
#define CONNECT_TIMEOUT (10 * GC_SECOND)

/* `dropped` says that the driver hung up without a word, as it may when many connect at once. */
static gc_status expect(const gc_launch *launch, gc_connection *connection, gc_message_type type,
                        gc_time deadline, gc_message *message, bool *dropped)
{
    do {
        bool unsent = gc_connection_flush(connection);
        gc_status status = gc_connection_read(connection, message);
        if (status == GC_ERR_NOMEM)
            return status;
        if (status != GC_OK) {
            *dropped = status == GC_ERR_DRIVER;
            return gc_fail(GC_ERR_DRIVER, "the handshake with the driver failed: %s",
                           gc_last_error());
        }
        if (message->type == 0 &&
            !gc_socket_await(connection->fd, POLLIN | (unsent ? POLLOUT : 0), deadline))
            return gc_fail(GC_ERR_DRIVER, "the driver did not answer within %g s", launch->timeout);
    } while (message->type == 0);

    if (message->type == GC_MSG_FATAL)
        return gc_fail(message->value == GC_ERR_MEMBERSHIP ? GC_ERR_MEMBERSHIP : GC_ERR_DRIVER,
                       "%s", (const char *)message->body);
    if (message->type != type)
        return gc_fail(GC_ERR_DRIVER, "the driver's handshake is out of order");
    return GC_OK;
}

static gc_status authenticate(const gc_launch *launch, gc_connection *connection,
                              gc_task_config *config, gc_time deadline, bool *dropped)
{
    gc_message message;
    gc_handshake handshake;
    gc_hello hello;
    gc_key key;
    gc_key_from_token(&key, launch->token);
    gc_launch_place(launch, &hello.placement);
    GC_TRY(expect(launch, connection, GC_MSG_CHALLENGE, deadline, &message, dropped));
    memcpy(handshake.driver_nonce, message.body, GC_NONCE_SIZE);
    gc_random_nonce(handshake.task_nonce);
    memcpy(hello.nonce, handshake.task_nonce, GC_NONCE_SIZE);
    gc_prove(&key, GC_PURPOSE_TASK, &handshake, sizeof handshake, hello.proof);
    GC_TRY(gc_connection_queue(connection, &(gc_message){.type = GC_MSG_HELLO,
                                                         .task = launch->id,
                                                         .value = launch->size,
                                                         .body = &hello,
                                                         .body_size = sizeof hello}));

    GC_TRY(expect(launch, connection, GC_MSG_WELCOME, deadline, &message, dropped));
    const gc_welcome *welcome = message.body;
    if (!gc_verify(&key, GC_PURPOSE_DRIVER, &handshake, sizeof handshake, welcome->proof))
        return gc_fail(GC_ERR_DRIVER, "the driver does not know the job's token");
    connection->trusted = true;
    config->id = message.task;
    gc_time heartbeat_timeout = (gc_time)message.step;
    config->heartbeat_period = heartbeat_timeout / 5;
    /* A paused driver's host still acknowledges, so only a partition trips this. */
    gc_socket_set_timeout(connection->fd, heartbeat_timeout + GC_SECOND);

    uint8_t seed[GC_NONCE_SIZE];
    gc_prove(&key, GC_PURPOSE_JOB, welcome->job_nonce, GC_NONCE_SIZE, config->job_key.bytes);
    gc_prove(&config->job_key, GC_PURPOSE_TAG, "", 0, seed);
    memcpy(&config->tag_seed, seed, sizeof config->tag_seed);
    return GC_OK;
}

gc_status gc_handshake_run(const gc_launch *launch, gc_connection *connection,
                           gc_task_config *config)
{
    *config = (gc_task_config){.timeout = gc_duration(launch->timeout),
                               .forced_algorithm = launch->algorithm};
    gc_time start = gc_now(), deadline = start + config->timeout;
    bool retry = false;
    if (connection->fd >= 0)
        return authenticate(launch, connection, config, deadline, &retry);

    /* A task that joins a second job at one address may first reach the old job's driver. */
    static _Atomic uint64_t last_joined;
    uint64_t joining = gc_hash(launch->driver, strlen(launch->driver), launch->id);
    bool returning = launch->host_driver && last_joined == joining;

    gc_time last_try = launch->host_driver || config->timeout < CONNECT_TIMEOUT
                           ? deadline
                           : start + CONNECT_TIMEOUT;
    for (gc_time pause = GC_MILLISECOND;; pause += pause < 100 * GC_MILLISECOND ? pause : 0) {
        gc_status status = gc_socket_connect(launch->driver, last_try, &connection->fd);
        retry = status == GC_ERR_DRIVER;
        if (status == GC_OK)
            status = authenticate(launch, connection, config, deadline, &retry);
        if (status == GC_OK)
            last_joined = joining;
        retry |= returning && status == GC_ERR_DRIVER;
        if (!retry || gc_now() + pause >= last_try)
            return status;
        gc_connection_close(connection);
        poll(NULL, 0, gc_milliseconds(pause));
    }
}

void gc_handshake_report_failure(const gc_launch *launch, gc_connection *connection,
                                 const char *why)
{
    if (!connection->trusted) {
        gc_connection_close(connection);
        gc_handshake_run(launch, connection, &(gc_task_config){0});
    }
    if (connection->trusted)
        gc_connection_send_last(connection, (gc_message){.type = GC_MSG_ERROR}, why);
}
