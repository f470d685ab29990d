/* The float32 and the quantised allreduce, in turns. Run it under ./on-slow-links. */
#include <gc/groupcomm.h>

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    TURNS = 7,
    MOST_BYTES = 16 << 20,
    TURN_BYTES = 1 << 20 /* At least: a shaper lets a short burst through at any speed. */
};

static float input[MOST_BYTES / sizeof(float)], result[MOST_BYTES / sizeof(float)],
    residual[MOST_BYTES / sizeof(float)];

static void require(gc_status status)
{
    if (status != GC_OK)
        errx(1, "%s", gc_last_error());
}

/* The slowest rank's milliseconds for one call. */
static double take_turn(gc_group *world, size_t bytes, bool quantised)
{
    size_t count = bytes / sizeof(float), calls = (TURN_BYTES + bytes - 1) / bytes;
    require(gc_barrier(world));
    double start = gc_running_time();
    for (size_t call = 0; call < calls; call++)
        require(quantised ? gc_quantised_allreduce(world, input, result, count, GC_SUM, residual)
                          : gc_allreduce(world, input, result, count, GC_FLOAT32, GC_SUM));
    double time = (gc_running_time() - start) * 1e3 / (double)calls;
    require(gc_allreduce(world, &time, &time, 1, GC_FLOAT64, GC_MAX));
    return time;
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static void compare(gc_group *world, size_t bytes)
{
    double times[2][TURNS];
    for (int turn = 0; turn < TURNS; turn++)
        for (int quantised = 0; quantised < 2; quantised++)
            times[quantised][turn] = take_turn(world, bytes, quantised);
    for (int quantised = 0; quantised < 2; quantised++)
        qsort(times[quantised], TURNS, sizeof(double), ascending);
    double plain = times[0][TURNS / 2], small = times[1][TURNS / 2];
    if (gc_group_rank(world) == 0)
        printf("| %zu | %.3f | %.3f | %.2f |\n", bytes >> 10, plain, small, plain / small);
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
        printf("| KiB | float32, ms | quantised, ms | speed |\n"
               "|---:|---:|---:|---:|\n");
    for (size_t bytes = 4 << 10; bytes <= MOST_BYTES; bytes *= 16)
        compare(world, bytes);
    require(gc_task_leave(task));
    return 0;
}
