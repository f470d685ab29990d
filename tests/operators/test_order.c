/* The same bits from every algorithm, layout, transport and message size. */
#include "operators/sweep.h"

#include "operators/select.h"
#include "task/group.h"

enum {
    MOST_RANKS = 17,
    LONG_COUNT = (16 << 20) / sizeof(float)
};

/* One seed for all, so every run must give the very same values. */
static void run(const test_circle *circle, const test_way *way, test_payload payload, size_t count)
{
    int size = circle->shape.size;
    test_trial trial = {.kind = way->kind,
                        .payload = payload,
                        .count = count,
                        .root = (int)(count % size),
                        .seed = 17};
    if (way->kind == GC_REDUCE_SCATTER)
        trial.count = (count + size - 1) / size;
    test_circle_force(circle, way->algorithm);
    test_trial_run(circle->group, &circle->shape, &trial);
}

static void sum_on_every_size(gc_task *task, gc_group *world, void *context)
{
    const test_job *job = context;
    uint64_t seed = (job->hosts ? job->hosts[1] + job->hosts[2] : 0) + (job->transport != NULL);
    bool shares = !job->hosts && !job->transport, all = test_is_exhaustive();
    for (int size = gc_group_size(world); size >= 1; size--) {
        test_circle circle;
        bool chosen = all || shares || size == MOST_RANKS || test_draw(seed, size, 0) % 4 == 0;
        if (!chosen || !test_circle_open(&circle, task, job, size, 0))
            continue;
        for (int i = 0; i < TEST_WAYS; i++) {
            const test_way *way = &test_ways[i];
            if (!gc_kind_reduces(way->kind) || !test_circle_suits(&circle, way))
                continue;
            run(&circle, way, TEST_FLOAT_SUM, 1);
            run(&circle, way, TEST_FLOAT_SUM, 300);
            if (all || test_draw(seed, size, i + 1) % (6 * size) == 0)
                run(&circle, way, TEST_FLOAT_SUM, LONG_COUNT);
        }
        test_circle_close(&circle);
    }
}

static void sums_are_canonical(void **state)
{
    test_job job = *(const test_job *)*state;
    job.size = MOST_RANKS;
    job.body = sum_on_every_size;
    test_run_described(job);
}

/* Rounding after each addition would lose every 1 that meets the 256. */
static void add_small_to_large(const test_circle *circle, const test_way *way)
{
    const uint16_t one = 0x3f80, two_hundred_fifty_six = 0x4380, two_hundred_sixty = 0x4382;
    int rank = gc_group_rank(circle->group);
    for (int holder = 0; holder < 5; holder++) {
        uint16_t own = rank == holder ? two_hundred_fifty_six : one, sum = 0;
        uint16_t inputs[] = {own, own, own, own, own};
        gc_collective collective = {.struct_size = sizeof collective,
                                    .kind = way->kind,
                                    .root = 3,
                                    .send = inputs,
                                    .recv = &sum,
                                    .count = 1,
                                    .type = GC_BFLOAT16,
                                    .op = GC_SUM};
        check_ok(gc_run(circle->group, &collective));
        if (way->kind != GC_SCAN || rank == 4)
            check(sum == (way->kind == GC_REDUCE && rank != 3 ? 0 : two_hundred_sixty));
    }
}

static void round_once_and_keep_rank_order(gc_task *task, gc_group *world, void *job)
{
    (void)world;
    const int fanouts[] = {0, 2, 5};
    for (int tree = 0; tree < 3; tree++) {
        test_circle circle;
        check(test_circle_open(&circle, task, job, 5, fanouts[tree]));
        for (int i = 0; i < TEST_WAYS; i++) {
            if (!gc_kind_reduces(test_ways[i].kind))
                continue;
            run(&circle, &test_ways[i], TEST_MATRIX, 3);
            run(&circle, &test_ways[i], TEST_MATRIX, 1004);
            if (test_ways[i].kind != GC_EXCLUSIVE_SCAN)
                add_small_to_large(&circle, &test_ways[i]);
        }
        test_circle_close(&circle);
    }
}

static void bfloat16_rounds_once_and_matrices_keep_rank_order(void **state)
{
    (void)state;
    const char *const layouts[] = {NULL, "ababa", "aabba"};
    for (int i = 0; i < 3; i++)
        test_run_described(
            (test_job){.size = 5, .body = round_once_and_keep_rank_order, .hosts = layouts[i]});
}

enum {
    NAN_RANKS = 6,
    NAN_COUNT = 5003 /* Several chunks, and a tail that no vector fills. */
};

/* Bit r of an element's index says whether rank r has a NaN there: of any sign, quiet or not. */
static uint32_t float_or_nan(int rank, size_t index)
{
    uint32_t drawn = (uint32_t)test_draw(1, rank, index);
    return index >> rank & 1 ? drawn | 0x7f810000 : (drawn & 0x807fffff) | 0x3f800000;
}

