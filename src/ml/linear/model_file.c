/*
 * LIBLINEAR's text format. What it cannot say goes in comments after the weights, where LIBLINEAR
 * has stopped reading.
 */
#include "base/error.h"
#include "ml/data/big_array.h"
#include "ml/data/lines.h"
#include "ml/data/names.h"
#include "ml/data/number.h"
#include "ml/data/spmd.h"
#include "ml/linear/model.h"
#include "ml/linear/output.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void print_model(FILE *file, const void *content)
{
    const gc_linear_model_info *model = content;
    if (model->class_count == 0) {
        fputs("solver_type L2R_L2LOSS_SVR\nnr_class 2", file);
    } else {
        fprintf(file, "solver_type %s\nnr_class %zu\nlabel",
                model->flags & GC_LINEAR_MARGINS ? "L2R_L2LOSS_SVC" : "L2R_LR", model->class_count);
        for (size_t k = 0; k < model->class_count; k++)
            fprintf(file, " %.0f", model->classes[k]);
    }
    fprintf(file, "\nnr_feature %zu\nbias %d\nw\n", model->features, model->intercept ? 1 : -1);

    /* The format has one column for two classes. */
    size_t outputs = model->outputs, columns = outputs == 2 ? 1 : outputs;
    for (size_t row = 0; row < model->features + model->intercept; row++) {
        const double *weights = model->weights + row * outputs;
        for (size_t k = 0; k < columns; k++) {
            double weight = outputs == 2 ? weights[0] - weights[1] : weights[k];
            if (weight == 0)
                fputs("0 ", file);
            else
                fprintf(file, "%.17g ", weight);
        }
        fputc('\n', file);
    }
    if (model->index_base == GC_INDEX_FROM_ZERO)
        fputs("# index_base 0\n", file);
    if (model->positive_name)
        fprintf(file, "# positive_name %s\n", model->positive_name);
    else if (model->one_against_rest)
        fprintf(file, "# positive_class %.0f\n", model->positive_class);
    for (size_t k = 0; model->class_names && k < model->class_count; k++)
        fprintf(file, "# class_name %.0f %s\n", model->classes[k], model->class_names[k]);
}

gc_status gc_linear_model_save(const gc_linear_model *model, const char *path)
{
    if (!model || !path)
        return gc_fail_invalid("gc_linear_model_save needs a model and a path");
    return gc_output_write(path, print_model, &model->info);
}

typedef struct model_reader {
    gc_lines lines;
    size_t line_number;
    bool has_solver, regression, column_for_each_class;
    double class_count, features, bias; /* NaN until given. */
    double labels[GC_DATASET_MAX_CLASSES];
    char *names[GC_DATASET_MAX_CLASSES], *positive_name;
    gc_linear_model_info shape;
    gc_big_array weights; /* It grows with the file, not with what the header claims. */
} model_reader;

#define fail_format(...) gc_fail(GC_ERR_FORMAT, __VA_ARGS__)

/* The next line that is not blank. */
static gc_status next_line(model_reader *reader, gc_line *line)
{
    do {
        reader->line_number++;
        GC_TRY(gc_lines_next(&reader->lines, line));
    } while (line->start && gc_skip_blanks(line->start) == line->end);
    return GC_OK;
}

/* What follows `key` on the line, or NULL if it does not start so. */
static const char *after_key(gc_line line, const char *key)
{
    size_t length = strlen(key);
    if (strncmp(line.start, key, length) != 0 || !gc_is_blank(line.start[length]))
        return NULL;
    return gc_skip_blanks(line.start + length);
}

static gc_status parse_numbers(const char *at, const char *end, size_t most, double *numbers,
                               size_t *count)
{
    for (*count = 0; (at = gc_skip_blanks(at)) != end; ++*count) {
        if (*count == most)
            return fail_format("the line has more than %zu numbers", most);
        const char *next = gc_parse_number(at, &numbers[*count]);
        if (!next || (next != end && !gc_is_blank(*next)))
            return gc_fail_number("a value", at, at + strcspn(at, " \t"));
        at = next;
    }
    return GC_OK;
}

static gc_status parse_exactly(const char *at, const char *end, size_t count, double *numbers)
{
    size_t found;
    GC_TRY(parse_numbers(at, end, count, numbers, &found));
    return found == count ? GC_OK : fail_format("the line has %zu numbers, not %zu", found, count);
}

static gc_status read_field(model_reader *reader, gc_line line)
{
    const char *value = after_key(line, "solver_type");
    if (value) {
        reader->has_solver = true;
        reader->regression = strstr(value, "SVR") != NULL;
        reader->column_for_each_class = strstr(value, "MCSVM_CS") != NULL;
        bool margins = reader->column_for_each_class || strstr(value, "SVC");
        reader->shape.flags = margins ? GC_LINEAR_MARGINS : 0;
        return GC_OK;
    }
    value = after_key(line, "label");
    if (value)
        return parse_numbers(value, line.end, GC_DATASET_MAX_CLASSES, reader->labels,
                             &reader->shape.class_count);
    const char *keys[] = {"nr_class", "nr_feature", "bias"};
    double *places[] = {&reader->class_count, &reader->features, &reader->bias};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        value = after_key(line, keys[i]);
        if (value)
            return parse_exactly(value, line.end, 1, places[i]);
    }
    return fail_format("\"%s\" does not belong in a LIBLINEAR model",
                       gc_excerpt_of(line.start, line.end).text);
}

static bool is_whole(double value, double least, double most)
{
    return value >= least && value <= most && value == floor(value);
}

