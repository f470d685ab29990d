#include "operators/trial.h"

#include "support/check.h"

#include <gc/memory.h>
#include <inttypes.h>

enum {
    GUARD = 64,
    GUARD_BYTE = 0xa5,
    /* Blocks repeat after this many elements: a prime, so a misplaced part or slice shows. */
    PERIOD = 251,
    /* Where every rank working out the reference would take too long. */
    CROWD = 40,
    CROWDED_PERIOD = 5,
    REDUCED = -1
};

/* Keeps a trial's draws apart. */
enum {
    DRAW_TRIAL = 1 << 20,
    DRAW_FORM,
    DRAW_COUNT,
    DRAW_BLOCK
};

static bool scans(gc_kind kind)
{
    return kind == GC_SCAN || kind == GC_EXCLUSIVE_SCAN;
}

static bool reduces(gc_kind kind)
{
    return kind == GC_REDUCE || kind == GC_ALLREDUCE || kind == GC_REDUCE_SCATTER || scans(kind);
}

static size_t element_size(const test_trial *trial)
{
    return gc_type_size(test_payload_type(trial->payload));
}

gc_kind test_kind_at(int turn)
{
    gc_kind kind = GC_BARRIER + turn % TEST_KINDS;
    return kind <= GC_ALLTOALL ? kind : kind - GC_SEND + GC_SCAN;
}

test_trial test_trial_draw(gc_kind kind, int size, size_t bytes, uint64_t seed)
{
    uint64_t drawn = test_draw(seed, DRAW_TRIAL, 0);
    bool blocks = kind >= GC_REDUCE_SCATTER && !scans(kind);
    test_trial trial = {.kind = kind,
                        .payload = drawn % TEST_PAYLOADS,
                        .unequal = blocks && (drawn >> 8 & 1),
                        .root = (int)((drawn >> 16) % size),
                        .seed = seed};
    bytes /= blocks ? size : 1;
    if (trial.payload >= TEST_SLAB && element_size(&trial) > 3 * bytes)
        trial.payload = (drawn >> 40) % TEST_SLAB;
    trial.count = (bytes + element_size(&trial) - 1) / element_size(&trial);
    return trial;
}

/* Only then can an alltoall be in place. */
static bool is_symmetric(const test_trial *trial)
{
    return !trial->unequal || test_draw(trial->seed, DRAW_TRIAL, 1) % 2;
}

/* Which of its blocks a rank has for `to`. */
static int block_for(const test_trial *trial, int to)
{
    gc_kind kind = trial->kind;
    return kind == GC_REDUCE_SCATTER || kind == GC_SCATTER || kind == GC_ALLTOALL ? to : 0;
}

static size_t count_between(const test_trial *trial, int from, int to)
{
    if (!trial->unequal)
        return trial->count;
    uint64_t pair = trial->kind == GC_ALLGATHER || trial->kind == GC_GATHER ? from : to;
    if (trial->kind == GC_ALLTOALL)
        pair = is_symmetric(trial) && from > to ? to << 16 | from : from << 16 | to;
    uint64_t drawn = test_draw(trial->seed, DRAW_COUNT, pair);
    return drawn % 4 == 0 ? 0 : drawn % 4 == 1 ? trial->count : (drawn >> 8) % (trial->count + 1);
}

static int block_count(const test_part *part, bool sending)
{
    int all = part->shape.size, on_root = part->rank == part->trial.root;
    switch (part->trial.kind) {
    case GC_BARRIER:
        return 0;
    case GC_BROADCAST:
        return sending ? on_root : 1;
    case GC_REDUCE:
        return sending ? 1 : on_root;
    case GC_REDUCE_SCATTER:
        return sending ? all : 1;
    case GC_ALLGATHER:
        return sending ? 1 : all;
    case GC_GATHER:
        return sending ? 1 : on_root * all;
    case GC_SCATTER:
        return sending ? on_root * all : 1;
    case GC_ALLTOALL:
        return all;
    case GC_EXCLUSIVE_SCAN:
        return sending || part->rank > 0;
    default:
        return 1;
    }
}

