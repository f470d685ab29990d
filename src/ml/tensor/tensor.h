/* A tensor's representation. */
#ifndef GC_ML_TENSOR_TENSOR_H
#define GC_ML_TENSOR_TENSOR_H

#include "ml/context/context.h"

#include <gc/ml/tensor.h>

struct gc_tensor {
    struct gc_storage *storage; /* NULL over the caller's memory. */
    void *data;
    gc_type type;
    gc_device device;
    int ndim;
    size_t count;
    size_t shape[GC_TENSOR_MAX_NDIM];
};

static inline size_t gc_tensor_bytes(const gc_tensor *tensor)
{
    return tensor->count * gc_type_size(tensor->type);
}

/* The elements in a shape. It fails on a bad type, or if their bytes could not be addressed. */
gc_status gc_shape_count(gc_type type, int ndim, const size_t *shape, size_t *count);

/* As gc_tensor_create(), on a given device. gc_tensor_allocate() leaves the contents undefined. */
gc_status gc_tensor_allocate(gc_context *context, gc_device device, gc_type type, int ndim,
                             const size_t *shape, gc_tensor **tensor);
gc_status gc_tensor_zeros(gc_context *context, gc_device device, gc_type type, int ndim,
                          const size_t *shape, gc_tensor **tensor);

gc_status gc_tensor_clear(gc_context *context, gc_tensor *tensor);

/* Returns `status`, after storing `made` in `tensor` if that is GC_OK, or else freeing it. */
gc_status gc_tensor_publish(gc_status status, gc_tensor *made, gc_tensor **tensor);

/* Makes a wrapped tensor call release(owner) when its last handle goes. */
gc_status gc_tensor_adopt(gc_tensor *tensor, void (*release)(void *owner), void *owner);

/* Another handle on the same elements. */
gc_status gc_tensor_share(const gc_tensor *tensor, gc_tensor **shared);

/* A copy on `device`. gc_tensor_mirror() shares instead if the tensor is there already. */
gc_status gc_tensor_clone(gc_context *context, const gc_tensor *tensor, gc_device device,
                          gc_tensor **clone);
gc_status gc_tensor_mirror(gc_context *context, const gc_tensor *tensor, gc_device device,
                           gc_tensor **mirror);

#endif
