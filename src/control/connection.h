/* Frames over a non-blocking socket. Reading and writing share no state. */
#ifndef GC_CONTROL_CONNECTION_H
#define GC_CONTROL_CONNECTION_H

#include "base/array.h"
#include "control/protocol.h"

typedef struct gc_connection {
    int fd;
    bool trusted; /* The other side has proved the token, and may send large frames. */
    GC_ARRAY(char) in, out;
    int parsed, written;
} gc_connection;

/* Adds a frame to what gc_connection_flush() will write. */
gc_status gc_connection_queue(gc_connection *connection, const gc_message *message);

/* Ends the output with an error's text, if the socket has room. It needs no memory. */
void gc_connection_send_last(gc_connection *connection, gc_message message, const char *text);

/* Writes what the socket takes, and returns whether anything is left. Errors show on reading. */
bool gc_connection_flush(gc_connection *connection);

/*
 * The next frame, or one of type 0 if none is whole yet. Its body lives until the next call.
 * GC_ERR_DRIVER means that the connection has ended.
 */
gc_status gc_connection_read(gc_connection *connection, gc_message *message);

void gc_connection_close(gc_connection *connection);

#endif
