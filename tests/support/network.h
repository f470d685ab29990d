/* libfabric at a numeric local address, with the provider that the settings name. */
#ifndef GC_TESTS_NETWORK_H
#define GC_TESTS_NETWORK_H

#include "support/check.h"
#include "transport/fabric/provider.h"
#include "transport/fabric/transport.h"

#include <unistd.h>

/* It is valid until the next call. */
static inline const gc_network *test_network(const char *host)
{
    static gc_network network;
    gc_network_settings settings;
    check_ok(gc_network_settings_read(&settings));
    gc_network_choice family = strchr(host, ':') ? GC_NETWORK_IPV6 : GC_NETWORK_IPV4;
    check_ok(gc_network_locate(&settings, host, family, 0, &network));
    return &network;
}

static inline const gc_provider *test_provider(const char *host)
{
    const gc_provider *provider;
    check_ok(gc_provider_find(test_network(host), &provider));
    return provider;
}

/* Finding it is slow. Later processes inherit the answer, but must not share an RDMA device. */
static inline void test_preload_provider(void)
{
    if (access("/dev/infiniband", F_OK) != 0)
        test_provider("127.0.0.1");
}

/* The first use of an RDMA device opens descriptors that stay for the process's life. */
static inline void test_open_rdma_device(void)
{
    gc_transport *transport;
    gc_network network = {.provider = "verbs", .host = GC_LOOPBACK};
    if (access("/dev/infiniband", F_OK) == 0 &&
        gc_fabric_transport.open(&(gc_transport_options){.network = &network}, &transport) == GC_OK)
        gc_transport_close(transport);
}

#endif
