/*
 * State as bytes, for another process of the same release. One walk over the state both saves and
 * loads it: a struct goes as it is, and then what each of its pointers leads to. After a failure
 * the walk goes on, and loads zeros, so that what it leaves can be freed.
 */
#ifndef GC_DRIVER_ARCHIVE_H
#define GC_DRIVER_ARCHIVE_H

#include "base/array.h"

typedef struct gc_archive {
    GC_ARRAY(char) bytes; /* The owner frees them. */
    int position;
    bool loading;
    gc_status status;
} gc_archive;

void gc_archive_bytes(gc_archive *archive, void *bytes, size_t size);

/* The first `size` bytes of `block`, unless it is NULL. Loading returns a new one of `room`. */
void *gc_archive_block(gc_archive *archive, const void *block, size_t size, size_t room);

/* The items of an array whose own fields have gone already. */
#define gc_archive_array(archive, array)                                                           \
    ((array)->items = gc_archive_items(archive, (array)->items, &(array)->count,                   \
                                       &(array)->capacity, sizeof *(array)->items))
void *gc_archive_items(gc_archive *archive, void *items, int *count, int *capacity, size_t size);

#endif
