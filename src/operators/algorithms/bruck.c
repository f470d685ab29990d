/* Bruck's allgather: in each of log2(n) rounds a leader doubles the run of blocks that it holds. */
#include "operators/algorithms/algorithms.h"
#include "operators/algorithms/hierarchy.h"

/* This part of every block, side by side and host by host. */
typedef struct packing {
    char *bytes;
    size_t *starts; /* By place in the layout's order, and then the total. */
} packing;

/* Moves the blocks of `count` leaders from `first` on: two messages where they wrap around. */
static void move_run(gc_schedule *schedule, const gc_level *leaders, packing packed, bool sending,
                     int peer, int first, int count)
{
    while (count > 0) {
        int end = first + count < leaders->size ? first + count : leaders->size;
        size_t offset = packed.starts[gc_level_host_start(leaders, first)];
        size_t size = packed.starts[gc_level_host_start(leaders, end)] - offset;
        int rank = gc_level_rank(leaders, peer);
        if (sending)
            gc_schedule_send(schedule, rank, GC_PHASE_DISTRIBUTE + first, packed.bytes + offset,
                             size);
        else
            gc_schedule_recv(schedule, rank, GC_PHASE_DISTRIBUTE + first, packed.bytes + offset,
                             size);
        count -= end - first;
        first = 0;
    }
}

static void gather_as_leader(gc_schedule *schedule, const gc_level *host, const gc_level *leaders,
                             packing packed, const char *own)
{
    const size_t *starts = packed.starts + gc_level_host_start(leaders, leaders->index);
    for (int index = 0; index < host->size; index++) {
        size_t size = starts[index + 1] - starts[index];
        if (index == host->index)
            gc_schedule_copy(schedule, own, packed.bytes + starts[index], size);
        else
            gc_schedule_recv(schedule, gc_level_rank(host, index), GC_PHASE_TO_LEADER,
                             packed.bytes + starts[index], size);
    }
    for (int held = 1; held < leaders->size; held *= 2) {
        int count = held < leaders->size - held ? held : leaders->size - held;
        int behind = (leaders->index - held + leaders->size) % leaders->size;
        int ahead = (leaders->index + held) % leaders->size;
        move_run(schedule, leaders, packed, true, behind, leaders->index, count);
        move_run(schedule, leaders, packed, false, ahead, ahead, count);
    }
}

static gc_span output_part(const gc_schedule *schedule, int rank)
{
    const gc_call *call = schedule->call;
    return gc_span_part(gc_call_block(call, &call->recv_blocks, rank), schedule->part);
}

void gc_bruck_allgather(gc_schedule *schedule)
{
    const gc_call *call = schedule->call;
    const int *order = call->layout->ranks;
    packing packed = {.starts = gc_schedule_scratch(schedule, (call->size + 1) * sizeof(size_t))};
    if (!packed.starts)
        return;
    packed.starts[0] = 0;
    for (int i = 0; i < call->size; i++)
        packed.starts[i + 1] = packed.starts[i] + output_part(schedule, order[i]).size;
    packed.bytes = gc_schedule_scratch(schedule, packed.starts[call->size]);
    if (!packed.bytes)
        return;

    gc_level host = gc_level_of_host(call), leaders = gc_level_of_leaders(call);
    gc_span own = gc_span_part(gc_call_block(call, &call->send_blocks, 0), schedule->part);
    if (host.index == host.root)
        gather_as_leader(schedule, &host, &leaders, packed, call->send + own.offset);
    else
        gc_schedule_send(schedule, gc_level_rank(&host, host.root), GC_PHASE_TO_LEADER,
                         call->send + own.offset, own.size);
    gc_steps_broadcast(schedule, &host, 0, GC_PHASE_FROM_LEADER, packed.bytes, packed.bytes,
                       packed.starts[call->size]);
    for (int i = 0; i < call->size; i++) {
        gc_span out = output_part(schedule, order[i]);
        gc_schedule_copy(schedule, packed.bytes + packed.starts[i], call->recv + out.offset,
                         out.size);
    }
}
