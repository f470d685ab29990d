#include "transport/wait.h"

#include "base/log.h"

#include <sched.h>

#define SPIN_TIME (5 * GC_MICROSECOND)
#define YIELD_TIME GC_MILLISECOND
/* A yield uses up a quota as a spin does. This is about what it costs to sleep and be woken. */
#define RATIONED_YIELD_TIME (50 * GC_MICROSECOND)
#define FIRST_REPORT (350 * GC_MILLISECOND)
#define LONGEST_SLEEP (40 * GC_MILLISECOND)
/* A yield that lasts this long went to a busy program, not to a rank that soon waits in turn. */
#define SLOW_YIELD (2 * GC_MILLISECOND)
/* Yields then stop for this many times as long, which bounds the share of time that they lose. */
#define BACKOFF_FACTOR 20
#define LONGEST_BACKOFF (2 * GC_SECOND)
#define BACKOFF_SPIN_TIME (50 * GC_MICROSECOND)

static atomic_bool rationed;

void gc_wait_ration(bool is_short)
{
    if (!atomic_exchange(&rationed, is_short) && is_short)
        gc_log(GC_LOG_INFO, "the CPU quota is less than a CPU for each task, so waits sleep early");
}

bool gc_wait_actively(gc_time now, gc_time waited, bool crowded, gc_time *yield_after)
{
    bool may_yield = now >= *yield_after;
    if (waited < (may_yield ? SPIN_TIME : BACKOFF_SPIN_TIME) && !crowded)
        return true;
    if (waited >= (rationed ? RATIONED_YIELD_TIME : YIELD_TIME) || !may_yield)
        return false;
    sched_yield();
    gc_time lost = gc_now() - now, backoff = BACKOFF_FACTOR * lost;
    if (lost > SLOW_YIELD)
        *yield_after = now + lost + (backoff < LONGEST_BACKOFF ? backoff : LONGEST_BACKOFF);
    return true;
}

gc_status gc_wait_pause(gc_wait_state *wait, gc_wait_policy *policy, int peer, gc_time *sleep)
{
    *sleep = 0;
    gc_status revoked = atomic_load(policy->revoked);
    if (revoked != GC_OK)
        return revoked;
    gc_time now = gc_now();
    if (wait->since == 0)
        *wait = (gc_wait_state){now, now + FIRST_REPORT, FIRST_REPORT};
    gc_time waited = now - wait->since;

    if (gc_wait_actively(now, waited, policy->crowded, &policy->yield_after))
        return GC_OK;
    if (waited >= policy->timeout) {
        policy->report(policy->context, peer, true);
        return atomic_load(policy->revoked);
    }
    if (now >= wait->next_report) {
        policy->report(policy->context, peer, false);
        wait->next_report = now + wait->report_gap;
        wait->report_gap = 2 * wait->report_gap < policy->report_period ? 2 * wait->report_gap
                                                                        : policy->report_period;
    }
    /* Sleeps stay short beside the wait so far: a fabric needs polling to connect, and a rank that
     * waits on two transports can sleep on only one. */
    *sleep = waited / 8;
    *sleep = *sleep < GC_MILLISECOND  ? GC_MILLISECOND
             : *sleep > LONGEST_SLEEP ? LONGEST_SLEEP
                                      : *sleep;
    return GC_OK;
}
