#include "task/collective/channel_private.h"

#include "base/fork.h"
#include "control/door.h"
#include "operators/select.h"
#include "transport/fabric/library.h"
#include "transport/fabric/transport.h"

#include <poll.h>
#include <string.h>

void gc_channel_preload(const gc_membership *membership)
{
    char host[GC_HOST_TEXT_SIZE];
    gc_session_copy_host(gc_membership_session(membership), host);
    /* A failure recurs at the first collective. */
    gc_fabric_find(host, &(struct fi_info *){NULL});
}

static gc_status receive_segment(gc_channel *channel, int rank, int *memory)
{
    gc_wait_state wait = {0};
    for (gc_time sleep = 0; (*memory = gc_membership_take_segment(channel->membership, sleep)) < 0;)
        GC_TRY(gc_wait_pause(&wait, channel->wait_policy, rank, &sleep));
    gc_wait_end(&wait, channel->wait_policy, rank);
    return GC_OK;
}

static gc_status send_segment(gc_channel *channel, int rank, int memory)
{
    const gc_task_config *config = gc_membership_config(channel->membership);
    gc_grant grant = {channel->members->change.epoch, gc_membership_group_id(channel->membership),
                      config->id};
    gc_wait_state wait = {0};
    for (;;) {
        gc_status status =
            gc_door_send(&config->job_key, channel->members->roster.tasks[rank], &grant, memory);
        /* A rank with no door has ended, which the driver will report. */
        if (status != GC_ERR_TIMEOUT)
            return status == GC_ERR_TRANSPORT ? GC_OK : status;
        gc_time sleep;
        GC_TRY(gc_wait_pause(&wait, channel->wait_policy, rank, &sleep));
        poll(NULL, 0, gc_milliseconds(sleep));
    }
}

/* The host's lowest rank makes the segment, and passes it to the others. */
static gc_status open_segment(gc_channel *channel)
{
    const gc_layout *layout = &channel->members->layout;
    int host = layout->host_of[channel->members->rank],
        index = layout->index_of[channel->members->rank];
    int count = gc_layout_host_size(layout, host), memory = -1;
    const int *ranks = gc_layout_host_ranks(layout, host);
    GC_TRY(index == 0 ? gc_shared_create(gc_segment_size(count), &memory)
                      : receive_segment(channel, ranks[0], &memory));
    gc_status status = GC_OK;
    for (int other = 1; index == 0 && other < count && status == GC_OK; other++)
        status = send_segment(channel, ranks[other], memory);
    gc_segment segment;
    if (status == GC_OK)
        status = gc_segment_map(&segment, memory, count, index);
    gc_fd_close(&memory);
    GC_TRY(status);

    channel->segment = segment;
    GC_TRY(gc_host_init(&channel->host, &channel->segment, channel->wait_policy));
    gc_transport_options options = {.doorbell = gc_segment_doorbell(&segment, index)};
    GC_TRY(gc_shm_transport.open(&options, &channel->local));
    for (int other = 0; other < count; other++) {
        gc_shm_address address = gc_segment_address(&segment, other);
        GC_TRY(gc_shm_transport.add_peer(channel->local, ranks[other], &address, sizeof address));
        channel->routes[ranks[other]] = channel->local;
    }
    return GC_OK;
}

static void need_address(void *self, int rank)
{
    gc_channel *channel = self;
    channel->unresolved[channel->unresolved_count++] = rank;
}

/* Asks the driver for the addresses that sends wait for, and passes on those that have come. */
static gc_status resolve_addresses(gc_channel *channel)
{
    for (int i = channel->unresolved_count - 1; i >= 0; i--) {
        int rank = channel->unresolved[i];
        const void *address =
            gc_membership_resolve(channel->membership, rank, i >= channel->asked_count);
        if (!address)
            continue;
        channel->unresolved[i] = channel->unresolved[--channel->unresolved_count];
        GC_TRY(
            channel->remote->ops->add_peer(channel->remote, rank, address, channel->address_size));
    }
    channel->asked_count = channel->unresolved_count;
    return GC_OK;
}

