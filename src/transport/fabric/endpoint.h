/*
 * One libfabric endpoint, with a domain and a queue of its own. Operations cannot be cancelled, so
 * closing all of it is the only way to take buffers back. One thread at a time uses it.
 */
#ifndef GC_TRANSPORT_FABRIC_ENDPOINT_H
#define GC_TRANSPORT_FABRIC_ENDPOINT_H

#include "transport/fabric/provider.h"
#include "transport/transport.h"

typedef struct gc_endpoint gc_endpoint;

enum {
    GC_ENDPOINT_BATCH = 16
};

gc_status gc_endpoint_open(const gc_provider *provider, gc_ports ports, gc_endpoint **out);
void gc_endpoint_close(gc_endpoint *self);

/* What peers give gc_endpoint_add_peer(); it lives as long as the endpoint. */
const void *gc_endpoint_address(const gc_endpoint *self, size_t *size);
gc_status gc_endpoint_add_peer(gc_endpoint *self, const void *address, uint64_t *peer);

/* For tcp and net: has the kernel check each second that a connection made to `peer` exists. */
void gc_endpoint_keep_alive(gc_endpoint *self, uint64_t peer);

/* Likewise for every connection that peers have made or will make. */
void gc_endpoint_keep_accepted_alive(gc_endpoint *self);

/*
 * Not `accepted` means poll, then try again. A receive takes its tag from anyone. Of two endpoints,
 * one must not send until it has heard from the other: if both connect, messages can be lost.
 */
gc_status gc_endpoint_post(gc_endpoint *self, gc_transfer *transfer, uint64_t peer, bool *accepted);

/* Asks the provider to end a receive early, with an error. One that has begun goes on. */
void gc_endpoint_cancel(gc_endpoint *self, gc_transfer *receive);

/*
 * How many unfinished sends a working connection always accepts, so that an earlier refusal means
 * that it is being made anew. 0 for providers other than tcp and net, which promise no such thing.
 */
int gc_endpoint_tcp_depth(const gc_endpoint *self);

/* Waits up to `sleep`, and returns how many transfers ended; a failed one has its `error` set. */
int gc_endpoint_poll(gc_endpoint *self, gc_time sleep, gc_transfer *ended[GC_ENDPOINT_BATCH]);

/* Ends a sleep in gc_endpoint_poll(), from any thread. */
void gc_endpoint_interrupt(gc_endpoint *self);

#endif
