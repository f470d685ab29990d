/* Prepared operations: their results, their lifetime, and what an update does to them. */
#include "operators/sweep.h"

#include <signal.h>
#include <stdatomic.h>

enum {
    SIZE = 3,
    REPEATS = 70 /* More than the shared slots, and than the one-way calls between meetings. */
};

static _Thread_local long allocations, failing_allocation = -1;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker gives these names. */
void *__real_malloc(size_t size), *__wrap_malloc(size_t size);

void *__wrap_malloc(size_t size)
{
    return allocations++ == failing_allocation ? NULL : __real_malloc(size);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static gc_collective sized(gc_collective collective)
{
    collective.struct_size = sizeof collective;
    collective.type = GC_INT32;
    return collective;
}

static gc_prepared *prepare(gc_group *group, gc_collective collective)
{
    gc_prepared *prepared;
    collective = sized(collective);
    check_ok(gc_prepare(group, &collective, &prepared));
    return prepared;
}

static gc_collective sum_of(const int32_t *send, int32_t *recv)
{
    return sized((gc_collective){
        .kind = GC_ALLREDUCE, .send = send, .recv = recv, .count = 1, .op = GC_SUM});
}

static gc_status start_and_wait(gc_prepared *prepared)
{
    gc_request *request;
    gc_status status = gc_prepared_start(prepared, &request);
    return status == GC_OK ? gc_wait(request) : status;
}

/* Each rank takes its own way to the same call. */
static gc_status issue(gc_group *group, gc_prepared *prepared, const gc_collective *same, int turn)
{
    int way = (gc_group_rank(group) + turn) % 3;
    return way == 0   ? gc_prepared_run(prepared)
           : way == 1 ? start_and_wait(prepared)
                      : gc_run(group, same);
}

static void repeat_trials(gc_task *task, gc_group *world, void *context)
{
    (void)world;
    test_circle circle;
    check(test_circle_open(&circle, task, context, SIZE, 0));
    for (int seed = 0; seed < 20 * TEST_KINDS; seed++) {
        gc_kind kind = test_kind_at(seed);
        test_trial trial = test_trial_draw(kind, SIZE, seed % 4 ? 200 : 300 << 10, seed);
        test_part part;
        gc_prepared *prepared;
        test_part_prepare(&part, &trial, &circle.shape, gc_group_rank(circle.group));
        check_ok(gc_prepare(circle.group, &part.collective, &prepared));
        /* A call in place spoils its input, so every round starts from the same bytes. */
        test_buffer *buffers[] = {&part.send, &part.recv};
        char *saved[2];
        for (int i = 0; i < 2; i++) {
            check(saved[i] = malloc(buffers[i]->size + 1));
            if (buffers[i]->memory)
                memcpy(saved[i], buffers[i]->memory, buffers[i]->size);
        }
        for (int turn = 0; turn < 4; turn++) {
            for (int i = 0; i < 2; i++)
                if (buffers[i]->memory)
                    memcpy(buffers[i]->memory, saved[i], buffers[i]->size);
            check_ok(issue(circle.group, prepared, &part.collective, turn));
        }
        free(saved[0]);
        free(saved[1]);
        gc_prepared_free(prepared);
        test_part_verify(&part);
    }
    test_circle_close(&circle);
}

static void every_kind_repeats_and_matches_ordinary_calls(void **state)
{
    (void)state;
    test_run_described((test_job){.size = SIZE, .body = repeat_trials});
    test_run_described((test_job){.size = SIZE, .body = repeat_trials, .hosts = "aba"});
}

static void change_what_was_given(gc_task *task, gc_group *world, void *context)
{
    (void)context;
    int32_t self = gc_task_self(task), mine[2], all[4];
    size_t counts[SIZE] = {1, 2, 1}, offsets[SIZE] = {3, 1, 0};
    char name[] = "score";
    /* An allgather has no use for send_counts, which is therefore never read. */
    gc_collective gather = sized((gc_collective){.kind = GC_ALLGATHER,
                                                 .send = mine,
                                                 .recv = all,
                                                 .recv_counts = counts,
                                                 .recv_offsets = offsets,
                                                 .send_counts = (const size_t *)8,
                                                 .type_name = name});
    gc_prepared *prepared = prepare(world, gather);
    /* Rank 0 keeps its own intact, and goes on to use them. */
    if (self != 0) {
        memset(counts, 0xff, sizeof counts);
        memset(offsets, 0xff, sizeof offsets);
        name[0] = 'x';
    }
    for (int i = 0; i < REPEATS; i++) {
        if (i == REPEATS / 2)
            check_ok(gc_group_update(world, NULL));
        mine[0] = mine[1] = i + self;
        check_ok(self == 0 ? gc_run(world, &gather)
                 : i % 2   ? gc_prepared_run(prepared)
                           : start_and_wait(prepared));
        check(all[0] == i + 2 && all[1] == i + 1 && all[2] == i + 1 && all[3] == i);
    }
    gc_prepared_free(prepared);
}

static void the_description_is_copied_and_the_buffers_are_not(void **state)
{
    (void)state;
    test_run_described((test_job){.size = SIZE, .body = change_what_was_given});
}

static void count_call(gc_status status, void *calls)
{
    *(atomic_int *)calls += status == GC_OK;
}

static void overlap_and_free(gc_task *task, gc_group *world, void *context)
{
    (void)context;
    int32_t value = 1;
    atomic_int calls = 0;
    gc_group *group;
    check_ok(gc_group_split(world, 0, &group));
    gc_collective sum = sum_of(&value, &value);
    gc_prepared *lasting = prepare(group, sum);
    sum.on_done = count_call;
    sum.context = &calls;
    gc_prepared *brief = prepare(group, sum);

    /* Task 1 holds back, so that task 0 frees what cannot have ended. */
    gc_request *request;
    if (gc_task_self(task) == 1)
        check_ok(gc_receive(world, 0, 0, NULL, 0, NULL));
    for (int i = 0; i < 4; i++)
        check_ok(gc_prepared_start(brief, i < 3 ? NULL : &request));
    gc_prepared_free(brief);
    if (gc_task_self(task) == 0)
        check_ok(gc_send(world, 1, 0, NULL, 0));
    check_ok(gc_prepared_run(lasting));
    check(gc_test(request) && gc_wait(request) == GC_OK && calls == 4 && value == 1 << 5);

    check_ok(gc_group_free(group));
    check_error(gc_prepared_run(lasting), GC_ERR_INVALID, "group was freed");
    check_error(start_and_wait(lasting), GC_ERR_INVALID, "group was freed");
    gc_prepared_free(lasting);
}

static void starts_overlap_and_anything_may_be_freed_first(void **state)
{
    (void)state;
    test_run_described((test_job){.size = 2, .body = overlap_and_free});
}

static void exchange(gc_task *task, gc_group *world, void *context)
{
    (void)context;
    int32_t peer = 1 - gc_task_self(task), out, in;
    gc_envelope envelope = {.struct_size = sizeof envelope};
    gc_prepared *send = prepare(
        world, (gc_collective){.kind = GC_SEND, .send = &out, .count = 1, .peer = peer, .tag = 5});
    gc_prepared *receive = prepare(world, (gc_collective){.kind = GC_RECEIVE,
                                                          .recv = &in,
                                                          .count = 1,
                                                          .peer = GC_ANY_TASK,
                                                          .tag = GC_ANY_TAG,
                                                          .envelope = &envelope});
    for (out = 0; out < REPEATS; out++) {
        if (out == REPEATS / 2)
            check_ok(gc_group_update(world, NULL));
        gc_request *request;
        check_ok(gc_prepared_start(out % 2 ? send : receive, &request));
        check_ok(gc_prepared_run(out % 2 ? receive : send));
        check(gc_wait(request) == GC_OK && in == out);
        check(envelope.source == peer && envelope.tag == 5);
    }
    gc_prepared_free(send);
    gc_prepared_free(receive);
}

static void messages_repeat(void **state)
{
    (void)state;
    test_run_described((test_job){.size = 2, .body = exchange});
}

static void fail_to_prepare(gc_group *world)
{
    int32_t data[4];
    gc_prepared *prepared = NULL;
    const struct {
        gc_collective collective;
        const char *cause;
    } bad[] = {
        {{.kind = 0}, "no kind of collective"},
        {{.kind = GC_BARRIER, .flags = 2}, "unknown flags"},
        {{.kind = GC_BROADCAST, .recv = data, .root = 2}, "root 2"},
        {{.kind = GC_ALLGATHER, .send = data, .recv_counts = (size_t[]){1, 1}}, "recv is NULL"},
        {{.kind = GC_SEND, .tag = -1}, "a tag is"},
        {{.kind = GC_RECEIVE, .count = 1, .memory = GC_MEMORY_CUDA}, "buffer is NULL"}};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        gc_collective collective = sized(bad[i].collective);
        check_error(gc_prepare(world, &collective, &prepared), GC_ERR_INVALID, bad[i].cause);
    }
    gc_collective good = sized((gc_collective){.kind = GC_ALLTOALL,
                                               .send = data,
                                               .recv = data + 2,
                                               .send_counts = (size_t[]){1, 1},
                                               .recv_counts = (size_t[]){1, 1}});
    check_error(gc_prepare(NULL, &good, &prepared), GC_ERR_INVALID, "group is NULL");
    check_error(gc_prepare(world, NULL, &prepared), GC_ERR_INVALID, "gc_collective is NULL");
    check_error(gc_prepare(world, &good, NULL), GC_ERR_INVALID, "needs a place");
    check_error(gc_prepared_run(prepared), GC_ERR_INVALID, "operation is NULL");
    check_error(start_and_wait(prepared), GC_ERR_INVALID, "operation is NULL");
    for (int survived = 0; !prepared; survived++) {
        failing_allocation = allocations + survived;
        gc_status status = gc_prepare(world, &good, &prepared);
        check(prepared ? status == GC_OK && survived > 0 : status == GC_ERR_NOMEM);
    }
    failing_allocation = -1;
    gc_prepared_free(prepared);
    gc_prepared_free(NULL);
}

