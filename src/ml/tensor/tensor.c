/* Making, sharing and freeing tensors. */
#include "ml/tensor/tensor.h"

#include "base/error.h"

#include <stdatomic.h>
#include <stdlib.h>

/* What keeps a tensor's memory alive: a buffer of ours, or somebody else's object. */
typedef struct gc_storage {
    atomic_size_t handles;
    gc_buffer buffer;
    void (*release)(void *owner);
    void *owner;
} gc_storage;

gc_status gc_shape_count(gc_type type, int ndim, const size_t *shape, size_t *count)
{
    if (type < GC_INT8 || type > GC_FLOAT64)
        return gc_fail_invalid("a tensor holds integers or floating-point numbers, not type %#llx",
                               (unsigned long long)type);
    if (ndim < 0 || ndim > GC_TENSOR_MAX_NDIM)
        return gc_fail_invalid("a tensor has 0 to %d dimensions, not %d", GC_TENSOR_MAX_NDIM, ndim);
    if (ndim && !shape)
        return gc_fail_invalid("the shape is NULL");

    /* Empty axes are left out of the limit, so that no product of some axes overflows either. */
    size_t room = PTRDIFF_MAX / gc_type_size(type), product = 1;
    for (int axis = 0; axis < ndim; axis++) {
        if (shape[axis] > room)
            return gc_fail_invalid("the shape is too large: axis %d has size %zu", axis,
                                   shape[axis]);
        if (shape[axis])
            room /= shape[axis];
        product *= shape[axis];
    }
    *count = product;
    return GC_OK;
}

/* A handle with no memory yet. */
static gc_status describe(gc_device device, gc_type type, int ndim, const size_t *shape,
                          gc_tensor **tensor)
{
    size_t count;
    GC_TRY(gc_shape_count(type, ndim, shape, &count));
    gc_tensor *made = malloc(sizeof *made);
    if (!made)
        return gc_fail_memory();
    *made = (gc_tensor){.type = type, .device = device, .ndim = ndim, .count = count};
    for (int axis = 0; axis < ndim; axis++)
        made->shape[axis] = shape[axis];
    *tensor = made;
    return GC_OK;
}

gc_status gc_tensor_publish(gc_status status, gc_tensor *made, gc_tensor **tensor)
{
    if (status == GC_OK)
        *tensor = made;
    else
        gc_tensor_free(made);
    return status;
}

gc_status gc_tensor_adopt(gc_tensor *tensor, void (*release)(void *owner), void *owner)
{
    tensor->storage = malloc(sizeof *tensor->storage);
    if (!tensor->storage)
        return gc_fail_memory();
    *tensor->storage = (gc_storage){.handles = 1, .release = release, .owner = owner};
    return GC_OK;
}

gc_status gc_tensor_allocate(gc_context *context, gc_device device, gc_type type, int ndim,
                             const size_t *shape, gc_tensor **tensor)
{
    gc_session *session;
    GC_TRY(gc_context_session(context, device, &session));
    gc_tensor *made;
    GC_TRY(describe(device, type, ndim, shape, &made));
    gc_status status = gc_tensor_adopt(made, NULL, NULL);
    if (status == GC_OK) {
        status = gc_buffer_reserve(&made->storage->buffer, session, gc_tensor_bytes(made));
        made->data = made->storage->buffer.data;
    }
    return gc_tensor_publish(status, made, tensor);
}

gc_status gc_tensor_clear(gc_context *context, gc_tensor *tensor)
{
    gc_session *session;
    GC_TRY(gc_context_session(context, tensor->device, &session));
    if (!tensor->count)
        return GC_OK;
    return session->ops->zero(session, tensor->data, gc_tensor_bytes(tensor));
}

gc_status gc_tensor_zeros(gc_context *context, gc_device device, gc_type type, int ndim,
                          const size_t *shape, gc_tensor **tensor)
{
    gc_tensor *made;
    GC_TRY(gc_tensor_allocate(context, device, type, ndim, shape, &made));
    return gc_tensor_publish(gc_tensor_clear(context, made), made, tensor);
}

