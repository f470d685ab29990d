/*
 * Gather, scatter and alltoall, in which only a block's two ends know its size. In the first step
 * each sender publishes its sizes and where its blocks go, with the blocks if they are short.
 */
#include "operators/host/algorithms.h"
#include "operators/host/mapped.h"
#include "operators/schedule.h"

typedef enum place {
    IN_SLOT,
    IN_BUFFER,
    IN_HEAP,
    /* Later steps take them: through pair buffers in an alltoall, and as one stream in a scatter.
     * In a gather they take rings, since the other senders could not know of more steps. */
    LATER
} place;

/* Starts a sender's slot. A table follows it, or is in the buffer, and then come the blocks. */
typedef struct head {
    uint64_t largest; /* Of the blocks; for a stream that has a table, of all together. */
    uint16_t place;
    bool has_table; /* Otherwise the blocks are equal and packed. */
    bool is_in_buffer;
    _Alignas(16) char rest[];
} head;

/* Of one block. The offset is in the heap, or else among the packed blocks. */
typedef gc_span entry;

size_t gc_exchange_table_size(int ranks)
{
    return (ranks - 1) * sizeof(entry);
}

static int reader_count(const gc_call *call)
{
    return call->kind == GC_GATHER ? 1 : call->size - 1;
}

/* The rank that a sender's block number `index` is for. */
static int reader_of(const gc_call *call, int index)
{
    return call->kind == GC_GATHER ? call->root : index + (index >= call->rank);
}

static const head *head_of(const gc_host *host, int rank)
{
    return (const head *)gc_host_slot(host, rank, host->step)->payload;
}

/* What this rank has for the others. */
typedef struct outgoing {
    size_t total, largest, extent;
    bool is_equal;
} outgoing;

static outgoing measure(const gc_call *call)
{
    outgoing out = {0};
    int count = reader_count(call);
    for (int index = 0; index < count; index++) {
        gc_span block = gc_call_block_to(call, reader_of(call, index));
        out.total += block.size;
        out.largest = block.size > out.largest ? block.size : out.largest;
        if (block.offset + block.size > out.extent)
            out.extent = block.offset + block.size;
    }
    out.is_equal = out.total == out.largest * count;
    return out;
}

static place choose_place(const gc_host *host, const gc_call *call, outgoing out, size_t table_size)
{
    /* Pair buffers are faster, but each is at least a line, and for many ranks a page. */
    if (call->kind == GC_ALLTOALL && out.total > GC_FEW_LINES && out.largest > GC_CACHE_LINE)
        return LATER;
    size_t size = table_size + out.total;
    return sizeof(head) + size <= GC_SLOT_PAYLOAD ? IN_SLOT
           : size <= host->segment->buffer_size   ? IN_BUFFER
                                                  : LATER;
}

static bool may_offer(const gc_call *call, outgoing out)
{
    return gc_mapped_suits(call, out.largest) && call->kind != GC_GATHER && !call->outer &&
           !gc_call_swaps_in_place(call);
}

static void fill_pair_buffers(gc_host *host, const gc_call *call, gc_span part)
{
    for (int rank = 0; rank < call->size; rank++) {
        gc_span theirs = gc_span_part(gc_call_block_to(call, rank), part);
        if (rank != call->rank)
            gc_host_fill_pair(host, rank, call->send + theirs.offset, theirs.size,
                              gc_span_part(gc_call_block_from(call, rank), part).size);
    }
}

/* Takes the first step. The slot's first line is written last. */
static gc_status publish_head(gc_host *host, const gc_call *call, outgoing out, place *chosen)
{
    uint64_t heap_offset = GC_NOT_MAPPED;
    if (may_offer(call, out))
        GC_TRY(gc_mapped_offer(host, call->send, out.extent, &heap_offset));
    bool mapped = heap_offset != GC_NOT_MAPPED;
    int count = reader_count(call);
    size_t table_size = mapped || !out.is_equal ? count * sizeof(entry) : 0;
    place where = mapped ? IN_HEAP : choose_place(host, call, out, table_size);
    bool is_in_buffer = where == IN_BUFFER || sizeof(head) + table_size > GC_SLOT_PAYLOAD;

    head *own = (head *)gc_host_slot(host, call->rank, host->step + 1)->payload;
    char *rest = is_in_buffer ? gc_host_buffer(host, call->rank, host->step + 1) : own->rest;
    bool streams =
        where == IN_BUFFER && gc_host_streams_to(host, reader_of(call, count - 1), out.largest);
    size_t end = out.total;
    for (int index = count - 1; index >= 0; index--) {
        gc_span block = gc_call_block_to(call, reader_of(call, index));
        end -= block.size;
        if (streams)
            gc_copy_streaming(rest + table_size + end, call->send + block.offset, block.size);
        else if (where <= IN_BUFFER)
            gc_copy(rest + table_size + end, call->send + block.offset, block.size);
        if (table_size)
            ((entry *)rest)[index] = (entry){mapped ? heap_offset + block.offset : end, block.size};
    }
    if (where == LATER && call->kind == GC_ALLTOALL)
        fill_pair_buffers(host, call, (gc_span){0, host->segment->pair_buffer_size});
    own->largest =
        where == LATER && call->kind == GC_SCATTER && table_size ? out.total : out.largest;
    own->place = where;
    own->has_table = table_size;
    own->is_in_buffer = is_in_buffer;
    gc_host_publish(host, call);
    *chosen = where;
    return GC_OK;
}

