/* Broadcast, allgather, allreduce and reduce-scatter on mapped buffers. */
#include "operators/host/mapped.h"

enum {
    SLICE = 256 << 10,           /* Stays in the cache until the others have read it. */
    SHORTEST_SLICED = 128 << 10, /* For two ranks. Below it, the extra step costs more. */
    STREAMED_CHUNK = 16 << 10    /* Is formed in the first-level cache. */
};

/* What a rank publishes in the opening step: offsets in its heap. */
typedef struct opening {
    uint64_t send, recv;
} opening;

static opening opening_of(const gc_host *host, int rank)
{
    return *(const opening *)gc_host_slot(host, rank, host->step)->payload;
}

/* Says which of the buffers are mapped on every rank. A size of 0 offers nothing. */
static gc_status open_all(gc_host *host, const gc_call *call, size_t send_size, size_t recv_size,
                          bool *sends, bool *recvs)
{
    opening own = {GC_NOT_MAPPED, GC_NOT_MAPPED};
    if (send_size)
        GC_TRY(gc_mapped_offer(host, call->send, send_size, &own.send));
    if (recv_size)
        GC_TRY(gc_mapped_offer(host, call->recv, recv_size, &own.recv));
    GC_TRY(gc_host_fill(host, (const char *)&own, sizeof own, sizeof own));
    GC_TRY(gc_host_synchronise(host, call));
    *sends = *recvs = true;
    for (int rank = 0; rank < call->size; rank++) {
        *sends &= opening_of(host, rank).send != GC_NOT_MAPPED;
        *recvs &= opening_of(host, rank).recv != GC_NOT_MAPPED;
    }
    return GC_OK;
}

/* The first `size` bytes of a rank's input, just after the opening step. */
static gc_status view_send(gc_host *host, const gc_call *call, int rank, size_t size,
                           const char **bytes)
{
    *bytes = call->send;
    return rank == call->rank
               ? GC_OK
               : gc_mapped_view(host, rank, opening_of(host, rank).send, size, bytes);
}

gc_status gc_pull_broadcast(gc_host *host, const gc_call *call, bool *pulled)
{
    size_t bytes = gc_call_bytes(call);
    opening own = {GC_NOT_MAPPED, GC_NOT_MAPPED};
    bool is_root = call->rank == call->root;
    if (is_root)
        GC_TRY(gc_mapped_offer(host, call->send, bytes, &own.send));
    GC_TRY(gc_host_fill(host, (const char *)&own, sizeof own, sizeof own));
    gc_host_publish(host, call);
    GC_TRY(gc_host_await(host, call, call->root));
    *pulled = opening_of(host, call->root).send != GC_NOT_MAPPED;
    if (!*pulled)
        return GC_OK;
    const char *source;
    GC_TRY(view_send(host, call, call->root, bytes, &source));
    gc_call_copy_out(call, 0, source, bytes);
    return gc_mapped_close(host, call, is_root);
}

gc_status gc_pull_allgather(gc_host *host, const gc_call *call, bool *pulled)
{
    GC_TRY(open_all(host, call, gc_call_block_to(call, 0).size, 0, pulled, &(bool){false}));
    if (!*pulled)
        return GC_OK;
    for (int step = 0; step < call->size; step++) {
        int rank = (call->rank + step) % call->size;
        gc_span block = gc_call_block_from(call, rank);
        const char *source;
        GC_TRY(view_send(host, call, rank, block.size, &source));
        gc_call_copy_out(call, block.offset, source, block.size);
    }
    return gc_mapped_close(host, call, true);
}

/* Reduces that part of the ranks' `sends` into `recv` at `offset`. */
static gc_status fold(gc_host *host, const gc_call *call, const char *const *sends, gc_span part,
                      size_t offset)
{
    size_t most =
        call->streams ? gc_least(STREAMED_CHUNK, host->segment->pair_buffer_size) : part.size;
    for (size_t done = 0; done < part.size; done += most) {
        for (int rank = 0; rank < call->size; rank++)
            host->inputs[rank] = sends[rank] + part.offset + done;
        GC_TRY(gc_host_fold(host, call, (gc_span){offset + done, gc_least(most, part.size - done)},
                            NULL));
    }
    return GC_OK;
}

