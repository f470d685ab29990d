/* Transfers within a host, through a ring in each direction for each pair of peers. */
#ifndef GC_TRANSPORT_SHM_TRANSPORT_H
#define GC_TRANSPORT_SHM_TRANSPORT_H

#include "transport/shm/doorbell.h"
#include "transport/shm/heap.h"
#include "transport/transport.h"

/*
 * What add_peer() takes, since peers meet through mapped memory, which the transport borrows. Both
 * rings must be writable. Sends can begin while `theirs` and `doorbell` are still NULL.
 */
typedef struct gc_shm_address {
    void *own;
    void *theirs;
    size_t capacity; /* Of each ring: a power of two, 4 KiB or more. */
    gc_doorbell *doorbell;
    gc_heap_view *heap; /* The peer's, or NULL. Its long sends from there are then read in place. */
} gc_shm_address;

/* The zeroed memory that a ring needs. */
size_t gc_shm_ring_size(size_t capacity);

/* A peer must be added before anything is posted for it. */
extern const gc_transport_ops gc_shm_transport;

#endif
