/*
 * Collectives on values of varying length. They take a place in the group's sequence and use its
 * transports, so epochs, signatures and revocation hold for them as for any other.
 */
#include "task/named/private.h"

#include "base/hash.h"

#include <string.h>

typedef struct encoded {
    void *bytes;
    size_t size;
} encoded;

/* One message to or from the peer in `root`. */
static void build_transfer(gc_schedule *schedule)
{
    const gc_call *call = schedule->call;
    if (call->send)
        gc_schedule_send(schedule, call->root, 0, call->send, call->count);
    else
        gc_schedule_recv(schedule, call->root, 0, call->recv, call->count);
}

/* One is pending at a time, and links keep a pair's order, so messages need no labels. */
static gc_status transfer(const gc_operator *named, int peer, bool sending, void *bytes,
                          size_t size)
{
    gc_call call;
    gc_members_blank_call(named->members, GC_SEND, &call);
    call.root = peer;
    call.send = sending ? bytes : NULL;
    call.recv = bytes;
    call.count = size;
    return size ? gc_sequence_run_schedule(named->sequence, &call, build_transfer) : GC_OK;
}

/* A failure ends the call here, since the link may still hold the address of `size`. */
static gc_status move_value(const gc_operator *named, int peer, bool sending, encoded *value)
{
    uint64_t size = value->size;
    gc_status status = transfer(named, peer, sending, &size, sizeof size);
    if (status == GC_OK && !sending) {
        free(value->bytes);
        *value = (encoded){malloc(size ? size : 1), size};
        if (!value->bytes)
            status = gc_fail(GC_ERR_NOMEM, "out of memory for a value of %zu bytes", value->size);
    }
    if (status == GC_OK)
        status = transfer(named, peer, sending, value->bytes, size);
    return status == GC_OK ? GC_OK : gc_sequence_end(named->sequence, status, false);
}

static gc_status encode(const gc_operator *named, const void *value, encoded *out)
{
    const gc_codec *codec = &named->codec.codec;
    encoded made = {0};
    unsigned begun = gc_callback_begin();
    GC_TRY(gc_callback_end(begun, codec->encode(value, &made.bytes, &made.size, codec->context),
                           "encoding with the codec", named->codec.name));
    if (made.size && !made.bytes)
        return gc_fail(GC_ERR_CALLBACK, "the codec \"%s\" encoded %zu bytes as NULL",
                       named->codec.name, made.size);
    free(out->bytes);
    *out = made;
    return GC_OK;
}

static gc_status decode(const gc_operator *named, const encoded *in, void **value)
{
    const gc_codec *codec = &named->codec.codec;
    unsigned begun = gc_callback_begin();
    return gc_callback_end(begun, codec->decode(in->bytes, in->size, value, codec->context),
                           "decoding with the codec", named->codec.name);
}

static void destroy(const gc_operator *named, void *value)
{
    named->codec.codec.destroy(value, named->codec.codec.context);
}

static gc_status merge_child(const gc_operator *named, void **total, int child, encoded *buffer)
{
    void *theirs;
    GC_TRY(move_value(named, child, false, buffer));
    GC_TRY(decode(named, buffer, &theirs));
    unsigned begun = gc_callback_begin();
    gc_status status = named->function.merge(total, theirs, named->function.merge_context);
    status = gc_callback_end(begun, status, "the merge function", named->function.name);
    destroy(named, theirs);
    return status;
}

/* Leaves the result in rank 0's `value`. A binomial tree merges adjacent ranges, pairwise. */
static gc_status reduce(const gc_operator *named, encoded *value)
{
    const gc_members *members = named->members;
    gc_tree tree = members->tree;
    if (named->function.merge_flags & GC_OP_NONCOMMUTATIVE)
        tree.fanout = 0;
    if (gc_tree_child(tree, members->rank, 0) >= 0) {
        void *total;
        GC_TRY(decode(named, value, &total));
        gc_status status = GC_OK;
        for (int i = 0, child; !status && (child = gc_tree_child(tree, members->rank, i)) >= 0; i++)
            status = merge_child(named, &total, child, value);
        if (status == GC_OK)
            status = encode(named, total, value);
        destroy(named, total);
        GC_TRY(status);
    }
    if (members->rank == 0)
        return GC_OK;
    return move_value(named, gc_tree_parent(tree, members->rank), true, value);
}

