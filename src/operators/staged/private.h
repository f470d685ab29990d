/*
 * A staged call goes in chunks, and each chunk in three stages: a whole-host algorithm, a schedule
 * between hosts, and another whole-host algorithm. The schedule runs in *lanes*, each of one rank
 * from every host, while the host's ranks work on the chunks before and after it.
 */
#ifndef GC_OPERATORS_STAGED_PRIVATE_H
#define GC_OPERATORS_STAGED_PRIVATE_H

#include "operators/host/algorithms.h"

typedef struct gc_chunk {
    gc_span part;             /* Of the buffer, or of each block. */
    gc_call between;          /* The lane's. Its buffers and counts are left to `before`. */
    size_t *counts, *offsets; /* By host, for `between`. */
    char *scratch;
} gc_chunk;

typedef struct gc_stages gc_stages;
typedef gc_status gc_stage_fn(const gc_stages *stages, gc_chunk *chunk);

struct gc_stages {
    gc_host *host;
    const gc_call *call;
    int own_host, host_size;
    int leader; /* The index of lane 0's rank. */
    int lanes;
    int lane;                 /* This rank's, if it is below `lanes`. */
    size_t *counts, *offsets; /* By index, for any stage within the host. */
};

gc_stages gc_stages_of(gc_host *host, const gc_call *call, int lanes);

/* `chunk_size` is of the buffer, or of each block. `scratch_size` is what one chunk needs. */
gc_status gc_stages_run(gc_stages *stages, size_t chunk_size, size_t scratch_size,
                        gc_stage_fn *before, gc_stage_fn *after);

/* Two of its steps. Two chunks are under way at once. */
gc_status gc_stages_find_memory(gc_stages *stages, size_t scratch_size, gc_chunk chunks[2]);
void gc_stages_begin_chunk(const gc_stages *stages, gc_span part, gc_chunk *chunk);

/* A stage within the host, rooted at the leader, on one buffer of `size` bytes. */
gc_call gc_stage_call(const gc_stages *stages, gc_kind kind, const char *send, char *recv,
                      size_t size);

/* Likewise with the blocks that the stages' tables list, in its one buffer that has blocks. */
gc_call gc_stage_call_on_blocks(const gc_stages *stages, gc_kind kind, const char *send,
                                char *recv);

gc_status gc_stage_run(const gc_stages *stages, const gc_call *stage);

/* Gives the buffer that has blocks those tables, and the other this rank's count. */
void gc_stage_set_blocks(gc_call *stage, const size_t *counts, const size_t *offsets);

/* The bytes of a chunk: as many whole elements as fit `room` when widened, and at least one. */
static inline size_t gc_stages_fit(const gc_call *call, size_t room)
{
    size_t size =
        gc_host_fit(call, room / (gc_call_widened(call, call->element_size) / call->element_size));
    return size ? size : call->element_size;
}

#endif
