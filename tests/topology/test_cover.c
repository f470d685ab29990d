#include "support/check.h"
#include "support/graphs.h"

enum {
    MOST_VERTICES = 4096,
    MOST_EDGES = 20000
};

static gc_edge edges[MOST_EDGES];
static bool covering[MOST_VERTICES];

/* Checks that the cover is one and has no vertex to spare, and returns its size. */
static int cover(int size, int count)
{
    check(count <= MOST_EDGES);
    memset(covering, true, sizeof covering);
    check_ok(gc_vertex_cover(size, edges, count, covering));
    bool needed[MOST_VERTICES] = {0};
    for (int i = 0; i < count; i++) {
        int one = edges[i].ends[0], other = edges[i].ends[1];
        check(covering[one] || covering[other]);
        needed[one] |= !covering[other];
        needed[other] |= !covering[one];
    }
    int total = 0;
    for (int vertex = 0; vertex < size; vertex++) {
        check(covering[vertex] == needed[vertex]);
        total += covering[vertex];
    }
    return total;
}

static void check_against_brute_force(uint64_t seed, int size, int percent)
{
    int count = draw_graph(seed, size, percent, edges);
    cover(size, count);
    uint32_t expected = cover_by_brute_force(size, edges, count);
    for (int vertex = 0; vertex < size; vertex++)
        if (covering[vertex] != (expected >> vertex & 1))
            fail_msg("seed %d: vertex %d of %d", (int)seed, vertex, size);
}

static void small_graphs_match_brute_force(void **state)
{
    (void)state;
    for (int seed = 0; seed < 3000; seed++)
        check_against_brute_force(seed, 1 + seed % 13, 5 + seed % 89);
    for (int seed = 0; seed < 3; seed++)
        check_against_brute_force(seed, 22, 15 + 10 * seed);
}

static void each_small_component_of_a_large_graph_is_exact(void **state)
{
    (void)state;
    int count = 0, parts = 200, part_size = 12, expected = 0;
    for (int part = 0; part < parts; part++) {
        int added = draw_graph(part, part_size, 40, edges + count);
        expected += __builtin_popcount(cover_by_brute_force(part_size, edges + count, added));
        for (; added; added--, count++)
            for (int end = 0; end < 2; end++)
                edges[count].ends[end] = edges[count].ends[end] * parts + part;
    }
    assert_int_equal(cover(part_size * parts, count), expected);
}

static int join_sides(int first, int second)
{
    int count = 0;
    for (int low = 0; low < first; low++)
        for (int high = first; high < first + second; high++)
            edges[count++] = (gc_edge){{low, high}};
    return count;
}

static void of_two_sides_the_smaller_is_taken_and_else_the_later(void **state)
{
    (void)state;
    const int sides[][2] = {{1, 4095}, {4095, 1}, {99, 100}, {100, 99}, {100, 100}, {32, 32}};
    for (size_t i = 0; i < sizeof sides / sizeof *sides; i++) {
        int first = sides[i][0], second = sides[i][1];
        assert_int_equal(cover(first + second, join_sides(first, second)),
                         first < second ? first : second);
        check(covering[0] == (first < second));
    }
}

static void a_long_path_is_exact(void **state)
{
    (void)state;
    int size = 1001;
    for (int i = 0; i + 1 < size; i++)
        edges[i] = (gc_edge){{(i + 1) * 3 % size, (i + 2) * 3 % size}};
    assert_int_equal(cover(size, size - 1), size / 2);
}

static void large_graphs_get_a_cover_with_nothing_to_spare(void **state)
{
    (void)state;
    const int sizes[] = {40, 64, 65, 200};
    for (int seed = 0; seed < 40; seed++) {
        int size = sizes[seed % 4];
        cover(size, draw_graph(seed, size, 2 + seed, edges));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_graphs_match_brute_force),
        cmocka_unit_test(each_small_component_of_a_large_graph_is_exact),
        cmocka_unit_test(of_two_sides_the_smaller_is_taken_and_else_the_later),
        cmocka_unit_test(a_long_path_is_exact),
        cmocka_unit_test(large_graphs_get_a_cover_with_nothing_to_spare),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
