/* Whatever goes wrong, streams go on, requests name the cause, and the next epoch works. */
#include "rig.h"

#include <signal.h>
#include <unistd.h>

static void killed_rank(rig *own)
{
    warm_up(own);
    int32_t *input = filled(own, COUNT, 7), *output = filled(own, COUNT, 0);
    if (own->rank == 0) {
        for (int peer = 1; peer < own->size; peer++)
            check_ok(gc_receive(own->group, peer, 0, NULL, 0, NULL));
        raise(SIGKILL);
    }
    gc_request *requests[4];
    for (int i = 0; i < 4; i++) {
        gc_collective sum = sum_of(own, output, COUNT);
        sum.send = input;
        sum.op = i % 2 ? GC_XOR : GC_SUM;
        requests[i] = started(own, sum);
    }
    (void)gc_send(own->group, 0, 0, NULL, 0);
    check_filled(own, input, COUNT, 7);
    for (int i = 0; i < 4; i++)
        check_error(gc_wait(requests[i]), GC_ERR_MEMBERSHIP, "rank 0 (task 0)");
    check(!panel() || panel()->communicators == 0);
    check_error(attempt(own, sum_of(own, output, COUNT)), GC_ERR_MEMBERSHIP, "died");
    recover(own);
    check(own->size == 2);
}

static void killed_before_meeting(rig *own)
{
    int32_t *data = filled(own, COUNT, 1);
    if (own->rank == 2) {
        usleep(20000);
        raise(SIGKILL);
    }
    check_error(attempt(own, sum_of(own, data, COUNT)), GC_ERR_MEMBERSHIP, "rank 2 (task 2)");
    recover(own);
}

/* Each abort waits for the whole GPU, and so for the other group's kernel. */
static void killed_in_two_groups(rig *own)
{
    rig twin = twin_of(own);
    int32_t *data = filled(own, 2 * COUNT, 1);
    if (own->rank == 1) {
        check_ok(gc_receive(own->group, 0, 0, NULL, 0, NULL));
        raise(SIGKILL);
    }
    gc_request *first = started(own, sum_of(own, data, COUNT));
    gc_request *second = started(&twin, sum_of(&twin, data + COUNT, COUNT));
    (void)gc_send(own->group, 1, 0, NULL, 0);
    check_error(gc_wait(first), GC_ERR_MEMBERSHIP, "died");
    check_error(gc_wait(second), GC_ERR_MEMBERSHIP, "died");
    recover(&twin);
}

static void test_killed_rank(void **state)
{
    (void)state;
    test_job job = {.size = 3, .elastic = true, .deaths = 1};
    rig_run_both(job, killed_rank);
    rig_run(job, BY_NCCL, killed_before_meeting, NULL);
    job.size = 2;
    rig_run_both(job, killed_in_two_groups);
}

static void absent_rank(rig *own)
{
    warm_up(own);
    gc_collective sum = sum_of(own, filled(own, COUNT, 1), COUNT);
    sum.timeout = 0.1;
    check_ok(gc_barrier(own->group));
    if (own->rank == 0) {
        check_error(attempt(own, sum), GC_ERR_TIMEOUT, "did not");
        check_ok(gc_send(own->group, 1, 0, NULL, 0));
    } else {
        check_ok(gc_receive(own->group, 0, 0, NULL, 0, NULL));
    }
    recover(own);
}

/* Rank 1 has made the call, but its stream does not get there. */
static void busy_peer(rig *own)
{
    warm_up(own);
    gc_collective sum = sum_of(own, filled(own, COUNT, 1), COUNT);
    if (own->rank == 0) {
        shake_hands(own);
        sum.timeout = 0.1;
        check_error(attempt(own, sum), GC_ERR_TIMEOUT, "waited 0.1 s");
        shake_hands(own);
    } else {
        sem_t latch;
        hold(own->stream, &latch);
        gc_request *request = started(own, sum);
        shake_hands(own);
        shake_hands(own);
        sem_post(&latch);
        /* Rank 0 staged its part before it gave up, which serves until the revocation arrives. */
        gc_status status = gc_wait(request);
        if (status == GC_OK && own->route == BY_STAGING)
            check_filled(own, sum.recv, COUNT, 2);
        else
            check(status == GC_ERR_TIMEOUT);
    }
    recover(own);
}

static void test_absent_rank(void **state)
{
    (void)state;
    rig_run_both((test_job){.size = 2}, absent_rank);
    rig_run_both((test_job){.size = 2}, busy_peer);
}

static void aborted_behind_work(rig *own)
{
    warm_up(own);
    int32_t *data = filled(own, COUNT, 1);
    sem_t latch;
    hold(own->stream, &latch);
    gc_request *request = started(own, sum_of(own, data, COUNT));
    shake_hands(own);
    check_ok(gc_group_abort(own->group, "enough"));
    /* The stream will yet touch the buffer, so the request must not end. */
    usleep(30000);
    check(!gc_test(request));
    /* Nor may the next call wait for it. */
    gc_collective next = sum_of(own, data, COUNT);
    check_error(gc_run(own->group, &next), GC_ERR_ABORTED, "enough");
    sem_post(&latch);
    check_error(gc_wait(request), GC_ERR_ABORTED, "enough");
    recover(own);
}

static void test_request_outlasts_its_work(void **state)
{
    (void)state;
    rig_run_both((test_job){.size = 2}, aborted_behind_work);
}

/* NCCL's abort may wait for that of rank 1, which makes no call on the group meanwhile. */
static void freed_alone(rig *own)
{
    rig twin = twin_of(own);
    if (own->rank == 0)
        check_ok(gc_group_free(twin.group));
    check_ok(gc_barrier(own->group));
}

