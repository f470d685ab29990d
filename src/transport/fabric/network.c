#include "transport/fabric/network.h"

#include "base/hash.h"
#include "base/settings.h"
#include "control/interfaces.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

/* The only RDMA provider that has passed the tests. */
#define RDMA_PROVIDER "verbs"
/* A trial needs little, but a job needs more for each peer. */
#define LEAST_LOCKED_MEMORY (1 << 30)

static bool has_active_rdma_port(void)
{
    glob_t states;
    if (glob("/sys/class/infiniband/*/ports/*/state", GLOB_NOSORT, NULL, &states))
        return false;
    bool found = false;
    for (size_t i = 0; i < states.gl_pathc && !found; i++) {
        FILE *state = fopen(states.gl_pathv[i], "re");
        found = state && fgetc(state) == '4'; /* "4: ACTIVE" */
        if (state)
            fclose(state);
    }
    globfree(&states);
    return found;
}

static gc_status read_provider(gc_network_settings *settings)
{
    const char *text = gc_setting_text(GC_SETTING_PROVIDER);
    if (!text && gc_variable_text("FI_PROVIDER")) {
        settings->reason = "FI_PROVIDER is set, and GC_PROVIDER is not";
        return GC_OK;
    }
    strcpy(settings->provider, GC_TCP_PROVIDER);
    if (!text || strcmp(text, "auto") == 0) {
        struct rlimit locked;
        if (!has_active_rdma_port())
            settings->reason = "this host has no active RDMA device";
        else if (getrlimit(RLIMIT_MEMLOCK, &locked) || locked.rlim_cur < LEAST_LOCKED_MEMORY)
            settings->reason = "ulimit -l is below 1 GiB, which is too little for RDMA";
        else
            strcpy(settings->preferred, RDMA_PROVIDER);
        return GC_OK;
    }
    int length = (int)strcspn(text, ", ^");
    if (length == 0 || length >= GC_PROVIDER_SIZE ||
        (text[length] && strcmp(text + length, "," GC_TCP_PROVIDER) != 0))
        return gc_fail_invalid("GC_PROVIDER is \"%s\", but must be auto, the name of one of "
                               "libfabric's providers, or such a name followed by \",tcp\"",
                               text);
    snprintf(text[length] ? settings->preferred : settings->provider, GC_PROVIDER_SIZE, "%.*s",
             length, text);
    settings->reason = "GC_PROVIDER names it";
    return GC_OK;
}

gc_status gc_network_settings_read(gc_network_settings *settings)
{
    *settings = (gc_network_settings){0};
    const char *interfaces = gc_setting_text(GC_SETTING_INTERFACE);
    if (interfaces && snprintf(settings->interfaces, sizeof settings->interfaces, "%s",
                               interfaces) >= (int)sizeof settings->interfaces)
        return gc_fail_invalid("GC_INTERFACE is longer than %zu bytes",
                               sizeof settings->interfaces - 1);
    GC_TRY(gc_interfaces_check_patterns(settings->interfaces));
    GC_TRY(read_provider(settings));
    return gc_ports_read(&settings->ports);
}

static int family_of(const char *host)
{
    return gc_numeric_host_is_ipv6(host) ? AF_INET6 : AF_INET;
}

/* What the settings allow. The caller frees the items. */
static gc_status list_candidates(const gc_network_settings *settings, gc_interfaces *list)
{
    GC_TRY(gc_interfaces_list(list));
    return gc_interfaces_match(list, settings->interfaces);
}

/* The one of `family` at `place`, counting round. */
static const gc_interface *pick(const gc_interfaces *list, int family, int place)
{
    int count = 0;
    for (int i = 0; i < list->count; i++) {
        const gc_interface *each = &list->items[i];
        if (each->family == family && count++ == place)
            return each;
    }
    return count ? pick(list, family, place % count) : NULL;
}

