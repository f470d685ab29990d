/* From a task's settings and the driver's choice to the place where its endpoints open. */
#ifndef GC_TRANSPORT_FABRIC_NETWORK_H
#define GC_TRANSPORT_FABRIC_NETWORK_H

#include "control/ports.h"
#include "control/protocol.h"

/* The one of libfabric's TCP providers that suits its version. */
#define GC_TCP_PROVIDER "tcp"

enum {
    GC_PROVIDER_SIZE = 64
};

typedef struct gc_network_settings {
    char provider[GC_PROVIDER_SIZE];  /* Empty if FI_PROVIDER chooses. */
    char preferred[GC_PROVIDER_SIZE]; /* Replaces it after a trial; may be empty. */
    const char *reason;               /* Why none is preferred. */
    char interfaces[256];
    gc_ports ports;
} gc_network_settings;

typedef struct gc_network {
    char provider[GC_PROVIDER_SIZE]; /* As in the settings. */
    char host[GC_NUMERIC_HOST_SIZE];
    bool host_is_chosen; /* By the user. Otherwise a provider that cannot use it takes another. */
    int place;           /* Among the host's tasks, which spread over its devices. */
    gc_ports ports;
} gc_network;

/* It does not load libfabric. */
gc_status gc_network_settings_read(gc_network_settings *settings);

/* In both, `route` is the task's numeric address on the way to the driver. */
gc_network_offer gc_network_offer_of(const gc_network_settings *settings, const char *route);
/* A task that lacks the family that `choice` asks for gets its other one. */
gc_status gc_network_locate(const gc_network_settings *settings, const char *route,
                            gc_network_choice choice, int place, gc_network *network);

#endif
