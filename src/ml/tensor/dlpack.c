/* Sharing tensors with other libraries. */
#include "ml/tensor/operands.h"

#include <dlpack/dlpack.h>
#include <stdlib.h>

static const uint8_t type_codes[] = {
    [GC_INT8] = kDLInt,      [GC_UINT8] = kDLUInt,      [GC_INT16] = kDLInt,
    [GC_UINT16] = kDLUInt,   [GC_INT32] = kDLInt,       [GC_UINT32] = kDLUInt,
    [GC_INT64] = kDLInt,     [GC_UINT64] = kDLUInt,     [GC_FLOAT16] = kDLFloat,
    [GC_FLOAT32] = kDLFloat, [GC_BFLOAT16] = kDLBfloat, [GC_FLOAT64] = kDLFloat};

typedef struct exported {
    DLManagedTensor managed;
    gc_tensor *tensor;
    int64_t shape[GC_TENSOR_MAX_NDIM];
    int64_t strides[GC_TENSOR_MAX_NDIM];
} exported;

static void delete_exported(DLManagedTensor *managed)
{
    exported *made = managed->manager_ctx;
    gc_tensor_free(made->tensor);
    free(made);
}

gc_status gc_tensor_to_dlpack(const gc_tensor *tensor, DLManagedTensor **managed)
{
    GC_REQUIRE(tensor);
    GC_REQUIRE(managed);
    exported *made = malloc(sizeof *made);
    if (!made)
        return gc_fail_memory();
    gc_status status = gc_tensor_share(tensor, &made->tensor);
    if (status != GC_OK) {
        free(made);
        return status;
    }
    int64_t stride = 1;
    for (int axis = tensor->ndim - 1; axis >= 0; axis--) {
        made->shape[axis] = (int64_t)tensor->shape[axis];
        made->strides[axis] = stride;
        stride *= made->shape[axis];
    }
    bool on_cpu = tensor->device == GC_DEVICE_CPU;
    made->managed = (DLManagedTensor){
        .dl_tensor = {.data = tensor->data,
                      .device = {on_cpu ? kDLCPU : kDLCUDA, on_cpu ? 0 : tensor->device},
                      .ndim = tensor->ndim,
                      .dtype = {type_codes[tensor->type], 8 * gc_type_size(tensor->type), 1},
                      .shape = made->shape,
                      .strides = made->strides},
        .manager_ctx = made,
        .deleter = delete_exported};
    *managed = &made->managed;
    return GC_OK;
}

static gc_status find_type(DLDataType dtype, gc_type *type)
{
    for (*type = GC_INT8; dtype.lanes == 1 && *type <= GC_FLOAT64; ++*type)
        if (type_codes[*type] == dtype.code && 8 * gc_type_size(*type) == dtype.bits)
            return GC_OK;
    return gc_fail(GC_ERR_UNSUPPORTED, "no tensor type has DLPack's code %d, %d bits, %d lanes",
                   dtype.code, dtype.bits, dtype.lanes);
}

static gc_status find_device(DLDevice theirs, gc_device *device)
{
    if (theirs.device_type == kDLCPU || theirs.device_type == kDLCUDAHost)
        *device = GC_DEVICE_CPU;
    else if (theirs.device_type == kDLCUDA && theirs.device_id >= 0)
        *device = theirs.device_id;
    else
        return gc_fail(GC_ERR_UNSUPPORTED, "DLPack's device %d:%d is neither CPU nor CUDA",
                       theirs.device_type, theirs.device_id);
    return GC_OK;
}

static gc_status check_contiguous(const int64_t *strides, const gc_tensor *tensor)
{
    size_t stride = 1;
    for (int axis = tensor->ndim - 1; strides && tensor->count && axis >= 0; axis--) {
        if (tensor->shape[axis] != 1 && strides[axis] != (int64_t)stride)
            return gc_fail(GC_ERR_UNSUPPORTED,
                           "the DLPack tensor is not contiguous and row-major: axis %d has "
                           "stride %lld, not %zu",
                           axis, (long long)strides[axis], stride);
        stride *= tensor->shape[axis];
    }
    return GC_OK;
}

static void delete_imported(void *owner)
{
    DLManagedTensor *managed = owner;
    if (managed->deleter)
        managed->deleter(managed);
}

gc_status gc_tensor_from_dlpack(DLManagedTensor *managed, gc_tensor **tensor)
{
    GC_REQUIRE(managed);
    GC_REQUIRE(tensor);
    const DLTensor *theirs = &managed->dl_tensor;
    gc_type type;
    gc_device device;
    GC_TRY(find_type(theirs->dtype, &type));
    GC_TRY(find_device(theirs->device, &device));

    /* A negative size reads as one that is too large. */
    _Static_assert(sizeof(size_t) == sizeof *theirs->shape, "shapes are passed as they are");
    gc_tensor *made;
    GC_TRY(gc_tensor_wrap(device, theirs->data ? (char *)theirs->data + theirs->byte_offset : NULL,
                          type, theirs->ndim, (const size_t *)theirs->shape, &made));
    gc_status status = check_contiguous(theirs->strides, made);
    if (status == GC_OK)
        status = gc_tensor_adopt(made, delete_imported, managed);
    return gc_tensor_publish(status, made, tensor);
}
