/* The profiler: one for the process. Every function is thread-safe. */
#ifndef GROUPCOMM_PROFILE_H
#define GROUPCOMM_PROFILE_H

#include <gc/status.h>

GC_BEGIN_DECLS

typedef struct gc_profile_options {
    size_t struct_size;
    /** The Chrome trace to write; "%t" stands for the task's id. "profile-%t.json" by default. */
    const char *file;
    double period; /**< Seconds between dumps while it runs: 1 by default, INFINITY for none. */
    bool append; /**< Adds to the file, which other processes may share, instead of emptying it. */
    GC_SKIP_PADDING;
} gc_profile_options;

/**
 * Sets where the trace goes; the name is copied, and NULL gives the defaults.
 *
 * @retval GC_ERR_INVALID The profiler is running.
 * @retval GC_ERR_IO      The file cannot be written.
 */
GC_EXPORT gc_status gc_profile_configure(const gc_profile_options *options);

/** Starts recording, with a fresh summary. It does nothing if the profiler is running. */
GC_EXPORT gc_status gc_profile_start(void);

/** Stops recording, and dumps. It does nothing if the profiler is not running. */
GC_EXPORT gc_status gc_profile_stop(void);

/** Leaves out what begins before gc_profile_resume(). Both fail unless the profiler is running. */
GC_EXPORT gc_status gc_profile_pause(void);
GC_EXPORT gc_status gc_profile_resume(void);

/**
 * Adds the events since the last dump to the file, which is whole JSON after each.
 *
 * @retval GC_ERR_INVALID The profiler was never started.
 * @retval GC_ERR_IO      The file cannot be written; the events are kept for the next dump.
 */
GC_EXPORT gc_status gc_profile_dump(void);

/** Tables of the time in each kind of call, and of who was waited for. free() the @p text. */
GC_EXPORT gc_status gc_profile_summary(char **text);

/** Begins an event of a layer built on the library. Returns 0 if nothing is being recorded. */
GC_EXPORT uint64_t gc_trace_begin(void);

/** Records the event, unless @p begun is 0. Strings are copied; @p key may be NULL. Cannot fail. */
GC_EXPORT void gc_trace_end(uint64_t begun, const char *category, const char *name, const char *key,
                            size_t bytes);

GC_END_DECLS

#endif
