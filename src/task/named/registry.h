/* The functions and codecs that a task offers to named operators. Thread-safe. */
#ifndef GC_TASK_REGISTRY_H
#define GC_TASK_REGISTRY_H

#include "base/text.h"

#include <gc/codec.h>

typedef enum gc_code_kind {
    GC_CODE_REDUCE,
    GC_CODE_MERGE,
    GC_CODE_CODEC
} gc_code_kind;

typedef struct gc_registration {
    gc_code_kind kind;
    gc_name name;
    const gc_op *op;
    gc_codec codec;
    gc_merge_fn *merge;
    void *merge_context;
    unsigned merge_flags;
} gc_registration;

typedef struct gc_registry gc_registry;

gc_status gc_registry_create(gc_registry **out);
/* NULL is ignored. */
void gc_registry_free(gc_registry *registry);

gc_status gc_registry_add(gc_registry *registry, const gc_registration *entry);
bool gc_registry_find(gc_registry *registry, gc_code_kind kind, const char *name,
                      gc_registration *found);

/* "codec" and so on. */
const char *gc_code_kind_name(gc_code_kind kind);

#endif
