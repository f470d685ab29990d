/* NCCL's calls. */
#include "nccl_kernel.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

static _Thread_local kernel group[MOST_RANKS]; /* By rank. */
static _Thread_local int depth;

const char *ncclGetErrorString(ncclResult_t result)
{
    return result == ncclInvalidUsage  ? "invalid usage"
           : result == ncclRemoteError ? "remote process exited or there was a network error"
                                       : "some error";
}

const char *ncclGetLastError(ncclComm_t comm)
{
    (void)comm;
    return "";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId)
{
    int memory = memfd_create("nccl", MFD_CLOEXEC);
    snprintf(uniqueId->internal, sizeof uniqueId->internal, "/proc/%d/fd/%d", getpid(), memory);
    return ftruncate(memory, sizeof(fabric)) ? ncclSystemError : ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config)
{
    if (config->blocking != 0 || nranks > MOST_RANKS)
        return ncclInvalidArgument;
    int memory = open(commId.internal, O_RDWR | O_CLOEXEC);
    fabric *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    if (shared == MAP_FAILED || flock(memory, LOCK_SH))
        return ncclSystemError;
    struct ncclComm made = {.fabric = shared, .rank = rank, .size = nranks, .memory = memory};
    cudaGetDevice(&made.device);
    *comm = stand_in_copy_of(&made, sizeof made);
    shared->gpus[rank] = getenv("NCCL_HOSTID") ? -1 - rank : 1 + made.device;
    stand_in.communicators++;
    return ncclInProgress;
}

static ncclResult_t meet(ncclComm_t comm)
{
    for (int rank = 0; rank < comm->size; rank++) {
        if (!comm->fabric->gpus[rank])
            return ncclInProgress;
        for (int lower = 0; lower < rank; lower++)
            if (comm->fabric->gpus[rank] == comm->fabric->gpus[lower])
                return ncclInvalidUsage;
    }
    comm->ready = true;
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank)
{
    ncclResult_t result = ncclCommInitRankConfig(comm, nranks, commId, rank, &(ncclConfig_t){0});
    while (result == ncclInProgress && (result = meet(*comm)) == ncclInProgress)
        usleep(200);
    if (result == ncclSuccess)
        (*comm)->blocking = true;
    return result;
}

ncclResult_t ncclCommInitAll(ncclComm_t *comm, int ndev, const int *devlist)
{
    ncclUniqueId id;
    int outer;
    cudaGetDevice(&outer);
    ncclResult_t result = ncclGetUniqueId(&id);
    for (int rank = 0; result == ncclSuccess && rank < ndev; rank++) {
        cudaSetDevice(devlist[rank]);
        if (ncclCommInitRankConfig(&comm[rank], ndev, id, rank, &(ncclConfig_t){0}) !=
            ncclInProgress)
            return ncclSystemError;
        comm[rank]->blocking = comm[rank]->is_local = true;
        comm[rank]->fabric->gpus[rank] = 1 + devlist[rank];
        flock(comm[rank]->memory, LOCK_UN);
    }
    for (int rank = 0; result == ncclSuccess && rank < ndev; rank++)
        result = meet(comm[rank]);
    cudaSetDevice(outer);
    return result;
}

static void *launch_elsewhere(void *self)
{
    ncclComm_t comm = self;
    cudaSetDevice(comm->device);
    stand_in_enqueue(comm->launching->stream, run_kernel, comm->launching);
    comm->launched = true;
    return NULL;
}

/* As late as it can be: only once somebody asks after it. */
static void begin_launch(ncclComm_t comm)
{
    if (!comm->has_launcher && pthread_create(&comm->launcher, NULL, launch_elsewhere, comm))
        stand_in_die("cannot start a thread");
    comm->has_launcher = true;
}

