/* Shares a text file out by bytes: a line belongs to the rank in whose range it starts. */
#include "base/error.h"
#include "ml/data/csv.h"
#include "ml/data/libsvm.h"
#include "ml/data/number.h"
#include "ml/data/readers.h"
#include "ml/data/spmd.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* After this many rows that have only a label, the file is taken for LIBSVM. */
enum {
    UNDECIDED_ROWS = 100
};

typedef struct text_reader {
    const gc_dataset_options *options;
    gc_dataset *dataset;
    gc_source *source;
    char newline;
    gc_lines lines;
    size_t line_count;    /* Lines begun, so that it numbers the one that fails. */
    uint64_t body_offset; /* Past a header, */
    size_t header_lines;  /* which ends on this line. */
    bool is_csv;
    gc_csv csv;
    gc_libsvm libsvm;
} text_reader;

static gc_status start_at(text_reader *reader, uint64_t offset)
{
    reader->line_count = 0;
    return gc_lines_start(&reader->lines, reader->source, reader->newline, offset);
}

static gc_status next_line(text_reader *reader, gc_line *line)
{
    reader->line_count++;
    GC_TRY(gc_lines_next(&reader->lines, line));
    reader->line_count -= !line->start;
    return GC_OK;
}

static bool is_row(const text_reader *reader, gc_line line)
{
    const char *start = gc_skip_blanks(line.start);
    /* "#N/A," and the like are a spreadsheet's errors, in a row that must not vanish. */
    if (*start == '#')
        return reader->is_csv && (fnmatch("#N/A[,;|\t]*", start, 0) == 0 ||
                                  fnmatch("#[DNRV][AEIU]*[!?][,;|\t]*", start, 0) == 0);
    return start != line.end && !(reader->is_csv && gc_csv_is_filler(line));
}

static gc_status detect_csv(text_reader *reader)
{
    const char *path = reader->source->path;
    reader->is_csv = fnmatch("*.[ct]sv", path, FNM_CASEFOLD) == 0 ||
                     fnmatch("*.[ct]sv.gz", path, FNM_CASEFOLD) == 0;
    GC_TRY(start_at(reader, 0));
    for (int rows = 0; rows < UNDECIDED_ROWS;) {
        gc_line line;
        GC_TRY(next_line(reader, &line));
        if (!line.start)
            break;
        if (!is_row(reader, line))
            continue;
        rows++;
        *strchrnul(line.start, '#') = '\0';
        const char *first = gc_skip_blanks(line.start);
        const char *second = gc_skip_blanks(first + strcspn(first, " \t"));
        uint64_t index = 0;
        const char *colon = gc_parse_digits(second, &index);
        if ((colon > second && *colon == ':') || strncmp(second, "qid:", 4) == 0) {
            reader->is_csv = false;
            break;
        }
        if (strpbrk(first, *second ? ",;|\t" : ",;|")) {
            reader->is_csv = true;
            break;
        }
    }
    return GC_OK;
}

/* NumPy writes a header as a comment: one that has a row's columns counts as the header. */
static gc_status find_columns(text_reader *reader)
{
    char *comment = NULL;
    gc_line line = {0};
    uint64_t line_offset = 0;
    gc_status status = start_at(reader, 0);
    while (status == GC_OK) {
        line_offset = reader->lines.offset;
        status = next_line(reader, &line);
        if (status != GC_OK || !line.start || is_row(reader, line))
            break;
        free(comment);
        comment = *line.start == '#' ? strdup(line.start + 1) : NULL;
        if (*line.start == '#' && !comment)
            status = gc_fail_memory();
    }
    if (status == GC_OK && line.start) {
        gc_line header = {comment, comment ? strchr(comment, '\0') : NULL};
        double value;
        bool in_comment = comment && gc_parse_number(line.start, &value) &&
                          gc_csv_count_fields(header) == gc_csv_count_fields(line);
        reader->line_count -= in_comment;
        status = gc_csv_start(&reader->csv, in_comment ? header : line, reader->options,
                              reader->dataset);
        if (reader->csv.has_header) {
            reader->body_offset = in_comment ? line_offset : reader->lines.offset;
            reader->header_lines = reader->line_count;
        }
    }
    free(comment);
    return status;
}

/* A line that cannot be read is left for the rank that will number it. */
static bool first_label_is_name(text_reader *reader)
{
    gc_line line = {0};
    gc_status status = start_at(reader, reader->body_offset);
    while (status == GC_OK) {
        status = next_line(reader, &line);
        if (status == GC_OK && (!line.start || is_row(reader, line)))
            return line.start && gc_csv_has_name(&reader->csv, line);
    }
    return false;
}

static gc_status compare_names(const char *names, const char *expected)
{
    for (size_t feature = 1; names && expected && *names && *expected; feature++) {
        size_t length = strcspn(names, "\n"), expected_length = strcspn(expected, "\n");
        if (length != expected_length || strncasecmp(names, expected, length) != 0)
            return gc_fail(GC_ERR_FORMAT,
                           "feature %zu is \"%s\" here, but \"%s\" in the training data", feature,
                           gc_excerpt_of(names, names + length).text,
                           gc_excerpt_of(expected, expected + expected_length).text);
        names += length + (names[length] != '\0');
        expected += length + (expected[length] != '\0');
    }
    return GC_OK;
}

