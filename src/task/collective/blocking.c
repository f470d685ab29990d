/* Collectives that are planned and run in one go, on their caller's thread. */
#include "task/collective/private.h"

#include "reduce/op.h"

gc_status gc_sequence_run(gc_sequence *sequence, const gc_collective *collective, int as)
{
    gc_plan plan;
    gc_status status = gc_sequence_plan(sequence, collective, &plan);
    if (status != GC_OK)
        return gc_sequence_reject(sequence, status);
    plan.signature.kind = as;
    status = gc_sequence_perform(sequence, &plan);
    free(plan.tables);
    return status;
}

/* A user's operation may have been freed, and another made at the same address. */
static bool fits(const gc_reducer *reducer, const gc_op *op)
{
    return reducer->name_hash == op->name_hash && reducer->commutative == op->commutative;
}

gc_status gc_sequence_run_cached(gc_sequence *sequence, gc_kind kind, const void *send, void *recv,
                                 size_t count, gc_type type, const gc_op *op, int root)
{
    gc_cached_plan *cached = &sequence->plan_cache[kind];
    gc_collective *last = &cached->collective;
    if (!cached->valid || last->send != send || last->recv != recv || last->count != count ||
        last->type != type || last->op != op || last->root != root ||
        (gc_op_is_users(op) && !fits(&cached->plan.call.reducer, op))) {
        last->kind = kind;
        last->send = send;
        last->recv = recv;
        last->count = count;
        last->type = type;
        last->op = op;
        last->root = root;
        gc_status status = gc_sequence_plan(sequence, last, &cached->plan);
        cached->valid = status == GC_OK;
        if (status != GC_OK)
            return gc_sequence_reject(sequence, status);
    }
    return gc_sequence_perform(sequence, &cached->plan);
}
