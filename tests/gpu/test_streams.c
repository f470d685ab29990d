/* Operations keep their place on a stream, and the host goes on meanwhile. */
#include "rig.h"

#include <pthread.h>
#include <unistd.h>

enum {
    BYTES = COUNT * sizeof(int32_t)
};

static void count_call(gc_status status, void *calls)
{
    *(atomic_int *)calls += status == GC_OK;
}

static void held_stream(rig *own)
{
    warm_up(own);
    int32_t *ones = filled(own, COUNT, 1), *data = filled(own, COUNT, 0);
    int32_t *seen = filled(own, COUNT, 0);
    sem_t latch;
    atomic_int calls = 0;
    hold(own->stream, &latch);
    copy_in_turn(own, data, ones, BYTES);
    gc_collective sum = sum_of(own, data, COUNT);
    sum.on_done = count_call;
    sum.context = &calls;
    check_ok(gc_start(own->group, &sum, NULL));
    sum.flags = GC_CANONICAL;
    gc_request *request = started(own, sum);
    copy_in_turn(own, seen, data, BYTES);

    usleep(20000);
    check(!gc_test(request) && calls == 0);
    sem_post(&latch);
    check_filled(own, seen, COUNT, own->size * own->size);
    check_ok(gc_wait(request));
    check(calls == 2);
}

static void test_start_does_not_wait_for_the_stream(void **state)
{
    (void)state;
    rig_run_both((test_job){.size = 2}, held_stream);
}

static void repeat_prepared(rig *own)
{
    int32_t *data = filled(own, COUNT, 1);
    gc_collective sum = sum_of(own, data, COUNT);
    gc_collective message = on_stream(own, (gc_collective){.kind = own->rank ? GC_RECEIVE : GC_SEND,
                                                           .send = data,
                                                           .recv = data,
                                                           .count = COUNT,
                                                           .type = GC_INT32,
                                                           .peer = 1 - own->rank});
    gc_prepared *doubling, *passing;
    check_ok(gc_prepare(own->group, &sum, &doubling));
    check_ok(gc_prepare(own->group, &message, &passing));
    for (int i = 0; i < 2; i++) {
        gc_request *request;
        check_ok(gc_prepared_start(doubling, &request));
        check_ok(gc_prepared_run(doubling));
        check_ok(gc_wait(request));
        check_ok(gc_prepared_run(passing));
    }
    check_filled(own, data, COUNT, 16);
    gc_prepared_free(doubling);
    gc_prepared_free(passing);
}

static void test_prepared_operations_repeat(void **state)
{
    (void)state;
    rig_run_both((test_job){.size = 2}, repeat_prepared);
}

/* Rank 1 starts only when it hears that rank 0 has. */
static void late_peer(rig *own)
{
    warm_up(own);
    int32_t *data = filled(own, COUNT, 1);
    gc_collective calls[] = {sum_of(own, data, COUNT),
                             on_stream(own, (gc_collective){.kind = GC_BARRIER})};
    for (int i = 0; i < 2; i++) {
        if (own->rank == 1)
            check_ok(gc_receive(own->group, 0, 0, NULL, 0, NULL));
        gc_request *request = started(own, calls[i]);
        if (own->rank == 0) {
            usleep(20000);
            check(cudaStreamQuery(own->stream) == cudaErrorNotReady);
            check_ok(gc_send(own->group, 1, 0, NULL, 0));
        }
        check_ok(gc_wait(request));
    }
    check_filled(own, data, COUNT, 2);
}

static void test_start_does_not_wait_for_peers(void **state)
{
    (void)state;
    rig_run_both((test_job){.size = 2}, late_peer);
}

