/* Started collectives. A group's own thread runs them, unless a thread that waits gets there first.
 */
#include "task/group.h"

#include "task/request/request.h"

typedef struct gc_queued {
    gc_request request;
    STAILQ_ENTRY(gc_queued) link;
    gc_group *group;
    gc_plan plan;
} gc_queued;

void gc_queue_init(gc_queue *queue)
{
    *queue = (gc_queue){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    STAILQ_INIT(&queue->waiting);
}

static bool can_run(const gc_queue *queue)
{
    return !queue->running && !STAILQ_EMPTY(&queue->waiting);
}

/* With the lock held, which it gives up meanwhile. */
static void run_first(gc_queue *queue)
{
    gc_queued *first = STAILQ_FIRST(&queue->waiting);
    gc_group *group = first->group;
    STAILQ_REMOVE_HEAD(&queue->waiting, link);
    queue->running = true;
    queue->runner = pthread_self();
    pthread_mutex_unlock(&queue->lock);

    gc_status status = gc_sequence_perform(group, &first->plan);
    if (status != GC_OK)
        gc_failure_set(&first->request.outcome, status, gc_last_error());
    free(first->plan.tables);
    gc_request_end(&first->request);

    pthread_mutex_lock(&queue->lock);
    if (queue->refusal.status && STAILQ_EMPTY(&queue->waiting)) {
        gc_sequence_refuse(group, gc_failure_raise(&queue->refusal));
        queue->refusal.status = GC_OK;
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

static void help(gc_request *request)
{
    gc_queue *queue = &((gc_queued *)request)->group->queue;
    pthread_mutex_lock(&queue->lock);
    while (!request->ended && can_run(queue))
        run_first(queue);
    pthread_mutex_unlock(&queue->lock);
}

static gc_status admit(gc_group *group)
{
    gc_queue *queue = &group->queue;
    GC_TRY(gc_failure_raise(&queue->refusal));
    return queue->thread.running
               ? GC_OK
               : gc_thread_start(&queue->thread, "gc-progress", make_progress, queue);
}

gc_status gc_queue_add(gc_group *group, const gc_plan *plan, const gc_collective *collective,
                       gc_request **request)
{
    gc_queue *queue = &group->queue;
    gc_queued *queued = malloc(sizeof *queued);
    pthread_mutex_lock(&queue->lock);
    gc_status status = queued ? admit(group) : gc_fail_memory();
    if (status != GC_OK) {
        pthread_mutex_unlock(&queue->lock);
        free(queued);
        free(plan->tables);
        return gc_queue_refuse(group, status);
    }
    gc_request_init(&queued->request, collective, !request);
    queued->request.help = help;
    queued->group = group;
    queued->plan = *plan;
    if (request)
        *request = &queued->request;
    STAILQ_INSERT_TAIL(&queue->waiting, queued, link);
    queue->outstanding++;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_broadcast(&queue->changed);
    return GC_OK;
}

gc_status gc_queue_refuse(gc_group *group, gc_status status)
{
    gc_queue *queue = &group->queue;
    pthread_mutex_lock(&queue->lock);
    if (queue->outstanding == 0)
        gc_sequence_refuse(group, status);
    else if (queue->refusal.status == GC_OK && group->members.roster.size > 1)
        gc_failure_set(&queue->refusal, status, gc_last_error());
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
    if (atomic_load_explicit(&queue->outstanding, memory_order_acquire) == 0)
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

void gc_queue_stop(gc_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->stopping = true;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
    gc_thread_join(&queue->thread);
}
