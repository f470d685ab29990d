#include "ml/cuda/libraries.h"

#include <stdlib.h>

typedef struct handles {
    cublasHandle_t blas;
    cusparseHandle_t sparse;
    cudnnHandle_t dnn;
    cudnnTensorDescriptor_t matrix;
    gc_buffer scratch[GC_SCRATCH_COUNT], pinned;
} handles;

static gc_status failed(bool exhausted, const char *what, const char *why)
{
    /* Clears the error, which the program's next check of a launch would report again. */
    cudaGetLastError();
    if (exhausted)
        return gc_fail(GC_ERR_NOMEM, "the GPU is out of memory (%s: %s)", what, why);
    return gc_fail(GC_ERR_DEVICE, "the GPU failed (%s: %s)", what, why);
}

gc_status gc_cuda_status(cudaError_t error, const char *what)
{
    if (error == cudaSuccess)
        return GC_OK;
    return failed(error == cudaErrorMemoryAllocation, what, cudaGetErrorString(error));
}

gc_status gc_cublas_status(cublasStatus_t status, const char *what)
{
    if (status == CUBLAS_STATUS_SUCCESS)
        return GC_OK;
    return failed(status == CUBLAS_STATUS_ALLOC_FAILED, what, cublasGetStatusString(status));
}

gc_status gc_cusparse_status(cusparseStatus_t status, const char *what)
{
    if (status == CUSPARSE_STATUS_SUCCESS)
        return GC_OK;
    return failed(status == CUSPARSE_STATUS_ALLOC_FAILED, what, cusparseGetErrorString(status));
}

gc_status gc_cudnn_status(cudnnStatus_t status, const char *what)
{
    if (status == CUDNN_STATUS_SUCCESS)
        return GC_OK;
    /* Dropout reports a host allocation failure when the GPU has no room for a kernel's stack. */
    return failed(status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED ||
                      status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED,
                  what, cudnnGetErrorString(status));
}

/* Without this check, an older GPU would open and then fail at its first kernel. */
static gc_status check_architecture(gc_device device)
{
    int major;
    GC_TRY(GC_CUDA(cudaDeviceGetAttribute, &major, cudaDevAttrComputeCapabilityMajor, device));
    if (major >= 8)
        return GC_OK;
    return gc_fail(GC_ERR_DEVICE,
                   "GPU %d has compute capability %d, but groupcomm's kernels need 8 or later",
                   device, major);
}

gc_status gc_cuda_open(gc_session *session)
{
    cudaStream_t stream;
    GC_TRY(check_architecture(session->device));
    GC_TRY(GC_CUDA(cudaSetDevice, session->device));
    GC_TRY(GC_CUDA(cudaStreamCreateWithFlags, &stream, cudaStreamNonBlocking));
    session->handles = calloc(1, sizeof(handles));
    if (!session->handles) {
        cudaStreamDestroy(stream);
        return gc_fail_memory();
    }
    session->stream = stream;
    return GC_OK;
}

void gc_cuda_close(gc_session *session)
{
    handles *own = session->handles;
    cudaSetDevice(session->device);
    cudaStreamSynchronize(session->stream);
    if (own->blas)
        cublasDestroy(own->blas);
    if (own->sparse)
        cusparseDestroy(own->sparse);
    if (own->matrix)
        cudnnDestroyTensorDescriptor(own->matrix);
    if (own->dnn)
        cudnnDestroy(own->dnn);
    for (int slot = 0; slot < GC_SCRATCH_COUNT; slot++)
        gc_cuda_release(session->device, own->scratch[slot].data);
    if (own->pinned.data)
        cudaFreeHost(own->pinned.data);
    cudaStreamDestroy(session->stream);
    free(own);
}

gc_status gc_cuda_synchronize(gc_session *session)
{
    GC_TRY(GC_CUDA(cudaSetDevice, session->device));
    return GC_CUDA(cudaStreamSynchronize, session->stream);
}

gc_status gc_cuda_allocate(gc_session *session, size_t bytes, void **memory)
{
    GC_TRY(GC_CUDA(cudaSetDevice, session->device));
    gc_status status = GC_CUDA(cudaMalloc, memory, bytes);
    size_t unused, total;
    if (status == GC_ERR_NOMEM && cudaMemGetInfo(&unused, &total) == cudaSuccess)
        gc_set_error(status,
                     "GPU %d is out of memory: %zu more bytes were needed, and %zu of %zu are free",
                     session->device, bytes, unused, total);
    return status;
}

