#include "handle.h"

#include <stdlib.h>
#include <string.h>

char *handle_chunks[KINDS][MOST_CHUNKS];

static struct {
    unsigned made;
    mpi_object *free;
} pools[KINDS];

pthread_mutex_t layer_mutex = PTHREAD_MUTEX_INITIALIZER;
bool layer_is_serial;

static mpi_object *take_unused(mpi_kind kind, size_t size)
{
    unsigned index = pools[kind].made;
    if (index == (unsigned)CHUNK_OBJECTS * MOST_CHUNKS)
        return NULL;
    char **chunk = &handle_chunks[kind][index / CHUNK_OBJECTS];
    if (!*chunk && !(*chunk = calloc(CHUNK_OBJECTS, size)))
        return NULL;
    mpi_object *object = (mpi_object *)(*chunk + index % CHUNK_OBJECTS * size);
    object->handle = abi_handle(kind, pools[kind].made++);
    return object;
}

void *handle_new(mpi_kind kind, size_t size)
{
    layer_lock();
    mpi_object *object = pools[kind].free;
    if (object)
        pools[kind].free = object->next_free;
    else
        object = take_unused(kind, size);
    layer_unlock();
    if (object) {
        memset(object + 1, 0, size - sizeof *object);
        atomic_store_explicit(&object->references, 1, memory_order_relaxed);
    }
    return object;
}

void handle_free(mpi_kind kind, mpi_object *object)
{
    atomic_store_explicit(&object->references, 0, memory_order_relaxed);
    layer_lock();
    object->next_free = pools[kind].free;
    pools[kind].free = object;
    layer_unlock();
}
