/* Messages on device memory. Each passes through a pinned block, once its stream has reached it. */
#include "task/device/private.h"

#include "task/request/request.h"

#include <sys/queue.h>

enum {
    SMALLEST_BLOCK = 4096,
    MARK_ON_HOST = 1,
    MARK_ON_DEVICE = 2
};

/* Pinned memory. Freeing it would wait for the whole GPU, so it is reused until the group ends. */
typedef struct block {
    gc_marks marks;
    SLIST_ENTRY(block) link;
    size_t capacity;
    _Alignas(64) char bytes[];
} block;

typedef enum stage {
    AWAITS_STREAM, /* The stream has not filled the block yet. */
    READY,
    POSTED,   /* As a message on host memory. */
    FINISHING /* That has ended; a receive waits for its copy to the device. */
} stage;

typedef struct staged_message {
    gc_request request;
    TAILQ_ENTRY(staged_message) link;
    struct gc_staged_messages *staging;
    gc_collective on_host;
    block *block;
    stage stage;
} staged_message;

typedef struct gc_staged_messages {
    gc_device_group *group;
    gc_gpu *gpu;
    gc_thread thread; /* Like the thread that runs collectives, it never calls CUDA. */
    pthread_mutex_t enqueuing;
    /* Under `enqueuing`. The stream may still write to these after a failed start. */
    SLIST_HEAD(, block) abandoned;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    TAILQ_HEAD(messages, staged_message) messages;
    SLIST_HEAD(, block) spare;
    bool closed, stopping;
} gc_staged_messages;

static void on_host_done(gc_status status, void *self)
{
    staged_message *own = self;
    gc_staged_messages *staging = own->staging;
    gc_request_fail(&own->request, status, gc_last_error());
    pthread_mutex_lock(&staging->lock);
    own->block->marks.released = MARK_ON_HOST;
    own->stage = FINISHING;
    pthread_cond_broadcast(&staging->changed);
    pthread_mutex_unlock(&staging->lock);
}

/* Called with the lock held, which it releases for a while. */
static void post(gc_staged_messages *staging, staged_message *own)
{
    const gc_device_group *group = staging->group;
    bool cancelled = staging->closed && own->on_host.kind == GC_RECEIVE;
    pthread_mutex_unlock(&staging->lock);
    gc_status status = staging->gpu->failed ? gc_failure_raise(&staging->gpu->failure)
                       : cancelled          ? gc_fail(GC_ERR_ABORTED, "the group was freed")
                                            : gc_messenger_start(group->messenger,
                                                                 gc_membership_group_id(group->membership),
                                                                 &own->on_host, NULL);
    if (status != GC_OK)
        on_host_done(status, own);
    pthread_mutex_lock(&staging->lock);
    if (own->stage == READY)
        own->stage = POSTED;
    pthread_cond_broadcast(&staging->changed);
}

static bool is_complete(const staged_message *own)
{
    return own->on_host.kind == GC_SEND ||
           gc_mark_is_at(&own->block->marks.reached, MARK_ON_DEVICE);
}

/* Called with the lock held, which it releases for a while. */
static void end(gc_staged_messages *staging, staged_message *own)
{
    if (!is_complete(own))
        gc_request_fail(&own->request, staging->gpu->failure.status, staging->gpu->failure.text);
    TAILQ_REMOVE(&staging->messages, own, link);
    SLIST_INSERT_HEAD(&staging->spare, own->block, link);
    pthread_mutex_unlock(&staging->lock);
    gc_request_end(&own->request);
    pthread_mutex_lock(&staging->lock);
}

/* Returns whether anything moved. `polling` says whether any message waits for its stream. */
static bool progress(gc_staged_messages *staging, bool *polling)
{
    bool failed = staging->gpu->failed, moved = false;
    staged_message *own, *next;
    /* Newest first, so that no message is found ready before an earlier one on its stream. */
    for (own = TAILQ_LAST(&staging->messages, messages); own; own = TAILQ_PREV(own, messages, link))
        if (own->stage == AWAITS_STREAM &&
            (failed || gc_mark_is_at(&own->block->marks.reached, MARK_ON_HOST)))
            own->stage = READY;
    *polling = false;
    for (own = TAILQ_FIRST(&staging->messages); own; own = next) {
        next = TAILQ_NEXT(own, link);
        if (own->stage == READY) {
            post(staging, own);
            moved = true;
        } else if (own->stage == FINISHING && (failed || is_complete(own))) {
            end(staging, own);
            moved = true;
        } else if (own->stage != POSTED) {
            *polling = true;
        }
    }
    return moved;
}

