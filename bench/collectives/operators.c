#include "operators.h"

#include <err.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* Of the inputs: small, for exact sums in any order, and prime, so a misplaced block shows. */
    PERIOD = 251
};

static bool everyone(int from, int to)
{
    (void)from, (void)to;
    return true;
}

static bool from_root(int from, int to)
{
    (void)to;
    return from == 0;
}

static bool to_root(int from, int to)
{
    (void)from;
    return to == 0;
}

static bool self_and_later(int from, int to)
{
    return from <= to;
}

static bool later(int from, int to)
{
    return from < to;
}

static bool other(int from, int to)
{
    return from != to;
}

static int odd_sender(int from, int to, int ranks)
{
    (void)to, (void)ranks;
    return from % 2 ? 3 : 1;
}

static int odd_pair(int from, int to, int ranks)
{
    (void)ranks;
    return (from + to) % 2 ? 3 : 1;
}

static int mostly_root(int from, int to, int ranks)
{
    (void)from;
    return to == 0 && ranks > 1 ? 9 * (ranks - 1) : 1;
}

static const operator_info operators[] = {
    {"allreduce", .reaches = everyone},
    {"broadcast", from_root, .in_place = true},
    {"reduce", .reaches = to_root},
    {"reduce-scatter", everyone, .splits = true},
    {"allgather", everyone, .joins = true},
    {"alltoall", everyone, .splits = true, .joins = true},
    {"gather", to_root, .joins = true},
    {"scatter", from_root, .splits = true},
    {"allgatherv", everyone, odd_sender, .joins = true},
    {"alltoallv", everyone, odd_pair, .splits = true, .joins = true},
    {"gatherv", to_root, odd_sender, .joins = true},
    {"scatterv", from_root, odd_pair, .splits = true},
    {"barrier", .reaches = NULL},
    {"scan", .reaches = self_and_later},
    {"exclusive-scan", .reaches = later},
    {"routing", everyone, mostly_root, .splits = true, .joins = true, .learns_counts = true},
    {"ping-pong", other, .needs_pair = true},
    {"exchange", other, .needs_pair = true},
};

static const operator_info *find_operator(const char *name)
{
    for (size_t i = 0; i < sizeof operators / sizeof *operators; i++)
        if (strcmp(name, operators[i].name) == 0)
            return &operators[i];
    errx(2, "there is no operator \"%s\"", name);
}

static long weight(const workload *work, int from, int to)
{
    return work->info->weight ? work->info->weight(from, to, work->ranks) : 1;
}

/* Rounded up, so that no block is empty. */
static int block_count(const workload *work, int from, int to)
{
    if (!work->info->splits && !work->info->joins)
        return work->count;
    long whole = weight(work, 0, 0);
    for (int rank = 1; rank < work->ranks; rank++)
        whole += work->info->splits ? weight(work, 0, rank) : weight(work, rank, 0);
    return (int)((work->count * weight(work, from, to) + whole - 1) / whole);
}

static void *zeroed(int count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        errx(1, "out of memory");
    return memory;
}

static side make_side(const workload *work, bool sends)
{
    side made = {.counts = zeroed(work->ranks, sizeof(int)),
                 .offsets = zeroed(work->ranks, sizeof(int)),
                 .wide_counts = zeroed(work->ranks, sizeof(size_t))};
    bool has_blocks = sends ? work->info->splits : work->info->joins;
    for (int peer = 0; peer < work->ranks; peer++) {
        int from = sends ? work->rank : peer, to = sends ? peer : work->rank;
        int count = block_count(work, from, to);
        made.wide_counts[peer] = made.counts[peer] = count;
        made.offsets[peer] = made.count;
        if (count > INT_MAX - made.count)
            errx(2, "%s needs more elements than MPI can count", work->info->name);
        /* Only a root needs room for every block. */
        if (has_blocks ? work->info->reaches(from, to) : peer == 0)
            made.count += count;
    }
    made.data = contender_allocate((made.count ? made.count : 1) * sizeof(float));
    return made;
}

workload workload_make(const char *name, long bytes, int rank, int ranks)
{
    workload work = {.info = find_operator(name), .rank = rank, .ranks = ranks};
    if (work.info->needs_pair && ranks != 2)
        errx(2, "%s needs 2 ranks", name);
    if (work.info->reaches && (bytes < (long)sizeof(float) || bytes > INT_MAX))
        errx(2, "a size must be from 4 bytes to under 2 GiB, not %ld", bytes);
    work.count = work.info->reaches ? (int)(bytes / sizeof(float)) : 0;
    work.given.send = make_side(&work, true);
    work.given.recv = make_side(&work, false);
    work.given.learned_counts = zeroed(ranks, sizeof(size_t));
    return work;
}

static void free_side(side *buffer)
{
    contender_free(buffer->data);
    free(buffer->counts);
    free(buffer->offsets);
    free(buffer->wide_counts);
}

void workload_free(workload *work)
{
    free_side(&work->given.send);
    free_side(&work->given.recv);
    free(work->given.learned_counts);
}

/* The sum of the inputs of `terms` ranks from `first` on, from element `offset` of each. */
static void sum_period(const workload *work, int first, int terms, int offset, float *period)
{
    int sum_of_ranks = terms * first + terms * (terms - 1) / 2;
    for (int i = 0; i < PERIOD; i++)
        period[i] = (float)(terms * ((offset % PERIOD + work->sample + i) % PERIOD) + sum_of_ranks);
}

static size_t run_bytes(int left)
{
    return (left < PERIOD ? left : PERIOD) * sizeof(float);
}

void workload_rewrite(workload *work)
{
    const call *given = &work->given;
    work->sample++;
    memset(given->recv.data, 0xff, given->recv.count * sizeof(float));
    memset(given->learned_counts, 0xff, work->ranks * sizeof(size_t));
    if (work->info->in_place && work->rank != 0)
        return;
    const side *input = work->info->in_place ? &given->recv : &given->send;
    float period[PERIOD];
    sum_period(work, work->rank, 1, 0, period);
    for (long i = 0; i < input->count; i += PERIOD)
        memcpy(input->data + i, period, run_bytes(input->count - i));
}

static void check_sum(const workload *work, int first, int terms, const float *got)
{
    int offset = 0, count = work->given.recv.counts[first];
    for (int to = 0; work->info->splits && to < work->rank; to++)
        offset += block_count(work, first, to);
    float period[PERIOD];
    sum_period(work, first, terms, offset, period);
    for (long i = 0; i < count; i += PERIOD)
        if (memcmp(got + i, period, run_bytes(count - i)) != 0)
            errx(1, "rank %d: the result of %s is wrong near element %ld", work->rank,
                 work->info->name, got + i - work->given.recv.data);
}

void workload_check(const workload *work)
{
    const side *recv = &work->given.recv;
    int terms = 0, last = 0; /* A rank's senders are always consecutive. */
    for (int from = 0; from < work->ranks; from++) {
        if (!work->info->reaches(from, work->rank))
            continue;
        terms++, last = from;
        if (work->info->joins)
            check_sum(work, from, 1, recv->data + recv->offsets[from]);
        if (work->info->learns_counts &&
            work->given.learned_counts[from] != recv->wide_counts[from])
            errx(1, "rank %d: the count from rank %d is wrong", work->rank, from);
    }
    if (terms && !work->info->joins)
        check_sum(work, last + 1 - terms, terms, recv->data);
}