static gc_status open_fabric(gc_channel *channel)
{
    channel->unresolved = malloc(channel->members->roster.size * sizeof *channel->unresolved);
    if (!channel->unresolved)
        return gc_fail_memory();
    char host[GC_HOST_TEXT_SIZE];
    gc_session_copy_host(gc_membership_session(channel->membership), host);
    gc_transport_options options = {.self = channel->members->rank,
                                    .listener = {.context = channel, .need_address = need_address},
                                    .host = host};
    GC_TRY(gc_fabric_transport.open(&options, &channel->remote));
    for (int rank = 0; rank < channel->members->roster.size; rank++)
        channel->routes[rank] = channel->remote;
    const void *address = channel->remote->ops->address(channel->remote, &channel->address_size);
    gc_membership_publish(channel->membership, address, channel->address_size);
    return GC_OK;
}

static void interrupt(void *self)
{
    gc_channel *channel = self;
    if (channel->local)
        channel->local->ops->interrupt(channel->local);
    if (channel->remote)
        channel->remote->ops->interrupt(channel->remote);
}

gc_status gc_channel_open(gc_channel *channel, gc_membership *membership, gc_wait_policy *policy)
{
    channel->membership = membership;
    channel->members = gc_membership_members(membership);
    channel->wait_policy = policy;
    channel->routes = calloc(channel->members->roster.size, sizeof(gc_transport *));
    if (!channel->routes)
        return gc_fail_memory();
    if (channel->members->uses_fabric)
        GC_TRY(open_fabric(channel));
    if (channel->members->uses_segment)
        GC_TRY(open_segment(channel));
    gc_membership_on_interrupt(membership, interrupt, channel);
    channel->open = true;
    return GC_OK;
}

void gc_channel_close(gc_channel *channel)
{
    if (channel->open)
        gc_membership_on_interrupt(channel->membership, NULL, NULL);
    gc_transport_close(channel->remote);
    gc_transport_close(channel->local);
    gc_segment_unmap(&channel->segment);
    free(channel->routes);
    free(channel->unresolved);
    gc_host_release(&channel->host);
    gc_executor_release(&channel->executor);
    *channel = (gc_channel){0};
}

/* Sleeps on the transport that holds up the call, and polls those that have work. */
static gc_status poll_transports(gc_channel *channel, gc_time sleep, bool *moved)
{
    gc_transport *awaited = channel->routes[channel->executor.awaited->peer];
    gc_transport *other = awaited->ops == &gc_shm_transport ? channel->remote : channel->local;
    if (sleep)
        awaited->ops->sleep(awaited, sleep, NULL);
    GC_TRY(resolve_addresses(channel));
    if (other && other->pending)
        GC_TRY(other->ops->poll(other, GC_ANY_PEER, moved));
    return awaited->ops->poll(awaited, GC_ANY_PEER, moved);
}

static gc_status drive(gc_channel *channel)
{
    gc_executor *executor = &channel->executor;
    gc_wait_state wait = {0};
    gc_time sleep = 0;
    gc_status status = gc_executor_advance(executor);
    while (status == GC_OK && !gc_executor_is_done(executor)) {
        bool moved = executor->awaited->done;
        if (!moved)
            status = poll_transports(channel, sleep, &moved);
        sleep = 0;
        if (status == GC_OK && moved) {
            gc_wait_end(&wait, channel->wait_policy, executor->awaited->peer);
            status = gc_executor_advance(executor);
        } else if (status == GC_OK) {
            status = gc_wait_pause(&wait, channel->wait_policy, executor->awaited->peer, &sleep);
        }
    }
    return status;
}

static void run_alone(const gc_call *call)
{
    if (call->count == 0)
        return;
    gc_span from = gc_call_block(call, &call->send_blocks, 0);
    gc_span to = gc_call_block(call, &call->recv_blocks, 0);
    memmove(call->recv + to.offset, call->send + from.offset, from.size);
}

gc_status gc_channel_run(gc_channel *channel, gc_call *call)
{
    gc_host_fn *on_host = gc_implementation_of(call->kind, call->algorithm)->on_host;
    if (on_host)
        return on_host(&channel->host, call);
    if (call->size == 1) {
        run_alone(call);
        return GC_OK;
    }
    gc_executor_begin(&channel->executor, call, channel->routes);
    return drive(channel);
}

gc_status gc_channel_run_schedule(gc_channel *channel, gc_call *call, gc_build_fn *build)
{
    gc_executor_begin_custom(&channel->executor, call, channel->routes, build);
    return drive(channel);
}
