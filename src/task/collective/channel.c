/* An epoch's transports: opening them, and running a call on them to its end. */
#include "task/group.h"

#include "base/fork.h"
#include "operators/select.h"
#include "transport/fabric/link.h"
#include "transport/shm/link.h"

#include <poll.h>
#include <string.h>

static bool take_delivery(gc_group *group, void *memory)
{
    *(int *)memory = gc_session_take_delivery(group->task, group->id, group->standing.epoch);
    return *(int *)memory >= 0;
}

static gc_status deliver(gc_group *group, int rank, int memory)
{
    gc_parcel parcel = {group->members.change.epoch, group->id, group->task->id};
    gc_wait_state wait = {0};
    for (;;) {
        gc_status status = gc_door_deliver(&group->task->job_key, group->members.roster.tasks[rank],
                                           &parcel, memory, NULL);
        /* A rank with no door has ended, which the driver will report. */
        if (status != GC_ERR_TIMEOUT)
            return status == GC_ERR_TRANSPORT ? GC_OK : status;
        gc_time sleep;
        GC_TRY(gc_wait_pause(&wait, &group->wait_policy, rank, &sleep));
        poll(NULL, 0, gc_milliseconds(sleep));
    }
}

/* The host's lowest rank makes the segment, and brings it to the others. */
static gc_status open_segment(gc_group *group)
{
    const gc_layout *layout = &group->members.layout;
    int host = layout->host_of[group->members.rank], index = layout->index_of[group->members.rank];
    int count = gc_layout_host_size(layout, host), memory = -1;
    const int *ranks = gc_layout_host_ranks(layout, host);
    GC_TRY(index == 0 ? gc_shared_create(gc_segment_size(count), &memory)
                      : gc_sequence_await(group, ranks[0], take_delivery, &memory));
    gc_status status = GC_OK;
    for (int other = 1; index == 0 && other < count && status == GC_OK; other++)
        status = deliver(group, ranks[other], memory);
    gc_segment segment;
    if (status == GC_OK)
        status = gc_segment_map(&segment, memory, count, index);
    gc_fd_close(&memory);
    GC_TRY(status);

    gc_channel *channel = &group->channel;
    pthread_mutex_lock(&group->task->lock);
    channel->segment = segment;
    pthread_mutex_unlock(&group->task->lock);
    GC_TRY(gc_host_init(&channel->host, &channel->segment, &group->wait_policy));
    return gc_shm_link_open(&channel->segment, layout->index_of, &channel->routes.local);
}

static const void *resolve(void *context, int rank, bool first)
{
    gc_group *group = context;
    const gc_standing *standing = &group->standing;
    pthread_mutex_lock(&group->task->lock);
    if (first)
        gc_session_send(group->task, gc_standing_address(group, (gc_message){.type = GC_MSG_RESOLVE,
                                                                             .value = rank}));
    const void *address = rank < standing->addresses.count ? standing->addresses.items[rank] : NULL;
    pthread_mutex_unlock(&group->task->lock);
    return address;
}

static gc_status open_fabric(gc_group *group)
{
    char host[GC_HOST_TEXT_SIZE];
    gc_endpoint *endpoint;
    gc_session_copy_host(group->task, host);
    GC_TRY(gc_endpoint_open(host, &endpoint));
    size_t size;
    gc_message publish = {.type = GC_MSG_PUBLISH, .body = gc_endpoint_address(endpoint, &size)};
    publish.body_size = (uint32_t)size;

    pthread_mutex_lock(&group->task->lock);
    group->channel.endpoint = endpoint;
    gc_session_send(group->task, gc_standing_address(group, publish));
    pthread_mutex_unlock(&group->task->lock);
    return gc_fabric_link_open(endpoint, group->members.rank, group->members.roster.size, resolve,
                               group, &group->channel.routes.remote);
}

gc_status gc_channel_open(gc_group *group)
{
    group->channel.routes.host_of = group->members.layout.host_of;
    if (group->members.uses_fabric)
        GC_TRY(open_fabric(group));
    if (group->members.uses_segment)
        GC_TRY(open_segment(group));
    group->channel.open = true;
    return GC_OK;
}

void gc_channel_close(gc_group *group)
{
    gc_channel *channel = &group->channel;
    if (group->gpu)
        gc_gpu_halt(group->gpu);
    pthread_mutex_lock(&group->task->lock);
    gc_channel closing = *channel;
    *channel = (gc_channel){0};
    pthread_mutex_unlock(&group->task->lock);

    gc_endpoint_close(closing.endpoint);
    gc_segment_unmap(&closing.segment);
    free(closing.routes.local);
    free(closing.routes.remote);
    gc_host_release(&closing.host);
    gc_executor_release(&closing.executor);
}

void gc_channel_interrupt(gc_channel *channel)
{
    if (channel->segment.belfry)
        gc_segment_interrupt(&channel->segment);
    if (channel->endpoint)
        gc_endpoint_interrupt(channel->endpoint);
}

/* Polls the links that have work, and sleeps on the one that holds up the call. */
static gc_status poll_links(gc_channel *channel, gc_time sleep, bool *moved)
{
    gc_link *awaited = gc_executor_route(&channel->executor, channel->executor.awaited->peer);
    gc_link *other =
        awaited == channel->routes.local ? channel->routes.remote : channel->routes.local;
    if (other && other->pending)
        GC_TRY(other->ops->poll(other, 0, moved));
    return awaited->ops->poll(awaited, *moved ? 0 : sleep, moved);
}

static gc_status drive(gc_group *group)
{
    gc_channel *channel = &group->channel;
    gc_executor *executor = &channel->executor;
    gc_wait_state wait = {0};
    gc_time sleep = 0;
    gc_status status = gc_executor_advance(executor);
    while (status == GC_OK && !gc_executor_is_done(executor)) {
        bool moved = executor->awaited->done;
        if (!moved)
            status = poll_links(channel, sleep, &moved);
        sleep = 0;
        if (status == GC_OK && moved) {
            gc_wait_end(&wait, &group->wait_policy, executor->awaited->peer);
            status = gc_executor_advance(executor);
        } else if (status == GC_OK) {
            status = gc_wait_pause(&wait, &group->wait_policy, executor->awaited->peer, &sleep);
        }
    }
    gc_segment_rise(&channel->segment);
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

gc_status gc_channel_run(gc_group *group, gc_call *call)
{
    gc_channel *channel = &group->channel;
    call->digest = group->digest;
    gc_host_fn *on_host = gc_implementation_of(call->kind, call->algorithm)->on_host;
    if (on_host)
        return on_host(&channel->host, call);
    if (call->size == 1) {
        run_alone(call);
        return GC_OK;
    }
    gc_executor_begin(&channel->executor, call, &channel->routes);
    return drive(group);
}

gc_status gc_channel_run_custom(gc_group *group, gc_call *call, gc_build_fn *build)
{
    call->digest = group->digest;
    gc_executor_begin_custom(&group->channel.executor, call, &group->channel.routes, build);
    return drive(group);
}
