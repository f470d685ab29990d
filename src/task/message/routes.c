/*
 * The way to each peer. The driver says whether it is on this host, or else gives its address. On
 * one host, each of a pair passes the other its ring and its doorbell.
 */
#include "task/message/private.h"

#include "base/fork.h"
#include "transport/shm/transport.h"

#include <string.h>
#include <sys/mman.h>

enum {
    RING_CAPACITY = 512 << 10,
    MOST_LAST_POLLS = 1024 /* More than empty a ring; an evicted peer may go on writing. */
};

/* What is passed on one host, in this order, as a grant's `epoch`. */
enum {
    DOORBELL,
    RING,
    HEAP /* Only once a send could be read in place. */
};

typedef struct route {
    gc_peer *peer;
    bool requested, changed;

    bool is_local;
    gc_shm_address shared;
    int ring_memory;
    int granted;
    bool passes_heap;
    gc_heap_view heap; /* The peer's. */

    void *address;       /* On another host. */
    size_t address_size; /* 0 if that is of an earlier network. */
} route;

static void tell_driver(const gc_messenger *messenger, gc_message message)
{
    messenger->options.send(messenger->options.context, &message);
}

gc_status gc_routes_peer(gc_messenger *messenger, gc_task_id id, gc_peer **peer)
{
    if (id < 0 || id > GC_MAX_TASK_ID)
        return gc_fail(GC_ERR_INVALID, "%d is not a task id", id);
    route *path = gc_table_find(&messenger->routes, id);
    if (path && (path->peer->failure.status != GC_ERR_NOT_FOUND || path->peer->ending)) {
        *peer = path->peer;
        return GC_OK;
    }
    if (!path) {
        gc_peer *added = gc_mailbox_add_peer(&messenger->mailbox, id);
        path = added ? gc_table_add(&messenger->routes, id, sizeof *path) : NULL;
        if (!path)
            return gc_fail_memory();
        *path = (route){.peer = added, .ring_memory = -1};
    }
    /* An id that was nobody's may have been given out since. */
    path->peer->failure.status = GC_OK;
    path->requested = false;
    tell_driver(messenger, (gc_message){.type = GC_MSG_WATCH, .task = id});
    *peer = path->peer;
    return GC_OK;
}

static gc_progress *owner_of(gc_messenger *messenger, const route *path)
{
    return path->address ? &messenger->remote : &messenger->local;
}

static gc_status note_change(gc_messenger *messenger, route *path)
{
    gc_progress *owner = owner_of(messenger, path);
    path->changed = owner->routes_changed = true;
    gc_progress_wake(owner);
    return gc_progress_start(owner);
}

void gc_routes_request(gc_messenger *messenger, gc_task_id id)
{
    route *path = gc_table_find(&messenger->routes, id);
    if (path->requested || path->is_local)
        return;
    path->requested = true;
    path->is_local = id == messenger->options.self;
    if (path->is_local)
        note_change(messenger, path); /* The caller has started the thread. */
    else
        tell_driver(messenger, (gc_message){.type = GC_MSG_RESOLVE, .task = id});
}

void gc_routes_publish(void *context)
{
    const gc_messenger *messenger = context;
    size_t size;
    const void *address =
        messenger->remote.transport->ops->address(messenger->remote.transport, &size);
    tell_driver(messenger, (gc_message){.type = GC_MSG_PUBLISH,
                                        .value = messenger->opened_network,
                                        .body = address,
                                        .body_size = (uint32_t)size});
}

void gc_routes_suspect(void *context, int peer, bool is_tcp)
{
    tell_driver(context, (gc_message){.type = GC_MSG_SUSPECT, .task = peer, .value = !is_tcp});
}

void gc_routes_pass_heap(void *context, int peer)
{
    gc_messenger *messenger = context;
    route *path = gc_table_find(&messenger->routes, peer);
    if (path->passes_heap || peer == messenger->options.self)
        return;
    path->passes_heap = true;
    note_change(messenger, path); /* The thread runs, since its transport is the caller. */
}

/* For a peer that has been heard from, and so has joined since the driver said that it had not. */
static gc_status find_live_route(gc_messenger *messenger, gc_task_id id, route **path)
{
    gc_peer *peer = gc_table_find(&messenger->mailbox.peers, id);
    if (peer && peer->failure.status == GC_ERR_NOT_FOUND)
        peer->ending = false;
    GC_TRY(gc_routes_peer(messenger, id, &peer));
    *path = gc_table_find(&messenger->routes, id);
    return GC_OK;
}

