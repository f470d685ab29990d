#include "transport/fabric/interfaces.h"

#include "control/socket.h"

#include <arpa/inet.h>
#include <fnmatch.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <string.h>

static bool describe(const struct ifaddrs *given, gc_interface *out)
{
    const struct sockaddr *address = given->ifa_addr;
    if (!address || !(given->ifa_flags & IFF_RUNNING))
        return false;
    *out = (gc_interface){.family = address->sa_family,
                          .is_loopback = given->ifa_flags & IFF_LOOPBACK};
    if (out->family == AF_INET)
        memcpy(&out->address, &((const struct sockaddr_in *)address)->sin_addr, 4);
    else if (out->family == AF_INET6)
        out->address = ((const struct sockaddr_in6 *)address)->sin6_addr;
    snprintf(out->name, sizeof out->name, "%s", given->ifa_name);
    return !(out->family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&out->address)) &&
           inet_ntop(out->family, &out->address, out->host, sizeof out->host);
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
    out->family = strchr(host, ':') ? AF_INET6 : AF_INET;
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
    for (int bit = 0; bit < wanted.bits; bit++)
        if ((wanted.address.s6_addr[bit / 8] ^ interface->address.s6_addr[bit / 8]) &
            0x80 >> bit % 8)
            return false;
    return wanted.family == interface->family;
}

/* The number of the first pattern that matches, or -1. */
static int find_match(const gc_interface *interface, const char *patterns)
{
    char pattern[GC_ADDRESS_TEXT_SIZE];
    for (int order = 0; gc_address_list_next(&patterns, pattern); order++)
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
        gc_text_append(known, sizeof known, "%s%s %s", i ? ", " : "", list->items[i].name,
                       list->items[i].host);
    return gc_fail_invalid("GC_INTERFACE is \"%s\", which matches no interface that is up: %s",
                           patterns, known);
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
            wanted = list->items[k].family != next.family ||
                     strcmp(list->items[k].name, next.name) != 0;
        if (wanted)
            list->items[kept++] = next;
    }
    if (kept == 0)
        return fail_to_match(list, patterns);
    list->count = kept;
    qsort(list->items, kept, sizeof *list->items, compare);
    return GC_OK;
}

const gc_interface *gc_interfaces_find(const gc_interfaces *list, const char *host)
{
    for (int i = 0; i < list->count; i++)
        if (strcmp(list->items[i].host, host) == 0)
            return &list->items[i];
    return NULL;
}
