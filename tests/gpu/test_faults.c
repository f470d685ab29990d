/* Faults of the machine, which only the stand-in can have on demand. */
#include "rig.h"

#include <unistd.h>

static gc_group *doomed[2];

/* The pause lets the first group's abort get as far as it can. */
static void abort_in_turn(void)
{
    check_ok(gc_group_abort(doomed[0], "first"));
    usleep(200000);
    check_ok(gc_group_abort(doomed[1], "second"));
}

/* The first abort waits for the second group's kernel, while a launch has that communicator. */
static void revoked_during_launch(rig *own)
{
    rig twin = twin_of(own);
    int32_t *data = filled(own, 2 * COUNT, 1);
    shake_hands(own);
    if (own->rank == 0) {
        doomed[0] = own->group;
        doomed[1] = twin.group;
        gc_request *first = started(own, sum_of(own, data, COUNT));
        gc_request *second = started(&twin, sum_of(&twin, data + COUNT, COUNT));
        panel()->inside_nccl_call = abort_in_turn;
        check_error(attempt(&twin, sum_of(&twin, data + COUNT, COUNT)), GC_ERR_ABORTED, "second");
        check_error(gc_wait(first), GC_ERR_ABORTED, "first");
        check_error(gc_wait(second), GC_ERR_ABORTED, "second");
    }
    shake_hands(own);
}

static void exhausted_memory(rig *own)
{
    gc_collective call = sum_of(own, filled(own, COUNT, 1), COUNT / 2);
    if (own->route == BY_NCCL)
        call.kind = GC_ALLTOALL;
    if (own->rank == 1)
        panel()->largest_allocation = 1000;
    check_error(attempt(own, call), GC_ERR_NOMEM,
                own->route == BY_NCCL ? "cannot get 4000 bytes of scratch on the GPU: out of memory"
                                      : "cannot pin 16777216 bytes of host memory");
    panel()->largest_allocation = SIZE_MAX;
    recover(own);
}

static void failed_gpu(rig *own)
{
    warm_up(own);
    int32_t *data = filled(own, COUNT, 1);
    gc_collective receive = sum_of(own, data, 1);
    receive.kind = GC_RECEIVE;
    receive.peer = GC_ANY_TASK;
    receive.tag = 1;
    receive.timeout = 0.001;
    check(gc_run(own->group, &receive) == GC_ERR_TIMEOUT);
    static sem_t latch; /* On a failed GPU, requests end without the stream. */
    hold(own->stream, &latch);
    gc_request *sum = started(own, sum_of(own, data, COUNT)), *message = started(own, receive);
    shake_hands(own);
    panel()->gpu_failed = own->rank == 1;
    sem_post(&latch);
    check_error(gc_wait(sum), GC_ERR_DEVICE, "an illegal memory access");
    check(gc_wait(message) == (own->rank == 1 ? GC_ERR_DEVICE : GC_ERR_TIMEOUT));
}

static void failed_network(rig *own)
{
    warm_up(own);
    int32_t *data = filled(own, COUNT, 1);
    sem_t latch;
    hold(own->stream, &latch);
    gc_request *request = started(own, sum_of(own, data, COUNT));
    shake_hands(own);
    panel()->network_failed = true;
    sem_post(&latch);
    check_error(gc_wait(request), GC_ERR_TRANSPORT, "NCCL failed: remote process");
    panel()->network_failed = false;
    recover(own);
}

static void wrong_gpu(rig *own)
{
    int32_t *first = filled(own, COUNT, 1);
    warm_up(own);
    check_cuda(cudaSetDevice(1));
    int32_t *second = device_memory(COUNT * sizeof *second);
    check_error(attempt(own, sum_of(own, second, COUNT)), GC_ERR_INVALID,
                "send is on GPU 1, but the stream is on GPU 0");
    check_ok(attempt(own, sum_of(own, first, COUNT)));
    check_cuda(cudaStreamCreateWithFlags(&own->stream, cudaStreamNonBlocking));
    check_error(attempt(own, sum_of(own, second, COUNT)), GC_ERR_INVALID, "\"world\" uses GPU 0");
}

static void no_gpu(rig *own)
{
    const int *driver = own->context;
    panel()->driver_version = *driver;
    panel()->gpus = 0;
    check_error(attempt(own, on_stream(own, (gc_collective){.kind = GC_BARRIER})), GC_ERR_DEVICE,
                *driver == 0       ? "no NVIDIA driver is installed"
                : *driver == 11040 ? "the NVIDIA driver is for CUDA 11.4"
                                   : "no CUDA-capable device");
}

static void test_faults_of_the_machine(void **state)
{
    (void)state;
    check(panel());
    rig_run((test_job){.size = 2}, BY_NCCL, revoked_during_launch, NULL);
    rig_run_both((test_job){.size = 2}, exhausted_memory);
    rig_run_both((test_job){.size = 2}, failed_gpu);
    rig_run((test_job){.size = 2}, BY_NCCL, failed_network, NULL);
    rig_run((test_job){.size = 1}, BY_STAGING, wrong_gpu, NULL);
    const int drivers[] = {0, 11040, CUDART_VERSION};
    for (int i = 0; i < 3; i++)
        rig_run((test_job){.size = 1}, BY_STAGING, no_gpu, &drivers[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_faults_of_the_machine)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
