/* Softmax on cuDNN, in pieces that fit its 32-bit sizes. */
#include "ml/cuda/libraries.h"
#include "ml/cuda/parts.h"

enum {
    PIECE_ELEMENTS = 1 << 26
};

static gc_status run_piece(gc_session *session, gc_type type, gc_softmax kind, size_t rows,
                           size_t width, const void *x_or_y, const void *dy, void *out)
{
    cudnnHandle_t dnn;
    cudnnTensorDescriptor_t shape;
    GC_TRY(gc_cudnn_handle(session, &dnn));
    GC_TRY(gc_cudnn_matrix(session, type, rows, width, &shape));
    /* Of all the ways to work in place, cuDNN promises only that dx may be dy. */
    size_t bytes = rows * width * gc_type_size(type);
    void *result = out;
    if (out == x_or_y)
        GC_TRY(gc_cuda_scratch(session, GC_SCRATCH_INNER, bytes, &result));

    cudnnSoftmaxAlgorithm_t way =
        kind == GC_SOFTMAX_LOG ? CUDNN_SOFTMAX_LOG : CUDNN_SOFTMAX_ACCURATE;
    gc_factor one = gc_factor_of(type, 1), zero = gc_factor_of(type, 0);
    GC_TRY(dy ? GC_CUDNN(cudnnSoftmaxBackward, dnn, way, CUDNN_SOFTMAX_MODE_INSTANCE, &one, shape,
                         x_or_y, shape, dy, &zero, shape, result)
              : GC_CUDNN(cudnnSoftmaxForward, dnn, way, CUDNN_SOFTMAX_MODE_INSTANCE, &one, shape,
                         x_or_y, &zero, shape, result));
    return gc_cuda_copy(session, result, out, bytes);
}

gc_status gc_cuda_softmax(gc_session *session, gc_type type, gc_softmax kind, size_t rows,
                          size_t width, const void *x_or_y, const void *dy, void *out)
{
    if (width > INT32_MAX)
        return gc_fail(GC_ERR_UNSUPPORTED, "softmax on a GPU needs rows of under 2^31 elements");
    size_t most = width < PIECE_ELEMENTS ? PIECE_ELEMENTS / width : 1;
    for (size_t first = 0; first < rows; first += most) {
        size_t offset = first * width * gc_type_size(type);
        GC_TRY(run_piece(session, type, kind, rows - first < most ? rows - first : most, width,
                         (const char *)x_or_y + offset, dy ? (const char *)dy + offset : NULL,
                         (char *)out + offset));
    }
    return GC_OK;
}
