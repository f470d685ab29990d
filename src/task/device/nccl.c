/* A collective as NCCL calls, with device copies before and after where NCCL has no such form. */
#include "task/device/private.h"

typedef struct launch {
    gc_gpu *gpu;
    const gc_plan *plan;
    const gc_call *call;
    gc_nccl_step *steps;
    int count;
    char *scratch;
} launch;

static void add(launch *own, gc_kind kind, int peer, const char *send, char *recv, size_t bytes)
{
    const gc_call *call = own->call;
    bool reduces = gc_kind_reduces(kind);
    if (bytes)
        own->steps[own->count++] =
            (gc_nccl_step){.kind = kind,
                           .peer = peer,
                           .send = send,
                           .recv = recv,
                           .count = reduces ? bytes / call->element_size : bytes,
                           .type = reduces ? own->plan->type : GC_UINT8,
                           .op = call->reducer.op};
}

/* Waits until NCCL has put the steps on the stream, or a revocation has aborted it. */
static gc_status submit(launch *own)
{
    gc_gpu *gpu = own->gpu;
    if (own->count == 0)
        return GC_OK;
    GC_TRY(gpu->table->launch(gpu->port, own->steps, own->count));
    for (gc_time since = gc_now();; gc_gpu_back_off(since)) {
        bool busy;
        GC_TRY(gpu->table->poll(gpu->port, &busy));
        if (!busy)
            return GC_OK;
    }
}

static gc_status copy(const launch *own, char *to, const char *from, size_t bytes)
{
    return own->gpu->table->copy(own->gpu->port, to, from, bytes);
}

static gc_status allocate_scratch(launch *own, size_t bytes)
{
    return bytes ? own->gpu->table->borrow(own->gpu->port, bytes, (void **)&own->scratch) : GC_OK;
}

static bool is_packed(const gc_call *call, const gc_blocks *blocks)
{
    for (int rank = 0; blocks->counts && rank < call->size; rank++)
        if (blocks->offsets[rank] != rank * blocks->count)
            return false;
    return true;
}

/* Copies the send blocks, one after another, into scratch. */
static gc_status pack(launch *own)
{
    const gc_call *call = own->call;
    size_t total = 0;
    for (int rank = 0; rank < call->size; rank++)
        total += gc_call_block(call, &call->send_blocks, rank).size;
    GC_TRY(allocate_scratch(own, total));
    char *next = own->scratch;
    for (int rank = 0; rank < call->size; rank++) {
        gc_span block = gc_call_block(call, &call->send_blocks, rank);
        GC_TRY(copy(own, next, call->send + block.offset, block.size));
        next += block.size;
    }
    return GC_OK;
}

/* Offsets may differ between ranks, so they must not affect which NCCL function is called. */
static gc_status allgather_equal(launch *own)
{
    const gc_call *call = own->call;
    size_t bytes = gc_call_bytes(call);
    if (!is_packed(call, &call->recv_blocks))
        GC_TRY(allocate_scratch(own, bytes * call->size));
    add(own, GC_ALLGATHER, 0, call->send, own->scratch ? own->scratch : call->recv, bytes);
    GC_TRY(submit(own));
    for (int rank = 0; own->scratch && rank < call->size; rank++)
        GC_TRY(copy(own, call->recv + gc_call_block(call, &call->recv_blocks, rank).offset,
                    own->scratch + rank * bytes, bytes));
    return GC_OK;
}

static gc_status reduce_scatter_equal(launch *own)
{
    const gc_call *call = own->call;
    char *front = own->plan->front;
    size_t bytes = gc_call_bytes(call);
    if (!is_packed(call, &call->send_blocks)) {
        GC_TRY(pack(own));
        add(own, GC_REDUCE_SCATTER, 0, own->scratch, front ? front : call->recv, bytes);
        return submit(own);
    }
    add(own, GC_REDUCE_SCATTER, 0, call->send, call->recv, bytes);
    GC_TRY(submit(own));
    return front ? copy(own, front, call->recv, bytes) : GC_OK;
}

