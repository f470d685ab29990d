#include "ml/kvstore/values/pool.h"

#include "base/array.h"

#include <gc/memory.h>
#include <search.h>

enum {
    SMALLEST_KEPT = 32 << 10,  /* malloc() keeps smaller ones as well. */
    LARGEST_COPIED = 512 << 10 /* A longer message is read in place if it is mapped. */
};

typedef struct stack {
    size_t bytes;
    GC_ARRAY(gc_tensor *) buffers;
} stack;

static int compare_stacks(const void *left, const void *right)
{
    const stack *a = left, *b = right;
    return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

/* Adds it if it is new. NULL if there is no memory for that. */
static stack *find_stack(gc_kv_pool *pool, size_t bytes)
{
    stack wanted = {.bytes = bytes}, **found = tfind(&wanted, &pool->stacks, compare_stacks);
    if (found)
        return *found;
    stack *made = malloc(sizeof *made);
    if (made) {
        *made = wanted;
        if (tsearch(made, &pool->stacks, compare_stacks))
            return made;
    }
    free(made);
    return NULL;
}

static void free_mapped(void *memory)
{
    gc_free(NULL, memory);
}

static gc_status create_buffer(const gc_kv_pool *pool, size_t bytes, gc_tensor **buffer)
{
    void *memory;
    /* Mappings are limited in number, and ordinary memory serves as well. */
    if (!pool->task || bytes <= LARGEST_COPIED || gc_alloc(pool->task, bytes, &memory) != GC_OK)
        return gc_kv_bytes_create(bytes, buffer);
    gc_tensor prototype = {.type = GC_UINT8, .ndim = 1, .shape = {bytes}};
    return gc_kv_adopt_like(&prototype, memory, free_mapped, buffer);
}

gc_status gc_kv_pool_take(gc_kv_pool *pool, size_t bytes, gc_tensor **buffer)
{
    gc_tensor *idle = NULL;
    if (bytes >= SMALLEST_KEPT) {
        pthread_mutex_lock(&pool->lock);
        stack *alike = find_stack(pool, bytes);
        if (alike && alike->buffers.count)
            idle = alike->buffers.items[--alike->buffers.count];
        pthread_mutex_unlock(&pool->lock);
    }
    if (!idle)
        return create_buffer(pool, bytes, buffer);
    gc_kv_reinterpret(idle,
                      &(gc_tensor){.type = GC_UINT8, .ndim = 1, .count = bytes, .shape = {bytes}});
    *buffer = idle;
    return GC_OK;
}

void gc_kv_pool_give(gc_kv_pool *pool, gc_tensor *buffer)
{
    bool is_kept = false;
    if (buffer && gc_tensor_bytes(buffer) >= SMALLEST_KEPT) {
        pthread_mutex_lock(&pool->lock);
        stack *alike = find_stack(pool, gc_tensor_bytes(buffer));
        is_kept = alike && gc_array_push(&alike->buffers, buffer);
        pthread_mutex_unlock(&pool->lock);
    }
    if (!is_kept)
        gc_tensor_free(buffer);
}

static void free_stack(void *node)
{
    stack *self = node;
    while (self->buffers.count)
        gc_tensor_free(self->buffers.items[--self->buffers.count]);
    free(self->buffers.items);
    free(self);
}

void gc_kv_pool_release(gc_kv_pool *pool)
{
    tdestroy(pool->stacks, free_stack);
    pool->stacks = NULL;
}
