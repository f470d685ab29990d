/* Ranks that disagree, lag, leave early or give up: all learn why, and can carry on. */
#include "failure/stage.h"
#include "failure/sum.h"

#include "task/task.h"

#include <pthread.h>
#include <stdio.h>

enum {
    DONE
};

static int32_t input[SUM_MEBIBYTE], output[SUM_MEBIBYTE];

static gc_collective sum_of(size_t count)
{
    return (gc_collective){.struct_size = sizeof(gc_collective),
                           .kind = GC_ALLREDUCE,
                           .send = input,
                           .recv = output,
                           .count = count,
                           .type = GC_INT32,
                           .op = GC_SUM};
}

typedef struct mismatch {
    gc_collective usual, odd; /* Rank 2 makes the odd call. */
    const char *usual_words, *odd_words;
} mismatch;

static mismatch make_mismatch(int which)
{
    static const size_t usual_counts[] = {4, 1, 2}, odd_counts[] = {1, 4, 2};
    mismatch made = {sum_of(4), sum_of(4), "count 4", NULL};
    switch (which) {
    case 0:
        made.odd.count = 5, made.odd_words = "count 5";
        break;
    case 1:
        made.odd.count = 100000, made.odd_words = "count 100000"; /* And so another algorithm. */
        break;
    case 2:
        made.odd.count = 0, made.odd_words = "count 0";
        break;
    case 3:
        made.odd.type = GC_FLOAT32;
        made.usual_words = "type int32", made.odd_words = "type float32";
        break;
    case 4:
        made.odd.op = GC_MAX;
        made.usual_words = "op \"sum\"", made.odd_words = "op \"max\"";
        break;
    case 5:
        made.odd.kind = GC_BARRIER;
        made.usual_words = "allreduce", made.odd_words = "barrier";
        break;
    case 6: /* Two roots, which only send. */
        made.usual.kind = made.odd.kind = GC_BROADCAST, made.odd.root = 2;
        made.usual_words = "root 0", made.odd_words = "root 2";
        break;
    case 7: /* The odd rank only sends. */
        made.usual.kind = made.odd.kind = GC_REDUCE;
        made.odd.count = 3, made.odd_words = "count 3";
        break;
    case 8:
        made.usual.kind = made.odd.kind = GC_ALLGATHER, made.odd.count = 2;
        made.usual.recv_counts = usual_counts, made.odd.recv_counts = odd_counts;
        made.usual_words = made.odd_words = "unequal counts";
        break;
    default:
        made.usual_words = NULL;
    }
    return made;
}

static void check_mismatch(gc_status status, const char *usual_words, const char *odd_words)
{
    char usual[64], odd[64];
    snprintf(usual, sizeof usual, " has %s", usual_words);
    snprintf(odd, sizeof odd, "but rank 2 has %s", odd_words);
    check_error(status, GC_ERR_MISMATCH, odd);
    const char *first = strstr(gc_last_error(), ": rank ");
    check(first && (first[7] == '0' || first[7] == '1'));
    check(strncmp(first + 8, usual, strlen(usual)) == 0);
}

static void disagree(gc_task *task, gc_group *world)
{
    (void)task;
    int rank = gc_group_rank(world);
    mismatch each;
    for (int which = 0; (each = make_mismatch(which)).usual_words; which++) {
        gc_collective *own = rank == 2 ? &each.odd : &each.usual;
        if (own->recv_counts)
            own->count = own->recv_counts[rank];
        stage_meet(); /* Or the mismatch could also end a slow rank's last sum. */
        gc_status status = gc_run(world, own);
        /* Only a rank that had nothing to hear from the other side may learn later. */
        if (status == GC_OK) {
            check(own->kind == GC_BROADCAST || (own->kind == GC_REDUCE && rank != 0));
            status = gc_barrier(world);
        }
        check_mismatch(status, each.usual_words, each.odd_words);
        check(gc_barrier(world) == GC_ERR_MISMATCH);
        recover_from(world, -1);
    }
}

static void every_difference_is_named_with_both_values(void **state)
{
    (void)state;
    stage_play((stage_plan){.size = 3}, disagree);
}

static void expect_other_algorithm(gc_task *task, gc_group *world)
{
    (void)task;
    check_mismatch(checked_sum(world, 0, 1000), "algorithm doubling", "algorithm halving");
}

static void ranks_forced_to_different_algorithms_are_caught(void **state)
{
    (void)state;
    stage_open((stage_plan){.size = 3});
    for (int id = 0; id < 3; id++) {
        setenv("GC_ALGORITHM", id == 2 ? "halving" : "doubling", 1);
        stage_cast(id, expect_other_algorithm);
    }
    unsetenv("GC_ALGORITHM");
    stage_close();
}

static void send_unexpected_count(gc_task *task, gc_group *world)
{
    (void)task;
    gc_collective gather = sum_of(gc_group_rank(world) == 2 ? 5 : 4);
    gather.kind = GC_GATHER;
    gather.recv_counts = (size_t[]){4, 4, 3};
    gc_status status = gc_run(world, &gather);
    check_error(status == GC_OK ? gc_barrier(world) : status, GC_ERR_MISMATCH,
                "rank 2 sends count 5, but rank 0 expects count 3");
    recover_from(world, -1);
}

