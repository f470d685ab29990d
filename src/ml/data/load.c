/* Picks a file's reader, and has the ranks agree on what they read. */
#include "base/error.h"
#include "base/sized.h"
#include "ml/data/readers.h"
#include "ml/data/spmd.h"

#include <stdlib.h>
#include <string.h>

gc_status gc_fail_in_file(gc_status status, const char *path)
{
    return status == GC_ERR_FORMAT ? gc_fail(status, "%s: %s", path, gc_last_error()) : status;
}

gc_status gc_identify_file(gc_source *source, gc_file_kind *kind)
{
    static const struct {
        const char *magic, *advice;
    } foreign[] = {
        {"BZh", "packed with bzip2; unpack it, or use gzip"},
        {"\xfd\x37zXZ", "packed with xz; unpack it, or use gzip"},
        {"\x28\xb5\x2f\xfd", "packed with zstd; unpack it, or use gzip"},
        {"\x1f\x8b", "packed twice; unpack it once"},
        {"PK\3\4", "a zip archive or a workbook; unpack it, or save it as CSV"},
        {"\xff\xfe", "UTF-16 text; save it as UTF-8"},
        {"\xfe\xff", "UTF-16 text; save it as UTF-8"},
    };
    char head[1 << 16];
    size_t size;
    /* Damage further on is left for the reader, which can name the line. */
    gc_status status = gc_source_read(source, head, sizeof head, &size);
    if (size == 0 && status != GC_OK)
        return status;
    for (size_t i = 0; i < sizeof foreign / sizeof *foreign; i++) {
        size_t length = strlen(foreign[i].magic);
        if (size >= length && memcmp(head, foreign[i].magic, length) == 0)
            return gc_fail(GC_ERR_FORMAT, "the file is %s", foreign[i].advice);
    }
    kind->is_idx = size >= 2 && head[0] == 0 && head[1] == 0;
    if (!kind->is_idx && size >= 2 && (head[0] == 0 || head[1] == 0))
        return gc_fail(GC_ERR_FORMAT, "the file is binary or UTF-16; save it as UTF-8 text");
    bool only_returns = size > 1 && !memchr(head, '\n', size) && memchr(head, '\r', size - 1);
    kind->newline = only_returns ? '\r' : '\n';
    return GC_OK;
}

/* Hosts with their own copies of a file could otherwise train on a mixture unnoticed. */
static gc_status compare_copies(gc_group *group, const gc_source *source, const gc_file_kind *kind)
{
    int64_t mark = (int64_t)source->stored_size * 2 + kind->is_idx, extremes[] = {mark, -mark};
    GC_TRY(gc_spmd_reduce(group, extremes, 2, GC_INT64, GC_MAX));
    if (extremes[0] != -extremes[1])
        return gc_fail(GC_ERR_IO, "%s: the tasks see different files, of %jd and %jd bytes",
                       source->path, (intmax_t)-extremes[1] / 2, (intmax_t)extremes[0] / 2);
    return GC_OK;
}

static gc_status load(gc_group *group, const gc_dataset_options *options, gc_source *source,
                      gc_dataset *dataset)
{
    const char *path = options->path;
    gc_file_kind kind = {0};
    gc_status status =
        dataset ? gc_source_open(source, path, gc_spmd_size(group)) : gc_fail_memory();
    if (status == GC_OK)
        status = gc_fail_in_file(gc_identify_file(source, &kind), path);
    GC_TRY(gc_spmd_status(group, status));
    GC_TRY(compare_copies(group, source, &kind));

    gc_dataset_info *info = &dataset->info;
    *info = (gc_dataset_info){
        .struct_size = sizeof *info, .labelled = true, .from_pipe = source->from_pipe};
    dataset->wants_classes = options->classes;
    GC_TRY(kind.is_idx ? gc_read_idx(group, source, options, dataset)
                       : gc_read_text(group, source, kind.newline, options, dataset));

    if (options->weight_column && !options->like && !dataset->weighted)
        return gc_fail(GC_ERR_FORMAT, "%s: only a CSV file can have a weight column", path);
    if (options->ignored_columns && !options->like &&
        (kind.is_idx || info->layout == GC_DATASET_SPARSE))
        return gc_fail(GC_ERR_FORMAT, "%s: only a CSV file can have columns to ignore", path);
    GC_TRY(gc_fail_in_file(gc_dataset_count(group, dataset), path));
    if (options->weights_path)
        GC_TRY(gc_read_weights(group, options->weights_path, dataset));
    return gc_fail_in_file(gc_dataset_agree(group, dataset), path);
}

gc_status gc_dataset_load(gc_group *group, const gc_dataset_options *options, gc_dataset **dataset)
{
    gc_dataset_options given;
    GC_TRY(gc_sized_read(&given, sizeof given, options, "gc_dataset_options"));
    if (!given.path || !dataset)
        return gc_fail_invalid("gc_dataset_load needs a path, and a place for the data set");
    if ((unsigned)given.index_base > GC_INDEX_FROM_ONE)
        return gc_fail_invalid("%d is not a gc_index_base", given.index_base);
    if (given.weights_path && given.weight_column)
        return gc_fail_invalid("the weights come from a file or from a column, not from both");
    gc_source source = {0};
    gc_dataset *loaded = calloc(1, sizeof *loaded);
    gc_status status = load(group, &given, &source, loaded);
    gc_source_close(&source);
    if (status == GC_OK)
        *dataset = loaded;
    else
        gc_dataset_free(loaded);
    return status;
}
