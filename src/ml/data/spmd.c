#include "ml/data/spmd.h"

#include "base/error.h"

#include <limits.h>
#include <stdlib.h>

gc_status gc_spmd_reduce(gc_group *group, void *values, size_t count, gc_type type, const gc_op *op)
{
    return group ? gc_allreduce(group, values, values, count, type, op) : GC_OK;
}

gc_status gc_spmd_first_failure(gc_group *group, gc_status status)
{
    if (gc_spmd_size(group) == 1)
        return status;
    gc_failure failure = {0};
    gc_failure_keep_first(&failure, status);

    int32_t first = status == GC_OK ? INT32_MAX : gc_group_rank(group);
    GC_TRY(gc_spmd_reduce(group, &first, 1, GC_INT32, GC_MIN));
    if (first == INT32_MAX)
        return GC_OK;
    GC_TRY(gc_broadcast(group, &failure, 1, GC_OPAQUE(sizeof failure), first));
    return gc_failure_raise(&failure);
}

gc_status gc_spmd_offset(gc_group *group, size_t mine, size_t *before, size_t *total)
{
    int rank = gc_spmd_rank(group), size = gc_spmd_size(group);
    uint64_t *counts = calloc(size, sizeof *counts);
    if (!counts) {
        if (group)
            gc_group_abort(group, "out of memory");
        return gc_fail_memory();
    }
    counts[rank] = mine;
    gc_status status = group ? gc_allgather(group, counts, counts, 1, GC_UINT64) : GC_OK;
    *before = *total = 0;
    for (int other = 0; other < size; other++) {
        *before += other < rank ? counts[other] : 0;
        *total += counts[other];
    }
    free(counts);
    return status;
}

gc_status gc_spmd_gather(gc_group *group, double *values, size_t count)
{
    if (!group)
        return GC_OK;
    size_t *counts = calloc(gc_group_size(group), sizeof *counts);
    gc_status status = gc_spmd_status(group, counts ? GC_OK : gc_fail_memory());
    if (status == GC_OK)
        status = gc_gather(group, &count, counts, 1, GC_OPAQUE(sizeof count), 0);
    if (status == GC_OK)
        status = gc_run(group, &(gc_collective){.struct_size = sizeof(gc_collective),
                                                .kind = GC_GATHER,
                                                .send = values,
                                                .recv = values,
                                                .count = count,
                                                .recv_counts = counts,
                                                .type = GC_FLOAT64});
    free(counts);
    return status;
}
