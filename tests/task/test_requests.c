/* gc_start(): requests in flight, progress in the background, and callbacks. */
#include "operators/sweep.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

enum {
    IN_FLIGHT = 45,
    CHAIN = 20
};

static void on_both_transports(void (*body)(gc_task *, gc_group *, void *))
{
    test_run_described((test_job){.size = 3, .body = body});
    test_run_described((test_job){.size = 3, .body = body, .hosts = "aba"});
}

typedef struct ticket {
    atomic_int *ended;
    int place;
} ticket;

static void note_turn(gc_status status, void *context)
{
    const ticket *own = context;
    check(status == GC_OK && (*own->ended)++ == own->place);
}

static void start_many(gc_task *task, gc_group *world, void *job)
{
    test_circle circle;
    check(test_circle_open(&circle, task, job, gc_group_size(world), 0));
    static test_part parts[IN_FLIGHT];
    gc_request *requests[IN_FLIGHT];
    ticket tickets[IN_FLIGHT];
    atomic_int ended = 0;
    for (int i = 0; i < IN_FLIGHT; i++) {
        test_trial trial = test_trial_draw(test_kind_at(i), 3, i % 4 ? 100 : 1 << 20, i);
        test_part_prepare(&parts[i], &trial, &circle.shape, gc_group_rank(world));
        tickets[i] = (ticket){&ended, i};
        gc_collective collective = parts[i].collective;
        size_t counts[3] = {0};
        if (collective.recv_counts)
            collective.recv_counts = memcpy(counts, collective.recv_counts, sizeof counts);
        collective.on_done = note_turn;
        collective.context = &tickets[i];
        check_ok(gc_start(circle.group, &collective, &requests[i]));
        /* Both were copied. */
        explicit_bzero(counts, sizeof counts);
        explicit_bzero(&collective, sizeof collective);
    }
    /* Ranks wait from the front, from the back, or only after a blocking call. */
    if (gc_group_rank(world) == 2) {
        check_ok(gc_barrier(circle.group));
        check(ended == IN_FLIGHT);
    }
    for (int i = 0; i < IN_FLIGHT; i++) {
        int index = gc_group_rank(world) ? IN_FLIGHT - 1 - i : i;
        check_ok(gc_wait(requests[index]));
        check(ended > index);
        test_part_verify(&parts[index]);
    }
    if (gc_group_rank(world) != 2)
        check_ok(gc_barrier(circle.group));
    test_circle_close(&circle);
}

static void many_in_flight_end_in_order(void **state)
{
    (void)state;
    on_both_transports(start_many);
}

static void raise_flag(gc_status status, void *flag)
{
    check(status == GC_OK);
    *(atomic_bool *)flag = true;
}

static void compute_meanwhile(gc_task *task, gc_group *world, void *job)
{
    test_circle circle;
    check(test_circle_open(&circle, task, job, gc_group_size(world), 0));
    test_trial trial = {
        .kind = GC_ALLREDUCE, .payload = TEST_FLOAT_SUM, .count = 1 << 20, .seed = 1};
    test_part part;
    atomic_bool done = false;
    test_part_prepare(&part, &trial, &circle.shape, gc_group_rank(world));
    part.collective.on_done = raise_flag;
    part.collective.context = &done;
    check_ok(gc_start(circle.group, &part.collective, NULL));
    /* No call into the library. */
    for (int naps = 0; !atomic_load(&done); naps++) {
        check(naps < 60000);
        usleep(1000);
    }
    test_part_verify(&part);
    test_circle_close(&circle);
}

static void requests_progress_while_the_caller_is_away(void **state)
{
    (void)state;
    on_both_transports(compute_meanwhile);
}

typedef struct chain {
    gc_group *group;
    gc_collective collective;
    int64_t value;
    int links;
    sem_t end;
} chain;

static void start_next(gc_status status, void *context)
{
    chain *own = context;
    check(status == GC_OK);
    if (++own->links == CHAIN)
        sem_post(&own->end);
    else
        check_ok(gc_start(own->group, &own->collective, NULL));
}

static void chain_requests(gc_task *task, gc_group *world, void *context)
{
    (void)task, (void)context;
    static chain own;
    own = (chain){.group = world,
                  .value = 1,
                  .collective = {.struct_size = sizeof(gc_collective),
                                 .kind = GC_ALLREDUCE,
                                 .send = &own.value,
                                 .recv = &own.value,
                                 .count = 1,
                                 .type = GC_INT64,
                                 .op = GC_SUM,
                                 .on_done = start_next,
                                 .context = &own}};
    sem_init(&own.end, 0, 0);
    check_ok(gc_start(world, &own.collective, NULL));
    sem_wait(&own.end);
    check(own.value == 3486784401); /* 3 to the 20th. */
}

