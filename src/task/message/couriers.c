#include "task/message/couriers.h"

#include "base/fork.h"
#include "control/door.h"
#include "transport/shm/pipe.h"

#include <poll.h>

#define BUSY_DOOR_PAUSE (5 * GC_MILLISECOND)

gc_status gc_couriers_peer(gc_messenger *messenger, gc_task_id id, gc_peer **peer)
{
    if (id < 0 || id > GC_MAX_TASK_ID)
        return gc_fail(GC_ERR_INVALID, "%d is not a task id", id);
    *peer = gc_mailbox_find_peer(&messenger->mailbox, id);
    if (*peer && ((*peer)->failure.status != GC_ERR_NOT_FOUND || (*peer)->ending))
        return GC_OK;
    if (!*peer)
        *peer = gc_mailbox_add_peer(&messenger->mailbox, id);
    if (!*peer)
        return gc_fail_memory();
    /* An id that was nobody's may have been given out since. */
    (*peer)->failure.status = GC_OK;
    (*peer)->route_asked = false;
    messenger->options.send(messenger->options.context,
                            &(gc_message){.type = GC_MSG_WATCH, .task = id});
    return GC_OK;
}

void gc_couriers_route(gc_messenger *messenger, gc_peer *peer)
{
    if (peer->route_asked)
        return;
    peer->route_asked = true;
    if (peer->id == messenger->options.self)
        peer->route_is_local = true;
    else
        messenger->options.send(messenger->options.context,
                                &(gc_message){.type = GC_MSG_RESOLVE, .task = peer->id});
}

void gc_couriers_fail(gc_messenger *messenger, gc_status status, const char *text)
{
    if (!messenger->failure.status)
        gc_failure_set(&messenger->failure, status, text);
    /* Sends that have returned may never arrive now, and peers would wait for them in vain. */
    if (!messenger->stopping)
        messenger->options.fail(messenger->options.context, status, messenger->failure.text);
    gc_mailbox_fail(&messenger->mailbox, &messenger->failure);
}

void gc_couriers_pump(gc_messenger *messenger)
{
    if (!gc_mailbox_pump(&messenger->mailbox))
        gc_couriers_fail(messenger, GC_ERR_NOMEM, "out of memory for a message that has arrived");
}

void gc_couriers_unlock(gc_messenger *messenger)
{
    struct gc_errands ended = TAILQ_HEAD_INITIALIZER(ended);
    TAILQ_CONCAT(&ended, &messenger->mailbox.ended, link);
    pthread_cond_broadcast(&messenger->pumped);
    pthread_mutex_unlock(&messenger->lock);
    for (gc_errand *errand = TAILQ_FIRST(&ended), *next; errand; errand = next) {
        next = TAILQ_NEXT(errand, link);
        gc_request_end(&errand->request);
    }
}

static gc_status connect_locally(const gc_messenger_options *options, gc_peer *peer)
{
    int memory, socket;
    GC_TRY(gc_shm_pipe_create_memory(&memory));
    gc_parcel parcel = {.group = GC_NO_GROUP, .sender = options->self};
    gc_status status = gc_door_deliver(&options->job_key, peer->id, &parcel, memory, &socket);
    if (status == GC_OK)
        return gc_shm_pipe_open(memory, socket, &peer->out);
    gc_fd_close(&memory);
    return status;
}

/* Returns whether to try again soon. */
static bool open_local_pipes(gc_messenger *messenger)
{
    bool again = false;
    gc_peer *peer;
    TAILQ_FOREACH (peer, &messenger->mailbox.peers, link) {
        if (!peer->route_is_local || peer->out || peer->failure.status)
            continue;
        gc_status status = connect_locally(&messenger->options, peer);
        /* A task with no door has ended, which the driver will report. */
        peer->route_is_local = status == GC_ERR_TIMEOUT;
        again |= peer->route_is_local;
        if (gc_is_shortage(status))
            gc_couriers_fail(messenger, status, gc_last_error());
    }
    return again;
}

typedef GC_ARRAY(struct pollfd) bell_list;

static bool add_bell(bell_list *bells, const gc_pipe *pipe)
{
    return !pipe || pipe->bell < 0 || gc_array_push(bells, (struct pollfd){pipe->bell, POLLIN, 0});
}

static bool list_bells(const gc_messenger *messenger, bell_list *bells)
{
    bells->count = 0;
    bool listed = gc_array_push(bells, (struct pollfd){messenger->wake, POLLIN, 0});
    const gc_peer *peer;
    TAILQ_FOREACH (peer, &messenger->mailbox.peers, link)
        listed = listed && add_bell(bells, peer->in) && add_bell(bells, peer->out);
    return listed;
}

static void hush_if_rung(const bell_list *bells, gc_pipe *pipe)
{
    for (int i = 1; pipe && i < bells->count; i++)
        if (bells->items[i].revents && bells->items[i].fd == pipe->bell)
            gc_shm_pipe_hush(pipe);
}

