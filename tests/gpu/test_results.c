/* Every collective on device memory leaves the very bytes that it leaves in host memory. */
#include "rig.h"

#include <math.h>

enum {
    MOST_RANKS = 5,
    SLOT_BYTES = 4 << 20
};

typedef enum layout {
    EQUAL,
    EQUAL_SCATTERED, /* On odd ranks only. */
    UNEQUAL,
    UNEQUAL_SCATTERED,
    LAYOUTS
} layout;

typedef enum place {
    APART,
    SAME_BUFFER,
    OWN_BLOCK,
    PLACES
} place;

typedef struct trial {
    gc_kind kind;
    layout layout;
    place place;
    size_t count;
    gc_type type;
    const gc_op *op;
    uint64_t flags;
    int root;
    bool any_bits; /* Else reals are small powers of two, which reduce alike in any order. */
} trial;

typedef struct blocks {
    size_t counts[MOST_RANKS], offsets[MOST_RANKS], extent;
} blocks;

static bool has_blocks(gc_kind kind)
{
    return kind >= GC_REDUCE_SCATTER && kind <= GC_ALLTOALL;
}

static void fill(const trial *what, char *memory, size_t count, unsigned short seed[3])
{
    size_t size = gc_type_size(what->type), period = count < 1021 ? count : 1021;
    for (size_t i = 0; i < period * size; i++)
        memory[i] = (char)nrand48(seed);
    for (size_t i = 0; i < period && what->type >= GC_FLOAT16 && what->type <= GC_FLOAT64; i++) {
        int exponent = (int)(nrand48(seed) % 3), negative = (int)(nrand48(seed) % 2);
        double value = what->any_bits ? erand48(seed) : ldexp(negative ? -1 : 1, exponent);
        if (what->any_bits && what->op != GC_SUM && i % 7 == 0 && negative)
            value = NAN;
        if (what->type == GC_FLOAT64)
            ((double *)memory)[i] = value;
        else if (what->type == GC_FLOAT32)
            ((float *)memory)[i] = (float)value;
        else
            ((uint16_t *)memory)[i] =
                negative << 15 |
                (what->type == GC_FLOAT16 ? (15 + exponent) << 10 : (127 + exponent) << 7);
    }
    for (size_t done = period; done < count; done += period)
        memcpy(memory + done * size, memory,
               (count - done < period ? count - done : period) * size);
}

/* Symmetric, as an in-place alltoall needs; some are empty. */
static size_t count_between(const trial *what, int one, int other)
{
    if (what->layout < UNEQUAL)
        return what->count;
    return what->count * ((one + other + 1) % 4) / 3;
}

static blocks lay_out(const rig *own, const trial *what, bool scattered)
{
    blocks all = {0};
    for (int step = 0; step < own->size; step++) {
        int rank = scattered ? own->size - 1 - step : step;
        all.counts[rank] = count_between(what, rank, what->kind == GC_ALLTOALL ? own->rank : 0);
        all.offsets[rank] = all.extent + scattered;
        all.extent += all.counts[rank] + scattered;
    }
    return all;
}

static gc_collective describe(const rig *own, const trial *what, const blocks *all, bool scattered,
                              char *memory, size_t half)
{
    gc_collective call = {.struct_size = sizeof call,
                          .kind = what->kind,
                          .root = what->root,
                          .send = memory,
                          .recv = what->place == APART ? memory + half : memory,
                          .count = what->count,
                          .type = what->type,
                          .op = what->op,
                          .flags = what->flags};
    if (!has_blocks(what->kind))
        return call;
    call.count = all->counts[own->rank];
    if (what->layout != EQUAL)
        call.send_counts = call.recv_counts = all->counts;
    if (scattered)
        call.send_offsets = call.recv_offsets = all->offsets;
    char *own_block = memory + all->offsets[own->rank] * gc_type_size(what->type);
    if (what->place == OWN_BLOCK && (what->kind == GC_ALLGATHER || what->kind == GC_GATHER))
        call.send = own_block;
    else if (what->place == OWN_BLOCK && what->kind != GC_ALLTOALL)
        call.recv = own_block;
    return call;
}

