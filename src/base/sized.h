/*
 * Public structs start with their size, so that they can grow; docs/compatibility.md has the rule.
 * Both libraries compile this file, so it uses only the public API.
 */
#ifndef GC_BASE_SIZED_H
#define GC_BASE_SIZED_H

#include <gc/status.h>
#include <string.h>

enum {
    GC_SIZED_MOST_BYTES = 4096
};

/* Checks a struct that the caller may leave out. */
static inline gc_status gc_sized_check(const void *given, const char *type)
{
    const size_t *size = given;
    if (!size || (*size > sizeof *size && *size <= GC_SIZED_MOST_BYTES))
        return GC_OK;
    gc_set_error(GC_ERR_INVALID, "%s.struct_size is %zu; set it to sizeof(%s)", type, *size, type);
    return GC_ERR_INVALID;
}

static inline gc_status gc_sized_require(const void *given, const char *type)
{
    if (given)
        return gc_sized_check(given, type);
    gc_set_error(GC_ERR_INVALID, "the %s is NULL", type);
    return GC_ERR_INVALID;
}

static inline gc_status gc_sized_check_rest(const void *given, size_t size, const char *type)
{
    int rest = 0;
    for (size_t i = size; i < *(const size_t *)given; i++)
        rest |= ((const uint8_t *)given)[i]; /* NOLINT: the analyser distrusts the size. */
    if (!rest)
        return GC_OK;
    gc_set_error(GC_ERR_UNSUPPORTED, "the %s sets a field that groupcomm %s lacks", type,
                 gc_version());
    return GC_ERR_UNSUPPORTED;
}

/* Copies the caller's struct into `own`, of which the rest, or after a failure all, is zero. */
static inline gc_status gc_sized_read(void *own, size_t size, const void *given, const char *type)
{
    gc_status status = gc_sized_require(given, type);
    if (status == GC_OK)
        status = gc_sized_check_rest(given, size, type);
    if (status != GC_OK)
        memset(own, 0, size);
    else if (*(const size_t *)given < size)
        memcpy(memset(own, 0, size), given, *(const size_t *)given);
    else
        memcpy(own, given, size);
    return status;
}

/* Fills a checked struct, which keeps its size. What `own` lacks is zero. NULL is ignored. */
static inline void gc_sized_write(void *given, const void *own, size_t size)
{
    if (!given)
        return;
    size_t given_size = *(size_t *)given;
    memcpy((size_t *)given + 1, (const size_t *)own + 1,
           (given_size < size ? given_size : size) - sizeof(size_t));
    if (given_size > size)
        memset((char *)given + size, 0, given_size - size);
}

/* Checks the caller's struct, and fills it. */
static inline gc_status gc_sized_give(void *given, const void *own, size_t size, const char *type)
{
    gc_status status = gc_sized_require(given, type);
    if (status == GC_OK)
        gc_sized_write(given, own, size);
    return status;
}

#endif
