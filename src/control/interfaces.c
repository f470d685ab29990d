#include "control/interfaces.h"

#include <arpa/inet.h>
#include <fnmatch.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <string.h>

static bool describe(const struct ifaddrs *given, gc_interface *out)
{
    int family = given->ifa_addr ? given->ifa_addr->sa_family : AF_UNSPEC;
    if ((family != AF_INET && family != AF_INET6) || !(given->ifa_flags & IFF_UP))
        return false;
    *out = (gc_interface){.family = family,
                          .address = gc_sockaddr_from(given->ifa_addr),
                          .has_carrier = given->ifa_flags & IFF_RUNNING};
    out->is_loopback = gc_sockaddr_is_loopback(&out->address);
    snprintf(out->name, sizeof out->name, "%s", given->ifa_name);
    if (family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&out->address.v6.sin6_addr))
        return false;
    memcpy(out->host, gc_sockaddr_contact(&out->address).host, sizeof out->host);
    return true;
}

gc_status gc_interfaces_list(gc_interfaces *list)
{
    *list = (gc_interfaces){0};
    struct ifaddrs *all;
    if (getifaddrs(&all))
        return gc_fail_errno("cannot list the network interfaces");
    gc_status status = GC_OK;
    for (const struct ifaddrs *each = all; each && status == GC_OK; each = each->ifa_next) {
        gc_interface found;
        if (describe(each, &found))
            status = gc_array_append(list, found);
    }
    freeifaddrs(all);
    return status;
}

typedef struct subnet {
    int family, bits;
    struct in6_addr address;
} subnet;

static bool parse_subnet(const char *pattern, subnet *out)
{
    char host[GC_ADDRESS_TEXT_SIZE];
    int length = (int)strcspn(pattern, "/");
    snprintf(host, sizeof host, "%.*s", length, pattern);
    out->family = gc_numeric_host_is_ipv6(host) ? AF_INET6 : AF_INET;
    long most = out->family == AF_INET ? 32 : 128;
    const char *digits = pattern[length] ? pattern + length + 1 : NULL;
    long bits = digits ? strtol(digits, NULL, 10) : most;
    out->bits = (int)bits;
    return inet_pton(out->family, host, &out->address) == 1 && bits <= most &&
           (!digits || (*digits && !digits[strspn(digits, "0123456789")]));
}

gc_status gc_interfaces_check_patterns(const char *patterns)
{
    char pattern[GC_ADDRESS_TEXT_SIZE];
    for (const char *rest = patterns; gc_address_list_next(&rest, pattern);)
        if ((strchr(pattern, '/') && !parse_subnet(pattern, &(subnet){0})) || *pattern == '^')
            return gc_fail_invalid("GC_INTERFACE has \"%s\", which is neither a name such as eth1 "
                                   "or ib* nor a subnet such as 10.1.0.0/16",
                                   pattern);
    return GC_OK;
}

static bool matches(const gc_interface *interface, const char *pattern)
{
    subnet wanted;
    if (!parse_subnet(pattern, &wanted))
        return fnmatch(pattern, interface->name, 0) == 0;
    if (wanted.family != interface->family)
        return false;
    const uint8_t *own = wanted.family == AF_INET ? (const uint8_t *)&interface->address.v4.sin_addr
                                                  : interface->address.v6.sin6_addr.s6_addr;
    for (int bit = 0; bit < wanted.bits; bit++)
        if ((wanted.address.s6_addr[bit / 8] ^ own[bit / 8]) & 0x80 >> bit % 8)
            return false;
    return true;
}

/* The number of the first pattern that matches, or -1. */
static int find_match(const gc_interface *interface, const char *patterns)
{
    char pattern[GC_ADDRESS_TEXT_SIZE];
    for (int order = 0; interface->has_carrier && gc_address_list_next(&patterns, pattern); order++)
        if (matches(interface, pattern))
            return order;
    return -1;
}

static int compare(const void *left, const void *right)
{
    const gc_interface *a = left, *b = right;
    return a->order != b->order ? a->order - b->order : strverscmp(a->name, b->name);
}

static gc_status fail_to_match(const gc_interfaces *list, const char *patterns)
{
    char known[512] = "";
    for (int i = 0; i < list->count; i++)
        gc_text_append(known, sizeof known, "%s%s %s%s", i ? ", " : "", list->items[i].name,
                       list->items[i].host, list->items[i].has_carrier ? "" : " (no carrier)");
    return gc_fail_invalid("GC_INTERFACE is \"%s\", which matches none of: %s", patterns, known);
}

gc_status gc_interfaces_match(gc_interfaces *list, const char *patterns)
{
    bool has_other = false;
    for (int i = 0; i < list->count; i++) {
        list->items[i].order = find_match(&list->items[i], patterns);
        has_other |= list->items[i].order >= 0 && !list->items[i].is_loopback;
    }
    int kept = 0;
    for (int i = 0; i < list->count; i++) {
        gc_interface next = list->items[i];
        bool wanted = next.order >= 0 && !(next.is_loopback && has_other);
        for (int k = 0; k < kept && wanted; k++)
            wanted =
                list->items[k].family != next.family || strcmp(list->items[k].name, next.name) != 0;
        if (wanted)
            list->items[kept++] = next;
    }
    if (kept == 0)
        return fail_to_match(list, patterns);
    list->count = kept;
    qsort(list->items, kept, sizeof *list->items, compare);
    return GC_OK;
}

const gc_interface *gc_interfaces_find_twin(const gc_interfaces *list, const char *host, int family)
{
    const char *name = "";
    if (!list->items)
        return NULL;
    for (int i = 0; i < list->count; i++)
        if (strcmp(list->items[i].host, host) == 0)
            name = list->items[i].name;
    for (int i = 0; i < list->count; i++) {
        const gc_interface *each = &list->items[i];
        if (each->family == family && !each->is_loopback && strcmp(each->name, name) == 0)
            return each;
    }
    return NULL;
}

void gc_sockaddrs_add_own(gc_sockaddrs *list, unsigned port)
{
    gc_interfaces own;
    gc_interfaces_list(&own);
    for (int i = 0; i < own.count; i++)
        if (!own.items[i].is_loopback)
            gc_sockaddrs_add(list, own.items[i].address, port);
    free(own.items);
}

bool gc_sockaddr_find_twin(const gc_sockaddr *own, gc_sockaddr *twin)
{
    gc_interfaces list;
    gc_interfaces_list(&list);
    const gc_interface *found = gc_interfaces_find_twin(
        &list, gc_sockaddr_contact(own).host, own->any.sa_family == AF_INET ? AF_INET6 : AF_INET);
    if (found)
        *twin = found->address;
    free(list.items);
    return found;
}
