/* Unnamed shared memory, which goes when its last user does. */
#ifndef GC_TRANSPORT_SHM_MEMORY_H
#define GC_TRANSPORT_SHM_MEMORY_H

#include <gc/status.h>
#include <stdatomic.h>

enum {
    GC_CACHE_LINE = 64
};

/* Orders all earlier loads and stores before all later ones. */
static inline void gc_fence(void)
{
#ifdef __SANITIZE_THREAD__ /* It has no fences. */
    static atomic_int word;
    word++;
#else
    atomic_thread_fence(memory_order_seq_cst);
#endif
}

size_t gc_whole_pages(size_t size);

/* An owned descriptor of `size` zeroed bytes, whose size nobody can change. */
gc_status gc_shared_create(size_t size, int *fd);

/* Enlarges shared memory that can never shrink, and makes it first if `fd` is -1. */
gc_status gc_shared_grow(size_t size, int *fd);

/* Gives whole pages back to the system. They then read as zeros. */
void gc_shared_discard(int fd, uint64_t offset, size_t size);

/* Maps all of it, with mmap()'s `protection`. A forked child does not inherit the mapping. */
gc_status gc_shared_map(int fd, size_t size, int protection, char **base);

#endif
