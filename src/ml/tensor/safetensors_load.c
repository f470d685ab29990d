/* Reads safetensors. No tensor is allocated until the whole header agrees with the file's size. */
#include "base/error.h"
#include "ml/tensor/checkpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define malformed(...) gc_fail(GC_ERR_FORMAT, __VA_ARGS__)

typedef struct entry {
    const char *name;
    gc_type type;
    int ndim;
    size_t shape[GC_TENSOR_MAX_NDIM];
    size_t begin, end;
} entry;

typedef struct reader {
    int descriptor;
    size_t data_start, data_size;
    json_t *header;
    entry *entries;
    size_t count;
    gc_checkpoint *checkpoint;
} reader;

static gc_status read_at(const reader *file, size_t offset, void *into, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t got =
            pread(file->descriptor, (char *)into + done, bytes - done, (off_t)(offset + done));
        if (got == 0)
            return malformed("the file was truncated while it was being read");
        if (got < 0 && errno != EINTR)
            return gc_fail(GC_ERR_IO, "%s", strerror(errno));
        done += got > 0 ? got : 0;
    }
    return GC_OK;
}

/* What a file that cannot be safetensors is likely to be instead, from its first 8 bytes. */
static const char *other_format(const void *start)
{
    if (memcmp(start, "PK\3\4", 4) == 0)
        return "a zip archive, such as torch.save() and numpy.savez() write";
    if (memcmp(start, "\x1f\x8b\x08", 3) == 0)
        return "packed with gzip";
    if (memcmp(start, "version ", 8) == 0)
        return "a Git LFS pointer";
    return NULL;
}

static gc_status read_header_length(reader *file, uint64_t *length)
{
    struct stat facts;
    if (file->descriptor < 0 || fstat(file->descriptor, &facts) != 0)
        return gc_fail(GC_ERR_IO, "%s", strerror(errno));
    if (!S_ISREG(facts.st_mode))
        return gc_fail(GC_ERR_IO, "it is not a regular file");
    size_t size = facts.st_size;
    if (size < sizeof *length)
        return malformed("the file is truncated: it has %zu bytes", size);
    GC_TRY(read_at(file, 0, length, sizeof *length));

    size -= sizeof *length;
    if (*length > size && other_format(length))
        return malformed("it is not safetensors, but seems to be %s", other_format(length));
    if (*length > GC_SAFETENSORS_LARGEST_HEADER)
        return malformed(
            "it is not safetensors, or its header of %llu bytes is over the limit of %d",
            (unsigned long long)*length, GC_SAFETENSORS_LARGEST_HEADER);
    if (*length > size)
        return malformed("the file is truncated: it has %zu of its header's %zu bytes", size,
                         (size_t)*length);
    file->data_start = sizeof *length + *length;
    file->data_size = size - *length;
    return GC_OK;
}

static gc_status read_header(reader *file)
{
    uint64_t length;
    GC_TRY(read_header_length(file, &length));
    char *text = malloc(length + 1);
    if (!text)
        return gc_fail_memory();
    gc_status status = read_at(file, sizeof length, text, length);
    if (status == GC_OK) {
        json_error_t error;
        file->header = json_loadb(text, length, JSON_REJECT_DUPLICATES, &error);
        if (!file->header)
            status = malformed("the header is bad JSON at byte %d: %s", error.position, error.text);
        else if (!json_is_object(file->header))
            status = malformed("the header is not a JSON object");
    }
    free(text);
    return status;
}

static gc_status parse_type(const char *dtype, gc_type *type)
{
    if (strcmp(dtype, "BOOL") == 0)
        dtype = gc_safetensors_types[GC_UINT8];
    for (*type = GC_INT8; *type <= GC_FLOAT64; ++*type)
        if (strcmp(dtype, gc_safetensors_types[*type]) == 0)
            return GC_OK;
    return gc_fail(GC_ERR_UNSUPPORTED, "type \"%.40s\" is not supported", dtype);
}

static gc_status parse_shape(const json_t *shape, entry *tensor)
{
    if (!json_is_array(shape))
        return malformed("the shape is not a list");
    if (json_array_size(shape) > GC_TENSOR_MAX_NDIM)
        return gc_fail(GC_ERR_UNSUPPORTED, "it has %zu dimensions, but the limit is %d",
                       json_array_size(shape), GC_TENSOR_MAX_NDIM);
    tensor->ndim = (int)json_array_size(shape);
    for (int axis = 0; axis < tensor->ndim; axis++) {
        const json_t *size = json_array_get(shape, axis);
        if (!json_is_integer(size) || json_integer_value(size) < 0)
            return malformed("the shape holds something that is not a size");
        tensor->shape[axis] = json_integer_value(size);
    }
    return GC_OK;
}