static void mark_gone(const gc_messenger *messenger, gc_peer *peer, gc_task_state state)
{
    static const char *const fates[] = {[GC_TASK_LEFT] = "has left",
                                        [GC_TASK_DEAD] = "died",
                                        [GC_TASK_EVICTED] = "was evicted: it is frozen or cut off"};
    bool ended = state >= GC_TASK_LEFT && state <= GC_TASK_EVICTED;
    gc_status status = gc_fail(ended ? GC_ERR_MEMBERSHIP : GC_ERR_NOT_FOUND, "task %d %s", peer->id,
                               ended ? fates[state] : "is not in the job");
    if (ended)
        messenger->options.explain(messenger->options.context, status, gc_last_error());
    gc_failure_set(&peer->failure, status, gc_last_error());
    peer->ending = true;
}

/* Every peer moves too, and the driver passes on its new address. */
static void change_network(gc_messenger *messenger, gc_network_choice network)
{
    messenger->network = network;
    messenger->network_changed = true;
    for (int i = 0; i < messenger->routes.all.count; i++)
        ((route *)messenger->routes.all.items[i])->address_size = 0;
    if (!messenger->failure.status)
        gc_progress_wake(&messenger->remote);
}

gc_network_choice gc_messenger_network(gc_messenger *messenger)
{
    gc_messenger_lock(messenger);
    gc_network_choice network = messenger->network;
    gc_messenger_unlock(messenger);
    return network;
}

static gc_status receive_locked(gc_messenger *messenger, const gc_message *message)
{
    if (message->type == GC_MSG_NETWORK) {
        change_network(messenger, message->value);
        return GC_OK;
    }
    route *path = gc_table_find(&messenger->routes, message->task);
    if (message->type == GC_MSG_WANTED) {
        GC_TRY(find_live_route(messenger, message->task, &path));
        gc_routes_request(messenger, message->task);
        return gc_progress_start(&messenger->remote);
    }
    if (!path || path->peer->failure.status)
        return GC_OK;
    if (message->type == GC_MSG_GONE) {
        mark_gone(messenger, path->peer, message->value);
    } else if (message->type == GC_MSG_CUT_OFF) {
        gc_failure_set(&path->peer->failure, GC_ERR_MEMBERSHIP, message->body);
        path->peer->ending = true;
    } else if (message->body_size == 0) {
        path->is_local = true;
    } else {
        void *address = realloc(path->address, message->body_size);
        if (!address)
            return gc_fail_memory();
        path->address = memcpy(address, message->body, message->body_size);
        path->address_size = message->body_size;
    }
    return note_change(messenger, path);
}

gc_status gc_messenger_receive(gc_messenger *messenger, const gc_message *message)
{
    gc_messenger_lock(messenger);
    gc_status status = receive_locked(messenger, message);
    gc_messenger_unlock(messenger);
    return status;
}

static gc_status accept_locked(gc_messenger *messenger, const gc_grant *grant, int memory)
{
    route *path;
    GC_TRY(find_live_route(messenger, grant->sender, &path));
    if (grant->epoch == HEAP) {
        /* Without it, the peer's sends are copied as before. */
        bool is_open = !path->peer->failure.status && !path->heap.base &&
                       gc_heap_view_open(&path->heap, memory) == GC_OK;
        path->shared.heap = path->heap.base ? &path->heap : NULL;
        return is_open ? note_change(messenger, path) : GC_OK;
    }
    bool is_ring = grant->epoch == RING;
    if (path->peer->failure.status || (is_ring ? path->shared.theirs : path->shared.doorbell))
        return GC_OK;
    char *base;
    GC_TRY(gc_shared_map(memory, is_ring ? gc_shm_ring_size(RING_CAPACITY) : sizeof(gc_doorbell),
                         PROT_READ | PROT_WRITE, &base));
    if (is_ring)
        path->shared.theirs = base;
    else
        path->shared.doorbell = (gc_doorbell *)base;
    path->is_local = true;
    return note_change(messenger, path);
}

gc_status gc_messenger_accept(gc_messenger *messenger, const gc_grant *grant, int memory)
{
    gc_messenger_lock(messenger);
    gc_status status = accept_locked(messenger, grant, memory);
    gc_messenger_unlock(messenger);
    gc_fd_close(&memory);
    return status;
}

