/*
 * The CPU time that cgroups (v1 or v2) allow a process, which its affinity does not show. It has
 * no state, and libgroupcomm-ml and gcrun compile it too.
 */
#ifndef GC_BASE_CPU_QUOTA_H
#define GC_BASE_CPU_QUOTA_H

#include <stdint.h>
#include <sys/types.h>

enum {
    GC_MOST_QUOTAS = 4
};

typedef struct gc_cpu_quota {
    uint64_t cgroup; /* Equal in all processes of a machine that share it, in any namespace. */
    int64_t cpus;    /* Rounded down, so half a CPU is 0. */
} gc_cpu_quota;

/*
 * Those of a cgroup and its ancestors, the tightest first. Each of the others is looser, but may
 * be shared more widely. The rest are zeroed.
 */
typedef struct gc_cpu_quotas {
    gc_cpu_quota items[GC_MOST_QUOTAS];
    int64_t count;
} gc_cpu_quotas;

/* 0 is the caller. Whatever cannot be read, as above a container's root, counts as no limit. */
gc_cpu_quotas gc_cpu_quotas_of(pid_t process);

/* The same from files like /proc/PID/cgroup and /proc/self/mountinfo. */
gc_cpu_quotas gc_cpu_quotas_read(const char *cgroups, const char *mounts);

#endif
