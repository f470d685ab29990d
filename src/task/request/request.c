#include "task/request/request.h"

#include "base/fork.h"
#include "transport/wait.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    ENDED = 1,
    SLEPT_ON = 2,
    MUST_RAISE = 4 /* Its descriptor. */
};

enum {
    POLLS_PER_PAUSE = 4
};

static const gc_request_ops no_ops;

/* All waiters sleep on this one word, so that one can wait for several requests. */
static atomic_uint wake_count;

/* Spares most waiters the wake-ups that are meant for others. */
static unsigned wake_bit(const gc_request *request)
{
    return 1U << ((uintptr_t)request * UINT64_C(0x9e3779b97f4a7c15) >> 59);
}

void gc_request_init(gc_request *request, const gc_request_ops *ops,
                     const gc_collective *collective, bool detached)
{
    *request = (gc_request){.ops = ops ? ops : &no_ops,
                            .generation = gc_fork_generation,
                            .descriptor = -1,
                            .detached = detached,
                            .on_done = collective->on_done,
                            .context = collective->context};
}

void gc_request_fail(gc_request *request, gc_status status, const char *text)
{
    if (status == GC_OK)
        return;
    free(request->error);
    request->status = status;
    request->error = strdup(text);
}

static gc_status raise_status(const gc_request *request)
{
    if (request->status == GC_OK)
        return GC_OK;
    return gc_fail(request->status, "%s", request->error ? request->error : "out of memory");
}

static void destroy(gc_request *request)
{
    while (request->state & MUST_RAISE)
        sched_yield();
    if (request->descriptor >= 0)
        gc_fd_close(&request->descriptor);
    if (request->ops->release && !request->ended_at_start)
        request->ops->release(request);
    free(request);
}

void gc_request_end(gc_request *request)
{
    if (request->on_done)
        request->on_done(raise_status(request), request->context);
    if (request->detached) {
        free(request->error);
        destroy(request);
        return;
    }
    unsigned bit = wake_bit(request), before = atomic_fetch_add(&request->state, ENDED);
    if (before & MUST_RAISE) {
        gc_event_raise(request->descriptor);
        request->state &= ~MUST_RAISE;
    }
    if (before & SLEPT_ON) {
        wake_count++;
        syscall(SYS_futex, &wake_count, FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, NULL, NULL, bit);
    }
}

void gc_request_end_at_start(gc_request *request)
{
    request->ended_at_start = true;
    atomic_store_explicit(&request->state, ENDED, memory_order_relaxed);
}

bool gc_request_has_ended(const gc_request *request)
{
    return request->state & ENDED;
}

static int find_ended(gc_request *const *requests, int count)
{
    for (int i = 0; i < count; i++)
        if (requests[i] && requests[i]->state & ENDED)
            return i;
    return -1;
}

/* A request that has been slept on is a slow one, and another spin would only burn time. */
static bool is_polled(const gc_request *request)
{
    return request && request->ops->poll && !(request->state & (SLEPT_ON | ENDED));
}

/* Polls for as long as something moves, and a little longer. `patience` is reduced by that time. */
static int poll_for_end(gc_request *const *requests, int count, gc_time *patience)
{
    static _Thread_local gc_time yield_after;
    gc_time start = 0, idle_since = 0, now;
    do {
        bool moved = false, any = false;
        for (int turn = 0; turn < POLLS_PER_PAUSE; turn++) {
            for (int i = 0; i < count; i++) {
                if (!is_polled(requests[i]))
                    continue;
                any = true;
                moved |= requests[i]->ops->poll(requests[i]);
                if (requests[i]->state & ENDED)
                    return i;
            }
        }
        int ended = find_ended(requests, count);
        if (ended >= 0 || !any)
            return ended;
        now = gc_now();
        start = start ? start : now;
        idle_since = idle_since && !moved ? idle_since : now;
    } while (now - start < *patience &&
             gc_wait_actively(now, now - idle_since, false, &yield_after));
    *patience -= now - start;
    return -1;
}