/* Returns whether NCCL took part, where the stand-in can tell. */
static bool compare(const rig *own, trial what)
{
    static unsigned short seed[3];
    seed[1] += own->rank;
    bool scattered =
        what.layout == UNEQUAL_SCATTERED || (what.layout == EQUAL_SCATTERED && own->rank % 2);
    blocks all = lay_out(own, &what, scattered);
    size_t elements = has_blocks(what.kind) ? all.extent : what.count;
    size_t half = (elements + 1) * gc_type_size(what.type);
    size_t bytes = what.place == APART ? 2 * half : half;
    char *expected = pinned_memory(bytes), *got = pinned_memory(bytes);
    char *device = device_memory(bytes);
    fill(&what, got, bytes / gc_type_size(what.type), seed);
    memcpy(expected, got, bytes);
    gc_collective call = describe(own, &what, &all, scattered, expected, half);
    check_ok(gc_run(own->group, &call));

    int launches = panel() ? panel()->nccl_launches : 0;
    copy_in_turn(own, device, got, bytes);
    gc_request *request =
        started(own, on_stream(own, describe(own, &what, &all, scattered, device, half)));
    copy_in_turn(own, got, device, bytes);
    check_cuda(cudaStreamSynchronize(own->stream));
    /* An in-place reduce-scatter promises only block 0. */
    if (what.kind == GC_REDUCE_SCATTER && what.place == SAME_BUFFER)
        bytes = call.count * gc_type_size(what.type);
    if (memcmp(got, expected, bytes) != 0)
        fail_msg("rank %d of %d, route %d: kind %d, layout %d, place %d, %zu of %s, %s", own->rank,
                 own->size, own->route, what.kind, what.layout, what.place, what.count,
                 gc_type_name(what.type), gc_op_name(what.op));
    check_ok(gc_wait(request));
    check_cuda(cudaFreeHost(expected));
    check_cuda(cudaFreeHost(got));
    check_cuda(cudaFree(device));
    return panel() && panel()->nccl_launches > launches;
}

static void every_form(rig *own)
{
    int turn = 0;
    for (gc_kind kind = GC_BROADCAST; kind <= GC_ALLTOALL; kind++) {
        for (layout laid = EQUAL; laid < (kind < GC_REDUCE_SCATTER ? 1 : LAYOUTS); laid++) {
            for (place placed = APART; placed < PLACES; placed++) {
                trial what = {
                    kind, laid, placed, 301, GC_INT32, GC_SUM, .root = turn++ % own->size};
                bool by_nccl = compare(own, what);
                if (panel() && own->size > 1 && laid < UNEQUAL)
                    check(by_nccl == (own->route == BY_NCCL));
            }
        }
        compare(own, (trial){.kind = kind, .type = GC_INT32, .op = GC_SUM});
    }
}

static void test_every_form(void **state)
{
    (void)state;
    rig_run_both((test_job){.size = 1}, every_form);
    rig_run_both((test_job){.size = 3}, every_form);
    rig_run_both((test_job){.size = 4, .hosts = "abab"}, every_form);
}

/* NCCL has no scan, so they are staged on either route. */
static void scans(rig *own)
{
    for (gc_kind kind = GC_SCAN; kind <= GC_EXCLUSIVE_SCAN; kind++) {
        for (place placed = APART; placed <= SAME_BUFFER; placed++) {
            check(!compare(own, (trial){kind, EQUAL, placed, 301, GC_INT32, .op = GC_SUM}));
            compare(own, (trial){kind, EQUAL, placed, 99, GC_FLOAT32, GC_AVG, .any_bits = true});
            compare(own, (trial){kind, EQUAL, placed, 99, GC_BFLOAT16, .op = GC_SUM});
        }
        compare(own, (trial){.kind = kind, .type = GC_INT32, .op = GC_SUM});
    }
}

static void test_scans(void **state)
{
    (void)state;
    rig_run_both((test_job){.size = 1}, scans);
    rig_run_both((test_job){.size = 3}, scans);
    rig_run_both((test_job){.size = 4, .hosts = "abab"}, scans);
}

