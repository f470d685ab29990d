/* A non-blocking NCCL communicator. */
#include "transport/nccl/module.h"

#include "base/clock.h"

#include <string.h>

_Static_assert(sizeof(gc_nccl_id) == sizeof(ncclUniqueId), "NCCL's id has changed its size");

enum {
    MOST_GPUS = 64
};

/*
 * An abort may keep other threads out of CUDA until all kernels on its GPU have ended. A launch
 * that is kept out would hold its communicator, whose kernels could then not be aborted in turn.
 * So on each GPU, launches and aborts exclude one another, while several of a kind may overlap.
 */
static struct traffic {
    atomic_int launches, aborts;
} traffic_by_gpu[MOST_GPUS];

static struct traffic *traffic_of(const gc_port *port)
{
    return &traffic_by_gpu[port->device % MOST_GPUS];
}

static void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 200 * GC_MICROSECOND}, NULL);
}

static gc_status check(ncclResult_t result, const char *action)
{
    if (result == ncclSuccess || result == ncclInProgress)
        return GC_OK;
    /* As a transport's failure, the loss of a peer waits for the driver to name it. */
    bool is_network = result == ncclRemoteError || result == ncclSystemError;
    const char *detail = ncclGetLastError(NULL);
    return gc_module_fail(is_network ? GC_ERR_TRANSPORT : GC_ERR_DEVICE, "NCCL %s: %s%s%s", action,
                          ncclGetErrorString(result), *detail ? ": " : "", detail);
}

static gc_status aborted(void)
{
    return gc_module_fail(GC_ERR_DEVICE, "the NCCL communicator was aborted");
}

gc_status gc_port_make_id(gc_nccl_id *id)
{
    ncclUniqueId made = {0};
    GC_TRY(check(ncclGetUniqueId(&made), "cannot start"));
    memcpy(id, &made, sizeof made);
    return GC_OK;
}

gc_status gc_port_connect(gc_port *port, const gc_nccl_id *id, int rank, int size)
{
    ncclUniqueId shared;
    memcpy(&shared, id, sizeof shared);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    CUcontext outer;
    gc_status status = gc_cuda_enter(port->device, &outer);
    pthread_mutex_lock(&port->lock);
    if (status == GC_OK)
        status = check(ncclCommInitRankConfig(&port->communicator, size, shared, rank, &config),
                       "cannot make a communicator");
    pthread_mutex_unlock(&port->lock);
    gc_cuda_leave(outer);
    return status;
}

static ncclRedOp_t op_of(const gc_op *op)
{
    return op == GC_PROD  ? ncclProd
           : op == GC_MIN ? ncclMin
           : op == GC_MAX ? ncclMax
           : op == GC_AVG ? ncclAvg
                          : ncclSum;
}

static ncclResult_t issue(const gc_port *port, const gc_nccl_step *step)
{
    static const ncclDataType_t types[] = {
        [GC_INT8] = ncclInt8,       [GC_UINT8] = ncclUint8,       [GC_INT32] = ncclInt32,
        [GC_UINT32] = ncclUint32,   [GC_INT64] = ncclInt64,       [GC_UINT64] = ncclUint64,
        [GC_FLOAT16] = ncclFloat16, [GC_BFLOAT16] = ncclBfloat16, [GC_FLOAT32] = ncclFloat32,
        [GC_FLOAT64] = ncclFloat64};
    ncclDataType_t type = types[step->type];
    ncclRedOp_t op = op_of(step->op);
    ncclComm_t all = port->communicator;
    cudaStream_t stream = port->stream;
    switch (step->kind) {
    case GC_BROADCAST:
        return ncclBroadcast(step->send, step->recv, step->count, type, step->peer, all, stream);
    case GC_REDUCE:
        return ncclReduce(step->send, step->recv, step->count, type, op, step->peer, all, stream);
    case GC_ALLREDUCE:
        return ncclAllReduce(step->send, step->recv, step->count, type, op, all, stream);
    case GC_REDUCE_SCATTER:
        return ncclReduceScatter(step->send, step->recv, step->count, type, op, all, stream);
    case GC_ALLGATHER:
        return ncclAllGather(step->send, step->recv, step->count, type, all, stream);
    case GC_SEND:
        return ncclSend(step->send, step->count, type, step->peer, all, stream);
    default:
        return ncclRecv(step->recv, step->count, type, step->peer, all, stream);
    }
}

static gc_status issue_group(const gc_port *port, const gc_nccl_step *steps, int count)
{
    GC_TRY(check(ncclGroupStart(), "cannot start a group"));
    gc_status status = GC_OK;
    for (int i = 0; i < count && status == GC_OK; i++)
        status = check(issue(port, &steps[i]), "refused the call");
    ncclResult_t ended = ncclGroupEnd();
    return status == GC_OK ? check(ended, "cannot launch the call") : status;
}

gc_status gc_port_launch(gc_port *port, const gc_nccl_step *steps, int count)
{
    struct traffic *traffic = traffic_of(port);
    for (;; nap()) {
        pthread_mutex_lock(&port->lock);
        traffic->launches++;
        bool gives_way = port->communicator && traffic->aborts;
        gc_status status = gives_way            ? GC_OK
                           : port->communicator ? issue_group(port, steps, count)
                                                : aborted();
        traffic->launches--;
        pthread_mutex_unlock(&port->lock);
        if (!gives_way)
            return status;
    }
}

gc_status gc_port_poll(gc_port *port, bool *busy)
{
    ncclResult_t state = ncclSuccess;
    pthread_mutex_lock(&port->lock);
    gc_status status = port->communicator
                           ? check(ncclCommGetAsyncError(port->communicator, &state), "failed")
                           : aborted();
    pthread_mutex_unlock(&port->lock);
    *busy = state == ncclInProgress;
    return status == GC_OK ? check(state, "failed") : status;
}

/* An orderly end aborts too: ncclCommFinalize() would wait for peers, which may be lost. */
void gc_port_abort(gc_port *port)
{
    pthread_mutex_lock(&port->lock);
    if (port->communicator) {
        struct traffic *traffic = traffic_of(port);
        traffic->aborts++;
        /* A launch that takes longer is kept out by the program, which may wait for this abort. */
        for (int naps = 0; traffic->launches && naps < 20000; naps++) /* 5 s of running time. */
            nap();
        /* NCCL selects the GPU itself, after it has told its kernels to stop. */
        CUcontext outer = NULL;
        (void)gc_cuda_driver.get_context(&outer);
        (void)ncclCommAbort(port->communicator);
        gc_cuda_leave(outer);
        port->communicator = NULL;
        traffic->aborts--;
    }
    pthread_mutex_unlock(&port->lock);
}
