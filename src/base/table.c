#include "base/table.h"

void *gc_table_add(gc_table *table, int number, size_t size)
{
    while (table->by_number.count <= number)
        if (!gc_array_push(&table->by_number, NULL))
            return NULL;
    void *object = calloc(1, size);
    if (object && gc_array_push(&table->all, object))
        return table->by_number.items[number] = object;
    free(object);
    return NULL;
}

void gc_table_remove(gc_table *table, int number)
{
    void *object = gc_table_find(table, number);
    if (!object)
        return;
    int index = 0;
    while (table->all.items[index] != object)
        index++;
    gc_array_drop(&table->all, index);
    table->by_number.items[number] = NULL;
    free(object);
}

void gc_table_release(gc_table *table)
{
    for (int i = 0; i < table->all.count; i++)
        free(table->all.items[i]);
    free(table->all.items);
    free(table->by_number.items);
}
