/* The ports that a firewall leaves open: GC_PORTS. */
#ifndef GC_CONTROL_PORTS_H
#define GC_CONTROL_PORTS_H

#include <gc/status.h>

/* A zeroed one leaves the choice to the system. */
typedef struct gc_ports {
    int low, high;
} gc_ports;

gc_status gc_ports_read(gc_ports *ports);

/* Listens at `port`, or sets `taken` if that is why it cannot. */
typedef gc_status gc_ports_listen_fn(void *context, int port, bool *taken);

/* Tries one port of the range after another, or else port 0. Thread-safe. */
gc_status gc_ports_listen(gc_ports ports, gc_ports_listen_fn *listen_at, void *context);

#endif
