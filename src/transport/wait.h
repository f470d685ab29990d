/* How a rank waits: it spins, yields, then sleeps, and never without a limit. */
#ifndef GC_TRANSPORT_WAIT_H
#define GC_TRANSPORT_WAIT_H

#include "base/clock.h"

#include <gc/status.h>
#include <stdatomic.h>

/* What all the waits of one group have in common. */
typedef struct gc_wait_policy {
    const atomic_int *revoked; /* A status, which ends every wait. */
    gc_time timeout;
    gc_time report_period; /* The longest time between reports of one stall. */
    bool crowded;          /* Tasks outnumber cores, so spinning only delays the awaited. */
    gc_time yield_after;   /* Until then, another program is taking whatever is yielded. */
    gc_time *waits;        /* By rank, while the profiler records; otherwise NULL. */
    /* Reports a stall. If `timed_out`, it returns only with the group revoked. */
    void (*report)(void *context, int peer, bool timed_out);
    void *context;
} gc_wait_policy;

/* One wait. A zeroed one is ready to begin. */
typedef struct gc_wait_state {
    gc_time since;
    gc_time next_report, report_gap;
} gc_wait_state;

/* Says whether the process is short of CPU quota, which its waits would then take from work. */
void gc_wait_ration(bool is_short);

/* Spins or yields once, or returns false if the wait is so long that it should sleep instead. */
bool gc_wait_actively(gc_time now, gc_time waited, bool crowded, gc_time *yield_after);

/*
 * Passes a moment of a wait for `peer`. `sleep` gets how long the caller should now sleep, or 0.
 * A failure is the group's revocation, and sets no error text.
 */
gc_status gc_wait_pause(gc_wait_state *wait, gc_wait_policy *policy, int peer, gc_time *sleep);

/* Follows progress, or the wait's failure. The wait is then ready again. */
static inline void gc_wait_end(gc_wait_state *wait, gc_wait_policy *policy, int peer)
{
    if (wait->since && policy->waits && peer >= 0)
        policy->waits[peer] += gc_now() - wait->since;
    wait->since = 0;
}

static inline void gc_cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

#endif