/* Checks the block that `sender` has for this rank. `source` gets it, or NULL if it comes later. */
static gc_status read_head(gc_host *host, const gc_call *call, int sender, entry *block,
                           const char **source)
{
    GC_TRY(gc_host_await(host, call, sender));
    const head *theirs = head_of(host, sender);
    const char *rest =
        theirs->is_in_buffer ? gc_host_buffer(host, sender, host->step) : theirs->rest;
    int index = call->kind == GC_GATHER ? 0 : call->rank - (call->rank > sender);
    *block = theirs->has_table ? ((const entry *)rest)[index]
                               : (entry){index * theirs->largest, theirs->largest};
    if (block->size != gc_call_block_from(call, sender).size)
        return gc_call_expect(call, sender, block->size);
    if (theirs->place == IN_HEAP)
        return gc_mapped_view(host, sender, block->offset, block->size, source);
    if (theirs->has_table)
        rest += reader_count(call) * sizeof(entry);
    *source = theirs->place == LATER ? NULL : rest + block->offset;
    return GC_OK;
}

static void take(const gc_call *call, int sender, const char *source)
{
    gc_span block = gc_call_block_from(call, sender);
    gc_call_copy_out(call, block.offset, source, block.size);
}

static const gc_span all = {0, SIZE_MAX};

static void take_own(const gc_call *call, gc_span part)
{
    gc_span from = gc_span_part(gc_call_block_to(call, call->rank), part);
    gc_span to = gc_span_part(gc_call_block_from(call, call->rank), part);
    gc_call_copy_out(call, to.offset, call->send + from.offset, from.size);
}

/* An alltoall notes in `inputs` where each block is that it has yet to take: in a heap, or this. */
static const char in_pair_buffers[1];

/* A part of this rank's own block fills each wait. `part` is the first, and gets the last. */
static gc_status swap_long_blocks(gc_host *host, const gc_call *call, bool sends, size_t longest,
                                  gc_span *part)
{
    for (;;) {
        host->swapped = !host->swapped;
        for (int rank = 0; rank < call->size; rank++) {
            gc_span block = gc_span_part(gc_call_block_from(call, rank), *part);
            if (host->inputs[rank] == in_pair_buffers)
                gc_call_copy_out(call, block.offset, gc_host_pair_buffer(host, rank), block.size);
        }
        if (part->offset + part->size >= longest)
            return GC_OK;
        part->offset += part->size;
        if (sends)
            fill_pair_buffers(host, call, *part);
        else
            gc_host_touch_latency_target(host);
        GC_TRY(gc_host_acquire(host));
        gc_host_publish(host, call);
        take_own(call, *part);
        GC_TRY(gc_host_await_all(host, call));
    }
}

static gc_status alltoall(gc_host *host, const gc_call *call)
{
    outgoing out = measure(call);
    place where;
    GC_TRY(publish_head(host, call, out, &where));
    gc_span part = {0, host->segment->pair_buffer_size};
    take_own(call, part);
    size_t longest = where == LATER ? out.largest : 0;
    bool any_mapped = where == IN_HEAP;
    for (int rank = 0; rank < call->size; rank++) {
        host->inputs[rank] = NULL;
        if (rank == call->rank)
            continue;
        const char *source;
        GC_TRY(read_head(host, call, rank, &(entry){0}, &source));
        const head *theirs = head_of(host, rank);
        if (theirs->place == LATER) {
            host->inputs[rank] = in_pair_buffers;
            longest = theirs->largest > longest ? theirs->largest : longest;
        } else if (theirs->place == IN_HEAP) {
            host->inputs[rank] = source; /* In place, it must wait until this rank's has gone. */
            any_mapped = true;
        } else {
            take(call, rank, source);
        }
    }
    host->reached = host->step;
    if (longest)
        GC_TRY(swap_long_blocks(host, call, where == LATER, longest, &part));
    take_own(call, (gc_span){part.offset + part.size, SIZE_MAX});
    if (!any_mapped)
        return GC_OK;
    for (int step = 1; step < call->size; step++) {
        int rank = (call->rank + step) % call->size;
        if (host->inputs[rank] && host->inputs[rank] != in_pair_buffers)
            take(call, rank, host->inputs[rank]);
    }
    return gc_mapped_close(host, call, where == IN_HEAP);
}