void gc_cuda_release(gc_device device, void *memory)
{
    if (!memory)
        return;
    /* Any stream may still use it, and cudaFree() does not promise to wait. */
    cudaSetDevice(device);
    cudaDeviceSynchronize();
    cudaFree(memory);
}

gc_status gc_cuda_zero(gc_session *session, void *memory, size_t bytes)
{
    GC_TRY(GC_CUDA(cudaSetDevice, session->device));
    return bytes ? GC_CUDA(cudaMemsetAsync, memory, 0, bytes, session->stream) : GC_OK;
}

gc_status gc_cuda_copy(gc_session *session, const void *from, void *to, size_t bytes)
{
    if (!bytes || from == to)
        return GC_OK;
    struct cudaPointerAttributes source, target;
    GC_TRY(GC_CUDA(cudaSetDevice, session->device));
    GC_TRY(GC_CUDA(cudaPointerGetAttributes, &source, from));
    GC_TRY(GC_CUDA(cudaPointerGetAttributes, &target, to));
    GC_TRY(GC_CUDA(cudaMemcpyAsync, to, from, bytes, cudaMemcpyDefault, session->stream));
    if (source.type == cudaMemoryTypeDevice && target.type == cudaMemoryTypeDevice)
        return GC_OK;
    return gc_cuda_synchronize(session);
}

gc_status gc_cuda_scratch(gc_session *session, gc_scratch slot, size_t bytes, void **memory)
{
    gc_buffer *buffer = &((handles *)session->handles)->scratch[slot];
    if (bytes > buffer->size) {
        gc_cuda_release(session->device, buffer->data);
        *buffer = (gc_buffer){0};
        GC_TRY(gc_cuda_allocate(session, bytes, memory));
        *buffer = (gc_buffer){.data = *memory, .size = bytes};
    }
    *memory = buffer->data;
    return GC_OK;
}

gc_status gc_cuda_pinned(gc_session *session, size_t bytes, void **memory)
{
    gc_buffer *buffer = &((handles *)session->handles)->pinned;
    if (bytes > buffer->size) {
        GC_TRY(GC_CUDA(cudaSetDevice, session->device));
        /* No copy still uses it, since those with the host are complete on return. */
        if (buffer->data)
            cudaFreeHost(buffer->data);
        *buffer = (gc_buffer){0};
        gc_status status = GC_CUDA(cudaHostAlloc, memory, bytes, cudaHostAllocDefault);
        if (status == GC_ERR_NOMEM)
            return gc_fail(status, "out of memory: %zu bytes could not be pinned", bytes);
        GC_TRY(status);
        *buffer = (gc_buffer){.data = *memory, .size = bytes};
    }
    *memory = buffer->data;
    return GC_OK;
}

/* Declares gc_LIBRARY_handle(). A handle is kept only once it has the session's stream. */
#define DEFINE_HANDLE(name, type, field, CALL, create, set_stream, destroy)                        \
    gc_status name(gc_session *session, __typeof__(type) *handle)                                  \
    {                                                                                              \
        handles *own = session->handles;                                                           \
        GC_TRY(GC_CUDA(cudaSetDevice, session->device));                                           \
        if (!own->field) {                                                                         \
            GC_TRY(CALL(create, handle));                                                          \
            gc_status status = CALL(set_stream, *handle, session->stream);                         \
            if (status != GC_OK) {                                                                 \
                destroy(*handle);                                                                  \
                return status;                                                                     \
            }                                                                                      \
            own->field = *handle;                                                                  \
        }                                                                                          \
        *handle = own->field;                                                                      \
        return GC_OK;                                                                              \
    }

DEFINE_HANDLE(gc_cublas_handle, cublasHandle_t, blas, GC_CUBLAS, cublasCreate, cublasSetStream,
              cublasDestroy)
DEFINE_HANDLE(gc_cusparse_handle, cusparseHandle_t, sparse, GC_CUSPARSE, cusparseCreate,
              cusparseSetStream, cusparseDestroy)
DEFINE_HANDLE(gc_cudnn_handle, cudnnHandle_t, dnn, GC_CUDNN, cudnnCreate, cudnnSetStream,
              cudnnDestroy)

gc_status gc_cudnn_matrix(gc_session *session, gc_type type, size_t rows, size_t width,
                          cudnnTensorDescriptor_t *matrix)
{
    handles *own = session->handles;
    if (!own->matrix)
        GC_TRY(GC_CUDNN(cudnnCreateTensorDescriptor, &own->matrix));
    *matrix = own->matrix;
    return GC_CUDNN(cudnnSetTensor4dDescriptor, *matrix, CUDNN_TENSOR_NCHW, gc_cudnn_type(type),
                    (int)rows, (int)width, 1, 1);
}
