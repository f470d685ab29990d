#include "network.h"

#include "task/task.h"
#include "transport/fabric/library.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <rdma/fabric.h>
#include <stdio.h>
#include <string.h>

static void find_interface(network_description *out)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return;
    for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
        char address[sizeof out->address];
        if (each->ifa_addr &&
            getnameinfo(each->ifa_addr, sizeof(struct sockaddr_in6), address, sizeof address, NULL,
                        0, NI_NUMERICHOST) == 0 &&
            strcmp(address, out->address) == 0)
            snprintf(out->interface, sizeof out->interface, "%s", each->ifa_name);
    }
    freeifaddrs(all);
}

gc_status describe_network(gc_task *task, network_description *out)
{
    char host[GC_HOST_TEXT_SIZE];
    gc_session_copy_host(task->session, host);
    snprintf(out->address, sizeof out->address, "%.63s", host);
    find_interface(out);
    struct fi_info *info;
    GC_TRY(gc_fabric_find(host, &info));
    snprintf(out->provider, sizeof out->provider, "%s", info->fabric_attr->prov_name);
    return GC_OK;
}
