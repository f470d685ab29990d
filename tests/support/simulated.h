/*
 * A bare network within one process, which takes every liberty that transport/transport.h allows.
 * Nothing arrives until a step is taken or its recipient polls.
 */
#ifndef GC_TESTS_SIMULATED_H
#define GC_TESTS_SIMULATED_H

#include "transport/transport.h"

extern const gc_transport_ops test_simulated_transport;

/*
 * For peers 0 to size - 1. In a `storm`, steps come in a random order, and a send may be read only
 * when it arrives, or overtake one with another tag.
 */
void test_simulated_begin(int size, bool storm, uint64_t seed);
void test_simulated_end(void);

/* How many steps could be taken now. */
int test_simulated_steps(void);
/* Takes one, though in a storm a slow peer's is often put off. */
void test_simulated_step(void);

/* Loses all that is on its way between the two. The next send of `first` to `second` fails. */
void test_simulated_reset(int first, int second);

typedef struct test_traffic {
    bool used;
    size_t bytes, unreceived_sends;
} test_traffic;

test_traffic test_simulated_traffic(int from, int to);

#endif