static void *run_thread(void *self)
{
    gc_staged_messages *staging = self;
    gc_time since = 0, checked = 0;
    pthread_mutex_lock(&staging->lock);
    while (!staging->stopping || !TAILQ_EMPTY(&staging->messages)) {
        bool polling;
        if (progress(staging, &polling)) {
            since = 0;
        } else if (!polling) {
            pthread_cond_wait(&staging->changed, &staging->lock);
            since = 0;
        } else {
            pthread_mutex_unlock(&staging->lock);
            if (!since)
                since = gc_now();
            gc_gpu_back_off_and_check(staging->gpu, since, &checked);
            pthread_mutex_lock(&staging->lock);
        }
    }
    pthread_mutex_unlock(&staging->lock);
    return NULL;
}

void gc_device_close_messages(gc_device_group *group)
{
    gc_staged_messages *staging = group->staged_messages;
    if (!staging)
        return;
    pthread_mutex_lock(&staging->lock);
    staging->closed = true;
    for (const staged_message *own = TAILQ_FIRST(&staging->messages); own;) {
        /* Such a receive will never be posted, and its stream may wait for one that has been. */
        bool cancelled = own->stage == AWAITS_STREAM && own->on_host.kind == GC_RECEIVE;
        if (own->stage >= POSTED || cancelled) {
            own = TAILQ_NEXT(own, link);
            continue;
        }
        pthread_cond_wait(&staging->changed, &staging->lock);
        own = TAILQ_FIRST(&staging->messages);
    }
    pthread_mutex_unlock(&staging->lock);
}

static void free_blocks(const gc_gpu *gpu, block *first)
{
    for (block *next; first; first = next) {
        next = SLIST_NEXT(first, link);
        gpu->table->unpin(gpu->port, first);
    }
}

void gc_staged_messages_free(gc_staged_messages *staging)
{
    if (!staging)
        return;
    pthread_mutex_lock(&staging->lock);
    staging->stopping = true;
    pthread_cond_broadcast(&staging->changed);
    pthread_mutex_unlock(&staging->lock);
    gc_thread_join(&staging->thread);
    free_blocks(staging->gpu, SLIST_FIRST(&staging->spare));
    free_blocks(staging->gpu, SLIST_FIRST(&staging->abandoned));
    gc_gpu_free(staging->gpu);
    free(staging);
}

static gc_status create(gc_device_group *group, const gc_gpu_table *table, int device)
{
    gc_staged_messages *staging = malloc(sizeof *staging);
    if (!staging)
        return gc_fail_memory();
    *staging = (gc_staged_messages){.group = group,
                                    .enqueuing = PTHREAD_MUTEX_INITIALIZER,
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .changed = PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&staging->messages);
    gc_status status = gc_gpu_create(table, device, &staging->gpu);
    if (status == GC_OK)
        status = gc_gpu_start_watchdog(staging->gpu);
    if (status == GC_OK)
        status = gc_thread_start(&staging->thread, "gc-staging", run_thread, staging);
    /* Another thread may have been faster. */
    if (status != GC_OK || !atomic_compare_exchange_strong(&group->staged_messages,
                                                           &(gc_staged_messages *){NULL}, staging))
        gc_staged_messages_free(staging);
    return status;
}

static gc_status find_staging(gc_device_group *group, const gc_collective *given, size_t bytes)
{
    bool sending = given->kind == GC_SEND;
    const gc_gpu_table *table;
    int device;
    GC_TRY(gc_gpu_locate(group, given->stream, &table, &device));
    if (bytes)
        GC_TRY(table->check_buffer(sending ? given->send : given->recv, device,
                                   sending ? "send" : "recv"));
    if (!group->staged_messages)
        GC_TRY(create(group, table, device));
    const gc_gpu *gpu = group->staged_messages->gpu;
    GC_TRY(gc_gpu_check_same(group, gpu, device));
    return gpu->failed ? gc_failure_raise(&gpu->failure) : GC_OK;
}

