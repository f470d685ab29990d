#include "operators/algorithms/hierarchy.h"

gc_level gc_level_of_host(const gc_call *call)
{
    const gc_layout *layout = call->layout;
    if (gc_layout_is_flat(layout))
        return (gc_level){.call = call, .size = 1, .ranks = &call->rank};
    int host = layout->host_of[call->rank];
    return (gc_level){.call = call,
                      .size = gc_layout_host_size(layout, host),
                      .index = layout->index_of[call->rank],
                      .root = gc_call_leader(call, host),
                      .ranks = gc_layout_host_ranks(layout, host)};
}

gc_level gc_level_of_leaders(const gc_call *call)
{
    const gc_layout *layout = call->layout;
    if (gc_layout_is_flat(layout))
        return (gc_level){
            .call = call, .size = call->size, .index = call->rank, .root = call->root};
    return (gc_level){.call = call,
                      .size = layout->host_count,
                      .index = layout->host_of[call->rank],
                      .root = layout->host_of[call->root]};
}

int gc_level_host_start(const gc_level *leaders, int index)
{
    const gc_layout *layout = leaders->call->layout;
    return gc_layout_is_flat(layout) ? index : layout->first[index];
}

int gc_level_rank(const gc_level *level, int index)
{
    if (level->ranks)
        return level->ranks[index];
    return index == level->root ? level->call->root
                                : level->call->layout->ranks[gc_level_host_start(level, index)];
}

gc_part gc_part_of(const gc_schedule *schedule)
{
    const gc_call *call = schedule->call;
    gc_span span = gc_span_part((gc_span){0, gc_call_bytes(call)}, schedule->part);
    return (gc_part){.send = call->send ? gc_input_at(call, span.offset) : NULL,
                     .recv = call->recv ? call->recv + span.offset : NULL,
                     .size = span.size,
                     .count = span.size / call->element_size};
}

const char *gc_steps_widen(gc_schedule *schedule, const char *elements, size_t count)
{
    const gc_reducer *reducer = &schedule->call->reducer;
    if (reducer->partial_size == reducer->element_size || schedule->call->outer)
        return elements;
    char *partial = gc_schedule_scratch(schedule, count * reducer->partial_size);
    gc_schedule_widen(schedule, elements, partial, count);
    return partial;
}

const char *gc_steps_recv_reduce(gc_schedule *schedule, int peer, uint64_t label, const char *own,
                                 bool own_is_left, size_t count)
{
    size_t size = count * schedule->call->reducer.partial_size;
    char *theirs = gc_schedule_scratch(schedule, size);
    gc_schedule_recv(schedule, peer, label, theirs, size);
    if (own)
        gc_schedule_combine(schedule, own_is_left ? own : theirs, own_is_left ? theirs : own,
                            theirs, count);
    return theirs;
}

/* Who holds a range's partial result: the root if it is in it. That leaves the order unchanged. */
static int holder(const gc_level *level, int start, int width)
{
    return level->root >= start && level->root < start + width ? level->root : start;
}

bool gc_steps_reduce(gc_schedule *schedule, const gc_level *level, uint64_t label,
                     const char **partial, size_t count)
{
    for (int width = 1; width < level->size; width *= 2) {
        int own = level->index & -width, other = own ^ width;
        if (other >= level->size)
            continue;
        int next = holder(level, own & other, 2 * width);
        if (next != level->index) {
            gc_schedule_send(schedule, gc_level_rank(level, next), label, *partial,
                             count * schedule->call->reducer.partial_size);
            return false;
        }
        *partial = gc_steps_recv_reduce(schedule, gc_level_rank(level, holder(level, other, width)),
                                        label, *partial, own < other, count);
    }
    return true;
}

