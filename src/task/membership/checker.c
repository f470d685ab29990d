#include "task/membership/checker.h"

#include "base/array.h"
#include "base/fork.h"
#include "base/thread.h"
#include "control/socket.h"
#include "transport/fabric/sockets.h"
#include "transport/reliable/transport.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

enum {
    MOST_AT_ONCE = 64 /* Each takes a descriptor, which the program must not run short of. */
};

typedef struct check {
    uint64_t call;
    gc_task_id peer;
    gc_socket_route route;
    gc_time length, deadline;
    int fd;                   /* -1 once connecting has failed. */
    gc_check_outcome outcome; /* If nothing better comes by the deadline. */
    uint64_t delivered;       /* At its start. */
} check;

struct gc_checker {
    gc_checker_answer *answer;
    void *context;
    gc_thread thread;
    int wake;
    check running[MOST_AT_ONCE]; /* The thread's own. */
    int running_count;

    pthread_mutex_t lock; /* Guards the rest. */
    GC_ARRAY(check) waiting;
    bool stopping;
};

static gc_message answer_to(uint64_t call, gc_task_id peer, gc_check_outcome outcome)
{
    return (gc_message){.type = GC_MSG_CHECKED, .call = call, .task = peer, .value = outcome};
}

static void tell(const gc_checker *self, const check *own, gc_check_outcome outcome)
{
    gc_message message = answer_to(own->call, own->peer, outcome);
    self->answer(self->context, &message);
}

static gc_check_outcome outcome_of(int error)
{
    switch (error) {
    case 0:
        return GC_CHECK_REACHED;
    case ETIMEDOUT:
        return GC_CHECK_SILENT;
    case ECONNREFUSED:
        return GC_CHECK_REFUSED;
    case EHOSTUNREACH:
    case ENETUNREACH:
    case EHOSTDOWN:
    case ENETDOWN:
    case EACCES: /* A route that prohibits. */
    case EINVAL: /* A route to a black hole. */
        return GC_CHECK_NO_ROUTE;
    default:
        return GC_CHECK_UNKNOWN;
    }
}

/* Returns whether the check is over. A failure runs its full length, which the driver counts on. */
static bool end_connecting(const gc_checker *self, check *own, int error)
{
    gc_fd_close(&own->fd);
    own->outcome = outcome_of(error);
    if (own->outcome == GC_CHECK_REFUSED)
        tell(self, own, GC_CHECK_REFUSING);
    return own->outcome == GC_CHECK_REACHED || own->outcome == GC_CHECK_UNKNOWN;
}

static void begin(gc_checker *self, check own)
{
    own.outcome = GC_CHECK_SILENT;
    own.delivered = gc_sockets_count_delivered(&own.route);
    own.fd = gc_socket_route_open(&own.route);
    own.deadline = gc_now() + own.length;
    int error = own.fd < 0 ? EBADF : gc_socket_route_connect(&own.route, own.fd);
    if (error != EINPROGRESS && end_connecting(self, &own, error))
        tell(self, &own, own.outcome);
    else
        self->running[self->running_count++] = own;
}

/* The latest go first, so that a long queue does not hold up a path's series of checks. */
static bool begin_waiting(gc_checker *self)
{
    pthread_mutex_lock(&self->lock);
    while (!self->stopping && self->waiting.count && self->running_count < MOST_AT_ONCE) {
        check next = self->waiting.items[--self->waiting.count];
        pthread_mutex_unlock(&self->lock);
        begin(self, next);
        pthread_mutex_lock(&self->lock);
    }
    bool goes_on = !self->stopping;
    pthread_mutex_unlock(&self->lock);
    return goes_on;
}

/* Returns whether the check is over. `polled_at` is from before the poll that found `is_ready`. */
static bool advance(const gc_checker *self, check *own, bool is_ready, gc_time polled_at)
{
    if (is_ready)
        return end_connecting(self, own, gc_socket_error(own->fd));
    if (polled_at < own->deadline)
        return false;
    /* A link that is only slow or full may have no room for a new connection. */
    gc_fd_close(&own->fd);
    if (gc_sockets_count_delivered(&own->route) > own->delivered)
        own->outcome = GC_CHECK_REACHED;
    return true;
}

static void *run(void *context)
{
    gc_checker *self = context;
    while (begin_waiting(self)) {
        struct pollfd watched[MOST_AT_ONCE + 1];
        int count = self->running_count;
        gc_time now = gc_now(), due = GC_FOREVER;
        for (int i = 0; i < count; i++) {
            watched[i] = (struct pollfd){self->running[i].fd, POLLOUT, 0};
            due = gc_earlier(self->running[i].deadline, due);
        }
        watched[count] = (struct pollfd){self->wake, POLLIN, 0};
        if (poll(watched, count + 1, count ? gc_milliseconds(due - now) : -1) < 0) {
            poll(NULL, 0, gc_milliseconds(GC_CLOCK_TICK)); /* Nothing is known, so nothing fails. */
            continue;
        }
        if (watched[count].revents)
            gc_event_clear(self->wake);
        for (int i = count - 1; i >= 0; i--) {
            check *own = &self->running[i];
            if (advance(self, own, watched[i].revents, now)) {
                tell(self, own, own->outcome);
                *own = self->running[--self->running_count];
            }
        }
    }
    return NULL;
}

static gc_checker *create(gc_checker_answer *answer, void *context)
{
    gc_checker *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (gc_checker){
        .answer = answer, .context = context, .wake = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (gc_event_open(&self->wake) == GC_OK &&
        gc_thread_start(&self->thread, "gc-check", run, self) == GC_OK)
        return self;
    gc_checker_free(self);
    return NULL;
}

static bool enqueue(gc_checker *self, const gc_message *request, const char *host)
{
    check own = {.call = request->call, .peer = request->task, .length = (gc_time)request->step};
    size_t size = request->body_size;
    const void *address =
        request->group ? request->body : gc_reliable_inner_address(request->body, &size);
    if (!gc_socket_route_init(&own.route, host, address, size))
        return false;
    pthread_mutex_lock(&self->lock);
    bool added = gc_array_push(&self->waiting, own);
    pthread_mutex_unlock(&self->lock);
    gc_event_raise(self->wake);
    return added;
}

void gc_checker_receive(gc_checker **checker, const gc_message *request, const char *host,
                        gc_checker_answer *answer, void *context)
{
    if (request->body_size && !*checker)
        *checker = create(answer, context);
    if (request->body_size && *checker && enqueue(*checker, request, host))
        return;
    gc_check_outcome outcome = request->body_size ? GC_CHECK_UNKNOWN : GC_CHECK_ALIVE;
    gc_message message = answer_to(request->call, request->task, outcome);
    answer(context, &message);
}

void gc_checker_free(gc_checker *checker)
{
    if (!checker)
        return;
    pthread_mutex_lock(&checker->lock);
    checker->stopping = true;
    pthread_mutex_unlock(&checker->lock);
    if (checker->thread.running)
        gc_event_raise(checker->wake);
    gc_thread_join(&checker->thread);
    for (int i = 0; i < checker->running_count; i++)
        gc_fd_close(&checker->running[i].fd);
    gc_fd_close(&checker->wake);
    free(checker->waiting.items);
    free(checker);
}
