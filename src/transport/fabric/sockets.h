/* The sockets of the TCP providers, which hand out none: they are found by their addresses. */
#ifndef GC_TRANSPORT_FABRIC_SOCKETS_H
#define GC_TRANSPORT_FABRIC_SOCKETS_H

#include "base/array.h"
#include "control/address.h"

#include <stdint.h>

/*
 * The TCP providers forget a socket that they have accepted but not yet heard from, so each
 * endpoint closed during a connection's start, or with a stranger at its port, would leak some.
 * net and tcp do so in every version tried, from 1.17 to 2.6.
 */
typedef struct gc_stray {
    int fd;
    uint64_t cookie; /* Tells the socket from a later one with its descriptor. */
} gc_stray;

typedef GC_ARRAY(gc_stray) gc_strays;

/* Notes the sockets at an endpoint's `address`, while it is open and so still owns that port. */
gc_strays gc_strays_note(const void *address, size_t size);

/* Closes those that closing the endpoint did not, and frees the list. */
void gc_strays_close(gc_strays strays);

/*
 * Turns on keepalives, after one idle second, for the sockets that are connected to `address`. If
 * it `is_own`, they are those accepted there, and the listener, which passes that on to later ones.
 */
void gc_sockets_keep_alive(const void *address, size_t size, bool is_own);

/* From this host to a peer's endpoint, as the provider would connect. */
typedef struct gc_socket_route {
    gc_sockaddr local, remote;
    socklen_t size;
} gc_socket_route;

/* False unless the numeric `host` and the endpoint's `address` are of one version of IP. */
bool gc_socket_route_init(gc_socket_route *route, const char *host, const void *address,
                          size_t size);

/* A non-blocking socket at the route's start, owned as in base/fork.h, or -1. */
int gc_socket_route_open(const gc_socket_route *route);

/* Returns 0 or an errno value. The provider closes a connection that ends without a word. */
int gc_socket_route_connect(const gc_socket_route *route, int fd);

/* The bytes that have arrived, either way, on this process's connections to the route's end. */
uint64_t gc_sockets_count_delivered(const gc_socket_route *route);

#endif
