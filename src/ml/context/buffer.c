#include "base/error.h"
#include "ml/context/context.h"

gc_status gc_buffer_reserve(gc_buffer *buffer, gc_session *session, size_t bytes)
{
    if (buffer->data && buffer->device == session->device && buffer->size >= bytes)
        return GC_OK;
    gc_buffer_release(buffer);
    if (bytes > PTRDIFF_MAX)
        return gc_fail(GC_ERR_NOMEM, "out of memory: the call needs more than can be addressed");
    void *data;
    GC_TRY(session->ops->allocate(session, bytes ? bytes : 1, &data));
    *buffer = (gc_buffer){session->ops, session->device, data, bytes};
    return GC_OK;
}

void gc_buffer_release(gc_buffer *buffer)
{
    if (buffer->data)
        buffer->ops->release(buffer->device, buffer->data);
    *buffer = (gc_buffer){0};
}
