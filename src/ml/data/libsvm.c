#include "ml/data/libsvm.h"

#include "base/error.h"
#include "ml/data/number.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static bool ends_word(const char *at, const char *end)
{
    return gc_is_blank(*at) || at == end || *at == '#';
}

static const char *word_end(const char *at, const char *end)
{
    while (!ends_word(at, end))
        at++;
    return at;
}

static gc_status explain_pair(const char *start, const char *line_end)
{
    const char *end = word_end(start, line_end);
    uint64_t index = 0;
    const char *colon = gc_parse_digits(start, &index);
    if (!memchr(start, ':', end - start))
        return gc_fail(GC_ERR_FORMAT, "\"%s\" is not index:value", gc_excerpt_of(start, end).text);
    if (colon == start || *colon != ':')
        return gc_fail(GC_ERR_FORMAT, "the index of \"%s\" is not a whole number from 0 up",
                       gc_excerpt_of(start, end).text);
    if (colon - start > 19 || index > GC_DATASET_MAX_FEATURES)
        return gc_fail(GC_ERR_FORMAT, "the index %s is past the limit of %d features",
                       gc_excerpt_of(start, colon).text, GC_DATASET_MAX_FEATURES);
    char what[48];
    snprintf(what, sizeof what, "the value of index %" PRIu64, index);
    return gc_fail_number(what, colon + 1, end);
}

static gc_status parse_pairs(const char *at, const char *end, uint32_t *indices, double *values,
                             size_t *parsed)
{
    size_t count = 0;
    uint64_t least = 0;
    bool ascending = true;
    for (at = gc_skip_blanks(at); at != end && *at != '#'; at = gc_skip_blanks(at)) {
        const char *start = at;
        uint64_t index = 0;
        at = gc_parse_digits(start, &index);
        if (*at != ':' || at == start || at - start > 19 || index > GC_DATASET_MAX_FEATURES) {
            if (strncmp(start, "qid:", 4) != 0)
                return explain_pair(start, end);
            at = word_end(start, end);
            continue;
        }
        at = gc_parse_number(at + 1, &values[count]);
        if (!at || !ends_word(at, end))
            return explain_pair(start, end);
        indices[count++] = (uint32_t)index;
        ascending &= index >= least;
        least = index + 1;
    }
    *parsed = count;
    return ascending ? GC_OK : gc_sort_row(indices, values, count);
}

gc_status gc_libsvm_add_row(gc_libsvm *reader, gc_line line, gc_dataset *dataset)
{
    const char *start = gc_skip_blanks(line.start);
    double label;
    const char *at = gc_parse_number(start, &label);
    if (at && *at == ':')
        return gc_fail(GC_ERR_FORMAT, "the row starts with a feature, and has no label");
    if (!at || !ends_word(at, line.end))
        return gc_fail_number("the label", start, word_end(start, line.end));

    /* A pair and the blank before it take at least four bytes. */
    size_t most = dataset->value_count + (line.end - at) / 4 + 1, count = 0;
    GC_TRY(gc_big_array_reserve(&dataset->values, most, sizeof(double)));
    GC_TRY(gc_big_array_reserve(&dataset->columns, most, sizeof(uint32_t)));
    uint32_t *indices = (uint32_t *)dataset->columns.items + dataset->value_count;
    double *values = (double *)dataset->values.items + dataset->value_count;
    GC_TRY(parse_pairs(at, line.end, indices, values, &count));

    if (count > 0) {
        if (indices[0] == 0 && reader->from_one)
            return gc_fail(GC_ERR_FORMAT,
                           "there is an index 0, but features are counted from 1 here; if they "
                           "start at 0, train with an index base of 0");
        reader->saw_zero |= indices[0] == 0;
        if (indices[count - 1] >= reader->index_end)
            reader->index_end = indices[count - 1] + 1;
    }
    dataset->value_count += count;
    return gc_dataset_end_row(dataset, label);
}
