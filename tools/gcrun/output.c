#include "output.h"

#include "clock.h"
#include "lines.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <pty.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A terminal shows an unfinished line, such as a prompt or a progress line, after this long. */
static const double SHOW_AFTER_SECONDS = 0.1;

typedef struct arrival {
    int fd;
    char tag[LINE_TAG_BYTES];
} arrival;

/* A thread that serves one file. Entry 0 of its arrays is the pipe of arrivals. */
typedef struct forwarder {
    pthread_t thread;
    int arrivals; /* Closing it ends the thread. */
    atomic_bool broken;
    struct pollfd *watched;
    line_source *sources;
    int count;
    int last_serial;
    line_sink sink;
} forwarder;

struct output {
    forwarder files[2];
    int file_count; /* 1 if standard output and error are one file, whose lines must not mix. */
    int notices;
};

static bool watch(forwarder *self, const arrival *added)
{
    struct pollfd *watched = reallocarray(self->watched, self->count + 1, sizeof *watched);
    if (!watched)
        return false;
    self->watched = watched;
    line_source *sources = reallocarray(self->sources, self->count + 1, sizeof *sources);
    if (!sources)
        return false;
    self->sources = sources;
    fcntl(added->fd, F_SETFL, O_NONBLOCK);
    watched[self->count] = (struct pollfd){.fd = added->fd, .events = POLLIN};
    sources[self->count] = (line_source){.serial = ++self->last_serial};
    memcpy(sources[self->count++].tag, added->tag, LINE_TAG_BYTES);
    return true;
}

static void drop(forwarder *self, int index)
{
    lines_close(&self->sink, &self->sources[index]);
    close(self->watched[index].fd);
    self->count--;
    self->watched[index] = self->watched[self->count];
    self->sources[index] = self->sources[self->count];
}

/* Returns false once no more will come. */
static bool take_arrivals(forwarder *self)
{
    arrival added;
    ssize_t got;
    while ((got = read(self->watched[0].fd, &added, sizeof added)) > 0)
        if (!watch(self, &added)) {
            self->sink.error = ENOMEM;
            close(added.fd);
        }
    return got < 0;
}

/* Returns what read() did. */
static ssize_t forward(forwarder *self, int index)
{
    char bytes[1 << 16];
    ssize_t got = read(self->watched[index].fd, bytes, sizeof bytes);
    if (got > 0)
        lines_feed(&self->sink, &self->sources[index], bytes, got);
    return got;
}

/* Returns when the next unfinished line is due. */
static double show_unfinished_lines(forwarder *self)
{
    double next = INFINITY, now = gc_running_time();
    for (int i = 1; i < self->count; i++) {
        line_source *source = &self->sources[i];
        double due = source->length > 0 ? source->held_since + SHOW_AFTER_SECONDS : INFINITY;
        if (due <= now)
            lines_release(&self->sink, source);
        else
            next = fmin(next, due);
    }
    return next;
}

static void *run_forwarder(void *argument)
{
    forwarder *self = argument;
    for (bool open = true; open;) {
        double due = self->sink.terminal ? show_unfinished_lines(self) : INFINITY;
        poll(self->watched, self->count, clock_timeout(due));
        /* Backwards, so that gcrun's notice about a task follows that task's last words. */
        for (int i = self->count - 1; i > 0; i--) {
            ssize_t got = self->watched[i].revents ? forward(self, i) : 1;
            if (got == 0 || (got < 0 && errno != EAGAIN))
                drop(self, i);
        }
        if (self->watched[0].revents)
            open = take_arrivals(self);
        if (self->sink.error == EPIPE)
            self->broken = true;
        while (self->count > 1 && (self->broken || !open))
            if (self->broken || forward(self, self->count - 1) <= 0)
                drop(self, self->count - 1);
    }
    return NULL;
}

static bool start_forwarder(forwarder *self, int fd)
{
    int arrivals[2];
    if (pipe(arrivals) != 0 || !watch(self, &(arrival){.fd = arrivals[0]}))
        return false;
    self->arrivals = arrivals[1];
    self->sink.fd = fd;
    self->sink.terminal = isatty(fd);
    errno = pthread_create(&self->thread, NULL, run_forwarder, self);
    return errno == 0;
}

