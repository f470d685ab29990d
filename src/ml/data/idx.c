/* IDX, MNIST's format: a file of arrays and a file of labels, big-endian. */
#include "base/error.h"
#include "ml/data/readers.h"
#include "ml/data/spmd.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    IDX_UINT8 = 0x08,
    IDX_INT8 = 0x09,
    IDX_INT16 = 0x0b,
    IDX_INT32 = 0x0c,
    IDX_FLOAT32 = 0x0d,
    IDX_FLOAT64 = 0x0e,
    PIECE_VALUES = 1 << 18
};

typedef struct idx_file {
    gc_source *source;
    int type, dimensions;
    size_t value_size;
    uint64_t rows, width;
    uint64_t first, count; /* This rank's rows. */
} idx_file;

static uint64_t big_endian(const unsigned char *bytes, size_t size)
{
    uint64_t number = 0;
    for (size_t i = 0; i < size; i++)
        number = number << 8 | bytes[i];
    return number;
}

static double decode(const idx_file *file, const unsigned char *bytes)
{
    union {
        uint64_t bits;
        double value;
    } wide = {big_endian(bytes, file->value_size)};
    union {
        uint32_t bits;
        float value;
    } narrow = {(uint32_t)wide.bits};
    switch (file->type) {
    case IDX_INT8:
        return (int8_t)wide.bits;
    case IDX_INT16:
        return (int16_t)wide.bits;
    case IDX_INT32:
        return (int32_t)wide.bits;
    case IDX_FLOAT32:
        return narrow.value;
    case IDX_FLOAT64:
        return wide.value;
    default:
        return (double)wide.bits;
    }
}

static gc_status read_exactly(const idx_file *file, void *buffer, size_t size)
{
    size_t got;
    GC_TRY(gc_source_read(file->source, buffer, size, &got));
    if (got < size)
        return gc_fail(GC_ERR_FORMAT, "the file is truncated: its IDX header promises more");
    return GC_OK;
}

static gc_status read_header(idx_file *file)
{
    static const size_t sizes[UCHAR_MAX + 1] = {
        [IDX_UINT8] = 1, [IDX_INT8] = 1,    [IDX_INT16] = 2,
        [IDX_INT32] = 4, [IDX_FLOAT32] = 4, [IDX_FLOAT64] = 8};
    unsigned char word[4];
    GC_TRY(gc_source_seek(file->source, 0));
    GC_TRY(read_exactly(file, word, sizeof word));
    file->type = word[2];
    file->dimensions = word[3];
    file->value_size = sizes[word[2]];
    if (word[0] || word[1] || !file->value_size || !file->dimensions)
        return gc_fail(GC_ERR_FORMAT, "this is not an IDX file");
    file->width = 1;
    for (int i = 0; i < file->dimensions; i++) {
        GC_TRY(read_exactly(file, word, sizeof word));
        if (i == 0)
            file->rows = big_endian(word, sizeof word);
        else
            file->width *= big_endian(word, sizeof word);
        if (file->width == 0 || file->width > GC_DATASET_MAX_FEATURES)
            return gc_fail(GC_ERR_FORMAT, "a row must have 1 to %d values",
                           GC_DATASET_MAX_FEATURES);
    }
    return GC_OK;
}

/* Memory grows with what is really there, not with what the header claims. */
static gc_status read_share(idx_file *file, gc_group *group, gc_big_array *raw)
{
    int rank = gc_spmd_rank(group), ranks = gc_spmd_size(group);
    file->first = gc_share_start(file->rows, rank, ranks);
    file->count = gc_share_start(file->rows, rank + 1, ranks) - file->first;
    uint64_t row_size = file->width * file->value_size, size = file->count * row_size;
    GC_TRY(gc_source_seek(file->source, 4 + 4 * file->dimensions + file->first * row_size));
    for (uint64_t done = 0, piece; done < size; done += piece) {
        piece = size - done < PIECE_VALUES ? size - done : PIECE_VALUES;
        GC_TRY(gc_big_array_reserve(raw, done + piece, 1));
        GC_TRY(read_exactly(file, (char *)raw->items + done, piece));
    }
    if (rank + 1 < ranks)
        return GC_OK;
    /* Reading on also verifies an archive's checksum. */
    char extra;
    size_t got;
    GC_TRY(gc_source_read(file->source, &extra, 1, &got));
    return got ? gc_fail(GC_ERR_FORMAT, "the file is longer than its IDX header says") : GC_OK;
}

