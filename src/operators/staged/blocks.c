/* Staged reduce-scatter and allgather. A chunk is the same part of every block. */
#include "operators/staged/algorithms.h"
#include "operators/staged/private.h"

enum {
    PACKED_CHUNK = 1 << 20, /* Of all blocks together. */
    LANE_CHUNK = 1 << 20    /* Of one lane's blocks. */
};

static bool reduces(const gc_stages *stages)
{
    return stages->call->kind == GC_REDUCE_SCATTER;
}

/* The chunk's bytes of a rank's block, in the buffer that has them all. */
static gc_span part_of(const gc_stages *stages, const gc_chunk *chunk, int rank)
{
    const gc_call *call = stages->call;
    return gc_span_part(
        gc_call_block(call, reduces(stages) ? &call->send_blocks : &call->recv_blocks, rank),
        chunk->part);
}

/* Where the chunk starts in the buffer that has only this rank's block. */
static size_t own_offset(const gc_stages *stages, const gc_chunk *chunk)
{
    const gc_blocks *own =
        reduces(stages) ? &stages->call->recv_blocks : &stages->call->send_blocks;
    return gc_least(chunk->part.offset, own->count * stages->call->element_size);
}

/* Lists the blocks of one host's ranks in the stages' tables. */
static void list_host(const gc_stages *stages, const gc_chunk *chunk, int host, bool packed)
{
    const gc_call *call = stages->call;
    size_t offset = 0;
    for (int index = 0; index < stages->host_size; index++) {
        gc_span part = part_of(stages, chunk, gc_layout_host_ranks(call->layout, host)[index]);
        stages->counts[index] = part.size / call->element_size;
        stages->offsets[index] = packed ? offset : part.offset / call->element_size;
        offset += stages->counts[index];
    }
}

/* Gives the lane one block for each host, of its ranks' blocks packed. Returns all their bytes. */
static size_t list_packed_hosts(const gc_stages *stages, gc_chunk *chunk)
{
    const gc_call *call = stages->call;
    const gc_layout *layout = call->layout;
    size_t size = 0;
    for (int host = 0; host < layout->host_count; host++) {
        chunk->offsets[host] = size / call->element_size;
        for (int i = layout->first[host]; i < layout->first[host + 1]; i++)
            size += part_of(stages, chunk, layout->ranks[i]).size;
        chunk->counts[host] = size / call->element_size - chunk->offsets[host];
    }
    gc_stage_set_blocks(&chunk->between, chunk->counts, chunk->offsets);
    return size;
}

/* Scratch has the partial result, and the packed input, which the finished blocks then replace. */
static gc_status reduce_packed(const gc_stages *stages, gc_chunk *chunk)
{
    const gc_call *call = stages->call;
    size_t size = list_packed_hosts(stages, chunk), used = 0;
    char *partial = chunk->scratch, *packed = partial + gc_call_widened(call, size);
    for (int i = 0; i < call->size; i++) {
        gc_span part = part_of(stages, chunk, call->layout->ranks[i]);
        gc_copy(packed + used, call->send + part.offset, part.size);
        used += part.size;
    }
    chunk->between.send = partial;
    chunk->between.recv = packed;
    gc_call stage = gc_stage_call(stages, GC_REDUCE, packed, partial, size);
    return gc_stage_run(stages, &stage);
}

static gc_status scatter_packed(const gc_stages *stages, gc_chunk *chunk)
{
    list_host(stages, chunk, stages->own_host, true);
    gc_call stage = gc_stage_call_on_blocks(stages, GC_SCATTER, chunk->between.recv,
                                            stages->call->recv + own_offset(stages, chunk));
    return gc_stage_run(stages, &stage);
}

static gc_status gather_packed(const gc_stages *stages, gc_chunk *chunk)
{
    const gc_call *call = stages->call;
    list_packed_hosts(stages, chunk);
    char *own = chunk->scratch + chunk->offsets[stages->own_host] * call->element_size;
    chunk->between.send = own;
    chunk->between.recv = chunk->scratch;
    list_host(stages, chunk, stages->own_host, true);
    gc_call stage =
        gc_stage_call_on_blocks(stages, GC_GATHER, call->send + own_offset(stages, chunk), own);
    return gc_stage_run(stages, &stage);
}