gc_status gc_tensor_create(gc_context *context, gc_type type, int ndim, const size_t *shape,
                           gc_tensor **tensor)
{
    GC_REQUIRE(tensor);
    return gc_tensor_zeros(context, gc_context_default_device(context), type, ndim, shape, tensor);
}

gc_status gc_tensor_wrap(gc_device device, void *data, gc_type type, int ndim, const size_t *shape,
                         gc_tensor **tensor)
{
    GC_REQUIRE(tensor);
    if (device < GC_DEVICE_CPU || device >= GC_MAX_GPUS)
        return gc_fail_invalid("%d is not a device", device);
    size_t count;
    GC_TRY(gc_shape_count(type, ndim, shape, &count));
    if (count)
        GC_REQUIRE(data);
    if ((uintptr_t)data % gc_type_size(type))
        return gc_fail_invalid("the data is not aligned for %s", gc_type_name(type));
    GC_TRY(describe(device, type, ndim, shape, tensor));
    (*tensor)->data = data;
    return GC_OK;
}

gc_status gc_tensor_view(const gc_tensor *base, size_t offset, int ndim, const size_t *shape,
                         gc_tensor **view)
{
    GC_REQUIRE(base);
    GC_REQUIRE(view);
    size_t count;
    GC_TRY(gc_shape_count(base->type, ndim, shape, &count));
    if (offset > base->count || count > base->count - offset)
        return gc_fail_invalid("a view of %zu elements from %zu on does not fit in %zu", count,
                               offset, base->count);
    gc_tensor *made;
    GC_TRY(describe(base->device, base->type, ndim, shape, &made));
    made->data = offset ? (char *)base->data + offset * gc_type_size(base->type) : base->data;
    made->storage = base->storage;
    if (made->storage)
        atomic_fetch_add(&made->storage->handles, 1);
    *view = made;
    return GC_OK;
}

gc_status gc_tensor_share(const gc_tensor *tensor, gc_tensor **shared)
{
    return gc_tensor_view(tensor, 0, tensor->ndim, tensor->shape, shared);
}

gc_status gc_tensor_clone(gc_context *context, const gc_tensor *tensor, gc_device device,
                          gc_tensor **clone)
{
    gc_tensor *made;
    GC_TRY(gc_tensor_allocate(context, device, tensor->type, tensor->ndim, tensor->shape, &made));
    return gc_tensor_publish(gc_tensor_copy(context, tensor, made), made, clone);
}

gc_status gc_tensor_mirror(gc_context *context, const gc_tensor *tensor, gc_device device,
                           gc_tensor **mirror)
{
    return tensor->device == device ? gc_tensor_share(tensor, mirror)
                                    : gc_tensor_clone(context, tensor, device, mirror);
}

void gc_tensor_free(gc_tensor *tensor)
{
    if (!tensor)
        return;
    gc_storage *storage = tensor->storage;
    if (storage && atomic_fetch_sub(&storage->handles, 1) == 1) {
        gc_buffer_release(&storage->buffer);
        if (storage->release)
            storage->release(storage->owner);
        free(storage);
    }
    free(tensor);
}

gc_type gc_tensor_type(const gc_tensor *tensor)
{
    return tensor ? tensor->type : 0;
}

gc_device gc_tensor_device(const gc_tensor *tensor)
{
    return tensor ? tensor->device : GC_DEVICE_CPU;
}

int gc_tensor_ndim(const gc_tensor *tensor)
{
    return tensor ? tensor->ndim : 0;
}

const size_t *gc_tensor_shape(const gc_tensor *tensor)
{
    return tensor ? tensor->shape : NULL;
}

size_t gc_tensor_count(const gc_tensor *tensor)
{
    return tensor ? tensor->count : 0;
}

void *gc_tensor_data(const gc_tensor *tensor)
{
    return tensor ? tensor->data : NULL;
}
