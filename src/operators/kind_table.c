/*
 * A row for each kind of call: its buffers, its algorithms, and the rules that choose among them.
 * bench/collectives/thresholds.py measures where the rules' limits lie.
 */
#include "operators/kind.h"

#include "operators/algorithms/algorithms.h"
#include "operators/host/algorithms.h"
#include "operators/host/mapped.h"
#include "operators/staged/algorithms.h"

#include <limits.h>

#define ANY_SIZE SIZE_MAX
#define ANY_PEERS INT_MAX
#define ALGORITHMS(...) ((const gc_implementation[GC_ALGORITHM_COUNT]){__VA_ARGS__})
#define RULES(...) ((const gc_rule[]){__VA_ARGS__, {0}})

/* clang-format off */
/* No rule may depend on a size that only a block's two ends know. */
static const gc_implementation exchange_algorithms[GC_ALGORITHM_COUNT] = {
    [GC_ALGORITHM_SHARED] = {.on_host = gc_shared_exchange},
    [GC_ALGORITHM_DIRECT] = {.build = gc_direct_exchange}};
static const gc_rule exchange_rules[] = {
    {GC_ALGORITHM_SHARED, ANY_PEERS, ANY_SIZE, GC_ALWAYS},
    {GC_ALGORITHM_DIRECT, ANY_PEERS, ANY_SIZE, GC_ALWAYS}, {0}};

static const gc_implementation scan_algorithms[GC_ALGORITHM_COUNT] = {
    [GC_ALGORITHM_SHARED] = {.on_host = gc_shared_scan},
    [GC_ALGORITHM_DOUBLING] = {.build = gc_doubling_scan}};
static const gc_rule scan_rules[] = {
    {GC_ALGORITHM_SHARED, 16, ANY_SIZE, GC_ALWAYS},
    {GC_ALGORITHM_SHARED, ANY_PEERS, 2 << 10, GC_ALWAYS},
    {GC_ALGORITHM_DOUBLING, ANY_PEERS, ANY_SIZE, GC_ALWAYS}, {0}};

