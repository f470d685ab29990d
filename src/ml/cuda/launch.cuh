/*
 * The module's only kernel. It runs a function for every index, in no order, and threads never
 * cooperate. The tests replace this file with a loop, and so run every kernel's body on the host.
 */
#ifndef GC_ML_CUDA_LAUNCH_CUH
#define GC_ML_CUDA_LAUNCH_CUH

#include "ml/cuda/session.h"

template <typename Body> __global__ void run_each(size_t count, Body body)
{
    size_t stride = (size_t)gridDim.x * blockDim.x;
    for (size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x; i < count; i += stride)
        body(i);
}

template <typename Body> gc_status each(gc_session *session, size_t count, Body body)
{
    const size_t threads = 256, most_blocks = 1 << 16;
    if (!count)
        return GC_OK;
    size_t blocks = count < most_blocks * threads ? (count + threads - 1) / threads : most_blocks;
    GC_TRY(GC_CUDA(cudaSetDevice, session->device));
    /* After <<< >>>, the last error could as well be one that the program's own calls left. */
    void *arguments[] = {&count, &body};
    return GC_CUDA(cudaLaunchKernel, (const void *)run_each<Body>, dim3(blocks), dim3(threads),
                   arguments, 0, (cudaStream_t)session->stream);
}

#endif
