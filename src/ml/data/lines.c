#include "ml/data/lines.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

/* Small enough that a piece is parsed while it is still in the cache. */
enum {
    READ_SIZE = 1 << 17
};

gc_status gc_lines_start(gc_lines *lines, gc_source *source, char newline, uint64_t offset)
{
    *lines = (gc_lines){.source = source,
                        .newline = newline,
                        .offset = offset,
                        .buffer = lines->buffer,
                        .capacity = lines->capacity};
    return gc_source_seek(source, offset);
}

/* Appends a piece to the unfinished line. A failure waits until the lines before it are used. */
static gc_status refill(gc_lines *lines)
{
    size_t kept = lines->filled - lines->next;
    if (kept > GC_LINE_MAX)
        return gc_fail(GC_ERR_FORMAT, "the line is longer than %d MiB", GC_LINE_MAX >> 20);
    if (kept + READ_SIZE >= lines->capacity) {
        size_t capacity = 2 * (kept + READ_SIZE);
        char *buffer = realloc(lines->buffer, capacity);
        if (!buffer)
            return gc_fail_memory();
        lines->buffer = buffer;
        lines->capacity = capacity;
    }
    if (lines->next > 0)
        memmove(lines->buffer, lines->buffer + lines->next, kept);
    size_t got;
    gc_status status = gc_source_read(lines->source, lines->buffer + kept, READ_SIZE, &got);
    lines->next = 0;
    lines->filled = kept + got;
    lines->at_end = got == 0;
    return got > 0 ? GC_OK : status;
}

static gc_line trim(char *start, char *end)
{
    /* Any line may start with a byte-order mark, since files may have been concatenated. */
    if (end - start >= 3 && memcmp(start, "\xef\xbb\xbf", 3) == 0)
        start += 3;
    while (start < end && (*start == ' ' || *start == '\r'))
        start++;
    /* 0x1a ends a file under DOS. */
    while (start < end && (end[-1] == ' ' || end[-1] == '\r' || end[-1] == 0x1a))
        end--;
    *end = '\0';
    return (gc_line){start, end};
}

gc_status gc_lines_next(gc_lines *lines, gc_line *line)
{
    char *end = NULL;
    for (size_t searched = 0;;) {
        size_t waiting = lines->filled - lines->next;
        if (waiting > searched)
            end =
                memchr(lines->buffer + lines->next + searched, lines->newline, waiting - searched);
        if (end || lines->at_end)
            break;
        searched = waiting;
        GC_TRY(refill(lines));
    }
    if (!end && lines->next == lines->filled) {
        *line = (gc_line){0};
        return GC_OK;
    }
    char *start = lines->buffer + lines->next;
    size_t length = end ? (size_t)(end - start) : lines->filled - lines->next;
    size_t used = length + (end != NULL);
    lines->next += used;
    lines->offset += used;
    *line = trim(start, start + length);
    return GC_OK;
}

void gc_lines_free(gc_lines *lines)
{
    free(lines->buffer);
    *lines = (gc_lines){0};
}
