#ifndef GC_INFO_NETWORK_H
#define GC_INFO_NETWORK_H

/* Says which provider and interfaces a job would use on this host, and why. */
void print_network(void);

#endif
