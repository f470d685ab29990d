/* Counts the soak's calls that take the paths which only some buffers and layouts reach. */
#include "failure/soak.h"

#include "operators/host/mapped.h"
#include "operators/staged/algorithms.h"

soak_paths *soak_counted_paths;

static gc_status count(soak_path *by_kind, const gc_call *call, gc_status status)
{
    ++*(status == GC_OK ? &by_kind[call->kind].finished : &by_kind[call->kind].failed);
    return status;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap chooses these names. */
__typeof__(gc_mapped_close) __real_gc_mapped_close;

gc_status __wrap_gc_mapped_close(gc_host *host, const gc_call *call, bool offered)
{
    return count(soak_counted_paths->pulled, call, __real_gc_mapped_close(host, call, offered));
}

#define COUNT_STAGED(name)                                                                         \
    gc_host_fn __real_##name;                                                                      \
    gc_status __wrap_##name(gc_host *host, const gc_call *call)                                    \
    {                                                                                              \
        return count(soak_counted_paths->staged, call, __real_##name(host, call));                 \
    }

COUNT_STAGED(gc_staged_whole)
COUNT_STAGED(gc_staged_packed)
COUNT_STAGED(gc_staged_blocks)
COUNT_STAGED(gc_staged_alltoall)
/* NOLINTEND(bugprone-reserved-identifier) */
