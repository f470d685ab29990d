/*
 * One collective, described alike on every rank, and one rank's buffers for it. Each rank draws its
 * own alignment, offsets and in-place form. Whatever is not a block is guard bytes.
 */
#ifndef GC_TESTS_OPERATORS_TRIAL_H
#define GC_TESTS_OPERATORS_TRIAL_H

#include "operators/payload.h"

#include <gc/collective.h>

enum {
    TEST_MOST_RANKS = 1024,
    TEST_KINDS = 11
};

typedef struct test_trial {
    gc_kind kind;
    test_payload payload;
    size_t count; /* With `unequal`, the most that a block holds. */
    bool unequal;
    int root;
    uint64_t seed;      /* With the same one, a longer buffer starts with the same values. */
    bool learns;        /* An alltoall's receivers are not given their counts. */
    gc_task *mapped_by; /* Allocates the buffers, unless it is NULL. */
} test_trial;

typedef struct test_buffer {
    char *memory, *base;
    size_t size;
    int blocks;
    size_t *counts, *offsets;
    bool scattered, is_mapped;
} test_buffer;

typedef struct test_part {
    gc_collective collective;
    test_trial trial;
    test_shape shape;
    int rank;
    bool in_place, learns;
    test_buffer send, recv;
} test_part;

/* Every kind of collective in turn. */
gc_kind test_kind_at(int turn);

/* A seeded trial whose largest buffer has about `bytes` bytes. */
test_trial test_trial_draw(gc_kind kind, int size, size_t bytes, uint64_t seed);

void test_part_prepare(test_part *part, const test_trial *trial, const test_shape *shape, int rank);

/* Checks the results, the inputs and the guard bytes, and frees the buffers. */
void test_part_verify(test_part *part);

/* Prepares, runs and verifies. */
void test_trial_run(gc_group *group, const test_shape *shape, const test_trial *trial);

#endif
