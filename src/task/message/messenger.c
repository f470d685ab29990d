/* The messenger's life and lock, and its operations as requests. */
#include "task/message/private.h"

#include "base/sized.h"

gc_status gc_messenger_create(const gc_messenger_options *options, gc_messenger **out)
{
    gc_messenger *messenger = aligned_alloc(_Alignof(gc_messenger), sizeof *messenger);
    if (!messenger)
        return gc_fail_memory();
    *messenger = (gc_messenger){.options = *options,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .local.messenger = messenger,
                                .remote.messenger = messenger,
                                .doorbell_memory = -1,
                                .progressed = PTHREAD_COND_INITIALIZER};
    gc_mailbox_init(&messenger->mailbox);
    *out = messenger;
    return GC_OK;
}

static void add_references(gc_messenger *messenger, int64_t count)
{
    if (atomic_fetch_add(&messenger->references, count) + count == 0)
        free(messenger);
}

void gc_messenger_free(gc_messenger *messenger)
{
    if (!messenger)
        return;
    gc_messenger_lock(messenger);
    messenger->stopping = true;
    gc_messenger_fail_locked(messenger, GC_ERR_ABORTED, "the task has left");
    gc_messenger_unlock_and_call_back(messenger);
    gc_progress_stop(messenger);
    gc_routes_release(messenger);
    gc_mailbox_release(&messenger->mailbox);
    add_references(messenger, messenger->started);
}

void gc_messenger_lock(gc_messenger *messenger)
{
    if (pthread_mutex_trylock(&messenger->lock) == 0)
        return;
    messenger->contenders++;
    pthread_mutex_lock(&messenger->lock);
    messenger->contenders--;
}

static gc_status post_locked(gc_messenger *messenger, gc_operation *operation);

/* The mailbox cannot post them itself, since it learns of them inside a transport. */
static void post_receipts(gc_messenger *messenger)
{
    for (gc_operation *receipt; (receipt = TAILQ_FIRST(&messenger->mailbox.receipts));) {
        TAILQ_REMOVE(&messenger->mailbox.receipts, receipt, link);
        gc_status status = post_locked(messenger, receipt);
        receipt->is_shared = true;
        if (!receipt->pending)
            gc_request_end(&receipt->request);
        if (status != GC_OK)
            gc_messenger_fail_locked(messenger, status, gc_last_error());
    }
}

void gc_messenger_unlock(gc_messenger *messenger)
{
    gc_mailbox *mailbox = &messenger->mailbox;
    if (!TAILQ_EMPTY(&mailbox->receipts))
        post_receipts(messenger);
    /* A failure has woken the threads for the last time, and the transports may be closed. */
    if (!messenger->failure.status) {
        if (mailbox->resumed)
            gc_progress_nudge(messenger);
        mailbox->resumed = false;
        if (!TAILQ_EMPTY(&mailbox->callbacks) || mailbox->due < messenger->next_look)
            gc_progress_wake(&messenger->local);
    }
    pthread_mutex_unlock(&messenger->lock);
}

void gc_messenger_unlock_and_call_back(gc_messenger *messenger)
{
    struct gc_operations due = TAILQ_HEAD_INITIALIZER(due);
    TAILQ_CONCAT(&due, &messenger->mailbox.callbacks, link);
    gc_messenger_unlock(messenger);
    for (gc_operation *operation = TAILQ_FIRST(&due), *next; operation; operation = next) {
        next = TAILQ_NEXT(operation, link);
        gc_request_end(&operation->request);
    }
}

void gc_messenger_fail_locked(gc_messenger *messenger, gc_status status, const char *text)
{
    if (status == GC_OK || messenger->failure.status)
        return;
    gc_failure_set(&messenger->failure, status, text);
    /* Sends that have returned may never arrive now, and peers would wait for them in vain. */
    if (!messenger->stopping)
        messenger->options.fail(messenger->options.context, status, messenger->failure.text);
    gc_mailbox_fail(&messenger->mailbox, &messenger->failure);
    gc_progress_wake(&messenger->local);
    gc_progress_wake(&messenger->remote);
    pthread_cond_broadcast(&messenger->progressed);
}

void gc_messenger_fail(gc_messenger *messenger, const gc_failure *failure)
{
    gc_messenger_lock(messenger);
    gc_messenger_fail_locked(messenger, failure->status, failure->text);
    gc_messenger_unlock(messenger);
}

