/* An epoch's transports: opening them, and running a call on them to its end. */
#ifndef GC_TASK_CHANNEL_PRIVATE_H
#define GC_TASK_CHANNEL_PRIVATE_H

#include "operators/executor.h"
#include "operators/host/steps.h"
#include "task/membership/membership.h"

/* A zeroed one is closed. */
typedef struct gc_channel {
    bool open;
    gc_membership *membership;
    const gc_members *members;
    gc_wait_policy *wait_policy;
    gc_segment segment;
    gc_host host;
    gc_transport *local, *remote; /* NULL where unused. */
    gc_transport **routes;        /* By rank. */
    int ring_count;               /* The ranks of this host that `local` knows. */
    size_t address_size;
    int *unresolved; /* Ranks whose address a send waits for. */
    int unresolved_count, asked_count;
    gc_executor executor;
} gc_channel;

/* Loads libfabric, which is slow. */
void gc_channel_preload(const gc_membership *membership);

/* Borrows both. The caller closes it even after a failure. */
gc_status gc_channel_open(gc_channel *channel, gc_membership *membership, gc_wait_policy *policy);
/* Afterwards no buffer is touched. */
void gc_channel_close(gc_channel *channel);

/* Both need the call's digest set. The second runs the single schedule that `build` describes. */
gc_status gc_channel_run(gc_channel *channel, gc_call *call);
gc_status gc_channel_run_schedule(gc_channel *channel, gc_call *call, gc_build_fn *build);

/* In a stall: tells the driver of the rank on another host that holds up the call, if any does. */
void gc_channel_suspect_cut(const gc_channel *channel);

/* Shared memory outlives its writer, but a closed endpoint may take undelivered bytes along. */
static inline bool gc_channel_needs_drain(const gc_channel *channel)
{
    return channel->remote != NULL;
}

#endif