static void misuse(gc_task *task, gc_group *world, void *context)
{
    (void)context;
    int32_t one = 1, sum;
    bool odd = gc_task_self(task) == 1;
    if (odd)
        fail_to_prepare(world);
    gc_prepared *prepared = prepare(world, sum_of(&one, &sum));
    check(gc_prepared_run(prepared) == GC_OK && sum == 2);

    check_error(odd ? gc_prepared_start(prepared, NULL) : gc_prepared_run(prepared), GC_ERR_INVALID,
                "needs a request or an on_done");
    check_ok(gc_group_update(world, NULL));
    check_error(odd ? gc_barrier(world) : gc_prepared_run(prepared), GC_ERR_MISMATCH, "barrier");
    check_error(gc_prepared_run(prepared), GC_ERR_MISMATCH, "barrier");
    check_ok(gc_group_update(world, NULL));
    check_ok(gc_prepared_run(prepared));

    long before = allocations;
    for (one = 0; one < REPEATS; one++)
        check(gc_prepared_run(prepared) == GC_OK && sum == 2 * one);
    check(allocations == before);
    gc_prepared_free(prepared);
}

static void only_a_failed_run_or_start_revokes(void **state)
{
    (void)state;
    test_run_described((test_job){.size = 2, .body = misuse});
}

