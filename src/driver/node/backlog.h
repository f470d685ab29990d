/* One direction of a resumable connection: the messages that the other end may not have had. */
#ifndef GC_DRIVER_BACKLOG_H
#define GC_DRIVER_BACKLOG_H

#include "control/protocol.h"
#include "driver/archive.h"

typedef struct gc_kept_message {
    gc_message message;
    uint64_t entry; /* That caused it. */
} gc_kept_message;

/* Messages are numbered from 0. A zeroed one is empty. */
typedef struct gc_backlog {
    uint64_t first;
    GC_ARRAY(gc_kept_message) kept;
} gc_backlog;

static inline uint64_t gc_backlog_end(const gc_backlog *backlog)
{
    return backlog->first + backlog->kept.count;
}

/* Whether it can serve a reader that has had `count` messages. */
static inline bool gc_backlog_covers(const gc_backlog *backlog, uint64_t count)
{
    return count >= backlog->first && count <= gc_backlog_end(backlog);
}

static inline const gc_kept_message *gc_backlog_at(const gc_backlog *backlog, uint64_t number)
{
    return &backlog->kept.items[number - backlog->first];
}

/* Copies the body. */
gc_status gc_backlog_push(gc_backlog *backlog, const gc_message *message, uint64_t entry);
/* Drops those numbered below `count`. */
void gc_backlog_trim(gc_backlog *backlog, uint64_t count);
void gc_backlog_release(gc_backlog *backlog);
void gc_backlog_archive(gc_archive *archive, gc_backlog *backlog);

#endif