static void hand_over(gc_request *request)
{
    if (request->ops->hand_over)
        request->ops->hand_over(request);
}

static int sleep_for_end(gc_request *const *requests, int count, gc_time patience)
{
    unsigned bits = 0;
    for (int i = 0; i < count; i++) {
        if (requests[i] && !(atomic_fetch_or(&requests[i]->state, SLEPT_ON) & ENDED)) {
            bits |= wake_bit(requests[i]);
            hand_over(requests[i]);
        }
    }
    for (gc_time deadline = gc_now() + patience;;) {
        unsigned seen = wake_count;
        int ended = find_ended(requests, count);
        gc_time left = deadline - gc_now();
        if (ended >= 0 || left <= 0)
            return ended;
        struct timespec limit =
            gc_timespec(gc_monotonic() + (left < GC_CLOCK_TICK ? left : GC_CLOCK_TICK));
        syscall(SYS_futex, &wake_count, FUTEX_WAIT_BITSET_PRIVATE, seen,
                left > GC_FOREVER / 2 ? NULL : &limit, NULL, bits);
    }
}

static int await_any(gc_request *const *requests, int count, gc_time patience)
{
    int ended = find_ended(requests, count);
    if (ended < 0)
        ended = poll_for_end(requests, count, &patience);
    return ended < 0 && patience > 0 ? sleep_for_end(requests, count, patience) : ended;
}

gc_status gc_request_await(gc_request *request)
{
    if (!(request->state & ENDED)) {
        if (request->ops->run)
            request->ops->run(request);
        await_any(&request, 1, GC_FOREVER);
    }
    gc_status status = raise_status(request);
    if (request->error)
        free(request->error);
    return status;
}

static gc_status check(const gc_request *request)
{
    if (!request)
        return gc_fail(GC_ERR_INVALID, "the request is NULL");
    return request->generation == gc_fork_generation ? GC_OK
                                                     : gc_check_generation(request->generation);
}

bool gc_test(const gc_request *request)
{
    if (!request || request->generation != gc_fork_generation || request->state & ENDED)
        return true;
    /* A task bound to one core shares it with the thread that does the work. */
    if (!request->ops->poll || !request->ops->poll((gc_request *)request))
        sched_yield();
    return request->state & ENDED;
}

gc_status gc_wait(gc_request *request)
{
    GC_TRY(check(request));
    gc_status status = gc_request_await(request);
    destroy(request);
    return status;
}

gc_status gc_wait_any(gc_request *const *requests, int count, double wait, int *index)
{
    if (!index || count < 0 || (count && !requests))
        return gc_fail(GC_ERR_INVALID, "gc_wait_any needs requests, and a place for the index");
    if (!(wait >= 0))
        return gc_fail(GC_ERR_INVALID, "the wait is not a number of seconds");
    bool any = false;
    for (int i = 0; i < count; i++) {
        if (requests[i])
            GC_TRY(check(requests[i]));
        any |= requests[i] != NULL;
    }
    *index = any ? await_any(requests, count, gc_duration(wait)) : -1;
    return GC_OK;
}

gc_status gc_cancel(gc_request *request)
{
    GC_TRY(check(request));
    if (!request->ops->cancel)
        return gc_fail(GC_ERR_UNSUPPORTED,
                       "only a send or receive of host memory can be cancelled");
    return request->state & ENDED ? GC_OK : request->ops->cancel(request);
}

gc_status gc_request_fd(gc_request *request, int *fd)
{
    GC_TRY(check(request));
    if (!fd)
        return gc_fail(GC_ERR_INVALID, "gc_request_fd needs a place for the descriptor");
    if (request->descriptor < 0) {
        GC_TRY(gc_event_open(&request->descriptor));
        if (atomic_fetch_or(&request->state, MUST_RAISE) & ENDED) {
            gc_event_raise(request->descriptor);
            request->state &= ~MUST_RAISE;
        } else {
            hand_over(request);
        }
    }
    *fd = request->descriptor;
    return GC_OK;
}