static void outlive_rank_one(gc_task *task, gc_group *world, void *context)
{
    (void)context;
    int32_t self = gc_task_self(task), sum, news = self, all[SIZE];
    gc_prepared *reduction = prepare(world, sum_of(&self, &sum));
    gc_prepared *from_first =
        prepare(world, (gc_collective){.kind = GC_BROADCAST, .recv = &news, .count = 1});
    const struct {
        gc_prepared *prepared;
        const char *cause;
    } stale[] = {
        {prepare(world, (gc_collective){.kind = GC_GATHER, .send = &self, .recv = all, .count = 1}),
         "blocks for 3 ranks, but the group now has 2"},
        {prepare(world, (gc_collective){.kind = GC_BROADCAST, .root = 1}), "task 1, which is gone"},
        {prepare(world, (gc_collective){.kind = GC_BROADCAST, .root = 2}),
         "task 2, which is now rank 1"}};
    check(gc_prepared_run(reduction) == GC_OK && sum == 3);
    check_ok(gc_group_agree(world, true, &(bool){false}));
    if (self == 1)
        raise(SIGKILL);
    check_error(gc_prepared_run(reduction), GC_ERR_MEMBERSHIP, "died");
    check_ok(gc_group_update(world, NULL));
    for (size_t i = 0; i < sizeof stale / sizeof *stale; i++) {
        /* Task 2 hears of task 0's refusal. */
        check_error(self ? gc_barrier(world) : gc_prepared_run(stale[i].prepared), GC_ERR_INVALID,
                    stale[i].cause);
        check_error(start_and_wait(stale[i].prepared), GC_ERR_INVALID, stale[i].cause);
        gc_prepared_free(stale[i].prepared);
        check_ok(gc_group_update(world, NULL));
    }
    check(start_and_wait(from_first) == GC_OK && news == 0);
    check(gc_prepared_run(reduction) == GC_OK && sum == 2);
    gc_prepared_free(from_first);
    gc_prepared_free(reduction);
}

