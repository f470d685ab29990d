/* Staged collectives of one buffer. Lane i takes slice i of each chunk across the network. */
#include "operators/staged/algorithms.h"
#include "operators/staged/private.h"

enum {
    CHUNK = 1 << 20,
    SHORTEST_SLICE = 256 << 10 /* Of a full chunk. */
};

/* Stands in for a barrier's buffers. */
static char nothing[1];

static gc_span span_of(const gc_stages *stages, const gc_chunk *chunk)
{
    return gc_span_part((gc_span){0, gc_call_bytes(stages->call)}, chunk->part);
}

/* In elements, from the start of the buffer. Ranks past the last lane get none. */
static gc_span slice_of(const gc_stages *stages, const gc_chunk *chunk, int lane)
{
    size_t element_size = stages->call->element_size;
    gc_span span = span_of(stages, chunk);
    gc_span elements = {span.offset / element_size, span.size / element_size};
    size_t most = (elements.size + stages->lanes - 1) / stages->lanes;
    return gc_span_part(elements, (gc_span){lane * most, most});
}

static gc_call on_slices(const gc_stages *stages, const gc_chunk *chunk, gc_kind kind,
                         const char *send, char *recv)
{
    for (int lane = 0; lane < stages->host_size; lane++) {
        int index = (stages->leader + lane) % stages->host_size;
        gc_span slice = slice_of(stages, chunk, lane);
        stages->counts[index] = slice.size;
        stages->offsets[index] = slice.offset;
    }
    return gc_stage_call_on_blocks(stages, kind, send, recv);
}

static bool is_roots_host(const gc_stages *stages)
{
    return stages->call->layout->host_of[stages->call->root] == stages->own_host;
}

static gc_status broadcast_within(const gc_stages *stages, const gc_chunk *chunk,
                                  const char *source)
{
    const gc_call *call = stages->call;
    gc_span span = span_of(stages, chunk);
    gc_call stage = gc_stage_call(stages, GC_BROADCAST, span.size ? source + span.offset : nothing,
                                  span.size ? call->recv + span.offset : nothing, span.size);
    stage.streams = call->streams;
    return gc_stage_run(stages, &stage);
}

/* Gives every rank the slices that the lanes have left in their results. */
static gc_status distribute(const gc_stages *stages, gc_chunk *chunk)
{
    const gc_call *call = stages->call;
    if (stages->lanes == 1)
        return broadcast_within(stages, chunk, call->recv);
    gc_call stage = on_slices(stages, chunk, GC_ALLGATHER, chunk->between.recv, call->recv);
    stage.streams = call->streams;
    return gc_stage_run(stages, &stage);
}

/* Points the lane's call at its slice of the result. */
static size_t take_slice(const gc_stages *stages, gc_chunk *chunk)
{
    const gc_call *call = stages->call;
    gc_span slice = slice_of(stages, chunk, stages->lane);
    size_t offset = slice.offset * call->element_size;
    chunk->between.count = slice.size;
    chunk->between.recv = call->recv ? call->recv + offset : nothing;
    return offset;
}

static gc_status before_broadcast(const gc_stages *stages, gc_chunk *chunk)
{
    const gc_call *call = stages->call;
    size_t offset = take_slice(stages, chunk);
    chunk->between.send = call->rank == call->root ? call->send + offset : chunk->between.recv;
    /* A single lane is the root's own, and need not wait for this. */
    return stages->lanes > 1 && is_roots_host(stages) ? broadcast_within(stages, chunk, call->send)
                                                      : GC_OK;
}

static gc_status after_broadcast(const gc_stages *stages, gc_chunk *chunk)
{
    return stages->lanes > 1 && is_roots_host(stages) ? GC_OK : distribute(stages, chunk);
}

static gc_status before_reduction(const gc_stages *stages, gc_chunk *chunk)
{
    const gc_call *call = stages->call;
    gc_span span = span_of(stages, chunk);
    take_slice(stages, chunk);
    chunk->between.send = chunk->scratch;
    if (!gc_call_receives(call, call->rank)) /* Its slice of the result follows the partial one. */
        chunk->between.recv = chunk->scratch + chunk->between.count * call->reducer.partial_size;
    const char *send = span.size ? call->send : nothing;
    gc_call stage =
        stages->lanes == 1
            ? gc_stage_call(stages, GC_REDUCE, send + span.offset, chunk->scratch, span.size)
            : on_slices(stages, chunk, GC_REDUCE_SCATTER, send, chunk->scratch);
    return gc_stage_run(stages, &stage);
}

static gc_status after_reduce(const gc_stages *stages, gc_chunk *chunk)
{
    if (stages->lanes == 1 || !is_roots_host(stages))
        return GC_OK;
    gc_call stage = on_slices(stages, chunk, GC_GATHER, chunk->between.recv, stages->call->recv);
    stage.streams = stages->call->streams;
    return gc_stage_run(stages, &stage);
}

gc_status gc_staged_whole(gc_host *host, const gc_call *call)
{
    int lanes = call->algorithm == GC_ALGORITHM_LEADER ? 1 : call->layout->fewest_on_a_host;
    gc_stages stages = gc_stages_of(host, call, lanes);
    size_t room = (size_t)lanes * SHORTEST_SLICE;
    size_t chunk_size = gc_stages_fit(call, room > CHUNK ? room : CHUNK);
    if (call->kind == GC_BROADCAST)
        return gc_stages_run(&stages, chunk_size, 0, before_broadcast, after_broadcast);
    size_t slice = (chunk_size / call->element_size + lanes - 1) / lanes;
    size_t scratch =
        stages.lane < lanes ? slice * (call->reducer.partial_size + call->element_size) : 0;
    return gc_stages_run(&stages, chunk_size, scratch, before_reduction,
                         call->kind == GC_REDUCE ? after_reduce : distribute);
}