static gc_status reduce_scatter_unequal(launch *own)
{
    const gc_call *call = own->call;
    char *front = own->plan->front;
    size_t bytes = gc_call_block_from(call, call->rank).size;
    /* The block's own place may overlap the front, and CUDA has no memmove(). */
    if (front && front != call->recv)
        GC_TRY(allocate_scratch(own, bytes));
    char *result = own->scratch ? own->scratch : call->recv;
    for (int rank = 0; rank < call->size; rank++) {
        gc_span block = gc_call_block(call, &call->send_blocks, rank);
        add(own, GC_REDUCE, rank, call->send + block.offset, rank == call->rank ? result : NULL,
            block.size);
    }
    GC_TRY(submit(own));
    return own->scratch ? copy(own, front, result, bytes) : GC_OK;
}

static gc_status exchange(launch *own)
{
    const gc_call *call = own->call;
    if (gc_call_swaps_in_place(call))
        GC_TRY(pack(own));
    size_t packed = 0;
    for (int peer = 0; peer < call->size; peer++) {
        gc_span out = gc_call_block_to(call, peer);
        gc_span in = gc_call_block_from(call, peer);
        const char *from = own->scratch ? own->scratch + packed : call->send + out.offset;
        packed += out.size;
        bool sends = gc_call_receives(call, peer);
        bool receives = in.size && gc_call_sends(call, peer);
        if (peer == call->rank) {
            if (sends && receives && !own->scratch)
                GC_TRY(copy(own, call->recv + in.offset, from, out.size));
            continue;
        }
        if (sends)
            add(own, GC_SEND, peer, from, NULL, out.size);
        if (receives)
            add(own, GC_RECEIVE, peer, NULL, call->recv + in.offset, in.size);
    }
    return submit(own);
}

static gc_status direct(launch *own)
{
    const gc_call *call = own->call;
    add(own, call->kind, call->root, gc_call_sends(call, call->rank) ? call->send : call->recv,
        call->recv, gc_call_bytes(call));
    return submit(own);
}

typedef gc_status translate_fn(launch *own);

/* NULL for a kind that has no form in NCCL, and so is staged. */
static translate_fn *translation_of(const gc_plan *plan)
{
    bool equal = !(plan->signature.flags & GC_SIGNATURE_UNEQUAL);
    switch (plan->call.kind) {
    case GC_BROADCAST:
    case GC_REDUCE:
    case GC_ALLREDUCE:
        return direct;
    case GC_REDUCE_SCATTER:
        return equal ? reduce_scatter_equal : reduce_scatter_unequal;
    case GC_ALLGATHER:
        return equal ? allgather_equal : exchange;
    case GC_GATHER:
    case GC_SCATTER:
    case GC_ALLTOALL:
        return exchange;
    default:
        return NULL;
    }
}

static bool can_reduce(const gc_op *op, gc_type type)
{
    bool arithmetic = op == GC_SUM || op == GC_PROD || op == GC_AVG;
    switch (type) {
    case GC_INT8:
    case GC_UINT8:
    case GC_INT32:
    case GC_UINT32:
    case GC_INT64:
    case GC_UINT64:
        return arithmetic || op == GC_MIN || op == GC_MAX;
    case GC_FLOAT16:
    case GC_BFLOAT16:
    case GC_FLOAT32:
    case GC_FLOAT64:
        return arithmetic; /* NCCL's minimum and maximum drop a NaN, which ours promise to keep. */
    default:
        return false;
    }
}

bool gc_nccl_can_run(const gc_plan *plan)
{
    if (!translation_of(plan))
        return false;
    return !gc_kind_reduces(plan->call.kind) ||
           (!(plan->signature.flags & GC_SIGNATURE_CANONICAL) &&
            can_reduce(plan->call.reducer.op, plan->type));
}

gc_status gc_nccl_enqueue(gc_gpu *gpu, const gc_plan *plan)
{
    const gc_call *call = &plan->call;
    if (call->count == 0)
        return GC_OK;
    launch own = {.gpu = gpu, .plan = plan, .call = call};
    own.steps = malloc(2 * gc_call_block_count(call) * sizeof *own.steps);
    if (!own.steps)
        return gc_fail_memory();
    gc_status status = translation_of(plan)(&own);
    free(own.steps);
    gc_status freed = own.scratch ? gpu->table->give_back(gpu->port, own.scratch) : GC_OK;
    return status == GC_OK ? freed : status;
}
