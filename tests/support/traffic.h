/* For the hosts of tests/support/with-hosts. */
#ifndef GC_TESTS_TRAFFIC_H
#define GC_TESTS_TRAFFIC_H

#include <ifaddrs.h>
#include <linux/if_link.h>
#include <stdint.h>
#include <string.h>

/* What this host has sent on its link, modulo 2^32; or 0 if it has none. */
static inline uint32_t test_bytes_sent(void)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return 0;
    uint32_t bytes = 0;
    for (const struct ifaddrs *each = all; each; each = each->ifa_next)
        if (each->ifa_data && strcmp(each->ifa_name, "eth0") == 0)
            bytes = ((const struct rtnl_link_stats *)each->ifa_data)->tx_bytes;
    freeifaddrs(all);
    return bytes;
}

#endif
