/* Transfers between hosts, over one libfabric endpoint. */
#ifndef GC_TRANSPORT_FABRIC_TRANSPORT_H
#define GC_TRANSPORT_FABRIC_TRANSPORT_H

#include "transport/transport.h"

/*
 * A bare network: a broken connection may lose sends that are done. The next send on it then fails,
 * at one end at least. Without a listener for ended transfers, so does a poll while a transfer
 * waits for that connection, within half a second.
 *
 * Only `open` is set: what it opens has operations of its own, which depend on the provider.
 */
extern const gc_transport_ops gc_fabric_transport;

#endif
