/* The real schedules on a simulated network: their results, and the costs in docs/algorithms.md. */
#include "operators/model.h"

#include "control/protocol.h"
#include "operators/executor.h"
#include "operators/select.h"

static int hosts[TEST_MOST_RANKS];

static test_shape even_shape(int size, int per_host, int fanout)
{
    for (int rank = 0; rank < size; rank++)
        hosts[rank] = rank / per_host;
    return (test_shape){size, hosts, fanout};
}

/* One host, one for each rank, runs of ranks, or hosts picked at random; sometimes with a tree. */
static test_shape drawn_shape(int size, uint64_t seed)
{
    uint64_t drawn = test_draw(seed, 7, 7);
    int host_count = 1 + (int)((drawn >> 8) % size);
    test_shape shape = even_shape(size,
                                  drawn % 5 == 0   ? size
                                  : drawn % 5 == 1 ? 1
                                                   : host_count,
                                  (drawn >> 32) % 6 ? 0 : 1 + (int)((drawn >> 40) % 5));
    for (int rank = 0; drawn % 5 > 2 && rank < size; rank++)
        hosts[rank] = (int)(test_draw(seed, 8, rank) % host_count);
    return shape;
}

static void weather_a_storm(const test_way *way, const test_shape *shape, size_t bytes,
                            uint64_t seed)
{
    test_trial trial = test_trial_draw(way->kind, shape->size, bytes, seed);
    gc_algorithm ran;
    if (test_way_is_schedule(way))
        test_network_run(shape, &trial, TEST_STORM, way->algorithm, &ran);
}

static void small_groups_get_the_serial_result(void **state)
{
    (void)state;
    for (int round = 0; round < (test_is_exhaustive() ? 40 : 1); round++) {
        for (int size = 2; size <= 35; size++) {
            for (int way = 0; way < TEST_WAYS; way++) {
                uint64_t seed = test_draw(round, size, way);
                test_shape shape = drawn_shape(size, seed);
                weather_a_storm(&test_ways[way], &shape, seed % 8 ? seed % 997 : 0, seed);
            }
        }
    }
}

static void buffers_of_many_parts_get_the_serial_result(void **state)
{
    (void)state;
    for (int round = 0; round < (test_is_exhaustive() ? 100 : 2); round++) {
        for (int way = 0; way < TEST_WAYS; way++) {
            uint64_t seed = test_draw(round, 0, way);
            test_shape shape = drawn_shape(3 + (int)(seed % 9), seed);
            weather_a_storm(&test_ways[way], &shape, TEST_LARGE + seed % TEST_LARGE, seed);
        }
    }
}

/* All pairs talk, so that simulating it takes time and memory by the square of the size. */
static bool is_all_to_all(const test_way *way)
{
    return way->algorithm == GC_ALGORITHM_DIRECT && way->kind != GC_GATHER &&
           way->kind != GC_SCATTER;
}

static void large_groups_get_the_serial_result(void **state)
{
    (void)state;
    const int sizes[] = {1024, 513, 1023, 1000, 129};
    for (int round = 0; round < (test_is_exhaustive() ? 10 : 1); round++) {
        for (int way = 0; way < TEST_WAYS; way++) {
            uint64_t seed = test_draw(round, 1, way);
            int size = sizes[(round + way) % 4];
            if (is_all_to_all(&test_ways[way]) && !test_is_exhaustive())
                size = sizes[4];
            test_shape shape = drawn_shape(size, seed);
            weather_a_storm(&test_ways[way], &shape, 64, seed);
        }
    }
}

static test_cost measure(const test_way *way, const test_shape *shape, size_t bytes)
{
    test_trial trial = {.kind = way->kind, .payload = TEST_BYTE_SUM, .count = bytes, .seed = 1};
    gc_algorithm ran;
    test_cost cost = test_network_run(shape, &trial, TEST_LOCKSTEP, way->algorithm, &ran);
    check(ran == way->algorithm);
    return cost;
}

