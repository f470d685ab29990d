#include "operators/select.h"

#include "base/bits.h"
#include "operators/host/algorithms.h"
#include "reduce/quantise.h"

const char *const gc_algorithm_names[GC_ALGORITHM_COUNT + 1] = {
    [GC_ALGORITHM_AUTO] = "auto",         [GC_ALGORITHM_SHARED] = "shared",
    [GC_ALGORITHM_SLICED] = "sliced",     [GC_ALGORITHM_DOUBLING] = "doubling",
    [GC_ALGORITHM_HALVING] = "halving",   [GC_ALGORITHM_DIRECT] = "direct",
    [GC_ALGORITHM_BINOMIAL] = "binomial", [GC_ALGORITHM_PIPELINE] = "pipeline",
    [GC_ALGORITHM_BRUCK] = "bruck",       [GC_ALGORITHM_TREE] = "tree",
    [GC_ALGORITHM_LEADER] = "leader",     [GC_ALGORITHM_MULTILEADER] = "multileader"};

enum {
    LARGEST_PART = 512 << 10,
    SMALLEST_EXCHANGE = 4 << 10,
    LANE_SCRATCH = (6 << 20) / GC_EXECUTOR_LANES
};

static int peers_of(const gc_call *call)
{
    return call->layout->host_count > 1 ? call->layout->host_count : call->size;
}

static bool fits(const gc_call *call, const gc_rule *rule)
{
    gc_condition condition = rule->condition;
    size_t most = rule->most_bytes;
    if (condition == GC_IF_FEW_BLOCKS)
        most /= gc_call_block_count(call);
    if (gc_call_bytes(call) > most || peers_of(call) > rule->most_peers)
        return false;
    if (condition == GC_ALWAYS || condition == GC_IF_FEW_BLOCKS)
        return true;
    bool converts = call->reducer.partial_size != call->element_size;
    if (condition == GC_IF_CHEAP_OP)
        return call->reducer.kernels && !converts;
    return __builtin_popcount(peers_of(call)) > 1 || (converts && gc_layout_is_flat(call->layout));
}

static bool can_run(const gc_call *call, bool shared, gc_algorithm algorithm)
{
    const gc_implementation *code = gc_implementation_of(call->kind, algorithm);
    const gc_layout *layout = call->layout;
    if (!code->on_host)
        return !code->needs_flat_layout || gc_layout_is_flat(layout);
    int most = layout->most_on_a_host;
    if (!shared || most == 1 || code->is_staged != (layout->host_count > 1) ||
        (code->needs_equal_hosts && layout->fewest_on_a_host < most))
        return false;
    size_t room =
        code->uses_pair_buffers ? gc_segment_pair_buffer_size(most) : gc_segment_buffer_size(most);
    if ((gc_kind_has_pairwise_counts(call->kind) || code->is_staged) &&
        gc_exchange_table_size(most) > gc_segment_buffer_size(most))
        return false;
    if (code->suits)
        return code->suits(layout);
    /* Reductions and stages cannot split an element between chunks. */
    return !(gc_kind_reduces(call->kind) || code->is_staged) || call->element_size <= room;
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
        if (fits(call, rule) && can_run(call, shared, rule->algorithm))
            break;
    return rule->algorithm;
}

bool gc_streams_select(const gc_call *call)
{
    size_t bytes = gc_call_bytes(call) * gc_call_recv_block_count(call);
    if (bytes < GC_LEAST_CACHE_SHARE)
        return false;
    const gc_layout *layout = call->layout;
    size_t share = gc_cache_share(gc_layout_host_size(layout, layout->host_of[call->rank]));
    if (bytes / (1 + gc_kind_reduces(call->kind)) <
        share) /* A reduction pays another pass for it. */
        return false;
    /* A result that replaces its own input is in the cache already. */
    if (call->kind == GC_REDUCE_SCATTER)
        return call->recv != call->send + gc_call_block_to(call, call->rank).offset;
    return call->recv != call->send ||
           !(gc_kind_reduces(call->kind) || gc_call_swaps_in_place(call));
}

/* How many times its part the busiest rank may need as scratch: one for each input it takes in. */
static size_t scratch_factor(const gc_call *call)
{
    if (call->algorithm == GC_ALGORITHM_TREE)
        return 2 * gc_least((size_t)call->tree->fanout + 1, call->size);
    if (gc_kind_info_of(call->kind)->scans) /* Whatever the hosts. */
        return 3 * gc_ceiling_log2(call->size) + 2;
    size_t within =
        gc_layout_is_flat(call->layout) ? 0 : gc_ceiling_log2(call->layout->most_on_a_host);
    size_t levels = gc_ceiling_log2(peers_of(call));
    size_t between = call->algorithm == GC_ALGORITHM_DOUBLING   ? 2 * levels
                     : call->algorithm == GC_ALGORITHM_BINOMIAL ? levels
                                                                : 2;
    return within + between + 2; /* Two more for widening and narrowing. */
}

/*
 * As large as the scratch allows, to keep a long link full, and with as many blocks for one peer as
 * for another. Unless a host must first sum its ranks' inputs, all the scratch is 8-bit.
 */
static size_t quantised_part_size(const gc_call *call)
{
    size_t factor = gc_layout_is_flat(call->layout) ? 1 : scratch_factor(call);
    size_t most = LANE_SCRATCH / factor, unit = sizeof(float) * GC_QUANTISED_BLOCK * peers_of(call);
    return most < unit ? unit : most / unit * unit;
}

size_t gc_part_size_select(const gc_call *call)
{
    if (gc_kind_info_of(call->kind)->quantises)
        return quantised_part_size(call);
    if (call->kind == GC_BROADCAST) /* Smaller parts fill a deep tree sooner. */
        return call->size > 4 ? LARGEST_PART / 2 : LARGEST_PART;
    size_t blocks = gc_call_block_count(call);
    if (gc_kind_reduces(call->kind)) {
        size_t elements = gc_least(LARGEST_PART, LANE_SCRATCH / scratch_factor(call)) / blocks /
                          call->reducer.partial_size;
        return (elements ? elements : 1) * call->element_size;
    }
    /* Bruck's algorithm packs the blocks. The others need scratch only for those that they swap. */
    if (call->algorithm == GC_ALGORITHM_BRUCK)
        return (2 * LARGEST_PART + blocks - 1) / blocks;
    size_t part = LANE_SCRATCH / blocks;
    return part > SMALLEST_EXCHANGE ? part : SMALLEST_EXCHANGE;
}