/* The real terminal translates newlines, so this one must not. */
static bool open_terminal_like(int model, int ends[2])
{
    struct termios modes;
    struct winsize size;
    if (tcgetattr(model, &modes) != 0 || ioctl(model, TIOCGWINSZ, &size) != 0)
        return false;
    modes.c_oflag &= ~OPOST;
    return openpty(&ends[0], &ends[1], NULL, &modes, &size) == 0;
}

/* Returns the end to write to, or -1. A pipe serves when the system is out of terminals. */
static int add_source(forwarder *self, const char *tag, bool terminal)
{
    int ends[2];
    if (!(terminal && open_terminal_like(self->sink.fd, ends)) && pipe(ends) != 0)
        return -1;
    arrival added = {.fd = ends[0]};
    snprintf(added.tag, sizeof added.tag, "%s", tag);
    return write(self->arrivals, &added, sizeof added) > 0 ? ends[1] : -1;
}

static forwarder *error_file(output *self)
{
    return &self->files[self->file_count - 1];
}

output *output_open(void)
{
    /* There is one for the process, and a thread stuck on a reader may use it to the end. */
    static output only;
    output *self = &only;
    struct stat out, err;
    if (fstat(STDOUT_FILENO, &out) != 0 || fstat(STDERR_FILENO, &err) != 0)
        return NULL;
    self->file_count = out.st_dev == err.st_dev && out.st_ino == err.st_ino ? 1 : 2;
    for (int i = 0; i < self->file_count; i++)
        if (!start_forwarder(&self->files[i], STDOUT_FILENO + i))
            return NULL;
    self->notices = add_source(error_file(self), "", false);
    return self->notices >= 0 && fcntl(self->notices, F_SETFL, O_NONBLOCK) == 0 ? self : NULL;
}

bool output_add_task(output *self, const char *tag, int fds[2])
{
    forwarder *out = &self->files[0], *err = error_file(self);
    fds[0] = add_source(out, tag, out->sink.terminal);
    if (fds[0] < 0)
        return false;
    /* One terminal for both keeps a progress line and the results in the order written. */
    bool merge = out == err && out->sink.terminal;
    fds[1] = merge ? dup(fds[0]) : add_source(err, tag, err->sink.terminal);
    if (fds[1] < 0)
        close(fds[0]);
    return fds[1] >= 0;
}

void output_say(output *self, const char *format, ...)
{
    char text[PIPE_BUF / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    dprintf(self->notices, "gcrun: %s\n", text);
}

bool output_is_broken(const output *self)
{
    return self->files[0].broken || self->files[1].broken;
}

static bool join_forwarder(forwarder *self, bool hurry)
{
    if (!hurry)
        return pthread_join(self->thread, NULL) == 0;
    for (double deadline = gc_running_time() + 1; gc_running_time() < deadline; poll(NULL, 0, 1))
        if (pthread_tryjoin_np(self->thread, NULL) == 0)
            return true;
    pthread_detach(self->thread);
    return false;
}

bool output_close(output *self, const char *last_words, bool hurry)
{
    for (int i = 0; i < self->file_count; i++)
        close(self->files[i].arrivals);
    bool drained = true;
    for (int i = 0; i < self->file_count; i++)
        drained &= join_forwarder(&self->files[i], hurry);
    if (!drained)
        return true;

    bool complete = true;
    const char *fresh_line = error_file(self)->sink.open_line ? "\n" : "";
    for (int i = 0; i < self->file_count; i++) {
        int error = self->files[i].sink.error;
        if (error && error != EPIPE) {
            fprintf(stderr, "%sgcrun: output was lost: %s\n", fresh_line, strerror(error));
            fresh_line = "";
            complete = false;
        }
    }
    if (*last_words)
        fprintf(stderr, "%sgcrun: %s\n", fresh_line, last_words);
    return complete;
}