static void expect(const test_way *way, int size, test_cost cost, test_cost bound, bool exact)
{
    bool within =
        cost.rounds <= bound.rounds && cost.bytes <= bound.bytes && cost.peers <= bound.peers;
    bool equal =
        cost.rounds == bound.rounds && cost.bytes == bound.bytes && cost.peers == bound.peers;
    if (exact ? !equal : !within)
        fail_msg("%s %s on %d ranks: %d rounds, %zu bytes, %d peers; documented: %d, %zu, %d",
                 gc_algorithm_names[way->algorithm], gc_kind_name(way->kind), size, cost.rounds,
                 cost.bytes, cost.peers, bound.rounds, bound.bytes, bound.peers);
}

/* Slices come out whole: a multiple of every size's power of two, or of the size itself. */
static size_t bytes_for(const test_way *way, int peers)
{
    if (way->kind != GC_ALLREDUCE && way->kind != GC_REDUCE)
        return way->kind == GC_BARRIER ? 0 : 3;
    return way->algorithm == GC_ALGORITHM_HALVING  ? TEST_MOST_RANKS
           : way->algorithm == GC_ALGORITHM_DIRECT ? peers
                                                   : 3;
}

static void check_costs_on(int size)
{
    test_shape shape = even_shape(size, 1, 0);
    for (const test_way *way = test_ways; way < test_ways + TEST_WAYS; way++) {
        if (!test_way_is_schedule(way) ||
            (is_all_to_all(way) && size > 128 && !test_is_exhaustive()))
            continue;
        size_t bytes = bytes_for(way, size);
        expect(way, size, measure(way, &shape, bytes), test_model_part(way, size, bytes),
               (size & (size - 1)) == 0 || way->algorithm == GC_ALGORITHM_DIRECT);
    }
}

/* Counting finds no fault of memory that the storms would not, and takes long there. */
static void skip_if_sanitized(void)
{
#if defined(__SANITIZE_ADDRESS__)
    skip();
#endif
}

static void costs_grow_as_documented(void **state)
{
    (void)state;
    skip_if_sanitized();
    for (int size = 5; size <= (test_is_exhaustive() ? 140 : 33); size++)
        check_costs_on(size);
    const int sizes[] = {257, 1024, 256, 511, 512, 513, 768, 1023};
    for (int i = 0; i < (test_is_exhaustive() ? 8 : 2); i++)
        check_costs_on(sizes[i]);
}

/* With the library's own choice of algorithm, and as many parts as memory allows here. */
static void the_projection_counts_what_the_network_does(void **state)
{
    (void)state;
    skip_if_sanitized();
    const struct {
        int size;
        size_t bytes;
    } cases[] = {{1024, 4 << 10}, {256, 64 << 10}, {16, 3 << 20}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        test_shape shape = even_shape(cases[i].size, 1, 0);
        for (gc_kind kind = GC_BROADCAST; kind <= GC_ALLGATHER; kind++) {
            size_t bytes = cases[i].bytes / (kind >= GC_REDUCE_SCATTER ? shape.size : 1);
            test_way way = {kind, GC_ALGORITHM_AUTO};
            test_cost projected = test_model_call(&way, shape.size, bytes);
            expect(&way, shape.size, measure(&way, &shape, bytes), projected, true);
        }
    }
}

static void only_leaders_cross_between_hosts(void **state)
{
    (void)state;
    const int host_count = 32, per_host = 8, inner = 3;
    test_shape shape = even_shape(host_count * per_host, per_host, 0);
    for (const test_way *way = test_ways; way < test_ways + TEST_WAYS; way++) {
        if (!test_way_is_schedule(way) || way->kind >= GC_SCAN ||
            (way->algorithm == GC_ALGORITHM_DIRECT && way->kind != GC_ALLREDUCE))
            continue;
        test_cost cost = measure(way, &shape, bytes_for(way, host_count));
        test_cost between = test_model_part(way, host_count, 0);
        check(cost.crossers == host_count);
        check(cost.rounds <= between.rounds + 2 * inner);
        check(cost.peers <=
              between.peers + (way->kind >= GC_REDUCE_SCATTER ? per_host - 1 : inner));
    }
}

