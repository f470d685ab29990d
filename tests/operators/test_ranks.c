/*
 * Usage: gcrun -n N --elastic test.operators.ranks
 * Many ranks of one host reduce, lose one and reduce again, in memory that grows only as they do.
 */
#include "support/check.h"

#include <gc/groupcomm.h>
#include <signal.h>
#include <stdio.h>

enum {
    COUNT = (1 << 20) / sizeof(int32_t),
    MOST_BYTES_EACH = 3900000 /* With its buffer: under 4 GB for 1,024. */
};

static int32_t values[COUNT];

static int64_t read_bytes(const char *path, const char *field)
{
    FILE *file = fopen(path, "re");
    check(file);
    int64_t bytes = 0;
    for (char line[128]; fgets(line, sizeof line, file);)
        if (strncmp(line, field, strlen(field)) == 0)
            bytes = strtol(line + strlen(field), NULL, 10) << 10;
    fclose(file);
    check(bytes > 0);
    return bytes;
}

static void sum(gc_group *world, size_t count)
{
    int size = gc_group_size(world);
    for (size_t i = 0; i < count; i++)
        values[i] = gc_group_rank(world) + (int32_t)i;
    check_ok(gc_allreduce(world, values, values, count, GC_INT32, GC_SUM));
    for (size_t i = 0; i < count; i++)
        check(values[i] == size * (size - 1) / 2 + size * (int32_t)i);
}

/* Enough calls to go through every slot and buffer. */
static void sum_and_measure(gc_group *world)
{
    for (int round = 0; round < 16; round++)
        sum(world, round % 2 ? 1 : 512);
    for (int round = 0; round < 4; round++)
        sum(world, COUNT);
    int64_t held =
        read_bytes("/proc/self/smaps_rollup", "Pss:") + read_bytes("/proc/self/status", "VmPTE:");
    check_ok(gc_allreduce(world, &held, &held, 1, GC_INT64, GC_SUM));
    if (gc_group_rank(world) == 0)
        printf("%d ranks hold %.0f MB\n", gc_group_size(world), (double)held / 1e6);
    check(held <= (int64_t)gc_group_size(world) * MOST_BYTES_EACH);
}

int main(void)
{
    gc_task *task;
    gc_group *world;
    check_ok(gc_task_join(NULL, &task));
    check_ok(gc_task_group(task, "world", &world));
    int size = gc_group_size(world);
    sum_and_measure(world);
    bool agreed;
    check_ok(gc_group_agree(world, true, &agreed)); /* Every rank is past its sums. */
    if (gc_group_rank(world) == 1)
        raise(SIGKILL);
    check(gc_barrier(world) == GC_ERR_MEMBERSHIP);
    check_ok(gc_group_update(world, NULL));
    check(gc_group_size(world) == size - 1);
    sum_and_measure(world);
    check_ok(gc_task_leave(task));
}
