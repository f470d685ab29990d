/* Which of libfabric's providers serves a network, and what it cannot do. Thread-safe. */
#ifndef GC_TRANSPORT_FABRIC_PROVIDER_H
#define GC_TRANSPORT_FABRIC_PROVIDER_H

#include "transport/fabric/network.h"

typedef struct gc_provider {
    struct fi_info *info;
    const char *name;
    const char *device;              /* An interface or an RDMA device. */
    char host[GC_NUMERIC_HOST_SIZE]; /* Empty unless its addresses are those of IP. */
    unsigned major, minor;           /* libfabric's version. */
    bool is_connected;               /* Its endpoints are, rather than reliable datagram ones. */
    bool uses_sockets;               /* It is tcp or net. */
    bool must_not_wait;              /* On its queue. */
} gc_provider;

/* It lives as long as the process. */
gc_status gc_provider_find(const gc_network *network, const gc_provider **provider);

/* Fails, naming both addresses, if a peer's is of the other version of IP. */
gc_status gc_provider_check_peer(const gc_provider *provider, const void *address);

#endif
