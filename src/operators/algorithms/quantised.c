/*
 * Each host sums in fp32 at its leader. Block b belongs to leader b mod n, which is sent the
 * others' quantised blocks, adds them to its own, and sends all of them the quantised sum. So a
 * leader quantises each block once, and what that leaves out is its next residual.
 *
 * The residual must not change until the call has succeeded, and a copy would be as large as the
 * call. So a block's result and remainder are *parked* in its place in recv, which they do not
 * fill, and both are expanded at the end.
 */
#include "operators/algorithms/algorithms.h"
#include "operators/algorithms/hierarchy.h"
#include "operators/host/steps.h"
#include "reduce/float_mode.h"
#include "reduce/quantise.h"

enum {
    BLOCK_SIZE = GC_QUANTISED_BLOCK * sizeof(float)
};

typedef struct parked {
    gc_quantised result;
    gc_remainder remainder;
} parked;

_Static_assert(sizeof(parked) <= BLOCK_SIZE, "a parked block must fit its place");

/* What lasts from part to part. */
typedef struct progress {
    parked tail; /* A last block that is short has no room in recv. */
    bool all_finite;
} progress;

typedef struct whole_call {
    gc_call call; /* First, so that a schedule finds the rest. */
    progress *progress;
} whole_call;

/* One part, which starts with a block of leader 0's. */
typedef struct exchange {
    const whole_call *whole;
    gc_part part;
    size_t blocks, leaders, own;
    const char *sums;     /* This host's. */
    const char *residual; /* NULL unless it is still to be added to them. */
    /* Each leader's blocks lie together in the first two. The third has the own ones, by sender. */
    gc_quantised *outgoing, *results, *incoming;
} exchange;

static size_t blocks_in(size_t size)
{
    return (size + BLOCK_SIZE - 1) / BLOCK_SIZE;
}

/* Of a buffer of `size` bytes. */
static gc_span span_of(size_t size, size_t block)
{
    return gc_span_part((gc_span){0, size}, (gc_span){block * BLOCK_SIZE, BLOCK_SIZE});
}

static size_t count_of(const exchange *self, size_t leader)
{
    return self->blocks / self->leaders + (leader < self->blocks % self->leaders);
}

static size_t start_of(const exchange *self, size_t leader)
{
    return leader * (self->blocks / self->leaders) + gc_least(leader, self->blocks % self->leaders);
}

static size_t place_of(const exchange *self, size_t block)
{
    return start_of(self, block % self->leaders) + block / self->leaders;
}

static bool parks(const gc_call *call)
{
    return call->residual && gc_level_of_host(call).index == 0;
}

static char *parking_place(const whole_call *whole, char *recv, gc_span span)
{
    return span.size == BLOCK_SIZE ? recv + span.offset : (char *)&whole->progress->tail;
}

static void load(const char *buffer, gc_span span, float *values)
{
    memcpy(values, buffer + span.offset, span.size);
    memset((char *)values + span.size, 0, BLOCK_SIZE - span.size);
}

static void add(const float *restrict terms, float *restrict sums)
{
    for (int i = 0; i < GC_QUANTISED_BLOCK; i++)
        sums[i] += terms[i];
}

static void read_block(const exchange *self, size_t block, float *values)
{
    gc_span span = span_of(self->part.size, block);
    load(self->sums, span, values);
    if (self->residual) {
        float residual[GC_QUANTISED_BLOCK];
        load(self->residual, span, residual);
        add(residual, values);
    }
}

static void write_result(const gc_call *call, const gc_quantised *result, char *recv, gc_span span)
{
    float values[GC_QUANTISED_BLOCK];
    gc_dequantise(result, call->reducer.op == GC_AVG ? call->size : 1, values);
    memcpy(recv + span.offset, values, span.size);
}

static void quantise_block(const exchange *self, size_t block, const float *values,
                           gc_quantised *blocks)
{
    gc_remainder remainder;
    gc_quantise(values, &blocks[place_of(self, block)], &remainder);
    if (!self->whole->call.residual)
        return;
    char *place = parking_place(self->whole, self->part.recv, span_of(self->part.size, block));
    memcpy(place + offsetof(parked, remainder), &remainder, sizeof remainder);
}

static void quantise_for_others(const void *context)
{
    const exchange *self = context;
    for (size_t block = 0; block < self->blocks; block++) {
        if (block % self->leaders == self->own)
            continue;
        float values[GC_QUANTISED_BLOCK];
        read_block(self, block, values);
        quantise_block(self, block, values, self->outgoing);
    }
}

static void sum_own_blocks(const void *context)
{
    const exchange *self = context;
    size_t count = count_of(self, self->own);
    for (size_t i = 0; i < count; i++) {
        size_t block = i * self->leaders + self->own;
        float sums[GC_QUANTISED_BLOCK], terms[GC_QUANTISED_BLOCK];
        read_block(self, block, sums);
        for (size_t sender = 0; sender < self->leaders; sender++) {
            if (sender == self->own)
                continue;
            gc_dequantise(&self->incoming[sender * count + i], 1, terms);
            add(terms, sums);
        }
        quantise_block(self, block, sums, self->results);
    }
}

