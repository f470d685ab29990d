/* This host's network interfaces, and the patterns of GC_INTERFACE that choose among them. */
#ifndef GC_CONTROL_INTERFACES_H
#define GC_CONTROL_INTERFACES_H

#include "base/array.h"
#include "control/address.h"

#include <net/if.h>

/* One address of an interface that is up. Link-local IPv6 addresses are left out. */
typedef struct gc_interface {
    char name[IF_NAMESIZE];
    char host[GC_NUMERIC_HOST_SIZE];
    int family;
    gc_sockaddr address;
    bool is_loopback, has_carrier;
    int order; /* Of the pattern that matched it. */
} gc_interface;

typedef GC_ARRAY(gc_interface) gc_interfaces;

/* The caller frees the items, even after a failure. */
gc_status gc_interfaces_list(gc_interfaces *list);

/* `patterns` are names with wildcards, subnets and addresses, between commas. */
gc_status gc_interfaces_check_patterns(const char *patterns);

/*
 * Keeps, of each interface and family, the first address that matches, in the order of the patterns
 * and then of the names. It needs a carrier, and loopback must be alone. Fails if none is left.
 */
gc_status gc_interfaces_match(gc_interfaces *list, const char *patterns);

/* The first address of `family` on the interface that has the numeric `host`, or NULL. */
const gc_interface *gc_interfaces_find_twin(const gc_interfaces *list, const char *host,
                                            int family);

/* Adds this host's addresses, but for those of loopback. */
void gc_sockaddrs_add_own(gc_sockaddrs *list, unsigned port);
/* Finds an address of the other family, on the interface that has `own`. */
bool gc_sockaddr_find_twin(const gc_sockaddr *own, gc_sockaddr *twin);

#endif
