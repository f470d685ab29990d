/* Ranks may describe the same data by different types, so all but reductions move plain bytes. */
#include "collective.h"

#include <stdlib.h>

/* Which of a layout's blocks a side holds. */
typedef enum extent {
    NO_BLOCK,
    ONE_BLOCK,
    OWN_BLOCK, /* This rank's, out of one for each rank. */
    ALL_BLOCKS
} extent;

static bool reduces(gc_kind kind)
{
    return kind == GC_REDUCE || kind == GC_ALLREDUCE || kind == GC_REDUCE_SCATTER ||
           kind == GC_SCAN || kind == GC_EXCLUSIVE_SCAN;
}

static bool has_root(gc_kind kind)
{
    return kind == GC_BROADCAST || kind == GC_REDUCE || kind == GC_GATHER || kind == GC_SCATTER;
}

static extent sent_by(gc_kind kind, bool is_root)
{
    if (kind == GC_BROADCAST || kind == GC_SCATTER)
        return !is_root ? NO_BLOCK : kind == GC_SCATTER ? ALL_BLOCKS : ONE_BLOCK;
    return kind == GC_ALLTOALL || kind == GC_REDUCE_SCATTER ? ALL_BLOCKS : ONE_BLOCK;
}

static extent received_by(gc_kind kind, int rank, bool is_root)
{
    if ((kind == GC_BROADCAST && is_root) || (kind == GC_EXCLUSIVE_SCAN && rank == 0) ||
        ((kind == GC_REDUCE || kind == GC_GATHER) && !is_root))
        return NO_BLOCK;
    return kind == GC_GATHER || kind == GC_ALLGATHER || kind == GC_ALLTOALL ? ALL_BLOCKS
                                                                            : ONE_BLOCK;
}

static int check_lists(const mpi_layout *layout)
{
    if ((layout->form >= FORM_LISTED && !layout->counts) ||
        (layout->form >= FORM_UNEQUAL && !layout->displacements) ||
        (layout->form == FORM_MIXED && !layout->types))
        return FAIL(MPI_ERR_ARG, "a list of counts, displacements or datatypes is NULL");
    return MPI_SUCCESS;
}

/* As if it were the buffer's first. An empty block of the w form needs no type. */
static inline int describe_block(const mpi_layout *layout, int rank, mpi_buffer *block)
{
    int count = layout->counts ? layout->counts[rank] : layout->count;
    MPI_Datatype type = !layout->types ? layout->type : count ? layout->types[rank] : MPI_BYTE;
    const char *base = layout->base;
    if (layout->types && base != MPI_IN_PLACE)
        base = (const char *)((uintptr_t)base + layout->displacements[rank]);
    return buffer_describe(base, count, type, block);
}

/* `before` counts the elements of the lower ranks' blocks. */
static inline int place_block(const mpi_layout *layout, int rank, int64_t before, mpi_buffer *block)
{
    TRY(describe_block(layout, rank, block));
    if (!layout->types)
        block->base += (uintptr_t)(layout->displacements ? layout->displacements[rank] : before) *
                       block->type->extent;
    return MPI_SUCCESS;
}

static int list_blocks(mpi_side *side, const mpi_comm *comm, const mpi_layout *layout)
{
    int size = comm->size;
    side->counts = side->few_numbers;
    if (size > FEW_RANKS) {
        side->blocks = malloc(size * (sizeof *side->blocks + 2 * sizeof *side->counts));
        if (!side->blocks)
            return FAIL_MEMORY();
        side->counts = (size_t *)(side->blocks + size);
    }
    side->offsets = side->counts + size;
    int64_t before = 0;
    for (int rank = 0; rank < size; before += layout->counts[rank++]) {
        TRY(place_block(layout, rank, before, &side->blocks[rank]));
        side->counts[rank] = side->blocks[rank].bytes;
    }
    side->block_count = size;
    side->own = side->counts[comm->rank];
    return MPI_SUCCESS;
}

static int describe_side(mpi_side *side, const mpi_comm *comm, const mpi_layout *layout,
                         extent holds)
{
    if (holds == NO_BLOCK)
        return MPI_SUCCESS;
    TRY(check_lists(layout));
    if (holds == ALL_BLOCKS && layout->counts)
        return list_blocks(side, comm, layout);
    mpi_buffer *block = side->blocks;
    TRY(place_block(layout, comm->rank,
                    holds == OWN_BLOCK ? (int64_t)comm->rank * layout->count : 0, block));
    side->own = block->bytes;
    side->block_count = 1;
    if (holds != ALL_BLOCKS)
        return MPI_SUCCESS;
    return buffer_describe(layout->base, (int64_t)layout->count * comm->size, layout->type, block);
}

/* Offsets count from the lowest block, since displacements may be negative. */
static void use_in_place(mpi_side *side)
{
    uintptr_t lowest = UINTPTR_MAX;
    for (const mpi_buffer *block = side->blocks; block < side->blocks + side->block_count; block++)
        if (block->bytes && (uintptr_t)buffer_start(block) < lowest)
            lowest = (uintptr_t)buffer_start(block);
    side->data = lowest == UINTPTR_MAX ? NULL : (char *)lowest;
    bool is_one_run = true;
    for (size_t i = 0, end = 0; side->offsets && i < (size_t)side->block_count; i++) {
        side->offsets[i] =
            side->counts[i] ? (uintptr_t)buffer_start(&side->blocks[i]) - lowest : end;
        is_one_run &= side->offsets[i] == end;
        end += side->counts[i];
    }
    if (is_one_run)
        side->offsets = NULL; /* It spares the core a search for overlaps. */
}

