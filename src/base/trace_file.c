#include "base/trace_file.h"

#include "base/error.h"
#include "base/fork.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

/* Times count from 2026 on the wall clock, which lines hosts up and still fits a double well. */
#define TIME_ORIGIN (1767225600 * GC_SECOND)

static const char closing[] = "\n]\n";

static gc_status fail_on(const char *path)
{
    gc_explain_errno("cannot write the profile %s", path);
    return GC_ERR_IO;
}

gc_status gc_trace_file_prepare(const char *path, bool append)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | (append ? 0 : O_TRUNC), 0666);
    return fd < 0 || close(fd) ? fail_on(path) : GC_OK;
}

/* JSON holds only UTF-8; in other text, each byte beyond ASCII shows as a question mark. */
static void write_text(FILE *out, const char *field, const char *text)
{
    if (!text)
        return;
    json_t *string = json_string(text);
    char *plain = string ? NULL : strdup(text);
    for (char *each = plain; each && *each; each++)
        if (*each & 0x80)
            *each = '?';
    string = string ? string : json_string(plain);
    if (string) {
        fprintf(out, ",\"%s\":", field);
        json_dumpf(string, out, JSON_ENCODE_ANY);
    }
    json_decref(string);
    free(plain);
}

static void write_microseconds(FILE *out, const char *field, gc_time time)
{
    fprintf(out, ",\"%s\":%" PRId64 ".%03d", field, time / 1000, abs((int)(time % 1000)));
}

static void write_event(FILE *out, const gc_trace_event *event, gc_time shift)
{
    fprintf(out, ",\n{\"ph\":\"X\",\"pid\":%d,\"tid\":%d", event->task, event->thread);
    write_text(out, "cat", event->category);
    write_text(out, "name", event->name);
    write_microseconds(out, "ts", event->start + shift);
    write_microseconds(out, "dur", event->duration);
    fprintf(out, ",\"args\":{\"bytes\":%zu", event->bytes);
    write_text(out, "key", event->key);
    write_text(out, "group", event->group);
    write_text(out, "algorithm", event->algorithm);
    write_text(out, "status", event->status ? gc_status_name(event->status) : NULL);
    if (event->waited) {
        fprintf(out, ",\"waited_for\":%d", event->awaited);
        write_microseconds(out, "waited_us", event->waited);
    }
    fputs("}}", out);
}

/* Each event comes after a comma. */
static bool compose(const gc_trace_event *events, int count, int complete, char **text,
                    size_t *size)
{
    FILE *out = open_memstream(text, size);
    if (!out)
        return false;
    struct timespec wall;
    clock_gettime(CLOCK_REALTIME, &wall);
    static gc_time shift; /* Fixed once, so that events of different dumps still nest. */
    if (!shift)
        shift = wall.tv_sec * GC_SECOND + wall.tv_nsec - TIME_ORIGIN - gc_monotonic();
    for (int i = 0; i < count; i++) {
        if (i == 0 || events[i].task != events[i - 1].task)
            fprintf(out,
                    ",\n{\"ph\":\"M\",\"pid\":%d,\"name\":\"process_name\","
                    "\"args\":{\"name\":\"task %d\"}}",
                    events[i].task, events[i].task);
        write_event(out, &events[i], shift);
    }
    if (complete >= 0)
        fprintf(out,
                ",\n{\"ph\":\"M\",\"pid\":%d,\"name\":\"process_labels\","
                "\"args\":{\"labels\":\"complete\"}}",
                complete);
    fputs(closing, out);
    bool whole = !ferror(out);
    return fclose(out) == 0 && whole;
}

/* A short write sets no errno; the next one says why. */
static bool write_at(int fd, const char *text, size_t size, off_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = pwrite(fd, text + done, size - done, offset + (off_t)done);
        if (written <= 0)
            return false;
        done += written;
    }
    return true;
}

static gc_status splice_in(int fd, const char *path, char *text, size_t size)
{
    enum {
        CLOSING_SIZE = sizeof closing - 1
    };
    char tail[CLOSING_SIZE];
    off_t end = flock(fd, LOCK_EX) ? -1 : lseek(fd, 0, SEEK_END);
    if (end < 0)
        return fail_on(path);
    off_t start = end > CLOSING_SIZE ? end - CLOSING_SIZE : 0;
    if (end && (pread(fd, tail, sizeof tail, start) != sizeof tail ||
                memcmp(tail, closing, sizeof tail) != 0))
        return gc_fail(GC_ERR_IO, "%s is not a whole trace, so nothing is added to it", path);
    if (end && size == CLOSING_SIZE)
        return GC_OK;

    /* The first event takes the opening bracket in place of its comma. */
    bool first = start <= 1;
    if (first && size > CLOSING_SIZE)
        text++, size--;
    if ((!first || write_at(fd, "[", 1, 0)) && write_at(fd, text, size, first ? 1 : start))
        return GC_OK;
    gc_status status = fail_on(path);
    if (ftruncate(fd, end) || (end && !write_at(fd, closing, CLOSING_SIZE, start)))
        return gc_fail(status, "%s, and it is left unfinished", gc_last_error());
    return status;
}

gc_status gc_trace_file_append(const char *path, const gc_trace_event *events, int count,
                               int complete)
{
    char *text = NULL;
    size_t size;
    gc_status status = compose(events, count, complete, &text, &size) ? GC_OK : gc_fail_memory();
    int fd = gc_fd_own(open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    if (status == GC_OK)
        status = fd < 0 ? fail_on(path) : splice_in(fd, path, text, size);
    errno = gc_fd_close(&fd); /* A network file system may report a full disk only now. */
    if (status == GC_OK && errno)
        status = fail_on(path);
    free(text);
    return status;
}