static gc_status check_header(model_reader *reader)
{
    gc_linear_model_info *shape = &reader->shape;
    if (!reader->has_solver || isnan(reader->class_count + reader->features + reader->bias))
        return fail_format("the header lacks solver_type, nr_class, nr_feature or bias");
    if (!is_whole(reader->features, 0, GC_DATASET_MAX_FEATURES))
        return fail_format("nr_feature must be from 0 to %d", GC_DATASET_MAX_FEATURES);
    if (reader->regression)
        shape->class_count = 0;
    else if (shape->class_count < 2 || reader->class_count != (double)shape->class_count)
        return fail_format("the header needs two or more labels, as many as nr_class");
    shape->classes = reader->labels;
    GC_TRY(gc_model_check_classes(GC_ERR_FORMAT, shape));
    shape->features = (size_t)reader->features;
    shape->intercept = reader->bias >= 0;
    shape->outputs =
        shape->class_count + reader->column_for_each_class > 2 ? shape->class_count : 1;
    if (gc_model_size(shape) > GC_LINEAR_MAX_WEIGHTS)
        return fail_format("the model is past the limit of %d weights", GC_LINEAR_MAX_WEIGHTS);
    return GC_OK;
}

static gc_status read_header(model_reader *reader)
{
    for (;;) {
        gc_line line;
        GC_TRY(next_line(reader, &line));
        if (!line.start)
            return fail_format("the file ends before a model's weights");
        if (strcmp(line.start, "w") == 0)
            return check_header(reader);
        GC_TRY(read_field(reader, line));
    }
}

static gc_status read_weights(model_reader *reader)
{
    size_t features = reader->shape.features, outputs = reader->shape.outputs;
    for (size_t row = 0; row < features + reader->shape.intercept; row++) {
        gc_line line;
        GC_TRY(next_line(reader, &line));
        if (!line.start)
            return fail_format("the file is truncated after %zu features of %zu", row, features);
        GC_TRY(gc_big_array_reserve(&reader->weights, (row + 1) * outputs, sizeof(double)));
        double *weights = (double *)reader->weights.items + row * outputs;
        GC_TRY(parse_exactly(line.start, line.end, outputs, weights));
        for (size_t k = 0; row == features && k < outputs; k++)
            weights[k] *= reader->bias;
    }
    return GC_OK;
}

static gc_status keep_name(const char *start, const char *end, char **name)
{
    GC_TRY(gc_name_check(GC_ERR_FORMAT, start, end));
    free(*name);
    *name = strdup(start);
    return *name ? GC_OK : gc_fail_memory();
}

static gc_status read_names(model_reader *reader, gc_line line)
{
    gc_linear_model_info *shape = &reader->shape;
    const char *value = after_key(line, "# positive_name");
    if (value) {
        GC_TRY(keep_name(value, line.end, &reader->positive_name));
        shape->one_against_rest = true;
        shape->positive_name = reader->positive_name;
    }
    value = after_key(line, "# class_name");
    if (!value)
        return GC_OK;
    double label;
    value = gc_parse_number(value, &label);
    shape->class_names = (const char *const *)reader->names;
    for (size_t k = 0; value && gc_is_blank(*value) && k < shape->class_count; k++)
        if (reader->labels[k] == label)
            return keep_name(gc_skip_blanks(value), line.end, &reader->names[k]);
    return fail_format("class_name needs one of the model's labels, and then its name");
}

static gc_status read_comments(model_reader *reader)
{
    gc_linear_model_info *shape = &reader->shape;
    for (;;) {
        gc_line line;
        GC_TRY(next_line(reader, &line));
        if (!line.start)
            return gc_model_check_classes(GC_ERR_FORMAT, shape);
        if (*line.start != '#')
            return fail_format("there are more weights than nr_feature says");
        if (strcmp(line.start, "# index_base 0") == 0)
            shape->index_base = GC_INDEX_FROM_ZERO;
        GC_TRY(read_names(reader, line));
        const char *value = after_key(line, "# positive_class");
        if (value) {
            shape->one_against_rest = true;
            GC_TRY(parse_exactly(value, line.end, 1, &shape->positive_class));
            if (!is_whole(shape->positive_class, -INT32_MAX, INT32_MAX))
                return fail_format("positive_class must be a whole number within 32 bits");
        }
    }
}

static gc_status read_model(model_reader *reader, gc_source *source, gc_linear_model **model)
{
    GC_TRY(gc_lines_start(&reader->lines, source, '\n', 0));
    GC_TRY(read_header(reader));
    GC_TRY(read_weights(reader));
    GC_TRY(read_comments(reader));
    GC_TRY(gc_model_create(&reader->shape, model));
    if (reader->weights.items)
        memcpy((*model)->weights, reader->weights.items,
               gc_model_size(&reader->shape) * sizeof(double));
    return GC_OK;
}

gc_status gc_linear_model_load(gc_group *group, const char *path, gc_linear_model **model)
{
    if (!path || !model)
        return gc_fail_invalid("gc_linear_model_load needs a path and a place for the model");
    gc_source source;
    gc_linear_model *loaded = NULL;
    model_reader reader = {
        .class_count = NAN, .features = NAN, .bias = NAN, .shape.index_base = GC_INDEX_FROM_ONE};
    gc_status status = gc_source_open(&source, path, gc_spmd_size(group));
    if (status == GC_OK)
        status = read_model(&reader, &source, &loaded);
    if (status == GC_ERR_FORMAT)
        status = fail_format("%s:%zu: %s", path, reader.line_number, gc_last_error());
    gc_big_array_free(&reader.weights);
    for (size_t k = 0; k < GC_DATASET_MAX_CLASSES; k++)
        free(reader.names[k]);
    free(reader.positive_name);
    gc_lines_free(&reader.lines);
    gc_source_close(&source);

    status = gc_spmd_status(group, status);
    if (status == GC_OK)
        *model = loaded;
    else
        gc_linear_model_free(loaded);
    return status;
}