/* The root's blocks follow each other through its buffers. */
static gc_status write_stream(gc_host *host, const gc_call *call, size_t total)
{
    size_t room = gc_host_pipelined_room(host, total), used = 0;
    for (int index = 0; index < reader_count(call); index++) {
        int reader = reader_of(call, index);
        for (gc_span left = gc_call_block_to(call, reader); left.size;) {
            GC_TRY(gc_host_acquire(host));
            char *to = gc_host_buffer(host, call->rank, host->step + 1) + used;
            size_t size = gc_least(left.size, room - used);
            gc_host_write_one_way(host, reader, to, call->send + left.offset, size);
            left = (gc_span){left.offset + size, left.size - size};
            used = (used + size) % room;
            if (used == 0)
                gc_host_publish(host, call);
        }
    }
    if (used)
        gc_host_publish(host, call);
    return GC_OK;
}

static gc_status read_stream(gc_host *host, const gc_call *call, entry own, size_t total)
{
    size_t room = gc_host_pipelined_room(host, total);
    for (size_t start = 0; start < total; start += room) {
        GC_TRY(gc_host_acquire(host));
        gc_host_publish(host, call);
        size_t first = own.offset > start ? own.offset : start;
        size_t end = gc_least(own.offset + own.size, start + room);
        if (first >= end)
            continue;
        gc_host_touch_latency_target(host);
        GC_TRY(gc_host_await(host, call, call->root));
        gc_call_copy_out(call, first - own.offset,
                         gc_host_buffer(host, call->root, host->step) + (first - start),
                         end - first);
    }
    return GC_OK;
}

static gc_status scatter_as_root(gc_host *host, const gc_call *call)
{
    outgoing out = measure(call);
    place where;
    GC_TRY(publish_head(host, call, out, &where));
    if (where == LATER)
        GC_TRY(write_stream(host, call, out.total));
    take_own(call, all);
    return where == IN_HEAP ? gc_mapped_close(host, call, true) : GC_OK;
}

static gc_status scatter_as_reader(gc_host *host, const gc_call *call)
{
    gc_host_touch_latency_target(host);
    gc_host_publish(host, call);
    entry own;
    const char *source;
    GC_TRY(read_head(host, call, call->root, &own, &source));
    const head *roots = head_of(host, call->root);
    if (roots->place == LATER)
        return read_stream(host, call, own,
                           roots->largest * (roots->has_table ? 1 : reader_count(call)));
    take(call, call->root, source);
    return roots->place == IN_HEAP ? gc_mapped_close(host, call, false) : GC_OK;
}

static void gather_long_blocks(gc_schedule *schedule)
{
    const gc_call *call = schedule->call;
    if (call->rank != call->root) {
        gc_schedule_send(schedule, call->root, 0, call->send, gc_call_bytes(call));
        return;
    }
    for (int rank = 0; rank < call->size; rank++) {
        gc_span block = gc_call_block_from(call, rank);
        if (rank != call->rank && block.size > gc_segment_buffer_size(call->size))
            gc_schedule_recv(schedule, rank, 0, call->recv + block.offset, block.size);
    }
}

static gc_status gather(gc_host *host, const gc_call *call)
{
    bool any_long = false;
    if (call->rank == call->root) {
        gc_host_touch_latency_target(host);
        gc_host_publish(host, call);
        take_own(call, all);
    } else {
        place where;
        GC_TRY(publish_head(host, call, measure(call), &where));
        any_long = where == LATER;
    }
    for (int rank = 0; call->rank == call->root && rank < call->size; rank++) {
        if (rank == call->rank)
            continue;
        const char *source;
        GC_TRY(read_head(host, call, rank, &(entry){0}, &source));
        if (source)
            take(call, rank, source);
        any_long |= !source;
    }
    if (!any_long)
        return GC_OK;
    GC_TRY(host->ops->start(host->context, call, gather_long_blocks));
    return host->ops->finish(host->context);
}

gc_status gc_shared_exchange(gc_host *host, const gc_call *call)
{
    GC_TRY(gc_host_acquire(host));
    if (call->kind == GC_GATHER)
        return gather(host, call);
    return gc_mapped_end(host, call->kind == GC_ALLTOALL  ? alltoall(host, call)
                               : call->rank == call->root ? scatter_as_root(host, call)
                                                          : scatter_as_reader(host, call));
}
