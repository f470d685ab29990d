/* Allgather, gather, scatter and alltoall: every block goes straight to where it belongs. */
#include "operators/algorithms/algorithms.h"

#define ANNOUNCEMENT UINT64_MAX

/* Whether `from` has a block for `to`. */
static bool flows(const gc_call *call, int from, int to)
{
    return gc_call_sends(call, from) && gc_call_receives(call, to);
}

/* The sender announces a size that no signature covers. */
static bool announces(const gc_schedule *schedule)
{
    return schedule->part.offset == 0 && gc_kind_has_pairwise_counts(schedule->call->kind);
}

static void send_block(gc_schedule *schedule, int peer)
{
    const gc_call *call = schedule->call;
    gc_span block = gc_call_block_to(call, peer), part = gc_span_part(block, schedule->part);
    uint64_t *size = announces(schedule) ? gc_schedule_scratch(schedule, sizeof *size) : NULL;
    if (size) {
        *size = block.size;
        gc_schedule_send(schedule, peer, ANNOUNCEMENT, size, sizeof *size);
    }
    if (part.size || (schedule->part.offset == 0 && !size))
        gc_schedule_send(schedule, peer, block.size, call->send + part.offset, part.size);
}

static void check_block(gc_schedule *schedule, int peer)
{
    uint64_t *size = gc_schedule_scratch(schedule, sizeof *size);
    gc_schedule_recv(schedule, peer, ANNOUNCEMENT, size, sizeof *size);
    gc_schedule_expect(schedule, peer, size, gc_call_block_from(schedule->call, peer).size);
}

static void receive_block(gc_schedule *schedule, int peer)
{
    const gc_call *call = schedule->call;
    gc_span block = gc_call_block_from(call, peer), part = gc_span_part(block, schedule->part);
    if (part.size == 0 && (schedule->part.offset != 0 || announces(schedule)))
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
        if (flows(call, peer, call->rank))
            take(schedule, peer);
    }
}

void gc_direct_exchange(gc_schedule *schedule)
{
    const gc_call *call = schedule->call;
    for (int step = 1; step < call->size; step++) {
        int peer = (call->rank + step) % call->size;
        if (flows(call, call->rank, peer))
            send_block(schedule, peer);
    }
    if (flows(call, call->rank, call->rank)) {
        gc_span from = gc_span_part(gc_call_block_to(call, call->rank), schedule->part);
        gc_span to = gc_span_part(gc_call_block_from(call, call->rank), schedule->part);
        gc_schedule_copy(schedule, call->send + from.offset, call->recv + to.offset, from.size);
    }
    if (announces(schedule))
        from_each_sender(schedule, check_block);
    from_each_sender(schedule, receive_block);
}
