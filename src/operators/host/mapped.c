#include "operators/host/mapped.h"

#include "base/fork.h"

#include <stdlib.h>

gc_status gc_mapped_offer(gc_host *host, const void *bytes, size_t size, uint64_t *offset)
{
    *offset = gc_heap_find(bytes, size);
    if (*offset == GC_NOT_MAPPED || host->has_sent_heap)
        return GC_OK;
    for (int peer = 0; peer < host->segment->count; peer++)
        if (peer != host->segment->index)
            GC_TRY(host->ops->send_heap(host->context, host->ranks[peer], gc_heap_descriptor()));
    host->has_sent_heap = true;
    return GC_OK;
}

gc_status gc_mapped_view(gc_host *host, int peer, uint64_t offset, size_t size, const char **bytes)
{
    if (!host->heaps)
        host->heaps = calloc(host->segment->count, sizeof *host->heaps);
    if (!host->heaps)
        return gc_fail_memory();
    gc_heap_view *heap = &host->heaps[peer];
    if (!heap->base) {
        int memory;
        GC_TRY(host->ops->receive_heap(host->context, host->ranks[peer], &memory));
        gc_status status = gc_heap_view_open(heap, memory);
        gc_fd_close(&memory);
        GC_TRY(status);
    }
    GC_TRY(gc_heap_view_extend(heap, offset + size));
    *bytes = heap->base + offset;
    return GC_OK;
}

gc_status gc_mapped_close(gc_host *host, const gc_call *call, bool offered)
{
    gc_fence();
    int withdrawn = host->segment->header->withdrawn;
    if (withdrawn) /* That step never comes, but the revocation that its failure brings does. */
        return gc_host_await_slowly(host, withdrawn - 1, UINT64_MAX, NULL);
    GC_TRY(gc_host_acquire(host));
    if (offered)
        return gc_host_synchronise(host, call);
    gc_host_publish(host, call);
    return GC_OK;
}

gc_status gc_mapped_end(gc_host *host, gc_status status)
{
    if (status != GC_OK && host->has_sent_heap) {
        host->segment->header->withdrawn = 1 + host->segment->index;
        gc_fence();
    }
    return status;
}

/*
 * Programs without mapped buffers are spared the opening step. The first rank to use one names a
 * step so far ahead that no rank can reach it without having seen a later store of that rank.
 */
gc_status gc_pull_or(gc_host *host, const gc_call *call, gc_host_fn *otherwise)
{
    _Atomic uint64_t *mapped_after = &host->segment->header->mapped_after;
    uint64_t after = atomic_load_explicit(mapped_after, memory_order_relaxed);
    if (after && host->step >= after) {
        bool pulled = true;
        GC_TRY(gc_mapped_end(host, gc_kind_info_of(call->kind)->pull(host, call, &pulled)));
        if (pulled)
            return GC_OK;
    } else if (!after && gc_heap_find(call->send, 1) != GC_NOT_MAPPED) {
        atomic_compare_exchange_strong(mapped_after, &after, host->step + GC_SLOT_COUNT + 1);
    }
    return otherwise(host, call);
}