/* Scattered blocks lie in reverse order, an element apart. */
static void lay_out(const test_part *part, test_buffer *buffer, bool sending, uint64_t form)
{
    int blocks = buffer->blocks = block_count(part, sending);
    buffer->counts = calloc(2 * (size_t)blocks + 1, sizeof(size_t));
    check(buffer->counts);
    buffer->offsets = buffer->counts + blocks;
    buffer->scattered = part->trial.unequal && blocks > 1 && form % 2;
    size_t end = 0;
    for (int i = 0; i < blocks; i++) {
        int block = buffer->scattered ? blocks - 1 - i : i;
        buffer->counts[block] = sending ? count_between(&part->trial, part->rank, block)
                                        : count_between(&part->trial, block, part->rank);
        buffer->offsets[block] = end + buffer->scattered;
        end = buffer->offsets[block] + buffer->counts[block];
    }
    buffer->size = GUARD + end * element_size(&part->trial) + GUARD;
}

static void allocate(const test_trial *trial, test_buffer *buffer, uint64_t form)
{
    /* Half of such trials have a buffer from malloc() here and there. */
    bool is_mixed = test_draw(trial->seed, DRAW_TRIAL, 2) % 2;
    buffer->is_mapped = trial->mapped_by && !(is_mixed && (form >> 5) % 4 == 0);
    if (buffer->is_mapped)
        check_ok(gc_alloc(trial->mapped_by, buffer->size, (void **)&buffer->memory));
    else
        buffer->memory = malloc(buffer->size);
    check(buffer->memory);
    memset(buffer->memory, GUARD_BYTE, buffer->size);
    buffer->base = buffer->memory + GUARD - (form % 2 ? form / 2 % 16 : 0);
}

static char *block_at(const test_part *part, const test_buffer *buffer, int block)
{
    return buffer->base + buffer->offsets[block] * element_size(&part->trial);
}

/* Writes the first period of what `from` has in its `block`, and returns its size. */
static size_t write_period(const test_part *part, int from, int block, size_t count, char *out)
{
    const test_trial *trial = &part->trial;
    uint64_t first = test_draw(trial->seed, DRAW_BLOCK, block);
    size_t size = element_size(trial), period = part->shape.size > CROWD ? CROWDED_PERIOD : PERIOD;
    if (count < period)
        period = count;
    /* A scan's order takes no account of hosts or trees. */
    static const int one_host[TEST_MOST_RANKS];
    test_shape terms = part->shape;
    if (scans(trial->kind))
        terms = (test_shape){part->rank + (trial->kind == GC_SCAN), one_host, 0};
    for (size_t i = 0; i < period; i++) {
        if (from == REDUCED)
            test_payload_reduce(trial->payload, first + i, &terms, out + i * size);
        else
            test_payload_make(trial->payload, first + i, from, out + i * size);
    }
    return period * size;
}

static void fill(const test_part *part, int block)
{
    char *bytes = block_at(part, &part->send, block);
    size_t count = part->send.counts[block], size = count * element_size(&part->trial);
    for (size_t done = write_period(part, part->rank, block, count, bytes); done < size; done *= 2)
        memcpy(bytes + done, bytes, done < size - done ? done : size - done);
}

/* Makes the buffer with fewer blocks a view of the other, and returns the address to pass for it.
 */
static char *overlay(test_part *part, test_buffer *view, const test_buffer *whole, bool by_address)
{
    view->base = whole->base;
    if (view->blocks == whole->blocks || view->blocks == 0)
        return view->base;
    if (by_address || part->trial.kind != GC_REDUCE_SCATTER)
        view->base = block_at(part, whole, part->rank);
    return by_address ? view->base : whole->base;
}

static void describe_blocks(const test_part *part, const test_buffer *buffer, const size_t **counts,
                            const size_t **offsets)
{
    *counts = part->trial.unequal && buffer->blocks == part->shape.size ? buffer->counts : NULL;
    *offsets = buffer->scattered ? buffer->offsets : NULL;
}

