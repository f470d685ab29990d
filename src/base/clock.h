/* Time in nanoseconds: running time for deadlines, and the system's for measurements. */
#ifndef GC_BASE_CLOCK_H
#define GC_BASE_CLOCK_H

#include <gc/clock.h>
#include <stdint.h>
#include <time.h>

typedef int64_t gc_time;

#define GC_MICROSECOND ((gc_time)1000)
#define GC_MILLISECOND ((gc_time)1000000)
#define GC_SECOND ((gc_time)1000000000)
/* Seventy years: no limit, yet safe to add to the clock. */
#define GC_FOREVER (INT64_MAX / 4)

/* A thread with a deadline sleeps no longer than this, or gc_now() would take it for stopped. */
#define GC_CLOCK_TICK ((gc_time)(GC_RUNNING_TIME_TICK * 1e9))

/*
 * Running time, which leaves out the time for which the process was stopped. Nothing tells a
 * process of a stop, so one is inferred: if no thread has read this clock for two ticks, the gap
 * counts as one. A process that is starved of CPU time therefore times out late, but it does.
 */
gc_time gc_now(void);

/* Far cheaper, for a deadline that may be some milliseconds late. */
gc_time gc_now_rounded_up(void);

/* CLOCK_MONOTONIC, which includes stops. The system's absolute timeouts need it. */
static inline gc_time gc_monotonic(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * GC_SECOND + now.tv_nsec;
}

static inline gc_time gc_earlier(gc_time a, gc_time b)
{
    return a < b ? a : b;
}

static inline gc_time gc_duration(double seconds)
{
    if (!(seconds > 0))
        return 0;
    return seconds < 2e9 ? (gc_time)(seconds * 1e9) : GC_FOREVER;
}

static inline double gc_seconds(gc_time duration)
{
    return (double)duration / 1e9;
}

static inline struct timespec gc_timespec(gc_time time)
{
    return (struct timespec){.tv_sec = time / GC_SECOND, .tv_nsec = time % GC_SECOND};
}

/* For poll(): rounded up, and at most a tick. */
static inline int gc_milliseconds(gc_time duration)
{
    if (duration <= 0)
        return 0;
    return (int)(((duration < GC_CLOCK_TICK ? duration : GC_CLOCK_TICK) - 1) / GC_MILLISECOND + 1);
}

#endif
