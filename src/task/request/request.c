#include "task/request/request.h"

#include "base/fork.h"

#include <sched.h>
#include <stdlib.h>

void gc_request_init(gc_request *request, const gc_collective *collective, bool detached)
{
    request->generation = gc_fork_generation;
    atomic_init(&request->ended, false);
    sem_init(&request->end, 0, 0);
    request->detached = detached;
    request->on_done = collective->on_done;
    request->context = collective->context;
    request->help = NULL;
    request->outcome.status = GC_OK;
}

void gc_request_end(gc_request *request)
{
    if (request->on_done)
        request->on_done(gc_failure_raise(&request->outcome), request->context);
    if (request->detached) {
        free(request);
        return;
    }
    request->ended = true;
    sem_post(&request->end);
}

gc_status gc_request_await(gc_request *request)
{
    if (request->help && !request->ended)
        request->help(request);
    while (sem_wait(&request->end))
        continue; /* A signal's handler ran. */
    return gc_failure_raise(&request->outcome);
}

bool gc_test(const gc_request *request)
{
    if (!request || request->ended || request->generation != gc_fork_generation)
        return true;
    /* A task bound to one core shares it with the thread that does the work. */
    sched_yield();
    return request->ended;
}

gc_status gc_wait(gc_request *request)
{
    if (!request)
        return gc_fail(GC_ERR_INVALID, "the request is NULL");
    GC_TRY(gc_check_generation(request->generation));
    gc_status status = gc_request_await(request);
    free(request);
    return status;
}
