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

/* NULL if memory ran out. */
static char *make_header(const gc_checkpoint *checkpoint)
{
    size_t next[WIDEST + 1] = {0}; /* Where the next tensor of each width goes. */
    for (int i = 0; i < checkpoint->tensors.count; i++)
        for (size_t width = gc_type_size(checkpoint->tensors.items[i]->type) / 2; width; width /= 2)
            next[width] += gc_tensor_bytes(checkpoint->tensors.items[i]);

    json_t *header = json_object(), *place;
    bool whole = !json_object_size(checkpoint->metadata) ||
                 json_object_set(header, GC_SAFETENSORS_METADATA, checkpoint->metadata) == 0;
    const char *name;
    json_object_foreach(checkpoint->indices, name, place)
    {
        const gc_tensor *tensor = checkpoint->tensors.items[json_integer_value(place)];
        size_t *begin = &next[gc_type_size(tensor->type)];
        whole = whole && json_object_set_new(header, name, describe_tensor(tensor, *begin)) == 0;
        *begin += gc_tensor_bytes(tensor);
    }
    char *text = whole ? json_dumps(header, JSON_COMPACT) : NULL;
    json_decref(header);
    return text;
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
