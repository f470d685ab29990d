#include "task/collective/plan.h"

#include "base/error.h"
#include "base/hash.h"
#include "operators/select.h"

#include <stdlib.h>
#include <string.h>

/* Stands in for the NULL buffer of an empty call, so that no algorithm has to mind one. */
static char nothing[1];

/* One of a call's two buffers. */
typedef struct side {
    const char *name;
    gc_shape shape;
    const size_t *counts, *offsets;
    gc_blocks *blocks;
    size_t extent; /* In bytes, to the end of the last block. */
} side;

static gc_status too_large(const gc_call *call)
{
    return gc_fail(GC_ERR_INVALID,
                   "its buffers of %zu-byte elements would exceed the address space",
                   call->element_size);
}

static gc_status measure(const gc_call *call, size_t count, size_t times, size_t *bytes)
{
    if (__builtin_mul_overflow(count, call->element_size, bytes) ||
        __builtin_mul_overflow(*bytes, times, bytes) || *bytes > PTRDIFF_MAX)
        return too_large(call);
    return GC_OK;
}

static gc_status copy_unequal(gc_call *call, side *own, size_t *table)
{
    size_t *counts = table, *offsets = table + call->size, packed = 0, end = 0;
    for (int rank = 0; rank < call->size; rank++) {
        counts[rank] = own->counts[rank];
        offsets[rank] = counts[rank] == 0 ? 0 : own->offsets ? own->offsets[rank] : packed;
        if (__builtin_add_overflow(offsets[rank], counts[rank], &packed))
            return too_large(call);
        end = packed > end ? packed : end;
        packed = end;
        own->blocks->count = counts[rank] > own->blocks->count ? counts[rank] : own->blocks->count;
    }
    own->blocks->counts = counts;
    own->blocks->offsets = offsets;
    return measure(call, end, 1, &own->extent);
}

static gc_status make_tables(gc_plan *plan)
{
    if (!plan->tables)
        plan->tables = malloc(4 * (size_t)plan->call.size * sizeof *plan->tables);
    return plan->tables ? GC_OK : gc_fail_memory();
}

static gc_status read_blocks(gc_plan *plan, side *own, size_t count, bool second)
{
    gc_call *call = &plan->call;
    if (own->shape != GC_BLOCK_PER_RANK)
        return GC_OK;
    if (!own->counts) {
        if (own->offsets)
            return gc_fail(GC_ERR_INVALID, "%s_offsets needs %s_counts", own->name, own->name);
        own->blocks->count = count;
        return measure(call, count, call->size, &own->extent);
    }
    GC_TRY(make_tables(plan));
    return copy_unequal(call, own, plan->tables + (second ? 2 * call->size : 0));
}

static size_t count_at(const gc_blocks *blocks, int rank)
{
    return blocks->counts ? blocks->counts[rank] : blocks->count;
}

static int compare_spans(const void *left, const void *right)
{
    size_t a = ((const gc_span *)left)->offset, b = ((const gc_span *)right)->offset;
    return (a > b) - (a < b);
}

/* The nonempty blocks of a side as addresses. Returns how many there are. */
static int list_spans(const gc_call *call, const side *own, const char *base, gc_span *spans)
{
    int count = 0,
        blocks = own->shape == GC_BLOCK_PER_RANK ? call->size : own->shape == GC_ONE_BLOCK;
    for (int rank = 0; rank < blocks; rank++) {
        spans[count] = gc_call_block(call, own->blocks, rank);
        spans[count].offset += (uintptr_t)base;
        count += spans[count].size > 0;
    }
    qsort(spans, count, sizeof *spans, compare_spans);
    return count;
}

static bool spans_meet(gc_span a, gc_span b)
{
    return a.offset < b.offset + b.size && b.offset < a.offset + a.size;
}

/* With offsets, blocks may lie anywhere. One that is written must overlap no other. */
static gc_status check_scattered(const gc_call *call, const side *send, const side *recv,
                                 bool in_place)
{
    gc_span *out = malloc(2 * (size_t)call->size * sizeof *out), *in = out + call->size;
    if (!out)
        return gc_fail_memory();
    bool written_in_send = in_place && call->kind == GC_REDUCE_SCATTER;
    int out_count = written_in_send ? list_spans(call, send, call->send, out)
                                    : list_spans(call, recv, call->recv, out);
    int in_count = in_place ? 0 : list_spans(call, send, call->send, in);
    const char *fault = NULL;
    for (int i = 0, j = 0; i < out_count && !fault; i++) {
        while (j < in_count && in[j].offset + in[j].size <= out[i].offset)
            j++;
        if (i > 0 && spans_meet(out[i - 1], out[i]))
            fault = "blocks that are written overlap each other";
        else if (j < in_count && spans_meet(in[j], out[i]))
            fault = "send and recv overlap, but not as an in-place call may";
    }
    free(out);
    return fault ? gc_fail(GC_ERR_INVALID, "%s", fault) : GC_OK;
}

