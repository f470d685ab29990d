/* The list of addresses, with commas, at which a job with failover can be joined. */
#ifndef GCRUN_ADDRESSES_H
#define GCRUN_ADDRESSES_H

#include <netdb.h>
#include <stdbool.h>

enum {
    ADDRESSES_MOST = 16,
    ADDRESS_BYTES = 96 /* Of one that is numeric. */
};

typedef struct address_parts {
    char host[NI_MAXHOST];
    char port[sizeof "65535"];
} address_parts;

/* Returns false if the list does not start with HOST:PORT or [HOST]:PORT. */
bool addresses_split_first(const char *list, address_parts *parts);

/*
 * Finds this host's numeric address on its route to the job, with the driver's port. It sends
 * nothing to the job. Returns false if there is no route but loopback.
 */
bool addresses_find_own(const char *list, char own[ADDRESS_BYTES]);

/*
 * Returns a copy of `list` that has `address`, for the caller to free; NULL if memory is out. The
 * first address stays, since it gives the port. The oldest of the others make room.
 */
char *addresses_add(const char *list, const char *address);

bool addresses_share_first(const char *list, const char *other);

#endif
