#ifndef GC_TASK_COLLECTIVE_PRIVATE_H
#define GC_TASK_COLLECTIVE_PRIVATE_H

#include "task/collective/channel_private.h"
#include "task/collective/sequence.h"

/* The last shorthand call of one kind. An iterative program repeats it, and so skips its checks. */
typedef struct gc_cached_plan {
    bool valid;
    gc_collective collective;
    gc_plan plan;
} gc_cached_plan;

struct gc_sequence {
    gc_membership *membership;
    /* The membership's, kept here for the sake of small calls. */
    const gc_task_config *config;
    const gc_members *members;
    gc_epoch_state *epoch;

    uint64_t digest;
    int one_way_calls; /* Since every rank last had to hear from every other. */
    gc_wait_policy wait_policy;
    gc_channel channel;
    const gc_device_ops *device_ops; /* NULL until a collective on device memory. */
    void *device;
    gc_cached_plan plan_cache[GC_PUBLIC_KIND_LIMIT];
};

#endif
