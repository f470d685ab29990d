/* A word in shared memory that its owner sleeps on, and that peers ring. */
#ifndef GC_TRANSPORT_SHM_DOORBELL_H
#define GC_TRANSPORT_SHM_DOORBELL_H

#include "base/clock.h"
#include "transport/shm/memory.h"

#include <stdatomic.h>

typedef struct gc_doorbell {
    _Alignas(GC_CACHE_LINE) atomic_int armed; /* 0, or what the owner gave gc_doorbell_arm(). */
} gc_doorbell;

/* Returns whether it was armed already. If not, the owner must look once more before it sleeps. */
static inline bool gc_doorbell_arm(gc_doorbell *doorbell, int reason)
{
    return atomic_exchange(&doorbell->armed, reason) == reason;
}

static inline void gc_doorbell_disarm(gc_doorbell *doorbell)
{
    atomic_store_explicit(&doorbell->armed, 0, memory_order_relaxed);
}

void gc_doorbell_sleep(gc_doorbell *doorbell, int reason, gc_time longest);

/* It makes a system call only if the doorbell is armed. */
void gc_doorbell_ring(gc_doorbell *doorbell);

#endif
