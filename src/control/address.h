/* IPv4 and IPv6 addresses: their text and their kinds. */
#ifndef GC_CONTROL_ADDRESS_H
#define GC_CONTROL_ADDRESS_H

#include "control/protocol.h"

#include <netinet/in.h>

enum {
    GC_HOST_TEXT_SIZE = 256,
    GC_ADDRESS_TEXT_SIZE = GC_HOST_TEXT_SIZE + 16,
    GC_MOST_ADDRESSES = 16 /* Of one name, or of one host. */
};

typedef struct gc_host_port {
    char host[GC_HOST_TEXT_SIZE];
    unsigned port;
} gc_host_port;

/* Never an IPv4-mapped one. */
typedef union gc_sockaddr {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} gc_sockaddr;

/* IPv4 comes first, so that tasks which have the choice all make the same one. */
typedef struct gc_sockaddrs {
    gc_sockaddr items[GC_MOST_ADDRESSES];
    int count;
} gc_sockaddrs;

/* `address` is "host", "host:port" or "[host]:port". */
gc_status gc_address_split(const char *address, gc_host_port *parts);
void gc_address_format(const char *host, unsigned port, char address[GC_ADDRESS_TEXT_SIZE]);

/* Copies the first address of a `list` with commas, and moves past it. False at the end. */
bool gc_address_list_next(const char **list, char address[GC_ADDRESS_TEXT_SIZE]);

/* Whether `host` is a number or a name kept for loopback, which mean the same always. */
bool gc_host_is_fixed(const char *host);
bool gc_numeric_host_is_ipv6(const char *host);

/* `address` is of either family, and may be IPv4-mapped. */
gc_sockaddr gc_sockaddr_from(const struct sockaddr *address);
/* False if `host` is not a number. */
bool gc_sockaddr_parse(const char *host, unsigned port, gc_sockaddr *address);
gc_contact gc_sockaddr_contact(const gc_sockaddr *address);
bool gc_sockaddr_is_loopback(const gc_sockaddr *address);
bool gc_sockaddr_is_wildcard(const gc_sockaddr *address);
bool gc_sockaddr_is_same_host(const gc_sockaddr *a, const gc_sockaddr *b);

/* Drops a repeat, and whatever has no room. */
void gc_sockaddrs_add(gc_sockaddrs *list, gc_sockaddr address, unsigned port);
bool gc_sockaddrs_have_loopback(const gc_sockaddrs *list);
/* Appends their hosts to `text`. */
void gc_sockaddrs_describe(const gc_sockaddrs *list, char *text, size_t size);

/* The one of `callee`'s hosts that `caller` is the likelier to reach. */
const char *gc_contact_choose_host(const gc_contact *callee, const gc_contact *caller);

#endif