bool gc_messenger_poll(gc_messenger *messenger, gc_transport *transport, int peer)
{
    if (messenger->failure.status)
        return false;
    if (!LIST_EMPTY(&messenger->mailbox.paused))
        gc_mailbox_resume(&messenger->mailbox);
    bool moved = false;
    gc_status status = transport->ops->poll(transport, peer, &moved);
    if (messenger->mailbox.starved)
        status = gc_fail(GC_ERR_NOMEM, "out of memory for a message that has arrived");
    if (status != GC_OK)
        gc_messenger_fail_locked(messenger, status, gc_last_error());
    return moved;
}

static bool poll_request(gc_request *request)
{
    const gc_operation *operation = (gc_operation *)request;
    gc_messenger *messenger = operation->messenger;
    if (atomic_load_explicit(&messenger->contenders, memory_order_relaxed) ||
        pthread_mutex_trylock(&messenger->lock)) {
        /* The holder may be a progress thread on this very core, which should stand by. */
        messenger->local.polled = messenger->remote.polled = true;
        return false;
    }
    bool moved = operation->pending && gc_progress_poll(messenger, operation->peer);
    gc_messenger_unlock(messenger);
    return moved;
}

static void hand_over(gc_request *request)
{
    gc_progress_hand_over(((gc_operation *)request)->messenger);
}

static gc_status cancel(gc_request *request)
{
    gc_operation *operation = (gc_operation *)request;
    gc_messenger *messenger = operation->messenger;
    gc_messenger_lock(messenger);
    if (operation->pending)
        gc_mailbox_withdraw(&messenger->mailbox, operation, GC_ERR_ABORTED,
                            operation->sending || operation->synchronous
                                ? "the send was cancelled"
                                : "the receive was cancelled");
    gc_messenger_unlock(messenger);
    return GC_OK;
}

static void release(gc_request *request)
{
    add_references(((gc_operation *)request)->messenger, -1);
}

static const gc_request_ops message_ops = {NULL, poll_request, hand_over, cancel, release};

static gc_status describe(gc_messenger *messenger, uint32_t group, const gc_collective *given,
                          bool detached, gc_operation *operation)
{
    bool sending = given->kind == GC_SEND;
    size_t element_size = gc_type_size(given->type), size;
    char *buffer = sending ? (char *)given->send : given->recv;
    gc_envelope *envelope = sending ? NULL : given->envelope;
    if (given->memory != GC_MEMORY_HOST)
        return gc_fail(GC_ERR_UNSUPPORTED, "the message's memory is of an unknown kind");
    if (element_size == 0 || __builtin_mul_overflow(given->count, element_size, &size) ||
        size > PTRDIFF_MAX)
        return gc_fail(GC_ERR_INVALID, "a message needs a type, and a size that memory can hold");
    if (size && !buffer)
        return gc_fail(GC_ERR_INVALID, "the message's buffer is NULL");
    if (given->tag < (sending ? 0 : GC_ANY_TAG))
        return gc_fail(GC_ERR_INVALID, "a tag is 0 or more, not %lld", (long long)given->tag);
    if (!(given->timeout >= 0))
        return gc_fail(GC_ERR_INVALID, "the timeout is not a number of seconds");
    GC_TRY(gc_sized_check(envelope, "gc_envelope"));
    operation->synchronous = sending && given->flags & GC_SYNCHRONOUS;
    operation->discards_truncated = given->flags & GC_DISCARD_TRUNCATED;
    gc_request_init(&operation->request, &message_ops, given, detached);
    operation->messenger = messenger;
    operation->sending = sending;
    operation->is_shared = false;
    operation->found = NULL;
    operation->peer = NULL;
    operation->buffer = buffer;
    operation->size = size;
    operation->envelope = envelope;
    operation->timeout =
        given->timeout > 0 ? gc_duration(given->timeout) : messenger->options.timeout;
    operation->entry.key = (gc_match_key){given->tag, group, given->peer};
    return GC_OK;
}

