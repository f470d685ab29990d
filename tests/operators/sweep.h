/* Running trials on real tasks: through every algorithm, and on subgroups of any shape. */
#ifndef GC_TESTS_OPERATORS_SWEEP_H
#define GC_TESTS_OPERATORS_SWEEP_H

#include "operators/kind.h"
#include "operators/trial.h"
#include "support/job.h"

enum {
    TEST_MOST_TASKS = 64,
    TEST_WAYS = 42,
    /* More than the executor's lanes hold at once, and than all shared buffers do. */
    TEST_LARGE = 2200 << 10
};

/* A kind, and an algorithm that GC_ALGORITHM can force on it. */
typedef struct test_way {
    gc_kind kind;
    gc_algorithm algorithm;
} test_way;

extern const test_way test_ways[TEST_WAYS];

static inline bool test_way_is_schedule(const test_way *way)
{
    return gc_implementation_of(way->kind, way->algorithm)->build != NULL;
}

typedef struct test_circle {
    gc_task *task;
    gc_group *group;
    test_shape shape;
    int hosts[TEST_MOST_TASKS];
    bool is_mapped; /* Sweeps use gc_alloc(), and only the algorithms that it matters to. */
} test_circle;

/* Whether TEST_EXHAUSTIVE asks for a test's whole matrix. */
bool test_is_exhaustive(void);

/* Loads libfabric now, which spares each forked task the time. */
void test_preload_fabric(void);

/* Runs the job with itself as the context. */
void test_run_described(test_job job);

/* Makes a group of the job's first `size` tasks, and returns whether this task is one. */
bool test_circle_open(test_circle *circle, gc_task *task, const test_job *job, int size,
                      int fanout);
void test_circle_close(test_circle *circle);

/* Does for the task's next calls what GC_ALGORITHM does for all. */
void test_circle_force(const test_circle *circle, gc_algorithm algorithm);

/* Whether the way is worth forcing here. Otherwise another would run in its place. */
bool test_circle_suits(const test_circle *circle, const test_way *way);

/* Every way with nothing, one element, and small and middling buffers; one in `rarity` large too.
 */
void test_circle_sweep(const test_circle *circle, uint64_t seed, int rarity);

#endif