static void *serve_locally(void *self)
{
    gc_messenger *messenger = self;
    bell_list bells = {0};
    pthread_mutex_lock(&messenger->lock);
    while (!messenger->stopping) {
        if (bells.count && bells.items[0].revents)
            gc_event_clear(messenger->wake);
        gc_peer *peer;
        TAILQ_FOREACH (peer, &messenger->mailbox.peers, link) {
            hush_if_rung(&bells, peer->in);
            hush_if_rung(&bells, peer->out);
        }
        bool again = open_local_pipes(messenger);
        gc_couriers_pump(messenger);
        gc_time now = gc_now(), due = gc_mailbox_expire(&messenger->mailbox, now);
        if (!list_bells(messenger, &bells)) {
            gc_couriers_fail(messenger, GC_ERR_NOMEM, "out of memory");
            again = true;
        }
        /* Never far ahead, so that a new errand's deadline seldom calls for a wake-up. */
        gc_time latest = now + (again ? BUSY_DOOR_PAUSE : GC_SECOND);
        due = messenger->next_look = due < latest ? due : latest;
        gc_couriers_unlock(messenger);
        poll(bells.items, bells.count, gc_milliseconds(due - gc_now()));
        pthread_mutex_lock(&messenger->lock);
    }
    pthread_mutex_unlock(&messenger->lock);
    free(bells.items);
    return NULL;
}

gc_status gc_couriers_rouse_local(gc_messenger *messenger)
{
    if (messenger->wake < 0)
        GC_TRY(gc_event_open(&messenger->wake));
    gc_event_raise(messenger->wake);
    if (messenger->local.running)
        return GC_OK;
    return gc_thread_start(&messenger->local, "gc-courier", serve_locally, messenger);
}

static gc_pipe *remote_pipe(void *context, gc_task_id id)
{
    gc_messenger *messenger = context;
    gc_peer *peer;
    gc_status status = gc_couriers_peer(messenger, id, &peer);
    if (gc_is_shortage(status))
        gc_couriers_fail(messenger, status, gc_last_error());
    if (status != GC_OK || peer->failure.status)
        return NULL;
    if (!peer->in)
        peer->in = peer->out = gc_hub_open_pipe(messenger->hub);
    if (!peer->in)
        gc_couriers_fail(messenger, GC_ERR_NOMEM, "out of memory");
    return peer->in;
}

static gc_status take_remote_turn(gc_messenger *messenger)
{
    gc_hub_collect(messenger->hub, remote_pipe, messenger);
    gc_peer *peer;
    TAILQ_FOREACH (peer, &messenger->mailbox.peers, link) {
        gc_pipe *pipe = peer->address ? remote_pipe(messenger, peer->id) : NULL;
        if (pipe)
            GC_TRY(gc_hub_connect(pipe, peer->id, peer->address));
        free(peer->address);
        peer->address = NULL;
    }
    gc_couriers_pump(messenger);
    return gc_hub_dispatch(messenger->hub);
}

static gc_status open_hub(const gc_messenger_options *options, gc_hub **hub)
{
    char host[GC_HOST_TEXT_SIZE];
    options->copy_host(options->context, host);
    GC_TRY(gc_hub_open(host, options->self, options->tag_seed, hub));
    size_t size;
    const void *address = gc_endpoint_address(gc_hub_endpoint(*hub), &size);
    options->send(
        options->context,
        &(gc_message){.type = GC_MSG_PUBLISH, .body = address, .body_size = (uint32_t)size});
    return GC_OK;
}

static void *serve_remotely(void *self)
{
    gc_messenger *messenger = self;
    gc_hub *hub = NULL;
    gc_status status = open_hub(&messenger->options, &hub);
    pthread_mutex_lock(&messenger->lock);
    messenger->hub = hub;
    while (status == GC_OK && !messenger->stopping && !(status = take_remote_turn(messenger))) {
        gc_couriers_unlock(messenger);
        gc_hub_await(hub);
        pthread_mutex_lock(&messenger->lock);
    }
    if (status != GC_OK)
        gc_couriers_fail(messenger, status, gc_last_error());
    gc_couriers_unlock(messenger);
    return NULL;
}

gc_status gc_couriers_rouse_remote(gc_messenger *messenger)
{
    if (messenger->hub)
        gc_endpoint_interrupt(gc_hub_endpoint(messenger->hub));
    if (messenger->remote.running)
        return GC_OK;
    return gc_thread_start(&messenger->remote, "gc-hub", serve_remotely, messenger);
}

void gc_couriers_stop(gc_messenger *messenger)
{
    pthread_mutex_lock(&messenger->lock);
    messenger->stopping = true;
    gc_couriers_fail(messenger, GC_ERR_ABORTED, "the task has left");
    if (messenger->local.running)
        gc_couriers_rouse_local(messenger);
    if (messenger->remote.running)
        gc_couriers_rouse_remote(messenger);
    gc_couriers_unlock(messenger);
    gc_thread_join(&messenger->local);
    gc_thread_join(&messenger->remote);
}