static gc_status take_block(gc_staged_messages *staging, size_t bytes, block **out)
{
    size_t capacity = SMALLEST_BLOCK;
    while (capacity < bytes)
        capacity *= 2;
    block *found;
    pthread_mutex_lock(&staging->lock);
    for (found = SLIST_FIRST(&staging->spare); found && found->capacity < capacity;)
        found = SLIST_NEXT(found, link);
    if (found)
        SLIST_REMOVE(&staging->spare, found, block, link);
    pthread_mutex_unlock(&staging->lock);
    if (!found) {
        GC_TRY(staging->gpu->table->pin(staging->gpu->port, sizeof *found + capacity,
                                        (void **)&found));
        found->capacity = capacity;
    }
    found->marks.reached = found->marks.released = 0;
    *out = found;
    return GC_OK;
}

/* A receive copies its buffer too, so that the bytes beyond a short message stay unchanged. */
static gc_status enqueue_to_host(const gc_gpu *gpu, const gc_collective *given, block *own,
                                 size_t bytes)
{
    const gc_gpu_table *table = gpu->table;
    bool sending = given->kind == GC_SEND;
    GC_TRY(table->begin(gpu->port, given->stream, false));
    GC_TRY(table->copy(gpu->port, own->bytes, sending ? given->send : given->recv, bytes));
    return table->mark(gpu->port, &own->marks.reached, MARK_ON_HOST);
}

static gc_status enqueue_to_device(const gc_gpu *gpu, const gc_collective *given, block *own,
                                   size_t bytes)
{
    const gc_gpu_table *table = gpu->table;
    GC_TRY(table->await_mark(gpu->port, &own->marks.released, MARK_ON_HOST));
    GC_TRY(table->copy(gpu->port, given->recv, own->bytes, bytes));
    return table->mark(gpu->port, &own->marks.reached, MARK_ON_DEVICE);
}

static gc_status enqueue_message(staged_message *own, const gc_collective *given, size_t bytes)
{
    gc_staged_messages *staging = own->staging;
    gc_gpu *gpu = staging->gpu;
    block *taken;
    GC_TRY(take_block(staging, bytes, &taken));
    own->block = taken;
    own->on_host = *given;
    own->on_host.memory = GC_MEMORY_HOST;
    own->on_host.send = own->on_host.recv = own->block->bytes;
    own->on_host.on_done = on_host_done;
    own->on_host.context = own;

    pthread_mutex_lock(&staging->enqueuing);
    gc_status status = enqueue_to_host(gpu, given, taken, bytes);
    if (status == GC_OK) {
        /* Queued before the stream waits for it, since from then on a CUDA call may block. */
        pthread_mutex_lock(&staging->lock);
        TAILQ_INSERT_TAIL(&staging->messages, own, link);
        pthread_cond_broadcast(&staging->changed);
        pthread_mutex_unlock(&staging->lock);
        gc_status rest =
            given->kind == GC_SEND ? GC_OK : enqueue_to_device(gpu, given, taken, bytes);
        if (rest != GC_OK)
            gc_gpu_set_failure(gpu, rest);
    } else {
        SLIST_INSERT_HEAD(&staging->abandoned, taken, link);
    }
    /* It fails only in ordering later work on other streams, which messages do not ask for. */
    (void)gpu->table->end(gpu->port);
    pthread_mutex_unlock(&staging->enqueuing);
    return status;
}

bool gc_staged_messages_runs_here(const gc_staged_messages *staging)
{
    return staging && pthread_equal(staging->thread.id, pthread_self());
}

gc_status gc_device_start_message(gc_device_group *group, const gc_collective *given,
                                  gc_request **request)
{
    size_t element_size = gc_type_size(given->type), bytes;
    if (element_size == 0 || __builtin_mul_overflow(given->count, element_size, &bytes) ||
        bytes > PTRDIFF_MAX / 2)
        return gc_fail(GC_ERR_INVALID, "a message needs a type, and a size that memory can hold");
    GC_TRY(find_staging(group, given, bytes));
    staged_message *own = calloc(1, sizeof *own);
    if (!own)
        return gc_fail_memory();
    own->staging = group->staged_messages;
    gc_request_init(&own->request, NULL, given, !request);
    gc_status status = enqueue_message(own, given, bytes);
    if (status != GC_OK)
        free(own);
    else if (request)
        *request = &own->request;
    return status;
}
