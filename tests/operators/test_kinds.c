/* The table of kinds is consistent, so that a mistake in a new row shows here. */
#include "operators/select.h"
#include "support/check.h"

#include <limits.h>

static bool exists(gc_kind kind, gc_algorithm algorithm)
{
    const gc_implementation *code = gc_implementation_of(kind, algorithm);
    assert_false(code->build && code->on_host);
    return code->build || code->on_host;
}

static void rules_and_algorithms_match(void **state)
{
    (void)state;
    for (int kind = 0; kind < GC_KIND_LIMIT; kind++) {
        if (!gc_kind_is_collective(kind))
            continue;
        assert_true(kind < GC_PUBLIC_KIND_LIMIT);
        bool has_rule[GC_ALGORITHM_COUNT] = {0};
        for (const gc_rule *rule = gc_kind_info_of(kind)->rules; rule->algorithm; rule++)
            has_rule[rule->algorithm] = true;
        for (int algorithm = 0; algorithm < GC_ALGORITHM_COUNT; algorithm++)
            if (algorithm != GC_ALGORITHM_TREE) /* The group's topology chooses that one. */
                assert_int_equal(has_rule[algorithm], exists(kind, algorithm));
    }
}

static void the_last_rule_runs_any_call(void **state)
{
    (void)state;
    for (int kind = 0; kind < GC_KIND_LIMIT; kind++) {
        if (!gc_kind_is_collective(kind))
            continue;
        const gc_rule *last = gc_kind_info_of(kind)->rules;
        while (last[1].algorithm)
            last++;
        assert_true(last->most_peers == INT_MAX && last->most_bytes == SIZE_MAX);
        assert_int_equal(last->condition, GC_ALWAYS);
        const gc_implementation *code = gc_implementation_of(kind, last->algorithm);
        assert_true(code->build && !code->needs_flat_layout);
    }
}

static void everything_has_a_name(void **state)
{
    (void)state;
    for (int algorithm = 0; algorithm < GC_ALGORITHM_COUNT; algorithm++)
        assert_non_null(gc_algorithm_names[algorithm]);
    for (int kind = 0; kind < GC_KIND_LIMIT; kind++)
        if (gc_kind_is_collective(kind))
            assert_non_null(gc_kind_info_of(kind)->name);
}

static void other_numbers_are_no_collectives(void **state)
{
    (void)state;
    const int others[] = {INT_MIN, -1, 0, GC_SEND, GC_RECEIVE, GC_KIND_POLL, GC_KIND_LIMIT, 255};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        assert_false(gc_kind_is_collective(others[i]) || gc_kind_has_root(others[i]));
    assert_string_equal(gc_kind_name(255), "an unknown operation");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(rules_and_algorithms_match),
                                       cmocka_unit_test(the_last_rule_runs_any_call),
                                       cmocka_unit_test(everything_has_a_name),
                                       cmocka_unit_test(other_numbers_are_no_collectives)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
