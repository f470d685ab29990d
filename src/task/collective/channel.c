#include "task/collective/channel_private.h"

#include "base/fork.h"
#include "control/door.h"
#include "operators/host/mapped.h"
#include "operators/select.h"
#include "transport/fabric/provider.h"
#include "transport/fabric/transport.h"

#include <poll.h>
#include <string.h>

static gc_status locate(const gc_membership *membership, gc_network *network)
{
    return gc_session_locate(gc_membership_session(membership),
                             gc_membership_members(membership)->network, network);
}

/* A failure recurs at the first collective. */
void gc_channel_preload(const gc_membership *membership)
{
    gc_network network;
    if (locate(membership, &network) == GC_OK)
        gc_provider_find(&network, &(const gc_provider *){NULL});
}

static gc_grant grant_of(const gc_channel *channel, int sender, bool is_heap)
{
    return (gc_grant){channel->members->change.epoch, gc_membership_group_id(channel->membership),
                      channel->members->roster.tasks[sender], is_heap};
}

static gc_status receive_memory(gc_channel *channel, int rank, bool is_heap, int *memory)
{
    gc_grant grant = grant_of(channel, rank, is_heap);
    gc_wait_state wait = {0};
    for (gc_time sleep = 0;
         (*memory = gc_membership_take_segment(channel->membership, &grant, sleep)) < 0;)
        GC_TRY(gc_wait_pause(&wait, channel->wait_policy, rank, &sleep));
    gc_wait_end(&wait, channel->wait_policy, rank);
    return GC_OK;
}

static gc_status send_memory(gc_channel *channel, int rank, bool is_heap, int memory)
{
    const gc_task_config *config = gc_membership_config(channel->membership);
    gc_grant grant = grant_of(channel, channel->members->rank, is_heap);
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
                      : receive_memory(channel, ranks[0], false, &memory));
    gc_status status = GC_OK;
    for (int other = 1; index == 0 && other < count && status == GC_OK; other++)
        status = send_memory(channel, ranks[other], false, memory);
    gc_segment segment;
    if (status == GC_OK)
        status = gc_segment_map(&segment, memory, count, index);
    gc_fd_close(&memory);
    GC_TRY(status);

    channel->segment = segment;
    gc_transport_options options = {.doorbell = gc_segment_doorbell(&segment, index)};
    return gc_shm_transport.open(&options, &channel->local);
}

/* Not until a schedule runs, since this takes memory for every pair of the host's ranks. */
static gc_status add_rings(gc_channel *channel)
{
    for (; channel->ring_count < channel->segment.count; channel->ring_count++) {
        int rank = channel->host.ranks[channel->ring_count];
        gc_shm_address address = gc_segment_address(&channel->segment, channel->ring_count);
        GC_TRY(gc_shm_transport.add_peer(channel->local, rank, &address, sizeof address));
        channel->routes[rank] = channel->local;
    }
    return GC_OK;
}

static void need_address(void *self, int rank)
{
    gc_channel *channel = self;
    channel->unresolved[channel->unresolved_count++] = rank;
}

static void suspect(void *self, int rank, bool is_tcp)
{
    gc_membership_suspect(((gc_channel *)self)->membership, rank, is_tcp);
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
    gc_network network;
    GC_TRY(locate(channel->membership, &network));
    gc_transport_options options = {
        .self = channel->members->rank,
        .listener = {.context = channel, .need_address = need_address, .suspect = suspect},
        .network = &network,
        .key = gc_membership_config(channel->membership)->tag_seed};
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

static gc_status start(void *self, const gc_call *call, gc_build_fn *build)
{
    gc_channel *channel = self;
    GC_TRY(add_rings(channel));
    if (build)
        gc_executor_begin_custom(&channel->executor, call, channel->routes, build);
    else
        gc_executor_begin(&channel->executor, call, channel->routes);
    return gc_executor_advance(&channel->executor);
}

/* Sets `moved` if it is worth calling again at once. */
static gc_status advance(gc_channel *channel, gc_time sleep, bool *moved)
{
    *moved = channel->executor.awaited->done;
    if (!*moved)
        GC_TRY(poll_transports(channel, sleep, moved));
    return *moved ? gc_executor_advance(&channel->executor) : GC_OK;
}

static gc_status progress(void *self, bool *moved)
{
    gc_channel *channel = self;
    return gc_executor_is_done(&channel->executor) ? GC_OK : advance(channel, 0, moved);
}

static gc_status finish(void *self)
{
    gc_channel *channel = self;
    gc_wait_state wait = {0};
    for (gc_time sleep = 0; !gc_executor_is_done(&channel->executor);) {
        int peer = channel->executor.awaited->peer;
        bool moved;
        GC_TRY(advance(channel, sleep, &moved));
        sleep = 0;
        if (moved)
            gc_wait_end(&wait, channel->wait_policy, peer);
        else
            GC_TRY(gc_wait_pause(&wait, channel->wait_policy, peer, &sleep));
    }
    return GC_OK;
}

void gc_channel_suspect_cut(const gc_channel *channel)
{
    const gc_transfer *awaited = channel->executor.awaited;
    if (awaited && !gc_executor_is_done(&channel->executor) &&
        channel->routes[awaited->peer] == channel->remote)
        gc_membership_suspect(channel->membership, awaited->peer,
                              gc_transport_is_tcp(channel->remote));
}

static gc_status send_heap(void *self, int rank, int memory)
{
    return send_memory(self, rank, true, memory);
}

static gc_status receive_heap(void *self, int rank, int *memory)
{
    return receive_memory(self, rank, true, memory);
}

static const gc_host_ops host_ops = {start, progress, finish, send_heap, receive_heap};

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
    const gc_layout *layout = &channel->members->layout;
    GC_TRY(gc_host_init(&channel->host, &channel->segment,
                        gc_layout_host_ranks(layout, layout->host_of[channel->members->rank]),
                        policy, &host_ops, channel));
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

static void run_alone(const gc_call *call)
{
    gc_span from = gc_call_block(call, &call->send_blocks, 0);
    gc_span to = gc_call_block(call, &call->recv_blocks, 0);
    if (to.size)
        memmove(call->recv + to.offset, call->send + from.offset, to.size);
}

gc_status gc_channel_run(gc_channel *channel, gc_call *call)
{
    const gc_implementation *code = gc_implementation_of(call->kind, call->algorithm);
    gc_host_fn *on_host = code->on_host;
    if (on_host)
        return gc_pull_may_pay(call) ? gc_pull_or(&channel->host, call, on_host)
                                     : on_host(&channel->host, call);
    if (call->size == 1) {
        run_alone(call);
        return GC_OK;
    }
    if (code->run)
        return code->run(&channel->host, call);
    GC_TRY(start(channel, call, NULL));
    return finish(channel);
}

gc_status gc_channel_run_schedule(gc_channel *channel, gc_call *call, gc_build_fn *build)
{
    GC_TRY(start(channel, call, build));
    return finish(channel);
}
