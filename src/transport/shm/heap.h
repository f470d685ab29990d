/*
 * The process's mapped buffers, which all lie in one file of shared memory. A peer maps that file
 * once, and then finds any buffer by its offset. The file never shrinks, so no peer can fault on
 * it; a freed buffer becomes a hole. The heap's functions are thread-safe.
 */
#ifndef GC_TRANSPORT_SHM_HEAP_H
#define GC_TRANSPORT_SHM_HEAP_H

#include <gc/status.h>

#define GC_NOT_MAPPED UINT64_MAX

gc_status gc_heap_allocate(size_t size, void **buffer);
/* Ignores an address that is no buffer's. */
void gc_heap_free(void *buffer);

/* Where those bytes lie in the file, or GC_NOT_MAPPED unless they are all in one buffer. */
uint64_t gc_heap_find(const void *bytes, size_t size);

/* Borrowed. Valid once there has been a buffer. */
int gc_heap_descriptor(void);

/* A peer's heap, mapped read-only. A zeroed one is closed. */
typedef struct gc_heap_view {
    char *base;
    size_t size;
} gc_heap_view;

/* It needs `fd` no longer. */
gc_status gc_heap_view_open(gc_heap_view *view, int fd);
/* Makes it reach `end`, which may move it. */
gc_status gc_heap_view_extend(gc_heap_view *view, uint64_t end);
void gc_heap_view_close(gc_heap_view *view);

#endif