const gc_kind_info gc_kind_table[GC_KIND_LIMIT] = {
    [GC_BARRIER] = {
        .name = "barrier",
        .synchronises = true,
        .algorithms = ALGORITHMS(
            [GC_ALGORITHM_SHARED] = {.on_host = gc_shared_barrier},
            [GC_ALGORITHM_LEADER] = {.on_host = gc_staged_whole, .is_staged = true},
            [GC_ALGORITHM_DOUBLING] = {.build = gc_doubling_allreduce},
            [GC_ALGORITHM_TREE] = {.build = gc_own_tree_reduce}),
        .rules = RULES(
            {GC_ALGORITHM_SHARED, ANY_PEERS, ANY_SIZE, GC_ALWAYS},
            {GC_ALGORITHM_LEADER, ANY_PEERS, ANY_SIZE, GC_ALWAYS},
            {GC_ALGORITHM_DOUBLING, ANY_PEERS, ANY_SIZE, GC_ALWAYS})},

    [GC_BROADCAST] = {
        .name = "broadcast",
        .send = GC_ONE_BLOCK, .recv = GC_ONE_BLOCK, .root = GC_ROOT_SENDS,
        .takes_codec = true, .pull = gc_pull_broadcast,
        .algorithms = ALGORITHMS(
            [GC_ALGORITHM_SHARED] = {.on_host = gc_shared_broadcast},
            [GC_ALGORITHM_LEADER] = {.on_host = gc_staged_whole, .is_staged = true},
            [GC_ALGORITHM_MULTILEADER] = {.on_host = gc_staged_whole, .is_staged = true},
            [GC_ALGORITHM_BINOMIAL] = {.build = gc_tree_broadcast},
            [GC_ALGORITHM_PIPELINE] = {.build = gc_tree_broadcast},
            [GC_ALGORITHM_TREE] = {.build = gc_own_tree_broadcast}),
        .rules = RULES(
            {GC_ALGORITHM_SHARED, ANY_PEERS, ANY_SIZE, GC_ALWAYS},
            {GC_ALGORITHM_LEADER, ANY_PEERS, 256 << 10, GC_ALWAYS},
            {GC_ALGORITHM_MULTILEADER, ANY_PEERS, ANY_SIZE, GC_ALWAYS},
            {GC_ALGORITHM_BINOMIAL, ANY_PEERS, 256 << 10, GC_ALWAYS},
            {GC_ALGORITHM_PIPELINE, ANY_PEERS, ANY_SIZE, GC_ALWAYS})},

    [GC_REDUCE] = {
        .name = "reduce",
        .send = GC_ONE_BLOCK, .recv = GC_ONE_BLOCK, .root = GC_ROOT_RECEIVES,
        .reduces = true, .takes_codec = true,
        .algorithms = ALGORITHMS(
            [GC_ALGORITHM_SHARED] = {.on_host = gc_shared_reduce},
            [GC_ALGORITHM_LEADER] = {.on_host = gc_staged_whole, .is_staged = true},
            [GC_ALGORITHM_MULTILEADER] = {.on_host = gc_staged_whole, .is_staged = true,
                                          .uses_pair_buffers = true},
            [GC_ALGORITHM_SLICED] = {.on_host = gc_sliced_reduce, .uses_pair_buffers = true},
            [GC_ALGORITHM_BINOMIAL] = {.build = gc_binomial_reduce},
            [GC_ALGORITHM_HALVING] = {.build = gc_halving_reduce},
            [GC_ALGORITHM_TREE] = {.build = gc_own_tree_reduce}),
        .rules = RULES(
            {GC_ALGORITHM_SHARED, 2, ANY_SIZE, GC_IF_CHEAP_OP},
            {GC_ALGORITHM_SHARED, 4, 64 << 10, GC_IF_CHEAP_OP},
            {GC_ALGORITHM_SHARED, 8, 16 << 10, GC_IF_CHEAP_OP},
            {GC_ALGORITHM_SHARED, ANY_PEERS, 8 << 10, GC_ALWAYS},
            {GC_ALGORITHM_SLICED, ANY_PEERS, ANY_SIZE, GC_ALWAYS},
            {GC_ALGORITHM_LEADER, ANY_PEERS, 128 << 10, GC_ALWAYS},
            {GC_ALGORITHM_MULTILEADER, ANY_PEERS, ANY_SIZE, GC_ALWAYS},
            {GC_ALGORITHM_BINOMIAL, 15, ANY_SIZE, GC_ALWAYS},
            {GC_ALGORITHM_BINOMIAL, ANY_PEERS, 512 << 10, GC_ALWAYS},
            {GC_ALGORITHM_HALVING, ANY_PEERS, ANY_SIZE, GC_ALWAYS})},

    [GC_ALLREDUCE] = {
        .name = "allreduce",
        .send = GC_ONE_BLOCK, .recv = GC_ONE_BLOCK,
        .reduces = true, .synchronises = true, .takes_codec = true, .pull = gc_pull_allreduce,
        .algorithms = ALGORITHMS(
            [GC_ALGORITHM_SHARED] = {.on_host = gc_shared_allreduce},
            [GC_ALGORITHM_LEADER] = {.on_host = gc_staged_whole, .is_staged = true},
            [GC_ALGORITHM_MULTILEADER] = {.on_host = gc_staged_whole, .is_staged = true,
                                          .uses_pair_buffers = true},
            [GC_ALGORITHM_SLICED] = {.on_host = gc_sliced_reduce, .uses_pair_buffers = true},
            [GC_ALGORITHM_DOUBLING] = {.build = gc_doubling_allreduce},
            [GC_ALGORITHM_HALVING] = {.build = gc_halving_allreduce},
            [GC_ALGORITHM_DIRECT] = {.build = gc_direct_allreduce},
            [GC_ALGORITHM_TREE] = {.build = gc_own_tree_reduce}),
        .rules = RULES(
            {GC_ALGORITHM_SHARED, 4, 16 << 10, GC_IF_CHEAP_OP},
            {GC_ALGORITHM_SHARED, 8, 4 << 10, GC_ALWAYS},
            {GC_ALGORITHM_SHARED, ANY_PEERS, 2 << 10, GC_ALWAYS},
            {GC_ALGORITHM_SLICED, ANY_PEERS, ANY_SIZE, GC_ALWAYS},
            {GC_ALGORITHM_LEADER, ANY_PEERS, 128 << 10, GC_ALWAYS},
            {GC_ALGORITHM_MULTILEADER, ANY_PEERS, ANY_SIZE, GC_ALWAYS},
            {GC_ALGORITHM_DOUBLING, 2, 4 << 20, GC_IF_CHEAP_OP},
            {GC_ALGORITHM_DOUBLING, 2, 128 << 10, GC_ALWAYS},
            {GC_ALGORITHM_DOUBLING, ANY_PEERS, 24 << 10, GC_ALWAYS},
            {GC_ALGORITHM_HALVING, ANY_PEERS, 128 << 10, GC_ALWAYS},
            {GC_ALGORITHM_DIRECT, 8, ANY_SIZE, GC_IF_HALVING_WASTES},
            {GC_ALGORITHM_HALVING, ANY_PEERS, ANY_SIZE, GC_ALWAYS})},

    [GC_QUANTISED_ALLREDUCE] = {
        .name = "quantised allreduce",
        .send = GC_ONE_BLOCK, .recv = GC_ONE_BLOCK,
        .reduces = true, .quantises = true, .synchronises = true,
        .algorithms = ALGORITHMS(
            [GC_ALGORITHM_DIRECT] = {.build = gc_quantised_build, .run = gc_quantised_run}),
        .rules = RULES({GC_ALGORITHM_DIRECT, ANY_PEERS, ANY_SIZE, GC_ALWAYS})},

    [GC_REDUCE_SCATTER] = {
        .name = "reduce-scatter",
        .send = GC_BLOCK_PER_RANK, .recv = GC_ONE_BLOCK,
        .reduces = true, .synchronises = true, .pull = gc_pull_reduce_scatter,
        .algorithms = ALGORITHMS(
            [GC_ALGORITHM_SHARED] = {.on_host = gc_shared_reduce_scatter, .uses_pair_buffers = true},
            [GC_ALGORITHM_LEADER] = {.on_host = gc_staged_packed, .is_staged = true},
            [GC_ALGORITHM_MULTILEADER] = {.on_host = gc_staged_blocks, .is_staged = true,
                                          .needs_equal_hosts = true, .uses_pair_buffers = true},
            [GC_ALGORITHM_HALVING] = {.build = gc_halving_reduce_scatter},
            [GC_ALGORITHM_DIRECT] = {.build = gc_direct_reduce_scatter, .needs_flat_layout = true},
            [GC_ALGORITHM_TREE] = {.build = gc_own_tree_reduce}),
        .rules = RULES(
            {GC_ALGORITHM_SHARED, ANY_PEERS, ANY_SIZE, GC_ALWAYS},
            {GC_ALGORITHM_LEADER, ANY_PEERS, 128 << 10, GC_IF_FEW_BLOCKS},
            {GC_ALGORITHM_MULTILEADER, ANY_PEERS, ANY_SIZE, GC_ALWAYS},
            {GC_ALGORITHM_LEADER, ANY_PEERS, ANY_SIZE, GC_ALWAYS},
            {GC_ALGORITHM_HALVING, ANY_PEERS, 8 << 10, GC_ALWAYS},
            {GC_ALGORITHM_DIRECT, 8, ANY_SIZE, GC_ALWAYS},
            {GC_ALGORITHM_HALVING, ANY_PEERS, ANY_SIZE, GC_ALWAYS})},

    [GC_ALLGATHER] = {
        .name = "allgather",
        .send = GC_ONE_BLOCK, .recv = GC_BLOCK_PER_RANK,
        .synchronises = true, .pull = gc_pull_allgather,
        .algorithms = ALGORITHMS(
            [GC_ALGORITHM_SHARED] = {.on_host = gc_shared_allgather},
            [GC_ALGORITHM_LEADER] = {.on_host = gc_staged_packed, .is_staged = true},
            [GC_ALGORITHM_MULTILEADER] = {.on_host = gc_staged_blocks, .is_staged = true,
                                          .needs_equal_hosts = true},
            [GC_ALGORITHM_BRUCK] = {.build = gc_bruck_allgather},
            [GC_ALGORITHM_DIRECT] = {.build = gc_direct_exchange, .needs_flat_layout = true}),
        .rules = RULES(
            {GC_ALGORITHM_SHARED, ANY_PEERS, ANY_SIZE, GC_ALWAYS},
            {GC_ALGORITHM_LEADER, ANY_PEERS, 128 << 10, GC_IF_FEW_BLOCKS},
            {GC_ALGORITHM_MULTILEADER, ANY_PEERS, ANY_SIZE, GC_ALWAYS},
            {GC_ALGORITHM_LEADER, ANY_PEERS, ANY_SIZE, GC_ALWAYS},
            {GC_ALGORITHM_BRUCK, ANY_PEERS, 16 << 10, GC_ALWAYS},
            {GC_ALGORITHM_DIRECT, 8, ANY_SIZE, GC_ALWAYS},
            {GC_ALGORITHM_BRUCK, ANY_PEERS, ANY_SIZE, GC_ALWAYS})},

    [GC_GATHER] = {
        .name = "gather",
        .send = GC_ONE_BLOCK, .recv = GC_BLOCK_PER_RANK, .root = GC_ROOT_RECEIVES,
        .pairwise_counts = true, .takes_codec = true,
        .algorithms = exchange_algorithms, .rules = exchange_rules},

    [GC_SCATTER] = {
        .name = "scatter",
        .send = GC_BLOCK_PER_RANK, .recv = GC_ONE_BLOCK, .root = GC_ROOT_SENDS,
        .pairwise_counts = true,
        .algorithms = exchange_algorithms, .rules = exchange_rules},

    [GC_ALLTOALL] = {
        .name = "alltoall",
        .send = GC_BLOCK_PER_RANK, .recv = GC_BLOCK_PER_RANK,
        .synchronises = true, .pairwise_counts = true,
        .algorithms = ALGORITHMS(
            [GC_ALGORITHM_SHARED] = {.on_host = gc_shared_exchange},
            [GC_ALGORITHM_MULTILEADER] = {.on_host = gc_staged_alltoall, .is_staged = true,
                                          .needs_equal_hosts = true,
                                          .suits = gc_staged_alltoall_suits},
            [GC_ALGORITHM_DIRECT] = {.build = gc_direct_exchange}),
        .rules = RULES(
            {GC_ALGORITHM_SHARED, ANY_PEERS, ANY_SIZE, GC_ALWAYS},
            {GC_ALGORITHM_MULTILEADER, ANY_PEERS, ANY_SIZE, GC_ALWAYS},
            {GC_ALGORITHM_DIRECT, ANY_PEERS, ANY_SIZE, GC_ALWAYS})},

    [GC_SCAN] = {
        .name = "scan",
        .send = GC_ONE_BLOCK, .recv = GC_ONE_BLOCK,
        .reduces = true, .scans = true,
        .algorithms = scan_algorithms, .rules = scan_rules},

    [GC_EXCLUSIVE_SCAN] = {
        .name = "exclusive scan",
        .send = GC_ONE_BLOCK, .recv = GC_ONE_BLOCK,
        .reduces = true, .scans = true, .skips_own = true,
        .algorithms = scan_algorithms, .rules = scan_rules},

    [GC_SEND] = {.name = "send"},
    [GC_RECEIVE] = {.name = "receive"},
    [GC_KIND_POLL] = {.name = "gc_group_poll"},
    [GC_KIND_AGREE] = {.name = "gc_group_agree"},
    [GC_KIND_SPLIT] = {.name = "gc_group_split"},
};
/* clang-format on */
