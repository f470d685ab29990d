#include "ml/data/csv.h"

#include "base/error.h"
#include "ml/data/number.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define NO_FIELD SIZE_MAX

/* Its text, without quotes or outer blanks. */
typedef struct field {
    const char *start, *end;
} field;

/* Takes the field at `*at`, and moves past its delimiter; to NULL after the last one. */
static field take_field(const char **at, const char *line_end, char delimiter)
{
    const char *start = *at, *end = start;
    for (bool quoted = false; end < line_end && (quoted || *end != delimiter); end++)
        quoted ^= *end == '"';
    *at = end < line_end ? end + 1 : NULL;
    for (int layer = 0; layer < 2; layer++) {
        while (start < end && gc_is_blank(*start))
            start++;
        while (start < end && gc_is_blank(end[-1]))
            end--;
        if (layer == 0 && end - start >= 2 && *start == '"' && end[-1] == '"') {
            start++;
            end--;
        }
    }
    return (field){start, end};
}

static size_t count_fields(gc_line line, char delimiter)
{
    size_t count = 0;
    for (const char *at = line.start; at; count++)
        take_field(&at, line.end, delimiter);
    return count;
}

/* Commas come last: beside another delimiter they are decimal, or part of a name. */
static char find_delimiter(gc_line line)
{
    size_t commas = count_fields(line, ',');
    for (const char *other = "\t;|"; *other; other++) {
        size_t count = count_fields(line, *other);
        if (count > 1 && count + 1 >= commas)
            return *other;
    }
    return ',';
}

size_t gc_csv_count_fields(gc_line line)
{
    return count_fields(line, find_delimiter(line));
}

bool gc_csv_is_filler(gc_line line)
{
    return line.start + strspn(line.start, ",;|\t \"") == line.end ||
           (line.end - line.start <= 5 && strncasecmp(line.start, "sep=", 4) == 0);
}

static bool is_number(field text, double *value)
{
    return gc_parse_number(text.start, value) == text.end;
}

static bool is_named(field text, const char *name)
{
    size_t length = text.end - text.start;
    return length == strlen(name) && strncasecmp(text.start, name, length) == 0;
}

static bool names_label(field text, const char *label_column)
{
    if (label_column)
        return is_named(text, label_column);
    return is_named(text, "label") || is_named(text, "labels") || is_named(text, "class") ||
           is_named(text, "target") || is_named(text, "y");
}

typedef struct field_summary {
    size_t numbers;
    size_t counting;    /* Fields that hold their own position, from 0. */
    size_t label_names; /* Words that name the label, */
    size_t named_label; /* and the last of them. */
    size_t used;        /* Fields up to the last that is not empty. */
    bool starts_empty;
} field_summary;

static field_summary summarise_fields(const gc_csv *reader, gc_line line, const char *label_column)
{
    field_summary seen = {0};
    const char *at = line.start;
    for (size_t i = 0; at; i++) {
        field text = take_field(&at, line.end, reader->delimiter);
        if (text.start == text.end) {
            seen.starts_empty |= i == 0;
            continue;
        }
        seen.used = i + 1;
        double value;
        const char *end = gc_parse_number(text.start, &value);
        if (end && (end == text.end || *end == ',')) {
            seen.numbers++;
            seen.counting += value == (double)i;
            continue;
        }
        if (names_label(text, label_column)) {
            seen.label_names++;
            seen.named_label = i;
        }
    }
    return seen;
}

/* A column's number, from 1. */
static bool is_position(const char *column, size_t used, size_t *place)
{
    uint64_t number = 0;
    if (*gc_parse_digits(column, &number) != '\0' || strlen(column) > 19 || number - 1 >= used)
        return false;
    *place = number - 1;
    return true;
}

static field field_at(const gc_csv *reader, gc_line line, size_t place)
{
    const char *at = line.start;
    for (; at && place > 0; place--)
        take_field(&at, line.end, reader->delimiter);
    return at ? take_field(&at, line.end, reader->delimiter) : (field){line.end, line.end};
}

