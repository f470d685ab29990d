/* The module's table, and its queries of the CUDA driver. */
#include "ml/cuda/parts.h"

#include <stdio.h>
#include <string.h>

static gc_status count_gpus(int *count)
{
    cudaError_t error = cudaGetDeviceCount(count);
    if (error == cudaSuccess)
        return GC_OK;
    cudaGetLastError();
    int driver = 0;
    cudaDriverGetVersion(&driver);
    if (!driver)
        return gc_fail(GC_ERR_DEVICE, "no GPU can be used: NVIDIA's driver is not installed");
    if (error == cudaErrorInsufficientDriver)
        return gc_fail(GC_ERR_DEVICE,
                       "no GPU can be used: NVIDIA's driver is for CUDA %d.%d, but groupcomm "
                       "was built with CUDA %d",
                       driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
    return gc_fail(GC_ERR_DEVICE, "no GPU can be used: %s", cudaGetErrorString(error));
}

static gc_status describe(gc_device device, gc_device_info *info)
{
    struct cudaDeviceProp facts;
    GC_TRY(GC_CUDA(cudaGetDeviceProperties, &facts, device));
    *info = (gc_device_info){.major = facts.major,
                             .minor = facts.minor,
                             .multiprocessors = facts.multiProcessorCount,
                             .warp_size = facts.warpSize,
                             .threads_per_block = facts.maxThreadsPerBlock,
                             .shared_memory_per_block = facts.sharedMemPerBlock,
                             .total_memory = facts.totalGlobalMem};
    snprintf(info->name, sizeof info->name, "%s", facts.name);
    /* A GPU that another process holds exclusively can still be described, with nothing free. */
    size_t total;
    if (cudaSetDevice(device) != cudaSuccess ||
        cudaMemGetInfo(&info->free_memory, &total) != cudaSuccess)
        cudaGetLastError();
    return GC_OK;
}

const gc_device_ops *gc_gpu_module(const char *version)
{
    static const gc_device_ops ops = {
        .count = count_gpus,
        .describe = describe,
        .open = gc_cuda_open,
        .close = gc_cuda_close,
        .synchronize = gc_cuda_synchronize,
        .allocate = gc_cuda_allocate,
        .release = gc_cuda_release,
        .zero = gc_cuda_zero,
        .copy = gc_cuda_copy,
        .convert = &gc_cuda_convert,
        .rows = &gc_cuda_rows,
        .dropout = &gc_cuda_dropout,
        .float32 = {&gc_cuda_tensor_float32, &gc_cuda_sparse_float32, &gc_cuda_nn_float32,
                    &gc_cuda_optim_float32},
        .float64 = {&gc_cuda_tensor_float64, &gc_cuda_sparse_float64, &gc_cuda_nn_float64,
                    &gc_cuda_optim_float64},
        .compress = &gc_cuda_compress,
        .linear = &gc_cuda_passes,
        .algebra = &gc_cuda_algebra,
    };
    return strcmp(version, GROUPCOMM_VERSION) == 0 ? &ops : NULL;
}
