#include "task/named/registry.h"

#include "base/array.h"
#include "base/error.h"
#include "reduce/reducer.h"

#include <pthread.h>
#include <string.h>

struct gc_registry {
    pthread_mutex_t lock; /* No other is taken under it. */
    GC_ARRAY(gc_registration) entries;
};

gc_status gc_registry_create(gc_registry **out)
{
    *out = malloc(sizeof **out);
    if (!*out)
        return gc_fail_memory();
    **out = (gc_registry){.lock = PTHREAD_MUTEX_INITIALIZER};
    return GC_OK;
}

void gc_registry_free(gc_registry *registry)
{
    if (registry)
        free(registry->entries.items);
    free(registry);
}

const char *gc_code_kind_name(gc_code_kind kind)
{
    return kind == GC_CODE_REDUCE  ? "reduce function"
           : kind == GC_CODE_MERGE ? "merge function"
                                   : "codec";
}

static const gc_registration *find(const gc_registry *registry, gc_code_kind kind, const char *name)
{
    for (int i = 0; i < registry->entries.count; i++) {
        const gc_registration *entry = &registry->entries.items[i];
        if (entry->kind == kind && strcmp(entry->name, name) == 0)
            return entry;
    }
    return NULL;
}

gc_status gc_registry_add(gc_registry *registry, const gc_registration *entry)
{
    gc_status status = GC_OK;
    pthread_mutex_lock(&registry->lock);
    if (gc_op_builtin(entry->name) || find(registry, entry->kind, entry->name))
        status = gc_fail(GC_ERR_INVALID, "the name \"%s\" is taken for a %s", entry->name,
                         gc_code_kind_name(entry->kind));
    else if (!gc_array_push(&registry->entries, *entry))
        status = gc_fail_memory();
    pthread_mutex_unlock(&registry->lock);
    return status;
}

bool gc_registry_find(gc_registry *registry, gc_code_kind kind, const char *name,
                      gc_registration *found)
{
    pthread_mutex_lock(&registry->lock);
    const gc_registration *entry = find(registry, kind, name);
    if (entry)
        *found = *entry;
    pthread_mutex_unlock(&registry->lock);
    return entry != NULL;
}