void gc_steps_broadcast(gc_schedule *schedule, const gc_level *level, int fanout, uint64_t label,
                        const char *source, char *bytes, size_t size)
{
    gc_tree tree = {level->size, fanout};
    int position = (level->index - level->root + level->size) % level->size;
    if (position != 0) {
        int parent = (gc_tree_parent(tree, position) + level->root) % level->size;
        gc_schedule_recv(schedule, gc_level_rank(level, parent), label, bytes, size);
        source = bytes;
    }
    int children = 0;
    while (gc_tree_child(tree, position, children) >= 0)
        children++;
    /* A binomial tree's last child has the most below it. */
    while (children--) {
        int child = (gc_tree_child(tree, position, children) + level->root) % level->size;
        gc_schedule_send(schedule, gc_level_rank(level, child), label, source, size);
    }
}

void gc_steps_allreduce(gc_schedule *schedule, gc_between_hosts_fn *between)
{
    gc_level host = gc_level_of_host(schedule->call), leaders = gc_level_of_leaders(schedule->call);
    gc_part part = gc_part_of(schedule);
    const char *partial = gc_steps_widen(schedule, part.send, part.count);
    if (gc_steps_reduce(schedule, &host, GC_PHASE_TO_LEADER, &partial, part.count))
        between(schedule, &leaders, partial, part);
    gc_steps_broadcast(schedule, &host, 0, GC_PHASE_FROM_LEADER, part.recv, part.recv, part.size);
}

static gc_span input_part(const gc_schedule *schedule, int rank)
{
    const gc_call *call = schedule->call;
    return gc_span_part(gc_call_block(call, &call->send_blocks, rank), schedule->part);
}

const char *gc_steps_pack_blocks(gc_schedule *schedule, const int *order, size_t **starts_out)
{
    const gc_call *call = schedule->call;
    size_t *starts = *starts_out = gc_schedule_scratch(schedule, (call->size + 1) * sizeof *starts);
    if (!starts)
        return NULL;
    starts[0] = 0;
    for (int i = 0; i < call->size; i++)
        starts[i + 1] =
            starts[i] + input_part(schedule, order ? order[i] : i).size / call->element_size;
    char *packed = gc_schedule_scratch(schedule, starts[call->size] * call->reducer.partial_size);
    for (int i = 0; packed && i < call->size; i++)
        gc_schedule_widen(
            schedule, gc_input_at(call, input_part(schedule, order ? order[i] : i).offset),
            packed + starts[i] * call->reducer.partial_size, starts[i + 1] - starts[i]);
    return packed;
}

static char *output_part(const gc_schedule *schedule, size_t *size)
{
    const gc_call *call = schedule->call;
    gc_span whole = {0, gc_call_block(call, &call->send_blocks, call->rank).size};
    gc_span span = gc_span_part(whole, schedule->part);
    *size = span.size;
    return call->recv + span.offset;
}

void gc_steps_scatter_blocks(gc_schedule *schedule, const int *order, const size_t *starts,
                             int first, int end, const char *partial)
{
    const gc_call *call = schedule->call;
    const char *finished = partial;
    if (call->reducer.finishes) {
        size_t count = starts[end] - starts[first];
        char *narrow = gc_schedule_scratch(schedule, count * call->element_size);
        gc_schedule_finish(schedule, partial, narrow, count);
        finished = narrow;
    }
    for (int i = first; i < end; i++) {
        int rank = order ? order[i] : i;
        const char *block = finished + (starts[i] - starts[first]) * call->element_size;
        size_t size = (starts[i + 1] - starts[i]) * call->element_size;
        if (rank == call->rank)
            gc_schedule_copy(schedule, block, output_part(schedule, &(size_t){0}), size);
        else
            gc_schedule_send(schedule, rank, GC_PHASE_FROM_LEADER, block, size);
    }
}

void gc_steps_recv_block(gc_schedule *schedule, int sender)
{
    size_t size;
    char *out = output_part(schedule, &size);
    gc_schedule_recv(schedule, sender, GC_PHASE_FROM_LEADER, out, size);
}
