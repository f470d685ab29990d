/* Mapped buffers: memory that the other tasks of a host can read in place. */
#ifndef GROUPCOMM_MEMORY_H
#define GROUPCOMM_MEMORY_H

#include <gc/task.h>

GC_BEGIN_DECLS

/**
 * Allocates @p bytes of zeroed memory, aligned to a page; NULL for 0 bytes. It is local, not a
 * collective, and thread-safe. Any part of it serves wherever malloc()'s memory does, with the same
 * results and the same promises after a failure. A large collective on one host saves a copy when
 * its ranks use such buffers, and so does a long message from one.
 *
 * It lasts until gc_free(), even past gc_task_leave(). A forked child shares it, and does not get
 * a copy.
 *
 * @retval GC_ERR_NOMEM  It exceeds the host's memory.
 * @retval GC_ERR_SYSTEM It exceeds a limit of the process, which the error names.
 */
GC_EXPORT gc_status gc_alloc(gc_task *task, size_t bytes, void **buffer);

/**
 * Frees a buffer from gc_alloc(), which no operation may still be using. @p task may be NULL,
 * as it must be once the task has left. Thread-safe. NULL, and any other address that gc_alloc()
 * did not give to this process, is ignored.
 */
GC_EXPORT void gc_free(gc_task *task, void *buffer);

GC_END_DECLS

#endif