static void several_streams(rig *own)
{
    warm_up(own);
    cudaStream_t streams[] = {own->stream, NULL, cudaStreamPerThread, own->stream};
    int32_t *data = filled(own, COUNT, 1), *seen = filled(own, COUNT, 0), on_host = 1;
    gc_request *requests[12];
    sem_t latch;
    hold(own->stream, &latch);
    for (int i = 0; i < 11; i++) {
        own->stream = streams[i % 4];
        gc_collective sum = sum_of(own, data, COUNT);
        sum.flags = i % 3 == 0 ? GC_CANONICAL : 0;
        requests[i] = started(own, sum);
    }
    copy_in_turn(own, seen, data, BYTES);
    gc_collective last = sum_of(own, &on_host, 1);
    last.memory = GC_MEMORY_HOST;
    requests[11] = started(own, last);
    sem_post(&latch);
    check_ok(gc_wait(requests[11]));
    for (int i = 0; i < 11; i++) {
        check(gc_test(requests[i]));
        check_ok(gc_wait(requests[i]));
    }
    check_filled(own, seen, COUNT, 1 << 11);
}

static void test_calls_keep_their_order_across_streams(void **state)
{
    (void)state;
    rig_run_both((test_job){.size = 2}, several_streams);
}

static void free_meanwhile(rig *own)
{
    warm_up(own);
    int32_t *data = filled(own, COUNT, 1);
    void *spare = device_memory(1);
    /* Long enough for the watchdog to be asked, and to be kept out of CUDA. */
    if (own->rank == 1)
        usleep(150000);
    gc_request *first = started(own, sum_of(own, data, COUNT));
    gc_collective second = sum_of(own, data, COUNT);
    second.op = GC_OR;
    gc_request *request = started(own, second);
    check_cuda(cudaFree(spare));
    check_ok(gc_wait(first));
    check_ok(gc_wait(request));
    check_filled(own, data, COUNT, 2);
}

static void test_program_may_wait_for_the_whole_gpu(void **state)
{
    (void)state;
    rig_run_both((test_job){.size = 2}, free_meanwhile);
}

static void subgroups(rig *own)
{
    int32_t *data = filled(own, COUNT, 1);
    int allocations = panel() ? panel()->allocations : 0, device, after;
    rig half = *own;
    check_ok(gc_group_split(own->group, own->rank / 2, &half.group));
    check_cuda(cudaGetDevice(&device));
    if (panel())
        check_cuda(cudaSetDevice(device = 7));
    check_ok(gc_wait(started(&half, sum_of(own, data, COUNT))));
    gc_collective canonical = sum_of(own, data, COUNT);
    canonical.flags = GC_CANONICAL;
    check_ok(gc_run(half.group, &canonical));
    check_ok(gc_group_free(half.group));
    check(!panel() || (panel()->communicators == 0 && panel()->allocations == allocations));
    check(cudaGetDevice(&after) == cudaSuccess && after == device);
    check_filled(own, data, COUNT, own->rank < 2 ? 4 : 1);
}

static void test_a_group_leaves_nothing_behind(void **state)
{
    (void)state;
    rig_run_both((test_job){.size = 3}, subgroups);
}

static gc_collective message(const rig *own, gc_kind kind, int32_t *memory, size_t count)
{
    return on_stream(own, (gc_collective){.kind = kind,
                                          .send = memory,
                                          .recv = memory,
                                          .count = count,
                                          .type = GC_INT32,
                                          .peer = 1 - own->rank,
                                          .tag = 5});
}

