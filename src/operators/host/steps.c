#include "operators/host/steps.h"

#include "base/error.h"

#include <stdlib.h>

/* Polls of the slot between readings of the clock. */
enum {
    SPINS = 64
};

gc_status gc_host_init(gc_host *host, gc_segment *segment, const int *ranks, gc_wait_policy *policy,
                       const gc_host_ops *ops, void *context)
{
    *host = (gc_host){.segment = segment,
                      .wait_policy = policy,
                      .inputs = calloc(segment->count + 1, sizeof *host->inputs),
                      .ranks = ranks,
                      .ops = ops,
                      .context = context};
    return host->inputs ? GC_OK : gc_fail_memory();
}

void gc_host_release(gc_host *host)
{
    for (int index = 0; host->heaps && index < host->segment->count; index++)
        gc_heap_view_close(&host->heaps[index]);
    free(host->heaps);
    free(host->inputs);
    free(host->fold_scratch.bytes);
    free(host->stage_scratch.bytes);
    gc_layout_release(&host->of_hosts);
    *host = (gc_host){0};
}

gc_status gc_scratch_reserve(gc_scratch *scratch, size_t size)
{
    if (size <= scratch->size)
        return GC_OK;
    free(scratch->bytes);
    size = gc_whole_pages(size);
    scratch->bytes = aligned_alloc(GC_CACHE_LINE, size);
    scratch->size = scratch->bytes ? size : 0;
    return scratch->bytes ? GC_OK : gc_fail_memory();
}

gc_status gc_host_prepare_fold(gc_host *host, const gc_reducer *reducer)
{
    return gc_scratch_reserve(&host->fold_scratch,
                              gc_reducer_fold_scratch(reducer, host->segment->count));
}

static bool has_published(const gc_slot *slot, uint64_t step)
{
    return atomic_load_explicit(&slot->step, memory_order_acquire) >= step;
}

/* With no `digest` it waits only for the peer to get that far, whatever it was doing. */
gc_status gc_host_await_slowly(gc_host *host, int peer, uint64_t step, const uint64_t *digest)
{
    const gc_slot *slot = gc_host_slot(host, peer, step);
    gc_wait_state wait = {0};
    gc_status status = GC_OK;
    bool reported = false;
    int rank = host->ranks[peer];
    while (status == GC_OK) {
        for (int spin = host->wait_policy->crowded ? 0 : SPINS; spin && !has_published(slot, step);
             spin--)
            gc_cpu_relax();
        if (has_published(slot, step)) {
            if (!digest || atomic_load_explicit(&slot->digest, memory_order_relaxed) == *digest)
                break;
            /* The driver has both ranks' signatures compared, and revokes with the difference. */
            if (!reported)
                host->wait_policy->report(host->wait_policy->context, rank, false);
            reported = true;
        }
        bool moved = false;
        if (host->has_schedule)
            status = host->ops->progress(host->context, &moved);
        if (status != GC_OK || moved)
            continue;
        gc_time sleep;
        status = gc_wait_pause(&wait, host->wait_policy, rank, &sleep);
        if (sleep)
            gc_segment_sleep(host->segment, peer, sleep);
    }
    gc_wait_end(&wait, host->wait_policy, rank);
    gc_segment_end_sleep(host->segment);
    return status;
}

gc_status gc_host_await_room(gc_host *host)
{
    /* Waiting for half of the rotation spares the next steps a look at every peer. */
    uint64_t step = host->step + 1 - GC_SLOT_COUNT / 2;
    for (int peer = 0; peer < host->segment->count; peer++)
        if (peer != host->segment->index)
            GC_TRY(gc_host_await_slowly(host, peer, step, NULL));
    host->reached = step;
    return GC_OK;
}

gc_status gc_host_await_all(gc_host *host, const gc_call *call)
{
    for (int peer = 0; peer < call->size; peer++)
        if (peer != call->rank)
            GC_TRY(gc_host_await(host, call, peer));
    host->reached = host->step;
    return GC_OK;
}

gc_status gc_host_swap(gc_host *host, const gc_call *call)
{
    GC_TRY(gc_host_acquire(host));
    GC_TRY(gc_host_synchronise(host, call));
    host->swapped = !host->swapped;
    return GC_OK;
}

void gc_host_set_pair_inputs(gc_host *host, const gc_call *call, const void *own)
{
    for (int rank = 0; rank < call->size; rank++)
        host->inputs[rank] = rank == call->rank ? own : gc_host_pair_buffer(host, rank);
}

/* The result is formed in `copy` or a pair buffer, which stays in the cache, and then streamed. */
gc_status gc_host_fold_streaming(gc_host *host, const gc_call *call, gc_span out, void *copy)
{
    void *result = copy ? copy : gc_host_pair_buffer(host, !call->rank);
    GC_TRY(gc_reducer_fold(&call->reducer, host->inputs, call->size, result, NULL,
                           gc_host_count(call, out.size), host->fold_scratch.bytes));
    gc_copy_streaming(call->recv + out.offset, result, out.size);
    return GC_OK;
}
