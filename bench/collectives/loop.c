/*
 * The one timing loop, linked against each contender. bench/collectives/run.py starts it as
 *
 *     loop RANKS FOLDER
 *
 * Rank r then reads orders, "OPERATOR BYTES SECONDS", from the named pipe FOLDER/r, and rank 0
 * prints "median SECONDS_PER_CALL" for each. Between orders every rank sleeps.
 */
#include "contender.h"

#include <err.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    SMALL_BYTES = 1024,
    SMALL_CALLS = 10,
    MIN_SAMPLES = 7,
    MAX_SAMPLES = MIN_SAMPLES << 12,
    PERIOD = 256 /* Of the inputs, which stay small enough for exact sums in any order. */
};

typedef struct cell {
    contender_call *call;
    int calls; /* In one sample. */
    int send_count, recv_count;
    float *send, *recv;
    int sample; /* How many were taken: each has other inputs. */
} cell;

static int rank, ranks;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static float pattern(const cell *timed, int index)
{
    return (float)(((unsigned)index + (unsigned)timed->sample) % PERIOD);
}

/* As a real program would, so that no cache still shares the lines of the last sample. */
static void rewrite_buffers(cell *timed)
{
    timed->sample++;
    memset(timed->recv, 0xff, timed->recv_count * sizeof(float));
    if (timed->call == contender_broadcast && rank != 0)
        return;
    float *input = timed->call == contender_broadcast ? timed->recv : timed->send;
    float period[PERIOD];
    for (int i = 0; i < PERIOD; i++)
        period[i] = pattern(timed, i) + (float)rank;
    for (int i = 0; i < timed->send_count; i += PERIOD) {
        int left = timed->send_count - i;
        memcpy(input + i, period, (left < PERIOD ? left : PERIOD) * sizeof(float));
    }
}

static bool sends_messages(const cell *timed)
{
    return timed->call == contender_ping_pong || timed->call == contender_exchange;
}

static float expected(const cell *timed, int index)
{
    if (sends_messages(timed))
        return pattern(timed, index) + (float)(1 - rank);
    if (timed->call == contender_allgather) {
        int owner = index / timed->send_count;
        return pattern(timed, index % timed->send_count) + (float)owner;
    }
    int first = timed->call == contender_reduce_scatter ? rank * timed->recv_count : 0;
    float terms = timed->call == contender_broadcast ? 1 : (float)ranks;
    return terms * (pattern(timed, first + index) + (terms - 1) / 2);
}

static void check_result(const cell *timed)
{
    if (timed->call == contender_reduce && rank != 0)
        return;
    for (int i = 0; i < timed->recv_count; i++)
        if (timed->recv[i] != expected(timed, i))
            errx(1, "rank %d: element %d of the result is wrong", rank, i);
}

static double take_sample(cell *timed)
{
    rewrite_buffers(timed);
    contender_barrier();
    double start = now();
    for (int i = 0; i < timed->calls; i++)
        timed->call(timed->send, timed->recv, timed->recv_count);
    double seconds = (now() - start) / timed->calls;
    /* Or a rank that is done would rewrite its buffers on the core or bus of one that is not. */
    contender_barrier();
    return seconds;
}

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Batches double until one lasts `seconds`; those before it are the warm-up. */
static double median_of_slowest(cell *timed, double seconds)
{
    static double samples[MAX_SAMPLES];
    take_sample(timed);
    for (int count = MIN_SAMPLES;; count *= 2) {
        double start = now();
        for (int i = 0; i < count; i++)
            samples[i] = take_sample(timed);
        double elapsed = now() - start;
        contender_maximum(&elapsed, 1);
        if (elapsed >= seconds || count == MAX_SAMPLES) {
            contender_maximum(samples, count);
            qsort(samples, count, sizeof *samples, compare_doubles);
            return samples[count / 2];
        }
    }
}

static contender_call *find_operator(const char *name)
{
    static const struct {
        const char *name;
        contender_call *call;
    } operators[] = {
        {"allreduce", contender_allreduce}, {"broadcast", contender_broadcast},
        {"reduce", contender_reduce},       {"reduce-scatter", contender_reduce_scatter},
        {"allgather", contender_allgather}, {"ping-pong", contender_ping_pong},
        {"exchange", contender_exchange}};
    for (size_t i = 0; i < sizeof operators / sizeof *operators; i++)
        if (strcmp(name, operators[i].name) == 0)
            return operators[i].call;
    errx(2, "there is no operator \"%s\"", name);
}

static void time_cell(const char *name, long bytes, double seconds)
{
    if (bytes < (long)sizeof(float) || bytes > INT_MAX)
        errx(2, "a size must be from 4 bytes to under 2 GiB, not %ld", bytes);
    cell timed = {.call = find_operator(name), .calls = bytes <= SMALL_BYTES ? SMALL_CALLS : 1};
    if (sends_messages(&timed) && ranks != 2)
        errx(2, "%s needs 2 ranks", name);
    int count = (int)(bytes / sizeof(float)), block = (count - 1) / ranks + 1;
    bool scatters = timed.call == contender_reduce_scatter,
         gathers = timed.call == contender_allgather;
    timed.send_count = scatters ? block * ranks : gathers ? block : count;
    timed.recv_count = scatters ? block : gathers ? block * ranks : count;
    timed.send = malloc(timed.send_count * sizeof(float));
    timed.recv = malloc(timed.recv_count * sizeof(float));
    if (!timed.send || !timed.recv)
        errx(1, "out of memory");

    double median = median_of_slowest(&timed, seconds);
    check_result(&timed);
    free(timed.send);
    free(timed.recv);
    contender_barrier(); /* The next contender needs every core. */
    if (rank == 0)
        printf("median %g\n", median);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: %s RANKS FOLDER", argv[0]);
    contender_start(&rank, &ranks);
    /* Under another MPI's launcher every process is a job of one, and very fast. */
    if (ranks != strtol(argv[1], NULL, 10))
        errx(1, "the job has %d ranks instead of %s", ranks, argv[1]);
    char path[PATH_MAX], name[32], bytes[32], seconds[32];
    snprintf(path, sizeof path, "%s/%d", argv[2], rank);
    FILE *orders = fopen(path, "r");
    if (!orders)
        err(1, "%s", path);
    while (fscanf(orders, "%31s %31s %31s", name, bytes, seconds) == 3)
        time_cell(name, strtol(bytes, NULL, 10), strtod(seconds, NULL));
    fclose(orders);
    contender_end();
    return 0;
}
