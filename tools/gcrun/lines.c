#include "lines.h"

#include "clock.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void write_all(line_sink *sink, const char *bytes, size_t length)
{
    while (length > 0) {
        ssize_t written = write(sink->fd, bytes, length);
        if (written >= 0) {
            bytes += written;
            length -= written;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = sink->fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            if (!sink->error)
                sink->error = errno;
            return;
        }
    }
}

static void flush(line_sink *sink)
{
    write_all(sink, sink->buffer, sink->buffered);
    sink->buffered = 0;
}

static void put(line_sink *sink, const char *bytes, size_t length)
{
    if (length > sizeof sink->buffer - sink->buffered)
        flush(sink);
    if (length > sizeof sink->buffer) {
        write_all(sink, bytes, length);
    } else {
        memcpy(sink->buffer + sink->buffered, bytes, length);
        sink->buffered += length;
    }
}

/* How many of the bytes go before the next tag. */
static size_t span_to_tag(const line_sink *sink, const char *bytes, size_t length)
{
    const char *end = memchr(bytes, '\n', length);
    if (end)
        length = end + 1 - bytes;
    end = sink->terminal ? memchr(bytes, '\r', length) : NULL;
    return end ? (size_t)(end + 1 - bytes) : length;
}

static void emit(line_sink *sink, const line_source *source, const char *bytes, size_t length)
{
    if (length > 0 && sink->open_line && sink->open_line != source->serial) {
        put(sink, "\n", 1);
        sink->open_line = 0;
    }
    while (length > 0) {
        size_t span = source->tag[0] ? span_to_tag(sink, bytes, length) : length;
        if (!sink->open_line || (sink->after_return && bytes[0] != '\n'))
            put(sink, source->tag, strlen(source->tag));
        put(sink, bytes, span);
        sink->open_line = bytes[span - 1] == '\n' ? 0 : source->serial;
        sink->after_return = sink->terminal && bytes[span - 1] == '\r';
        bytes += span;
        length -= span;
    }
}

static void emit_held(line_sink *sink, line_source *source)
{
    emit(sink, source, source->held, source->length);
    source->length = 0;
}

static bool hold(line_source *source, const char *bytes, size_t length)
{
    size_t needed = source->length + length;
    if (needed > LINE_MAX_HELD)
        return false;
    if (needed > source->capacity) {
        char *grown = realloc(source->held, 2 * needed);
        if (!grown)
            return false;
        source->held = grown;
        source->capacity = 2 * needed;
    }
    if (source->length == 0)
        source->held_since = gc_running_time();
    memcpy(source->held + source->length, bytes, length);
    source->length = needed;
    return true;
}

void lines_feed(line_sink *sink, line_source *source, const char *bytes, size_t length)
{
    const char *last_newline = memrchr(bytes, '\n', length);
    size_t whole = last_newline ? (size_t)(last_newline + 1 - bytes) : 0;
    if (whole > 0) {
        emit_held(sink, source);
        emit(sink, source, bytes, whole);
    }
    if (whole < length &&
        (sink->open_line == source->serial || !hold(source, bytes + whole, length - whole))) {
        emit_held(sink, source);
        emit(sink, source, bytes + whole, length - whole);
    }
    flush(sink);
}

void lines_release(line_sink *sink, line_source *source)
{
    emit_held(sink, source);
    flush(sink);
}

void lines_close(line_sink *sink, line_source *source)
{
    emit_held(sink, source);
    /* Untagged output may be binary, and gains no byte. */
    if (source->tag[0] && sink->open_line == source->serial)
        emit(sink, source, "\n", 1);
    flush(sink);
    free(source->held);
}
