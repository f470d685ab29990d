/*
 * Contexts and devices.
 *
 * A context says where new tensors live, queues the work on GPUs, and holds a random stream and
 * the solver's place in its job. NULL always means the calling thread's default context. One
 * thread at a time uses a context. Unless noted, a call here that fails changes nothing.
 */
#ifndef GROUPCOMM_ML_CONTEXT_H
#define GROUPCOMM_ML_CONTEXT_H

#include <gc/group.h>

GC_BEGIN_DECLS

typedef struct gc_context gc_context;

/** A GPU's number, from 0, or GC_DEVICE_CPU. */
typedef int gc_device;

#define GC_DEVICE_CPU (-1)

typedef enum gc_mode {
    GC_MODE_CPU = 0,
    GC_MODE_GPU = 1
} gc_mode;

typedef struct gc_device_info {
    size_t struct_size;
    char name[256];
    int major, minor; /**< The compute capability. */
    int multiprocessors;
    int warp_size;
    int threads_per_block;
    size_t shared_memory_per_block; /**< Bytes, as are the next two. */
    size_t total_memory;
    size_t free_memory;
} gc_device_info;

/** A place in a Philox4x32-10 stream. */
typedef struct gc_random_state {
    size_t struct_size;
    uint64_t seed;
    uint64_t position; /**< Blocks of four 32-bit words drawn so far. */
} gc_random_state;

typedef struct gc_solver {
    size_t struct_size;
    int rank;          /**< Rank 0 is the root. */
    int count;         /**< 1 by default. */
    bool multiprocess; /**< Solvers are processes, not threads. */
    GC_SKIP_PADDING;
} gc_solver;

/** How many GPUs the process sees, usable or not; GC_ERR_DEVICE if none. Thread-safe. */
GC_EXPORT gc_status gc_device_count(int *count);

/** GC_OK if GPU @p device is usable, else GC_ERR_DEVICE. It selects nothing. Thread-safe. */
GC_EXPORT gc_status gc_device_check(gc_device device);

/** Finds the first usable GPU from number @p start on, or fails with GC_ERR_DEVICE. Thread-safe. */
GC_EXPORT gc_status gc_device_find(gc_device start, gc_device *device);

/** Describes a GPU, or fails with GC_ERR_DEVICE. Thread-safe. */
GC_EXPORT gc_status gc_device_describe(gc_device device, gc_device_info *info);

/** Makes a context: CPU mode, GPU 0, solver 0 of 1, and a seed from the system. */
GC_EXPORT gc_status gc_context_create(gc_context **context);

/** Makes a context with the mode, GPU and solver of @p parent, seeded by one draw from it. */
GC_EXPORT gc_status gc_context_inherit(gc_context *parent, gc_context **context);

/** Waits for the context's work and frees it. Tensors may outlive it. NULL is ignored. */
GC_EXPORT void gc_context_free(gc_context *context);

GC_EXPORT gc_mode gc_context_mode(const gc_context *context);

/** Chooses where new tensors live. Fails with GC_ERR_DEVICE if the context's GPU is unusable. */
GC_EXPORT gc_status gc_context_set_mode(gc_context *context, gc_mode mode);

/** The GPU that GC_MODE_GPU uses. */
GC_EXPORT gc_device gc_context_device(const gc_context *context);

/** Selects that GPU, keeping the mode and the random stream, or fails with GC_ERR_DEVICE. */
GC_EXPORT gc_status gc_context_set_device(gc_context *context, gc_device device);

/** The cudaStream_t on which the context queues work for @p device; NULL for the CPU. */
GC_EXPORT gc_status gc_context_stream(gc_context *context, gc_device device, void **stream);

/** Waits for the context's work on every GPU; GC_ERR_DEVICE if some of it failed. */
GC_EXPORT gc_status gc_context_synchronize(gc_context *context);

/** Restarts the random stream, which is the same on every device. */
GC_EXPORT void gc_context_set_seed(gc_context *context, uint64_t seed);

/** Reads and restores the stream's place, for checkpoints. */
GC_EXPORT gc_status gc_context_random_state(gc_context *context, gc_random_state *state);
GC_EXPORT gc_status gc_context_set_random_state(gc_context *context, const gc_random_state *state);

/** Draws @p count words into host memory. Every draw starts a new block of the stream. */
GC_EXPORT gc_status gc_context_random(gc_context *context, uint32_t *words, size_t count);

GC_EXPORT gc_status gc_context_solver(const gc_context *context, gc_solver *solver);

/** Fails with GC_ERR_INVALID unless 0 <= rank < count. */
GC_EXPORT gc_status gc_context_set_solver(gc_context *context, const gc_solver *solver);

/**
 * Takes the solver's rank and count from @p group, as multiprocess if it has several members.
 * It is no collective. Call it again after gc_group_update().
 */
GC_EXPORT gc_status gc_context_set_group(gc_context *context, const gc_group *group);

/** Whether the solver's rank is 0. */
GC_EXPORT bool gc_context_is_root(const gc_context *context);

GC_END_DECLS

#endif
