/* Point-to-point calls, and the driver's news about peers. */
#include "task/message/couriers.h"

#include "base/fork.h"
#include "base/sized.h"
#include "transport/shm/pipe.h"

#include <string.h>

gc_status gc_messenger_create(const gc_messenger_options *options, gc_messenger **out)
{
    gc_messenger *messenger = malloc(sizeof *messenger);
    if (!messenger)
        return gc_fail_memory();
    *messenger = (gc_messenger){.options = *options,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .pumped = PTHREAD_COND_INITIALIZER,
                                .wake = -1};
    gc_mailbox_init(&messenger->mailbox);
    *out = messenger;
    return GC_OK;
}

void gc_messenger_free(gc_messenger *messenger)
{
    if (!messenger)
        return;
    gc_couriers_stop(messenger);
    gc_mailbox_release(&messenger->mailbox);
    gc_hub_close(messenger->hub);
    gc_fd_close(&messenger->wake);
    free(messenger);
}

static gc_status describe_errand(const gc_messenger *messenger, uint32_t group,
                                 const gc_collective *given, gc_errand *errand)
{
    bool sending = given->kind == GC_SEND;
    size_t element_size = gc_type_size(given->type), size;
    char *buffer = sending ? (char *)given->send : given->recv;
    gc_envelope *envelope = sending ? NULL : given->envelope;
    if (given->memory != GC_MEMORY_HOST)
        return gc_fail(GC_ERR_UNSUPPORTED, "messages go from and to host memory only");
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
    *errand = (gc_errand){.kind = sending ? GC_ERRAND_SEND : GC_ERRAND_RECEIVE,
                          .group = group,
                          .peer = given->peer,
                          .tag = given->tag,
                          .buffer = buffer,
                          .size = size,
                          .envelope = envelope,
                          .timeout = given->timeout > 0 ? gc_duration(given->timeout)
                                                        : messenger->options.timeout};
    return GC_OK;
}

static gc_status fail_if_short(const gc_messenger *messenger, gc_status status)
{
    if (gc_is_shortage(status))
        messenger->options.fail(messenger->options.context, status, gc_last_error());
    return status;
}

static gc_status post_locked(gc_messenger *messenger, gc_errand *errand)
{
    GC_TRY(gc_failure_raise(&messenger->failure));
    gc_peer *peer = NULL;
    if (errand->kind == GC_ERRAND_SEND || errand->peer != GC_ANY_TASK)
        GC_TRY(gc_couriers_peer(messenger, errand->peer, &peer));
    bool needs_pipe = peer && errand->kind == GC_ERRAND_SEND && !peer->out;
    if (needs_pipe)
        gc_couriers_route(messenger, peer);
    gc_time now = gc_now();
    errand->deadline = now + errand->timeout;
    if (needs_pipe || !messenger->local.running ||
        (errand->timeout && errand->deadline < messenger->next_look))
        GC_TRY(gc_couriers_rouse_local(messenger));
    gc_mailbox_post(&messenger->mailbox, errand);
    gc_couriers_pump(messenger);
    if (errand->timeout == 0)
        gc_mailbox_expire(&messenger->mailbox, now);
    return GC_OK;
}

/* On success the errand may be over, and if detached gone, by the time this returns. */
static gc_status post(gc_messenger *messenger, gc_errand *errand)
{
    pthread_mutex_lock(&messenger->lock);
    gc_status status = fail_if_short(messenger, post_locked(messenger, errand));
    /* A callback runs on a courier, never inside the call that starts a request. */
    gc_errand *ended;
    TAILQ_FOREACH (ended, &messenger->mailbox.ended, link) {
        if (ended->request.on_done) {
            gc_event_raise(messenger->wake);
            pthread_mutex_unlock(&messenger->lock);
            return status;
        }
    }
    gc_couriers_unlock(messenger);
    return status;
}

gc_status gc_messenger_start(gc_messenger *messenger, uint32_t group,
                             const gc_collective *collective, gc_request **request)
{
    gc_errand *errand = malloc(sizeof *errand);
    if (!errand)
        return fail_if_short(messenger, gc_fail_memory());
    gc_status status = describe_errand(messenger, group, collective, errand);
    if (status == GC_OK) {
        gc_request_init(&errand->request, collective, !request);
        status = post(messenger, errand);
    }
    if (status != GC_OK)
        free(errand);
    else if (request)
        *request = &errand->request;
    return status;
}

gc_status gc_messenger_run(gc_messenger *messenger, uint32_t group, const gc_collective *collective,
                           bool *found)
{
    gc_errand errand;
    GC_TRY(describe_errand(messenger, group, collective, &errand));
    if (found) {
        *found = false;
        errand.kind = GC_ERRAND_PROBE;
        errand.found = found;
        errand.timeout = gc_duration(collective->timeout);
    }
    gc_request_init(&errand.request, collective, false);
    GC_TRY(post(messenger, &errand));
    return gc_request_await(&errand.request);
}

