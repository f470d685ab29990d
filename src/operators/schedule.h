/*
 * One rank's steps for one part of a collective. They run in order, except that a send only
 * starts, and every receive is posted before the first step; so each receive needs memory that no
 * earlier step uses, unless its data cannot arrive before that use is over.
 * A schedule remembers running out of memory, so that its builder need not check.
 */
#ifndef GC_OPERATORS_SCHEDULE_H
#define GC_OPERATORS_SCHEDULE_H

#include "base/array.h"
#include "operators/kind.h"
#include "transport/transport.h"

typedef enum gc_step_kind {
    GC_STEP_TRANSFER,
    GC_STEP_FENCE,
    GC_STEP_COPY,
    GC_STEP_WIDEN,
    GC_STEP_COMBINE,
    GC_STEP_FINISH,
    GC_STEP_FOLD,
    GC_STEP_COMPUTE,
    GC_STEP_EXPECT
} gc_step_kind;

typedef void gc_compute_fn(const void *context);

typedef struct gc_step {
    gc_step_kind kind;
    union {
        gc_transfer transfer;
        struct {
            const void *left, *right;
            void *out;
            size_t count;
            int peer;
        };
        struct {
            gc_compute_fn *compute;
            const void *context;
        };
    };
} gc_step;

typedef struct gc_schedule {
    const gc_call *call;
    gc_span part; /* Of the buffer, or of each block. */
    GC_ARRAY(gc_step) steps;
    GC_ARRAY(char *) spare; /* Scratch that did not fit the arena. */
    char *arena;
    size_t arena_size, scratch_used;
    bool out_of_memory;
} gc_schedule;

/* Empties it for another part, and keeps its memory. */
void gc_schedule_reset(gc_schedule *schedule, const gc_call *call, gc_span part);
void gc_schedule_release(gc_schedule *schedule);

/* Cache-aligned memory that lasts until the reset; NULL only if there is none. */
void *gc_schedule_scratch(gc_schedule *schedule, size_t size);

/* Both ends give the same `label` and size, a pair that is unique between them in this part. */
void gc_schedule_send(gc_schedule *schedule, int peer, uint64_t label, const void *bytes,
                      size_t size);
void gc_schedule_recv(gc_schedule *schedule, int peer, uint64_t label, void *bytes, size_t size);

/* Once in a part for each pair: a message whose receiver knows only that it fits `room`. */
void gc_schedule_send_unsized(gc_schedule *schedule, int peer, const void *bytes, size_t size);
void gc_schedule_recv_unsized(gc_schedule *schedule, int peer, void *bytes, size_t room);

/* Waits for the sends so far. */
void gc_schedule_fence(gc_schedule *schedule);
void gc_schedule_copy(gc_schedule *schedule, const void *from, void *to, size_t size);

/* The reducer's steps, with counts in elements. Widening is a copy if nothing is to convert. */
void gc_schedule_widen(gc_schedule *schedule, const void *elements, void *partial, size_t count);
void gc_schedule_combine(gc_schedule *schedule, const void *left, const void *right, void *out,
                         size_t count);
/* Writes the finished result. If `partial` was just combined, it may go straight there instead. */
void gc_schedule_finish(gc_schedule *schedule, const void *partial, void *out, size_t count);
/* `inputs` has every rank's elements. */
void gc_schedule_fold(gc_schedule *schedule, const void *const *inputs, void *out, size_t count);

/* An algorithm's own arithmetic. It runs in the standard floating-point mode. */
void gc_schedule_compute(gc_schedule *schedule, gc_compute_fn *compute, const void *context);

/* Fails the call unless `size` then holds that of the block which this rank expects from `peer`. */
void gc_schedule_expect(gc_schedule *schedule, int peer, const uint64_t *size);

#endif
