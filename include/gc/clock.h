/* The clock by which the library's timeouts run. */
#ifndef GROUPCOMM_CLOCK_H
#define GROUPCOMM_CLOCK_H

#include <gc/export.h>

GC_BEGIN_DECLS

/** Seconds that may pass between calls of gc_running_time() and still count in full. */
#define GC_RUNNING_TIME_TICK 0.1

/**
 * Seconds since an arbitrary moment, less those for which the process was stopped, as by Ctrl-Z.
 * If nothing reads this clock for two ticks, the gap is taken for a stop and counts as one tick.
 * A task or a started driver reads it at every tick; without either, the caller must. It never
 * falls, and cannot fail. Thread-safe.
 */
GC_EXPORT double gc_running_time(void);

GC_END_DECLS

#endif