static const gc_peer *find_unflushed(const gc_messenger *messenger)
{
    const gc_peer *peer;
    TAILQ_FOREACH (peer, &messenger->mailbox.peers, link)
        if (!TAILQ_EMPTY(&peer->sends) || (peer->out && !peer->out->ops->is_delivered(peer->out)))
            return peer;
    return NULL;
}

gc_status gc_messenger_flush(gc_messenger *messenger)
{
    gc_status status = GC_OK;
    gc_time timeout = messenger->options.timeout, deadline = gc_now() + timeout;
    pthread_mutex_lock(&messenger->lock);
    for (const gc_peer *peer; status == GC_OK && (peer = find_unflushed(messenger));) {
        gc_task_id id = peer->id;
        status = gc_failure_raise(&messenger->failure);
        if (status == GC_OK && !gc_cond_wait_until(&messenger->pumped, &messenger->lock, deadline))
            status =
                gc_fail(GC_ERR_TIMEOUT, "task %d did not take this task's messages within %g s", id,
                        gc_seconds(timeout));
    }
    pthread_mutex_unlock(&messenger->lock);
    return status;
}

void gc_messenger_forget(gc_messenger *messenger, uint32_t group, bool for_good)
{
    static const gc_failure freed = {GC_ERR_ABORTED, "the group was freed"};
    pthread_mutex_lock(&messenger->lock);
    gc_mailbox_forget(&messenger->mailbox, group, &freed);
    if (for_good)
        gc_mailbox_bar(&messenger->mailbox, group);
    gc_couriers_pump(messenger);
    gc_couriers_unlock(messenger);
}

static void mark_gone(const gc_messenger_options *options, gc_peer *peer, gc_task_state state)
{
    static const char *const fates[] = {[GC_TASK_LEFT] = "has left",
                                        [GC_TASK_DEAD] = "died",
                                        [GC_TASK_EVICTED] = "was evicted: it is frozen or cut off"};
    bool ended = state >= GC_TASK_LEFT && state <= GC_TASK_EVICTED;
    gc_status status = gc_fail(ended ? GC_ERR_MEMBERSHIP : GC_ERR_NOT_FOUND, "task %d %s", peer->id,
                               ended ? fates[state] : "is not in the job");
    if (ended)
        options->explain(options->context, status, gc_last_error());
    gc_failure_set(&peer->failure, status, gc_last_error());
    peer->ending = true;
}

static gc_status receive_locked(gc_messenger *messenger, const gc_message *message)
{
    gc_peer *peer = gc_mailbox_find_peer(&messenger->mailbox, message->task);
    if (message->type == GC_MSG_WANTED) {
        /* It has joined since the driver said that it had not. */
        if (peer && peer->failure.status == GC_ERR_NOT_FOUND)
            peer->ending = false;
        GC_TRY(gc_couriers_peer(messenger, message->task, &peer));
        gc_couriers_route(messenger, peer);
        return gc_couriers_rouse_remote(messenger);
    }
    if (!peer || peer->failure.status)
        return GC_OK;
    if (message->type == GC_MSG_GONE) {
        mark_gone(&messenger->options, peer, message->value);
        return gc_couriers_rouse_local(messenger);
    }
    if (message->body_size == 0) {
        peer->route_is_local = true;
        return gc_couriers_rouse_local(messenger);
    }
    free(peer->address);
    peer->address = malloc(message->body_size);
    if (!peer->address)
        return gc_fail_memory();
    memcpy(peer->address, message->body, message->body_size);
    return gc_couriers_rouse_remote(messenger);
}

gc_status gc_messenger_receive(gc_messenger *messenger, const gc_message *message)
{
    pthread_mutex_lock(&messenger->lock);
    gc_status status = receive_locked(messenger, message);
    pthread_mutex_unlock(&messenger->lock);
    return status;
}

gc_status gc_messenger_accept(gc_messenger *messenger, gc_task_id sender, int memory, int socket)
{
    gc_pipe *pipe;
    gc_peer *peer;
    GC_TRY(gc_shm_pipe_open(memory, socket, &pipe));
    pthread_mutex_lock(&messenger->lock);
    gc_status status = gc_couriers_peer(messenger, sender, &peer);
    if (status == GC_OK && !peer->in && !peer->failure.status) {
        peer->in = pipe;
        status = gc_couriers_rouse_local(messenger);
    } else {
        pipe->ops->close(pipe);
    }
    pthread_mutex_unlock(&messenger->lock);
    return status;
}

/* A courier ends the requests, since this thread runs no user code. */
void gc_messenger_fail(gc_messenger *messenger, const gc_failure *failure)
{
    pthread_mutex_lock(&messenger->lock);
    gc_couriers_fail(messenger, failure->status, failure->text);
    if (messenger->local.running)
        gc_couriers_rouse_local(messenger);
    pthread_cond_broadcast(&messenger->pumped);
    pthread_mutex_unlock(&messenger->lock);
}