static void deliver(const void *context)
{
    const exchange *self = context;
    const gc_call *call = &self->whole->call;
    bool parking = parks(call);
    for (size_t block = 0; block < self->blocks; block++) {
        const gc_quantised *result = &self->results[place_of(self, block)];
        gc_span span = span_of(self->part.size, block);
        self->whole->progress->all_finite &= gc_quantised_is_finite(result);
        if (parking)
            memcpy(parking_place(self->whole, self->part.recv, span), result, sizeof *result);
        else
            write_result(call, result, self->part.recv, span);
    }
}

/* Leader 0 is heard from even in an empty call, so that no rank ends before all have begun. */
static bool takes_part(const exchange *self, size_t leader)
{
    return leader == 0 || leader < self->blocks;
}

static void swap_among_leaders(gc_schedule *schedule, const gc_level *leaders, exchange *self)
{
    size_t own_count = count_of(self, self->own), own_size = own_count * sizeof(gc_quantised);
    self->outgoing = gc_schedule_scratch(schedule, self->blocks * sizeof(gc_quantised));
    self->incoming = gc_schedule_scratch(schedule, self->leaders * own_size);
    if (!self->outgoing || !self->incoming)
        return;
    int size = leaders->size, own = leaders->index;

    gc_schedule_compute(schedule, quantise_for_others, self);
    for (int other = (own + 1) % size; other != own; other = (other + 1) % size)
        if (takes_part(self, other))
            gc_schedule_send(schedule, gc_level_rank(leaders, other), GC_PHASE_REDUCE,
                             self->outgoing + start_of(self, other),
                             count_of(self, other) * sizeof(gc_quantised));
    if (takes_part(self, own)) {
        for (int other = (own + 1) % size; other != own; other = (other + 1) % size)
            gc_schedule_recv(schedule, gc_level_rank(leaders, other), GC_PHASE_REDUCE,
                             self->incoming + other * own_count, own_size);
        gc_schedule_compute(schedule, sum_own_blocks, self);
        for (int other = (own + 1) % size; other != own; other = (other + 1) % size)
            gc_schedule_send(schedule, gc_level_rank(leaders, other), GC_PHASE_DISTRIBUTE,
                             self->results + start_of(self, own), own_size);
    }
    for (int other = (own + 1) % size; other != own; other = (other + 1) % size)
        if (takes_part(self, other))
            gc_schedule_recv(schedule, gc_level_rank(leaders, other), GC_PHASE_DISTRIBUTE,
                             self->results + start_of(self, other),
                             count_of(self, other) * sizeof(gc_quantised));
}

void gc_quantised_build(gc_schedule *schedule)
{
    const gc_call *call = schedule->call;
    gc_level host = gc_level_of_host(call), leaders = gc_level_of_leaders(call);
    gc_part part = gc_part_of(schedule);
    size_t blocks = blocks_in(part.size), results_size = blocks * sizeof(gc_quantised);
    exchange *self = gc_schedule_scratch(schedule, sizeof *self);
    if (!self)
        return;
    *self = (exchange){.whole = (const whole_call *)call,
                       .part = part,
                       .blocks = blocks,
                       .leaders = leaders.size,
                       .own = leaders.index,
                       .sums = part.send,
                       .residual = call->residual ? call->residual + schedule->part.offset : NULL,
                       .results = gc_schedule_scratch(schedule, results_size)};
    if (!self->results)
        return;
    if (self->residual && host.size > 1) {
        char *corrected = gc_schedule_scratch(schedule, part.size);
        gc_schedule_combine(schedule, part.send, self->residual, corrected, part.count);
        self->sums = corrected;
        self->residual = NULL;
    }
    if (gc_steps_reduce(schedule, &host, GC_PHASE_TO_LEADER, &self->sums, part.count))
        swap_among_leaders(schedule, &leaders, self);
    else /* In place, a send may still be using the input. */
        gc_schedule_fence(schedule);
    gc_steps_broadcast(schedule, &host, 0, GC_PHASE_FROM_LEADER, (const char *)self->results,
                       (char *)self->results, results_size);
    gc_schedule_compute(schedule, deliver, self);
}

static void expand_parked(const whole_call *whole)
{
    const gc_call *call = &whole->call;
    size_t size = gc_call_bytes(call);
    gc_float_mode mode = gc_float_mode_enter();
    for (size_t block = 0; block < blocks_in(size); block++) {
        gc_span span = span_of(size, block);
        parked both;
        float residual[GC_QUANTISED_BLOCK];
        memcpy(&both, parking_place(whole, call->recv, span), sizeof both);
        write_result(call, &both.result, call->recv, span);
        gc_remainder_expand(&both.remainder, residual);
        memcpy(call->residual + span.offset, residual, span.size);
    }
    gc_float_mode_leave(mode);
}

gc_status gc_quantised_run(gc_host *host, const gc_call *call)
{
    whole_call whole = {*call, &(progress){.all_finite = true}};
    GC_TRY(host->ops->start(host->context, &whole.call, NULL));
    GC_TRY(host->ops->finish(host->context));
    if (parks(call))
        expand_parked(&whole);
    /*
     * Other ranks have handed their residuals to their leader. And a step that overflowed is thrown
     * away, so its errors, which may be huge, must not reach the next.
     */
    if (call->residual && !(parks(call) && whole.progress->all_finite))
        memset(call->residual, 0, gc_call_bytes(call));
    return GC_OK;
}