static void a_groups_own_tree_costs_its_depth(void **state)
{
    (void)state;
    const struct {
        int size, fanout, depth;
    } trees[] = {{1023, 2, 9}, {341, 4, 4}, {73, 8, 2}};
    const size_t m = 5;
    for (int i = 0; i < 3; i++) {
        int size = trees[i].size, fanout = trees[i].fanout, depth = trees[i].depth;
        test_shape shape = even_shape(size, 4, fanout);
        for (gc_kind kind = GC_BROADCAST; kind <= GC_ALLREDUCE; kind++) {
            test_way way = {kind, GC_ALGORITHM_TREE};
            int both = kind == GC_ALLREDUCE;
            test_cost formula = {
                .rounds = depth << both, .bytes = (fanout + both) * m, .peers = fanout + 1};
            expect(&way, size, measure(&way, &shape, m), formula, true);
        }
    }
}

/* Only the schedules are built, so no buffer is touched. */
static size_t scratch_of(const test_way *way, const gc_layout *layout, int rank)
{
    static char buffer[1];
    size_t count = (size_t)1 << 30;
    gc_call call = {.kind = way->kind,
                    .algorithm = way->algorithm,
                    .rank = rank,
                    .size = layout->size,
                    .send = buffer,
                    .recv = buffer,
                    .element_size = 2,
                    .count = count,
                    .send_blocks.count = count,
                    .recv_blocks.count = count,
                    .layout = layout};
    check_ok(gc_reducer_init(&call.reducer, GC_SUM, GC_BFLOAT16));
    gc_executor executor = {0};
    gc_executor_begin(&executor, &call, NULL);
    gc_schedule *schedule = &executor.lanes[0].schedule;
    gc_schedule_reset(schedule, &call, (gc_span){0, executor.part_size});
    executor.build(schedule);
    size_t scratch = GC_EXECUTOR_LANES * schedule->scratch_used;
    gc_executor_release(&executor);
    return scratch;
}

static void scratch_stays_small_at_any_size(void **state)
{
    (void)state;
    const int shapes[][2] = {{2, 1}, {6, 1}, {1024, 1}, {513, 1}, {1024, 64}, {1000, 9}};
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        int size = shapes[i][0];
        gc_layout layout;
        check_ok(gc_layout_init(&layout, even_shape(size, shapes[i][1], 0).hosts, size, false));
        for (const test_way *way = test_ways; way < test_ways + TEST_WAYS; way++) {
            if (!test_way_is_schedule(way) || way->kind == GC_BARRIER ||
                (way->algorithm == GC_ALGORITHM_DIRECT && way->kind != GC_ALLREDUCE && size > 8))
                continue;
            for (int host = 0; host < layout.host_count; host += 1 + layout.host_count / 9)
                assert_in_range(scratch_of(way, &layout, layout.first[host]), 0, 6 << 20);
        }
        gc_layout_release(&layout);
    }
}

/* An argument picks tests by name; it may hold a "*". */
int main(int argc, char **argv)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_groups_get_the_serial_result),
        cmocka_unit_test(buffers_of_many_parts_get_the_serial_result),
        cmocka_unit_test(large_groups_get_the_serial_result),
        cmocka_unit_test(costs_grow_as_documented),
        cmocka_unit_test(the_projection_counts_what_the_network_does),
        cmocka_unit_test(only_leaders_cross_between_hosts),
        cmocka_unit_test(a_groups_own_tree_costs_its_depth),
        cmocka_unit_test(scratch_stays_small_at_any_size)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
