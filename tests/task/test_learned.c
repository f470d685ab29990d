/* An alltoall whose receivers learn their counts: its limits, its refusals, and its other forms. */
#include "operators/sweep.h"

#include <stdio.h>

enum {
    SIZE = 4,
    ROOM = SIZE * 3 * 20000, /* For the largest scale. */
    UNTOUCHED = -1
};

static int32_t input[ROOM], output[ROOM + 1];
static size_t send_counts[SIZE], received_counts[SIZE];

/* Some blocks are empty. */
static size_t count_between(int from, int to, size_t scale)
{
    return (from + 2 * to + 1) % 4 * scale;
}

static int32_t word_of(int from, int to, size_t index)
{
    return (from * SIZE + to) << 20 | (int32_t)index;
}

static void wipe_results(void)
{
    memset(output, 0xff, sizeof output);
    memset(received_counts, 0xff, sizeof received_counts);
}

/* `scales` has one for each sender. The capacity is exact. */
static gc_collective describe(int rank, const size_t *scales)
{
    gc_collective call = {.struct_size = sizeof call,
                          .kind = GC_ALLTOALL,
                          .send = input,
                          .recv = output,
                          .type = GC_INT32,
                          .send_counts = send_counts,
                          .received_counts = received_counts};
    int32_t *next = input;
    for (int peer = 0; peer < SIZE; peer++) {
        send_counts[peer] = count_between(rank, peer, scales[rank]);
        for (size_t i = 0; i < send_counts[peer]; i++)
            *next++ = word_of(rank, peer, i);
        call.recv_capacity += count_between(peer, rank, scales[peer]);
    }
    wipe_results();
    return call;
}

static bool has_counts(int rank, const size_t *scales)
{
    for (int peer = 0; peer < SIZE; peer++)
        if (received_counts[peer] != count_between(peer, rank, scales[peer]))
            return false;
    return true;
}

static void check_untouched_from(size_t start)
{
    for (size_t i = start; i <= ROOM; i++)
        check(output[i] == UNTOUCHED);
}

static void check_results(int rank, const size_t *scales)
{
    check(has_counts(rank, scales));
    size_t at = 0;
    for (int peer = 0; peer < SIZE; peer++)
        for (size_t i = 0; i < received_counts[peer]; i++)
            check(output[at++] == word_of(peer, rank, i));
    check_untouched_from(at);
}

static gc_status issue(gc_group *group, const gc_collective *call, bool started)
{
    if (!started)
        return gc_run(group, call);
    gc_request *request;
    gc_status status = gc_start(group, call, &request);
    return status == GC_OK ? gc_wait(request) : status;
}

static const size_t small[SIZE] = {1, 2, 1, 3}, large[SIZE] = {20000, 1, 9000, 20000},
                    none[SIZE] = {0};

/* The agreement keeps the next failure from ending a slow rank's call. */
static void succeed(gc_group *world, const size_t *scales, bool started)
{
    int rank = gc_group_rank(world);
    gc_collective call = describe(rank, scales);
    check_ok(issue(world, &call, started));
    check_results(rank, scales);
    check_ok(gc_group_agree(world, true, &(bool){false}));
}

static void on_every_layout(void (*body)(gc_task *, gc_group *, void *))
{
    const char *const layouts[] = {NULL, "aabb", "abcd"};
    for (int i = 0; i < 3; i++)
        test_run_described((test_job){.size = SIZE, .body = body, .hosts = layouts[i]});
}

static void overflow(gc_task *task, gc_group *world, void *context)
{
    (void)task, (void)context;
    int rank = gc_group_rank(world);
    for (int cramped = 0; cramped < SIZE; cramped++) {
        const size_t *scales = cramped % 2 ? large : small;
        bool started = cramped / 2;
        char words[128];
        size_t needed = describe(cramped, scales).recv_capacity;
        snprintf(words, sizeof words, "rank %d is sent %zu elements, but its recv_capacity is %zu",
                 cramped, needed, needed - 1);
        gc_collective call = describe(rank, scales);
        call.recv_capacity -= rank == cramped;
        check_error(issue(world, &call, started), GC_ERR_INVALID, words);
        check(has_counts(rank, scales) || (rank != cramped && has_counts(rank, none)));
        check_untouched_from(rank == cramped ? 0 : call.recv_capacity);
        check_error(gc_barrier(world), GC_ERR_INVALID, words);
        check_ok(gc_group_update(world, NULL));
        succeed(world, scales, started);
    }
}

