/* Stands between gc-bench and gc_run(), and goes wrong on the last rank in the way FAULT names. */
#include <gc/groupcomm.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

gc_status real_run(gc_group *group, const gc_collective *call) __asm__("__real_gc_run");
gc_status faulty_run(gc_group *group, const gc_collective *call) __asm__("__wrap_gc_run");

/* Whether other processes could map `buffer`. */
static bool is_shared(const void *buffer)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    if (!maps)
        abort();
    bool shared = false;
    for (char line[512], *rest; fgets(line, sizeof line, maps);) {
        uintptr_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        shared |=
            start <= (uintptr_t)buffer && (uintptr_t)buffer < end && !strncmp(rest, " rw-s", 5);
    }
    fclose(maps);
    return shared;
}

gc_status faulty_run(gc_group *group, const gc_collective *call)
{
    gc_status status = real_run(group, call);
    const char *fault = getenv("FAULT");
    if (!fault || gc_group_rank(group) != gc_group_size(group) - 1)
        return status;

    size_t bytes = call->count * gc_type_size(call->type);
    if (strcmp(fault, "bit") == 0) {
        ((char *)call->recv)[bytes - 1] ^= 1;
    } else if (strcmp(fault, "private") == 0) {
        if (!is_shared(call->send) || !is_shared(call->recv))
            return gc_set_error(GC_ERR_INVALID, "a buffer is private");
    } else if (strcmp(fault, "die") == 0) {
        raise(SIGKILL);
    } else if (strcmp(fault, "slow") == 0) {
        usleep(20000);
    } else if (strcmp(fault, "stale") == 0) {
        /* Hands back the result of the call before. */
        static char previous[4096], current[sizeof previous];
        if (bytes > sizeof previous)
            abort();
        memcpy(current, call->recv, bytes);
        memcpy(call->recv, previous, bytes);
        memcpy(previous, current, bytes);
    }
    return status;
}
