#include "base/clock.h"

#include <stdatomic.h>

/* Readings are noted in slots of 34 ms, so that the clock's whole state fits one atomic word. */
#define SLOT_BITS 25
#define TICK_SLOTS ((int32_t)(GC_CLOCK_TICK >> SLOT_BITS) + 1)

/* Two of the kernel's longest ticks. */
#define COARSE_LAG (20 * GC_MILLISECOND)

/* The slot of the last reading in the low half, and in the high half the slots left out so far. */
static _Atomic uint64_t readings;

gc_time gc_now(void)
{
    uint64_t last = atomic_load_explicit(&readings, memory_order_acquire);
    for (;;) {
        gc_time now = gc_monotonic();
        uint32_t slot = (uint32_t)(now >> SLOT_BITS), stopped = last >> 32;
        int32_t gap = last ? (int32_t)(slot - (uint32_t)last) : 1;
        if (gap > 2 * TICK_SLOTS)
            stopped += gap - TICK_SLOTS;
        if (gap <= 0 ||
            atomic_compare_exchange_weak(&readings, &last, (uint64_t)stopped << 32 | slot))
            return now - ((gc_time)stopped << SLOT_BITS);
    }
}

gc_time gc_now_rounded_up(void)
{
    /* In this order, so that a stop between the two shows as a gap. */
    uint64_t last = atomic_load_explicit(&readings, memory_order_acquire);
    struct timespec coarse;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &coarse);
    gc_time now = coarse.tv_sec * GC_SECOND + coarse.tv_nsec;
    if ((int32_t)((uint32_t)(now >> SLOT_BITS) - (uint32_t)last) > TICK_SLOTS)
        return gc_now();
    return now + COARSE_LAG - ((gc_time)(last >> 32) << SLOT_BITS);
}

double gc_running_time(void)
{
    return gc_seconds(gc_now());
}