static void every_operation(rig *own)
{
    const gc_op *ops[] = {GC_SUM, GC_PROD, GC_MIN, GC_MAX, GC_AVG, GC_AND, GC_OR, GC_XOR};
    for (gc_type type = GC_INT8; type <= GC_FLOAT64; type++) {
        for (int i = 0; i < 8; i++) {
            bool real = type >= GC_FLOAT16, bitwise = i > 4;
            if (real ? bitwise : ops[i] == GC_AVG)
                continue;
            bool by_nccl =
                compare(own, (trial){GC_ALLREDUCE, .count = 64, .type = type, .op = ops[i]});
            bool lacking = bitwise || type == GC_INT16 || type == GC_UINT16 ||
                           (real && (ops[i] == GC_MIN || ops[i] == GC_MAX));
            check(!panel() || by_nccl == !lacking);
        }
    }
    compare(own, (trial){GC_ALLGATHER, .count = 5, .type = GC_OPAQUE(3)});
    compare(own, (trial){GC_ALLREDUCE, .count = 99, .type = GC_FLOAT32, GC_MAX, .any_bits = true});
}

static void test_every_operation(void **state)
{
    (void)state;
    rig_run((test_job){.size = 2}, BY_NCCL, every_operation, NULL);
}

/* Composes maps x -> a x + b, which is associative and not commutative. */
static gc_status compose(const void *left, const void *right, void *out, size_t count, void *pairs)
{
    const uint8_t *first = left, *second = right;
    uint8_t *result = out;
    for (size_t i = 0; i < 2 * count * *(size_t *)pairs; i += 2) {
        uint8_t a = first[i] * second[i], b = first[i + 1] * second[i] + second[i + 1];
        result[i] = a;
        result[i + 1] = b;
    }
    return GC_OK;
}

static void beyond_nccl(rig *own)
{
    size_t pairs = 3;
    gc_op *op;
    check_ok(gc_op_create("compose", GC_OP_NONCOMMUTATIVE, &pairs, compose, &op));
    for (gc_kind kind = GC_REDUCE; kind <= GC_REDUCE_SCATTER; kind++) {
        check(!compare(own, (trial){kind, .count = 999, .type = GC_OPAQUE(6), .op = op}));
        check(!compare(own, (trial){kind, .count = 999, .type = GC_FLOAT32, .op = GC_SUM,
                                    .flags = GC_CANONICAL, .any_bits = true}));
    }
    /* One element for each rank outgrows a slot. */
    pairs = SLOT_BYTES / 5;
    compare(own, (trial){GC_REDUCE_SCATTER, EQUAL, SAME_BUFFER, 1, GC_OPAQUE(2 * pairs), .op = op});
    gc_op_free(op);
}

static void test_what_nccl_cannot_do(void **state)
{
    (void)state;
    rig_run((test_job){.size = 3}, BY_NCCL, beyond_nccl, NULL);
}

static void many_rounds(rig *own)
{
    /* The stream takes less than one call's work, so the host must serve it meanwhile. */
    if (panel())
        panel()->queue_depth = 6;
    size_t whole = 2 * SLOT_BYTES / 8 + 777, block = whole / own->size;
    compare(own, (trial){GC_BROADCAST, EQUAL, SAME_BUFFER, whole, GC_INT64, .root = 1});
    compare(own, (trial){GC_ALLREDUCE, EQUAL, SAME_BUFFER, whole, GC_INT64, .op = GC_SUM});
    compare(own, (trial){GC_SCAN, EQUAL, APART, whole, GC_INT64, .op = GC_SUM});
    compare(own, (trial){GC_EXCLUSIVE_SCAN, EQUAL, SAME_BUFFER, whole, GC_INT64, .op = GC_SUM});
    for (gc_kind kind = GC_REDUCE_SCATTER; kind <= GC_ALLTOALL; kind++)
        compare(own, (trial){kind, UNEQUAL_SCATTERED, SAME_BUFFER, block, GC_INT64, .op = GC_SUM});
    check(!panel() || panel()->pinned_bytes < 4 * SLOT_BYTES + 4096);
}

static void test_staging_in_rounds(void **state)
{
    (void)state;
    rig_run((test_job){.size = 3}, BY_STAGING, many_rounds, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_form),        cmocka_unit_test(test_scans),
        cmocka_unit_test(test_every_operation),   cmocka_unit_test(test_what_nccl_cannot_do),
        cmocka_unit_test(test_staging_in_rounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
