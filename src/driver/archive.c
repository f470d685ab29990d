#include "driver/archive.h"

#include <limits.h>
#include <string.h>

static void save(gc_archive *archive, const void *bytes, size_t size)
{
    size_t end = archive->bytes.count + size;
    if (end > INT_MAX / 2 || !gc_array_reserve(&archive->bytes, (int)end)) {
        archive->status = gc_fail_memory();
        return;
    }
    memcpy(archive->bytes.items + archive->bytes.count, bytes, size);
    archive->bytes.count = (int)end;
}

void gc_archive_bytes(gc_archive *archive, void *bytes, size_t size)
{
    if (size == 0)
        return;
    if (!archive->loading) {
        save(archive, bytes, size);
        return;
    }
    if (archive->status == GC_OK && size > (size_t)(archive->bytes.count - archive->position))
        archive->status = gc_fail(GC_ERR_FORMAT, "a snapshot of the driver is cut short");
    if (archive->status != GC_OK) {
        memset(bytes, 0, size);
        return;
    }
    memcpy(bytes, archive->bytes.items + archive->position, size);
    archive->position += (int)size;
}

void *gc_archive_block(gc_archive *archive, const void *block, size_t size, size_t room)
{
    void *own = (void *)block;
    if (block && archive->loading) {
        own = archive->status == GC_OK && size <= room ? calloc(1, room + !room) : NULL;
        if (!own && archive->status == GC_OK)
            archive->status = gc_fail_memory();
    }
    if (own)
        gc_archive_bytes(archive, own, size);
    return own;
}

void *gc_archive_items(gc_archive *archive, void *items, int *count, int *capacity, size_t size)
{
    items = gc_archive_block(archive, items, *count * size, *capacity * size);
    if (!items)
        *count = *capacity = 0;
    return items;
}
