/* What the library knows about each kind of call. kind_table.c has a row for each. */
#ifndef GC_OPERATORS_KIND_H
#define GC_OPERATORS_KIND_H

#include "operators/call.h"

enum {
    GC_PUBLIC_KIND_LIMIT = 16, /* Above every gc_kind. */
    /* Other calls that take a place in a group's sequence. */
    GC_KIND_POLL = GC_PUBLIC_KIND_LIMIT,
    GC_KIND_AGREE,
    GC_KIND_SPLIT,
    GC_KIND_LIMIT
};

/* What a send or receive buffer holds. */
typedef enum gc_shape {
    GC_NO_BLOCK,
    GC_ONE_BLOCK,
    GC_BLOCK_PER_RANK
} gc_shape;

typedef enum gc_root_role {
    GC_NO_ROOT,
    GC_ROOT_SENDS,   /* No other rank has a send buffer. */
    GC_ROOT_RECEIVES /* No other rank has a receive buffer. */
} gc_root_role;

struct gc_host;
struct gc_schedule;
typedef void gc_build_fn(struct gc_schedule *schedule);
typedef gc_status gc_host_fn(struct gc_host *host, const gc_call *call);
/* Clears `pulled` if the ranks find that their buffers do not suit it. */
typedef gc_status gc_pull_fn(struct gc_host *host, const gc_call *call, bool *pulled);

/* One algorithm for one kind: either a schedule, or a function for ranks that share memory. */
typedef struct gc_implementation {
    gc_build_fn *build;
    gc_host_fn *on_host;
    gc_host_fn *run; /* Runs the schedules, if they share state or have work left after them. */
    bool (*suits)(const gc_layout *layout); /* A limit of its own, in place of one on elements. */
    bool is_staged; /* The function is for several hosts. Otherwise it is for one. */
    bool needs_flat_layout, needs_equal_hosts;
    bool uses_pair_buffers; /* Those may be smaller than the other shared buffers. */
} gc_implementation;

typedef enum gc_condition {
    GC_ALWAYS,
    GC_IF_FEW_BLOCKS,    /* The rule's limit holds for all the blocks together. */
    GC_IF_CHEAP_OP,      /* The operation is built in, and converts nothing. */
    GC_IF_HALVING_WASTES /* Halving's peers would not pair up, or it would send fp32 for fp16. */
} gc_condition;

/* When to choose an algorithm. */
typedef struct gc_rule {
    gc_algorithm algorithm;
    int most_peers;    /* Hosts where ranks share them, and otherwise ranks. */
    size_t most_bytes; /* Of one block. */
    gc_condition condition;
} gc_rule;

typedef struct gc_kind_info {
    const char *name;
    gc_shape send, recv;
    gc_root_role root;
    bool reduces;
    bool quantises;       /* Its floats travel as 8 bits, in blocks. */
    bool scans;           /* Each rank gets the reduction over those up to itself. */
    bool skips_own;       /* A scan that ends before each rank, so that rank 0 gets nothing. */
    bool synchronises;    /* No rank can finish before all have begun. */
    bool pairwise_counts; /* Only a block's two ends know its size, so no signature covers it. */
    bool takes_codec;     /* A named operator can run it on encoded values. */
    gc_pull_fn *pull;     /* Replaces a whole-host algorithm if the inputs are mapped. */
    const gc_implementation *algorithms; /* By gc_algorithm; NULL unless it is a collective. */
    const gc_rule *rules; /* The first that fits wins, or else the last. A zeroed one follows. */
} gc_kind_info;

extern const gc_kind_info gc_kind_table[GC_KIND_LIMIT];

/* For any number: one that is no kind gets an empty row. */
static inline const gc_kind_info *gc_kind_info_of(int kind)
{
    return &gc_kind_table[(unsigned)kind < GC_KIND_LIMIT ? kind : 0];
}

static inline const char *gc_kind_name(int kind)
{
    const char *name = gc_kind_info_of(kind)->name;
    return name ? name : "an unknown operation";
}

static inline bool gc_kind_is_collective(int kind)
{
    return gc_kind_info_of(kind)->algorithms != NULL;
}

static inline bool gc_kind_has_data(int kind)
{
    return gc_kind_info_of(kind)->send != GC_NO_BLOCK;
}

static inline bool gc_kind_has_root(int kind)
{
    return gc_kind_info_of(kind)->root != GC_NO_ROOT;
}

static inline bool gc_kind_reduces(int kind)
{
    return gc_kind_info_of(kind)->reduces;
}

static inline bool gc_kind_synchronises(int kind)
{
    return gc_kind_info_of(kind)->synchronises;
}

static inline bool gc_kind_has_pairwise_counts(int kind)
{
    return gc_kind_info_of(kind)->pairwise_counts;
}

static inline bool gc_kind_sends_per_rank(int kind)
{
    return gc_kind_info_of(kind)->send == GC_BLOCK_PER_RANK;
}

static inline bool gc_kind_receives_per_rank(int kind)
{
    return gc_kind_info_of(kind)->recv == GC_BLOCK_PER_RANK;
}

/* `kind` must be a collective. */
static inline const gc_implementation *gc_implementation_of(gc_kind kind, gc_algorithm algorithm)
{
    return &gc_kind_table[kind].algorithms[algorithm];
}

static inline bool gc_call_sends(const gc_call *call, int rank)
{
    return gc_kind_info_of(call->kind)->root != GC_ROOT_SENDS || rank == call->root;
}

static inline bool gc_call_receives(const gc_call *call, int rank)
{
    const gc_kind_info *kind = gc_kind_info_of(call->kind);
    return kind->root == GC_ROOT_RECEIVES ? rank == call->root : rank > 0 || !kind->skips_own;
}

static inline int gc_call_send_block_count(const gc_call *call)
{
    return gc_kind_sends_per_rank(call->kind) ? call->size : 1;
}

static inline int gc_call_recv_block_count(const gc_call *call)
{
    return gc_kind_receives_per_rank(call->kind) ? call->size : 1;
}

/* Of whichever buffer has more. The same on every rank. */
static inline size_t gc_call_block_count(const gc_call *call)
{
    return gc_kind_sends_per_rank(call->kind) ? call->size : gc_call_recv_block_count(call);
}

/* Whether `from` has a block for `to`. */
static inline bool gc_call_flows(const gc_call *call, int from, int to)
{
    return gc_call_sends(call, from) && gc_call_receives(call, to);
}

/* How many ranks' elements a scan reduces for this one. */
static inline int gc_call_scan_terms(const gc_call *call)
{
    return call->rank + !gc_kind_info_of(call->kind)->skips_own;
}

/* What this rank sends to `peer`. */
static inline gc_span gc_call_block_to(const gc_call *call, int peer)
{
    return gc_call_block(call, &call->send_blocks, gc_kind_sends_per_rank(call->kind) ? peer : 0);
}

/* Where this rank puts what `peer` sends it. */
static inline gc_span gc_call_block_from(const gc_call *call, int peer)
{
    return gc_call_block(call, &call->recv_blocks,
                         gc_kind_receives_per_rank(call->kind) ? peer : 0);
}

/* Whether every block that this rank sends is overwritten by one that it receives. */
static inline bool gc_call_swaps_in_place(const gc_call *call)
{
    return gc_kind_sends_per_rank(call->kind) && gc_kind_receives_per_rank(call->kind) &&
           call->send == call->recv;
}

/* Fails unless this rank expects just the `size` bytes that `peer` says it sends. */
gc_status gc_call_expect(const gc_call *call, int peer, size_t size);

#endif
