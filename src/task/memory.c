/* Mapped buffers. They belong to the process, so that a binding's array can outlive its task. */
#include "task/task.h"

#include "transport/shm/heap.h"

#include <gc/memory.h>

gc_status gc_alloc(gc_task *task, size_t bytes, void **buffer)
{
    GC_TRY(gc_task_check(task));
    if (!buffer)
        return gc_fail(GC_ERR_INVALID, "gc_alloc needs a place for the buffer");
    *buffer = NULL;
    return bytes ? gc_heap_allocate(bytes, buffer) : GC_OK;
}

void gc_free(gc_task *task, void *buffer)
{
    (void)task;
    if (buffer)
        gc_heap_free(buffer);
}
