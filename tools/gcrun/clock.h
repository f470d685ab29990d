/* Deadlines, in seconds of gc_running_time(). INFINITY is no deadline. */
#ifndef GCRUN_CLOCK_H
#define GCRUN_CLOCK_H

#include <gc/clock.h>

#include <math.h>

/* The timeout for poll(). A distant deadline takes several waits. */
static inline int clock_timeout(double deadline)
{
    double left = fmax(deadline - gc_running_time(), 0);
    return isinf(deadline) ? -1 : (int)ceil(1000 * fmin(left, GC_RUNNING_TIME_TICK));
}

#endif