/* Gives `role` to the column that an option names or numbers. */
static gc_status assign(gc_csv *reader, gc_line line, size_t used, const char *column,
                        gc_csv_role role, bool is_test)
{
    size_t place = NO_FIELD;
    const char *at = is_position(column, used, &place) || !reader->has_header ? NULL : line.start;
    for (size_t i = 0; at; i++) {
        if (!is_named(take_field(&at, line.end, reader->delimiter), column))
            continue;
        if (place != NO_FIELD)
            return gc_fail(GC_ERR_FORMAT, "several columns are named \"%s\"", column);
        place = i;
    }
    if (place != NO_FIELD)
        reader->roles[place] = role;
    /* A test file may do without, if its header shows that it does. */
    else if (!is_test || !reader->has_header)
        return gc_fail(GC_ERR_FORMAT, "there is no column \"%s\" %s among the %zu", column,
                       role == GC_CSV_WEIGHT ? "of weights" : "to ignore", used);
    return GC_OK;
}

/* All but the label's, which is a feature so far. */
static gc_status assign_roles(gc_csv *reader, gc_line line, const field_summary *seen,
                              const gc_dataset_options *options)
{
    char *list = strdup(options->ignored_columns ? options->ignored_columns : ""), *rest;
    reader->roles = calloc(reader->field_count + 1, 1);
    gc_status status = list && reader->roles ? GC_OK : gc_fail_memory();
    for (size_t i = 0; status == GC_OK && i < reader->field_count; i++) {
        /* pandas and R put row names under an empty heading. */
        bool row_name = i == 0 && reader->has_header && seen->starts_empty;
        reader->roles[i] = row_name          ? GC_CSV_IGNORED
                           : i >= seen->used ? GC_CSV_EMPTY
                                             : GC_CSV_FEATURE;
    }
    for (char *column = list ? strtok_r(list, ",", &rest) : NULL; status == GC_OK && column;
         column = strtok_r(NULL, ",", &rest))
        status =
            assign(reader, line, seen->used, gc_skip_blanks(column), GC_CSV_IGNORED, options->like);
    free(list);
    if (status != GC_OK || !options->weight_column)
        return status;
    return assign(reader, line, seen->used, options->weight_column, GC_CSV_WEIGHT, options->like);
}

static gc_status find_label(const gc_csv *reader, const field_summary *seen,
                            const char *label_column, size_t *label)
{
    if (seen->label_names > 1)
        return gc_fail(GC_ERR_FORMAT, "several columns could be the label; choose the label "
                                      "column by its name or number");
    if (seen->label_names == 1)
        *label = seen->named_label;
    else if (!label_column && !reader->has_header)
        *label = 0;
    else if (!label_column)
        return gc_fail(GC_ERR_FORMAT,
                       "the header has no column named label, class, target or "
                       "y; choose the label column by its name or number, or as none");
    else if (strcmp(label_column, "none") == 0)
        *label = NO_FIELD;
    else if (strcmp(label_column, "last") == 0)
        *label = seen->used - 1;
    else if (!is_position(label_column, seen->used, label))
        return gc_fail(GC_ERR_FORMAT, "there is no label column \"%s\" among the %zu columns",
                       label_column, seen->used);
    return GC_OK;
}

static gc_status keep_names(const gc_csv *reader, gc_line line, gc_dataset *dataset)
{
    free(dataset->column_names);
    char *names = dataset->column_names = calloc(line.end - line.start + 2, 1);
    if (!names)
        return gc_fail_memory();
    const char *at = line.start;
    for (size_t i = 0; at && i < reader->field_count; i++) {
        field text = take_field(&at, line.end, reader->delimiter);
        if (reader->roles[i] == GC_CSV_FEATURE) {
            names = mempcpy(names, text.start, text.end - text.start);
            *names++ = '\n';
        }
    }
    return GC_OK;
}

