#include "control/address.h"

#include "base/error.h"
#include "base/text.h"

#include <fnmatch.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

gc_status gc_address_split(const char *address, gc_host_port *parts)
{
    const char *start = address, *end = strrchr(address, ':'), *port = "0";
    if (address[0] == '[' && strchr(address, ']')) {
        start++;
        end = strchr(address, ']');
        port = end[1] == ':' ? end + 2 : end[1] ? "" : "0";
    } else if (end && end == strchr(address, ':')) {
        port = end + 1;
    } else {
        end = address + strlen(address);
    }
    size_t digits = strspn(port, "0123456789");
    long number = strtol(port, NULL, 10);
    if (end == start || end - start >= GC_HOST_TEXT_SIZE || digits == 0 || port[digits] ||
        number > UINT16_MAX)
        return gc_fail(GC_ERR_INVALID, "\"%s\" is not an address of the form host:port", address);
    snprintf(parts->host, sizeof parts->host, "%.*s", (int)(end - start), start);
    parts->port = (unsigned)number;
    return GC_OK;
}

bool gc_numeric_host_is_ipv6(const char *host)
{
    return strchr(host, ':');
}

void gc_address_format(const char *host, unsigned port, char address[GC_ADDRESS_TEXT_SIZE])
{
    snprintf(address, GC_ADDRESS_TEXT_SIZE, gc_numeric_host_is_ipv6(host) ? "[%s]:%u" : "%s:%u",
             host, port);
}

bool gc_address_list_next(const char **list, char address[GC_ADDRESS_TEXT_SIZE])
{
    *list += strspn(*list, ", ");
    int length = (int)strcspn(*list, ", ");
    snprintf(address, GC_ADDRESS_TEXT_SIZE, "%.*s", length, *list);
    *list += length;
    return length > 0;
}

bool gc_host_is_fixed(const char *host)
{
    static const char *const names[] = {"localhost",    "localhost[.46]*",  "*.localhost",
                                        "*.localhost.", "ip[46]-localhost", "ip[46]-loopback"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (fnmatch(names[i], host, FNM_CASEFOLD) == 0)
            return true;
    return gc_sockaddr_parse(host, 0, &(gc_sockaddr){0});
}

gc_sockaddr gc_sockaddr_from(const struct sockaddr *address)
{
    gc_sockaddr own = {.v6 = {0}};
    memcpy(&own, address, address->sa_family == AF_INET6 ? sizeof own.v6 : sizeof own.v4);
    if (own.any.sa_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&own.v6.sin6_addr))
        return own;
    gc_sockaddr plain = {.v6 = {0}};
    plain.v4 = (struct sockaddr_in){.sin_family = AF_INET,
                                    .sin_port = own.v6.sin6_port,
                                    .sin_addr.s_addr = own.v6.sin6_addr.s6_addr32[3]};
    return plain;
}

bool gc_sockaddr_parse(const char *host, unsigned port, gc_sockaddr *address)
{
    struct addrinfo *found;
    if (getaddrinfo(host, NULL, &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &found))
        return false;
    *address = gc_sockaddr_from(found->ai_addr);
    address->v4.sin_port = htons(port);
    freeaddrinfo(found);
    return true;
}

gc_contact gc_sockaddr_contact(const gc_sockaddr *address)
{
    gc_contact contact = {.port = ntohs(address->v4.sin_port)};
    getnameinfo(&address->any, sizeof *address, contact.host, sizeof contact.host, NULL, 0,
                NI_NUMERICHOST);
    return contact;
}

bool gc_sockaddr_is_loopback(const gc_sockaddr *address)
{
    if (address->any.sa_family == AF_INET)
        return ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

bool gc_sockaddr_is_wildcard(const gc_sockaddr *address)
{
    if (address->any.sa_family == AF_INET)
        return address->v4.sin_addr.s_addr == INADDR_ANY;
    return IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
}

bool gc_sockaddr_is_same_host(const gc_sockaddr *a, const gc_sockaddr *b)
{
    return a->any.sa_family == b->any.sa_family &&
           (a->any.sa_family == AF_INET ? a->v4.sin_addr.s_addr == b->v4.sin_addr.s_addr
                                        : IN6_ARE_ADDR_EQUAL(&a->v6.sin6_addr, &b->v6.sin6_addr));
}

void gc_sockaddrs_add(gc_sockaddrs *list, gc_sockaddr address, unsigned port)
{
    if (list->count == GC_MOST_ADDRESSES)
        return;
    for (int i = 0; i < list->count; i++)
        if (gc_sockaddr_is_same_host(&list->items[i], &address))
            return;
    int place = list->count++;
    for (; place && list->items[place - 1].any.sa_family > address.any.sa_family; place--)
        list->items[place] = list->items[place - 1];
    address.v4.sin_port = htons(port);
    list->items[place] = address;
}

bool gc_sockaddrs_have_loopback(const gc_sockaddrs *list)
{
    for (int i = 0; i < list->count; i++)
        if (gc_sockaddr_is_loopback(&list->items[i]))
            return true;
    return false;
}

void gc_sockaddrs_describe(const gc_sockaddrs *list, char *text, size_t size)
{
    for (int i = 0; i < list->count; i++)
        gc_text_append(text, size, "%s%s", i ? " and " : "",
                       gc_sockaddr_contact(&list->items[i]).host);
}

/* IPv4 is tried first, so a process that has joined over IPv6 may have no other way. */
const char *gc_contact_choose_host(const gc_contact *callee, const gc_contact *caller)
{
    bool came_over_ipv6 = gc_numeric_host_is_ipv6(caller->host);
    bool takes_other = gc_numeric_host_is_ipv6(callee->host)
                           ? !came_over_ipv6 && !caller->other_host[0]
                           : came_over_ipv6;
    return takes_other && callee->other_host[0] ? callee->other_host : callee->host;
}
