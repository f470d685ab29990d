/* The names of classes. */
#ifndef GC_ML_DATA_NAMES_H
#define GC_ML_DATA_NAMES_H

#include <gc/ml/data.h>

/* Zeroed, it is empty. A name's ticket is the number of names that came before it. */
typedef struct gc_names {
    size_t count;
    char *sorted[GC_DATASET_MAX_CLASSES + 1]; /* Ended by NULL. */
    uint16_t tickets[GC_DATASET_MAX_CLASSES];
} gc_names;

/* Fails with `status` unless the text can be a name, which must survive a line of a file. */
gc_status gc_name_check(gc_status status, const char *start, const char *end);

gc_status gc_names_add(gc_names *names, const char *start, const char *end, double *ticket);

/* A collective that gives every member all the names, and turns tickets into places among them. */
gc_status gc_names_merge(gc_group *group, gc_names *names, double *labels, size_t rows);

void gc_names_clear(gc_names *names);

#endif
