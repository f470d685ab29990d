/* Arrays that grow to most of a machine's memory. */
#ifndef GC_ML_DATA_BIG_ARRAY_H
#define GC_ML_DATA_BIG_ARRAY_H

#include <gc/status.h>

/* Zeroed, it is empty. Growing remaps its pages, so there are never two copies. */
typedef struct gc_big_array {
    void *items;
    size_t capacity; /* In bytes. */
} gc_big_array;

gc_status gc_big_array_grow(gc_big_array *array, size_t bytes);

static inline gc_status gc_big_array_reserve(gc_big_array *array, size_t count, size_t item_size)
{
    size_t bytes = count * item_size;
    return array->items && bytes <= array->capacity ? GC_OK : gc_big_array_grow(array, bytes);
}

void gc_big_array_free(gc_big_array *array);

#endif
