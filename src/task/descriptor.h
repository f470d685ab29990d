/* A user's gc_collective: reading it, and which way it goes. */
#ifndef GC_TASK_DESCRIPTOR_H
#define GC_TASK_DESCRIPTOR_H

#include "base/error.h"
#include "base/sized.h"

#include <gc/collective.h>

static inline bool gc_descriptor_is_message(const gc_collective *collective)
{
    return collective->kind == GC_SEND || collective->kind == GC_RECEIVE;
}

static inline gc_status gc_descriptor_read(const gc_collective *given, gc_collective *own)
{
    GC_TRY(gc_sized_read(own, sizeof *own, given, "gc_collective"));
    uint64_t known = GC_CANONICAL;
    if (gc_descriptor_is_message(own) && own->memory == GC_MEMORY_HOST)
        known |= GC_SYNCHRONOUS | GC_DISCARD_TRUNCATED;
    if (own->flags & ~known)
        return gc_fail(GC_ERR_INVALID, "gc_collective has unknown flags for its kind and memory");
    return GC_OK;
}

/* Whether even a blocking call has a request. */
static inline bool gc_descriptor_needs_request(const gc_collective *collective)
{
    return gc_descriptor_is_message(collective) || collective->on_done ||
           collective->memory == GC_MEMORY_CUDA;
}

#endif