static void a_callback_may_start_the_next(void **state)
{
    (void)state;
    on_both_transports(chain_requests);
}

static gc_status fail_to_reduce(const void *left, const void *right, void *out, size_t count,
                                void *context)
{
    (void)left, (void)right, (void)out, (void)count, (void)context;
    return gc_set_error(GC_ERR_INVALID, "the model has diverged");
}

static void count_failure(gc_status status, void *failures)
{
    check_error(status, GC_ERR_CALLBACK, "the model has diverged");
    ++*(atomic_int *)failures;
}

static void reduce_with_a_failing_function(gc_task *task, gc_group *world, void *context)
{
    (void)task, (void)context;
    gc_op *op;
    check_ok(gc_op_create("fussy", 0, NULL, fail_to_reduce, &op));
    const int32_t input = 5;
    int32_t output = 0;
    atomic_int failures = 0;
    gc_collective collective = {.struct_size = sizeof collective,
                                .kind = GC_ALLREDUCE,
                                .send = &input,
                                .recv = &output,
                                .count = 1,
                                .type = GC_INT32,
                                .op = op,
                                .on_done = count_failure,
                                .context = &failures};
    gc_request *first, *second;
    check_ok(gc_start(world, &collective, &first));
    collective.op = GC_SUM;
    check_ok(gc_start(world, &collective, &second));
    check_error(gc_wait(second), GC_ERR_CALLBACK, "fussy");
    check_error(gc_wait(first), GC_ERR_CALLBACK, "the model has diverged");
    check(failures == 2 && output == 0);

    check_ok(gc_group_update(world, NULL));
    check_ok(gc_allreduce(world, &input, &output, 1, GC_INT32, GC_SUM));
    check(output == 15);
    gc_op_free(op);
}

static void a_failing_function_fails_this_request_and_the_later_ones(void **state)
{
    (void)state;
    on_both_transports(reduce_with_a_failing_function);
}

static void never_called(gc_status status, void *context)
{
    (void)status, (void)context;
    abort();
}

static void start_badly(gc_task *task, gc_group *world, void *context)
{
    (void)task, (void)context;
    gc_collective barrier = {.struct_size = sizeof barrier, .kind = GC_BARRIER};
    gc_collective bad = {.struct_size = sizeof bad, .kind = GC_BROADCAST, .on_done = never_called};
    gc_request *good, *request = NULL;
    check_ok(gc_start(world, &barrier, &good));
    check_error(gc_start(world, &bad, &request), GC_ERR_INVALID, "not a type");
    check(!request);
    check_ok(gc_wait(good));
    check_error(gc_barrier(world), GC_ERR_INVALID, "not a type");
    check_ok(gc_group_update(world, NULL));
    check_error(gc_start(world, &barrier, NULL), GC_ERR_INVALID, "on_done");
    check_error(gc_wait(NULL), GC_ERR_INVALID, "NULL");
}

static void a_refused_start_spares_the_requests_before_it(void **state)
{
    (void)state;
    on_both_transports(start_badly);
}

static void free_with_one_pending(gc_task *task, gc_group *world, void *job)
{
    test_circle circle;
    check(test_circle_open(&circle, task, job, gc_group_size(world), 0));
    test_trial trial = {
        .kind = GC_ALLTOALL, .payload = TEST_RECORD, .count = 50000, .unequal = true, .seed = 2};
    test_part part;
    gc_request *request;
    test_part_prepare(&part, &trial, &circle.shape, gc_group_rank(world));
    check_ok(gc_start(circle.group, &part.collective, &request));
    test_circle_close(&circle);
    check(gc_test(request));
    check_ok(gc_wait(request));
    test_part_verify(&part);
}

static void freeing_a_group_finishes_its_requests(void **state)
{
    (void)state;
    on_both_transports(free_with_one_pending);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_in_flight_end_in_order),
        cmocka_unit_test(requests_progress_while_the_caller_is_away),
        cmocka_unit_test(a_callback_may_start_the_next),
        cmocka_unit_test(a_failing_function_fails_this_request_and_the_later_ones),
        cmocka_unit_test(a_refused_start_spares_the_requests_before_it),
        cmocka_unit_test(freeing_a_group_finishes_its_requests)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