static gc_status broadcast_packed(const gc_stages *stages, gc_chunk *chunk)
{
    const gc_call *call = stages->call;
    gc_span last = gc_call_block_from(&chunk->between, call->layout->host_count - 1);
    gc_call stage = gc_stage_call(stages, GC_BROADCAST, chunk->scratch, chunk->scratch,
                                  last.offset + last.size);
    GC_TRY(gc_stage_run(stages, &stage));
    const char *packed = chunk->scratch;
    for (int i = 0; i < call->size; i++) {
        gc_span part = part_of(stages, chunk, call->layout->ranks[i]);
        gc_call_copy_out(call, part.offset, packed, part.size);
        packed += part.size;
    }
    return GC_OK;
}

gc_status gc_staged_packed(gc_host *host, const gc_call *call)
{
    gc_stages stages = gc_stages_of(host, call, 1);
    size_t chunk_size = gc_stages_fit(call, PACKED_CHUNK / call->size),
           packed = chunk_size * call->size;
    if (reduces(&stages))
        return gc_stages_run(&stages, chunk_size, gc_call_widened(call, packed) + packed,
                             reduce_packed, scatter_packed);
    return gc_stages_run(&stages, chunk_size, packed, gather_packed, broadcast_packed);
}

/* The block of the rank that `host` has in this rank's lane. */
static gc_span lanes_part(const gc_stages *stages, const gc_chunk *chunk, int host)
{
    return part_of(stages, chunk, gc_layout_host_ranks(stages->call->layout, host)[stages->lane]);
}

static gc_status reduce_for_lanes(const gc_stages *stages, gc_chunk *chunk)
{
    const gc_call *call = stages->call;
    size_t used = 0;
    for (int host = 0; host < call->layout->host_count; host++) {
        list_host(stages, chunk, host, false);
        gc_call stage = gc_stage_call_on_blocks(stages, GC_REDUCE_SCATTER, call->send,
                                                chunk->scratch + used * call->reducer.partial_size);
        GC_TRY(gc_stage_run(stages, &stage));
        chunk->offsets[host] = used;
        chunk->counts[host] = stages->counts[stages->lane];
        used += chunk->counts[host];
    }
    gc_stage_set_blocks(&chunk->between, chunk->counts, chunk->offsets);
    chunk->between.send = chunk->scratch;
    chunk->between.recv = call->recv + own_offset(stages, chunk);
    return GC_OK;
}

static gc_status list_lanes_blocks(const gc_stages *stages, gc_chunk *chunk)
{
    const gc_call *call = stages->call;
    for (int host = 0; host < call->layout->host_count; host++) {
        gc_span part = lanes_part(stages, chunk, host);
        chunk->counts[host] = part.size / call->element_size;
        chunk->offsets[host] = part.offset / call->element_size;
    }
    gc_stage_set_blocks(&chunk->between, chunk->counts, chunk->offsets);
    chunk->between.send = call->send + own_offset(stages, chunk);
    chunk->between.recv = call->recv;
    return GC_OK;
}

static gc_status allgather_from_lanes(const gc_stages *stages, gc_chunk *chunk)
{
    const gc_call *call = stages->call;
    for (int host = 0; host < call->layout->host_count; host++) {
        list_host(stages, chunk, host, false);
        gc_call stage = gc_stage_call_on_blocks(
            stages, GC_ALLGATHER, call->recv + lanes_part(stages, chunk, host).offset, call->recv);
        stage.streams = call->streams;
        GC_TRY(gc_stage_run(stages, &stage));
    }
    return GC_OK;
}

gc_status gc_staged_blocks(gc_host *host, const gc_call *call)
{
    int hosts = call->layout->host_count;
    gc_stages stages = gc_stages_of(host, call, call->layout->most_on_a_host);
    size_t chunk_size = gc_stages_fit(call, LANE_CHUNK / hosts);
    if (reduces(&stages))
        return gc_stages_run(&stages, chunk_size, gc_call_widened(call, chunk_size) * hosts,
                             reduce_for_lanes, NULL);
    return gc_stages_run(&stages, chunk_size, 0, list_lanes_blocks, allgather_from_lanes);
}