/* Points an in-place call's single block at its place among the others. */
static gc_status resolve_in_place(gc_plan *plan, const side *send, const side *recv, bool *in_place)
{
    gc_call *call = &plan->call;
    bool same = call->send == call->recv;
    *in_place = same;
    if (send->shape == GC_ONE_BLOCK && recv->shape == GC_BLOCK_PER_RANK) {
        char *own = call->recv + gc_call_block(call, recv->blocks, call->rank).offset;
        *in_place |= call->send == own;
        if (same)
            call->send = own;
    } else if (send->shape == GC_BLOCK_PER_RANK && recv->shape == GC_ONE_BLOCK) {
        char *own = (char *)call->send + gc_call_block(call, send->blocks, call->rank).offset;
        *in_place |= call->recv == own;
        if (same && call->kind == GC_REDUCE_SCATTER)
            plan->front = call->recv;
        if (same)
            call->recv = own;
    } else if (gc_call_swaps_in_place(call)) {
        for (int rank = 0; rank < call->size; rank++) {
            gc_span out = gc_call_block(call, send->blocks, rank);
            gc_span in = gc_call_block(call, recv->blocks, rank);
            if (out.offset != in.offset || out.size != in.size)
                return gc_fail(GC_ERR_INVALID,
                               "in place, its send and recv blocks must be the same");
        }
    }
    return GC_OK;
}

static gc_status check_buffers(gc_plan *plan, const side *send, const side *recv)
{
    gc_call *call = &plan->call;
    if ((!call->send && send->extent) || (!call->recv && recv->extent))
        return gc_fail(GC_ERR_INVALID, "%s is NULL", call->send || !send->extent ? "recv" : "send");
    if (send->extent == 0)
        call->send = nothing;
    if (recv->extent == 0)
        call->recv = recv->shape == GC_NO_BLOCK ? NULL : nothing;

    bool in_place = false;
    if (send->extent && recv->extent && !(plan->signature.flags & GC_SIGNATURE_LEARNS))
        GC_TRY(resolve_in_place(plan, send, recv, &in_place));
    if ((send->shape == GC_BLOCK_PER_RANK && send->offsets) ||
        (recv->shape == GC_BLOCK_PER_RANK && recv->offsets))
        return check_scattered(call, send, recv, in_place);
    if (!in_place && send->extent && recv->extent &&
        spans_meet((gc_span){(uintptr_t)call->send, send->extent},
                   (gc_span){(uintptr_t)call->recv, recv->extent}))
        return gc_fail(GC_ERR_INVALID, "send and recv overlap, but not as an in-place call may");
    return GC_OK;
}

/* Where counts give this rank's own block, `count` may be left 0. */
static gc_status read_own_count(const gc_call *call, const side *all, size_t *count)
{
    size_t listed = count_at(all->blocks, call->rank);
    if (*count && *count != listed)
        return gc_fail(GC_ERR_INVALID, "count is %zu, but %s_counts[%d] is %zu", *count, all->name,
                       call->rank, listed);
    *count = listed;
    return GC_OK;
}

static gc_status read_buffers(gc_plan *plan, const gc_collective *given)
{
    gc_call *call = &plan->call;
    const gc_kind_info *kind = gc_kind_info_of(call->kind);
    side send = {"send", kind->send, given->send_counts, given->send_offsets, &call->send_blocks,
                 0};
    side recv = {"recv", kind->recv, given->recv_counts, given->recv_offsets, &call->recv_blocks,
                 0};
    if (!gc_call_sends(call, call->rank))
        send.shape = GC_NO_BLOCK;
    if (!gc_call_receives(call, call->rank))
        recv.shape = GC_NO_BLOCK;
    size_t count = given->count;
    if (send.shape == GC_BLOCK_PER_RANK || recv.shape == GC_BLOCK_PER_RANK) {
        GC_TRY(read_blocks(plan, &send, count, false));
        GC_TRY(read_blocks(plan, &recv, count, true));
        if (send.shape != recv.shape)
            GC_TRY(read_own_count(call, send.shape == GC_BLOCK_PER_RANK ? &send : &recv, &count));
        else if (count_at(send.blocks, call->rank) != count_at(recv.blocks, call->rank))
            return gc_fail(GC_ERR_INVALID, "the counts for this rank's own block differ");
    }
    size_t bytes;
    GC_TRY(measure(call, count, 1, &bytes));
    if (send.shape == GC_ONE_BLOCK) {
        send.blocks->count = count;
        send.extent = bytes;
    }
    if (recv.shape == GC_ONE_BLOCK) {
        recv.blocks->count = count;
        recv.extent = bytes;
    }
    call->count = send.blocks->count > recv.blocks->count ? send.blocks->count : recv.blocks->count;
    call->send = given->send || call->kind != GC_BROADCAST ? given->send : given->recv;
    call->recv = given->recv;
    return check_buffers(plan, &send, &recv);
}