static void a_count_that_only_the_root_knows_is_checked(void **state)
{
    (void)state;
    stage_play((stage_plan){.size = 3}, send_unexpected_count);
}

static void vote_out_of_turn(gc_task *task, gc_group *world)
{
    bool verdict = true;
    if (gc_task_self(task) == 2) {
        check_ok(gc_group_agree(world, true, &verdict));
        check(!verdict);
    }
    check_mismatch(gc_barrier(world), "barrier", "gc_group_agree");
    recover_from(world, -1);
}

static void an_agreement_against_a_collective_is_a_mismatch(void **state)
{
    (void)state;
    stage_play((stage_plan){.size = 3}, vote_out_of_turn);
}

static void arrive_too_late(gc_task *task, gc_group *world)
{
    check_ok(checked_sum(world, 0, 1));
    cue_give(DONE);
    cue_await(DONE, 4);
    bool late = gc_task_self(task) % 2;
    if (late) {
        cue_await(DONE, 6);
        stage_catch_up(task); /* Until it has heard, it could complete what the others gave up. */
    }
    gc_collective sum = sum_of(1);
    sum.timeout = 0.1;
    check_error(gc_run(world, &sum), GC_ERR_TIMEOUT, "waited 0.1 s in call 2, allreduce: ");
    check(strstr(gc_last_error(), "rank 1 (task 1") && strstr(gc_last_error(), "rank 3 (task 3"));
    cue_give(DONE);
    recover_from(world, -1);
}

static void a_timeout_names_the_absent_and_evicts_nobody(void **state)
{
    (void)state;
    stage_play((stage_plan){.size = 4}, arrive_too_late);
}

static gc_status vote_for(gc_group *group)
{
    return gc_group_agree(group, true, &(bool){false});
}

static gc_status update(gc_group *group)
{
    return gc_group_update(group, NULL);
}

/* Only this wait is short, so that a stall fails no other. A stalled driver can name nobody. */
static void wait_in_vain(gc_task *task, gc_group *world, gc_status (*call)(gc_group *))
{
    gc_time usual = task->config.timeout;
    task->config.timeout = 50 * GC_MILLISECOND;
    int silences = 0;
    do {
        check(call(world) == GC_ERR_TIMEOUT && silences++ < 10);
    } while (strstr(gc_last_error(), "the driver's answer did not arrive"));
    check(strstr(gc_last_error(), "waited 0.05 s: rank 1 (task 1) did not arrive"));
    task->config.timeout = usual;
}

static void gather_too_late(gc_task *task, gc_group *world)
{
    bool late = gc_task_self(task) == 1, verdict = false;
    if (!late)
        wait_in_vain(task, world, vote_for);
    stage_meet();
    check_ok(gc_group_agree(world, late, &verdict));
    check(verdict); /* The first vote stands. */
    if (!late) {
        wait_in_vain(task, world, update);
        check(gc_barrier(world) == GC_ERR_MEMBERSHIP);
    }
    stage_meet();
    recover_from(world, -1);
}

static void update_and_agree_name_the_absent_and_can_be_repeated(void **state)
{
    (void)state;
    stage_play((stage_plan){.size = 2}, gather_too_late);
}

static void tell_of_an_arrival(gc_driver *driver)
{
    check_ok(gc_driver_next_event(driver, 30,
                                  &(gc_driver_event){.struct_size = sizeof(gc_driver_event)}));
    cue_give(DONE);
}

static void wait_for_start(int id)
{
    gc_task_options options = stage_options(id);
    options.timeout = id == 0 ? 1 : 30;
    gc_task *task;
    check_error(gc_task_join(&options, &task), GC_ERR_TIMEOUT,
                "task 0 waited 1 s for the job to start: task 1, task 3 did not arrive");
}

static void every_task_learns_who_kept_the_job_from_starting(void **state)
{
    (void)state;
    stage_open((stage_plan){.size = 4, .watch = tell_of_an_arrival});
    stage_spawn(2, wait_for_start);
    cue_await(DONE, 1);
    stage_spawn(0, wait_for_start);
    stage_close();
}

static void leave_early(gc_task *task, gc_group *world)
{
    for (int step = 0; step < 3; step++)
        check_ok(checked_sum(world, step, SUM_MEBIBYTE / 4));
    if (gc_task_self(task) == 0)
        return;
    check_error(checked_sum(world, 3, 1), GC_ERR_MEMBERSHIP,
                "rank 0 (task 0) of group \"world\" left after 3 collectives");
    recover_from(world, 0);
}

static void leaving_one_step_early_is_an_error_for_the_others(void **state)
{
    (void)state;
    stage_play((stage_plan){.size = 3}, leave_early);
}

static size_t broadcast_count;

