#include "driver/node/backlog.h"

#include <string.h>

gc_status gc_backlog_push(gc_backlog *backlog, const gc_message *message, uint64_t entry)
{
    if (!gc_array_reserve(&backlog->kept, backlog->kept.count + 1))
        return gc_fail_memory();
    gc_kept_message kept = {*message, entry};
    kept.message.body = NULL;
    if (message->body_size) {
        void *body = malloc(message->body_size);
        if (!body)
            return gc_fail_memory();
        kept.message.body = memcpy(body, message->body, message->body_size);
    }
    backlog->kept.items[backlog->kept.count++] = kept;
    return GC_OK;
}

void gc_backlog_trim(gc_backlog *backlog, uint64_t count)
{
    int dropped = 0;
    for (; dropped < backlog->kept.count && backlog->first < count; backlog->first++)
        free((void *)backlog->kept.items[dropped++].message.body);
    backlog->kept.count -= dropped;
    if (dropped)
        memmove(backlog->kept.items, backlog->kept.items + dropped,
                backlog->kept.count * sizeof *backlog->kept.items);
}

void gc_backlog_release(gc_backlog *backlog)
{
    gc_backlog_trim(backlog, UINT64_MAX);
    free(backlog->kept.items);
    *backlog = (gc_backlog){0};
}

void gc_backlog_archive(gc_archive *archive, gc_backlog *backlog)
{
    gc_archive_array(archive, &backlog->kept);
    for (int i = 0; i < backlog->kept.count; i++) {
        gc_message *message = &backlog->kept.items[i].message;
        message->body =
            gc_archive_block(archive, message->body, message->body_size, message->body_size);
    }
}
