/* Runs every rank's real schedules over the simulated network, and measures what they cost. */
#ifndef GC_TESTS_OPERATORS_NETWORK_H
#define GC_TESTS_OPERATORS_NETWORK_H

#include "operators/call.h"
#include "operators/trial.h"

typedef enum test_weather {
    /* Each round, all ranks do what they can and then every message arrives. */
    TEST_LOCKSTEP,
    /*
     * Ranks and messages go in a seeded order, some far slower than others. A send is either
     * buffered at once or read only on delivery, and may be reported done later still. Between some
     * pairs messages overtake; between the others, one without a receive holds up those behind it.
     */
    TEST_STORM
} test_weather;

/* Each is the most of any rank, except the last. */
typedef struct test_cost {
    int rounds;   /* In lockstep. */
    size_t bytes; /* Sent or received, whichever is more. */
    int peers;    /* Ranks sent to or received from. */
    int crossers; /* How many ranks have a peer on another host. */
} test_cost;

/* Runs the trial on every rank, and checks all buffers. `ran` gets the algorithm chosen. */
test_cost test_network_run(const test_shape *shape, const test_trial *trial, test_weather weather,
                           gc_algorithm forced, gc_algorithm *ran);

#endif
