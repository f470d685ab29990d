/*
 * Linked around an example's calls, so that a test need not depend on timing.
 *
 * TEST_DEATH=TASK:EPOCH:N  kills that task just before its Nth call in that epoch.
 * TEST_FULL_SIZE=N         holds a smaller group in gc_group_poll() until a task waits to join.
 */
#include <gc/groupcomm.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void count_call(const gc_group *group)
{
    static uint64_t epoch;
    static int calls;
    gc_group_change change = {.struct_size = sizeof change};
    if (gc_group_last_change(group, &change) != GC_OK)
        abort();
    calls = change.epoch == epoch ? calls + 1 : 1;
    epoch = change.epoch;

    char now[64];
    snprintf(now, sizeof now, "%d:%d:%d", gc_group_member(group, gc_group_rank(group)), (int)epoch,
             calls);
    const char *death = getenv("TEST_DEATH");
    if (death && strcmp(death, now) == 0)
        raise(SIGKILL);
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap chooses these names. */
__typeof__(gc_run) __real_gc_run;
__typeof__(gc_alltoall) __real_gc_alltoall;
__typeof__(gc_allreduce) __real_gc_allreduce;
__typeof__(gc_group_agree) __real_gc_group_agree;
__typeof__(gc_group_poll) __real_gc_group_poll;

gc_status __wrap_gc_run(gc_group *group, const gc_collective *collective)
{
    count_call(group);
    return __real_gc_run(group, collective);
}

gc_status __wrap_gc_alltoall(gc_group *group, const void *send, void *recv, size_t count,
                             gc_type type)
{
    count_call(group);
    return __real_gc_alltoall(group, send, recv, count, type);
}

gc_status __wrap_gc_allreduce(gc_group *group, const void *send, void *recv, size_t count,
                              gc_type type, const gc_op *op)
{
    count_call(group);
    return __real_gc_allreduce(group, send, recv, count, type, op);
}

gc_status __wrap_gc_group_agree(gc_group *group, bool vote, bool *verdict)
{
    count_call(group);
    return __real_gc_group_agree(group, vote, verdict);
}

gc_status __wrap_gc_group_poll(gc_group *group, bool *waiting)
{
    count_call(group);
    const char *full = getenv("TEST_FULL_SIZE");
    for (;; usleep(1000)) {
        gc_status status = __real_gc_group_poll(group, waiting);
        if (status != GC_OK || *waiting || !full || gc_group_size(group) >= atoi(full))
            return status;
    }
}
/* NOLINTEND(bugprone-reserved-identifier) */