static gc_status post_locked(gc_messenger *messenger, gc_operation *operation)
{
    if (messenger->failure.status)
        return gc_failure_raise(&messenger->failure);
    if (!messenger->local.thread.running)
        GC_TRY(gc_progress_start(&messenger->local));
    gc_task_id id = operation->entry.key.peer;
    if (operation->sending || id != GC_ANY_TASK)
        GC_TRY(gc_routes_peer(messenger, id, &operation->peer));
    if (operation->sending && !operation->peer->takes_sends)
        gc_routes_request(messenger, id);
    gc_mailbox_post(&messenger->mailbox, operation);

    if (operation->timeout == 0 && operation->pending) {
        gc_progress_poll(messenger, NULL); /* For one peer it might read only one message. */
        if (operation->pending)
            gc_mailbox_withdraw(&messenger->mailbox, operation,
                                operation->found ? GC_OK : GC_ERR_TIMEOUT,
                                "the message's timeout is too short");
    }
    if (operation->request.on_done && operation->pending)
        gc_progress_hand_over(messenger);
    return GC_OK;
}

/* On success the operation may be over, and if detached gone, by the time this returns. */
static gc_status post(gc_messenger *messenger, gc_operation *operation, bool is_started)
{
    gc_messenger_lock(messenger);
    gc_status status = post_locked(messenger, operation);
    if (gc_is_shortage(status))
        gc_messenger_fail_locked(messenger, status, gc_last_error());
    operation->is_shared = true;
    messenger->started +=
        is_started && status == GC_OK && !gc_request_has_ended(&operation->request);
    gc_messenger_unlock(messenger);
    return status;
}

gc_status gc_messenger_check(gc_messenger *messenger, const gc_collective *collective)
{
    gc_operation unposted;
    return describe(messenger, GC_NO_GROUP, collective, false, &unposted);
}

gc_status gc_messenger_start(gc_messenger *messenger, uint32_t group,
                             const gc_collective *collective, gc_request **request)
{
    gc_operation *operation = malloc(sizeof *operation);
    if (!operation) {
        messenger->options.fail(messenger->options.context, GC_ERR_NOMEM, "out of memory");
        return gc_fail_memory();
    }
    gc_status status = describe(messenger, group, collective, !request, operation);
    if (status == GC_OK)
        status = post(messenger, operation, true);
    if (status != GC_OK) {
        free(operation);
    } else if (request) {
        *request = &operation->request;
    }
    return status;
}

gc_status gc_messenger_run(gc_messenger *messenger, uint32_t group, const gc_collective *collective,
                           bool *found)
{
    gc_operation operation;
    GC_TRY(describe(messenger, group, collective, false, &operation));
    if (found) {
        *found = false;
        operation.found = found;
        operation.timeout = gc_duration(collective->timeout);
    }
    GC_TRY(post(messenger, &operation, false));
    return gc_request_await(&operation.request);
}

static const gc_peer *find_unflushed(const gc_messenger *messenger)
{
    for (int i = 0; i < messenger->mailbox.peers.all.count; i++) {
        const gc_peer *peer = messenger->mailbox.peers.all.items[i];
        if (!TAILQ_EMPTY(&peer->sends) ||
            (peer->transport && !peer->transport->ops->is_flushed(peer->transport, peer->id)))
            return peer;
    }
    return NULL;
}

gc_status gc_messenger_flush(gc_messenger *messenger)
{
    gc_status status = GC_OK;
    gc_time timeout = messenger->options.timeout, deadline = gc_now() + timeout;
    gc_progress_hand_over(messenger);
    gc_messenger_lock(messenger);
    messenger->flushing = true;
    for (const gc_peer *peer; status == GC_OK && (peer = find_unflushed(messenger));) {
        gc_task_id id = peer->id;
        status = gc_failure_raise(&messenger->failure);
        if (status == GC_OK &&
            !gc_cond_wait_until(&messenger->progressed, &messenger->lock, deadline))
            status =
                gc_fail(GC_ERR_TIMEOUT, "task %d did not take this task's messages within %g s", id,
                        gc_seconds(timeout));
    }
    messenger->flushing = false;
    gc_messenger_unlock(messenger);
    return status;
}

void gc_messenger_forget(gc_messenger *messenger, uint32_t group, bool for_good)
{
    static const gc_failure freed = {GC_ERR_ABORTED, "the group was freed"};
    gc_messenger_lock(messenger);
    gc_mailbox_forget(&messenger->mailbox, group, &freed);
    if (for_good)
        gc_mailbox_bar(&messenger->mailbox, group);
    gc_messenger_unlock_and_call_back(messenger);
}
