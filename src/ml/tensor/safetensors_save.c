/* Writes safetensors: the header's length in 8 bytes, a JSON header, then the tensors' bytes. */
#include "base/error.h"
#include "ml/context/atomic_file.h"
#include "ml/tensor/checkpoint.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "safetensors is little-endian");

/* Tensors go widest type first, after a padded header, so that a mapped file is aligned. */
enum {
    WIDEST = 8
};

typedef struct contents {
    gc_context *context;
    const gc_checkpoint *checkpoint;
    const char *header;
} contents;

static json_t *describe_tensor(const gc_tensor *tensor, size_t begin)
{
    json_t *shape = json_array();
    for (int axis = 0; axis < tensor->ndim; axis++) {
        if (json_array_append_new(shape, json_integer(tensor->shape[axis])) != 0) {
            json_decref(shape);
            return NULL;
        }
    }
    size_t end = begin + gc_tensor_bytes(tensor);
    return json_pack("{s:s, s:o, s:[I,I]}", "dtype", gc_safetensors_types[tensor->type], "shape",
                     shape, "data_offsets", (json_int_t)begin, (json_int_t)end);
}

/* Takes `value`, which may be NULL. False if memory ran out. */
static bool write_member(FILE *text, const char *name, json_t *value)
{
    json_t *member = json_pack("{s:o}", name, value);
    bool whole = member && (ftell(text) == 1 || fputc(',', text) != EOF) &&
                 json_dumpf(member, text, JSON_COMPACT | JSON_EMBED) == 0;
    json_decref(member);
    return whole;
}

/* A member at a time: as one tree, a large header would take many times its length in memory. */
static bool write_header(FILE *text, const gc_checkpoint *checkpoint)
{
    size_t next[WIDEST + 1] = {0}; /* Where the next tensor of each width goes. */
    for (int i = 0; i < checkpoint->tensors.count; i++)
        for (size_t width = gc_type_size(checkpoint->tensors.items[i]->type) / 2; width; width /= 2)
            next[width] += gc_tensor_bytes(checkpoint->tensors.items[i]);

    bool whole = fputc('{', text) != EOF;
    if (whole && json_object_size(checkpoint->metadata))
        whole = write_member(text, GC_SAFETENSORS_METADATA, json_incref(checkpoint->metadata));
    const char *name;
    json_t *place;
    json_object_foreach(checkpoint->indices, name, place)
    {
        const gc_tensor *tensor = checkpoint->tensors.items[json_integer_value(place)];
        size_t *begin = &next[gc_type_size(tensor->type)];
        whole = whole && write_member(text, name, describe_tensor(tensor, *begin));
        *begin += gc_tensor_bytes(tensor);
    }
    return whole && fputc('}', text) != EOF;
}

/* NULL if memory ran out. */
static char *make_header(const gc_checkpoint *checkpoint)
{
    char *header = NULL;
    size_t length;
    FILE *text = open_memstream(&header, &length);
    if (!text)
        return NULL;
    bool whole = write_header(text, checkpoint);
    if (fclose(text) == 0 && whole)
        return header;
    free(header);
    return NULL;
}

static gc_status write_file(FILE *file, const void *written)
{
    const contents *saved = written;
    size_t length = strlen(saved->header);
    uint64_t padded = (length + WIDEST - 1) / WIDEST * WIDEST;
    if (padded > GC_SAFETENSORS_LARGEST_HEADER)
        return gc_fail_invalid("names and metadata take %zu bytes, but safetensors allows %d",
                               length, GC_SAFETENSORS_LARGEST_HEADER);
    fwrite(&padded, sizeof padded, 1, file);
    fprintf(file, "%-*s", (int)padded, saved->header);

    for (size_t width = WIDEST; width; width /= 2) {
        for (int i = 0; i < saved->checkpoint->tensors.count && !ferror(file); i++) {
            const gc_tensor *tensor = saved->checkpoint->tensors.items[i];
            if (gc_type_size(tensor->type) != width || !tensor->count)
                continue;
            gc_tensor *host;
            GC_TRY(gc_tensor_mirror(saved->context, tensor, GC_DEVICE_CPU, &host));
            fwrite(host->data, width, host->count, file);
            gc_tensor_free(host);
        }
    }
    return GC_OK;
}

gc_status gc_checkpoint_save(gc_context *context, const gc_checkpoint *checkpoint, const char *path)
{
    GC_REQUIRE(checkpoint);
    GC_REQUIRE(path);
    char *header = make_header(checkpoint);
    if (!header)
        return gc_fail_memory();
    gc_status status =
        gc_write_atomically(path, write_file, &(contents){context, checkpoint, header});
    free(header);
    return status;
}