static void a_rank_that_is_sent_too_much_learns_how_much(void **state)
{
    (void)state;
    on_every_layout(overflow);
}

static void learn_alone(gc_task *task, gc_group *world, void *context)
{
    (void)task, (void)context;
    int rank = gc_group_rank(world);
    size_t recv_counts[SIZE];
    gc_collective call = describe(rank, small);
    for (int peer = 0; rank != 2 && peer < SIZE; peer++) {
        recv_counts[peer] = count_between(peer, rank, small[peer]);
        call.recv_counts = recv_counts;
        call.received_counts = NULL;
    }
    check_error(gc_run(world, &call), GC_ERR_MISMATCH, "rank 2 has received_counts");
    check(rank != 2 || has_counts(rank, none));
    check_ok(gc_group_update(world, NULL));
    succeed(world, small, false);
}

static void a_rank_that_alone_learns_is_named(void **state)
{
    (void)state;
    on_every_layout(learn_alone);
}

/* Rank 1 alone makes the `bad` call. */
static void refuse(gc_group *world, gc_collective bad, gc_status status, const char *words)
{
    int rank = gc_group_rank(world);
    for (int started = 0; started < 2; started++) {
        gc_collective good = describe(rank, small);
        check_error(issue(world, rank == 1 ? &bad : &good, started), status, words);
        check_untouched_from(0);
        check_ok(gc_group_update(world, NULL));
    }
}

static void misuse(gc_task *task, gc_group *world, void *context)
{
    (void)task, (void)context;
    const gc_collective good = describe(gc_group_rank(world), small);
    gc_collective bad = good;
    bad.recv = input;
    refuse(world, bad, GC_ERR_INVALID, "cannot be in place");
    bad.recv = input + 1;
    refuse(world, bad, GC_ERR_INVALID, "overlap");
    bad.recv = NULL;
    refuse(world, bad, GC_ERR_INVALID, "recv is NULL");
    bad = good;
    bad.recv_counts = send_counts;
    refuse(world, bad, GC_ERR_INVALID, "no use for recv_counts");
    bad = good;
    bad.recv_offsets = send_counts;
    refuse(world, bad, GC_ERR_INVALID, "or recv_offsets");
    bad = good;
    bad.recv_capacity = SIZE_MAX;
    refuse(world, bad, GC_ERR_INVALID, "address space");
    bad = good;
    bad.memory = GC_MEMORY_CUDA;
    refuse(world, bad, GC_ERR_UNSUPPORTED, "needs host memory");
    succeed(world, small, false);
}

static void what_it_cannot_do_is_refused(void **state)
{
    (void)state;
    test_run_described((test_job){.size = SIZE, .body = misuse});
}

/* Rank 0 keeps one prepared call, while what the others send it shrinks, grows and overflows. */
static void repeat(gc_task *task, gc_group *world, void *context)
{
    (void)task, (void)context;
    const size_t rounds[][SIZE] = {{5, 1, 2, 3},   {5, 9000, 20000, 1},      {5, 0, 0, 0},
                                   {5, 7, 1, 300}, {5, 20000, 20000, 20000}, {5, 2, 9000, 2}};
    const int fullest = 1, overflowing = 4;
    int rank = gc_group_rank(world);
    gc_collective call = describe(rank, rounds[fullest]);
    gc_prepared *prepared;
    check_ok(gc_prepare(world, &call, &prepared));
    for (int round = 0; round < (int)(sizeof rounds / sizeof *rounds); round++) {
        call = describe(rank, rounds[round]);
        gc_request *request;
        gc_status status = rank         ? issue(world, &call, round % 2)
                           : round == 3 ? gc_prepared_start(prepared, &request)
                                        : gc_prepared_run(prepared);
        if (rank == 0 && round == 3 && status == GC_OK)
            status = gc_wait(request);
        if (round == overflowing) {
            check_error(status, GC_ERR_INVALID, "rank 0 is sent 100005 elements");
            check_ok(gc_group_update(world, NULL));
            continue;
        }
        check_ok(status);
        check_results(rank, rounds[round]);
        check_ok(gc_group_agree(world, true, &(bool){false}));
    }
    gc_prepared_free(prepared);
}

static void a_prepared_call_learns_anew_each_time(void **state)
{
    (void)state;
    on_every_layout(repeat);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rank_that_is_sent_too_much_learns_how_much),
        cmocka_unit_test(a_rank_that_alone_learns_is_named),
        cmocka_unit_test(what_it_cannot_do_is_refused),
        cmocka_unit_test(a_prepared_call_learns_anew_each_time)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