/* An address of `family` for a task without GC_INTERFACE, and whether it is beside `route`. */
static gc_status find_sibling(const char *route, int family, gc_interface *sibling, bool *is_beside)
{
    gc_interfaces list;
    gc_status status = gc_interfaces_list(&list);
    const gc_interface *found = gc_interfaces_find_twin(&list, route, family);
    *is_beside = found;
    for (int i = 0; i < list.count && !found; i++)
        if (list.items[i].family == family && !list.items[i].is_loopback &&
            list.items[i].has_carrier)
            found = &list.items[i];
    *sibling = found ? *found : (gc_interface){0};
    free(list.items);
    return status;
}

static uint32_t reach_of_route(const char *route)
{
    if (strcmp(route, GC_LOOPBACK) == 0)
        return 0; /* The driver's host has every family by which another host has come. */
    gc_interface sibling;
    bool is_beside, is_ipv4 = family_of(route) == AF_INET;
    bool lacks_other =
        find_sibling(route, is_ipv4 ? AF_INET6 : AF_INET, &sibling, &is_beside) == GC_OK &&
        !sibling.family;
    if (is_ipv4)
        return GC_REACH_REMOTE | GC_REACH_USES_IPV4 | (lacks_other ? GC_REACH_LACKS_IPV6 : 0);
    return GC_REACH_REMOTE | (is_beside ? 0 : GC_REACH_PREFERS_IPV6) |
           (lacks_other ? GC_REACH_LACKS_IPV4 : 0);
}

/* A failure recurs when the task opens an endpoint. */
static uint32_t reach_of_settings(const gc_network_settings *settings)
{
    gc_interfaces list;
    uint32_t reach = GC_REACH_REMOTE | GC_REACH_USES_IPV4;
    if (list_candidates(settings, &list) == GC_OK)
        reach |= (pick(&list, AF_INET, 0) ? 0 : GC_REACH_LACKS_IPV4) |
                 (pick(&list, AF_INET6, 0) ? 0 : GC_REACH_LACKS_IPV6);
    free(list.items);
    return reach;
}

static uint32_t identify(const char *provider)
{
    bool is_none = !provider[0] || strcmp(provider, GC_TCP_PROVIDER) == 0;
    return is_none ? 0 : (uint32_t)gc_hash(provider, strlen(provider), 0) | 1;
}

gc_network_offer gc_network_offer_of(const gc_network_settings *settings, const char *route)
{
    return (gc_network_offer){.reach = settings->interfaces[0] ? reach_of_settings(settings)
                                                               : reach_of_route(route),
                              .provider = identify(settings->provider),
                              .preferred = identify(settings->preferred)};
}

static gc_status locate_by_settings(const gc_network_settings *settings, int family,
                                    gc_network *network)
{
    gc_interfaces list;
    gc_status status = list_candidates(settings, &list);
    if (status == GC_OK) {
        const gc_interface *found = pick(&list, family, network->place);
        found = found ? found : pick(&list, family == AF_INET ? AF_INET6 : AF_INET, network->place);
        snprintf(network->host, sizeof network->host, "%s", found ? found->host : "");
        network->host_is_chosen = true;
    }
    free(list.items);
    return status;
}

gc_status gc_network_locate(const gc_network_settings *settings, const char *route,
                            gc_network_choice choice, int place, gc_network *network)
{
    *network = (gc_network){.host = GC_LOOPBACK, .place = place, .ports = settings->ports};
    memcpy(network->provider,
           choice & GC_NETWORK_PREFERRED ? settings->preferred : settings->provider,
           GC_PROVIDER_SIZE);
    int family = choice & GC_NETWORK_IPV6 ? AF_INET6 : AF_INET;
    if (settings->interfaces[0])
        return locate_by_settings(settings, family, network);
    if (!(choice & (GC_NETWORK_IPV4 | GC_NETWORK_IPV6)))
        return GC_OK;
    gc_interface sibling = {0};
    if (family_of(route) != family)
        GC_TRY(find_sibling(route, family, &sibling, &(bool){false}));
    snprintf(network->host, sizeof network->host, "%s", sibling.family ? sibling.host : route);
    return GC_OK;
}
