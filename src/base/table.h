/* Objects by a small number, such as a rank or a task id. A zeroed table is empty. */
#ifndef GC_BASE_TABLE_H
#define GC_BASE_TABLE_H

#include "base/array.h"

typedef struct gc_table {
    GC_ARRAY(void *) by_number;
    GC_ARRAY(void *) all; /* In no order. */
} gc_table;

/* NULL if there is none. */
static inline void *gc_table_find(const gc_table *table, int number)
{
    return number >= 0 && number < table->by_number.count ? table->by_number.items[number] : NULL;
}

/* Adds a zeroed object for a number that has none. NULL if there is no memory. */
void *gc_table_add(gc_table *table, int number, size_t size);

/* These free the objects. */
void gc_table_remove(gc_table *table, int number);
void gc_table_release(gc_table *table);

#endif
