/* What the kvstore's benchmarks share. They run under gcrun, with or without --servers. */
#ifndef GC_BENCH_KVSTORE_JOB_H
#define GC_BENCH_KVSTORE_JOB_H

#include <gc/ml.h>

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

typedef struct job {
    gc_task *task;
    gc_group *world;
    gc_group *alike; /* The nodes of this one's role. */
    gc_kvstore *store;
} job;

static inline void must(gc_status status)
{
    if (status != GC_OK) {
        fprintf(stderr, "bench-kvstore: %s\n", gc_last_error());
        exit(1);
    }
}

static inline double seconds(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static inline gc_kvstore *create_store(gc_task *task, gc_group *group)
{
    gc_kvstore_options options = {.struct_size = sizeof options, .task = task, .group = group};
    gc_kvstore *store;
    must(gc_kvstore_create("dist_sync", &options, &store));
    return store;
}

static inline job join_job(void)
{
    job own;
    must(gc_task_join(NULL, &own.task));
    must(gc_task_group(own.task, "world", &own.world));
    own.store = create_store(own.task, own.world);
    must(gc_group_split(own.world, gc_kvstore_role(own.store), &own.alike));
    return own;
}

#endif
