/* Addresses that joiners know. A task listens at one that is free, and sends them to the leader. */
#ifndef GC_DRIVER_KNOWN_PORTS_H
#define GC_DRIVER_KNOWN_PORTS_H

#include "driver/server.h"

typedef struct gc_known_ports {
    GC_ARRAY(gc_contact) contacts; /* In order of preference. The owner frees them. */
    gc_time next_try;
    uint64_t term; /* As of the last try. */
} gc_known_ports;

/* Those in `list`, of which this host may have one, and then the first's port at `own`. */
gc_status gc_known_ports_find(gc_known_ports *ports, gc_contact own, const char *list);

/* Returns when to try again, since whoever has a port may go at any time. */
gc_time gc_known_ports_listen(gc_known_ports *ports, gc_server *server);

#endif
