#include "operators/model.h"

#include "operators/executor.h"
#include "operators/select.h"

enum {
    ANNOUNCEMENT = 8
};

static int ceiling_log(int number)
{
    int log = 0;
    while (1 << log < number)
        log++;
    return log;
}

test_cost test_model_part(const test_way *way, int n, size_t m)
{
    int log = ceiling_log(n), uneven = 1 << log != n;
    switch (way->algorithm) {
    case GC_ALGORITHM_DOUBLING:
        uneven &= way->kind < GC_SCAN;
        return (test_cost){.rounds = log, .bytes = (log * m) << uneven, .peers = log << uneven};
    case GC_ALGORITHM_HALVING:
        if (way->kind != GC_REDUCE_SCATTER)
            return (test_cost){.rounds = 2 * log,
                               .bytes = uneven ? 4 * m : 2 * m * (n - 1) / n,
                               .peers = log << uneven};
        return (test_cost){
            .rounds = log, .bytes = uneven ? 3 * m * n : m * (n - 1), .peers = log << uneven};
    case GC_ALGORITHM_BINOMIAL:
        return (test_cost){.rounds = log, .bytes = log * m, .peers = log};
    case GC_ALGORITHM_PIPELINE:
        return (test_cost){.rounds = log, .bytes = 2 * m, .peers = 3};
    case GC_ALGORITHM_BRUCK:
        return (test_cost){.rounds = log, .bytes = m * (n - 1), .peers = 2 * log - !uneven};
    default:
        if (way->kind == GC_ALLREDUCE)
            return (test_cost){.rounds = 2, .bytes = 2 * m * (n - 1) / n, .peers = n - 1};
        return (test_cost){.rounds = 1,
                           .bytes = (m + (way->kind >= GC_GATHER) * ANNOUNCEMENT) * (n - 1),
                           .peers = n - 1};
    }
}

test_cost test_model_call(test_way *way, int n, size_t m)
{
    gc_layout layout = {.size = n, .host_count = n, .most_on_a_host = 1};
    gc_call call = {.kind = way->kind, .size = n, .element_size = 1, .count = m, .layout = &layout};
    check_ok(gc_reducer_init(&call.reducer, GC_SUM, GC_UINT8));
    way->algorithm = call.algorithm = gc_algorithm_select(&call, false, GC_ALGORITHM_AUTO);
    size_t part = gc_part_size_select(&call);
    int waves = (int)((m - 1) / part / GC_EXECUTOR_LANES + 1);
    test_cost cost = test_model_part(way, n, m);
    /* Where data flows one way, each wave of parts follows the last by a round. */
    bool one_way =
        way->algorithm == GC_ALGORITHM_BINOMIAL || way->algorithm == GC_ALGORITHM_PIPELINE;
    cost.rounds = one_way ? cost.rounds + waves - 1 : cost.rounds * waves;
    return cost;
}
