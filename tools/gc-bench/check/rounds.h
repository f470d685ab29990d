/*
 * Which pairs are measured when: a round robin of the hosts, in which none is in two pairs at once.
 * An endpoint is one interface of one host. Two hosts pair their first endpoints, then their second
 * and so on, in rounds of their own; a host that has fewer starts again from its first.
 */
#ifndef GC_BENCH_ROUNDS_H
#define GC_BENCH_ROUNDS_H

#include <stdbool.h>

typedef struct round_robin {
    int hosts;
    int *first; /* Host h has the endpoints from first[h] to before first[h + 1], at least one. */
    int fewest, most; /* Endpoints on one host. */
    int rounds;
} round_robin;

/* Borrows `first`. */
round_robin round_robin_of(int hosts, int *first);

/* The endpoints of the pair that `host` is in, the lower first. False if it rests in that round. */
bool round_robin_pair(const round_robin *plan, int round, int host, int ends[2]);

#endif
