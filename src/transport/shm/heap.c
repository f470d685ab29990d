#include "transport/shm/heap.h"

#include "base/array.h"
#include "base/fork.h"
#include "transport/shm/memory.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

/* Whole pages of the file, and where this process has them if they are a buffer. */
typedef struct extent {
    uint64_t offset;
    size_t size;
    char *base;
} extent;

typedef GC_ARRAY(extent) extents;

static struct {
    pthread_mutex_t lock;
    atomic_bool in_use; /* Spares other programs the lock. */
    int fd;
    uint64_t file_size;
    uint64_t end;    /* Of the last buffer. */
    extents buffers; /* By descending address, the order in which the kernel tends to give them. */
    extents holes;   /* By offset. There is always room for as many as there are buffers. */
} heap = {.lock = PTHREAD_MUTEX_INITIALIZER, .fd = -1};

static void take_lock(void)
{
    pthread_mutex_lock(&heap.lock);
}

static void release_lock(void)
{
    pthread_mutex_unlock(&heap.lock);
}

/* The child keeps the mappings, but must not free what its parent still uses. */
static void forget_in_child(void)
{
    heap.in_use = false;
    heap.fd = -1;
    heap.file_size = heap.end = 0;
    heap.buffers.count = heap.holes.count = 0;
    release_lock();
}

/* Later than base/fork.c does, so that fork() takes the two locks in the order that others do. */
static void watch_forks(void)
{
    pthread_atfork(take_lock, release_lock, forget_in_child);
}

static void insert(extents *list, int index, extent item)
{
    memmove(list->items + index + 1, list->items + index, (list->count++ - index) * sizeof item);
    list->items[index] = item;
}

static void erase(extents *list, int index)
{
    memmove(list->items + index, list->items + index + 1, (--list->count - index) * sizeof(extent));
}

/* The first buffer that starts at or below `address`, or their count. */
static int search(const void *address)
{
    int low = 0, high = heap.buffers.count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if ((uintptr_t)heap.buffers.items[middle].base > (uintptr_t)address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static gc_status allocate(size_t size, void **buffer)
{
    if (!gc_array_reserve(&heap.buffers, heap.buffers.count + 1) ||
        !gc_array_reserve(&heap.holes, heap.buffers.count + 1))
        return gc_fail_memory();
    int index = 0;
    while (index < heap.holes.count && heap.holes.items[index].size < size)
        index++;
    extent *hole = index < heap.holes.count ? &heap.holes.items[index] : NULL;
    uint64_t offset = hole ? hole->offset : heap.end;
    if (offset + size > heap.file_size) {
        GC_TRY(gc_shared_grow(offset + size, &heap.fd));
        heap.file_size = offset + size;
    }
    *buffer = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, heap.fd, (off_t)offset);
    if (*buffer == MAP_FAILED) {
        *buffer = NULL;
        return gc_fail_errno("cannot map %zu bytes of shared memory", size);
    }
    if (!hole)
        heap.end += size;
    else if (hole->size == size)
        erase(&heap.holes, index);
    else
        *hole = (extent){.offset = offset + size, .size = hole->size - size};
    insert(&heap.buffers, search(*buffer), (extent){offset, size, *buffer});
    heap.in_use = true;
    return GC_OK;
}

gc_status gc_heap_allocate(size_t size, void **buffer)
{
    /* Shared memory is given on first touch, when a shortage could only kill the process. */
    struct sysinfo host;
    if (sysinfo(&host) == 0 && size / host.mem_unit > host.totalram + host.totalswap)
        return gc_fail(GC_ERR_NOMEM, "%zu bytes are more than this host's memory", size);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    take_lock();
    gc_status status = allocate(gc_whole_pages(size), buffer);
    release_lock();
    return status;
}

static void add_hole(extent freed)
{
    extents *holes = &heap.holes;
    int index = 0;
    while (index < holes->count && holes->items[index].offset < freed.offset)
        index++;
    if (index < holes->count && holes->items[index].offset == freed.offset + freed.size) {
        freed.size += holes->items[index].size;
        erase(holes, index);
    }
    if (index && holes->items[index - 1].offset + holes->items[index - 1].size == freed.offset) {
        freed.offset = holes->items[--index].offset;
        freed.size += holes->items[index].size;
        erase(holes, index);
    }
    if (freed.offset + freed.size == heap.end)
        heap.end = freed.offset;
    else
        insert(holes, index, freed);
}

void gc_heap_free(void *buffer)
{
    if (!heap.in_use)
        return;
    take_lock();
    int index = search(buffer);
    if (index < heap.buffers.count && heap.buffers.items[index].base == buffer) {
        extent freed = heap.buffers.items[index];
        erase(&heap.buffers, index);
        munmap(freed.base, freed.size);
        gc_shared_discard(heap.fd, freed.offset, freed.size);
        add_hole(freed);
    }
    release_lock();
}

uint64_t gc_heap_find(const void *bytes, size_t size)
{
    if (!atomic_load_explicit(&heap.in_use, memory_order_relaxed))
        return GC_NOT_MAPPED;
    uint64_t offset = GC_NOT_MAPPED;
    take_lock();
    int index = search(bytes);
    if (index < heap.buffers.count) {
        const extent *buffer = &heap.buffers.items[index];
        size_t skipped = (uintptr_t)bytes - (uintptr_t)buffer->base;
        if (skipped < buffer->size && size <= buffer->size - skipped)
            offset = buffer->offset + skipped;
    }
    release_lock();
    return offset;
}

int gc_heap_descriptor(void)
{
    take_lock();
    int fd = heap.fd;
    release_lock();
    return fd;
}

gc_status gc_heap_view_open(gc_heap_view *view, int fd)
{
    char *base = mmap(NULL, gc_whole_pages(1), PROT_READ, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED)
        return gc_fail_errno("cannot map a peer's buffers");
    *view = (gc_heap_view){base, gc_whole_pages(1)};
    madvise(base, view->size, MADV_DONTFORK);
    return GC_OK;
}

gc_status gc_heap_view_extend(gc_heap_view *view, uint64_t end)
{
    if (end <= view->size)
        return GC_OK;
    char *base = mremap(view->base, view->size, gc_whole_pages(end), MREMAP_MAYMOVE);
    if (base == MAP_FAILED)
        return gc_fail_errno("cannot map %zu bytes of a peer's buffers", (size_t)end);
    *view = (gc_heap_view){base, gc_whole_pages(end)};
    return GC_OK;
}

void gc_heap_view_close(gc_heap_view *view)
{
    if (view->base)
        munmap(view->base, view->size);
    *view = (gc_heap_view){0};
}
