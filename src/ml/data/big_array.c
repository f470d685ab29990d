#include "ml/data/big_array.h"

#include "base/error.h"

#include <sys/mman.h>

enum {
    FIRST_CAPACITY = 1 << 16,
    HUGE_FROM = 1 << 23
};

gc_status gc_big_array_grow(gc_big_array *array, size_t bytes)
{
    size_t capacity = array->items ? array->capacity : FIRST_CAPACITY;
    while (capacity < bytes)
        capacity *= 2;
    void *items = array->items ? mremap(array->items, array->capacity, capacity, MREMAP_MAYMOVE)
                               : mmap(NULL, capacity, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (items == MAP_FAILED)
        return gc_fail(GC_ERR_NOMEM, "out of memory for %zu MiB of data", capacity >> 20);
    /* Huge pages spare most page faults while loading, and TLB misses in every pass. */
    if (capacity >= HUGE_FROM)
        madvise(items, capacity, MADV_HUGEPAGE);
    *array = (gc_big_array){items, capacity};
    return GC_OK;
}

void gc_big_array_free(gc_big_array *array)
{
    if (array->items)
        munmap(array->items, array->capacity);
    *array = (gc_big_array){0};
}