static void messages(rig *own)
{
    int32_t *mine = filled(own, COUNT, own->rank + 1), *out = filled(own, COUNT, 0);
    int32_t *in = filled(own, 2 * COUNT, -1), *seen = filled(own, COUNT, 0);
    gc_envelope envelope = {.struct_size = sizeof envelope};
    /* The second time, the pinned blocks are there, and nothing may wait for the stream. */
    for (int round = 0; round < 2; round++) {
        sem_t latch;
        hold(own->stream, &latch);
        if (round == 0)
            sem_post(&latch);
        copy_in_turn(own, out, mine, BYTES);
        gc_request *send = started(own, message(own, GC_SEND, out, COUNT / 2));
        /* The first is too large for the block of the send, which may be free again already. */
        gc_collective receive = message(own, GC_RECEIVE, in, round ? COUNT : 2 * COUNT);
        receive.envelope = &envelope;
        gc_request *request = started(own, receive);
        copy_in_turn(own, seen, in, BYTES);
        if (round == 1) {
            check(!gc_test(send) && !gc_test(request));
            sem_post(&latch);
        }
        check_filled(own, seen, COUNT / 2, 2 - own->rank);
        check_filled(own, seen + COUNT / 2, COUNT / 2, -1);
        check_ok(gc_wait(send));
        check_ok(gc_wait(request));
        check(envelope.bytes == BYTES / 2 && envelope.tag == 5);
    }

    gc_collective unanswered = message(own, GC_RECEIVE, mine, COUNT);
    unanswered.timeout = 0.01;
    unanswered.tag = 6;
    check_ok(gc_barrier(own->group));
    check(gc_run(own->group, &unanswered) == GC_ERR_TIMEOUT);
    check_filled(own, mine, COUNT, own->rank + 1);
    check_ok(gc_barrier(own->group));

    /* Sends keep their order, reach host memory too, and are flushed by leaving. */
    static atomic_int calls;
    for (int count = 1; count <= 20; count++) {
        gc_collective send = message(own, GC_SEND, mine, count);
        send.on_done = count_call;
        send.context = &calls;
        int32_t got[20];
        if (own->rank == 0) {
            check_ok(gc_start(own->group, &send, NULL));
            continue;
        }
        check_ok(gc_receive(own->group, 0, 5, got, sizeof got, &envelope));
        check(envelope.bytes == count * sizeof *got && got[count - 1] == 1);
    }
    if (own->rank == 1)
        check_error(gc_wait(started(own, message(own, GC_RECEIVE, in, 1))), GC_ERR_MEMBERSHIP,
                    "task 0 has left");
}

/* The stream cannot reach the second receive until the first has ended. */
static void freed_with_receives(rig *own)
{
    rig twin = *own;
    check_ok(gc_group_split(own->group, 0, &twin.group));
    int32_t *data = filled(own, COUNT, 1);
    if (own->rank == 1) {
        check_ok(gc_receive(twin.group, 0, 5, (int32_t[COUNT]){0}, BYTES, NULL));
        check_ok(gc_barrier(own->group));
        return;
    }
    /* Pinning would wait for the first receive, so the second finds the block of this send. */
    check_ok(gc_wait(started(&twin, message(own, GC_SEND, data, COUNT))));
    int32_t *large = filled(own, 2 * COUNT, 1);
    gc_request *first = started(&twin, message(own, GC_RECEIVE, large, 2 * COUNT));
    gc_request *second = started(&twin, message(own, GC_RECEIVE, data, COUNT));
    usleep(20000);
    check_ok(gc_group_free(twin.group));
    check(gc_wait(first) == GC_ERR_ABORTED && gc_wait(second) == GC_ERR_ABORTED);
    check_filled(own, data, COUNT, 1);
    check_ok(gc_barrier(own->group));
}

static pthread_t freer;

static void *free_some(void *memory)
{
    check_cuda(cudaFree(memory));
    return NULL;
}

static void free_elsewhere(void)
{
    check(pthread_create(&freer, NULL, free_some, device_memory(1)) == 0);
    usleep(30000);
}

/* Another thread waits for the whole GPU as soon as the stream waits for the message. */
static void locked_out_of_a_receive(rig *own)
{
    int32_t *data = filled(own, 1, own->rank);
    if (own->rank == 0)
        panel()->after_stream_wait = free_elsewhere;
    check_ok(gc_wait(started(own, message(own, own->rank ? GC_SEND : GC_RECEIVE, data, 1))));
    check(own->rank || pthread_join(freer, NULL) == 0);
    check_filled(own, data, 1, 1);
}

static void test_messages(void **state)
{
    (void)state;
    rig_run((test_job){.size = 2}, BY_STAGING, messages, NULL);
    rig_run((test_job){.size = 2}, BY_STAGING, freed_with_receives, NULL);
    if (panel())
        rig_run((test_job){.size = 2}, BY_STAGING, locked_out_of_a_receive, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_start_does_not_wait_for_the_stream),
        cmocka_unit_test(test_start_does_not_wait_for_peers),
        cmocka_unit_test(test_calls_keep_their_order_across_streams),
        cmocka_unit_test(test_program_may_wait_for_the_whole_gpu),
        cmocka_unit_test(test_a_group_leaves_nothing_behind),
        cmocka_unit_test(test_messages),
        cmocka_unit_test(test_prepared_operations_repeat),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
