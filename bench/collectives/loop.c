/*
 * The one timing loop, linked against each contender. bench/collectives/run.py starts it as
 *
 *     loop RANKS HOSTS FOLDER
 *
 * Rank r then reads orders, "OPERATOR BYTES SECONDS", from the named pipe FOLDER/r. For each, rank
 * 0 prints "median SECONDS_PER_CALL", or "lacking". Between orders every rank sleeps.
 * With 0 for HOSTS, the library may take its ranks to be anywhere.
 */
#include "operators.h"

#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    SMALL_BYTES = 1024,
    SMALL_CALLS = 10,
    MIN_SAMPLES = 7,
    MAX_SAMPLES = MIN_SAMPLES << 12,
    LATE_NANOSECONDS = 500000
};

typedef struct cell {
    void (*run)(const call *given);
    int calls; /* In one sample. */
    workload work;
} cell;

static place self;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static double take_sample(cell *timed)
{
    workload_rewrite(&timed->work);
    contender_barrier();
    double start = now();
    for (int i = 0; i < timed->calls; i++)
        timed->run(&timed->work.given);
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

/* Nobody may leave before a late rank has entered. Network namespaces share the clock. */
static void check_barrier(const cell *timed)
{
    static int turn;
    if (self.rank == turn++ % self.ranks)
        nanosleep(&(struct timespec){.tv_nsec = LATE_NANOSECONDS}, NULL);
    double entered = now();
    timed->run(&timed->work.given);
    double left = now();
    contender_maximum(&entered, 1);
    if (left < entered)
        errx(1, "rank %d left the barrier before another entered it", self.rank);
}

static double time_cell(const timed_call *found, long bytes, double seconds)
{
    cell timed = {.run = found->run,
                  .calls = bytes <= SMALL_BYTES ? SMALL_CALLS : 1,
                  .work = workload_make(found->name, bytes, self.rank, self.ranks)};
    double median = median_of_slowest(&timed, seconds);
    if (timed.work.info->reaches)
        workload_check(&timed.work);
    else
        check_barrier(&timed);
    workload_free(&timed.work);
    contender_barrier(); /* The next contender needs every core. */
    return median;
}

static void obey(const char *name, long bytes, double seconds)
{
    const timed_call *found = contender_calls;
    while (found->name && strcmp(found->name, name) != 0)
        found++;
    double median = found->name ? time_cell(found, bytes, seconds) : 0;
    if (self.rank != 0)
        return;
    if (found->name)
        printf("median %g\n", median);
    else
        puts("lacking");
    fflush(stdout);
}

static void check_layout(long ranks, long hosts)
{
    /* Under another MPI's launcher every process is a job of one, and very fast. */
    if (self.ranks != ranks)
        errx(1, "the job has %d ranks instead of %ld", self.ranks, ranks);
    if (hosts &&
        (self.local_ranks * hosts != ranks || self.local_rank != self.rank % self.local_ranks))
        errx(1, "rank %d is number %d of %d on its host, but each host should have %ld in a row",
             self.rank, self.local_rank, self.local_ranks, ranks / hosts);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: %s RANKS HOSTS FOLDER", argv[0]);
    self = contender_start();
    check_layout(strtol(argv[1], NULL, 10), strtol(argv[2], NULL, 10));
    char path[PATH_MAX], name[32], bytes[32], seconds[32];
    snprintf(path, sizeof path, "%s/%d", argv[3], self.rank);
    FILE *orders = fopen(path, "r");
    if (!orders)
        err(1, "%s", path);
    while (fscanf(orders, "%31s %31s %31s", name, bytes, seconds) == 3)
        obey(name, strtol(bytes, NULL, 10), strtod(seconds, NULL));
    fclose(orders);
    contender_end();
    return 0;
}
