/* How far this member has got in an epoch. Collectives use it without a lock. */
#ifndef GC_TASK_EPOCH_STATE_H
#define GC_TASK_EPOCH_STATE_H

#include "control/protocol.h"

#include <stdatomic.h>
#include <string.h>

enum {
    GC_SIGNATURE_WORDS = sizeof(gc_signature) / sizeof(uint64_t)
};

typedef struct gc_epoch_state {
    /* The state machine writes these. */
    atomic_int revoked;     /* A status. */
    bool updating;          /* From asking for the next epoch until adopting it. */
    _Atomic uint64_t limit; /* How many of the epoch's calls can complete. */

    /* The thread that runs collectives writes these. */
    _Atomic uint64_t started, completed;
    _Atomic uint64_t history[GC_HISTORY][GC_SIGNATURE_WORDS];
} gc_epoch_state;

static inline bool gc_epoch_is_usable(const gc_epoch_state *state)
{
    return !atomic_load_explicit(&state->revoked, memory_order_relaxed) && !state->updating;
}

/* Numbers a call and records its signature. Returns whether it is below the limit. */
static inline bool gc_epoch_start_call(gc_epoch_state *state, gc_signature *signature)
{
    uint64_t place = atomic_load_explicit(&state->started, memory_order_relaxed);
    signature->sequence = place;
    for (int word = 0; word < GC_SIGNATURE_WORDS; word++) {
        uint64_t value;
        memcpy(&value, (const char *)signature + word * sizeof value, sizeof value);
        atomic_store_explicit(&state->history[place % GC_HISTORY][word], value,
                              memory_order_release);
    }
    atomic_store_explicit(&state->started, place + 1, memory_order_release);
    return place < atomic_load_explicit(&state->limit, memory_order_relaxed);
}

static inline void gc_epoch_complete_call(gc_epoch_state *state)
{
    atomic_store_explicit(&state->completed,
                          atomic_load_explicit(&state->started, memory_order_relaxed),
                          memory_order_release);
}

#endif