/* Until the counts are known, recv is one block as large as its capacity. */
static gc_status read_buffers_to_learn(gc_plan *plan, const gc_collective *given)
{
    gc_call *call = &plan->call;
    if (given->memory != GC_MEMORY_HOST)
        return gc_fail(GC_ERR_UNSUPPORTED, "received_counts needs host memory");
    if (given->recv_counts || given->recv_offsets)
        return gc_fail(GC_ERR_INVALID,
                       "received_counts leaves no use for recv_counts or recv_offsets");
    if (given->send && given->send == given->recv && given->recv_capacity)
        return gc_fail(GC_ERR_INVALID, "with received_counts it cannot be in place");
    side send = {
        "send", GC_BLOCK_PER_RANK, given->send_counts, given->send_offsets, &call->send_blocks, 0};
    side recv = {.name = "recv", .shape = GC_ONE_BLOCK, .blocks = &call->recv_blocks};
    GC_TRY(make_tables(plan));
    GC_TRY(read_blocks(plan, &send, given->count, false));
    for (int rank = 0; !send.counts && rank < call->size; rank++)
        plan->tables[rank] = given->count;
    GC_TRY(measure(call, given->recv_capacity, 1, &recv.extent));
    plan->signature.flags |= GC_SIGNATURE_LEARNS;
    plan->received_counts = given->received_counts;
    plan->recv_capacity = call->recv_blocks.count = given->recv_capacity;
    call->count = call->send_blocks.count;
    call->send = given->send;
    call->recv = given->recv;
    return check_buffers(plan, &send, &recv);
}

static gc_status read_quantised(gc_call *call, const gc_collective *given)
{
    if (given->memory != GC_MEMORY_HOST)
        return gc_fail(GC_ERR_UNSUPPORTED, "it needs host memory");
    if (given->type != GC_FLOAT32)
        return gc_fail(GC_ERR_INVALID, "it takes float32 elements, not %s",
                       gc_type_name(given->type));
    if (given->op != GC_SUM && given->op != GC_AVG)
        return gc_fail(GC_ERR_INVALID, "its operation must be \"sum\" or \"avg\", not \"%s\"",
                       call->reducer.name);
    size_t size = gc_call_bytes(call);
    gc_span residual = {(uintptr_t)given->residual, size};
    if (given->residual && (spans_meet(residual, (gc_span){(uintptr_t)call->send, size}) ||
                            spans_meet(residual, (gc_span){(uintptr_t)call->recv, size})))
        return gc_fail(GC_ERR_INVALID, "residual overlaps send or recv");
    call->residual = (char *)given->residual;
    return GC_OK;
}

void gc_plan_count_exchange(const gc_members *members, const gc_plan *plan, gc_call *exchange)
{
    gc_members_blank_call(members, GC_ALLTOALL, exchange);
    exchange->algorithm = plan->call.algorithm;
    exchange->send = (const char *)plan->tables;
    exchange->recv = (char *)(plan->tables + 2 * exchange->size);
    exchange->element_size = sizeof *plan->tables;
    exchange->count = exchange->send_blocks.count = exchange->recv_blocks.count = 1;
}

gc_status gc_plan_adopt_counts(gc_plan *plan)
{
    gc_call *call = &plan->call;
    size_t *counts = plan->tables + 2 * call->size, *offsets = counts + call->size;
    size_t total = 0, largest = 0;
    for (int rank = 0; rank < call->size; rank++) {
        plan->received_counts[rank] = counts[rank];
        offsets[rank] = total;
        if (__builtin_add_overflow(total, counts[rank], &total))
            total = SIZE_MAX;
        largest = counts[rank] > largest ? counts[rank] : largest;
    }
    if (total > plan->recv_capacity)
        return gc_fail(GC_ERR_INVALID,
                       "alltoall: rank %d is sent %zu elements, but its recv_capacity is %zu",
                       call->rank, total, plan->recv_capacity);
    call->recv_blocks = (gc_blocks){counts, offsets, largest};
    call->count = largest > call->send_blocks.count ? largest : call->send_blocks.count;
    call->streams = gc_streams_select(call);
    return GC_OK;
}

