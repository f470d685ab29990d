#include "operators/schedule.h"

#include "base/hash.h"
#include "transport/shm/memory.h"

static void free_spare(gc_schedule *schedule)
{
    while (schedule->spare.count)
        free(schedule->spare.items[--schedule->spare.count]);
}

void gc_schedule_reset(gc_schedule *schedule, const gc_call *call, gc_span part)
{
    free_spare(schedule);
    if (schedule->scratch_used > schedule->arena_size) {
        free(schedule->arena);
        schedule->arena = aligned_alloc(GC_CACHE_LINE, schedule->scratch_used);
        schedule->arena_size = schedule->arena ? schedule->scratch_used : 0;
    }
    schedule->call = call;
    schedule->part = part;
    schedule->steps.count = 0;
    schedule->scratch_used = 0;
    schedule->out_of_memory = false;
}

void gc_schedule_release(gc_schedule *schedule)
{
    free_spare(schedule);
    free(schedule->spare.items);
    free(schedule->steps.items);
    free(schedule->arena);
    *schedule = (gc_schedule){0};
}

void *gc_schedule_scratch(gc_schedule *schedule, size_t size)
{
    size = size ? (size + GC_CACHE_LINE - 1) / GC_CACHE_LINE * GC_CACHE_LINE : GC_CACHE_LINE;
    schedule->scratch_used += size;
    if (schedule->scratch_used <= schedule->arena_size)
        return schedule->arena + (schedule->scratch_used - size);
    char *memory = aligned_alloc(GC_CACHE_LINE, size);
    if (memory && gc_array_push(&schedule->spare, memory))
        return memory;
    free(memory);
    schedule->out_of_memory = true;
    return NULL;
}

static void add(gc_schedule *schedule, const gc_step *step)
{
    if (!gc_array_push(&schedule->steps, *step))
        schedule->out_of_memory = true;
}

/* The tag covers `known_size`, so that ends which disagree on it exchange nothing. */
static void add_transfer(gc_schedule *schedule, bool sending, int peer, uint64_t label,
                         size_t known_size, const void *bytes, size_t size)
{
    const gc_call *call = schedule->call;
    uint64_t identity[] = {schedule->part.offset, sending ? call->rank : peer, label, known_size};
    add(schedule, &(gc_step){.kind = GC_STEP_TRANSFER,
                             .transfer = {.sending = sending,
                                          .peer = gc_call_group_rank(call, peer),
                                          .tag = gc_hash(identity, sizeof identity, call->digest),
                                          .buffer = (void *)bytes,
                                          .size = size}});
}

void gc_schedule_send(gc_schedule *schedule, int peer, uint64_t label, const void *bytes,
                      size_t size)
{
    add_transfer(schedule, true, peer, label, size, bytes, size);
}

void gc_schedule_recv(gc_schedule *schedule, int peer, uint64_t label, void *bytes, size_t size)
{
    add_transfer(schedule, false, peer, label, size, bytes, size);
}

void gc_schedule_send_unsized(gc_schedule *schedule, int peer, const void *bytes, size_t size)
{
    add_transfer(schedule, true, peer, 0, SIZE_MAX, bytes, size);
}

void gc_schedule_recv_unsized(gc_schedule *schedule, int peer, void *bytes, size_t room)
{
    add_transfer(schedule, false, peer, 0, SIZE_MAX, bytes, room);
}

void gc_schedule_expect(gc_schedule *schedule, int peer, const uint64_t *size)
{
    add(schedule, &(gc_step){.kind = GC_STEP_EXPECT, .left = size, .peer = peer});
}

void gc_schedule_compute(gc_schedule *schedule, gc_compute_fn *compute, const void *context)
{
    add(schedule, &(gc_step){.kind = GC_STEP_COMPUTE, .compute = compute, .context = context});
}

void gc_schedule_fence(gc_schedule *schedule)
{
    add(schedule, &(gc_step){.kind = GC_STEP_FENCE});
}

static void add_work(gc_schedule *schedule, gc_step_kind kind, const void *left, const void *right,
                     void *out, size_t count)
{
    if (count)
        add(schedule,
            &(gc_step){.kind = kind, .left = left, .right = right, .out = out, .count = count});
}

void gc_schedule_copy(gc_schedule *schedule, const void *from, void *to, size_t size)
{
    if (from != to)
        add_work(schedule, GC_STEP_COPY, from, NULL, to, size);
}

void gc_schedule_widen(gc_schedule *schedule, const void *elements, void *partial, size_t count)
{
    const gc_reducer *reducer = &schedule->call->reducer;
    if (reducer->partial_size == reducer->element_size || schedule->call->outer)
        gc_schedule_copy(schedule, elements, partial, count * reducer->partial_size);
    else
        add_work(schedule, GC_STEP_WIDEN, elements, NULL, partial, count);
}

void gc_schedule_combine(gc_schedule *schedule, const void *left, const void *right, void *out,
                         size_t count)
{
    add_work(schedule, GC_STEP_COMBINE, left, right, out, count);
}

void gc_schedule_finish(gc_schedule *schedule, const void *partial, void *out, size_t count)
{
    const gc_call *call = schedule->call;
    int step_count = schedule->steps.count;
    gc_step last = step_count ? schedule->steps.items[step_count - 1] : (gc_step){0};
    bool redirect = !call->reducer.finishes && last.kind == GC_STEP_COMBINE &&
                    last.out == partial && last.count == count;
    if (redirect)
        schedule->steps.count--;
    /* In place, the input that is about to be overwritten may still be in use by a send. */
    if (call->send == call->recv)
        gc_schedule_fence(schedule);

    if (redirect)
        gc_schedule_combine(schedule, last.left, last.right, out, count);
    else if (call->reducer.finishes)
        add_work(schedule, GC_STEP_FINISH, partial, NULL, out, count);
    else
        gc_schedule_copy(schedule, partial, out, count * call->element_size);
}

void gc_schedule_fold(gc_schedule *schedule, const void *const *inputs, void *out, size_t count)
{
    const gc_call *call = schedule->call;
    void *scratch =
        gc_schedule_scratch(schedule, gc_reducer_fold_scratch(&call->reducer, call->size));
    add_work(schedule, GC_STEP_FOLD, inputs, scratch, out, count);
}