static gc_status assign_label(gc_csv *reader, gc_line line, const field_summary *seen,
                              const gc_dataset_options *options, gc_dataset *dataset)
{
    const char *column = options->label_column;
    /* A test file that has just the training data's features has no labels. */
    if (reader->has_header && options->like && options->like->column_names) {
        GC_TRY(keep_names(reader, line, dataset));
        if (strcasecmp(dataset->column_names, options->like->column_names) == 0)
            return GC_OK;
    }
    if (seen->used < 2 && !(column && strcmp(column, "none") == 0))
        return gc_fail(GC_ERR_FORMAT,
                       "\"%s\" is a single column; the file must start with its header or "
                       "first row, separated by commas, semicolons or tabs",
                       gc_excerpt_of(line.start, line.end).text);
    size_t label;
    GC_TRY(find_label(reader, seen, column, &label));
    if (label == NO_FIELD)
        return GC_OK;
    if (reader->roles[label] != GC_CSV_FEATURE && !(label == 0 && seen->starts_empty))
        return gc_fail(GC_ERR_FORMAT,
                       "column %zu is the label, so it cannot be a weight or ignored", label + 1);
    reader->roles[label] = GC_CSV_LABEL;
    if (seen->numbers > 0 && seen->label_names > 0 && !column) {
        field heading = field_at(reader, line, label);
        snprintf(reader->doubtful_heading, sizeof reader->doubtful_heading, "%.*s",
                 (int)(heading.end - heading.start), heading.start);
    }
    return GC_OK;
}

gc_status gc_csv_start(gc_csv *reader, gc_line line, const gc_dataset_options *options,
                       gc_dataset *dataset)
{
    reader->delimiter = find_delimiter(line);
    reader->field_count = count_fields(line, reader->delimiter);
    if (reader->field_count > GC_DATASET_MAX_FEATURES)
        return gc_fail(GC_ERR_FORMAT, "there are more than %d columns", GC_DATASET_MAX_FEATURES);
    field_summary seen = summarise_fields(reader, line, options->label_column);
    if (seen.counting >= 5 && seen.counting == seen.used)
        return gc_fail(GC_ERR_FORMAT, "0, 1, 2, ... could be a header or a row; remove it, or "
                                      "start the file with a header of names");
    reader->has_header = seen.numbers == 0 || seen.label_names > 0;
    GC_TRY(assign_roles(reader, line, &seen, options));
    GC_TRY(assign_label(reader, line, &seen, options, dataset));
    for (size_t i = 0; i < reader->field_count; i++)
        dataset->info.features += reader->roles[i] == GC_CSV_FEATURE;
    dataset->info.labelled = memchr(reader->roles, GC_CSV_LABEL, reader->field_count);
    dataset->weighted = memchr(reader->roles, GC_CSV_WEIGHT, reader->field_count);
    return reader->has_header ? keep_names(reader, line, dataset) : GC_OK;
}

static gc_status fail_width(const gc_csv *reader, gc_line line)
{
    return gc_fail(GC_ERR_FORMAT, "the row has %zu columns, but the %s has %zu",
                   count_fields(line, reader->delimiter),
                   reader->has_header ? "header" : "first row", reader->field_count);
}

/* Neither a number, however spelt, nor one of the usual marks for a missing one. */
static bool is_name(field text)
{
    static const char *const marks[] = {"", "?", "-", "NA", "N/A", "NaN", "null", "inf", "-inf"};
    for (size_t i = 0; i < sizeof marks / sizeof *marks; i++)
        if (is_named(text, marks[i]))
            return false;
    double value;
    const char *end = gc_parse_number(text.start, &value);
    size_t length = text.end - text.start;
    bool has_comma = end && end < text.end && *end == ',';
    bool overflows = !end && strspn(text.start, "0123456789+-.eE") >= length &&
                     strspn(text.start, "+-.eE") < length && !strchr("eE", *text.start);
    bool typographic = strncmp(text.start, "\xe2\x88\x92", 3) == 0;
    return end != text.end && !has_comma && !overflows && !typographic && *text.start != '#';
}