/* Leaving ends the groups one by one, here in a different order on each rank. */
static void entered_in_another_order(rig *own)
{
    const gc_task_id members[] = {0, 1};
    rig groups[] = {*own, *own};
    for (int i = 0; i < 2; i++) {
        gc_group_spec spec = {.struct_size = sizeof spec,
                              .name = i == own->rank ? "one" : "other",
                              .members = members,
                              .member_count = 2};
        check_ok(gc_task_create_group(own->task, &spec, &groups[i != own->rank].group));
    }
    warm_up(&groups[0]);
    warm_up(&groups[1]);
    check_ok(gc_barrier(own->group));
}

static void test_no_abort_waits_for_ever(void **state)
{
    (void)state;
    rig_run((test_job){.size = 2}, BY_NCCL, freed_alone, NULL);
    rig_run((test_job){.size = 2}, BY_NCCL, entered_in_another_order, NULL);
}

static void check_mismatch(rig *own, gc_collective call, const char *words)
{
    check_error(attempt(own, call), GC_ERR_MISMATCH, words);
    recover(own);
}

static void mismatches(rig *own)
{
    int32_t *data = filled(own, COUNT, 1), on_host[COUNT] = {0};
    bool odd = own->rank == 1;
    /* As the ranks first meet, and again afterwards. */
    gc_collective call = sum_of(own, odd ? on_host : data, COUNT);
    call.memory = odd ? GC_MEMORY_HOST : GC_MEMORY_CUDA;
    for (int i = 0; i < 2; i++)
        check_mismatch(own, call, "rank 0 has device memory, but rank 1 has host memory");

    check_mismatch(own, sum_of(own, data, COUNT - odd), "count 1000, but rank 1 has count 999");
    /* NCCL would finish this one, with a different result on each rank. */
    call = sum_of(own, data, COUNT);
    call.op = odd ? GC_PROD : GC_SUM;
    check_mismatch(own, call, "op \"prod\"");
    call = sum_of(own, data, COUNT);
    call.flags = odd ? GC_CANONICAL : 0;
    check_mismatch(own, call, "rank 1 has GC_CANONICAL");
    call = sum_of(own, data, 10 + odd);
    call.kind = GC_ALLTOALL;
    check_mismatch(own, call, "sends count 1");
}

static void test_mismatches(void **state)
{
    (void)state;
    rig_run_both((test_job){.size = 2}, mismatches);
}

static gc_status refuse(const void *left, const void *right, void *out, size_t count, void *context)
{
    (void)left, (void)right, (void)out, (void)count, (void)context;
    return gc_set_error(GC_ERR_INVALID, "not today");
}

static void start_again(gc_status status, void *self)
{
    (void)status;
    const rig *own = self;
    gc_request *request;
    gc_collective barrier = on_stream(own, (gc_collective){.kind = GC_BARRIER});
    check_error(gc_start(own->group, &barrier, &request), GC_ERR_INVALID, "a callback cannot");
}

static void bad_calls(rig *own)
{
    int32_t *data = filled(own, COUNT, 1), on_host[COUNT] = {0};
    check_error(attempt(own, sum_of(own, own->rank ? on_host : data, COUNT)), GC_ERR_INVALID,
                "allreduce: send is not device memory");
    recover(own);

    gc_op *op;
    check_ok(gc_op_create("refuse", 0, NULL, refuse, &op));
    gc_collective call = sum_of(own, data, COUNT);
    call.op = op;
    check_error(attempt(own, call), GC_ERR_CALLBACK, "not today");
    gc_op_free(op);
    recover(own);

    call = sum_of(own, data, COUNT);
    call.flags = 2;
    check_error(attempt(own, call), GC_ERR_INVALID, "unknown flags");
    recover(own);

    call.flags = 0;
    cudaGraph_t graph;
    check_cuda(cudaStreamBeginCapture(own->stream, cudaStreamCaptureModeRelaxed));
    check_error(gc_run(own->group, &call), GC_ERR_UNSUPPORTED, "CUDA graph");
    check_cuda(cudaStreamEndCapture(own->stream, &graph));
    recover(own);

    call.on_done = start_again;
    call.context = own;
    check_ok(attempt(own, call));
    recover(own);
}

static void settings(rig *own)
{
    gc_collective sum = sum_of(own, filled(own, COUNT, 1), COUNT);
    setenv("GC_GPU_TRANSPORT", own->rank ? "staged" : "auto", 1);
    check_error(attempt(own, sum), GC_ERR_MISMATCH, "\"auto\" on rank 0, but \"staged\" on rank 1");
    check_ok(gc_group_update(own->group, NULL));
    setenv("GC_GPU_TRANSPORT", "fast", 1);
    check_error(attempt(own, sum), GC_ERR_INVALID, "one of: auto, nccl, staged");
    check_ok(gc_group_update(own->group, NULL));

    /* NCCL refuses a shared GPU, unless it takes the ranks to be on different hosts. */
    setenv("GC_GPU_TRANSPORT", "nccl", 1);
    check_error(attempt(own, sum), GC_ERR_DEVICE, "NCCL");
    if (!panel())
        return;
    setenv("NCCL_HOSTID", own->rank ? "one" : "other", 1);
    own->route = BY_NCCL;
    recover(own);
}

static void test_bad_calls_and_settings(void **state)
{
    (void)state;
    rig_run((test_job){.size = 2}, BY_NCCL, bad_calls, NULL);
    rig_run((test_job){.size = 2}, BY_STAGING, settings, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_killed_rank),
        cmocka_unit_test(test_absent_rank),
        cmocka_unit_test(test_request_outlasts_its_work),
        cmocka_unit_test(test_no_abort_waits_for_ever),
        cmocka_unit_test(test_mismatches),
        cmocka_unit_test(test_bad_calls_and_settings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
