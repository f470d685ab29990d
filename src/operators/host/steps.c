#include "operators/host/steps.h"

#include "base/error.h"

#include <stdlib.h>

/* Polls of the slot between readings of the clock. */
enum {
    SPINS = 64
};

gc_status gc_host_init(gc_host *host, gc_segment *segment, gc_wait_policy *policy)
{
    *host = (gc_host){.segment = segment,
                      .wait_policy = policy,
                      .cache_share = gc_cache_share(segment->count),
                      .inputs = calloc(segment->count, sizeof *host->inputs)};
    return host->inputs ? GC_OK : gc_fail_memory();
}

void gc_host_release(gc_host *host)
{
    free(host->inputs);
    free(host->scratch);
    *host = (gc_host){0};
}

gc_status gc_host_prepare_fold(gc_host *host, const gc_reducer *reducer)
{
    size_t size = gc_reducer_fold_scratch(reducer, host->segment->count);
    if (size <= host->scratch_size)
        return GC_OK;
    free(host->scratch);
    host->scratch = malloc(size);
    host->scratch_size = host->scratch ? size : 0;
    return host->scratch ? GC_OK : gc_fail_memory();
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
    while (status == GC_OK) {
        for (int spin = host->wait_policy->crowded ? 0 : SPINS; spin && !has_published(slot, step);
             spin--)
            gc_cpu_relax();
        if (has_published(slot, step)) {
            if (!digest || atomic_load_explicit(&slot->digest, memory_order_relaxed) == *digest)
                break;
            /* The driver has both ranks' signatures compared, and revokes with the difference. */
            if (!reported)
                host->wait_policy->report(host->wait_policy->context, peer, false);
            reported = true;
        }
        gc_time sleep;
        status = gc_wait_pause(&wait, host->wait_policy, peer, &sleep);
        if (sleep)
            gc_segment_sleep(host->segment, peer, sleep);
    }
    gc_wait_end(&wait, host->wait_policy, peer);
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

gc_status gc_host_synchronise(gc_host *host, const gc_call *call)
{
    gc_host_publish(host, call);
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
                           gc_host_count(call, out.size), host->scratch));
    gc_copy_streaming(call->recv + out.offset, result, out.size);
    return GC_OK;
}