static void finish_launch(ncclComm_t comm)
{
    begin_launch(comm);
    pthread_join(comm->launcher, NULL);
    comm->launching = NULL;
    comm->has_launcher = false;
    comm->launched = false;
    stand_in.nccl_launches++;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError)
{
    /* It never waits, even for a launch that is kept out of the runtime. */
    if (comm->launched)
        finish_launch(comm);
    else if (comm->launching)
        begin_launch(comm);
    *asyncError = comm->launching           ? ncclInProgress
                  : stand_in.network_failed ? ncclRemoteError
                  : comm->ready             ? ncclSuccess
                                            : meet(comm);
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    if (comm->in_call)
        stand_in_die("a communicator was aborted while another thread was calling NCCL on it");
    comm->aborted = true;
    if (comm->launching)
        finish_launch(comm);
    flock(comm->memory, LOCK_EX);
    flock(comm->memory, LOCK_UN);
    close(comm->memory);
    stand_in_synchronize();
    munmap(comm->fabric, sizeof *comm->fabric);
    free(comm);
    stand_in.communicators--;
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    stand_in_synchronize();
    return ncclCommAbort(comm);
}

ncclResult_t ncclGroupStart(void)
{
    depth++;
    return ncclSuccess;
}

/* One rank's kernel reaches its stream before the next one's. */
ncclResult_t ncclGroupEnd(void)
{
    ncclResult_t result = ncclSuccess;
    depth--;
    for (kernel *own = group; depth == 0 && own < group + MOST_RANKS; own++) {
        if (own->count == 0)
            continue;
        own->comm->launching = stand_in_copy_of(own, sizeof *own);
        own->count = 0;
        own->comm->in_call = false;
        if (own->comm->blocking)
            finish_launch(own->comm);
        else
            result = ncclInProgress;
    }
    return result;
}

/* A rank's stream and buffer must be its own GPU's. */
static bool is_on_gpu(ncclComm_t comm, cudaStream_t stream, const void *buffer)
{
    int device;
    struct cudaPointerAttributes found;
    return cudaStreamGetDevice(stream, &device) == cudaSuccess && device == comm->device &&
           cudaPointerGetAttributes(&found, buffer) == cudaSuccess && found.device == device;
}

static ncclResult_t add(ncclComm_t comm, cudaStream_t stream, operation next)
{
    kernel *own = &group[comm->rank];
    if (!comm->ready || comm->launching || next.peer < 0 || next.peer >= comm->size ||
        own->count == MOST_OPERATIONS)
        return ncclInvalidArgument;
    if (comm->is_local && !is_on_gpu(comm, stream, next.send ? next.send : next.recv))
        return ncclInvalidArgument;
    if (comm->is_local && stand_in.network_failed)
        return ncclSystemError;
    comm->in_call = true;
    stand_in_play(&stand_in.inside_nccl_call);
    stand_in_enter(); /* NCCL asks whether the stream is capturing. */
    ncclGroupStart();
    own->comm = comm;
    own->stream = stream;
    own->operations[own->count++] = next;
    return ncclGroupEnd();
}

ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, int root, ncclComm_t comm, cudaStream_t stream)
{
    return add(comm, stream,
               (operation){BROADCAST, sendbuff, recvbuff, count, datatype, ncclSum, root});
}

ncclResult_t ncclReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream)
{
    return add(comm, stream, (operation){REDUCE, sendbuff, recvbuff, count, datatype, op, root});
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream)
{
    return add(comm, stream, (operation){ALLREDUCE, sendbuff, recvbuff, count, datatype, op, 0});
}

ncclResult_t ncclReduceScatter(const void *sendbuff, void *recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream)
{
    return add(comm, stream,
               (operation){REDUCE_SCATTER, sendbuff, recvbuff, recvcount, datatype, op, 0});
}

ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream)
{
    return add(comm, stream,
               (operation){ALLGATHER, sendbuff, recvbuff, sendcount, datatype, ncclSum, 0});
}

ncclResult_t ncclSend(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    return add(comm, stream, (operation){SEND, sendbuff, NULL, count, datatype, ncclSum, peer});
}

ncclResult_t ncclRecv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    return add(comm, stream, (operation){RECEIVE, NULL, recvbuff, count, datatype, ncclSum, peer});
}
