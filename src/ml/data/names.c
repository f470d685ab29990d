#include "ml/data/names.h"

#include "base/error.h"
#include "ml/data/number.h"
#include "ml/data/spmd.h"

#include <stdlib.h>
#include <string.h>

gc_status gc_name_check(gc_status status, const char *start, const char *end)
{
    bool plain = start < end && *start != ' ' && end[-1] != ' ';
    for (const char *at = start; at < end; at++)
        plain &= (unsigned char)*at >= ' ' && *at != 0x7f;
    if (plain && end - start <= GC_DATASET_MAX_NAME)
        return GC_OK;
    return gc_fail(status,
                   "\"%s\" cannot name a class, which takes 1 to %d bytes, without control "
                   "characters or outer spaces",
                   gc_excerpt_of(start, end).text, GC_DATASET_MAX_NAME);
}

/* Where `name` is, or would go. */
static size_t position_of(const gc_names *names, const char *name)
{
    size_t low = 0, high = names->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(names->sorted[middle], name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

gc_status gc_names_add(gc_names *names, const char *start, const char *end, double *ticket)
{
    GC_TRY(gc_name_check(GC_ERR_FORMAT, start, end));
    char name[GC_DATASET_MAX_NAME + 1];
    *(char *)mempcpy(name, start, end - start) = '\0';
    size_t place = position_of(names, name), later = names->count - place;
    if (later == 0 || strcmp(names->sorted[place], name) != 0) {
        if (names->count == GC_DATASET_MAX_CLASSES)
            return gc_fail(GC_ERR_FORMAT, "there are more than %d classes", GC_DATASET_MAX_CLASSES);
        char *copy = strdup(name);
        if (!copy)
            return gc_fail_memory();
        memmove((void *)(names->sorted + place + 1), (void *)(names->sorted + place),
                later * sizeof copy);
        memmove(names->tickets + place + 1, names->tickets + place, later * sizeof(uint16_t));
        names->sorted[place] = copy;
        names->tickets[place] = (uint16_t)names->count++;
    }
    *ticket = names->tickets[place];
    return GC_OK;
}

/* The lowest rank that has names which the others lack gives them one, until none has. */
static gc_status exchange(gc_group *group, gc_names *names)
{
    bool told[GC_DATASET_MAX_CLASSES] = {0}; /* By ticket. */
    for (;;) {
        size_t place = 0;
        while (place < names->count && told[names->tickets[place]])
            place++;
        int32_t teller = place < names->count ? gc_group_rank(group) : INT32_MAX;
        GC_TRY(gc_spmd_reduce(group, &teller, 1, GC_INT32, GC_MIN));
        if (teller == INT32_MAX)
            return GC_OK;
        char name[GC_DATASET_MAX_NAME + 1] = {0};
        if (place < names->count)
            memcpy(name, names->sorted[place], strlen(names->sorted[place]) + 1);
        GC_TRY(gc_broadcast(group, name, 1, GC_OPAQUE(sizeof name), teller));
        double ticket = 0;
        GC_TRY(gc_spmd_status(group, gc_names_add(names, name, strchr(name, '\0'), &ticket)));
        told[(size_t)ticket] = true;
    }
}

gc_status gc_names_merge(gc_group *group, gc_names *names, double *labels, size_t rows)
{
    if (gc_spmd_size(group) > 1)
        GC_TRY(exchange(group, names));
    uint16_t places[GC_DATASET_MAX_CLASSES] = {0};
    for (size_t place = 0; place < names->count; place++)
        places[names->tickets[place]] = (uint16_t)place;
    for (size_t row = 0; row < rows; row++)
        labels[row] = places[(size_t)labels[row]];
    return GC_OK;
}

void gc_names_clear(gc_names *names)
{
    for (; names->count > 0; names->count--) {
        free(names->sorted[names->count - 1]);
        names->sorted[names->count - 1] = NULL;
    }
}