static gc_status pass(const gc_operator *named, int from, int to, encoded *value)
{
    int rank = named->members->rank;
    if (from == to || (rank != from && rank != to))
        return GC_OK;
    return move_value(named, rank == from ? to : from, rank == from, value);
}

static gc_status broadcast(const gc_operator *named, encoded *value)
{
    gc_tree tree = named->members->tree;
    int rank = named->members->rank;
    if (rank != 0)
        GC_TRY(move_value(named, gc_tree_parent(tree, rank), false, value));
    for (int i = 0, child; (child = gc_tree_child(tree, rank, i)) >= 0; i++)
        GC_TRY(move_value(named, child, true, value));
    return GC_OK;
}

/* Decodes into `results`, and counts them in `made`. */
static gc_status exchange(const gc_operator *named, const void *value, encoded *buffer,
                          void **results, int *made)
{
    int rank = named->members->rank, root = named->root_rank, kind = named->spec.kind;
    if (kind != GC_BROADCAST || rank == root)
        GC_TRY(encode(named, value, buffer));
    if (kind == GC_GATHER && rank == root) {
        for (; *made < named->members->roster.size; ++*made) {
            if (*made == rank && rank != 0)
                GC_TRY(encode(named, value, buffer));
            GC_TRY(pass(named, *made, root, buffer));
            GC_TRY(decode(named, buffer, &results[*made]));
        }
        return GC_OK;
    }
    if (gc_kind_reduces(kind))
        GC_TRY(reduce(named, buffer));
    if (kind != GC_ALLREDUCE)
        GC_TRY(kind == GC_BROADCAST ? pass(named, root, 0, buffer)
                                    : pass(named, kind == GC_REDUCE ? 0 : rank, root, buffer));
    if (kind == GC_BROADCAST || kind == GC_ALLREDUCE)
        GC_TRY(broadcast(named, buffer));
    else if (rank != root)
        return GC_OK;
    GC_TRY(decode(named, buffer, results));
    *made = 1;
    return GC_OK;
}

static gc_status check_call(const gc_operator *named, void *const *results)
{
    const gc_wire_operator *spec = &named->spec;
    bool receives = spec->kind == GC_BROADCAST || spec->kind == GC_ALLREDUCE ||
                    named->members->rank == named->root_rank;
    if (!spec->codec[0])
        return gc_fail(GC_ERR_INVALID, "operator \"%s\" has no codec: use gc_operator_run()",
                       spec->name);
    if (receives && !results)
        return gc_fail(GC_ERR_INVALID, "operator \"%s\" needs a place for its results", spec->name);
    return GC_OK;
}

static gc_status run(const gc_operator *named, const void *value, void **staged, void **results)
{
    const gc_wire_operator *spec = &named->spec;
    gc_signature signature = {.kind = spec->kind,
                              .flags = GC_SIGNATURE_CODEC,
                              .type = gc_hash(spec->codec, sizeof spec->codec, 0),
                              .root = named->root_rank};
    gc_signature_set_op(&signature, spec->reduce,
                        gc_hash(spec->reduce, sizeof spec->reduce, named->function.merge_flags));
    GC_TRY(gc_sequence_begin(named->sequence, &signature, 0));

    encoded buffer = {0};
    int made = 0;
    gc_status status = exchange(named, value, &buffer, staged, &made);
    status = gc_sequence_end(named->sequence, status, gc_kind_synchronises(spec->kind));
    free(buffer.bytes);
    for (int i = 0; i < made; i++) {
        if (status == GC_OK)
            results[i] = staged[i];
        else
            destroy(named, staged[i]);
    }
    return status;
}

gc_status gc_operator_run_value(gc_operator *named, const void *value, void **results)
{
    GC_TRY(gc_operator_check(named));
    gc_queue_drain(named->queue);
    gc_status status = check_call(named, results);
    if (status != GC_OK)
        return gc_sequence_reject(named->sequence, status);
    void **staged =
        calloc(named->spec.kind == GC_GATHER ? named->members->roster.size : 1, sizeof *staged);
    if (!staged)
        return gc_sequence_reject(named->sequence, gc_fail_memory());
    status = run(named, value, staged, results);
    free(staged);
    return status;
}
