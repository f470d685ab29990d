/* A file with a weight for each row. Every rank reads it up to the end of its own rows. */
#include "base/error.h"
#include "ml/data/lines.h"
#include "ml/data/number.h"
#include "ml/data/readers.h"
#include "ml/data/spmd.h"

static gc_status read_lines(gc_lines *lines, bool to_end, gc_dataset *dataset, size_t *line_number)
{
    const gc_dataset_info *info = &dataset->info;
    size_t end = info->first_row + info->rows;
    for (size_t row = 0; to_end || row < end;) {
        gc_line line;
        ++*line_number;
        GC_TRY(gc_lines_next(lines, &line));
        if (!line.start && row == end)
            break;
        if (!line.start)
            return gc_fail(GC_ERR_FORMAT, "the file ends after %zu weights, but there are %zu rows",
                           row, info->total_rows);
        const char *start = gc_skip_blanks(line.start);
        if (start == line.end || *start == '#')
            continue;
        double weight;
        const char *after = gc_parse_number(start, &weight);
        if (!after || gc_skip_blanks(after) != line.end)
            return gc_fail_number("the weight", start, line.end);
        if (row == end)
            return gc_fail(GC_ERR_FORMAT, "there are more weights than the %zu rows", end);
        if (row >= info->first_row)
            GC_TRY(gc_dataset_set_weight(dataset, row - info->first_row, weight));
        row++;
    }
    return GC_OK;
}

gc_status gc_read_weights(gc_group *group, const char *path, gc_dataset *dataset)
{
    gc_source source = {0};
    gc_lines lines = {0};
    size_t line_number = 0;
    dataset->weighted = true;
    gc_status status = gc_source_open(&source, path, gc_spmd_size(group));
    gc_file_kind kind = {0};
    if (status == GC_OK)
        status = gc_identify_file(&source, &kind);
    if (status == GC_OK)
        status = gc_lines_start(&lines, &source, kind.newline, 0);
    if (status == GC_OK)
        status = read_lines(&lines, gc_spmd_rank(group) + 1 == gc_spmd_size(group), dataset,
                            &line_number);
    if (status == GC_ERR_FORMAT)
        status =
            gc_fail(status, "%s:%zu: %s", path, line_number ? line_number : 1, gc_last_error());
    dataset->info.from_pipe |= source.from_pipe;
    gc_lines_free(&lines);
    gc_source_close(&source);
    return gc_spmd_status(group, status);
}
