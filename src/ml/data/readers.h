/* The readers. Each is a collective that fills in this rank's rows, the layout and the width. */
#ifndef GC_ML_DATA_READERS_H
#define GC_ML_DATA_READERS_H

#include "ml/data/dataset.h"
#include "ml/data/source.h"

gc_status gc_read_text(gc_group *group, gc_source *source, char newline,
                       const gc_dataset_options *options, gc_dataset *dataset);

gc_status gc_read_idx(gc_group *group, gc_source *source, const gc_dataset_options *options,
                      gc_dataset *dataset);

/* Needs the rows to have been counted. */
gc_status gc_read_weights(gc_group *group, const char *path, gc_dataset *dataset);

/* Where part `part` of `parts` starts among `total` items. */
static inline uint64_t gc_share_start(uint64_t total, int part, int parts)
{
    return total / parts * part + total % parts * part / parts;
}

/* Puts the file's name before an error about its content. */
gc_status gc_fail_in_file(gc_status status, const char *path);

typedef struct gc_file_kind {
    bool is_idx;
    char newline;
} gc_file_kind;

/* Reads the file's start, and refuses what no reader takes. */
gc_status gc_identify_file(gc_source *source, gc_file_kind *kind);

#endif
