/* Broadcast, allgather, allreduce and reduce-scatter on mapped buffers. */
#include "operators/host/mapped.h"

enum {
    SLICE = 256 << 10 /* Stays in the cache until the others have read it. */
};

/* What a rank publishes in the opening step: offsets in its heap. */
typedef struct opening {
    uint64_t send, recv;
} opening;

static opening opening_of(const gc_host *host, int rank)
{
    return *(const opening *)gc_host_slot(host, rank, host->step)->payload;
}

/* `pulled` gets whether every rank's input is mapped and, if it has a `recv_size`, its result too.
 */
static gc_status open_all(gc_host *host, const gc_call *call, size_t send_size, size_t recv_size,
                          bool *pulled)
{
    opening own = {GC_NOT_MAPPED, 0};
    if (recv_size)
        own.recv = gc_heap_find(call->recv, recv_size);
    if (send_size && own.recv != GC_NOT_MAPPED)
        GC_TRY(gc_mapped_offer(host, call->send, send_size, &own.send));
    GC_TRY(gc_host_fill(host, (const char *)&own, sizeof own, sizeof own));
    GC_TRY(gc_host_synchronise(host, call));
    for (int rank = 0; rank < call->size; rank++) {
        if (opening_of(host, rank).send == GC_NOT_MAPPED)
            *pulled = false;
        else if (rank != call->rank) /* Even in vain, or its descriptor would stay open. */
            GC_TRY(gc_mapped_view(host, rank, 0, 0, &(const char *){NULL}));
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
    GC_TRY(open_all(host, call, gc_call_block_to(call, 0).size, 0, pulled));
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

/* Reduces that part of the ranks' `sends` straight into `out`. */
static gc_status fold(gc_host *host, const gc_call *call, const char *const *sends, gc_span part,
                      char *out)
{
    GC_TRY(gc_host_prepare_fold(host, &call->reducer));
    for (int rank = 0; rank < call->size; rank++)
        host->inputs[rank] = sends[rank] + part.offset;
    return gc_reducer_fold(&call->reducer, host->inputs, call->size, out, NULL,
                           part.size / call->element_size, host->fold_scratch.bytes);
}

/* Each rank reduces a slice of each chunk, and copies the other slices from the others' results. */
gc_status gc_pull_allreduce(gc_host *host, const gc_call *call, bool *pulled)
{
    gc_span whole = {0, gc_call_bytes(call)};
    GC_TRY(open_all(host, call, whole.size, whole.size, pulled));
    if (!*pulled)
        return GC_OK;
    const char *sends[GC_MOST_PULLING_RANKS] = {0}, *recvs[GC_MOST_PULLING_RANKS] = {0};
    for (int rank = 0; rank < call->size; rank++) {
        opening theirs = opening_of(host, rank);
        sends[rank] = call->send;
        if (rank == call->rank)
            continue;
        const char *heap;
        GC_TRY(gc_mapped_view(host, rank, 0,
                              (theirs.recv > theirs.send ? theirs.recv : theirs.send) + whole.size,
                              &heap));
        sends[rank] = heap + theirs.send;
        recvs[rank] = heap + theirs.recv;
    }
    size_t lines = (whole.size - 1) / GC_CACHE_LINE / call->size + 1;
    size_t slice = gc_least(lines * GC_CACHE_LINE, SLICE);
    for (size_t start = 0; start < whole.size; start += slice * call->size) {
        gc_span own = gc_span_part(whole, (gc_span){start + call->rank * slice, slice});
        GC_TRY(fold(host, call, sends, own, call->recv + own.offset));
        GC_TRY(gc_host_acquire(host));
        GC_TRY(gc_host_synchronise(host, call));
        for (int step = 1; step < call->size; step++) {
            int rank = (call->rank + step) % call->size;
            gc_span theirs = gc_span_part(whole, (gc_span){start + rank * slice, slice});
            gc_call_copy_out(call, theirs.offset, recvs[rank] + theirs.offset, theirs.size);
        }
    }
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
    GC_TRY(open_all(host, call, packed_size(call), 0, pulled));
    if (!*pulled)
        return GC_OK;
    gc_span own = gc_call_block_to(call, call->rank);
    const char *sends[GC_MOST_PULLING_RANKS] = {0};
    for (int rank = 0; rank < call->size; rank++)
        GC_TRY(view_send(host, call, rank, own.offset + own.size, &sends[rank]));
    GC_TRY(fold(host, call, sends, own, call->recv));
    return gc_mapped_close(host, call, true);
}