static gc_status parse_field(const gc_csv *reader, size_t column, const char **at,
                             const char *line_end, double *value)
{
    const char *end = gc_parse_number(*at, value);
    if (end && (end == line_end || *end == reader->delimiter)) {
        *at = end == line_end ? NULL : end + 1;
        return GC_OK;
    }
    field text = take_field(at, line_end, reader->delimiter);
    if (is_number(text, value))
        return GC_OK;
    char what[48];
    static const char *const nouns[] = {
        [GC_CSV_FEATURE] = "value", [GC_CSV_LABEL] = "label", [GC_CSV_WEIGHT] = "weight"};
    snprintf(what, sizeof what, "the %s in column %zu", nouns[reader->roles[column]], column + 1);
    gc_status status = gc_fail_number(what, text.start, text.end);
    if (reader->roles[column] != GC_CSV_FEATURE || !is_name(text))
        return status;
    return gc_fail(status,
                   "%s; choose that column as the label, ignore it, or encode it as numbers",
                   gc_last_error());
}

bool gc_csv_has_name(const gc_csv *reader, gc_line line)
{
    const unsigned char *label = memchr(reader->roles, GC_CSV_LABEL, reader->field_count);
    return label && is_name(field_at(reader, line, label - reader->roles));
}

static gc_status parse_name(const gc_csv *reader, size_t column, field text, gc_dataset *dataset,
                            double *label)
{
    if (!is_name(text))
        return gc_fail(GC_ERR_FORMAT,
                       "the label in column %zu, \"%s\", is missing or a number, but the first "
                       "row's is a name",
                       column + 1, gc_excerpt_of(text.start, text.end).text);
    if (is_named(text, reader->doubtful_heading))
        return gc_fail(GC_ERR_FORMAT,
                       "\"%s\" is a class, so the first line may be no header; choose the label "
                       "column by its number",
                       reader->doubtful_heading);
    /* Within quotes, a quote is doubled. A name that is cut short here is too long anyway. */
    char name[GC_DATASET_MAX_NAME + 1], *end = name;
    for (const char *at = text.start; at < text.end && end < name + sizeof name; at++) {
        *end++ = *at;
        at += *at == '"' && at[1] == '"';
    }
    return gc_names_add(&dataset->names, name, end, label);
}

gc_status gc_csv_add_row(const gc_csv *reader, gc_line line, gc_dataset *dataset)
{
    size_t value_count = dataset->value_count + dataset->info.features;
    GC_TRY(gc_big_array_reserve(&dataset->values, value_count, sizeof(double)));
    double label = 0, weight = 1, *value = (double *)dataset->values.items + dataset->value_count;
    const char *at = line.start;
    for (size_t i = 0; at || i < reader->field_count; i++) {
        gc_csv_role role = i < reader->field_count ? reader->roles[i] : GC_CSV_EMPTY;
        if (!at && role != GC_CSV_EMPTY)
            return fail_width(reader, line);
        if (role == GC_CSV_LABEL && dataset->named) {
            field text = take_field(&at, line.end, reader->delimiter);
            GC_TRY(parse_name(reader, i, text, dataset, &label));
        } else if (role <= GC_CSV_WEIGHT) {
            double *place = role == GC_CSV_FEATURE ? value++
                            : role == GC_CSV_LABEL ? &label
                                                   : &weight;
            GC_TRY(parse_field(reader, i, &at, line.end, place));
        } else if (at) {
            field text = take_field(&at, line.end, reader->delimiter);
            if (role == GC_CSV_EMPTY && text.start != text.end)
                return i < reader->field_count
                           ? gc_fail(GC_ERR_FORMAT,
                                     "column %zu has a value, but is empty on the first line",
                                     i + 1)
                           : fail_width(reader, line);
        }
    }
    dataset->value_count = value_count;
    if (dataset->weighted)
        GC_TRY(gc_dataset_set_weight(dataset, dataset->info.rows, weight));
    return gc_dataset_end_row(dataset, label);
}
