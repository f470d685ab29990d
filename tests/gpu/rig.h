/* Runs jobs whose tasks have a GPU each, real or the stand-in's. */
#ifndef GC_TESTS_GPU_RIG_H
#define GC_TESTS_GPU_RIG_H

#include "stand_in/stand_in.h"
#include "support/job.h"

#include <semaphore.h>

#define check_cuda(call) check((call) == cudaSuccess)

enum {
    /* Of the calls that must not wait. NCCL connects, and loads kernels, anew for other sizes. */
    COUNT = 1000
};

typedef enum route {
    BY_NCCL,   /* On GPUs of their own, or forced where there are too few. */
    BY_STAGING /* All on GPU 0. */
} route;

typedef struct rig {
    gc_task *task;
    gc_group *group;
    int rank, size;
    route route;
    cudaStream_t stream;
    const void *context;
} rig;

/* NULL on a real GPU. */
stand_in_panel *panel(void);

/* `job` gives all but the body and its context. */
void rig_run(test_job job, route by, void (*body)(rig *), const void *context);
void rig_run_both(test_job job, void (*body)(rig *));

void *device_memory(size_t bytes);
void *pinned_memory(size_t bytes);
/* On the rig's stream; the host's side is pinned. */
void copy_in_turn(const rig *own, void *to, const void *from, size_t bytes);
/* Device memory with `count` times `value`, and a check for the same. Both wait for the stream. */
int32_t *filled(const rig *own, size_t count, int32_t value);
void check_filled(const rig *own, const int32_t *memory, size_t count, int32_t value);

gc_collective on_stream(const rig *own, gc_collective collective);
/* An allreduce of int32 in place. */
gc_collective sum_of(const rig *own, int32_t *memory, size_t count);
gc_request *started(const rig *own, gc_collective collective);
/* Gets the set-up of an epoch over with, and checks that the group works. */
void warm_up(rig *own);
/* A failure shows in gc_start() if the group is revoked by then, and otherwise in the request. */
gc_status attempt(const rig *own, gc_collective collective);
/* Starts the next epoch, and checks that it works. */
void recover(rig *own);
/* A barrier for two ranks that does not wait for their collectives. */
void shake_hands(const rig *own);
/* A second group of the same ranks, on a stream of its own. Both are warm. */
rig twin_of(rig *own);

/* The stream stands still until sem_post(). */
void hold(cudaStream_t stream, sem_t *latch);

#endif
