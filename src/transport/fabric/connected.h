/*
 * A bare network over connected endpoints. It stands in for libfabric's rxm, which uses freed
 * memory when a connection ends with data on its way.
 */
#ifndef GC_TRANSPORT_FABRIC_CONNECTED_H
#define GC_TRANSPORT_FABRIC_CONNECTED_H

#include "transport/transport.h"

extern const gc_transport_ops gc_connected_transport;

#endif
