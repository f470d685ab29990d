/* Devices, errors and the driver's entry points. */
#include "stand_in.h"

#include <cuda.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

stand_in_panel stand_in = {.gpus = STAND_IN_MOST_GPUS,
                           .driver_version = CUDART_VERSION,
                           .queue_depth = 1024,
                           .largest_allocation = SIZE_MAX};

/* A context is its GPU's number plus one. */
static _Thread_local uintptr_t context;

void stand_in_die(const char *why)
{
    fprintf(stderr, "CUDA's stand-in: %s\n", why);
    abort();
}

void *stand_in_copy_of(const void *value, size_t bytes)
{
    void *copy = malloc(bytes + 1);
    if (!copy)
        stand_in_die("out of memory");
    return memcpy(copy, value, bytes);
}

void stand_in_play(stand_in_interlude *_Atomic *interlude)
{
    stand_in_interlude *run = atomic_exchange(interlude, NULL);
    if (run)
        run();
}

cudaError_t cudaDriverGetVersion(int *driverVersion)
{
    *driverVersion = stand_in.driver_version;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    *count = stand_in.gpus;
    return stand_in.driver_version < CUDART_VERSION ? cudaErrorInsufficientDriver
           : *count                                 ? cudaSuccess
                                                    : cudaErrorNoDevice;
}

cudaError_t cudaSetDevice(int device)
{
    if (device < 0 || device >= stand_in.gpus)
        return cudaErrorInvalidDevice;
    context = device + 1;
    return stand_in_enter();
}

cudaError_t cudaGetDevice(int *device)
{
    *device = context ? (int)context - 1 : 0;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device)
{
    *prop = (struct cudaDeviceProp){.pciBusID = device, .uuid.bytes = {(char)device}};
    return stand_in_enter();
}

cudaError_t cudaGetLastError(void)
{
    return cudaSuccess;
}

const char *cudaGetErrorString(cudaError_t error)
{
    return error == cudaErrorMemoryAllocation ? "out of memory"
           : error == cudaErrorNoDevice       ? "no CUDA-capable device is detected"
           : error == cudaErrorIllegalAddress ? "an illegal memory access was encountered"
                                              : "some error";
}

static CUresult get_context(CUcontext *current)
{
    *current = (CUcontext)context;
    return CUDA_SUCCESS;
}

static CUresult set_context(CUcontext next)
{
    context = (uintptr_t)next;
    return CUDA_SUCCESS;
}

static CUresult describe(CUresult error, const char **text)
{
    *text = cudaGetErrorString((cudaError_t)error);
    return CUDA_SUCCESS;
}

typedef struct word_work {
    const void *word;
    uint32_t value;
} word_work;

static void write_word(void *work)
{
    const word_work *own = work;
    *(_Atomic uint32_t *)stand_in_resolve(own->word, sizeof own->value) = own->value;
}

static void await_word(void *work)
{
    const word_work *own = work;
    const _Atomic uint32_t *word = stand_in_resolve(own->word, sizeof own->value);
    while ((int32_t)(*word - own->value) < 0 && !stand_in.gpu_failed)
        usleep(200);
}

static CUresult enqueue_word(CUstream stream, void (*run)(void *), CUdeviceptr word, uint32_t value)
{
    if (!context)
        return CUDA_ERROR_INVALID_CONTEXT;
    word_work work = {(const void *)word, value};
    return (CUresult)stand_in_enqueue(stream, run, stand_in_copy_of(&work, sizeof work));
}

static CUresult write_value(CUstream stream, CUdeviceptr word, cuuint32_t value, unsigned flags)
{
    return flags ? CUDA_ERROR_INVALID_VALUE : enqueue_word(stream, write_word, word, value);
}

static CUresult wait_value(CUstream stream, CUdeviceptr word, cuuint32_t value, unsigned flags)
{
    CUresult result =
        flags ? CUDA_ERROR_INVALID_VALUE : enqueue_word(stream, await_word, word, value);
    stand_in_play(&stand_in.after_stream_wait);
    return result;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *symbol, void **funcPtr,
                                             unsigned cudaVersion, unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *driverStatus)
{
    (void)cudaVersion, (void)flags;
    static const struct {
        const char *name;
        void *function;
    } entries[] = {{"cuCtxGetCurrent", get_context},
                   {"cuCtxSetCurrent", set_context},
                   {"cuGetErrorString", describe},
                   {"cuStreamWriteValue32", write_value},
                   {"cuStreamWaitValue32", wait_value}};
    *funcPtr = NULL;
    for (size_t i = 0; i < sizeof entries / sizeof *entries; i++)
        if (strcmp(entries[i].name, symbol) == 0)
            *funcPtr = entries[i].function;
    *driverStatus = *funcPtr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
    return cudaSuccess;
}
