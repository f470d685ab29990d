/* Two peers, 0 and 1, in this process, joined by any transport. */
#ifndef GC_TESTS_TRANSPORT_PAIR_H
#define GC_TESTS_TRANSPORT_PAIR_H

#include "support/check.h"
#include "transport/transport.h"

/* A test's initial state. */
typedef struct test_kind {
    enum {
        TEST_SHM,
        TEST_FABRIC,
        TEST_SIMULATED
    } medium;
    bool reliable;
    bool counts;  /* A listener counts the transfers that end, and takes their errors. */
    bool matches; /* It also gives each arriving send `arrival`. */
    uint64_t seed;
} test_kind;

typedef struct test_side {
    gc_transport *transport;
    bool address_is_owed; /* It gets the other's at its next poll, as if from a driver. */
    int openings;
    gc_header header;
    gc_transfer arrival, next_arrival;
    int ends, failures, last_error;
} test_side;

extern test_side test_pair[2];

/* For cmocka. */
int test_pair_open(void **state);
int test_pair_close(void **state);

void test_lose(int peer);
void test_post(int peer, gc_transfer *transfer);
gc_status test_poll(int peer);
void test_poll_both(void);
/* Polls until nothing is pending. */
void test_settle(void);

#endif
