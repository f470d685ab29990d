/*
 * One GPU of 1 GiB. STAND_IN_DRIVER, as 12040 for CUDA 12.4, gives it an older driver, and
 * STAND_IN_TURING an older architecture. STAND_IN_GPUS makes it several, which share that memory.
 */
#include "stand_in.h"

#include <cuda_runtime_api.h>
#include <pthread.h>
#include <search.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const size_t capacity = 1 << 30;

typedef struct range {
    char *start;
    size_t bytes;
} range;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *allocations;
static _Atomic size_t used;

/* Allocations are whole pages of one mapping, and no address serves twice. */
static const size_t address_space = (size_t)1 << 38;
static char *arena;
static size_t arena_used;
static bool guarded;
static int threads_on_gpu;

__attribute__((constructor)) static void map_arena(void)
{
    guarded = getenv("STAND_IN_GUARD");
    arena =
        mmap(NULL, address_space, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    demand(arena != MAP_FAILED);
}

static void count_threads_on_gpu(int change)
{
    if (!guarded)
        return;
    pthread_mutex_lock(&lock);
    threads_on_gpu += change;
    demand(mprotect(arena, arena_used, threads_on_gpu ? PROT_READ | PROT_WRITE : PROT_NONE) == 0);
    pthread_mutex_unlock(&lock);
}

/* Another stand-in sets this if its streams have work of their own, which must come first. */
__attribute__((visibility("default"))) cudaError_t (*stand_in_drain)(cudaStream_t stream);

static int count_gpus(void)
{
    const char *chosen = getenv("STAND_IN_GPUS");
    return chosen ? (int)strtol(chosen, NULL, 10) : 1;
}

int enter_gpu(const void *stream)
{
    demand(stream);
    if (stream != arena)
        cudaStreamSynchronize((cudaStream_t)stream);
    count_threads_on_gpu(1);
    return 1;
}

void leave_gpu(const int *entered)
{
    count_threads_on_gpu(-*entered);
}

/* Ranges that overlap are equal. */
static int compare(const void *left, const void *right)
{
    const range *a = left, *b = right;
    return a->start + a->bytes <= b->start ? -1 : b->start + b->bytes <= a->start;
}

static range *allocation_at(const void *memory)
{
    pthread_mutex_lock(&lock);
    range **node = tfind(&(range){(char *)memory, 1}, &allocations, compare);
    range *found = node ? *node : NULL;
    pthread_mutex_unlock(&lock);
    return found;
}

bool on_device(const void *memory, size_t bytes)
{
    const range *found = allocation_at(memory);
    return found && (const char *)memory + bytes <= found->start + found->bytes;
}

/* New memory is full of NaN, so that reading it shows. */
cudaError_t cudaMalloc(void **devPtr, size_t size)
{
    if (size > capacity - used)
        return cudaErrorMemoryAllocation;
    ON_GPU(arena);
    range *made = new_object(sizeof *made);
    size_t page = getpagesize();
    used += size;
    pthread_mutex_lock(&lock);
    *devPtr = arena + arena_used;
    size_t room = (size / page + 1) * page;
    arena_used += room;
    demand(arena_used <= address_space && mprotect(*devPtr, room, PROT_READ | PROT_WRITE) == 0);
    *made = (range){memset(*devPtr, 0xff, size), size};
    demand(tsearch(made, &allocations, compare));
    pthread_mutex_unlock(&lock);
    return cudaSuccess;
}

cudaError_t cudaFree(void *devPtr)
{
    range *found = allocation_at(devPtr);
    demand(found && found->start == devPtr);
    pthread_mutex_lock(&lock);
    tdelete(found, &allocations, compare);
    pthread_mutex_unlock(&lock);
    used -= found->bytes;
    demand(madvise(devPtr, found->bytes, MADV_DONTNEED) == 0);
    free(found);
    return cudaSuccess;
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned flags)
{
    demand(flags == cudaHostAllocDefault);
    *pHost = memset(new_object(size), 0xff, size);
    return cudaSuccess;
}

cudaError_t cudaFreeHost(void *ptr)
{
    free(ptr);
    return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total)
{
    *free = capacity - used;
    *total = capacity;
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *ptr)
{
    attributes->type = on_device(ptr, 1) ? cudaMemoryTypeDevice : cudaMemoryTypeUnregistered;
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    ON_GPU(stream);
    demand(kind == cudaMemcpyDefault && (on_device(dst, count) || on_device(src, count)));
    demand(on_device(dst, 1) == on_device(dst, count) &&
           on_device(src, 1) == on_device(src, count));
    demand((char *)dst + count <= (const char *)src || (const char *)src + count <= (char *)dst);
    memcpy(dst, src, count);
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream)
{
    ON_GPU(stream);
    demand(on_device(devPtr, count));
    memset(devPtr, value, count);
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *driverVersion)
{
    const char *chosen = getenv("STAND_IN_DRIVER");
    *driverVersion = chosen ? (int)strtol(chosen, NULL, 10) : CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    int driver;
    cudaDriverGetVersion(&driver);
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (driver < CUDART_VERSION)
        return cudaErrorInsufficientDriver;
    *count = !visible || strcmp(visible, "-1") != 0 ? count_gpus() : 0;
    return *count ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device)
{
    *prop = (struct cudaDeviceProp){.name = "stand-in", .major = 9, .totalGlobalMem = capacity};
    return cudaSetDevice(device);
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attr, int device)
{
    demand(attr == cudaDevAttrComputeCapabilityMajor);
    *value = getenv("STAND_IN_TURING") ? 7 : 9;
    return cudaSetDevice(device);
}

cudaError_t cudaSetDevice(int device)
{
    demand(device >= 0 && device < count_gpus());
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags)
{
    demand(flags == cudaStreamNonBlocking);
    *pStream = new_object(1);
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    free(stream);
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    demand(stream);
    return stand_in_drain ? stand_in_drain(stream) : cudaSuccess;
}

cudaError_t cudaDeviceSynchronize(void)
{
    return cudaSuccess;
}

cudaError_t cudaGetLastError(void)
{
    return cudaSuccess;
}

const char *cudaGetErrorString(cudaError_t error)
{
    return error == cudaErrorNoDevice ? "no CUDA-capable device is detected" : "an error";
}
