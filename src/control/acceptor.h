/* The sockets that listen at one TCP port, one for each address. A zeroed acceptor is closed. */
#ifndef GC_CONTROL_ACCEPTOR_H
#define GC_CONTROL_ACCEPTOR_H

#include "control/socket.h"

typedef struct gc_acceptor {
    int fds[GC_MOST_ADDRESSES];
    int count;
} gc_acceptor;

/*
 * One attempt, whose lookup ends at `deadline`. `bound` gets what tasks should connect to.
 * GC_ERR_TIMEOUT means a name that does not lead to this host, or not yet.
 */
gc_status gc_acceptor_open(gc_acceptor *acceptor, const char *address, gc_time deadline,
                           char bound[GC_ADDRESS_TEXT_SIZE]);

/* At each of `addresses` that this host has. A wildcard means both families, and port 0 any. */
gc_status gc_acceptor_open_at(gc_acceptor *acceptor, const gc_sockaddrs *addresses);

/* A task's port under failover, for a `connection` to a driver that has sent those `flags`. */
gc_status gc_acceptor_open_beside(gc_acceptor *acceptor, int connection, gc_challenge_flags flags,
                                  gc_contact *own);

/* Where a driver that has this acceptor tells its tasks to listen. */
gc_challenge_flags gc_acceptor_flags(const gc_acceptor *acceptor);
gc_sockaddrs gc_acceptor_addresses(const gc_acceptor *acceptor);

/* Whether a caller waits before `deadline`. */
bool gc_acceptor_await(const gc_acceptor *acceptor, gc_time deadline);
/* Like accept(): -1 and errno on failure. */
int gc_acceptor_accept(const gc_acceptor *acceptor);

void gc_acceptor_close(gc_acceptor *acceptor);

#endif
