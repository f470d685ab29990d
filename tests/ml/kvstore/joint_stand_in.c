/*
 * A GPU module that joins the two stand-ins, since the kvstore runs collectives on tensors. It is
 * that of tests/ml/cuda, with its memory known to the CUDA of tests/gpu, and that one's streams.
 */
#include "gpu/stand_in/stand_in.h"
#include "ml/context/device.h"

#include <dlfcn.h>
#include <stdlib.h>

static const gc_device_ops *inner;

static gc_status open_session(gc_session *session)
{
    cudaStream_t stream;
    gc_status status = inner->open(session);
    if (status != GC_OK)
        return status;
    if (cudaSetDevice(session->device) != cudaSuccess ||
        cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) != cudaSuccess)
        stand_in_die("cannot make a stream");
    session->stream = stream;
    return GC_OK;
}

/* Not the inner one's, which would free the stream as its own. */
static void close_session(gc_session *session)
{
    cudaStreamDestroy(session->stream);
}

static gc_status allocate(gc_session *session, size_t bytes, void **memory)
{
    gc_status status = inner->allocate(session, bytes, memory);
    if (status == GC_OK)
        stand_in_borrow(*memory, bytes, session->device);
    return status;
}

static void release(gc_device device, void *memory)
{
    if (memory)
        stand_in_return(memory);
    inner->release(device, memory);
}

const gc_device_ops *gc_gpu_module(const char *version)
{
    static gc_device_ops ops;
    void *library = dlopen("$ORIGIN/../cuda-stand-in/" GC_GPU_MODULE, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        stand_in_die(dlerror());
    inner = ((__typeof__(gc_gpu_module) *)dlsym(library, "gc_gpu_module"))(version);
    /* Between GPUs, only their streams order NCCL's kernels and the others. */
    if (getenv("STAND_IN_GPUS"))
        *(__typeof__(cudaStreamSynchronize) **)dlsym(library, "stand_in_drain") =
            cudaStreamSynchronize;
    ops = *inner;
    ops.open = open_session;
    ops.close = close_session;
    ops.allocate = allocate;
    ops.release = release;
    return &ops;
}
