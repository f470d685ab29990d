/* Device memory, whose addresses lead nowhere on the host, and pinned memory. */
#include "stand_in.h"

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

/* Above every address that a process has. */
#define FIRST_DEVICE_ADDRESS ((uintptr_t)1 << 62)

typedef struct allocation {
    LIST_ENTRY(allocation) link;
    uintptr_t address;
    size_t size;
    int device; /* -1 for pinned memory. */
    char *bytes;
} allocation;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, allocation) allocations;

static allocation *find(const void *memory)
{
    allocation *own;
    pthread_mutex_lock(&lock);
    LIST_FOREACH (own, &allocations, link)
        if ((uintptr_t)memory - own->address < own->size)
            break;
    pthread_mutex_unlock(&lock);
    return own;
}

void *stand_in_resolve(const void *memory, size_t bytes)
{
    const allocation *own = find(memory);
    if (!own || (uintptr_t)memory - own->address + bytes > own->size)
        stand_in_die("the GPU reached for memory that is neither its own nor pinned");
    return own->bytes + ((uintptr_t)memory - own->address);
}

static cudaError_t allocate(void **memory, size_t size, bool pinned)
{
    static uintptr_t next_address = FIRST_DEVICE_ADDRESS;
    void *bytes;
    if (size > stand_in.largest_allocation || posix_memalign(&bytes, 256, size))
        return cudaErrorMemoryAllocation;
    memset(bytes, 0xa5, size < 4096 ? size : 4096);
    allocation *own = stand_in_copy_of(&(allocation){.size = size, .bytes = bytes}, sizeof *own);
    cudaGetDevice(&own->device);
    pthread_mutex_lock(&lock);
    own->address = pinned ? (uintptr_t)bytes : next_address;
    next_address += (size + 8192) / 4096 * 4096;
    if (pinned) {
        own->device = -1;
        stand_in.pinned_bytes += size;
    }
    stand_in.allocations++;
    LIST_INSERT_HEAD(&allocations, own, link);
    pthread_mutex_unlock(&lock);
    *memory = (void *)own->address;
    return stand_in_enter();
}

static void release(void *memory)
{
    allocation *own = find(memory);
    if (!own)
        stand_in_die("memory was freed twice");
    pthread_mutex_lock(&lock);
    LIST_REMOVE(own, link);
    pthread_mutex_unlock(&lock);
    stand_in.pinned_bytes -= own->device < 0 ? own->size : 0;
    stand_in.allocations--;
    free(own->bytes);
    free(own);
}

void stand_in_borrow(void *memory, size_t size, int device)
{
    allocation lent = {
        .address = (uintptr_t)memory, .size = size, .device = device, .bytes = memory};
    allocation *own = stand_in_copy_of(&lent, sizeof lent);
    pthread_mutex_lock(&lock);
    stand_in.allocations++;
    LIST_INSERT_HEAD(&allocations, own, link);
    pthread_mutex_unlock(&lock);
}

void stand_in_return(void *memory)
{
    stand_in_synchronize();
    find(memory)->bytes = NULL;
    release(memory);
}

cudaError_t cudaMalloc(void **devPtr, size_t size)
{
    return allocate(devPtr, size, false);
}

cudaError_t cudaFree(void *devPtr)
{
    if (devPtr) {
        stand_in_synchronize();
        release(devPtr);
    }
    return stand_in_enter();
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned flags)
{
    (void)flags;
    stand_in_synchronize();
    return allocate(pHost, size, true);
}

cudaError_t cudaFreeHost(void *ptr)
{
    return cudaFree(ptr);
}

cudaError_t cudaMallocAsync(void **devPtr, size_t size, cudaStream_t hStream)
{
    (void)hStream;
    return allocate(devPtr, size, false);
}

static void release_in_turn(void *work)
{
    release(*(void **)work);
}

cudaError_t cudaFreeAsync(void *devPtr, cudaStream_t hStream)
{
    return stand_in_enqueue(hStream, release_in_turn, stand_in_copy_of(&devPtr, sizeof devPtr));
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *ptr)
{
    const allocation *own = find(ptr);
    *attributes = (struct cudaPointerAttributes){.type = !own ? cudaMemoryTypeUnregistered
                                                         : own->device < 0 ? cudaMemoryTypeHost
                                                                           : cudaMemoryTypeDevice,
                                                 .device = own ? own->device : -1};
    return stand_in_enter();
}

typedef struct transfer {
    void *to;
    const void *from;
    size_t bytes;
} transfer;

static void run_transfer(void *work)
{
    const transfer *own = work;
    char *to = stand_in_resolve(own->to, own->bytes);
    const char *from = stand_in_resolve(own->from, own->bytes);
    if (to < from + own->bytes && from < to + own->bytes)
        stand_in_die("a copy overlaps itself");
    memcpy(to, from, own->bytes);
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    (void)kind;
    transfer work = {dst, src, count};
    return count ? stand_in_enqueue(stream, run_transfer, stand_in_copy_of(&work, sizeof work))
                 : cudaSuccess;
}

cudaError_t cudaMemcpy(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind)
{
    (void)kind;
    cudaError_t error = cudaStreamSynchronize(NULL);
    if (count && error == cudaSuccess)
        memcpy(find(dst) ? stand_in_resolve(dst, count) : dst,
               find(src) ? stand_in_resolve(src, count) : src, count);
    return error;
}
