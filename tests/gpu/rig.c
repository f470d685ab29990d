#include "rig.h"

#include <dlfcn.h>
#include <stdio.h>

typedef struct setup {
    route route;
    void (*body)(rig *);
    const void *context;
} setup;

stand_in_panel *panel(void)
{
    return dlsym(RTLD_DEFAULT, "stand_in");
}

static void run_body(gc_task *task, gc_group *world, void *context)
{
    const setup *given = context;
    rig own = {task,         world, gc_group_rank(world), gc_group_size(world),
               given->route, NULL,  given->context};
    int gpus;
    check_cuda(cudaGetDeviceCount(&gpus));
    setenv("NCCL_SOCKET_IFNAME", "lo", 1);
    setenv("NCCL_IB_DISABLE", "1", 1);
    if (own.route == BY_NCCL && (gpus < own.size || own.size == 1)) {
        char host[16];
        snprintf(host, sizeof host, "host%d", own.rank);
        setenv("NCCL_HOSTID", host, 1);
        setenv("GC_GPU_TRANSPORT", "nccl", 1);
    }
    check_cuda(cudaSetDevice(own.route == BY_NCCL ? own.rank % gpus : 0));
    check_cuda(cudaStreamCreateWithFlags(&own.stream, cudaStreamNonBlocking));
    given->body(&own);
}

void rig_run(test_job job, route by, void (*body)(rig *), const void *context)
{
    job.body = run_body;
    job.context = &(setup){by, body, context};
    test_job_run(&job);
}

void rig_run_both(test_job job, void (*body)(rig *))
{
    rig_run(job, BY_NCCL, body, NULL);
    rig_run(job, BY_STAGING, body, NULL);
}

void *device_memory(size_t bytes)
{
    void *memory = NULL;
    check_cuda(cudaMalloc(&memory, bytes ? bytes : 1));
    return memory;
}

void *pinned_memory(size_t bytes)
{
    void *memory = NULL;
    check(cudaHostAlloc(&memory, bytes ? bytes : 1, cudaHostAllocDefault) == cudaSuccess && memory);
    return memory;
}

void copy_in_turn(const rig *own, void *to, const void *from, size_t bytes)
{
    check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, own->stream));
}

int32_t *filled(const rig *own, size_t count, int32_t value)
{
    int32_t *values = pinned_memory(count * sizeof value);
    int32_t *memory = device_memory(count * sizeof value);
    for (size_t i = 0; i < count; i++)
        values[i] = value;
    copy_in_turn(own, memory, values, count * sizeof value);
    check_cuda(cudaStreamSynchronize(own->stream));
    check_cuda(cudaFreeHost(values));
    return memory;
}

void check_filled(const rig *own, const int32_t *memory, size_t count, int32_t value)
{
    int32_t *values = pinned_memory(count * sizeof value);
    copy_in_turn(own, values, memory, count * sizeof value);
    check_cuda(cudaStreamSynchronize(own->stream));
    for (size_t i = 0; i < count; i++)
        check(values[i] == value);
    check_cuda(cudaFreeHost(values));
}

gc_collective on_stream(const rig *own, gc_collective collective)
{
    collective.struct_size = sizeof collective;
    collective.memory = GC_MEMORY_CUDA;
    collective.stream = own->stream;
    return collective;
}

gc_collective sum_of(const rig *own, int32_t *memory, size_t count)
{
    return on_stream(own, (gc_collective){.kind = GC_ALLREDUCE,
                                          .send = memory,
                                          .recv = memory,
                                          .count = count,
                                          .type = GC_INT32,
                                          .op = GC_SUM});
}

gc_request *started(const rig *own, gc_collective collective)
{
    gc_request *request;
    check_ok(gc_start(own->group, &collective, &request));
    return request;
}

void warm_up(rig *own)
{
    own->rank = gc_group_rank(own->group);
    own->size = gc_group_size(own->group);
    int32_t *ones = filled(own, COUNT, 1);
    gc_collective sum = sum_of(own, ones, COUNT);
    check_ok(gc_run(own->group, &sum));
    check_filled(own, ones, COUNT, own->size);
    sum.op = GC_OR;
    check_ok(gc_run(own->group, &sum));
    check_cuda(cudaFree(ones));
}

gc_status attempt(const rig *own, gc_collective collective)
{
    gc_request *request;
    gc_status status = gc_start(own->group, &collective, &request);
    /* The stream must come free although nobody waits for the request. */
    check_cuda(cudaStreamSynchronize(own->stream));
    return status == GC_OK ? gc_wait(request) : status;
}

void recover(rig *own)
{
    check_ok(gc_group_update(own->group, NULL));
    warm_up(own);
    check(!panel() || panel()->communicators == (own->route == BY_NCCL && own->size > 1));
    /* A rank that went on to leave or fail would have that communicator aborted. */
    check_ok(gc_barrier(own->group));
}

void shake_hands(const rig *own)
{
    check_ok(gc_send(own->group, 1 - own->rank, 0, NULL, 0));
    check_ok(gc_receive(own->group, 1 - own->rank, 0, NULL, 0, NULL));
}

rig twin_of(rig *own)
{
    rig twin = *own;
    check_ok(gc_group_split(own->group, 0, &twin.group));
    check_cuda(cudaStreamCreateWithFlags(&twin.stream, cudaStreamNonBlocking));
    warm_up(own);
    warm_up(&twin);
    return twin;
}

static void await_latch(void *latch)
{
    while (sem_wait(latch))
        continue;
}

void hold(cudaStream_t stream, sem_t *latch)
{
    sem_init(latch, 0, 0);
    check_cuda(cudaLaunchHostFunc(stream, await_latch, latch));
}
