/* Resolving names, within a deadline. In a cluster a name may be missing or stale for a while. */
#ifndef GC_CONTROL_LOOKUP_H
#define GC_CONTROL_LOOKUP_H

#include "base/clock.h"
#include "control/address.h"

/* How long a name may take to come right: twice the time for which Kubernetes caches an answer. */
#define GC_NAME_TIMEOUT (60 * GC_SECOND)

typedef struct gc_lookup gc_lookup;

gc_status gc_lookup_start(const gc_host_port *name, gc_lookup **out);
/* Whether it has ended by `deadline`. */
bool gc_lookup_await(gc_lookup *lookup, gc_time deadline);
/* GC_ERR_DRIVER means that there is no such name, and GC_ERR_TIMEOUT that nobody has said. */
gc_status gc_lookup_result(gc_lookup *lookup, gc_sockaddrs *found);
/* It does not wait for the end. NULL is ignored. */
void gc_lookup_free(gc_lookup *lookup);

/* All of those in one. A number needs no lookup. */
gc_status gc_resolve(const gc_host_port *name, gc_time deadline, gc_sockaddrs *found);

/* Debian maps a host's own name to 127.0.1.1; to other hosts it means a real address. */
bool gc_name_hides_own_address(const gc_host_port *name, const gc_sockaddrs *found);

/* Whether any host in a `list` with commas is not fixed. */
bool gc_address_list_has_name(const char *list);

/* A wait for a name to come right. */
typedef struct gc_name_wait {
    gc_time deadline;
    bool has_warned;
} gc_name_wait;

/* Follows a failure, which it logs once. It pauses, or returns false if the time is up. */
bool gc_name_wait_pause(gc_name_wait *wait);

#endif