static gc_status add_local_peer(gc_messenger *messenger, route *path)
{
    if (!path->shared.own) {
        char *ring;
        size_t size = gc_shm_ring_size(RING_CAPACITY);
        GC_TRY(gc_shared_create(size, &path->ring_memory));
        GC_TRY(gc_shared_map(path->ring_memory, size, PROT_READ | PROT_WRITE, &ring));
        path->shared.own = ring;
        path->shared.capacity = RING_CAPACITY;
    }
    gc_shm_address address = path->shared;
    if (path->peer->id == messenger->options.self) {
        address =
            (gc_shm_address){address.own, address.own, RING_CAPACITY, messenger->doorbell, NULL};
        path->granted = HEAP;
    }
    gc_transport *transport = messenger->local.transport;
    GC_TRY(transport->ops->add_peer(transport, path->peer->id, &address, sizeof address));
    path->peer->transport = transport;
    return GC_OK;
}

/* GC_ERR_TIMEOUT means that the peer's door is busy. */
static gc_status open_local(gc_messenger *messenger, route *path)
{
    GC_TRY(add_local_peer(messenger, path));
    for (; path->granted < HEAP + path->passes_heap; path->granted++) {
        gc_grant grant = {
            .epoch = path->granted, .group = GC_NO_GROUP, .sender = messenger->options.self};
        int memory = path->granted == DOORBELL ? messenger->doorbell_memory
                     : path->granted == RING   ? path->ring_memory
                                               : gc_heap_descriptor();
        gc_status status =
            gc_door_send(&messenger->options.job_key, path->peer->id, &grant, memory);
        /* A task with no door has ended, which the driver will report. */
        if (status != GC_OK)
            return status == GC_ERR_TRANSPORT ? GC_OK : status;
    }
    gc_fd_close(&path->ring_memory);
    gc_mailbox_open_sends(path->peer);
    return GC_OK;
}

static void release(route *path)
{
    if (path->shared.own)
        munmap(path->shared.own, gc_shm_ring_size(RING_CAPACITY));
    if (path->shared.theirs)
        munmap(path->shared.theirs, gc_shm_ring_size(RING_CAPACITY));
    if (path->shared.doorbell)
        munmap(path->shared.doorbell, sizeof(gc_doorbell));
    gc_heap_view_close(&path->heap);
    gc_fd_close(&path->ring_memory);
    free(path->address);
    *path = (route){.peer = path->peer, .requested = true, .ring_memory = -1};
}

static gc_status close_route(gc_messenger *messenger, route *path)
{
    gc_peer *peer = path->peer;
    if (path->shared.theirs)
        GC_TRY(add_local_peer(messenger, path));
    for (int polls = 0; peer->transport && polls < MOST_LAST_POLLS &&
                        gc_messenger_poll(messenger, peer->transport, peer->id);)
        polls++;
    gc_mailbox_end_peer(&messenger->mailbox, peer);
    release(path);
    return GC_OK;
}

/* A peer that the network cannot reach fails alone. */
static gc_status open_remote(gc_messenger *messenger, route *path)
{
    if (!path->address_size)
        return GC_OK;
    gc_transport *transport = path->peer->transport = messenger->remote.transport;
    gc_status status =
        transport->ops->add_peer(transport, path->peer->id, path->address, path->address_size);
    if (status == GC_OK)
        gc_mailbox_open_sends(path->peer);
    if (status != GC_ERR_TRANSPORT)
        return status;
    gc_set_error(status, "there is no way to task %d: %s", path->peer->id, gc_last_error());
    gc_failure_set(&path->peer->failure, status, gc_last_error());
    gc_mailbox_end_peer(&messenger->mailbox, path->peer);
    release(path);
    return GC_OK;
}

bool gc_routes_update(gc_progress *progress)
{
    gc_messenger *messenger = progress->messenger;
    progress->routes_changed = false;
    for (int i = 0; i < messenger->routes.all.count && !messenger->failure.status; i++) {
        route *path = messenger->routes.all.items[i];
        if (!path->changed || owner_of(messenger, path) != progress)
            continue;
        path->changed = false; /* First, since a send that is opened may ask for the heap. */
        gc_status status = path->peer->ending ? close_route(messenger, path)
                           : path->address    ? open_remote(messenger, path)
                           : path->is_local   ? open_local(messenger, path)
                                              : GC_OK;
        if (status == GC_ERR_TIMEOUT)
            path->changed = progress->routes_changed = true;
        else
            gc_messenger_fail_locked(messenger, status, gc_last_error());
    }
    return !progress->routes_changed;
}

void gc_routes_release(gc_messenger *messenger)
{
    for (int i = 0; i < messenger->routes.all.count; i++)
        release(messenger->routes.all.items[i]);
    gc_table_release(&messenger->routes);
}
