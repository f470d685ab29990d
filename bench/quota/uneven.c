/*
 * Usage: bench-quota STEPS MICROSECONDS [FLOATS]
 *
 * In each step one rank, in turn, computes for so much CPU time while the others wait for it in an
 * allreduce. Prints a step's time, and the CPU time that all ranks spend on it.
 */
#include <err.h>
#include <gc/groupcomm.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static void require(gc_status status)
{
    if (status != GC_OK)
        errx(1, "%s", gc_last_error());
}

static double microseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static void compute(double duration)
{
    for (double end = microseconds(CLOCK_THREAD_CPUTIME_ID) + duration;
         microseconds(CLOCK_THREAD_CPUTIME_ID) < end;)
        continue;
}

int main(int argc, char **argv)
{
    long steps = argc > 2 ? strtol(argv[1], NULL, 10) : 0;
    long count = argc > 3 ? strtol(argv[3], NULL, 10) : 1;
    float *values = count > 0 ? calloc(count, sizeof *values) : NULL;
    if (steps < 1 || !values)
        errx(2, "usage: bench-quota STEPS MICROSECONDS [FLOATS]");
    double work = strtod(argv[2], NULL);

    gc_task *task;
    gc_group *world;
    require(gc_task_join(NULL, &task));
    require(gc_task_group(task, "world", &world));
    int rank = gc_group_rank(world), size = gc_group_size(world);
    require(gc_allreduce(world, values, values, count, GC_FLOAT32, GC_SUM));

    double wall = microseconds(CLOCK_MONOTONIC), cpu = microseconds(CLOCK_PROCESS_CPUTIME_ID);
    for (long step = 0; step < steps; step++) {
        if (work > 0 && step % size == rank)
            compute(work);
        require(gc_allreduce(world, values, values, count, GC_FLOAT32, GC_SUM));
    }
    wall = microseconds(CLOCK_MONOTONIC) - wall;
    cpu = microseconds(CLOCK_PROCESS_CPUTIME_ID) - cpu;
    require(gc_allreduce(world, &cpu, &cpu, 1, GC_FLOAT64, GC_SUM));
    if (rank == 0)
        printf("%.2f us a step, %.2f us of CPU time\n", wall / (double)steps, cpu / (double)steps);
    free(values);
    require(gc_task_leave(task));
}
