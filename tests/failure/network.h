/* The hosts of tests/support/with-hosts, numbered from 0. */
#ifndef GC_TESTS_FAILURE_NETWORK_H
#define GC_TESTS_FAILURE_NETWORK_H

#include <stdbool.h>

/* The switch's address; it fails the test outside those private namespaces. */
const char *network_switch(void);

/* Moves this process to `host`. */
void network_enter(int host);

/* Chooses libfabric's provider for each host once, for all later processes to inherit. */
void network_prepare(int host_count);

/* Runs a shell command on `host`. */
void network_run(int host, const char *command);

/* Has nftables drop what `host` exchanges with `other`, or with everyone if that is -1. */
void network_cut(int host, int other);
void network_mend(int host);

/* As a firewall may, has `host` answer the other hosts' TCP with resets until it is mended. */
void network_reject(int host);

/* Resets this process's connections to other tasks. A signal handler may call it. */
void network_reset_own_connections(void);

/* Resets those to the driver too, and returns how many there were. */
int network_reset_all_connections(void);

/* Resets this process's ends of its connections to `port`. */
void network_reset_connections_to(int port);

/* Whether nftables works here. */
bool network_can_cut(void);

#endif
