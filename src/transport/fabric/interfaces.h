/* This host's network interfaces, and the patterns of GC_INTERFACE that choose among them. */
#ifndef GC_TRANSPORT_FABRIC_INTERFACES_H
#define GC_TRANSPORT_FABRIC_INTERFACES_H

#include "base/array.h"
#include "control/protocol.h"

#include <net/if.h>
#include <netinet/in.h>

/* One address of an interface that is up. Link-local IPv6 addresses are left out. */
typedef struct gc_interface {
    char name[IF_NAMESIZE];
    char host[GC_NUMERIC_HOST_SIZE];
    int family;
    struct in6_addr address; /* Or an IPv4 one, in the first bytes. */
    bool is_loopback;
    int order; /* Of the pattern that matched it. */
} gc_interface;

typedef GC_ARRAY(gc_interface) gc_interfaces;

/* The caller frees the items, even after a failure. */
gc_status gc_interfaces_list(gc_interfaces *list);

/* `patterns` are names with wildcards, subnets and addresses, between commas. */
gc_status gc_interfaces_check_patterns(const char *patterns);

/*
 * Keeps, of each interface and family, the first address that matches, in the order of the patterns
 * and then of the names. Loopback stays only if it is alone. It fails if nothing matches.
 */
gc_status gc_interfaces_match(gc_interfaces *list, const char *patterns);

/* NULL if no interface has the numeric address `host`. */
const gc_interface *gc_interfaces_find(const gc_interfaces *list, const char *host);

#endif
