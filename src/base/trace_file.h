/* Chrome's trace format: a JSON array, here with one event on each line. */
#ifndef GC_BASE_TRACE_FILE_H
#define GC_BASE_TRACE_FILE_H

#include "base/trace.h"

/* Makes sure that the file can be written, and empties it unless it is to be appended to. */
gc_status gc_trace_file_prepare(const char *path, bool append);

/*
 * Adds events under a lock on the file, so that processes can share one. The task `complete`,
 * unless it is -1, is then labelled as one of which the file lacks nothing.
 */
gc_status gc_trace_file_append(const char *path, const gc_trace_event *events, int count,
                               int complete);

#endif
