/* The float32 and the quantised allreduce, in turns. Run it under ./on-slow-links. */
#include "support/traffic.h"

#include <gc/groupcomm.h>

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    TURNS = 7,
    MOST_BYTES = 16 << 20,
    TURN_BYTES = 1 << 20 /* At least: a shaper lets a short burst through at any speed. */
};

/* Of one call: the slowest rank's time, and the busiest host's bytes. */
typedef struct sample {
    double seconds, sent;
} sample;

static float input[MOST_BYTES / sizeof(float)], result[MOST_BYTES / sizeof(float)],
    residual[MOST_BYTES / sizeof(float)];

static void require(gc_status status)
{
    if (status != GC_OK)
        errx(1, "%s", gc_last_error());
}

static sample take_turn(gc_group *world, size_t bytes, bool quantised)
{
    size_t count = bytes / sizeof(float), calls = (TURN_BYTES + bytes - 1) / bytes;
    uint32_t sent = test_bytes_sent();
    require(gc_barrier(world));
    double start = gc_running_time();
    for (size_t call = 0; call < calls; call++)
        require(quantised ? gc_quantised_allreduce(world, input, result, count, GC_SUM, residual)
                          : gc_allreduce(world, input, result, count, GC_FLOAT32, GC_SUM));
    sample taken = {.seconds = (gc_running_time() - start) / (double)calls};
    require(gc_barrier(world));
    taken.sent = (double)(test_bytes_sent() - sent) / (double)calls;
    require(gc_allreduce(world, &taken, &taken, 2, GC_FLOAT64, GC_MAX));
    return taken;
}

static int by_time(const void *left, const void *right)
{
    double a = ((const sample *)left)->seconds, b = ((const sample *)right)->seconds;
    return (a > b) - (a < b);
}

static void compare(gc_group *world, size_t bytes)
{
    sample samples[2][TURNS];
    for (int turn = 0; turn < TURNS; turn++)
        for (int quantised = 0; quantised < 2; quantised++)
            samples[quantised][turn] = take_turn(world, bytes, quantised);
    for (int quantised = 0; quantised < 2; quantised++)
        qsort(samples[quantised], TURNS, sizeof(sample), by_time);
    sample plain = samples[0][TURNS / 2], small = samples[1][TURNS / 2];
    if (gc_group_rank(world) == 0)
        printf("| %zu | %.2f | %.2f | %.2f | %.3f |\n", bytes >> 10, plain.seconds * 1e3,
               small.seconds * 1e3, plain.seconds / small.seconds, small.sent / plain.sent);
}

int main(void)
{
    gc_task *task;
    gc_group *world;
    require(gc_task_join(NULL, &task));
    require(gc_task_group(task, "world", &world));
    srand48(gc_group_rank(world));
    for (size_t i = 0; i < sizeof input / sizeof *input; i++)
        input[i] = (float)(drand48() - 0.5);
    if (gc_group_rank(world) == 0)
        printf("| KiB | float32, ms | quantised, ms | speed | share of the bytes |\n"
               "|---:|---:|---:|---:|---:|\n");
    for (size_t bytes = 4 << 10; bytes <= MOST_BYTES; bytes *= 16)
        compare(world, bytes);
    require(gc_task_leave(task));
    return 0;
}