static void broadcast_and_leave(gc_task *task, gc_group *world)
{
    bool root = gc_task_self(task) == 1;
    check_ok(gc_barrier(world));
    if (gc_task_self(task) == 2)
        pause_for(0.15);
    for (size_t i = 0; root && i < broadcast_count; i++)
        output[i] = (int32_t)i + 1;
    check_ok(gc_broadcast(world, output, broadcast_count, GC_INT32, 1));
    for (size_t i = 0; i < broadcast_count; i++)
        check(output[i] == (int32_t)i + 1);
}

static void a_slow_receiver_gets_what_a_root_sent_before_leaving(void **state)
{
    (void)state;
    for (broadcast_count = 1; broadcast_count <= SUM_MEBIBYTE; broadcast_count *= SUM_MEBIBYTE)
        stage_play((stage_plan){.size = 3}, broadcast_and_leave);
}

static gc_status refuse(const void *left, const void *right, void *out, size_t count, void *context)
{
    (void)left, (void)right, (void)out, (void)count, (void)context;
    return gc_set_error(GC_ERR_INVALID, "no such sum");
}

static void disagree_on_order(gc_task *task, gc_group *world)
{
    gc_op *op;
    unsigned flags = gc_task_self(task) == 2 ? GC_OP_NONCOMMUTATIVE : 0;
    check_ok(gc_op_create("refuse", flags, NULL, refuse, &op));
    check_mismatch(gc_allreduce(world, input, output, 0, GC_INT32, op), "a commutative op",
                   "a non-commutative op");
    gc_op_free(op);
    recover_from(world, -1);
}

static void an_operations_flags_must_agree(void **state)
{
    (void)state;
    stage_play((stage_plan){.size = 3}, disagree_on_order);
}

static void fail_alone(gc_task *task, gc_group *world)
{
    check_ok(checked_sum(world, 0, 1));
    check_error(
        gc_allreduce(world, input, gc_task_self(task) == 1 ? NULL : output, 4, GC_INT32, GC_SUM),
        GC_ERR_INVALID, "recv is NULL");
    check(gc_task_self(task) == 1 || strstr(gc_last_error(), "rank 1 (task 1)"));
    check(gc_barrier(world) == GC_ERR_INVALID);
    recover_from(world, -1);

    stage_meet();
    gc_op *op;
    check_ok(gc_op_create("refuse", 0, NULL, refuse, &op));
    check_error(gc_allreduce(world, input, output, 4, GC_INT32, op), GC_ERR_CALLBACK,
                "no such sum");
    gc_op_free(op);
    recover_from(world, -1);
}

static void invalid_arguments_and_failed_callbacks_reach_every_rank(void **state)
{
    (void)state;
    stage_play((stage_plan){.size = 3}, fail_alone);
}

static void *abort_until_done(void *group)
{
    for (; stage->cues[DONE] == 0; pause_for(0.01))
        check_ok(gc_group_abort(group, "enough"));
    return NULL;
}

static void abort_from_a_thread(gc_task *task, gc_group *world)
{
    if (gc_task_self(task) == 0) {
        pthread_t thread;
        check(pthread_create(&thread, NULL, abort_until_done, world) == 0);
        check_error(checked_sum(world, 0, 1), GC_ERR_ABORTED, "enough");
        check_error(gc_group_update(world, NULL), GC_ERR_ABORTED, "was aborted");
        cue_give(DONE);
        pthread_join(thread, NULL);
        stage_catch_up(task);
        cue_give(DONE);
    } else {
        /* Task 0 may have given its part, so the last one must have heard before it gives its own.
         */
        if (gc_task_self(task) == 2) {
            cue_await(DONE, 2);
            stage_catch_up(task);
        }
        check_error(
            checked_sum(world, 0, 1), GC_ERR_ABORTED,
            "rank 0 (task 0) of group \"world\" failed: gc_group_abort() was called: enough");
    }
    recover_from(world, -1);
}

static void an_abort_ends_every_wait(void **state)
{
    (void)state;
    stage_play((stage_plan){.size = 3}, abort_from_a_thread);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_difference_is_named_with_both_values),
        cmocka_unit_test(an_operations_flags_must_agree),
        cmocka_unit_test(ranks_forced_to_different_algorithms_are_caught),
        cmocka_unit_test(a_count_that_only_the_root_knows_is_checked),
        cmocka_unit_test(an_agreement_against_a_collective_is_a_mismatch),
        cmocka_unit_test(a_timeout_names_the_absent_and_evicts_nobody),
        cmocka_unit_test(update_and_agree_name_the_absent_and_can_be_repeated),
        cmocka_unit_test(every_task_learns_who_kept_the_job_from_starting),
        cmocka_unit_test(leaving_one_step_early_is_an_error_for_the_others),
        cmocka_unit_test(a_slow_receiver_gets_what_a_root_sent_before_leaving),
        cmocka_unit_test(invalid_arguments_and_failed_callbacks_reach_every_rank),
        cmocka_unit_test(an_abort_ends_every_wait),
    };
    return cmocka_run_group_tests(tests, stage_setup, NULL);
}
