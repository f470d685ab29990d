/* Allgather, gather, scatter and alltoall: every block goes straight to where it belongs. */
#include "operators/algorithms/algorithms.h"

enum {
    LONGEST_CARRIED = 64 << 10, /* Beyond it, two copies cost more than a second message. */
    CARRIED_BY_ALL = 256 << 10
};

/* The size of a block that no signature covers, and all of a short one. */
typedef struct gc_announcement {
    uint64_t size;
    char bytes[];
} gc_announcement;

static bool announces(const gc_schedule *schedule)
{
    return schedule->part.offset == 0 && gc_kind_has_pairwise_counts(schedule->call->kind) &&
           !schedule->call->shortest;
}

/* The longest block that travels in its announcement. */
static size_t room_of(const gc_call *call)
{
    return gc_least(LONGEST_CARRIED, CARRIED_BY_ALL / call->size);
}

/* An allgather's first part goes even if empty, since every rank must hear from every other. */
static bool is_a_message(const gc_schedule *schedule, gc_span block, gc_span part)
{
    const gc_call *call = schedule->call;
    if (!gc_kind_has_pairwise_counts(call->kind))
        return part.size || schedule->part.offset == 0;
    return part.size && block.size >= (call->shortest ? call->shortest : room_of(call) + 1);
}

static void announce(gc_schedule *schedule, int peer, gc_span block)
{
    const gc_call *call = schedule->call;
    size_t carried = block.size <= room_of(call) ? block.size : 0;
    gc_announcement *announcement = gc_schedule_scratch(schedule, sizeof *announcement + carried);
    if (!announcement)
        return;
    announcement->size = block.size;
    gc_schedule_copy(schedule, call->send + block.offset, announcement->bytes, carried);
    gc_schedule_send_unsized(schedule, peer, announcement, sizeof *announcement + carried);
}

static void send_block(gc_schedule *schedule, int peer)
{
    const gc_call *call = schedule->call;
    gc_span block = gc_call_block_to(call, peer), part = gc_span_part(block, schedule->part);
    if (announces(schedule))
        announce(schedule, peer, block);
    if (is_a_message(schedule, block, part))
        gc_schedule_send(schedule, peer, block.size, call->send + part.offset, part.size);
}

static void check_block(gc_schedule *schedule, int peer)
{
    const gc_call *call = schedule->call;
    gc_span block = gc_call_block_from(call, peer);
    gc_announcement *announcement =
        gc_schedule_scratch(schedule, sizeof *announcement + room_of(call));
    if (!announcement)
        return;
    gc_schedule_recv_unsized(schedule, peer, announcement, sizeof *announcement + room_of(call));
    gc_schedule_expect(schedule, peer, &announcement->size);
    if (block.size <= room_of(call))
        gc_schedule_copy(schedule, announcement->bytes, call->recv + block.offset, block.size);
}

static void receive_block(gc_schedule *schedule, int peer)
{
    const gc_call *call = schedule->call;
    gc_span block = gc_call_block_from(call, peer), part = gc_span_part(block, schedule->part);
    if (!is_a_message(schedule, block, part))
        return;
    if (!gc_call_swaps_in_place(call)) {
        gc_schedule_recv(schedule, peer, block.size, call->recv + part.offset, part.size);
        return;
    }
    void *incoming = gc_schedule_scratch(schedule, part.size);
    gc_schedule_recv(schedule, peer, block.size, incoming, part.size);
    gc_schedule_fence(schedule);
    gc_schedule_copy(schedule, incoming, call->recv + part.offset, part.size);
}

static void from_each_sender(gc_schedule *schedule, void (*take)(gc_schedule *, int))
{
    const gc_call *call = schedule->call;
    for (int step = 1; step < call->size; step++) {
        int peer = (call->rank - step + call->size) % call->size;
        if (gc_call_flows(call, peer, call->rank))
            take(schedule, peer);
    }
}

void gc_direct_exchange(gc_schedule *schedule)
{
    const gc_call *call = schedule->call;
    for (int step = 1; step < call->size; step++) {
        int peer = (call->rank + step) % call->size;
        if (gc_call_flows(call, call->rank, peer))
            send_block(schedule, peer);
    }
    if (gc_call_flows(call, call->rank, call->rank)) {
        gc_span from = gc_span_part(gc_call_block_to(call, call->rank), schedule->part);
        gc_span to = gc_span_part(gc_call_block_from(call, call->rank), schedule->part);
        gc_schedule_copy(schedule, call->send + from.offset, call->recv + to.offset, from.size);
    }
    if (announces(schedule))
        from_each_sender(schedule, check_block);
    from_each_sender(schedule, receive_block);
}
