/*
 * Dropout's state and draws are cuDNN's. It drops from a vector of ones, and a kernel applies the
 * resulting mask: cuDNN holds the probability as a float, which would spoil the scale in float64.
 */
#include "ml/cuda/libraries.h"
#include "ml/cuda/parts.h"
#include "ml/nn/arena.h"

enum {
    PIECE_ELEMENTS = 1 << 24
};

static gc_status state_size(gc_session *session, size_t *bytes)
{
    cudnnHandle_t dnn;
    GC_TRY(gc_cudnn_handle(session, &dnn));
    return GC_CUDNN(cudnnDropoutGetStatesSize, dnn, bytes);
}

static gc_status open_source(gc_session *session, gc_dropout_source *source, uint64_t seed)
{
    cudnnHandle_t dnn;
    cudnnDropoutDescriptor_t descriptor;
    GC_TRY(gc_cudnn_handle(session, &dnn));
    GC_TRY(GC_CUDNN(cudnnCreateDropoutDescriptor, &descriptor));
    gc_status status =
        GC_CUDNN(cudnnSetDropoutDescriptor, descriptor, dnn, (float)source->probability,
                 source->state, source->state_bytes, seed);
    /* The state is seeded by a kernel, and another session's stream may be the first to use it. */
    if (status == GC_OK)
        status = gc_cuda_synchronize(session);
    if (status == GC_OK)
        source->descriptor = descriptor;
    else
        cudnnDestroyDropoutDescriptor(descriptor);
    return status;
}

static void close_source(gc_dropout_source *source)
{
    cudnnDestroyDropoutDescriptor(source->descriptor);
}

static gc_status mask_size(gc_session *session, gc_type type, size_t count, size_t *bytes)
{
    (void)session, (void)type;
    *bytes = count;
    return GC_OK;
}

static gc_status draw_piece(gc_session *session, const gc_dropout_source *source, size_t count,
                            uint8_t *kept)
{
    cudnnHandle_t dnn;
    cudnnTensorDescriptor_t shape;
    size_t reserve_bytes;
    GC_TRY(gc_cudnn_handle(session, &dnn));
    GC_TRY(gc_cudnn_matrix(session, GC_FLOAT32, 1, count, &shape));
    GC_TRY(GC_CUDNN(cudnnDropoutGetReserveSpaceSize, shape, &reserve_bytes));

    gc_arena vector = {0};
    gc_arena_take(&vector, count, sizeof(float));
    void *ones;
    GC_TRY(gc_cuda_scratch(session, GC_SCRATCH_INNER, 2 * vector.used + reserve_bytes, &ones));
    char *dropped = (char *)ones + vector.used, *reserve = dropped + vector.used;
    GC_TRY(gc_cuda_tensor_float32.fill(session, count, 1, ones));
    GC_TRY(GC_CUDNN(cudnnDropoutForward, dnn, source->descriptor, shape, ones, shape, dropped,
                    reserve, reserve_bytes));
    return gc_cuda_rows.mark_nonzero(session, GC_FLOAT32, count, 1, dropped, kept);
}

gc_status gc_cuda_draw_mask(gc_session *session, const gc_dropout_source *source, size_t count,
                            uint8_t *kept)
{
    if ((float)source->probability == 1)
        return gc_cuda_zero(session, kept, count);
    for (size_t first = 0; first < count; first += PIECE_ELEMENTS)
        GC_TRY(draw_piece(session, source,
                          count - first < PIECE_ELEMENTS ? count - first : PIECE_ELEMENTS,
                          kept + first));
    return GC_OK;
}

const gc_dropout_ops gc_cuda_dropout = {state_size, open_source, close_source, mask_size};
