/* Moves and reduces the data, with no check of what a peer meant, and no limit on the wait. */
#include "nccl_kernel.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct flow {
    ring *ring;
    bool sending;
    char *next;
    size_t left;
} flow;

static size_t size_of(ncclDataType_t type)
{
    static const size_t sizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};
    return sizes[type];
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static bool advance(flow *own)
{
    ring *through = own->ring;
    size_t filled = through->written - through->read;
    atomic_size_t *place = own->sending ? &through->written : &through->read;
    size_t offset = *place % RING_SIZE;
    size_t bytes =
        least(least(own->sending ? RING_SIZE - filled : filled, own->left), RING_SIZE - offset);
    memcpy(own->sending ? through->bytes + offset : own->next,
           own->sending ? own->next : through->bytes + offset, bytes);
    *place += bytes;
    own->next += bytes;
    own->left -= bytes;
    return bytes > 0;
}

/* A pair's transfers keep their order. */
static bool has_turn(const flow *flows, const flow *own)
{
    for (; flows < own; flows++)
        if (flows->left && flows->ring == own->ring && flows->sending == own->sending)
            return false;
    return true;
}

static void run_flows(ncclComm_t comm, flow *flows, int count)
{
    for (bool unfinished = true; unfinished && !comm->aborted && !stand_in.gpu_failed;) {
        bool moved = unfinished = false;
        for (int i = 0; i < count; i++) {
            moved |= !stand_in.network_failed && has_turn(flows, &flows[i]) && advance(&flows[i]);
            unfinished |= flows[i].left > 0;
        }
        if (unfinished && !moved)
            usleep(200);
    }
}

static flow flow_with(ncclComm_t comm, int plane, int peer, bool sending, char *bytes, size_t size)
{
    int from = sending ? comm->rank : peer, to = sending ? peer : comm->rank;
    return (flow){&comm->fabric->rings[plane][from][to], sending, bytes, size};
}

/* Good for zero and normal numbers, which are all that the tests give NCCL in 16 bits. */
static double load_real(ncclDataType_t type, const char *element)
{
    if (type == ncclFloat64 || type == ncclFloat32)
        return type == ncclFloat64 ? *(const double *)element : *(const float *)element;
    uint32_t bits = *(const uint16_t *)element, size = bits & 0x7fff;
    union {
        uint32_t bits;
        float value;
    } wide = {bits << 16};
    if (type == ncclFloat16 && size)
        wide.bits = (bits & 0x8000) << 16 | ((size << 13) + (112U << 23));
    return wide.value;
}

static void store_real(ncclDataType_t type, char *element, double value)
{
    union {
        float value;
        uint32_t bits;
    } wide = {(float)value};
    uint32_t size = wide.bits & 0x7fffffff;
    if (type == ncclFloat64)
        *(double *)element = value;
    else if (type == ncclFloat32)
        *(float *)element = wide.value;
    else if (type == ncclBfloat16 || !size)
        *(uint16_t *)element = wide.bits >> 16;
    else
        *(uint16_t *)element = (wide.bits >> 16 & 0x8000) | (size - (112U << 23)) >> 13;
}

static void combine(ncclDataType_t type, ncclRedOp_t op, char *into, const char *other)
{
    if (type >= ncclFloat16) {
        double a = load_real(type, into), b = load_real(type, other);
        store_real(type, into,
                   op == ncclProd  ? a * b
                   : op == ncclMin ? fmin(a, b)
                   : op == ncclMax ? fmax(a, b)
                                   : a + b);
        return;
    }
    size_t size = size_of(type);
    uint64_t a = 0, b = 0;
    memcpy(&a, into, size);
    memcpy(&b, other, size);
    bool is_signed = type == ncclInt8 || type == ncclInt32 || type == ncclInt64;
    uint64_t sign = (uint64_t)is_signed << (8 * size - 1);
    bool less = (a ^ sign) < (b ^ sign);
    a = op == ncclSum ? a + b : op == ncclProd ? a * b : less == (op == ncclMin) ? a : b;
    memcpy(into, &a, size);
}

/* From the last rank down, which is not the library's order. */
static void fold(const operation *own, char *blocks, int ranks, char *result)
{
    size_t size = size_of(own->type), bytes = own->count * size;
    memcpy(result, blocks + (ranks - 1) * bytes, bytes);
    for (size_t at = 0; at < bytes; at += size) {
        for (int rank = ranks - 2; rank >= 0; rank--)
            combine(own->type, own->op, result + at, blocks + rank * bytes + at);
        if (own->op == ncclAvg)
            store_real(own->type, result + at, load_real(own->type, result + at) / ranks);
    }
}

static void check_overlap(const operation *own, int rank, size_t bytes, size_t read, size_t written)
{
    uintptr_t send = (uintptr_t)own->send, recv = (uintptr_t)own->recv;
    bool in_place = send + (own->verb == REDUCE_SCATTER ? rank * bytes : 0) ==
                    recv + (own->verb == ALLGATHER ? rank * bytes : 0);
    if (read && written && !in_place && send < recv + written && recv < send + read)
        stand_in_die("NCCL's buffers overlap, but not in place");
}

static void run_collective(ncclComm_t comm, const operation *own)
{
    size_t bytes = own->count * size_of(own->type);
    bool sends = own->verb != BROADCAST || comm->rank == own->peer;
    bool receives = own->verb != REDUCE || comm->rank == own->peer;
    size_t read = sends * bytes * (own->verb == REDUCE_SCATTER ? comm->size : 1);
    size_t written = receives * bytes * (own->verb == ALLGATHER ? comm->size : 1);
    check_overlap(own, comm->rank, bytes, read, written);
    char *blocks = calloc(comm->size, bytes + 1);
    if (!blocks)
        stand_in_die("out of memory");

    flow flows[2 * MOST_RANKS];
    int count = 0;
    for (int peer = 0; peer < comm->size; peer++) {
        size_t offset = own->verb == REDUCE_SCATTER ? peer * bytes : 0;
        if (sends && (own->verb != REDUCE || peer == own->peer))
            flows[count++] =
                flow_with(comm, 0, peer, true, stand_in_resolve(own->send + offset, bytes), bytes);
        if (receives && (own->verb != BROADCAST || peer == own->peer))
            flows[count++] = flow_with(comm, 0, peer, false, blocks + peer * bytes, bytes);
    }
    run_flows(comm, flows, count);
    if (own->verb == BROADCAST || own->verb == ALLGATHER)
        memcpy(stand_in_resolve(own->recv, written), blocks + own->peer * bytes, written);
    else if (receives)
        fold(own, blocks, comm->size, stand_in_resolve(own->recv, written));
    free(blocks);
}

void run_kernel(void *work)
{
    const kernel *own = work;
    flow flows[MOST_OPERATIONS];
    int count = 0;
    for (const operation *next = own->operations; next < own->operations + own->count; next++) {
        size_t bytes = next->count * size_of(next->type);
        if (next->verb < SEND) {
            run_collective(own->comm, next);
            continue;
        }
        char *buffer = stand_in_resolve(next->verb == SEND ? next->send : next->recv, bytes);
        /* A send may go on reading after a receive has begun to write. */
        for (int i = 0; i < count; i++)
            if ((next->verb == RECEIVE || !flows[i].sending) &&
                buffer < flows[i].next + flows[i].left && flows[i].next < buffer + bytes)
                stand_in_die("a receive overlaps another transfer of its group");
        flows[count++] = flow_with(own->comm, 1, next->peer, next->verb == SEND, buffer, bytes);
    }
    run_flows(own->comm, flows, count);
}
