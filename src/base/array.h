/* Growing arrays. A zeroed one is empty; free() its items. */
#ifndef GC_BASE_ARRAY_H
#define GC_BASE_ARRAY_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

#define GC_ARRAY(type)                                                                             \
    struct {                                                                                       \
        type *items;                                                                               \
        int count, capacity;                                                                       \
    }

/* Makes room for `needed` items in all; false if there is no memory. */
#define gc_array_reserve(array, needed)                                                            \
    ((array)->items =                                                                              \
         gc_array_grow((array)->items, &(array)->capacity, needed, sizeof *(array)->items),        \
     (array)->items && (array)->capacity >= (needed))

/* Appends a value; false if there is no memory. */
#define gc_array_push(array, ...)                                                                  \
    (gc_array_reserve(array, (array)->count + 1) &&                                                \
     ((array)->items[(array)->count++] = (__VA_ARGS__), true))

/* The same as a status, with the error text set. */
#define gc_array_append(array, ...) (gc_array_push(array, __VA_ARGS__) ? GC_OK : gc_fail_memory())

/* Removes an item without keeping the order. */
#define gc_array_drop(array, index) ((array)->items[index] = (array)->items[--(array)->count])

/* Returns the items, moved or not; `capacity` stays as it was if there is no memory. */
void *gc_array_grow(void *items, int *capacity, int needed, size_t item_size);

#endif
