#include "control/connection.h"

#include "base/error.h"
#include "base/fork.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

enum {
    READ_SIZE = 1024
};

gc_status gc_connection_queue(gc_connection *connection, const gc_message *message)
{
    if (!gc_array_reserve(&connection->out, connection->out.count + gc_message_frame_size(message)))
        return gc_fail_memory();
    gc_message_write(message, connection->out.items + connection->out.count);
    connection->out.count += gc_message_frame_size(message);
    return GC_OK;
}

void gc_connection_send_last(gc_connection *connection, gc_message message, const char *text)
{
    char frame[GC_HEADER_SIZE + GC_ERROR_TEXT_SIZE];
    message = gc_message_with_text(message, text);
    gc_message_write(&message, frame);
    if (!gc_connection_flush(connection))
        send(connection->fd, frame, gc_message_frame_size(&message), MSG_NOSIGNAL);
    connection->written = connection->out.count = 0;
}

bool gc_connection_flush(gc_connection *connection)
{
    while (connection->written < connection->out.count) {
        ssize_t sent = send(connection->fd, connection->out.items + connection->written,
                            connection->out.count - connection->written, MSG_NOSIGNAL);
        if (sent < 0 && errno == EAGAIN)
            return true;
        if (sent < 0)
            break;
        connection->written += (int)sent;
    }
    connection->written = connection->out.count = 0;
    return false;
}

gc_status gc_connection_read(gc_connection *connection, gc_message *message)
{
    for (;;) {
        int unparsed = connection->in.count - connection->parsed;
        if (unparsed) {
            size_t used, limit = connection->trusted ? GC_MAX_BODY : GC_MAX_HANDSHAKE_BODY;
            char *start = connection->in.items + connection->parsed;
            GC_TRY(gc_message_parse(start, unparsed, limit, message, &used));
            connection->parsed += (int)used;
            if (used)
                return GC_OK;
            memmove(connection->in.items, start, unparsed);
        }
        connection->parsed = 0;
        connection->in.count = unparsed;
        message->type = 0;

        if (!gc_array_reserve(&connection->in, unparsed + READ_SIZE))
            return gc_fail_memory();
        ssize_t got = recv(connection->fd, connection->in.items + unparsed,
                           connection->in.capacity - unparsed, 0);
        if (got == 0)
            return gc_fail(GC_ERR_DRIVER, "the connection closed");
        if (got < 0 && errno == EAGAIN)
            return GC_OK;
        if (got < 0) {
            gc_explain_errno("the connection broke");
            return GC_ERR_DRIVER;
        }
        connection->in.count += (int)got;
    }
}

void gc_connection_close(gc_connection *connection)
{
    gc_fd_close(&connection->fd);
    free(connection->in.items);
    free(connection->out.items);
    *connection = (gc_connection){.fd = -1};
}
