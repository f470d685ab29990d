/*
 * Usage, in an elastic job: bench-recovery VICTIM | mismatch COUNT | driver PID | agree COUNT
 * The last two are for failover: rank 0 kills the driver's process, or the ranks agree COUNT times.
 */
#include "recovery.h"

#include <gc/groupcomm.h>
#include <stdlib.h>
#include <string.h>

static gc_status sum(gc_group *world, size_t count)
{
    return gc_allreduce(world, input, output, count, GC_FLOAT32, GC_SUM);
}

static bool recover(gc_group *world, int victim)
{
    int size = gc_group_size(world), rank = gc_group_rank(world);
    if (victim < 0 || victim >= size) {
        gc_set_error(GC_ERR_INVALID, "the victim must be one of the %d ranks", size);
        return false;
    }
    fill(rank);
    for (int sums = 0; sum(world, COUNT) == GC_OK;)
        die_if_due(++sums, rank, victim);
    struct timespec told = now();
    if (gc_group_update(world, NULL) != GC_OK)
        return false;
    struct timespec regrouped = now();
    if (sum(world, COUNT) != GC_OK)
        return false;
    struct timespec done = now();
    /* Nobody checks, prints or leaves while another is still being timed. */
    if (gc_barrier(world) != GC_OK || !is_survivors_sum(size, victim))
        return false;
    report("told", told);
    report("regrouped", regrouped);
    report("done", done);
    return true;
}

/* The last rank gives `count` where the others give 4. */
static bool disagree(gc_group *world, int count)
{
    if (gc_barrier(world) != GC_OK)
        return false;
    struct timespec start = now();
    if (sum(world, gc_group_rank(world) == gc_group_size(world) - 1 ? count : 4) != GC_ERR_MISMATCH)
        return false;
    report("done", now());
    report("start", start);
    return true;
}

/* No member is lost, so only the agreement, which needs a driver, has to wait. */
static bool outlive_driver(gc_group *world, int driver)
{
    fill(gc_group_rank(world));
    for (int sums = 0; sums < WARM_SUMS; sums++)
        if (sum(world, COUNT) != GC_OK)
            return false;
    if (gc_group_rank(world) == 0) {
        report("start", now());
        if (driver <= 1 || kill(driver, SIGKILL) != 0)
            return false;
    }
    bool verdict;
    if (gc_group_agree(world, true, &verdict) != GC_OK)
        return false;
    struct timespec regrouped = now();
    if (sum(world, COUNT) != GC_OK)
        return false;
    struct timespec done = now();
    if (gc_barrier(world) != GC_OK || !is_survivors_sum(gc_group_size(world), -1))
        return false;
    report("regrouped", regrouped);
    report("done", done);
    return true;
}

static bool agree_often(gc_group *world, int count)
{
    struct timespec start = now();
    for (int turn = -count / 10; turn < count; turn++) {
        if (turn == 0)
            start = now();
        if (gc_group_agree(world, true, &(bool){false}) != GC_OK)
            return false;
    }
    report("done", now());
    report("start", start);
    return true;
}

static bool run(gc_group *world, const char *mode, int number)
{
    if (strcmp(mode, "mismatch") == 0)
        return number <= (int)COUNT && disagree(world, number);
    if (strcmp(mode, "driver") == 0)
        return outlive_driver(world, number);
    return (strcmp(mode, "agree") == 0 ? agree_often : recover)(world, number);
}

int main(int argc, char **argv)
{
    gc_task *task = NULL;
    gc_group *world;
    int number = (int)strtol(argv[argc - 1], NULL, 10);
    bool right = argc > 1 && gc_task_join(NULL, &task) == GC_OK &&
                 gc_task_group(task, "world", &world) == GC_OK && run(world, argv[1], number);
    if (!right)
        fprintf(stderr, "bench-recovery failed: %s\n", gc_last_error());
    gc_task_leave(task);
    return !right;
}