static void after_a_loss_it_plans_again_or_says_why_not(void **state)
{
    (void)state;
    test_job job = {.size = SIZE, .body = outlive_rank_one, .elastic = true, .deaths = 1};
    test_run_described(job);
    job.hosts = "aba";
    test_run_described(job);
}

static void declare_all(gc_driver *driver, void *context)
{
    (void)context;
    gc_group_spec spec = {.struct_size = sizeof spec, .name = "all"};
    check_ok(gc_driver_add_group(driver, &spec));
}

/* Task 0 leaves the group and enters it again, so the size stays and every rank moves. */
static void rotate_ranks(gc_task *task, gc_group *world, void *context)
{
    (void)context;
    int32_t self = gc_task_self(task), all[SIZE];
    gc_group *group;
    check_ok(gc_task_group(task, "all", &group));
    gc_collective gather = {.kind = GC_ALLGATHER, .send = &self, .recv = all, .count = 1};
    gc_collective unequal = gather, in_place = gather;
    unequal.recv_counts = (size_t[]){1, 1, 1};
    in_place.send = &all[self];
    gc_prepared *each[] = {prepare(group, gather), prepare(group, unequal),
                           prepare(group, in_place)};
    check_ok(gc_barrier(world));
    if (self == 0) {
        check_ok(gc_group_free(group));
        check_ok(gc_task_group(task, "all", &group));
        check_ok(gc_allgather(group, &self, all, 1, GC_INT32));
    } else {
        do
            check_ok(gc_group_update(group, NULL));
        while (gc_group_member(group, SIZE - 1) != 0);
        check_ok(gc_prepared_run(each[0]));
        check_error(gc_prepared_run(each[1]), GC_ERR_INVALID, "counts for other members");
        check_error(gc_prepared_run(each[2]), GC_ERR_INVALID, "overlap");
    }
    check(all[0] == 1 && all[1] == 2 && all[2] == 0);
    for (size_t i = 0; i < sizeof each / sizeof(gc_prepared *); i++)
        gc_prepared_free(each[i]);
}

static void only_equal_blocks_follow_a_change_of_ranks(void **state)
{
    (void)state;
    test_run_described(
        (test_job){.size = SIZE, .body = rotate_ranks, .declare = declare_all, .elastic = true});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_repeats_and_matches_ordinary_calls),
        cmocka_unit_test(the_description_is_copied_and_the_buffers_are_not),
        cmocka_unit_test(starts_overlap_and_anything_may_be_freed_first),
        cmocka_unit_test(messages_repeat),
        cmocka_unit_test(only_a_failed_run_or_start_revokes),
        cmocka_unit_test(after_a_loss_it_plans_again_or_says_why_not),
        cmocka_unit_test(only_equal_blocks_follow_a_change_of_ranks)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
