#include "operators/select.h"

#include "base/bits.h"
#include "transport/shm/segment.h"

const char *const gc_algorithm_names[GC_ALGORITHM_COUNT + 1] = {
    [GC_ALGORITHM_AUTO] = "auto",         [GC_ALGORITHM_SHARED] = "shared",
    [GC_ALGORITHM_SLICED] = "sliced",     [GC_ALGORITHM_DOUBLING] = "doubling",
    [GC_ALGORITHM_HALVING] = "halving",   [GC_ALGORITHM_DIRECT] = "direct",
    [GC_ALGORITHM_BINOMIAL] = "binomial", [GC_ALGORITHM_PIPELINE] = "pipeline",
    [GC_ALGORITHM_BRUCK] = "bruck",       [GC_ALGORITHM_TREE] = "tree"};

enum {
    LARGEST_PART = 512 << 10,
    SMALLEST_EXCHANGE = 4 << 10,
    LANE_SCRATCH = (6 << 20) / GC_EXECUTOR_LANES
};

static int peers_of(const gc_call *call)
{
    return call->layout->host_count > 1 ? call->layout->host_count : call->size;
}

static bool holds(const gc_call *call, gc_condition condition)
{
    if (condition == GC_ALWAYS)
        return true;
    bool converts = call->reducer.partial_size != call->element_size;
    if (condition == GC_IF_CHEAP_OP)
        return call->reducer.kernels && !converts;
    return __builtin_popcount(peers_of(call)) > 1 || (converts && gc_layout_is_flat(call->layout));
}

static bool can_run(const gc_call *call, bool shared, gc_algorithm algorithm)
{
    const gc_implementation *code = gc_implementation_of(call->kind, algorithm);
    if (!code->on_host)
        return !code->needs_flat_layout || gc_layout_is_flat(call->layout);
    /* A reduction cannot split an element between chunks. */
    return shared &&
           (!gc_kind_reduces(call->kind) ||
            call->element_size <= (code->uses_pair_buffers ? gc_segment_pair_buffer_size(call->size)
                                                           : GC_BUFFER_SIZE));
}

static bool follows_own_tree(const gc_call *call)
{
    if (!call->tree || !gc_implementation_of(call->kind, GC_ALGORITHM_TREE)->build)
        return false;
    /* A subtree's ranks are not adjacent, so a non-commutative function cannot follow it. */
    return !gc_kind_reduces(call->kind) || call->reducer.commutative;
}

gc_algorithm gc_algorithm_select(const gc_call *call, bool shared, gc_algorithm forced)
{
    if (follows_own_tree(call))
        return GC_ALGORITHM_TREE;
    const gc_rule *rules = gc_kind_info_of(call->kind)->rules, *rule;
    for (rule = rules; forced && rule->algorithm; rule++)
        if (rule->algorithm == forced && can_run(call, shared, forced))
            return forced;
    for (rule = rules; rule[1].algorithm; rule++)
        if (gc_call_bytes(call) <= rule->most_bytes && peers_of(call) <= rule->most_peers &&
            holds(call, rule->condition) && can_run(call, shared, rule->algorithm))
            break;
    return rule->algorithm;
}

/* How many times its part the busiest rank may need as scratch: one for each input it takes in. */
static size_t scratch_factor(const gc_call *call)
{
    if (call->algorithm == GC_ALGORITHM_TREE)
        return 2 * gc_least((size_t)call->tree->fanout + 1, call->size);
    size_t within =
        gc_layout_is_flat(call->layout) ? 0 : gc_ceiling_log2(call->layout->most_on_a_host);
    size_t levels = gc_ceiling_log2(peers_of(call));
    size_t between = call->algorithm == GC_ALGORITHM_DOUBLING   ? 2 * levels
                     : call->algorithm == GC_ALGORITHM_BINOMIAL ? levels
                                                                : 2;
    return within + between + 2; /* Two more for widening and narrowing. */
}

size_t gc_part_size_select(const gc_call *call)
{
    if (call->kind == GC_BROADCAST) /* Smaller parts fill a deep tree sooner. */
        return call->size > 4 ? LARGEST_PART / 2 : LARGEST_PART;
    size_t blocks = gc_call_block_count(call);
    if (gc_kind_reduces(call->kind)) {
        size_t elements = gc_least(LARGEST_PART, LANE_SCRATCH / scratch_factor(call)) / blocks /
                          call->reducer.partial_size;
        return (elements ? elements : 1) * call->element_size;
    }
    /* Only Bruck's algorithm packs the blocks. */
    size_t part = (size_t)2 * LARGEST_PART / blocks;
    size_t smallest = call->algorithm == GC_ALGORITHM_BRUCK ? 1 : SMALLEST_EXCHANGE;
    return part > smallest ? part : smallest;
}