/* In place, from the end, since no value is wider than a double. */
static gc_status widen(const idx_file *file, gc_big_array *array)
{
    size_t count = file->count * file->width;
    GC_TRY(gc_big_array_reserve(array, count, sizeof(double)));
    size_t bad = count;
    for (size_t i = count; i-- > 0;) {
        double value = decode(file, (unsigned char *)array->items + i * file->value_size);
        ((double *)array->items)[i] = value;
        bad = isfinite(value) ? bad : i;
    }
    if (bad < count)
        return gc_fail(GC_ERR_FORMAT, "row %zu has a value that is not a finite number",
                       (size_t)(file->first + bad / file->width + 1));
    return GC_OK;
}

static gc_status read_images(idx_file *images, gc_group *group, gc_dataset *dataset)
{
    GC_TRY(read_header(images));
    if (images->dimensions == 1)
        return gc_fail(GC_ERR_FORMAT, "this IDX file holds labels; give the images' file");
    GC_TRY(read_share(images, group, &dataset->values));
    dataset->info.features = images->width;
    dataset->info.layout = images->type == IDX_UINT8 ? GC_DATASET_BYTES : GC_DATASET_DENSE;
    dataset->value_count = images->count * images->width;
    return images->type == IDX_UINT8 ? GC_OK : widen(images, &dataset->values);
}

static gc_status read_labels(idx_file *labels, const idx_file *images, gc_group *group,
                             gc_dataset *dataset)
{
    GC_TRY(read_header(labels));
    if (labels->width != 1 || labels->rows != images->rows)
        return gc_fail(GC_ERR_FORMAT, "it holds %zu values, not a label for each of %zu rows",
                       (size_t)(labels->rows * labels->width), (size_t)images->rows);
    GC_TRY(read_share(labels, group, &dataset->labels));
    GC_TRY(widen(labels, &dataset->labels));
    for (size_t row = 0; row < labels->count; row++)
        GC_TRY(gc_dataset_end_row(dataset, ((double *)dataset->labels.items)[row]));
    return GC_OK;
}

/* train-images-idx3-ubyte.gz has its labels in train-labels-idx1-ubyte, with or without .gz. */
static gc_status find_labels(const char *images, char path[static PATH_MAX])
{
    snprintf(path, PATH_MAX - strlen(".gz"), "%s", images);
    char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    char *word = strstr(name, "images"), *dimensions = strstr(name, "idx"), *end = strchr(name, 0);
    if (word) {
        for (const char *letter = "labels"; *letter; letter++)
            *word++ = *letter;
        if (dimensions && dimensions[3] >= '2' && dimensions[3] <= '9')
            dimensions[3] = '1';
        if (access(path, F_OK) == 0)
            return GC_OK;
        if (strcmp(end - strlen(".gz"), ".gz") == 0)
            *(end - strlen(".gz")) = '\0';
        else
            memcpy(end, ".gz", sizeof ".gz");
        if (access(path, F_OK) == 0)
            return GC_OK;
    }
    return gc_fail(GC_ERR_IO,
                   "%s: found no labels file beside it (*-labels-idx1-* for *-images-idx3-*); "
                   "name the labels file",
                   images);
}

gc_status gc_read_idx(gc_group *group, gc_source *source, const gc_dataset_options *options,
                      gc_dataset *dataset)
{
    gc_source labels_source = {0};
    idx_file images = {.source = source}, labels = {.source = &labels_source};
    char beside[PATH_MAX];
    const char *path = options->labels_path ? options->labels_path : beside;

    gc_status status = gc_fail_in_file(read_images(&images, group, dataset), source->path);
    GC_TRY(gc_spmd_status(group, status));
    if (!options->labels_path)
        status = find_labels(source->path, beside);
    if (status == GC_OK)
        status = gc_source_open(&labels_source, path, gc_spmd_size(group));
    if (status == GC_OK)
        status = gc_fail_in_file(read_labels(&labels, &images, group, dataset), path);
    dataset->info.from_pipe |= labels_source.from_pipe;
    gc_source_close(&labels_source);
    return gc_spmd_status(group, status);
}
