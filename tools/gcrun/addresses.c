#include "addresses.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Returns NULL after the last address. */
static const char *next_address(const char *address)
{
    const char *comma = strchr(address, ',');
    return comma ? comma + 1 : NULL;
}

/* Connecting a datagram socket only looks up the route. */
static bool find_source(const struct addrinfo *target, char *host, size_t room)
{
    struct sockaddr_storage local;
    socklen_t size = sizeof local;
    int fd = socket(target->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    bool found =
        connect(fd, target->ai_addr, target->ai_addrlen) == 0 &&
        getsockname(fd, (struct sockaddr *)&local, &size) == 0 &&
        getnameinfo((struct sockaddr *)&local, size, host, room, NULL, 0, NI_NUMERICHOST) == 0;
    close(fd);
    return found && strncmp(host, "127.", 4) != 0 && strcmp(host, "::1") != 0;
}

bool addresses_split_first(const char *list, address_parts *parts)
{
    return sscanf(list, "[%1024[^]]]:%5[0-9]", parts->host, parts->port) == 2 ||
           sscanf(list, "%1024[^:,]:%5[0-9]", parts->host, parts->port) == 2;
}

static bool find_own_towards(const char *address, int family, char own[ADDRESS_BYTES])
{
    address_parts parts;
    char host[ADDRESS_BYTES - sizeof "[]:65535"];
    struct addrinfo hints = {.ai_family = family, .ai_socktype = SOCK_DGRAM}, *targets;
    if (!addresses_split_first(address, &parts) ||
        getaddrinfo(parts.host, parts.port, &hints, &targets) != 0)
        return false;
    bool found = false;
    for (const struct addrinfo *each = targets; each && !found; each = each->ai_next)
        found = find_source(each, host, sizeof host);
    freeaddrinfo(targets);
    if (found)
        snprintf(own, ADDRESS_BYTES, family == AF_INET ? "%s:%s" : "[%s]:%s", host, parts.port);
    return found;
}

bool addresses_find_own(const char *list, char own[ADDRESS_BYTES])
{
    /* The library, too, tries a name's IPv4 addresses first. */
    for (const char *each = list; each; each = next_address(each))
        if (find_own_towards(each, AF_INET, own) || find_own_towards(each, AF_INET6, own))
            return true;
    return false;
}

char *addresses_add(const char *list, const char *address)
{
    int count = 0, first_length = (int)strcspn(list, ",");
    for (const char *each = list; each; each = next_address(each), count++)
        if (addresses_share_first(each, address))
            return strdup(list);

    const char *kept = list + first_length;
    for (; count >= ADDRESSES_MOST; count--)
        kept = strchrnul(kept + 1, ',');
    char *longer;
    return asprintf(&longer, "%.*s%s,%s", first_length, list, kept, address) < 0 ? NULL : longer;
}

bool addresses_share_first(const char *list, const char *other)
{
    size_t length = strcspn(list, ",");
    return strcspn(other, ",") == length && strncmp(list, other, length) == 0;
}
