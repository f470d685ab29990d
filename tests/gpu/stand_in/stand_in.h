/*
 * The CUDA runtime and NCCL on the host, as far as the module and the tests call them.
 *
 * It is as awkward as the real ones may be. Device memory cannot be touched from the host. A
 * stream is a thread, and takes only so much work. Freeing or pinning memory waits for every
 * stream, and keeps other threads out of the runtime meanwhile. An NCCL kernel waits for its peers
 * for ever, and reaches the stream only some time after its launch. NCCL's calls enter the runtime
 * too, and its abort waits for that of every living rank, and then for every stream.
 */
#ifndef GC_TESTS_STAND_IN_H
#define GC_TESTS_STAND_IN_H

#include <cuda_runtime_api.h>
#include <stdatomic.h>
#include <stdbool.h>

#define STAND_IN_MOST_GPUS 8

typedef void stand_in_interlude(void);

/* Tests find this by name; its absence means a real GPU. */
typedef struct stand_in_panel {
    atomic_int gpus, driver_version, queue_depth;
    atomic_size_t largest_allocation;
    atomic_bool gpu_failed, network_failed;
    /* Each runs once, on the calling thread, to have something happen at just that moment. */
    stand_in_interlude *_Atomic inside_nccl_call, *_Atomic after_stream_wait;

    atomic_size_t pinned_bytes;
    atomic_int allocations, nccl_launches, communicators;
} stand_in_panel;

extern stand_in_panel stand_in;

/* Makes host memory count as a GPU's until it is returned, which waits as cudaFree() does. */
void stand_in_borrow(void *memory, size_t size, int device);
void stand_in_return(void *memory);

/* Between the stand-in's own files. */

/* Every call starts here, and may be kept out for a while. */
cudaError_t stand_in_enter(void);
/* `run` gets `work` on the stream's thread, unless the GPU has failed. Then `work` is freed. */
cudaError_t stand_in_enqueue(cudaStream_t stream, void (*run)(void *), void *work);
void stand_in_synchronize(void);
void stand_in_play(stand_in_interlude *_Atomic *interlude);
/* Where device memory really is. It aborts on anything out of bounds. */
void *stand_in_resolve(const void *memory, size_t bytes);
void *stand_in_copy_of(const void *value, size_t bytes);
_Noreturn void stand_in_die(const char *why);

#endif
