/*
 * Wraps a network, so that sends arrive once and in order although connections break, and so that
 * buffers can be reclaimed. Someone must keep polling it, or sleeping in it.
 */
#ifndef GC_TRANSPORT_RELIABLE_TRANSPORT_H
#define GC_TRANSPORT_RELIABLE_TRANSPORT_H

#include "transport/transport.h"

/* Nothing moves between two peers until each has added the other. */
extern const gc_transport_ops gc_reliable_transport;

/* Reopens it elsewhere, and forgets the peers' addresses. A failure shows in `poll`. */
void gc_reliable_move(gc_transport *transport, const struct gc_network *network);

/* The network's own address within the wrapper's. `size` is of the one, and then of the other. */
const void *gc_reliable_inner_address(const void *address, size_t *size);

#endif
