/* The module behind ml/context/clique.h. */
#include "ml/context/clique.h"

#include "base/error.h"

#include <nccl.h>
#include <stdlib.h>
#include <string.h>

struct gc_clique {
    int count;
    int ranks[GC_MAX_GPUS];                /* By GPU. */
    ncclComm_t communicators[GC_MAX_GPUS]; /* By rank. */
};

static gc_status check(ncclResult_t result, const char *action)
{
    if (result == ncclSuccess)
        return GC_OK;
    return gc_fail(GC_ERR_DEVICE, "NCCL cannot %s: %s %s", action, ncclGetErrorString(result),
                   ncclGetLastError(NULL));
}

static gc_status open_clique(const gc_device *gpus, int count, gc_clique **clique)
{
    gc_clique *made = calloc(1, sizeof *made);
    if (!made)
        return gc_fail_memory();
    for (; made->count < count; made->count++)
        made->ranks[gpus[made->count]] = made->count;
    gc_status status =
        check(ncclCommInitAll(made->communicators, count, gpus), "connect this process's GPUs");
    if (status == GC_OK)
        *clique = made;
    else
        free(made);
    return status;
}

/* In a group, since an abort may wait for those of the other ranks. */
static void close_clique(gc_clique *clique)
{
    (void)ncclGroupStart();
    for (int rank = 0; rank < clique->count; rank++)
        (void)ncclCommAbort(clique->communicators[rank]);
    (void)ncclGroupEnd();
    free(clique);
}

/* A pair's sends meet its receives in order. */
static gc_status add_move(const gc_clique *clique, const gc_clique_move *move)
{
    int sender = clique->ranks[move->source->device];
    int receiver = clique->ranks[move->target->device];
    GC_TRY(check(ncclSend(move->from, move->bytes, ncclUint8, receiver,
                          clique->communicators[sender], move->source->stream),
                 "send"));
    return check(ncclRecv(move->to, move->bytes, ncclUint8, sender, clique->communicators[receiver],
                          move->target->stream),
                 "receive");
}

static gc_status queue_moves(gc_clique *clique, const gc_clique_move *moves, int count)
{
    GC_TRY(check(ncclGroupStart(), "start a group"));
    gc_status status = GC_OK;
    for (int i = 0; status == GC_OK && i < count; i++)
        status = add_move(clique, &moves[i]);
    ncclResult_t ended = ncclGroupEnd();
    return status == GC_OK ? check(ended, "copy between GPUs") : status;
}

const gc_clique_ops *gc_clique_module(const char *version)
{
    static const gc_clique_ops ops = {open_clique, close_clique, queue_moves};
    return strcmp(version, GROUPCOMM_VERSION) == 0 ? &ops : NULL;
}
