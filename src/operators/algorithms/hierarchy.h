/*
 * The two levels of a host-aware algorithm, and the steps that they all share. One level is the
 * ranks of this rank's host, the other the hosts' leaders. In a flat layout every rank is a leader.
 */
#ifndef GC_OPERATORS_ALGORITHMS_HIERARCHY_H
#define GC_OPERATORS_ALGORITHMS_HIERARCHY_H

#include "operators/schedule.h"

typedef struct gc_level {
    const gc_call *call;
    int size;
    int index;        /* This rank's; among the leaders, its leader's. */
    int root;         /* The index of the leader, or of the leader that is the call's root. */
    const int *ranks; /* Of a host; NULL for the leaders. */
} gc_level;

/* Labels of messages: a phase, plus a number of the algorithm's own. */
enum {
    GC_PHASE_TO_LEADER = 0,
    GC_PHASE_REDUCE = 1 << 24,
    GC_PHASE_DISTRIBUTE = 2 << 24,
    GC_PHASE_FROM_LEADER = 3 << 24
};

gc_level gc_level_of_host(const gc_call *call);
/* A host's leader is the call's root if it is there, and otherwise its lowest rank. */
gc_level gc_level_of_leaders(const gc_call *call);
int gc_level_rank(const gc_level *level, int index);

/* Where the host of the leader at `index` starts in the layout's host-by-host order. */
int gc_level_host_start(const gc_level *leaders, int index);

/* What so many bytes of the result take in the input, which in a stage is a partial result. */
static inline size_t gc_input_size(const gc_call *call, size_t bytes)
{
    return call->outer ? gc_call_widened(call, bytes) : bytes;
}

static inline const char *gc_input_at(const gc_call *call, size_t offset)
{
    return call->send + gc_input_size(call, offset);
}

/* This schedule's part of a call that has one buffer, not blocks. */
typedef struct gc_part {
    const char *send;
    char *recv;
    size_t size, count;
} gc_part;

gc_part gc_part_of(const gc_schedule *schedule);

/* Elements as a partial result: themselves, or widened into scratch. */
const char *gc_steps_widen(gc_schedule *schedule, const char *elements, size_t count);

/* Receives a partial result, and returns it combined with `own`, which may be NULL for none. */
const char *gc_steps_recv_reduce(gc_schedule *schedule, int peer, uint64_t label, const char *own,
                                 bool own_is_left, size_t count);

/* Reduces pairwise by index. Returns whether this rank is the root, which has it in `partial`. */
bool gc_steps_reduce(gc_schedule *schedule, const gc_level *level, uint64_t label,
                     const char **partial, size_t count);

/* From the root's `source` to the others' `bytes`, along a tree of `fanout`, or 0 for binomial. */
void gc_steps_broadcast(gc_schedule *schedule, const gc_level *level, int fanout, uint64_t label,
                        const char *source, char *bytes, size_t size);

/* Leaves the finished result of the leaders' `partial` in every leader's `part.recv`. */
typedef void gc_between_hosts_fn(gc_schedule *schedule, const gc_level *leaders,
                                 const char *partial, gc_part part);

/* Reduces within each host, has the leaders run `between`, and broadcasts within each host. */
void gc_steps_allreduce(gc_schedule *schedule, gc_between_hosts_fn *between);

/*
 * Lays this part of every rank's block side by side, in `order` or by rank, as a partial result.
 * `starts` gets where each begins, in elements, and the total.
 */
const char *gc_steps_pack_blocks(gc_schedule *schedule, const int *order, size_t **starts);

/* Finishes the packed blocks `first` to `end`, which begin at `partial`, and sends each to its
 * owner. */
void gc_steps_scatter_blocks(gc_schedule *schedule, const int *order, const size_t *starts,
                             int first, int end, const char *partial);

/* Receives this rank's block from `sender`. */
void gc_steps_recv_block(gc_schedule *schedule, int sender);

#endif