static gc_status read_head(text_reader *reader, uint64_t *size)
{
    const gc_dataset *like = reader->options->like;
    GC_TRY(detect_csv(reader));
    reader->dataset->info.layout = reader->is_csv ? GC_DATASET_DENSE : GC_DATASET_SPARSE;
    if (reader->is_csv) {
        GC_TRY(find_columns(reader));
        GC_TRY(compare_names(reader->dataset->column_names, like ? like->column_names : NULL));
        reader->dataset->named = reader->options->classes && first_label_is_name(reader);
    }
    return size ? gc_source_estimate_size(reader->source, size) : GC_OK;
}

/* The last rank reads on to the end, so `size` may be an estimate. */
static gc_status read_share(text_reader *reader, uint64_t size, int rank, int ranks)
{
    uint64_t body = reader->body_offset, length = size > body ? size - body : 0;
    uint64_t begin = body + gc_share_start(length, rank, ranks);
    uint64_t end = rank + 1 < ranks ? body + gc_share_start(length, rank + 1, ranks) : UINT64_MAX;
    gc_line line;
    GC_TRY(start_at(reader, begin - (begin > body)));
    if (begin > body)
        GC_TRY(gc_lines_next(&reader->lines, &line));
    reader->line_count = rank == 0 ? reader->header_lines : 0;

    while (reader->lines.offset < end) {
        GC_TRY(next_line(reader, &line));
        if (!line.start)
            break;
        if (is_row(reader, line))
            GC_TRY(reader->is_csv ? gc_csv_add_row(&reader->csv, line, reader->dataset)
                                  : gc_libsvm_add_row(&reader->libsvm, line, reader->dataset));
    }
    return GC_OK;
}

static gc_status fail_at_line(const text_reader *reader, gc_status status, size_t line)
{
    if (status != GC_ERR_FORMAT)
        return status;
    return gc_fail(GC_ERR_FORMAT, "%s:%zu: %s", reader->source->path, line, gc_last_error());
}

/* One index 0 on any rank makes the whole file count from zero. */
static gc_status agree_on_indices(gc_group *group, const text_reader *reader, gc_index_base base)
{
    uint64_t seen[] = {reader->libsvm.saw_zero, reader->libsvm.index_end};
    GC_TRY(gc_spmd_reduce(group, seen, 2, GC_UINT64, GC_MAX));
    if (base == GC_INDEX_AUTO)
        base = seen[0] ? GC_INDEX_FROM_ZERO : GC_INDEX_FROM_ONE;
    gc_dataset *dataset = reader->dataset;
    dataset->info.index_base = base;
    dataset->info.features = seen[1] - (base == GC_INDEX_FROM_ONE && seen[1] > 0);
    if (dataset->info.features > GC_DATASET_MAX_FEATURES)
        return gc_fail(GC_ERR_FORMAT, "%s: there are more than %d features", reader->source->path,
                       GC_DATASET_MAX_FEATURES);
    uint32_t *columns = dataset->columns.items;
    if (base == GC_INDEX_FROM_ONE)
        for (size_t i = 0; i < dataset->value_count; i++)
            columns[i]--;
    return GC_OK;
}

static gc_status read_together(gc_group *group, text_reader *reader)
{
    const gc_dataset_options *options = reader->options;
    int rank = gc_spmd_rank(group), ranks = gc_spmd_size(group);
    gc_index_base base = options->index_base;
    if (base == GC_INDEX_AUTO && options->like)
        base = options->like->info.index_base;
    reader->libsvm.from_one = base == GC_INDEX_FROM_ONE;

    uint64_t size = 0;
    gc_status status = read_head(reader, rank == 0 && ranks > 1 ? &size : NULL);
    GC_TRY(gc_spmd_status(group, fail_at_line(reader, status, reader->line_count)));
    GC_TRY(gc_spmd_reduce(group, &size, 1, GC_UINT64, GC_MAX));

    /* The ranks below the first that fails have counted all their lines. */
    status = read_share(reader, size, rank, ranks);
    gc_failure failure = {0};
    gc_failure_keep_first(&failure, status);
    size_t lines_before, all_lines;
    GC_TRY(gc_spmd_offset(group, reader->line_count, &lines_before, &all_lines));
    if (status != GC_OK)
        status =
            fail_at_line(reader, gc_failure_raise(&failure), lines_before + reader->line_count);
    GC_TRY(gc_spmd_status(group, status));
    return reader->is_csv ? GC_OK : agree_on_indices(group, reader, base);
}

gc_status gc_read_text(gc_group *group, gc_source *source, char newline,
                       const gc_dataset_options *options, gc_dataset *dataset)
{
    text_reader reader = {
        .options = options, .dataset = dataset, .source = source, .newline = newline};
    gc_status status = read_together(group, &reader);
    gc_lines_free(&reader.lines);
    free(reader.csv.roles);
    return status;
}