static void scan_nans(const test_circle *circle, gc_kind kind, gc_type type, const gc_op *op)
{
    static uint32_t input[NAN_COUNT], results[2][NAN_COUNT];
    int rank = gc_group_rank(circle->group), terms = rank + (kind == GC_SCAN);
    size_t size = gc_type_size(type), skipped = sizeof *input - size;
    /* A bfloat16 is the upper half of a float. */
    for (size_t i = 0; i < NAN_COUNT; i++)
        memcpy((char *)input + i * size, (char *)&(uint32_t){float_or_nan(rank, i)} + skipped,
               size);
    for (int way = 0; way < 2; way++) {
        gc_algorithm algorithm = way ? GC_ALGORITHM_DOUBLING : GC_ALGORITHM_SHARED;
        test_circle_force(circle, algorithm);
        gc_collective scan = {.struct_size = sizeof scan,
                              .kind = kind,
                              .send = input,
                              .recv = memset(results[way], 0, sizeof *results),
                              .count = NAN_COUNT,
                              .type = type,
                              .op = op};
        gc_plan plan;
        check_ok(gc_sequence_plan(circle->group->sequence, &scan, &plan));
        check(plan.call.algorithm == algorithm);
        check_ok(gc_run(circle->group, &scan));
    }
    for (size_t i = 0; i < NAN_COUNT; i++) {
        uint32_t bits[2] = {0};
        for (int way = 0; way < 2; way++)
            memcpy((char *)&bits[way] + skipped, (char *)results[way] + i * size, size);
        if (bits[0] != bits[1])
            fail_msg("%s of %s, rank %d, element %zu: %08x or %08x", gc_kind_name(kind),
                     gc_type_name(type), rank, i, bits[0], bits[1]);
        check(((bits[0] & 0x7fffffff) > 0x7f800000) == (i % (1U << terms) != 0));
    }
}

static void scan_nans_on_every_size(gc_task *task, gc_group *world, void *job)
{
    (void)world;
    test_circle circle;
    for (int size = NAN_RANKS; size > 1 && test_circle_open(&circle, task, job, size, 0); size--) {
        for (gc_kind kind = GC_SCAN; kind <= GC_EXCLUSIVE_SCAN; kind++) {
            scan_nans(&circle, kind, GC_FLOAT32, GC_AVG);
            scan_nans(&circle, kind, GC_BFLOAT16, GC_SUM);
        }
        test_circle_close(&circle);
    }
}

static void scans_agree_on_the_bits_of_nans(void **state)
{
    (void)state;
    test_run_described((test_job){.size = NAN_RANKS, .body = scan_nans_on_every_size});
}

/* Otherwise the tests above could pass with any order. */
static void the_inputs_tell_orders_apart(void **state)
{
    (void)state;
    const int together[] = {0, 0, 0, 0, 0}, alternating[] = {0, 1, 0, 1, 0};
    const test_shape shapes[] = {{5, together, 0}, {5, alternating, 0}, {5, together, 5}};
    int differences[3] = {0};
    for (uint64_t place = 0; place < 200; place++) {
        float sums[3], x[5];
        for (int rank = 0; rank < 5; rank++)
            test_payload_make(TEST_FLOAT_SUM, place, rank, &x[rank]);
        for (int i = 0; i < 3; i++)
            test_payload_reduce(TEST_FLOAT_SUM, place, &shapes[i], &sums[i]);
        check(sums[0] == ((x[0] + x[1]) + (x[2] + x[3])) + x[4]);
        check(sums[1] == ((x[0] + x[2]) + x[4]) + (x[1] + x[3]));
        check(sums[2] == x[0] + x[1] + x[2] + x[3] + x[4]);
        for (int i = 0; i < 3; i++)
            differences[i] += sums[i] != sums[(i + 1) % 3];
    }
    check(differences[0] > 10 && differences[1] > 10 && differences[2] > 10);
}

static void see_each_way_chosen(gc_task *task, gc_group *world, void *context)
{
    const test_job *job = context;
    check(task->config.forced_algorithm == GC_ALGORITHM_BRUCK);
    for (int i = 0; i < TEST_WAYS; i++) {
        if (gc_implementation_of(test_ways[i].kind, test_ways[i].algorithm)->is_staged !=
            (job->hosts != NULL))
            continue;
        gc_collective collective = {.kind = test_ways[i].kind, .type = GC_FLOAT32, .op = GC_SUM};
        gc_plan plan;
        task->config.forced_algorithm = test_ways[i].algorithm;
        check_ok(gc_sequence_plan(world->sequence, &collective, &plan));
        check(plan.call.algorithm == test_ways[i].algorithm);
    }
}

static void the_setting_reaches_each_algorithm(void **state)
{
    (void)state;
    test_run_described((test_job){.size = 3, .body = see_each_way_chosen, .algorithm = "bruck"});
    test_run_described(
        (test_job){.size = 4, .body = see_each_way_chosen, .algorithm = "bruck", .hosts = "abab"});
}

#define sums_on(name, layout, route)                                                               \
    {                                                                                              \
        "sums_are_canonical." name, sums_are_canonical, NULL, NULL, &(test_job)                    \
        {                                                                                          \
            .hosts = (layout), .transport = (route)                                                \
        }                                                                                          \
    }

/* An argument picks tests by name; it may hold a "*". */
int main(int argc, char **argv)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_inputs_tell_orders_apart),
        cmocka_unit_test(the_setting_reaches_each_algorithm),
        cmocka_unit_test(scans_agree_on_the_bits_of_nans),
        sums_on("shared", NULL, NULL),
        sums_on("fabric", NULL, "fabric"),
        sums_on("apart", "abcdefghijklmnopq", NULL),
        sums_on("unequal", "aaabbbbbcddddeeef", NULL),
        sums_on("alternating", "ababababababababa", NULL),
        sums_on("unequal_fabric", "aabbbccccdeeeeeff", "fabric"),
        cmocka_unit_test(bfloat16_rounds_once_and_matrices_keep_rank_order)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