void gc_signature_set_op(gc_signature *signature, const gc_name name, uint64_t name_hash)
{
    signature->op_hash = name_hash;
    memcpy(signature->op_name, name, sizeof signature->op_name);
}

static void sign_type_name(const char *name, gc_signature *signature)
{
    signature->type = gc_hash(name, strlen(name), signature->type);
    signature->flags |= GC_SIGNATURE_NAMED_TYPE;
    size_t used = strnlen(signature->op_name, sizeof signature->op_name) + 1;
    if (used < sizeof signature->op_name)
        strncpy(signature->op_name + used, name, sizeof signature->op_name - used);
}

static void sign_counts(const gc_call *call, gc_signature *signature)
{
    if (gc_kind_has_pairwise_counts(call->kind))
        return;
    signature->count = call->count;
    const size_t *counts =
        (gc_kind_receives_per_rank(call->kind) ? call->recv_blocks : call->send_blocks).counts;
    for (int rank = 0; counts && rank < call->size; rank++) {
        if (counts[rank] != call->count) {
            signature->count = gc_hash(counts, call->size * sizeof *counts, 0);
            signature->flags |= GC_SIGNATURE_UNEQUAL;
            return;
        }
    }
}

static gc_status read_data(const gc_members *members, const gc_collective *given, gc_plan *plan)
{
    gc_call *call = &plan->call;
    if ((unsigned)given->memory > GC_MEMORY_CUDA)
        return gc_fail(GC_ERR_INVALID, "%d is no kind of memory", given->memory);
    if (gc_kind_has_root(call->kind)) {
        if (given->root < 0 || given->root >= call->size)
            return gc_fail(GC_ERR_INVALID, "root %d is not one of the %d ranks", given->root,
                           call->size);
        call->root = given->root;
    }
    if (gc_kind_reduces(call->kind)) {
        GC_TRY(gc_reducer_init(&call->reducer, given->op, given->type));
        gc_signature_set_op(&plan->signature, call->reducer.name, call->reducer.name_hash);
        call->element_size = call->reducer.element_size;
        if (!call->reducer.commutative) {
            call->layout = &members->adjacent_layout;
            plan->signature.flags |= GC_SIGNATURE_NONCOMMUTATIVE;
        }
    } else if ((call->element_size = gc_type_size(given->type)) == 0) {
        return gc_fail(GC_ERR_INVALID, "%llu is not a type", (unsigned long long)given->type);
    }
    bool learns = call->kind == GC_ALLTOALL && given->received_counts;
    GC_TRY(learns ? read_buffers_to_learn(plan, given) : read_buffers(plan, given));
    if (gc_kind_info_of(call->kind)->quantises)
        GC_TRY(read_quantised(call, given));
    plan->type = plan->signature.type = given->type;
    if (given->type_name)
        sign_type_name(given->type_name, &plan->signature);
    plan->signature.root = call->root;
    sign_counts(call, &plan->signature);
    return GC_OK;
}

gc_status gc_plan_make(const gc_members *members, gc_algorithm forced, const gc_collective *given,
                       gc_plan *plan)
{
    if (!gc_kind_is_collective(given->kind))
        return gc_fail(GC_ERR_INVALID, "%d is no kind of collective", given->kind);
    gc_members_blank_call(members, given->kind, &plan->call);
    plan->signature = (gc_signature){.kind = given->kind};
    plan->timeout = given->timeout;
    plan->tables = NULL;
    plan->front = NULL;
    gc_status status = GC_OK;
    if (!(given->timeout >= 0))
        status = gc_fail(GC_ERR_INVALID, "the timeout is not a number of seconds");
    else if (gc_kind_has_data(given->kind))
        status = read_data(members, given, plan);
    if (status != GC_OK) {
        free(plan->tables);
        return gc_fail(status, "%s: %s", gc_kind_name(given->kind), gc_last_error());
    }
    plan->call.algorithm =
        gc_algorithm_select(&plan->call, gc_members_share(members, &plan->call), forced);
    plan->call.streams = gc_streams_select(&plan->call);
    plan->signature.algorithm = plan->call.algorithm;
    return GC_OK;
}
