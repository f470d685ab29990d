/* The CPU back end's table, and its memory. */
#include "base/error.h"
#include "ml/context/blas_threads.h"
#include "ml/kvstore/values/compress.h"
#include "ml/linear/algebra.h"
#include "ml/linear/passes.h"
#include "ml/nn/ops.h"
#include "ml/optim/ops.h"
#include "ml/sparse/ops.h"
#include "ml/tensor/ops.h"

#include <stdlib.h>
#include <string.h>

static gc_status open_session(gc_session *session)
{
    (void)session;
    gc_blas_share_cores(0);
    return GC_OK;
}

static void close_session(gc_session *session)
{
    (void)session;
}

static gc_status synchronize(gc_session *session)
{
    (void)session;
    return GC_OK;
}

static gc_status allocate(gc_session *session, size_t bytes, void **memory)
{
    (void)session;
    if (posix_memalign(memory, GC_DEVICE_ALIGNMENT, bytes) != 0)
        return gc_fail(GC_ERR_NOMEM, "out of memory: %zu more bytes were needed", bytes);
    return GC_OK;
}

static void release(gc_device device, void *memory)
{
    (void)device;
    free(memory);
}

static gc_status zero(gc_session *session, void *memory, size_t bytes)
{
    (void)session;
    memset(memory, 0, bytes);
    return GC_OK;
}

static gc_status copy(gc_session *session, const void *from, void *to, size_t bytes)
{
    (void)session;
    memmove(to, from, bytes);
    return GC_OK;
}

const gc_device_ops gc_cpu_device = {
    .open = open_session,
    .close = close_session,
    .synchronize = synchronize,
    .allocate = allocate,
    .release = release,
    .zero = zero,
    .copy = copy,
    .convert = &gc_cpu_convert,
    .rows = &gc_cpu_rows,
    .dropout = &gc_cpu_dropout,
    .float32 = {&gc_cpu_tensor_float32, &gc_cpu_sparse_float32, &gc_cpu_nn_float32,
                &gc_cpu_optim_float32},
    .float64 = {&gc_cpu_tensor_float64, &gc_cpu_sparse_float64, &gc_cpu_nn_float64,
                &gc_cpu_optim_float64},
    .compress = &gc_cpu_compress,
    .linear = &gc_linear_cpu_passes,
    .algebra = &gc_linear_cpu_algebra,
};