static int find_data(mpi_side *side, bool sends, bool must_copy)
{
    bool lies_packed = !must_copy;
    size_t total = 1;
    for (int i = 0; i < side->block_count; i++) {
        lies_packed &= buffer_is_packed(&side->blocks[i]);
        if (__builtin_add_overflow(total, side->blocks[i].bytes, &total) || total > PTRDIFF_MAX)
            return FAIL(MPI_ERR_COUNT, "a buffer would exceed the address space");
    }
    if (lies_packed) {
        use_in_place(side);
        return MPI_SUCCESS;
    }
    side->data = malloc(total);
    if (!side->data)
        return FAIL_MEMORY();
    side->is_copy = true;
    side->offsets = NULL;
    size_t at = 0;
    for (int i = 0; i < side->block_count; at += side->blocks[i++].bytes) {
        object_hold(&side->blocks[i].type->object);
        if (sends)
            buffer_pack(&side->blocks[i], side->data + at);
    }
    return MPI_SUCCESS;
}

/* MPI_IN_PLACE has the input described by the receive buffer, or leaves the root's block alone. */
static int describe_sides(mpi_collective *self, const mpi_comm *comm, const mpi_arguments *given)
{
    gc_kind kind = given->kind;
    bool is_root = comm->rank == given->root;
    extent sent = sent_by(kind, is_root), received = received_by(kind, comm->rank, is_root);
    const mpi_layout *input = &given->send;
    if (kind == GC_SCATTER && is_root && given->recv.base == MPI_IN_PLACE) {
        received = NO_BLOCK;
    } else if (kind != GC_SCATTER && input->base == MPI_IN_PLACE && (is_root || !has_root(kind))) {
        input = &given->recv;
        sent = kind == GC_GATHER || kind == GC_ALLGATHER ? OWN_BLOCK : sent;
    }
    TRY(describe_side(&self->send, comm, input, sent));
    TRY(describe_side(&self->recv, comm, &given->recv, received));
    if (sent != NO_BLOCK && received != NO_BLOCK && self->send.own != self->recv.own)
        return FAIL(self->send.own > self->recv.own ? MPI_ERR_TRUNCATE : MPI_ERR_COUNT,
                    "rank %d sends itself %zu bytes, but receives %zu", comm->rank, self->send.own,
                    self->recv.own);
    /* A reduction counts in elements, and a gap between its blocks may be less than one. */
    TRY(find_data(&self->send, true,
                  kind == GC_REDUCE_SCATTER && !self->send.blocks->type->contiguous));
    /* In place, the core would also write over this rank's own block, which programs still read. */
    return find_data(&self->recv, false, kind == GC_REDUCE_SCATTER && input == &given->recv);
}

/* The core then counts in the reducer's elements. */
static int open_reducer(mpi_collective *self, const mpi_arguments *given)
{
    mpi_type *type;
    TRY(type_find(given->send.type, &type));
    TRY(reducer_open(&self->reducer, given->op, type));
    gc_collective *native = &self->native;
    size_t unit = gc_type_size(self->reducer.element);
    native->op = self->reducer.op;
    native->type = self->reducer.element;
    native->type_name = self->reducer.type_name;
    native->count /= unit;
    for (int i = 0; self->send.counts && i < self->send.block_count; i++)
        self->send.counts[i] /= unit;
    return MPI_SUCCESS;
}

static void clear_side(mpi_side *side)
{
    side->block_count = 0;
    side->blocks = side->few_blocks;
    side->counts = side->offsets = NULL;
    side->own = 0;
    side->is_copy = false;
}

int collective_open(mpi_collective *collective, const mpi_comm *comm, const mpi_arguments *given)
{
    mpi_side *send = &collective->send, *recv = &collective->recv;
    gc_collective *native = &collective->native;
    clear_side(send);
    clear_side(recv);
    collective->reducer = (mpi_reducer){0};
    *native = (gc_collective){
        .struct_size = sizeof *native, .kind = given->kind, .root = given->root, .type = GC_UINT8};
    if (given->kind == GC_BARRIER)
        return MPI_SUCCESS;
    if (given->root < 0 || given->root >= comm->size)
        return FAIL(MPI_ERR_ROOT, "root %d is not one of the %d ranks", given->root, comm->size);
    TRY(describe_sides(collective, comm, given));
    native->count = send->block_count ? send->own : recv->own;
    native->send = send->data;
    native->send_counts = send->counts;
    native->send_offsets = send->offsets;
    /* The root of a broadcast, or of a scatter in place, is in place for the core. */
    bool keeps_own = given->kind == GC_BROADCAST || given->kind == GC_SCATTER;
    native->recv = keeps_own && !recv->block_count ? send->data : recv->data;
    native->recv_counts = recv->counts;
    native->recv_offsets = recv->offsets;
    return reduces(given->kind) ? open_reducer(collective, given) : MPI_SUCCESS;
}

void collective_unpack(const mpi_collective *collective)
{
    const mpi_side *side = &collective->recv;
    size_t at = 0;
    for (int i = 0; side->is_copy && i < side->block_count; at += side->blocks[i++].bytes)
        buffer_unpack(&side->blocks[i], side->data + at, side->blocks[i].bytes);
}

static void close_side(mpi_side *side)
{
    for (int i = 0; side->is_copy && i < side->block_count; i++)
        type_release(side->blocks[i].type);
    if (side->is_copy)
        free(side->data);
    if (side->blocks != side->few_blocks)
        free(side->blocks);
}

void collective_close(mpi_collective *collective)
{
    close_side(&collective->send);
    close_side(&collective->recv);
    reducer_close(&collective->reducer);
}
