/* A session's stream, memory and errors. Each call leaves its GPU as the thread's current one. */
#ifndef GC_ML_CUDA_SESSION_H
#define GC_ML_CUDA_SESSION_H

#include "base/error.h"
#include "ml/context/device.h"

#include <cuda_runtime_api.h>

GC_BEGIN_DECLS

/* GC_OK, or the failure as an error about `what`. Exhausted memory is GC_ERR_NOMEM. */
gc_status gc_cuda_status(cudaError_t error, const char *what);

#define GC_CUDA(function, ...) gc_cuda_status(function(__VA_ARGS__), #function)

gc_status gc_cuda_open(gc_session *session);
void gc_cuda_close(gc_session *session);
gc_status gc_cuda_synchronize(gc_session *session);
gc_status gc_cuda_allocate(gc_session *session, size_t bytes, void **memory);
void gc_cuda_release(gc_device device, void *memory);
gc_status gc_cuda_zero(gc_session *session, void *memory, size_t bytes);
gc_status gc_cuda_copy(gc_session *session, const void *from, void *to, size_t bytes);

typedef enum gc_scratch {
    GC_SCRATCH_INNER, /* For one fold, or one call of a library. */
    GC_SCRATCH_OUTER, /* For what must last through those. */
    GC_SCRATCH_COUNT
} gc_scratch;

/* Device memory that lasts until the session's next request for the same `slot`. */
gc_status gc_cuda_scratch(gc_session *session, gc_scratch slot, size_t bytes, void **memory);

/* Pinned host memory that lasts until the session's next such request. */
gc_status gc_cuda_pinned(gc_session *session, size_t bytes, void **memory);

GC_END_DECLS

#endif
