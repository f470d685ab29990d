/* Copies between tensors, devices and types. */
#include "ml/tensor/operands.h"

static gc_status transfer(gc_context *context, const gc_tensor *from, gc_tensor *to)
{
    gc_session *source, *target;
    GC_TRY(gc_context_session(context, from->device, &source));
    GC_TRY(gc_context_session(context, to->device, &target));
    gc_session *session = to->device == GC_DEVICE_CPU ? source : target;
    /* Each GPU has its own stream, and nothing else orders the two. */
    bool between_gpus = source != session && from->device != GC_DEVICE_CPU;
    if (between_gpus)
        GC_TRY(source->ops->synchronize(source));
    GC_TRY(session->ops->copy(session, from->data, to->data, gc_tensor_bytes(to)));
    return between_gpus ? session->ops->synchronize(session) : GC_OK;
}

static gc_status convert(gc_context *context, const gc_tensor *from, gc_tensor *to)
{
    gc_session *session;
    GC_TRY(gc_context_session(context, to->device, &session));
    gc_tensor *near;
    GC_TRY(gc_tensor_mirror(context, from, to->device, &near));
    gc_status status = session->ops->convert->convert(session, to->count, near->type, near->data,
                                                      to->type, to->data);
    gc_tensor_free(near);
    return status;
}

gc_status gc_tensor_copy(gc_context *context, const gc_tensor *from, gc_tensor *to)
{
    GC_REQUIRE(from);
    GC_REQUIRE(to);
    GC_TRY(gc_expect_like("the copy's target", to, from));
    if (gc_tensors_overlap(from, to)) {
        if (from->data == to->data && from->type == to->type)
            return GC_OK;
        return gc_fail_invalid("the copy's target overlaps its source");
    }
    if (!to->count)
        return GC_OK;
    return from->type == to->type ? transfer(context, from, to) : convert(context, from, to);
}

/* Describes the caller's memory as a tensor like `prototype`. */
static gc_status on_host(const gc_tensor *prototype, void *host, size_t bytes, gc_tensor *described)
{
    if (bytes != gc_tensor_bytes(prototype))
        return gc_fail_invalid("the tensor holds %zu bytes, not %zu", gc_tensor_bytes(prototype),
                               bytes);
    if (bytes && !host)
        return gc_fail_invalid("the host memory is NULL");
    *described = *prototype;
    described->storage = NULL;
    described->device = GC_DEVICE_CPU;
    described->data = host;
    return GC_OK;
}

gc_status gc_tensor_read(gc_context *context, const gc_tensor *tensor, void *host, size_t bytes)
{
    GC_REQUIRE(tensor);
    gc_tensor target;
    GC_TRY(on_host(tensor, host, bytes, &target));
    return gc_tensor_copy(context, tensor, &target);
}

gc_status gc_tensor_write(gc_context *context, const void *host, size_t bytes, gc_tensor *tensor)
{
    GC_REQUIRE(tensor);
    gc_tensor source;
    GC_TRY(on_host(tensor, (void *)host, bytes, &source));
    return gc_tensor_copy(context, &source, tensor);
}
