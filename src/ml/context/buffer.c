#include "base/error.h"
#include "ml/context/context.h"

#include <pthread.h>

static pthread_rwlock_t gpu_memory = PTHREAD_RWLOCK_INITIALIZER;

void gc_buffers_freeze(void)
{
    pthread_rwlock_wrlock(&gpu_memory);
}

void gc_buffers_thaw(void)
{
    pthread_rwlock_unlock(&gpu_memory);
}

static void begin_change(gc_device device)
{
    if (device != GC_DEVICE_CPU)
        pthread_rwlock_rdlock(&gpu_memory);
}

static void end_change(gc_device device)
{
    if (device != GC_DEVICE_CPU)
        pthread_rwlock_unlock(&gpu_memory);
}

gc_status gc_buffer_reserve(gc_buffer *buffer, gc_session *session, size_t bytes)
{
    if (buffer->data && buffer->device == session->device && buffer->size >= bytes)
        return GC_OK;
    gc_buffer_release(buffer);
    if (bytes > PTRDIFF_MAX)
        return gc_fail(GC_ERR_NOMEM, "out of memory: the call needs more than can be addressed");
    void *data;
    begin_change(session->device);
    gc_status status = session->ops->allocate(session, bytes ? bytes : 1, &data);
    end_change(session->device);
    GC_TRY(status);
    *buffer = (gc_buffer){session->ops, session->device, data, bytes};
    return GC_OK;
}

void gc_buffer_release(gc_buffer *buffer)
{
    if (buffer->data) {
        begin_change(buffer->device);
        buffer->ops->release(buffer->device, buffer->data);
        end_change(buffer->device);
    }
    *buffer = (gc_buffer){0};
}
