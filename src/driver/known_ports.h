/* Addresses that joiners know. A task listens at one that is free, and sends them to the leader. */
#ifndef GC_DRIVER_KNOWN_PORTS_H
#define GC_DRIVER_KNOWN_PORTS_H

#include "control/lookup.h"
#include "driver/server.h"

typedef struct gc_known_port {
    gc_host_port name;
    gc_sockaddrs addresses; /* None while the name is unknown, or of no use. */
} gc_known_port;

typedef struct gc_known_ports {
    GC_ARRAY(gc_known_port) listed; /* In order of preference. */
    gc_sockaddrs own;               /* Of the task's listener. */
    gc_time next_try;
    uint64_t term; /* As of the last try. */
    /* A name may be late or stale, so all are looked up in rounds, ever less often. */
    int next_name;
    gc_lookup *lookup;
    gc_time next_round, round_gap;
} gc_known_ports;

/* Those in `list`, of which this host may have one, and then the first's port at `own`. */
gc_status gc_known_ports_find(gc_known_ports *ports, const gc_sockaddrs *own, const char *list);

/* Returns when to try again, since whoever has a port may go at any time. It never blocks. */
gc_time gc_known_ports_listen(gc_known_ports *ports, gc_server *server);

void gc_known_ports_release(gc_known_ports *ports);

#endif
