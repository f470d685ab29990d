#include "task/collective/queue.h"

#include "base/thread.h"
#include "task/request/request.h"

#include <sys/queue.h>

typedef struct gc_queued {
    gc_request request;
    STAILQ_ENTRY(gc_queued) link;
    gc_queue *queue;
    gc_plan plan;
} gc_queued;

struct gc_queue {
    gc_sequence *sequence;
    atomic_int outstanding; /* Waiting or running. It changes under the lock. */
    pthread_mutex_t lock;   /* It guards the rest. task/task.h has the lock order. */
    pthread_cond_t changed;
    STAILQ_HEAD(, gc_queued) waiting;
    bool running, stopping;
    pthread_t runner;
    gc_failure rejection; /* Of a call that came after those waiting. */
    gc_thread thread;
};

gc_status gc_queue_create(gc_sequence *sequence, gc_queue **out)
{
    gc_queue *queue = malloc(sizeof *queue);
    if (!queue)
        return gc_fail_memory();
    *queue = (gc_queue){.sequence = sequence,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .changed = PTHREAD_COND_INITIALIZER};
    STAILQ_INIT(&queue->waiting);
    *out = queue;
    return GC_OK;
}

gc_sequence *gc_queue_sequence(const gc_queue *queue)
{
    return queue->sequence;
}

bool gc_queue_is_empty(const gc_queue *queue)
{
    return atomic_load_explicit(&queue->outstanding, memory_order_acquire) == 0;
}

static bool can_run(const gc_queue *queue)
{
    return !queue->running && !STAILQ_EMPTY(&queue->waiting);
}

/* With the lock held, which it gives up meanwhile. */
static void run_first(gc_queue *queue)
{
    gc_queued *first = STAILQ_FIRST(&queue->waiting);
    STAILQ_REMOVE_HEAD(&queue->waiting, link);
    queue->running = true;
    queue->runner = pthread_self();
    pthread_mutex_unlock(&queue->lock);

    gc_status status = gc_sequence_perform(queue->sequence, &first->plan);
    gc_request_fail(&first->request, status, gc_last_error());
    free(first->plan.tables);
    gc_request_end(&first->request);

    pthread_mutex_lock(&queue->lock);
    if (queue->rejection.status && STAILQ_EMPTY(&queue->waiting)) {
        gc_sequence_reject(queue->sequence, gc_failure_raise(&queue->rejection));
        queue->rejection.status = GC_OK;
    }
    queue->running = false;
    queue->outstanding--;
    pthread_cond_broadcast(&queue->changed);
}

static void *make_progress(void *self)
{
    gc_queue *queue = self;
    pthread_mutex_lock(&queue->lock);
    while (!queue->stopping) {
        if (can_run(queue))
            run_first(queue);
        else
            pthread_cond_wait(&queue->changed, &queue->lock);
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

static void run_until_ended(gc_request *request)
{
    gc_queue *queue = ((gc_queued *)request)->queue;
    pthread_mutex_lock(&queue->lock);
    while (!gc_request_has_ended(request) && can_run(queue))
        run_first(queue);
    pthread_mutex_unlock(&queue->lock);
}

static gc_status admit(gc_queue *queue)
{
    GC_TRY(gc_failure_raise(&queue->rejection));
    return queue->thread.running
               ? GC_OK
               : gc_thread_start(&queue->thread, "gc-progress", make_progress, queue);
}

gc_status gc_queue_add(gc_queue *queue, const gc_plan *plan, const gc_collective *collective,
                       gc_request **request)
{
    gc_queued *queued = malloc(sizeof *queued);
    pthread_mutex_lock(&queue->lock);
    gc_status status = queued ? admit(queue) : gc_fail_memory();
    if (status != GC_OK) {
        pthread_mutex_unlock(&queue->lock);
        free(queued);
        free(plan->tables);
        return gc_queue_reject(queue, status);
    }
    static const gc_request_ops ops = {.run = run_until_ended};
    gc_request_init(&queued->request, &ops, collective, !request);
    queued->queue = queue;
    queued->plan = *plan;
    if (request)
        *request = &queued->request;
    STAILQ_INSERT_TAIL(&queue->waiting, queued, link);
    queue->outstanding++;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_broadcast(&queue->changed);
    return GC_OK;
}

gc_status gc_queue_reject(gc_queue *queue, gc_status status)
{
    int size = gc_membership_members(gc_sequence_membership(queue->sequence))->roster.size;
    pthread_mutex_lock(&queue->lock);
    if (queue->outstanding == 0)
        gc_sequence_reject(queue->sequence, status);
    else if (queue->rejection.status == GC_OK && size > 1)
        gc_failure_set(&queue->rejection, status, gc_last_error());
    pthread_mutex_unlock(&queue->lock);
    return status;
}

bool gc_queue_runs_here(gc_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    bool here = queue->running && pthread_equal(queue->runner, pthread_self());
    pthread_mutex_unlock(&queue->lock);
    return here;
}

void gc_queue_drain(gc_queue *queue)
{
    if (gc_queue_is_empty(queue))
        return;
    pthread_mutex_lock(&queue->lock);
    while (queue->outstanding) {
        if (can_run(queue))
            run_first(queue);
        else
            pthread_cond_wait(&queue->changed, &queue->lock);
    }
    pthread_mutex_unlock(&queue->lock);
}

void gc_queue_free(gc_queue *queue)
{
    if (!queue)
        return;
    pthread_mutex_lock(&queue->lock);
    queue->stopping = true;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
    gc_thread_join(&queue->thread);
    free(queue);
}
