/* Statuses and error text. */
#ifndef GROUPCOMM_STATUS_H
#define GROUPCOMM_STATUS_H

#include <gc/export.h>
#include <gc/version.h>

GC_BEGIN_DECLS

typedef enum gc_status {
    GC_OK = 0,
    GC_ERR_INVALID = 1,     /**< A bad argument or setting. */
    GC_ERR_MEMBERSHIP = 2,  /**< A task was lost or has left. */
    GC_ERR_MISMATCH = 3,    /**< Ranks made different calls. */
    GC_ERR_TIMEOUT = 4,     /**< A wait outlasted its limit. */
    GC_ERR_DRIVER = 5,      /**< The driver refused this task, or is lost. Final. */
    GC_ERR_EVICTED = 6,     /**< This task was silent or cut off, and is out. Final. */
    GC_ERR_ABORTED = 7,     /**< A member called gc_group_abort(). */
    GC_ERR_CALLBACK = 8,    /**< A user's function failed. */
    GC_ERR_NOMEM = 9,       /**< Out of memory. */
    GC_ERR_SYSTEM = 10,     /**< The system refused a descriptor, a thread or the like. */
    GC_ERR_TRANSPORT = 11,  /**< The network failed between live tasks. */
    GC_ERR_NOT_FOUND = 12,  /**< Nothing has that name. */
    GC_ERR_TRUNCATED = 13,  /**< A message is longer than the buffer given for it. */
    GC_ERR_IO = 14,         /**< A file cannot be read or written. */
    GC_ERR_FORMAT = 15,     /**< A file's content is wrong. */
    GC_ERR_DEVICE = 16,     /**< There is no usable GPU, or it failed. */
    GC_ERR_UNSUPPORTED = 17 /**< Valid, but not offered by this build or machine. */
} gc_status;

/** The status as it is spelt above; a static string. Thread-safe. */
GC_EXPORT const char *gc_status_name(gc_status status);

/** This thread's last failure, as a sentence; valid until the thread's next failure. */
GC_EXPORT const char *gc_last_error(void);

/**
 * Sets this thread's gc_last_error() and returns @p status, for callbacks and for layers built on
 * the library. An argument may be gc_last_error() itself. Text past 1023 bytes is cut.
 */
GC_EXPORT gc_status gc_set_error(gc_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/** The library's version, as "major.minor.patch"; a static string. Thread-safe. */
GC_EXPORT const char *gc_version(void);

GC_END_DECLS

#endif
