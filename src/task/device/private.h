/*
 * A group's collectives on device memory.
 *
 * gc_start() puts all of a call's GPU work on the user's stream. The thread that runs the group's
 * collectives does the host's share, and talks with the stream through two pinned words. It never
 * calls CUDA while a stream may wait for it: the program may be inside a CUDA call that waits for
 * that stream, and keeps other threads out meanwhile.
 */
#ifndef GC_TASK_DEVICE_PRIVATE_H
#define GC_TASK_DEVICE_PRIVATE_H

#include "base/thread.h"
#include "task/device/device.h"
#include "transport/gpu.h"

#include <semaphore.h>

/*
 * Two counters, which wrap around. A call takes a value for each staged round and one for its end.
 * In round r the stream copies the inputs to the host and sets `reached` to r. The host runs the
 * round and sets `released` to r, and the stream then copies the results to the device.
 */
typedef struct gc_marks {
    _Alignas(64) _Atomic uint32_t reached;  /* By the stream. */
    _Alignas(64) _Atomic uint32_t released; /* By the host, for the stream to go on. */
} gc_marks;

typedef struct gc_gpu {
    const gc_gpu_table *table;
    gc_port *port;
    int device;
    gc_gpu_identity identity;
    gc_marks *marks;

    /* These change only while no collective is outstanding. */
    char *slots; /* Pinned: what is sent and what is received, for two rounds. */
    size_t slot_size;
    bool has_epoch;
    uint64_t epoch; /* The last that gc_gpu_open_epoch() ran in. */
    bool has_nccl;

    _Atomic uint32_t submitted; /* The end mark of the last call that is wholly enqueued. */
    atomic_bool mark_failed;    /* Enqueuing an end mark failed, so the stream will never set it. */

    /*
     * The epoch's first failure outside the thread that runs collectives, which raises it.
     * Whoever sets `failure_claimed` writes `failure`, and then sets `failed`.
     */
    atomic_bool failure_claimed, failed;
    gc_failure failure;

    /* Asks CUDA and NCCL for failures whenever a long wait posts `wakeup`. */
    gc_thread watchdog;
    gc_device_group *connected; /* The group while it has a communicator, and otherwise NULL. */
    sem_t wakeup;
    atomic_bool stopping;
} gc_gpu;

struct gc_device_group {
    gc_queue *queue;
    gc_sequence *sequence;
    gc_membership *membership;
    const gc_members *members;
    gc_messenger *messenger;
    /* NULL until the first collective, and the first message. */
    gc_gpu *gpu;
    struct gc_staged_messages *_Atomic staged_messages;
};

static inline bool gc_mark_is_at(const _Atomic uint32_t *word, uint32_t value)
{
    return (int32_t)(atomic_load_explicit(word, memory_order_acquire) - value) >= 0;
}

static inline uint32_t gc_gpu_end_mark(const gc_plan *plan)
{
    return plan->gpu.first_mark + plan->gpu.rounds;
}

/* gpu.c */
/* Loads the module, and finds the GPU of `stream`. */
gc_status gc_gpu_locate(gc_device_group *group, void *stream, const gc_gpu_table **table,
                        int *device);
gc_status gc_gpu_check_same(const gc_device_group *group, const gc_gpu *gpu, int device);
gc_status gc_gpu_create(const gc_gpu_table *table, int device, gc_gpu **out);
/* Ends the epoch: frees every stream that waits, and aborts the communicator. */
void gc_gpu_halt(gc_gpu *gpu);
void gc_gpu_free(gc_gpu *gpu);
/* Inside the epoch's first call on device memory: picks NCCL or staging, and connects. */
gc_status gc_gpu_open_epoch(gc_device_group *group);
/* Starts the watchdog, which gc_gpu_halt() ends. */
gc_status gc_gpu_start_watchdog(gc_gpu *gpu);
/* Keeps gc_last_error() for the thread that runs collectives. */
void gc_gpu_set_failure(gc_gpu *gpu, gc_status status);
/* Pauses a polling loop that began at `since`, for a small fraction of the time waited so far. */
void gc_gpu_back_off(gc_time since);
/* Also wakes the watchdog, if `checked` was long ago. */
void gc_gpu_back_off_and_check(gc_gpu *gpu, gc_time since, gc_time *checked);

/* messages.c. Both accept NULL. */
void gc_staged_messages_free(struct gc_staged_messages *staging);
bool gc_staged_messages_runs_here(const struct gc_staged_messages *staging);

/* progress.c: the host's share. */
gc_status gc_gpu_await(gc_device_group *group, const _Atomic uint32_t *word, uint32_t value);
extern const gc_device_ops gc_gpu_device_ops;

/* nccl.c. Every rank that made the same call gets the same answer. */
bool gc_nccl_can_run(const gc_plan *plan);
gc_status gc_nccl_enqueue(gc_gpu *gpu, const gc_plan *plan);

/* staging.c */
/* Counts the plan's rounds, and makes the pinned slots large enough. */
gc_status gc_staging_prepare(gc_device_group *group, gc_plan *plan);
gc_status gc_staging_enqueue(gc_gpu *gpu, const gc_plan *plan);
gc_status gc_staging_run(gc_device_group *group, const gc_plan *plan);

#endif
