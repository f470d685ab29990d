/* Objects that the program knows by a handle. Finding one takes no lock. */
#ifndef GC_MPI_HANDLE_H
#define GC_MPI_HANDLE_H

#include "abi.h"

#include <pthread.h>
#include <stdatomic.h>

/* The start of every such object. */
typedef struct mpi_object {
    int handle;
    atomic_int references; /* The program's and other objects'. Predefined ones do not count. */
    struct mpi_object *next_free;
} mpi_object;

enum {
    CHUNK_OBJECTS = 1024,
    MOST_CHUNKS = 16384
};

/* Chunks never move, and are never freed. */
extern char *handle_chunks[KINDS][MOST_CHUNKS];

/* Guards the handles and the layer's other small tables. Nothing waits or calls back under it. */
extern pthread_mutex_t layer_mutex;
/* Spares the lock, once the program has promised to call from one thread at a time. */
extern bool layer_is_serial;

static inline void layer_lock(void)
{
    if (!layer_is_serial)
        pthread_mutex_lock(&layer_mutex);
}

static inline void layer_unlock(void)
{
    if (!layer_is_serial)
        pthread_mutex_unlock(&layer_mutex);
}

/* An object with one reference, zeroed after its start; NULL if there is no room. */
void *handle_new(mpi_kind kind, size_t size);
void handle_free(mpi_kind kind, mpi_object *object);

/* NULL unless it is a live object from handle_new(). */
static inline void *handle_find(mpi_kind kind, size_t size, int handle)
{
    unsigned index = abi_index(kind, handle), chunk = index / CHUNK_OBJECTS;
    if (chunk >= MOST_CHUNKS || !handle_chunks[kind][chunk])
        return NULL;
    mpi_object *object = (mpi_object *)(handle_chunks[kind][chunk] + index % CHUNK_OBJECTS * size);
    return object->references > 0 ? object : NULL;
}

static inline void object_hold(mpi_object *object)
{
    if (!abi_is_predefined(object->handle))
        object->references++;
}

/* Whether that was the last reference. */
static inline bool object_drop(mpi_object *object)
{
    return !abi_is_predefined(object->handle) && --object->references == 0;
}

#endif