/* Each rank reduces a slice of each chunk, and copies the other slices from the others' results. */
static gc_status allreduce_sliced(gc_host *host, const gc_call *call, const char *const *sends,
                                  const char *const *recvs)
{
    gc_call cached = *call;
    cached.streams = false;
    gc_span whole = {0, gc_call_bytes(call)};
    size_t lines = (whole.size - 1) / GC_CACHE_LINE / call->size + 1;
    size_t slice = gc_least(lines * GC_CACHE_LINE, SLICE);
    for (size_t start = 0; start < whole.size; start += slice * call->size) {
        gc_span own = gc_span_part(whole, (gc_span){start + call->rank * slice, slice});
        GC_TRY(fold(host, &cached, sends, own, own.offset));
        GC_TRY(gc_host_acquire(host));
        GC_TRY(gc_host_synchronise(host, call));
        for (int step = 1; step < call->size; step++) {
            int rank = (call->rank + step) % call->size;
            gc_span theirs = gc_span_part(whole, (gc_span){start + rank * slice, slice});
            gc_call_copy_out(call, theirs.offset, recvs[rank] + theirs.offset, theirs.size);
        }
    }
    return GC_OK;
}

gc_status gc_pull_allreduce(gc_host *host, const gc_call *call, bool *pulled)
{
    size_t bytes = gc_call_bytes(call);
    bool can_slice;
    GC_TRY(open_all(host, call, bytes, bytes, pulled, &can_slice));
    bool can_fold_all = call->size == 2;
    for (int rank = 0; rank < call->size; rank++)
        can_fold_all &= opening_of(host, rank).send != opening_of(host, rank).recv;
    *pulled &= can_slice || can_fold_all;
    if (!*pulled)
        return GC_OK;
    bool slices =
        can_slice && (!can_fold_all || (bytes >= SHORTEST_SLICED && bytes < GC_LEAST_CACHE_SHARE));

    const char *sends[GC_MOST_PULLING_RANKS], *recvs[GC_MOST_PULLING_RANKS];
    for (int rank = 0; rank < call->size; rank++) {
        opening theirs = opening_of(host, rank);
        sends[rank] = call->send;
        recvs[rank] = call->recv;
        if (rank == call->rank)
            continue;
        uint64_t last = slices && theirs.recv > theirs.send ? theirs.recv : theirs.send;
        const char *heap;
        GC_TRY(gc_mapped_view(host, rank, 0, last + bytes, &heap));
        sends[rank] = heap + theirs.send;
        recvs[rank] = slices ? heap + theirs.recv : NULL;
    }
    GC_TRY(gc_host_prepare_fold(host, &call->reducer));
    GC_TRY(slices ? allreduce_sliced(host, call, sends, recvs)
                  : fold(host, call, sends, (gc_span){0, bytes}, 0));
    return gc_mapped_close(host, call, true);
}

/* Of the input, or 0 if its blocks are not packed: peers could then not find theirs. */
static size_t packed_size(const gc_call *call)
{
    size_t size = 0;
    for (int rank = 0; rank < call->size; rank++) {
        gc_span block = gc_call_block_to(call, rank);
        if (block.size && block.offset != size)
            return 0;
        size += block.size;
    }
    return size;
}

gc_status gc_pull_reduce_scatter(gc_host *host, const gc_call *call, bool *pulled)
{
    GC_TRY(open_all(host, call, packed_size(call), 0, pulled, &(bool){false}));
    if (!*pulled)
        return GC_OK;
    gc_span own = gc_call_block_to(call, call->rank);
    const char *sends[GC_MOST_PULLING_RANKS];
    for (int rank = 0; rank < call->size; rank++)
        GC_TRY(view_send(host, call, rank, own.offset + own.size, &sends[rank]));
    GC_TRY(gc_host_prepare_fold(host, &call->reducer));
    GC_TRY(fold(host, call, sends, own, 0));
    return gc_mapped_close(host, call, true);
}
