#include "operators/staged/private.h"

#include "base/hash.h"
#include "operators/select.h"

#include <stdlib.h>

gc_stages gc_stages_of(gc_host *host, const gc_call *call, int lanes)
{
    const gc_layout *layout = call->layout;
    int own_host = layout->host_of[call->rank], size = gc_layout_host_size(layout, own_host);
    int leader = gc_call_leader(call, own_host);
    return (gc_stages){.host = host,
                       .call = call,
                       .own_host = own_host,
                       .host_size = size,
                       .leader = leader,
                       .lanes = lanes,
                       .lane = (layout->index_of[call->rank] - leader + size) % size};
}

static gc_call part_of(const gc_call *outer, gc_kind kind, int rank, int size, int root)
{
    return (gc_call){.kind = kind,
                     .rank = rank,
                     .size = size,
                     .root = root,
                     .element_size = outer->element_size,
                     .reducer = outer->reducer,
                     .digest = outer->digest,
                     .outer = outer};
}

gc_call gc_stage_call(const gc_stages *stages, gc_kind kind, const char *send, char *recv,
                      size_t size)
{
    const gc_call *call = stages->call;
    gc_call stage =
        part_of(call, kind, call->layout->index_of[call->rank], stages->host_size, stages->leader);
    stage.send = send;
    stage.recv = recv;
    stage.count = stage.send_blocks.count = stage.recv_blocks.count = size / call->element_size;
    return stage;
}

void gc_stage_set_blocks(gc_call *stage, const size_t *counts, const size_t *offsets)
{
    stage->count = 0;
    for (int rank = 0; rank < stage->size; rank++)
        stage->count = counts[rank] > stage->count ? counts[rank] : stage->count;
    gc_blocks all = {counts, offsets, stage->count}, own = {.count = counts[stage->rank]};
    stage->send_blocks = gc_kind_sends_per_rank(stage->kind) ? all : own;
    stage->recv_blocks = gc_kind_sends_per_rank(stage->kind) ? own : all;
}

gc_call gc_stage_call_on_blocks(const gc_stages *stages, gc_kind kind, const char *send, char *recv)
{
    gc_call stage = gc_stage_call(stages, kind, send, recv, 0);
    gc_stage_set_blocks(&stage, stages->counts, stages->offsets);
    return stage;
}

/* A rank that has its host to itself. */
static void run_alone(const gc_call *stage)
{
    gc_span from = gc_call_block_to(stage, 0), to = gc_call_block_from(stage, 0);
    if (gc_kind_reduces(stage->kind))
        gc_reducer_widen(&stage->reducer, stage->send + from.offset, stage->recv,
                         from.size / stage->element_size);
    else
        gc_call_copy_out(stage, to.offset, stage->send + from.offset, to.size);
}

gc_status gc_stage_run(const gc_stages *stages, const gc_call *stage)
{
    if (stage->size == 1) {
        run_alone(stage);
        return GC_OK;
    }
    /* The ranks know every count, so a gather need not announce them. */
    if (stage->kind == GC_GATHER)
        return gc_shared_allgather(stages->host, stage);
    return gc_implementation_of(stage->kind, GC_ALGORITHM_SHARED)->on_host(stages->host, stage);
}

static gc_status lay_out_hosts(gc_layout *layout, int count)
{
    int *hosts = malloc(count * sizeof *hosts);
    if (!hosts)
        return gc_fail_memory();
    for (int host = 0; host < count; host++)
        hosts[host] = host;
    gc_status status = gc_layout_init(layout, hosts, count, false);
    free(hosts);
    return status;
}

static size_t whole_lines(size_t size)
{
    return (size + GC_CACHE_LINE - 1) / GC_CACHE_LINE * GC_CACHE_LINE;
}

gc_status gc_stages_find_memory(gc_stages *stages, size_t scratch_size, gc_chunk chunks[2])
{
    gc_host *host = stages->host;
    size_t hosts = stages->call->layout->host_count;
    if (host->of_hosts.size == 0)
        GC_TRY(lay_out_hosts(&host->of_hosts, (int)hosts));
    size_t tables_size = whole_lines((2 * (size_t)stages->host_size + 4 * hosts) * sizeof(size_t));
    scratch_size = whole_lines(scratch_size);
    GC_TRY(gc_scratch_reserve(&host->stage_scratch, tables_size + 2 * scratch_size));
    stages->counts = (size_t *)host->stage_scratch.bytes;
    stages->offsets = stages->counts + stages->host_size;
    for (size_t i = 0; i < 2; i++) {
        chunks[i].counts = stages->offsets + stages->host_size + 2 * i * hosts;
        chunks[i].offsets = chunks[i].counts + hosts;
        chunks[i].scratch = host->stage_scratch.bytes + tables_size + i * scratch_size;
    }
    return GC_OK;
}

void gc_stages_begin_chunk(const gc_stages *stages, gc_span part, gc_chunk *chunk)
{
    const gc_call *call = stages->call;
    chunk->part = part;
    chunk->between = part_of(call, call->kind, stages->own_host, call->layout->host_count,
                             call->layout->host_of[call->root]);
    chunk->between.layout = &stages->host->of_hosts;
    chunk->between.lane = stages->lane;
    chunk->between.digest = gc_hash(&part.offset, sizeof part.offset, call->digest);
}

static gc_status start_between(const gc_stages *stages, gc_chunk *chunk)
{
    gc_host *host = stages->host;
    if (stages->lane >= stages->lanes)
        return GC_OK;
    chunk->between.algorithm = gc_algorithm_select(&chunk->between, false, GC_ALGORITHM_AUTO);
    host->has_schedule = true;
    return host->ops->start(host->context, &chunk->between, NULL);
}

static gc_status finish_between(gc_host *host)
{
    if (!host->has_schedule)
        return GC_OK;
    host->has_schedule = false;
    return host->ops->finish(host->context);
}

gc_status gc_stages_run(gc_stages *stages, size_t chunk_size, size_t scratch_size,
                        gc_stage_fn *before, gc_stage_fn *after)
{
    gc_chunk chunks[2], *last = NULL;
    GC_TRY(gc_stages_find_memory(stages, scratch_size, chunks));
    gc_span part = {0, chunk_size};
    do {
        gc_chunk *chunk = &chunks[last == chunks];
        gc_stages_begin_chunk(stages, part, chunk);
        GC_TRY(before(stages, chunk));
        GC_TRY(finish_between(stages->host));
        GC_TRY(start_between(stages, chunk));
        if (last && after)
            GC_TRY(after(stages, last));
        last = chunk;
        part.offset += part.size;
    } while (part.offset < gc_call_bytes(stages->call));
    GC_TRY(finish_between(stages->host));
    return after ? after(stages, last) : GC_OK;
}