static gc_status parse_entry(json_t *described, entry *tensor)
{
    const char *dtype;
    json_t *shape;
    json_int_t begin, end;
    json_error_t error;
    if (json_unpack_ex(described, &error, 0, "{s:s, s:o, s:[II!]}", "dtype", &dtype, "shape",
                       &shape, "data_offsets", &begin, &end) != 0)
        return malformed("it needs a dtype, a shape and two data_offsets (%s)", error.text);
    GC_TRY(parse_type(dtype, &tensor->type));
    GC_TRY(parse_shape(shape, tensor));
    size_t count;
    if (gc_shape_count(tensor->type, tensor->ndim, tensor->shape, &count) != GC_OK)
        return GC_ERR_FORMAT;
    size_t bytes = count * gc_type_size(tensor->type);
    if (begin < 0 || end < begin || (size_t)(end - begin) != bytes)
        return malformed("its shape takes %zu bytes, but its offsets are %lld and %lld", bytes,
                         begin, end);
    tensor->begin = begin;
    tensor->end = end;
    return GC_OK;
}

static gc_status parse_metadata(json_t *metadata, gc_checkpoint *checkpoint)
{
    if (!json_is_object(metadata) && !json_is_null(metadata))
        return malformed("the metadata is not a JSON object");
    const char *key;
    json_t *value;
    json_object_foreach(metadata, key, value)
    {
        if (!json_is_string(value))
            return malformed("metadata \"%.200s\" is not a string", key);
        GC_TRY(gc_checkpoint_put_metadata(checkpoint, key, json_string_value(value)));
    }
    return GC_OK;
}

static gc_status parse_header(reader *file)
{
    file->entries = calloc(json_object_size(file->header) + 1, sizeof *file->entries);
    if (!file->entries)
        return gc_fail_memory();
    const char *name;
    json_t *value;
    json_object_foreach(file->header, name, value)
    {
        if (strcmp(name, GC_SAFETENSORS_METADATA) == 0) {
            GC_TRY(parse_metadata(value, file->checkpoint));
            continue;
        }
        entry *tensor = &file->entries[file->count++];
        tensor->name = name;
        gc_status status = parse_entry(value, tensor);
        if (status != GC_OK)
            return gc_fail(status, "tensor \"%.200s\": %s", name, gc_last_error());
    }
    return GC_OK;
}

static int by_place(const void *left, const void *right)
{
    const entry *a = left, *b = right;
    if (a->begin != b->begin)
        return a->begin < b->begin ? -1 : 1;
    if (a->end != b->end)
        return a->end < b->end ? -1 : 1;
    return strcmp(a->name, b->name);
}

/* Every byte after the header must belong to exactly one tensor. */
static gc_status check_layout(reader *file)
{
    qsort(file->entries, file->count, sizeof *file->entries, by_place);
    size_t covered = 0;
    for (const entry *tensor = file->entries; tensor < file->entries + file->count; tensor++) {
        if (tensor->begin < covered)
            return malformed("tensors \"%.200s\" and \"%.200s\" overlap", tensor[-1].name,
                             tensor->name);
        if (tensor->end > file->data_size)
            return malformed("the file is truncated: tensor \"%.200s\" ends at byte %zu of %zu",
                             tensor->name, file->data_start + tensor->end,
                             file->data_start + file->data_size);
        if (tensor->begin > covered)
            return malformed("%zu bytes before tensor \"%.200s\" belong to no tensor",
                             tensor->begin - covered, tensor->name);
        covered = tensor->end;
    }
    if (covered < file->data_size)
        return malformed("the last %zu bytes belong to no tensor", file->data_size - covered);
    return GC_OK;
}

static gc_status read_tensor(gc_context *context, const reader *file, const entry *tensor)
{
    gc_tensor *host, *placed = NULL;
    GC_TRY(gc_tensor_allocate(context, GC_DEVICE_CPU, tensor->type, tensor->ndim, tensor->shape,
                              &host));
    gc_status status =
        read_at(file, file->data_start + tensor->begin, host->data, gc_tensor_bytes(host));
    if (status == GC_OK)
        status = gc_tensor_mirror(context, host, gc_context_default_device(context), &placed);
    if (status == GC_OK)
        status = gc_checkpoint_put(file->checkpoint, tensor->name, placed);
    gc_tensor_free(placed);
    gc_tensor_free(host);
    return status;
}

static gc_status read_file(gc_context *context, reader *file)
{
    GC_TRY(read_header(file));
    GC_TRY(gc_checkpoint_create(&file->checkpoint));
    GC_TRY(parse_header(file));
    GC_TRY(check_layout(file));
    for (size_t i = 0; i < file->count; i++)
        GC_TRY(read_tensor(context, file, &file->entries[i]));
    return GC_OK;
}

gc_status gc_checkpoint_load(gc_context *context, const char *path, gc_checkpoint **checkpoint)
{
    GC_REQUIRE(path);
    GC_REQUIRE(checkpoint);
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    reader file = {.descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    gc_status status = read_file(context, &file);
    if (file.descriptor >= 0)
        close(file.descriptor);
    json_decref(file.header);
    free(file.entries);
    if (status != GC_OK) {
        gc_checkpoint_free(file.checkpoint);
        return gc_fail(status, "cannot load %s: %s", path, gc_last_error());
    }
    *checkpoint = file.checkpoint;
    return GC_OK;
}