void test_part_prepare(test_part *part, const test_trial *trial, const test_shape *shape, int rank)
{
    *part = (test_part){.trial = *trial, .shape = *shape, .rank = rank};
    test_buffer *send = &part->send, *recv = &part->recv;
    uint64_t form = test_draw(trial->seed, DRAW_FORM, rank);
    part->in_place = form % 2 && (trial->kind != GC_ALLTOALL || is_symmetric(trial));
    part->learns = trial->kind == GC_ALLTOALL && trial->learns;
    part->in_place &= !part->learns;
    lay_out(part, send, true, form >> 8);
    lay_out(part, recv, false, part->learns ? 0 : form >> (part->in_place ? 8 : 9));

    gc_collective *collective = &part->collective;
    *collective = (gc_collective){.struct_size = sizeof *collective,
                                  .kind = trial->kind,
                                  .root = trial->root,
                                  .count = count_between(trial, rank, rank),
                                  .type = test_payload_type(trial->payload),
                                  .op = test_payload_op(trial->payload)};
    bool recv_is_whole = recv->blocks > send->blocks, by_address = form >> 1 & 1;
    if (!part->in_place || !recv_is_whole)
        allocate(trial, send, form >> 16);
    if (!part->in_place || recv_is_whole)
        allocate(trial, recv, form >> 24);
    collective->send = send->blocks ? send->base : NULL;
    collective->recv = recv->blocks ? recv->base : NULL;
    if (part->in_place && recv_is_whole)
        collective->send = overlay(part, send, recv, by_address);
    else if (part->in_place)
        collective->recv = overlay(part, recv, send, by_address);
    describe_blocks(part, send, &collective->send_counts, &collective->send_offsets);
    describe_blocks(part, recv, &collective->recv_counts, &collective->recv_offsets);
    if (part->learns) {
        collective->recv_counts = NULL;
        collective->received_counts = calloc(shape->size, sizeof(size_t));
        check(collective->received_counts);
        collective->recv_capacity = (recv->size - 2 * GUARD) / element_size(trial);
    }
    for (int block = 0; block < send->blocks; block++)
        fill(part, block);
}

static void require(const test_part *part, bool holds, const char *fault, int block)
{
    const test_trial *trial = &part->trial;
    if (holds)
        return;
    print_error("%s %d on rank %d of %d: kind %d, payload %d, count %zu%s, root %d%s, fan-out %d, "
                "seed %" PRIu64 "\n",
                fault, block, part->rank, part->shape.size, trial->kind, trial->payload,
                trial->count, trial->unequal ? " or fewer" : "", trial->root,
                part->in_place ? ", in place" : "", part->shape.fanout, trial->seed);
    check(holds);
}

static bool has_values(const test_part *part, const test_buffer *buffer, int index, int from,
                       int block)
{
    size_t count = buffer->counts[index], size = element_size(&part->trial);
    const char *bytes = block_at(part, buffer, index);
    char *expected = malloc((count < PERIOD ? count : PERIOD) * size + 1);
    check(expected);
    size_t period = write_period(part, from, block, count, expected);
    bool same = memcmp(bytes, expected, period) == 0 &&
                memcmp(bytes, bytes + period, count * size - period) == 0;
    free(expected);
    return same;
}

static void wipe_blocks(const test_part *part, const test_buffer *buffer)
{
    for (int block = 0; block < buffer->blocks; block++)
        memset(block_at(part, buffer, block), GUARD_BYTE,
               buffer->counts[block] * element_size(&part->trial));
}

static void release(const test_part *part, test_buffer *buffer)
{
    const char *memory = buffer->memory;
    require(part,
            !memory || (memory[0] == (char)GUARD_BYTE &&
                        memcmp(memory, memory + 1, buffer->size - 1) == 0),
            "guard bytes changed in buffer", buffer == &part->recv);
    if (buffer->is_mapped)
        gc_free(part->trial.mapped_by, buffer->memory);
    else
        free(buffer->memory);
    free(buffer->counts);
}

void test_part_verify(test_part *part)
{
    const test_trial *trial = &part->trial;
    bool from_root = trial->kind == GC_BROADCAST || trial->kind == GC_SCATTER;
    for (int block = 0; block < part->recv.blocks; block++) {
        int from = reduces(trial->kind) ? REDUCED : from_root ? trial->root : block;
        require(part, has_values(part, &part->recv, block, from, block_for(trial, part->rank)),
                "wrong result in block", block);
    }
    for (int block = 0; part->learns && block < part->recv.blocks; block++)
        require(part, part->collective.received_counts[block] == part->recv.counts[block],
                "wrong count of block", block);
    free(part->collective.received_counts);
    bool overwritten =
        part->in_place && part->recv.blocks && (reduces(trial->kind) || trial->kind == GC_ALLTOALL);
    for (int block = 0; !overwritten && block < part->send.blocks; block++)
        require(part, has_values(part, &part->send, block, part->rank, block),
                "changed input in block", block);
    wipe_blocks(part, &part->send);
    wipe_blocks(part, &part->recv);
    release(part, &part->send);
    release(part, &part->recv);
}

void test_trial_run(gc_group *group, const test_shape *shape, const test_trial *trial)
{
    test_part part;
    test_part_prepare(&part, trial, shape, gc_group_rank(group));
    gc_status status = gc_run(group, &part.collective);
    require(&part, status == GC_OK, "status", status);
    test_part_verify(&part);
}
